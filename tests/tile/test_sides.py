"""Tiles whose sides are multiples of 8, but not powers of two."""

import itertools
import math

import numpy as np
import pytest

import playground as pg
from benchmarks import tile_kernels
from playground.ir import hardware
from playground.ir.padding import padded, reshapes_in_place
from support import run, run_lowered, tile


def small(*shape, dtype="f4", seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


def test_a_reshape_is_in_place_just_when_no_element_moves():
    def positions(shape):
        return np.ravel_multi_index(np.unravel_index(np.arange(math.prod(shape)), shape), padded(shape))

    shapes = [shape for shape in itertools.product(range(1, 73), repeat=2) if 72 % math.prod(shape) == 0]
    shapes = [(*shape, 72 // math.prod(shape)) for shape in shapes]
    for source, result in itertools.product(shapes, repeat=2):
        stays = (positions(source) == positions(result)).all() and math.prod(padded(source)) == math.prod(
            padded(result)
        )
        assert not reshapes_in_place(source, result) or stays, (source, result)
    assert reshapes_in_place((96,), (3, 32))
    assert reshapes_in_place((1, 96, 40), (96, 1, 40))


def columns(t):
    return np.arange(t.shape[1])


# Each takes a (24, 96) tile `t` and gives something that broadcasts to it. NumPy's `t` has only the data.
ON_ANY_DATA = {
    "t * 2 + arange(96)": lambda t: t * 2 + columns(t),
    "sum(t + 1, axis=1, keepdims=True)": lambda t: (t + 1).sum(1, keepdims=True),
    "max(t - 9, axis=0, keepdims=True)": lambda t: (t - 9).max(0, keepdims=True),
    "min(t + 9)": lambda t: (t + 9).min(),
    "argmax(-abs(t) - 1, axis=1, keepdims=True)": lambda t: (-abs(t)).argmax(1, keepdims=True),
    "cumsum(t + 1, 1)": lambda t: (t + 1).cumsum(1),
    "cumsum(t + 1, 0, reverse=True)": lambda t: (t + 1)[::-1].cumsum(0)[::-1],
    "sum((t + 1).T, axis=0)[:, None]": lambda t: (t + 1).sum(1, keepdims=True),
    "sum((t + 1).reshape(48, 48))": lambda t: (t + 1).sum(),
    "t.reshape(32, 72).reshape(2304).reshape(24, 96)": lambda t: t,
    "reduce(t + 1, 1, lambda a, b: b)[:, None]": lambda t: t[:, -1:] + 1,
    "reduce(t + 1, 0, lambda a, b: a + b)": lambda t: (t + 1).sum(0),
    "scan(t + 1, 1, lambda a, b: a + b)": lambda t: (t + 1).cumsum(1),
    "scan(t, 1, lambda a, b: b if False else a)": lambda t: t[:, :1],
    "sort(t, 1)": lambda t: np.sort(t, 1),
    "argsort(t, 1, descending=True)": lambda t: np.argsort(-t, 1, kind="stable"),
    "cat((t[:, :48], t[:, 48:]), 1)": lambda t: t,
    "sum((t + 1) @ (t + 1).T, axis=1, keepdims=True)": lambda t: ((t + 1) @ (t + 1).T).sum(1, keepdims=True),
    "(t * 0 + 7).astype(i32) // (abs(t).astype(i32) + 1)": lambda t: 7 // (abs(t) + 1),
}
ON_WHOLE_TILES = {
    "sum(ones((24, 40)))": lambda t: 960,
    "all(arange(96) < 96)": lambda t: 1,
    "t.reshape(96, 24).T": lambda t: t.reshape(96, 24).T,
    "cat((t[:, 64:], t[:, :32], t[:, 32:64]), 1)": lambda t: np.roll(t, 32, 1),
    "insert(t, (2, 1), t[:8, :48])": lambda t: np.block([[t[:16]], [t[16:, :48], t[:8, :48]]]),
    "t[23, 95]": lambda t: t[23, 95],
    "argmin(t)": lambda t: t.argmin(),
    "sum(topk(t, 24), axis=1, keepdims=True)": lambda t: np.sort(t, 1)[:, -24:].sum(1, keepdims=True),
    "scan(t, 0, lambda a, b: a + b, reverse=True)": lambda t: t[::-1].cumsum(0)[::-1],
    "gather(x, (bid(0) * 24 + arange(24)[:, None], bid(1) * 96 + 95 - arange(96)))": lambda t: t[:, ::-1],
    "960 // (96 - arange(96))": lambda t: 960 // (96 - columns(t)),
}


@pytest.mark.parametrize("expression", [*ON_ANY_DATA, *ON_WHOLE_TILES])
def test_each_operation_gives_what_numpy_does(expression, backend):
    kernel = tile(f"""
        def k(z: Partition, x: Tensor):
            t = load_tile_like(x, z)
            z.store({expression})
    """)
    x = small(*((40, 152) if expression in ON_ANY_DATA else (48, 96)))
    expected = np.empty_like(x)
    for at in itertools.product([slice(0, 24), slice(24, 48)], [slice(0, 96), slice(96, 192)]):
        if x[at].size:
            expected[at] = (ON_ANY_DATA | ON_WHOLE_TILES)[expression](x[at])
    for launch in (kernel, lambda *args: run_lowered(kernel, *args)):
        z = np.full_like(x, np.nan)
        launch(pg.partition(z, (24, 96)), x)
        np.testing.assert_array_equal(z, expected)


def test_the_padding_is_not_scattered_counted_or_printed(backend, capsys):
    kernel = tile("""
        def k(z: Mut[i32], counts: Mut[i32]):
            scatter(z, arange(24), 1)
            atomic_add(counts, arange(40) * 0, 1)
            assert all(arange(24) < 24)
            print(arange(24).reshape(1, 24) * 2)
    """)
    for launch in (lambda *args: run(kernel[1], *args), lambda *args: run_lowered(kernel[1], *args)):
        z, counts = np.zeros(32, "i4"), np.zeros(1, "i4")
        launch(z, counts)
        assert (z.tolist(), counts[0]) == ([1] * 24 + [0] * 8, 40)
        assert capsys.readouterr().out == f"{[list(range(0, 48, 2))]}\n"


def test_tiles_that_are_whole_in_two_arrays_of_different_lengths_agree(backend):
    kernel = tile("""
        def k(z: Partition, x: Tensor, y: Tensor):
            z.store(sum(load(x, 0, 96) + load(y, 0, 96)))
    """)
    z = np.zeros(1, "f4")
    kernel(pg.partition(z, 1), np.ones(100, "f4"), np.ones(120, "f4"))
    assert z[0] == 192
    with pytest.raises(pg.KernelFault, match="ends at different places"):
        kernel(pg.partition(z, 1), np.ones(90, "f4"), np.ones(120, "f4"))


@pytest.mark.parametrize(
    ("shape", "depth", "dtype", "transposed", "arch"),
    [
        ((128, 96), 64, "f2", False, "sm_90"),
        ((128, 192), 48, "f2", True, "sm_90"),
        ((192, 128), 96, "f2", False, "sm_90"),
        ((96, 96), 24, "f2", True, "sm_90"),
        ((64, 320), 32, "f2", True, "sm_90"),
        ((16, 64), 64, "f2", True, "sm_90"),
        ((64, 40), 96, "i1", True, "sm_90"),
        ((96, 72), 24, "f4", False, "sm_90"),
        ((96, 40), 48, "f2", False, "sm_80"),
        ((48, 24), 24, "f2", True, "sm_75"),
    ],
)
def test_a_matmul_is_right(shape, depth, dtype, transposed, arch, backend):
    rows, width = shape[0] + 16, shape[1] + 32
    a, b = small(rows, 208, dtype=dtype), small(208, width, dtype=dtype, seed=1)
    b = b.T.copy().T if transposed else b
    kernel = tile_kernels.matmul_as.options(arch=arch)
    for launch in (kernel, lambda *args: run_lowered(kernel, *args)):
        c = np.zeros((rows, width), "i4" if dtype == "i1" else "f4")
        launch(pg.partition(c, shape), a, b, a.dtype, depth)
        np.testing.assert_array_equal(c, a.astype("f4") @ b)


@pytest.mark.parametrize(("shape", "instruction"), [((128, 192), 192), ((192, 128), 192), ((16, 128), 16)])
def test_a_matmul_neither_loads_nor_multiplies_padding(shape, instruction, sim):
    arguments = (
        pg.partition(np.zeros(shape, "f4"), shape),
        small(shape[0], 64, dtype="f2"),
        small(64, shape[1], dtype="f2"),
    )
    compiled = tile_kernels.matmul.compile(*arguments)
    lowered = compiled._build.lowered
    assert {op.instruction.columns for op in lowered.all_ops if isinstance(op, hardware.Wgmma)} == {
        instruction
    }
    assert {op.expected_bytes for op in lowered.all_ops if isinstance(op, hardware.Arrive)} == {
        0,
        128 * sum(shape),
    }
    assert any(isinstance(op, hardware.WgmmaWait) and op.pending for op in lowered.all_ops)
    assert compiled.notes == ()


def test_a_tile_that_is_too_large_once_padded_is_named_as_written(sim):
    c, a, b = (np.zeros((192, 192), "f2") for _ in range(3))
    with pytest.raises(pg.CompileError, match=r"\(192, 192\) takes as much room as one of \(256, 256\)"):
        tile_kernels.matmul(pg.partition(c, (192, 192)), a, b)
