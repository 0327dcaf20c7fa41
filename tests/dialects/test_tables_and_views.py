"""The notebook's arrays and enums as constants, and other views of an array's memory."""

import enum

import ml_dtypes
import numpy as np
import pytest
from refusals import refusal

import playground as pg
from support import distinct, run, simt, tile


@pytest.mark.parametrize("dtype", ["?", "i1", "u8", "f2", ml_dtypes.bfloat16, "f4", "c16"])
def test_an_array_of_the_notebook_is_a_table(backend, dtype):
    table = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    if table.dtype.kind == "f":
        table[0, 1] = -np.inf
    kernel = simt(
        """
        @cuda.jit
        def k(out):
            taps, i = cuda.const.array_like(TABLE), cuda.grid(1)
            for row in range(taps.shape[0]):
                out[row, i] = TABLE[row][i - 4] if row else taps[0, i]
        """,
        {"TABLE": table},
    )
    run(kernel[1, 4], out := np.zeros_like(table))
    assert (out == table).all()


def test_a_table_that_changes_in_place_takes_effect(backend):
    names = {"W": np.array([1, 2, 3], "f4"), "grid": np.zeros(3, "f4")}
    kernel = simt("def k(out):\n    out[grid(1)] = W[grid(1)] + W[0] + sum(W)", names)[1, 3]
    kernel(out := pg.zeros(3))
    later = kernel.lazy(pg.zeros(3))
    names["W"][0] = 10
    kernel(names["grid"])
    assert [out.to_host().tolist(), names["grid"].tolist()] == [[8, 9, 10], [35, 27, 28]]
    assert later.sync()[0].to_host().tolist() == [8, 9, 10]


def test_a_tile_reads_a_table_of_its_cell(backend):
    names = {}
    kernel = tile(
        """
        SQUARES = np.array([0, 1, 4, 9, 16, 25, 36, 49], np.int32)
        def k(z: Partition[i32], x):
            z.store(gather(SQUARES, load_tile_like(x, z)) + load(SQUARES, 0, 8))
        """,
        names,
    )
    x, z = distinct(16, "i4") % 8, np.zeros(16, "i4")
    run(kernel, pg.partition(z, 8), x)
    assert (z == x**2 + np.tile(names["SQUARES"], 2)).all()


def test_tables_are_small_read_only_and_checked(sim):
    names = {"small": np.arange(4), "large": np.zeros(10_000)}
    with refusal(pg.OwnershipError, "Pass small as an argument"):
        simt("def k():\n    small[0] = 1", names)
    with refusal(pg.CompileError, "80,000 bytes", "Pass large as an argument"):
        simt("def k(out):\n    out[0] = large[0]", names)
    kernel = simt("def k(out):\n    out[grid(1)] = small[grid(1)]", names)
    with refusal(pg.KernelFault, "small[4] is out of range"):
        kernel[1, 5](np.zeros(5))
    trace = kernel[1, 4].trace(np.zeros(4))
    assert [access.array for access in trace.accesses] == ["out"]
    assert kernel[1, 4].time(np.zeros(4)).backend == "sim"


class Cell(enum.IntEnum):
    DEAD = 0
    LIVE = 3


class Wall(enum.Enum):
    OPEN = 1
    CLOSED = 2


def test_enums(backend):
    kernel = simt(
        """
        class Side(enum.Enum):
            LEFT = enum.auto()
            RIGHT = enum.auto()

        @cuda.jit
        def k(out, cells, kind, wall):
            i = cuda.grid(1)
            side = Side.LEFT if cells[i] == Cell.LIVE else Side.RIGHT
            out[i] = 100 * (side is Side.LEFT) + 10 * side.value + kind + Cell.LIVE.value
            if wall == Wall.CLOSED and wall != Side.RIGHT:
                out[i] = -out[i]
        """,
        names := {"Cell": Cell, "Wall": Wall},
    )
    for wall, sign in ((Wall.OPEN, 1), (Wall.CLOSED, -1)):
        run(kernel[1, 2], out := np.zeros(2, "i4"), np.array([3, 0], "u1"), Cell.LIVE, wall)
        assert out.tolist() == [116 * sign, 26 * sign]
    assert names["Side"].RIGHT.value == 2
    with refusal(pg.CompileError, "no member LIVF", "LIVE"):
        simt("def k(out):\n    out[0] = Cell.LIVF", names)


@pytest.mark.parametrize(
    "view",
    [
        "x.reshape(6, 4)[:, 1]",
        "x.reshape((-1, 3, 2))[2].ravel()",
        "x[1].reshape(x.shape[1] // 2, -1).T[1]",
        "x.ravel()[3::4]",
        "x.view(np.int32)[2]",
        "x.view(np.float64)[1, 1:]",
        "x.view(np.uint8)[1]",
        "x.view(np.uint16)[2]",
        "x.view(np.complex64)[1].imag",
        "x.view(np.int64).view(np.uint32).reshape(-1)",
    ],
)
def test_a_view_is_numpys(backend, view):
    x = distinct((3, 8)) - np.float32(4.3)
    expected = eval(view)
    kernel = simt(
        f"def k(out, x):\n    v = {view}\n    if grid(1) < len(v):\n        out[grid(1)] = v[grid(1)]"
    )
    run(kernel[1, 32], out := np.zeros(32, expected.dtype), x)
    assert out.tolist() == [*expected.tolist(), *[0] * (32 - expected.size)]


def test_writing_through_views(backend):
    kernel = simt("""
        @cuda.jit
        def k(flat, raw, bits):
            t, pool = cuda.threadIdx.x, cuda.shared.array(0, np.uint8)
            floats, wide = pool[:32].view(np.float32), pool[32:].view(np.int64)
            floats[t], wide[t] = t + 0.5, t << 40
            cuda.syncthreads()
            flat.reshape(2, 4)[t % 2, t // 2] = floats[7 - t]
            raw.view(np.int64)[t] = wide[7 - t] - 1
            bits.view(np.uint32)[t] |= 0x80000000
    """)
    flat, raw, bits = np.zeros(8, "f4"), np.zeros(64, "u1"), np.ones(8, "f4")
    run(kernel[1, 8, 0, 96], flat, raw, bits)
    assert flat.reshape(2, 4).T.ravel().tolist() == [7.5 - t for t in range(8)]
    assert (raw.view("i8").tolist(), bits.tolist()) == ([(7 - t << 40) - 1 for t in range(8)], [-1] * 8)


@pytest.mark.parametrize(
    ("view", "x", "words"),
    [
        ("x.reshape(-1)", np.zeros((4, 4)).T, "not contiguous"),
        ("x.reshape(5, -1)[0]", np.zeros((4, 4)), "16 elements, so it cannot have shape (5, -1)"),
        ("x.reshape(x.size * 2**30 + 1, x.size * 2**30, 1)[0, 0]", np.zeros(4), "cannot have shape"),
        ("x.view(np.int64)", np.zeros(3, "f4"), "no whole number of i64"),
        ("x.view(np.int64)", np.zeros(8, "f4")[::2], "not contiguous"),
    ],
)
def test_a_view_that_does_not_fit_is_a_fault(backend, view, x, words):
    with pytest.raises(pg.KernelFault) as caught:
        simt(f"def k(out, x):\n    out[0] = {view}[0]")[1, 1](np.zeros(1), x)
    assert words in str(caught.value)
    assert "step" not in str(caught.value)


def test_views_are_proved_like_their_arrays(sim):
    with refusal(pg.RaceError):
        simt("def k(x):\n    x.view(np.int32)[grid(1)] = 1\n    x[4 * grid(1) + 5] = 2")[1, 4](
            np.zeros(32, "u1")
        )
    with refusal(pg.CompileError, "part of an element"):
        simt("def k(x):\n    x.view(np.uint8)[grid(1)] = 1")[1, 4](np.zeros(4, "f4"))


def test_the_strides_of_a_table_are_refused(sim):
    with refusal(pg.CompileError, "does not keep its strides", "Pass TAPS as an argument"):
        names = {"TAPS": np.ones((2, 3), order="F")}
        simt("def k(out):\n    out[0] = TAPS.strides[0]", names)[1, 1](np.zeros(1))
