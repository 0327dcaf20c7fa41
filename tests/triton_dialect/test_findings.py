"""Each mistake is named in Triton's words, and the repair that its message gives makes the kernel right."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from triton_dialect.kernels import IMPORTS

import playground as pg
from support import distinct, run, tile

OUR_WORDS = (
    r"\b(block \d|blocks|threads?|threadIdx|bid|Partition|Mut|gather|scatter|padding_mode|i64|unsafe\(\))"
)

FLAT = """
@triton.jit
def double(y, x, n, BLOCK: tl.constexpr):
    pid = tl.program_id(0)
    offs = pid * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offs, mask=offs < n)
    tl.store(y + offs, 2 * values, mask=offs < n)
"""

ROWS = """
@triton.jit
def double(y, x, y_stride, x_stride, m, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    values = tl.load(x + row * x_stride + cols, mask=cols < n)
    tl.store(y + row * y_stride + cols, 2 * values, mask=cols < n)
"""

TILES = """
@triton.jit
def double(y, x, y_m, y_n, x_m, x_n, M, N, B: tl.constexpr):
    rm = tl.program_id(0) * B + tl.arange(0, B)
    rn = tl.program_id(1) * B + tl.arange(0, B)
    sources = x + rm[:, None] * x_m + rn[None, :] * x_n
    values = tl.load(sources, mask=(rm[:, None] < M) & (rn[None, :] < N))
    targets = y + rm[:, None] * y_m + rn[None, :] * y_n
    tl.store(targets, 2 * values, mask=(rn[None, :] < N) & (rm[:, None] < M))
"""


def kernel(source, unsafe=False):
    return tile(IMPORTS + source, unsafe=unsafe)


def line_of(source, text):
    return next(number for number, line in enumerate((IMPORTS + source).splitlines(), 2) if text in line)


def steps(array):
    return [stride // array.itemsize for stride in array.strides]


def flat(source):
    x, y = distinct(1000), np.zeros(1000, "f4")
    return kernel(source)[(8,)], (y, x, 1000, 128)


def rows(source, x=None):
    x, y = distinct((9, 100)) if x is None else x, np.zeros((9, 100), "f4")
    return kernel(source)[(9,)], (y, x, 100, steps(x)[0], 9, 100, 128)


def rows_of_a_slice(source):
    return rows(source, distinct((9, 200))[:, :100])


def tiles(source):
    x, y = distinct((50, 70)), np.zeros((50, 70), "f4")
    return kernel(source)[2, 3], (y, x, *steps(y), *steps(x), 50, 70, 32)


def refusal(error, launch):
    with pytest.raises(error) as caught:
        launch[0](*launch[1])
    assert not re.search(OUR_WORDS, str(caught.value)), caught.value
    return caught.value


def assert_doubles(launch):
    launcher, (y, x, *rest) = launch
    run(launcher, y, x, *rest, targets=())
    np.testing.assert_array_equal(y, 2 * x)


@dataclass
class Mistake:
    launch: object
    right: str
    # The text that is replaced, and what replaces it. {} is where the message's own repair goes.
    old: str
    new: str
    repaired: str
    error: type
    says: str


MISTAKES = {
    "a load with no mask": Mistake(
        flat, FLAT, "x + offs, mask=offs < n", "x + offs", "x + offs, {}", pg.KernelFault,
        "offs reaches 1,023, but x has 1,000 elements.\nThis tl.load has no mask.",
    ),
    "a store with no mask": Mistake(
        flat, FLAT, "values, mask=offs < n", "values", "values, {}", pg.KernelFault,
        "This tl.store has no mask.",
    ),
    "a mask that is off by one": Mistake(
        flat, FLAT, "x + offs, mask=offs < n", "x + offs, mask=offs <= n", "x + offs, mask={}",
        pg.KernelFault, "offs reaches 1,000",
    ),
    "a store that runs into the next row": Mistake(
        rows, ROWS, "values, mask=cols < n", "values", "values, {}", pg.RaceError,
        "cols reaches 127, but a row of y has 100 elements, so it runs into the next row.",
    ),
    "a mask by the block size": Mistake(
        rows, ROWS, "values, mask=cols < n", "values, mask=cols < BLOCK", "values, mask={}", pg.RaceError,
        "The mask is wrong",
    ),
    "a load that runs past the last row": Mistake(
        rows, ROWS, "cols, mask=cols < n)", "cols)", "cols, {})", pg.KernelFault,
        "a row of x has 100 elements",
    ),
    "a load from the gaps of a slice": Mistake(
        rows_of_a_slice, ROWS, "cols, mask=cols < n)", "cols)", "cols, {})", pg.KernelFault,
        "is not an element of x, which has shape (9, 100) and strides (200, 1)",
    ),
    "a mask without the columns": Mistake(
        tiles, TILES, "(rn[None, :] < N) & (rm[:, None] < M)", "(rm[:, None] < M) ", "{} & (rm[:, None] < M)",
        pg.RaceError, "rn reaches 95",
    ),
    "a mask without the rows": Mistake(
        tiles, TILES, "(rm[:, None] < M) & (rn[None, :] < N)", "(rn[None, :] < N) ", "{} & (rn[None, :] < N)",
        pg.KernelFault, "rm reaches 63, but axis 0 of x has length 50.",
    ),
}  # fmt: skip


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_missing_or_wrong_mask_is_repaired_by_its_message(backend, mistake):
    wrong = mistake.right.replace(mistake.old, mistake.new)
    error = refusal(mistake.error, mistake.launch(wrong))
    assert mistake.says in f"{error.message}\n{error.hint}"
    assert error.line == line_of(mistake.right, mistake.old)
    repair = re.findall("`(.*?)`", error.hint)[-1]
    assert_doubles(mistake.launch(mistake.right.replace(mistake.old, mistake.repaired.format(repair))))


def test_a_load_that_runs_into_the_next_row_but_stays_inside_is_noted_by_a_trace():
    assert tiles(TILES)[0].trace(*tiles(TILES)[1]).notes == ()
    wrong = TILES.replace("(rm[:, None] < M) & (rn[None, :] < N)", "rm[:, None] * x_m + rn[None, :] < M * N")
    launcher, arguments = tiles(wrong)
    (note,) = launcher.trace(*arguments).notes
    assert f"Line {line_of(wrong, 'tl.load')}: rn reaches 95, but a row of x has 70 elements" in note


def test_a_wrong_stride_that_stays_inside_is_noted_by_a_trace():
    launcher, (y, x, *rest) = tiles(TILES)
    (note,) = launcher.trace(y, np.asfortranarray(x), *rest).notes
    assert "x_m is 70, but x has shape (50, 70) and strides (1, 50)" in note
    launcher, (y, x, y_stride, _, *rest) = rows(ROWS)
    (note,) = launcher.trace(y, x, y_stride, 64, *rest).notes
    assert "x_stride is 64" in note
    assert launcher.trace(y, distinct((18, 100)), y_stride, 200, *rest).notes == ()


def test_rows_of_a_matrix_that_is_passed_flat():
    launcher, (y, x, *rest) = rows(ROWS.replace("values, mask=cols < n", "values"))
    hint = refusal(pg.RaceError, (launcher, (y.ravel(), x.ravel(), *rest))).hint
    assert "y_stride is 100, so it runs into the next row" in hint
    assert "`mask=cols < n`" in hint


def test_a_length_that_is_too_large(backend):
    launcher, (y, x, *rest) = flat(FLAT)
    assert "Pass 900 for n" in refusal(pg.KernelFault, (launcher, (y, x[:900], *rest))).hint


def test_a_flat_kernel_may_cross_rows():
    x, y = distinct((10, 100)), np.zeros((10, 100), "f4")
    assert kernel(FLAT)[(8,)].trace(y, x, 1000, 128).notes == ()


@pytest.mark.parametrize(("stride", "error"), [(64, pg.RaceError), (400, pg.KernelFault)])
def test_a_wrong_stride_argument(backend, stride, error):
    launcher, (y, x, _, *rest) = rows(ROWS)
    found = refusal(error, (launcher, (y, x, stride, *rest)))
    assert f"y_stride is {stride}, but y has shape (9, 100) and strides (100, 1)" in found.hint
    assert_doubles((launcher, (y, x, int(re.search(r"stride\(0\), which is (\d+)", found.hint)[1]), *rest)))


def test_swapped_strides(backend):
    wrong = TILES.replace("rm[:, None] * x_m + rn[None, :] * x_n", "rm[:, None] * x_n + rn[None, :] * x_m")
    hint = refusal(pg.KernelFault, tiles(wrong)).hint
    assert "The strides are swapped" in hint
    assert "lets rm count along axis 0, so multiply it by stride(0), which is 70" in hint


def test_the_block_size_in_place_of_a_stride(backend):
    hint = refusal(pg.KernelFault, rows(ROWS.replace("row * x_stride", "row * BLOCK"))).hint
    assert "Each step of row moves the pointers by 128 elements, but x has strides (100, 1)" in hint


def test_a_program_id_that_is_not_scaled():
    error = refusal(pg.RaceError, flat(FLAT.replace("pid * BLOCK", "pid")))
    assert error.message == "two programs store to y[1]"
    assert "Multiply pid by the block size" in error.hint


def test_too_many_programs(backend):
    _, arguments = rows(ROWS)
    hint = refusal(pg.KernelFault, (kernel(ROWS)[(12,)], arguments)).hint
    guard = re.search("`(if row >= m: return)`", hint)[1]
    assert_doubles((kernel(ROWS.replace("    cols =", f"    {guard}\n    cols ="))[(12,)], arguments))


TOTAL = """
@triton.jit
def total(out, x, BLOCK: tl.constexpr):
    part = tl.sum(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)))
    tl.store(out, part)
"""


@pytest.mark.parametrize(
    ("last_line", "message"),
    [
        ("tl.store(out, part)", "two programs store to out[0]"),
        (
            "tl.store(out, tl.load(out) + part)",
            "two programs update out[0] at once, so one update can be lost",
        ),
    ],
)
def test_two_programs_store_to_one_element(last_line, message):
    out, x = np.zeros(1, "f4"), np.ones(256, "f4")
    error = refusal(
        pg.RaceError, (kernel(TOTAL.replace("tl.store(out, part)", last_line))[(4,)], (out, x, 64))
    )
    assert error.message == message
    assert {label.note.split()[0] for label in error.labels} == {"program"}
    assert not out.any()
    kernel(TOTAL.replace("tl.store", re.search(r"tl\.atomic_add", error.hint)[0]))[(4,)](out, x, 64)
    assert out == 256


def test_an_axis_of_the_grid_that_the_offsets_ignore():
    _, arguments = flat(FLAT)
    hint = refusal(pg.RaceError, (kernel(FLAT)[8, 2], arguments)).hint
    guard = re.search(r"`(if tl.program_id\(1\) == 0)`", hint)[1]
    assert_doubles((kernel(FLAT.replace("    tl.store", f"    {guard}:\n        tl.store"))[8, 2], arguments))


def test_one_store_that_writes_an_element_twice():
    source = FLAT.replace("y + offs, 2 * values, mask=offs < n", "y + offs % n, 2 * values")
    error = refusal(pg.RaceError, (kernel(source)[(1,)], (np.zeros(100, "f4"), distinct(100), 100, 128)))
    assert error.message.startswith("one tl.store writes y[0] twice")


def test_a_stencil_in_place():
    source = FLAT.replace("x + offs, mask=offs < n", "x + offs + 1, mask=offs + 1 < n")
    x = distinct(1000)
    error = refusal(pg.RaceError, (kernel(source)[(8,)], (x, x, 1000, 128)))
    assert re.fullmatch(r"one program stores to \w\[128\] while another loads it", error.message)


def test_an_offset_that_overflows(backend):
    source = """
@triton.jit
def firsts(y, x, stride):
    row = tl.program_id(0)
    tl.store(y + row, tl.load(x + row * stride))
"""
    # Zeros take no memory until they are touched.
    x, y = np.zeros((3, 2**30), "i1"), np.zeros(3, "i1")
    x[:, 0] = 1, 2, 3
    hint = refusal(pg.KernelFault, (kernel(source)[(3,)], (y, x, 2**30))).hint
    assert "overflows 32 bits" in hint
    assert "2 * 1,073,741,824 is 2,147,483,648" in hint
    wrong, repair = re.findall("`(.*?)`", hint)
    kernel(source.replace(wrong, repair))[(3,)](y, x, 2**30)
    assert y.tolist() == [1, 2, 3]


def test_an_unproved_launch_is_told_tritons_opt_out():
    source = FLAT.replace("y + offs,", "y + tl.load(order + offs, mask=offs < n),").replace(
        "n, B", "order, n, B"
    )
    arguments = np.zeros(1000, "f4"), distinct(1000), np.arange(1000, dtype="i4"), 1000, 128
    hint = refusal(pg.UnprovedError, (kernel(source).options(require_proof=True)[(8,)], arguments)).hint
    assert "%%tile --unsafe" in hint
    assert_doubles((kernel(source, unsafe=True)[(8,)], arguments))
    assert_doubles(
        (eval(re.search(r"pg\.tile\(.*\)", hint)[0], {"pg": pg, "double": kernel(source)})[(8,)], arguments)
    )


def test_a_trace_has_the_same_findings():
    launcher, arguments = rows(ROWS.replace("values, mask=cols < n", "values"))
    race, fault = sorted(
        launcher.trace(*arguments).findings, key=lambda each: isinstance(each, pg.KernelFault)
    )
    assert race.message == "two programs store to y[1, 0]"
    assert all("Add `mask=cols < n`" in each.hint for each in (race, fault))


# What `other` does to a reduction


def reduced(body, x, other="0.0"):
    """The result for each row, and the warnings."""
    source = f"""
@triton.jit
def reduce(y, x, n, BLOCK: tl.constexpr):
    row, cols = tl.program_id(0), tl.arange(0, BLOCK)
    mask = cols < n
    v = tl.load(x + row * n + cols, mask=mask, other={other})
    tl.store(y + row, {body})
"""
    y = np.zeros(len(x), "f4")
    with pg.use("sim"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel(source)[(len(x),)](y, x, x.shape[1], 128)
    notes = kernel(source)[(len(x),)].trace(y, x, x.shape[1], 128).notes
    assert [each.category for each in caught] == [pg.MaskWarning] * len(notes)
    return y, [str(each.message) for each in caught]


MIXED = np.random.default_rng(0).standard_normal((4, 100), "f4")
NEGATIVE = -np.abs(MIXED) - 1


@pytest.mark.parametrize(
    ("body", "x", "right"),
    [
        ("tl.max(v * 2)", NEGATIVE, 2 * NEGATIVE.max(1)),
        ("tl.min(v)", -NEGATIVE, -NEGATIVE.max(1)),
        ("tl.argmax(v, 0)", NEGATIVE, NEGATIVE.argmax(1)),
        ("tl.sum(tl.exp(v - tl.max(v)))", MIXED, np.exp(MIXED - MIXED.max(1, keepdims=True)).sum(1)),
    ],
)
def test_other_spoils_a_reduction(body, x, right):
    y, (warning,) = reduced(body, x)
    assert not np.allclose(y, right)
    assert "the masked-off elements of x change the result" in warning
    assert not re.search(OUR_WORDS, warning)
    y, warned = reduced(body, x, re.search(r"other=(\S+), which never wins", warning)[1])
    np.testing.assert_allclose(y, right, rtol=1e-5)
    assert not warned


def test_other_spoils_a_variance():
    _, (warning,) = reduced("tl.sum((v - tl.sum(v) / n) * (v - tl.sum(v) / n))", NEGATIVE)
    assert "tl.where(mask, x, 0.0)" in warning


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("tl.max(tl.abs(v))", NEGATIVE),
        ("tl.max(v)", -NEGATIVE),
        ("tl.sum(v * v)", MIXED),
        ("tl.max(tl.where(mask, v, -1e9))", NEGATIVE),
        ("tl.sum(tl.where(mask, v + 1, 0.0))", MIXED),
        ("tl.max(tl.maximum(v, 0.0))", NEGATIVE),
    ],
)
def test_a_harmless_other_is_not_reported(body, x):
    assert reduced(body, x)[1] == []


def test_other_spoils_a_running_maximum():
    source = """
@triton.jit
def top(y, x, n, BLOCK: tl.constexpr):
    best = tl.full((BLOCK,), -float("inf"), tl.float32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        best = tl.maximum(best, tl.load(x + at, mask=at < n))
    tl.store(y, tl.max(best))
"""
    with pg.use("sim"), pytest.warns(pg.MaskWarning, match="tl.max"):
        kernel(source)[(1,)](np.zeros(1, "f4"), NEGATIVE[0], 100, 32)


@pytest.mark.parametrize("top", ["tl.max(v)", "tl.max(tl.max(v + tl.load(y + c), 1))"])
def test_other_spoils_the_maximum_of_a_matrix(top):
    source = f"""
@triton.jit
def top(y, x, M, N, B: tl.constexpr):
    r, c = tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    v = tl.load(x + r * N + c, mask=(r < M) & (c < N))
    tl.store(y, {top})
"""
    with pg.use("sim"), pytest.warns(pg.MaskWarning, match="tl.max"):
        kernel(source)[(1,)](np.zeros(32, "f4"), NEGATIVE.reshape(20, 20), 20, 20, 32)
