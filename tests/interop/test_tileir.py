"""Kernels built by NVIDIA's Tile IR compiler, behind our launcher."""

import sys

import numpy as np
import pytest

import playground as pg
from benchmarks import kernels, tile_kernels
from needs import needs_sass, needs_tileir
from playground.cuda import tileir, toolchain
from playground.kernel.define import define_cell
from support import distinct, simt, tile

pytestmark = needs_tileir


def fractions(*shape, dtype="f2"):
    return np.random.default_rng(sum(shape)).random(shape).astype(dtype)


def benchmark(name):
    """A kernel, its output, that output as it is passed, and the other arguments."""
    x, h = fractions(70, 100, dtype="f4"), fractions(128, 128)
    kernel, out, piece, rest = {
        "add": (kernels.tile_add, x[0] * 0, 64, (x[1], x[2])),
        "transpose": (tile_kernels.transpose, np.zeros((100, 70), "f4"), (32, 64), (x,)),
        "total": (tile_kernels.total[2], np.zeros(1, "f4"), None, (x[0], 64)),
        "softmax": (tile_kernels.softmax, x * 0, (1, 128), (x,)),
        "layer_norm": (tile_kernels.layer_norm, h * 0, (1, 128), (h, h[0], h[1])),
        "matmul": (tile_kernels.matmul, h * 0, (64, 64), (h, h.T)),
        "matmul_by_operator": (tile_kernels.matmul_by_operator, h * 0, (64, 64), (h, h.T, 32)),
        "matmul_as": (tile_kernels.matmul_as, h.astype("f4") * 0, (64, 64), (h, h.T, "tf32", 32)),
        "matmul_bias_relu": (tile_kernels.matmul_bias_relu, h * 0, (64, 64), (h, h, h[0])),
        "attention": (
            tile_kernels.attention,
            h[None, :, :64] * 0,
            (1, 64, 64),
            (*[h[None, :, :64]] * 3, True, 64),
        ),
    }[name]
    passed = out if piece is None else pg.partition(out, piece)
    return kernel, out, (passed.map(2, 3) if name == "matmul" else passed, *rest)


NAMES = [
    "add",
    "transpose",
    "total",
    "softmax",
    "layer_norm",
    "matmul",
    "matmul_as",
    "matmul_by_operator",
    "matmul_bias_relu",
    "attention",
]


@pytest.mark.parametrize("name", NAMES)
def test_the_benchmark_kernels_build_and_the_source_that_is_built_is_right(name, sim):
    kernel, out, arguments = benchmark(name)
    other = kernel.options(compiler="tileir")
    compiled, launch = other.compile(*arguments), other(*arguments)
    assert repr(compiled) == f"Compiled({kernel.__name__}, arch='sm_90a', compiler='tileir')"
    assert 0 < compiled.registers <= 255
    expected, output = out.copy(), compiled._build.output
    assert compiled._build.final.sites == ()
    out[...] = 0
    again = define_cell(f"%%tile --unsafe\n{output.source}", "tile", {}, "again", unsafe=True).kernels[-1]
    again[launch.grid](out, *arguments[1 : len(output.arguments)])
    np.testing.assert_array_equal(out, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_both_compilers_agree_on_a_gpu(name):
    kernel, _, arguments = benchmark(name)
    with pg.use("gpu"):
        comparison = pg.compare({"ours": kernel, "tileir": kernel.options(compiler="tileir")}, *arguments)
    assert comparison.checked
    assert comparison["tileir"].backend == "gpu"


SCALE = """
def scale(z: Partition, x: Tensor[f64, (-1, 4)], by: f16, N: Const[int], flag: bool, start: i64):
    assert flag
    z.store(load_tile_like(x, z) * by + N + start)
"""


def scaling(x):
    return pg.partition(np.zeros((6, 4)), (4, 4)), x, 0.5, 3, True, 2**40


def test_scalars_and_strided_arrays_arrive(backend):
    arguments = scaling(distinct((4, 6), "f8").T)
    tile(SCALE).options(compiler="tileir")(*arguments)
    np.testing.assert_array_equal(arguments[0].array, arguments[1] * 0.5 + 3 + 2**40)


@needs_sass
def test_what_differs_is_said(sim):
    kernel, arguments = tile(SCALE).options(compiler="tileir"), scaling(np.ones((6, 4)))
    compiled = kernel.compile(*arguments, arch="sm_80")
    assert "STG" in compiled.sass
    assert "entry @scale_kernel" in compiled.ir
    assert "asserts are left out" in repr(compiled)
    assert "assert" not in compiled.ir
    assert "ct" in compiled._repr_mimebundle_()[0]["text/html"]
    assert 'opted out with compiler="tileir"' in repr(kernel.check(*arguments))
    with pytest.raises(pg.CompileError, match="there is no PTX"):
        compiled.ptx  # noqa: B018
    with pytest.raises(pg.LaunchError, match="nothing to trace"):
        kernel.trace(*arguments)
    with pytest.raises(pg.LaunchError, match="negative stride"):
        kernel(*scaling(np.ones((6, 4))[::-1]))
    with pytest.raises(pg.OwnershipError):
        kernel(arguments[0], arguments[0].array, *arguments[2:])


def test_a_second_build_comes_from_the_disk(monkeypatch):
    source, z = "def one(z: Partition):\n    z.store(1)", pg.partition(np.zeros(32), 32)
    first = tile(source).options(compiler="tileir").compile(z)
    monkeypatch.delattr(tileir, "build")
    assert tile(source).options(compiler="tileir").compile(z).cubin == first.cubin


def test_what_cannot_be_built_is_refused_with_the_reason(monkeypatch):
    kernel, z = tile("def one(z: Partition):\n    z.store(1)"), pg.partition(np.zeros(32), 32)
    for attempt, message in [
        (lambda: kernel.options(compiler="triton"), "there is no compiler 'triton'"),
        (lambda: kernel.options(warps=2, compiler="tileir"), "its own warps"),
        (lambda: simt("def k(z):\n    z[0] = 1").options(compiler="tileir"), "compiles tile kernels"),
        (lambda: kernel.options(compiler="tileir").compile(z, arch="sm_75"), "needs sm_80 or newer"),
    ]:
        with pytest.raises(pg.CompileError, match=message):
            attempt()
    monkeypatch.setattr(toolchain, "_outcomes", {})
    monkeypatch.setitem(sys.modules, "cuda.tile", None)
    with pytest.raises(pg.CompileError, match=r"(?s)not installed.*kernel-playground\[tileir\]"):
        kernel.options(compiler="tileir")(z)
