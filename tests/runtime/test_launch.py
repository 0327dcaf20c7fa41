"""`k.launch` and `pg.synchronize`, on the simulator, on the model of a GPU and on a real one."""

import gc
import random
import weakref

import numpy as np
import pytest
from lazy.kernels import add, blend, forever, shift
from lazy.model_gpu import model_gpu
from lazy.test_streams import hold_up, interrupt_at
from refusals import refusal

import playground as pg
from support import simt

SLOW = """
    def slow(z: Mut[f32], x: Tensor[f32], steps: i32):
        total = 0.0
        for _ in range(steps):
            total = (total + 1.0) % 7.0
        z[threadIdx.x] = x[threadIdx.x] + f32(total > 7.0)
"""


@pytest.fixture(params=["model", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    with model_gpu() if request.param == "model" else pg.use("gpu"):
        yield


def on_device(*values):
    return [pg.to_device(np.full(32, value, "f4")) for value in values]


def test_with_host_arrays_it_waits(backend):
    z, x = np.zeros(32, "f4"), np.ones(32, "f4")
    assert blend.launch(z, x).backend == backend
    assert set(z) == {2}
    with refusal(pg.KernelFault, "out of range"):
        shift.launch(z, x, 1)
    pg.synchronize()


def test_launches_run_in_order_and_a_read_follows_them(backend):
    z, x = on_device(0, 1)
    for _ in range(5):
        blend.launch(z, x)
    assert set(z.to_host()) == {62}
    pg.synchronize()


def test_it_is_checked_before_it_is_queued(backend):
    z, x = on_device(0, 1)
    with pytest.raises(pg.OwnershipError):
        add.launch(pg.partition(z, 32), z, x)


def test_a_kernel_that_prints_is_waited_for(backend, capsys):
    say = simt("def say(x):\n    print(x[0])")[1, 1]
    (x,) = on_device(3)
    for _ in range(2):
        say.launch(x)
    assert capsys.readouterr().out.split() == ["3.0", "3.0"]


def test_a_warm_launch_does_not_wait_for_the_gpu(model):
    z, x = on_device(0, 1)
    blend.launch(z, x)
    pg.synchronize()
    hold_up(model.current)
    for _ in range(4):
        blend.launch(z, x)
    assert len(model.current.queue) > 4
    pg.synchronize()
    assert model.is_idle
    assert set(z.to_host()) == {62}


@pytest.mark.parametrize("later", ["synchronize", "call", "launch"])
def test_a_late_fault_names_its_own_kernel_and_is_raised_once(device, later):
    z, x, other = on_device(0, 1, 0)
    for kernel, arguments in [(shift, (z, x, 0)), (blend, (other, x))] * 2:
        kernel.launch(*arguments)
    shift.launch(z, x, 1)
    x.to_host()
    then = {
        "synchronize": pg.synchronize,
        "call": lambda: blend(other, x),
        "launch": lambda: blend.launch(other, x),
    }
    with refusal(pg.KernelFault, "Nobody waited for shift") as caught:
        then[later]()
    assert "x[i + by]" in str(caught.value)
    then[later]()
    pg.synchronize()
    assert set(other.to_host()) == {6 if later == "synchronize" else 14}


@pytest.mark.parametrize("seed", range(8))
def test_launches_on_several_streams_share_no_status_and_no_freed_memory(model, seed):
    choose, streams = random.Random(seed), [model.cuda.Stream() for _ in range(3)]
    totals = on_device(0, 0, 0)
    expected = [0, 0, 0]
    for _ in range(40):
        n = choose.randrange(3)
        with streams[n]:
            blend.launch(totals[n], *on_device(1))
            expected[n] = (2 * expected[n] + 2) % 1021
    pg.synchronize()
    assert [set(total.to_host()) for total in totals] == [{n} for n in expected]


def test_a_warm_launch_on_the_default_stream_keeps_an_argument_of_another_stream(model):
    (z,) = on_device(0)
    for _ in range(3):
        with model.cuda.Stream():
            (x,) = on_device(1)
        hold_up(model.current)
        blend.launch(z, x)
        del x
        gc.collect()
        pg.synchronize()
    assert set(z.to_host()) == {14}


def test_arguments_are_let_go_once_the_gpu_is_done(model):
    z, x = on_device(0, 1)
    with model.cuda.Stream():
        blend.launch(z, x)
    pg.synchronize()
    before = model.live_bytes
    del x
    gc.collect()
    assert model.live_bytes < before


def test_an_interrupt_stops_the_launch_that_is_waited_for(model):
    flag = pg.to_device(np.zeros(1, "i4"))
    forever[1, 1].launch(flag)
    interrupt_at(model, 20)
    with pytest.raises(KeyboardInterrupt, match="forever was interrupted in the loop"):
        pg.synchronize()
    z, x = on_device(0, 1)
    blend.launch(z, x)
    assert set(z.to_host()) == {2}


@pytest.mark.gpu
def test_it_follows_pytorchs_stream_and_keeps_its_arguments():
    import torch

    slow, z, side = simt(SLOW)[1, 32], torch.zeros(32, device="cuda"), torch.cuda.Stream()
    for value in (1.0, 2.0):
        x = torch.full((32,), value, device="cuda")
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            slow.launch(z, x, 2_000_000)
            assert not side.query()
            after = z + 1
        reference = weakref.ref(x)
        del x
        torch.full((32,), 9.0, device="cuda")
        pg.synchronize()
        torch.cuda.synchronize()
        assert set(after.tolist()) == {value + 1}
        assert reference() is None


@pytest.mark.gpu
def test_the_temporaries_of_a_loop_on_a_side_stream_do_not_pile_up():
    import torch

    slow, z, before = simt(SLOW)[1, 32], torch.zeros(32, device="cuda"), torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(20):
            slow.launch(z, torch.ones(2**20, device="cuda"), 200_000)
        assert torch.cuda.memory_allocated() <= before
    pg.synchronize()


@pytest.mark.gpu
def test_more_launches_than_there_are_statuses():
    z, x = on_device(0, 1)
    count = simt("def count(z: Mut[f32], x):\n    z[threadIdx.x] += x[threadIdx.x]")[1, 32]
    for _ in range(10_000):
        count.launch(z, x)
    pg.synchronize()
    assert set(z.to_host()) == {10_000}
