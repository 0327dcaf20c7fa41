"""Arrays of CuPy, PyTorch, JAX and Numba. CuPy only holds memory here: its kernels need a full toolkit."""

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import distinct, simt, tile

pytestmark = pytest.mark.gpu

BUSY_CYCLES = 200_000_000


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def add_to():
    kernel = tile("def k(z: Partition, x: Tensor):\n z.store(z.load() + load_tile_like(x, z))")
    return lambda z, x, verb="__call__": getattr(kernel, verb)(pg.partition(z, (8, 32)), x)


class Only:
    """Shows an array through one protocol, as a library that we have never heard of would."""

    def __init__(self, array, *names):
        self.array = array
        vars(self).update({name: getattr(array, name) for name in names})


@pytest.mark.parametrize(
    "view",
    [
        lambda m: m[:20],
        lambda m: m.T[:20, 1:],
        lambda m: m[::2, 1::2],
        lambda m: m[::-1, ::-1],
        lambda m: m[:, 1:],
    ],
    ids=["dense", "transposed", "stepped", "reversed", "unaligned"],
)
def test_cupy_views_are_used_in_place(backend, cupy, add_to, view):
    z, x = distinct((40, 40)), distinct((40, 40), seed=1)
    on_device = cupy.asarray(z)
    assert add_to(view(on_device), view(cupy.asarray(x))).backend == backend
    view(z)[...] += view(x)
    np.testing.assert_array_equal(on_device.get(), z)


def test_one_launch_mixes_libraries(backend, cupy, torch, add_to):
    x = distinct((20, 40))
    z = np.zeros_like(x)
    for source in (cupy.asarray(x), torch.from_numpy(x).cuda(), torch.from_numpy(x)):
        add_to(z, source)
    np.testing.assert_array_equal(z, 3 * x)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_torch_views(backend, torch, add_to, dtype):
    x = torch.from_numpy(distinct((40, 20)) % 100).to("cuda", getattr(torch, dtype)).T
    z = torch.ones(20, 80, dtype=x.dtype, device="cuda")
    add_to(z[:, ::2], x)
    assert torch.equal(z[:, ::2], x + 1)
    assert torch.equal(z[:, 1::2], torch.ones_like(x))


def test_a_torch_parameter_is_an_input(torch, add_to):
    weights, z = torch.nn.Parameter(torch.rand(20, 40, device="cuda")), torch.zeros(20, 40, device="cuda")
    add_to(z, weights)
    assert torch.equal(z, weights.detach())


def test_a_launch_follows_the_work_on_the_current_torch_stream(backend, torch, add_to):
    z, x = torch.zeros(20, 40, device="cuda"), torch.zeros(20, 40, device="cuda")
    add_to(z, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(3)
        add_to(z, x)
        assert z.sum().item() == 3 * z.numel()


def test_a_launch_follows_the_work_on_the_current_cupy_stream(cupy, torch):
    kernel = simt("def k(z: Disjoint, by):\n z[index_1d()] += by")[1, 32]
    z = torch.zeros(32, device="cuda")
    alias = cupy.from_dlpack(z)
    kernel(alias, 1)
    # The first of these repeats a launch, and the second is new.
    for by in (1, 2):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
                torch.cuda._sleep(BUSY_CYCLES)
                z.fill_(5)
            kernel(alias, by)
            stream.synchronize()
        assert z.tolist() == [5 + by] * 32


def test_a_launch_follows_the_work_on_the_stream_that_it_is_given(cupy, torch):
    kernel = simt("def k(z: Disjoint):\n z[index_1d()] += 1")
    z, stream = torch.zeros(32, device="cuda"), torch.cuda.Stream()
    kernel[1, 32](z)
    with torch.cuda.stream(stream):
        torch.cuda._sleep(BUSY_CYCLES)
        z.fill_(5)
    kernel[1, 32, stream](z)
    with cupy.cuda.Stream(non_blocking=True) as other:
        kernel[1, 32, other](z)
    assert z.tolist() == [7] * 32


@pytest.mark.parametrize("protocol", [("__cuda_array_interface__",), ("__dlpack__", "__dlpack_device__")])
def test_anything_with_a_protocol(backend, cupy, add_to, protocol):
    x = distinct((20, 40))
    z = cupy.asarray(np.ones((40, 20), "f4"))
    add_to(Only(z.T, *protocol), Only(cupy.asarray(x), *protocol))
    np.testing.assert_array_equal(z.get().T, x + 1)


def test_a_jax_array_can_be_read_but_not_written(add_to, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    x = distinct((20, 40))
    z = np.zeros_like(x)
    add_to(z, jax.device_put(x))
    np.testing.assert_array_equal(z, x)
    with refusal(pg.OwnershipError, "read-only"):
        add_to(jax.device_put(x), z)


def test_a_numba_device_array(add_to, monkeypatch):
    # Numba-CUDA still uses this name, which NumPy 2.5 has dropped.
    monkeypatch.setitem(vars(np), "row_stack", np.vstack)
    cuda = pytest.importorskip("numba.cuda")
    x = distinct((20, 40))
    z = cuda.to_device(x)
    add_to(z, x)
    np.testing.assert_array_equal(z.copy_to_host(), 2 * x)


def test_aliasing_is_seen_across_libraries(cupy, torch, add_to):
    z = torch.zeros(20, 80, device="cuda")
    alias = cupy.from_dlpack(z)
    with refusal(pg.OwnershipError, "z is both the output and an input"):
        add_to(z[:, :40], alias[:, 39:79])
    with refusal(pg.OwnershipError, "overlaps itself"):
        add_to(z[:1].expand(20, 80), np.zeros((20, 80), "f4"))
    z[:, 40:] = 2
    add_to(z[:, :40], alias[:, 40:])
    assert z.min().item() == 2


@pytest.mark.parametrize("verb", ["check", "compile", "trace", "time"])
def test_only_a_launch_changes_a_device_array(cupy, add_to, verb):
    z = distinct((20, 40))
    on_device = cupy.asarray(z)
    add_to(on_device, cupy.asarray(z + 1), verb)
    np.testing.assert_array_equal(on_device.get(), z)


def test_a_device_array_is_never_reinterpreted(cupy):
    with refusal(pg.LaunchError, "Disjoint[f32]", "f64"):
        simt("def k(z: Disjoint[f32]):\n z[index_1d()] = 1")[1, 4](cupy.asarray(np.zeros(4)))
