"""Kernels inside `torch.compile`, with no graph break."""

import gc
from unittest import mock

import numpy as np
import pytest
from lazy.kernels import add, blend, shift
from refusals import refusal

import playground as pg
from playground.kernel import registry
from playground.lang import f16
from support import simt, tile

torch = pytest.importorskip("torch")

TRITON = """
    import triton
    import triton.language as tl

    @triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 256})], key=["n"])
    @triton.heuristics({"HALF": lambda named: named["BLOCK"] // 2})
    @triton.jit
    def scale(y, x, n, by, BLOCK: tl.constexpr, HALF: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, 2 * HALF)
        tl.store(y + at, by * tl.load(x + at, mask=at < n), mask=at < n)
"""


@pytest.fixture
def device(backend):
    torch._dynamo.reset()
    return "cuda" if backend == "gpu" else "cpu"


def compiled(function, device, **options):
    compiler = "inductor" if device == "cuda" else "aot_eager"
    return torch.compile(function, **{"backend": compiler, "fullgraph": True, **options})


@pytest.mark.parametrize("compiler", [{}, {"backend": "eager"}])
def test_kernels_run_between_pytorchs_operations_on_any_size(device, compiler):
    def model(x):
        y = torch.empty_like(x)
        add(pg.partition(y, 128), x.sin(), x)
        blend.launch(y, x * x, by=0.5)
        return y + 1

    quick = compiled(model, device, **compiler)
    for size in (256, 300):
        assert torch.allclose(quick(x := torch.rand(size, device=device)), model(x))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.allclose(quick(x := torch.rand(1000, device=device)), model(x))


def test_a_geometry_options_constants_and_views(device):
    kernel = simt("""
        def k(y, x, n, kind, steps, unused):
            i = grid(1)
            if i < n:
                y[i] = kind(x[i]) + steps[1]
    """)

    def model(x):
        y = torch.zeros(2, len(x), device=x.device)
        kernel[(len(x) + 31) // 32, 32](y[0], x, len(x), f16, (1, 2), None)
        kernel.options(checks=False).forall(len(x))(y[1], y[0], len(x), torch.float32, (3, 4), "text")
        kernel.forall(len(x))(x, x, len(x), f16, (0, 1), True)
        return y

    quick = compiled(model, device, dynamic=True)
    for size in (40, 70):
        x = torch.arange(size, device=device).float()
        expected = torch.stack([x + 2, x + 6]), x + 1
        assert torch.equal(quick(x), expected[0])
        assert torch.equal(x, expected[1])


def test_triton_and_cpp_kernels(device):
    scale = tile(TRITON)
    unit = pg.cpp("__global__ void negate(float* y) { y[threadIdx.x] = -y[threadIdx.x]; }")
    negate = unit.negate

    def model(x):
        y, n = torch.empty_like(x), x.numel()
        scale[lambda named: ((n + named["BLOCK"] - 1) // named["BLOCK"],)](y, x, n, 3.0)
        negate[1, n](y)
        return y

    quick = compiled(model, device)
    for size in (100, 700):
        assert torch.equal(quick(x := torch.rand(size, device=device)), -3 * x)


def test_a_backward_pass_of_kernels(device):
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            add(pg.partition(y := torch.empty_like(x), 32), x, x)
            return y

        @staticmethod
        def backward(_, gradient):
            add(pg.partition(y := torch.empty_like(gradient), 32), gradient, gradient)
            return y

    x = torch.rand(100, device=device, requires_grad=True)
    compiled(lambda x: Double.apply(x * x).sum(), device)(x).backward()
    assert torch.allclose(x.grad, 4 * x)


def test_another_librarys_array_breaks_the_graph_and_a_fault_is_raised(device):
    ones = np.ones(32, "f4")

    def model(x, by):
        y = x + 1
        blend(y, pg_ones)
        shift.launch(x, y, by)
        pg.synchronize()
        return x * 2

    pg_ones = pg.to_device(ones)
    quick = compiled(model, device, fullgraph=False)
    assert set(quick(torch.zeros(32, device=device), 0).tolist()) == {8}
    with refusal(pg.KernelFault, "out of range"):
        quick(torch.zeros(32, device=device), 1)


def test_inductor_does_not_merge_an_output_with_the_input_that_it_was_cloned_from(device):
    def model(x):
        # Inductor makes no code of its own for these operations, so it needs no C++ compiler.
        product = (x @ x).view(-1)
        shift(y := product.clone(), product, 0)
        return y

    x = torch.rand(8, 8, device=device)
    assert torch.equal(compiled(model, device, backend="inductor")(x), model(x))


def test_a_float_may_change_at_every_call(device):
    def model(x, rate):
        blend.launch(y := x + 1, x, rate)
        blend.launch(y, x, 1 / len(x))
        return y

    quick = compiled(model, device, **({"mode": "reduce-overhead"} if device == "cuda" else {}))
    for step in range(5):
        with torch.compiler.set_stance("default" if step < 2 else "fail_on_recompile"):
            x = torch.rand(40 + step, device=device)
            assert torch.allclose(quick(x, 0.1 + step), model(x, 0.1 + step))


def test_a_tuned_kernel_on_a_size_that_depends_on_data(device):
    x = torch.rand(256, device=device)
    tuned = pg.autotune(add, pg.partition(x + 1, 128), x, x, tile=[32, 64], remember=False, progress=False)

    def model(x):
        tuned.launch(y := torch.empty_like(large := x[x > 0.5]), large, large)
        return y

    for each in (model, compiled(model, device)):
        assert torch.equal(each(x), 2 * x[x > 0.5])


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_keeps_its_kernels(device, strict):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.add = add.options(warps=2)

        def forward(self, x):
            self.add.options(checks=False).launch(pg.partition(y := torch.empty_like(x), 128), x.sin(), x)
            return y

    x = torch.rand(200, device=device)
    exported = torch.export.export(Model(), (x,), strict=strict)
    gc.collect()
    assert torch.allclose(exported.module()(x), x.sin() + x)
    with mock.patch.dict(registry._in_graphs, clear=True), refusal(pg.LaunchError, "Export the model again"):
        exported.module()(x)


@pytest.mark.gpu
@pytest.mark.parametrize("verb", ["__call__", "launch"])
def test_with_pytorchs_own_cuda_graphs(verb):
    def model(x):
        getattr(add, verb)(pg.partition(y := torch.empty_like(x), 128), x.sin(), x)
        return y + 1

    quick = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for _ in range(4):
        assert torch.allclose(quick(x := torch.rand(256, device="cuda")), x.sin() + x + 1)
