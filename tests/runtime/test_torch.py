"""PyTorch tensors, which on the host need no GPU."""

import pytest
from refusals import refusal

import playground as pg
from support import tile

torch = pytest.importorskip("torch")

ADD_TO = "def k(z: Partition, x: Tensor):\n z.store(z.load() + load_tile_like(x, z))"


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_a_strided_view_is_written_in_place(backend, dtype):
    x = (torch.arange(800).reshape(40, 20) % 100).to(getattr(torch, dtype)).T
    z = torch.ones(20, 80, dtype=x.dtype)
    tile(ADD_TO)(pg.partition(z[:, ::2], (8, 32)), x)
    assert torch.equal(z[:, ::2], x + 1)
    assert torch.equal(z[:, 1::2], torch.ones_like(x))


def test_a_parameter_is_an_input(backend):
    weights, z = torch.nn.Parameter(torch.arange(64.0)), torch.zeros(64)
    tile(ADD_TO)(pg.partition(z, 32), weights)
    assert torch.equal(z, weights.detach())


def test_a_tensor_and_its_numpy_view_are_one_array(backend):
    z = torch.zeros(64)
    with refusal(pg.OwnershipError, "z is both the output and an input"):
        tile(ADD_TO)(pg.partition(z, 32), z.numpy())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_kernel_in_an_autograd_function(device, dtype):
    """On a GPU, PyTorch calls `backward` in a thread of its own. The gradient of a sum is a broadcast."""
    kernel = tile("def k(z: Partition, x, y): z.store(load_tile_like(x, z) * load_tile_like(y, z))")

    def product(x, y):
        kernel(pg.partition(z := torch.empty_like(x), 32), x, y)
        return z

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return product(x, x)

        @staticmethod
        def backward(ctx, gradient):
            return 2 * product(*ctx.saved_tensors, gradient)

    for stream in [None, None, torch.cuda.Stream()] if device == "cuda" else [None]:
        with torch.cuda.stream(stream):
            x = (torch.arange(100) % 13).to(device, dtype).requires_grad_()
            (y := Square.apply(x)).sum().backward()
            assert (y.tolist(), x.grad.tolist()) == ((x * x).tolist(), (2 * x).tolist())
