"""Autograd must learn of every write that a kernel makes, or it would give a wrong gradient."""

from unittest import mock

import numpy as np
import pytest
from lazy.kernels import add, blend, shift
from refusals import refusal

import playground as pg

torch = pytest.importorskip("torch")

WRITES = {
    "call": blend,
    "keywords": lambda y, x: blend(x=x, z=y),
    "partition": lambda y, x: add(pg.partition(y, 32), x, x),
    "view": lambda y, x: blend(y[::2], x),
    "wrapped": lambda y, x: blend(pg.Tensor(y)[32:], x),
    "assignment": lambda y, x: pg.Tensor(y).__setitem__(3, 1),
    "lazy op": lambda y, x: blend.lazy(y, x).sync(),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def saved(device):
    """A tensor that the backward pass needs."""
    return torch.ones(64, device=device, requires_grad=True).exp()


def assert_backward_is_refused(y):
    with pytest.raises(RuntimeError, match=r"modified (by an )?inplace"):
        y.sum().backward()


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_overwriting_a_saved_tensor_fails_the_backward_pass(backend, device, write):
    x, results = torch.ones(64, device=device), [saved(device) for _ in range(3)]
    # On a GPU, the second is a variant of the first launch, and then each is repeated.
    for y in 2 * results:
        before = y._version
        write(y, x)
        assert y._version > before
    assert_backward_is_refused(results[-1])
    assert x._version == 0


def test_each_replay_is_a_write_and_capturing_is_not(backend, device):
    y = saved(device)
    graph = blend.lazy(y, pg.ones(64)).graph()
    for _ in range(2):
        before = y._version
        graph.replay()
        assert y._version == before + 1
    assert y._version == 2


def test_so_is_a_write_to_its_numpy_view_and_a_launch_that_faults(sim):
    blend((y := saved("cpu")).detach().numpy()[::2], np.ones(32, "f4"))
    assert_backward_is_refused(y)
    with refusal(pg.KernelFault):
        shift(y := saved("cpu"), np.ones(64, "f4"), 1)
    assert_backward_is_refused(y)


def test_what_writes_nothing_leaves_the_backward_pass_working(backend, device):
    y, x = saved(device), torch.ones(64, device=device)
    for verb in (blend.check, blend.trace, blend.time):
        verb(y, x)
    blend.lazy(y, x).cancel()
    blend(x, y)
    with refusal(pg.OwnershipError):
        blend(y, y)
    y.sum().backward()
    assert y._version == 0


def test_an_inference_tensor_has_no_version_and_can_be_written(backend, device):
    with torch.inference_mode():
        blend(z := torch.zeros(32, device=device), x := torch.ones(32, device=device))
    blend(z, x)
    assert z.tolist() == [6] * 32


def test_a_warm_launch_bumps_the_tensor_that_it_is_given_now(model):
    """The model's GPU cannot hold a PyTorch tensor, so a wrapper is given one to count its writes."""
    memory, x, counters = pg.zeros(32), pg.ones(32), [torch.zeros(1), torch.zeros(1)]
    blend(memory, x)
    for counter in counters:
        with mock.patch("playground.runtime.arrays._from_torch", return_value=memory._for_launch()):
            wrapped = pg.Tensor(counter)
            for _ in range(3):
                blend(wrapped, x)
    assert [counter._version for counter in counters] == [3, 3]


@pytest.mark.parametrize(
    "use", [lambda x: pg.Tensor(x).to_host, lambda x: blend.lazy(pg.zeros(32), x).graph().replay]
)
def test_a_host_tensor_that_was_given_other_memory_is_not_read_stale(sim, use):
    read = use(x := torch.zeros(32))
    x.data = torch.ones(32)
    with refusal(pg.LaunchError, "resized or moved"):
        read()
