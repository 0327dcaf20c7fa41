"""Matmuls of 8-bit dtypes, tf32 and exact floats, with each operand in either layout."""

import re

import ml_dtypes
import numpy as np
import pytest

import playground as pg
from support import run, run_lowered, tile

E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
# The arrays' dtypes, the accumulator's, and what is done to each tile.
KINDS = {
    "tf32": ("f4", "f4", "f32", ".astype(tf32)"),
    "s8": ("i1", "i1", "i32", ""),
    "u8_s8": ("u1", "i1", "i32", ""),
    "e4m3": (E4M3, E4M3, "f32", ""),
    "e5m2_e4m3": (E5M2, E4M3, "f32", ""),
    "f32": ("f4", "f4", "f32", ""),
    "f64": ("f8", "f8", "f64", ""),
}
# Whether `a` and `b` are in row-major or in column-major order.
ORDERS = ["CC", "CF", "FC", "FF"]
each_layout = pytest.mark.parametrize("orders", ORDERS)


def matmul(kind, left="x", right="y"):
    *_, total, conversion = KINDS[kind]
    return tile(f"""
        def matmul(c: Partition, a: Tensor, b: Tensor, K: Const[int]):
            M, N = c.shape
            acc = ones((M, N), {total})
            for k in range(cdiv(a.shape[1], K)):
                x, y = load(a, (bid(0), k), (M, K)), load(b, (k, bid(1)), (K, N))
                acc = mma(({left}){conversion}, ({right}){conversion}, acc)
            c.store(acc)
    """)


def operand(kind, dtype, shape, seed):
    """Numbers whose sums are exact, and those numbers as they are multiplied."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        numbers = rng.integers(0, 256, shape).astype(dtype)
    else:
        numbers = rng.integers(-3, 4, shape).astype(dtype)
    if kind != "tf32":
        return numbers, numbers.astype("f8")
    # Each is a tie, or nearly one, so that cutting it short would give the next number towards zero.
    errors = rng.choice(np.array([0x1000, 0xFFF, 0], "u4"), shape) * (numbers != 0)
    return (numbers.view("u4") - errors).view("f4"), numbers.astype("f8")


def check(kind, arch, tiles, orders="CC", sizes=None, kernel=None, **options):
    """The depth of `tiles` and `sizes` is in bytes. Returns what was compiled."""
    left, right, *_ = KINDS[kind]
    rows, columns, depth = sizes or (tiles[0] + 16, tiles[1] + 16, 5 * tiles[2] + 16)
    depth, step = depth // np.dtype(left).itemsize, tiles[2] // np.dtype(left).itemsize
    a, exact_a = operand(kind, left, (rows, depth), 1)
    b, exact_b = operand(kind, right, (depth, columns), 2)
    a, b = a.copy(orders[0]), b.copy(orders[1])
    kernel = (kernel or matmul(kind)).options(arch=arch, **options)
    for launch, extra in ((run, {"targets": (arch,)}), (run_lowered, {})):
        c = np.zeros((rows, columns), "i4" if a.dtype.kind in "iu" else "f4")
        launch(kernel, pg.partition(c, tiles[:2]), a, b, step, **extra)
        np.testing.assert_array_equal(c, exact_a @ exact_b + 1)
    return kernel.compile(pg.partition(c, tiles[:2]), a, b, step)


@each_layout
@pytest.mark.parametrize("kind", ["tf32", "u8_s8", "e5m2_e4m3"])
def test_wgmma_takes_operands_in_every_layout(kind, orders, backend):
    compiled = check(kind, "sm_90", (128, 128, 128), orders)
    assert "wgmma_" in compiled.cuda_kernel
    assert "copy_tensor" in compiled.cuda_kernel
    assert "ld.shared.u8" not in compiled.ptx
    assert len(compiled.notes) == ("transpose each tile of b" in repr(compiled)) == (orders == "FC")


@pytest.mark.parametrize(
    ("kind", "tiles", "orders"),
    [
        ("tf32", (128, 256, 128), "CC"),
        ("tf32", (64, 16, 32), "FC"),
        ("tf32", (16, 64, 256), "CF"),
        ("s8", (256, 128, 64), "CC"),
        ("s8", (64, 32, 32), "CC"),
        ("s8", (64, 512, 64), "CF"),
        ("s8", (256, 16, 64), "FC"),
        ("e4m3", (128, 256, 128), "CF"),
        ("e4m3", (128, 256, 256), "CC"),
        ("e4m3", (32, 128, 32), "CC"),
    ],
    ids=str,
)
def test_wgmma_takes_tiles_of_every_shape(kind, tiles, orders, backend):
    assert "wgmma_" in check(kind, "sm_90", tiles, orders).cuda_kernel


@each_layout
@pytest.mark.parametrize(
    ("kind", "arch"), [("tf32", "sm_80"), ("s8", "sm_80"), ("e5m2_e4m3", "sm_89"), ("f64", "sm_90")]
)
def test_mma_sync_takes_operands_in_every_layout(kind, arch, orders, backend):
    compiled = check(kind, arch, (64, 64, 64), orders)
    assert "pg::mma_m16n8k" in compiled.cuda_kernel
    assert f"_{kind}" in compiled.cuda_kernel
    assert "ld.shared.u8" not in compiled.ptx
    assert compiled.notes == ()


@pytest.mark.parametrize("arch", ["sm_75", "sm_80"])
def test_older_chips_multiply_8_bit_floats_as_f16(arch, backend):
    assert "_f16_f16" in check("e5m2_e4m3", arch, (64, 64, 64)).cuda_kernel


@pytest.mark.parametrize("kind", ["tf32", "s8", "e4m3"])
@pytest.mark.parametrize("tiles", [(16, 8, 32), (32, 16, 64), (8, 16, 16)], ids=str)
def test_small_tiles(kind, tiles, backend):
    check(kind, "sm_90", tiles)


@pytest.mark.parametrize("kind", ["tf32", "s8", "e4m3", "f32"])
@pytest.mark.parametrize("options", [{"stages": 1}, {"stages": 2}, {"warps": 16}], ids=str)
def test_options_change_only_the_speed(kind, options, backend):
    check(kind, "sm_90", (64, 64, 64), "FC" if "warps" in options else "CC", **options)


@pytest.mark.parametrize("kind", ["tf32", "s8", "e4m3", "f32"])
def test_unaligned_operands(kind, backend):
    assert "unaligned" in repr(check(kind, "sm_90", (64, 64, 64), sizes=(70, 67, 204)))


@pytest.mark.parametrize("kind", ["tf32", "s8", "e4m3", "f32"])
@pytest.mark.parametrize(
    "computed", [{"left": "where(k >= 0, x, 0)"}, {"right": "where(k >= 0, y, 0)"}], ids=["left", "right"]
)
def test_a_computed_operand(kind, computed, backend):
    check(kind, "sm_90", (64, 64, 64), "CF", kernel=matmul(kind, **computed))


@pytest.mark.parametrize(
    ("kind", "arch", "orders"),
    [*(("f32", "sm_90", orders) for orders in ORDERS), ("f32", "sm_80", "CC"), ("f64", "sm_80", "FF")],
)
def test_exact_matmuls_are_pipelined(kind, arch, orders, backend):
    copy = "copy_tensor" if arch == "sm_90" else "copy_async"
    assert copy in check(kind, arch, (64, 64, 128), orders).cuda_kernel


@pytest.mark.parametrize("formats", [(E4M3, E4M3), (E5M2, E4M3)], ids=["e4m3", "mixed"])
def test_sums_of_8_bit_floats_move_to_f32_and_the_simulator_has_their_bits(formats, backend):
    """The terms are all positive, so that what the tensor cores cut off adds up."""
    rng = np.random.default_rng(0)
    a, b = (np.abs(rng.normal(size=(64, 4096))).astype(dtype) for dtype in formats)
    results = np.zeros((3, 64, 64), "f4")
    run(matmul("e4m3"), pg.partition(results[0], (64, 64)), a, b.T, 256, targets=())
    run_lowered(matmul("e4m3"), pg.partition(results[1], (64, 64)), a, b.T, 256)
    with pg.use("sim"):
        matmul("e4m3")(pg.partition(results[2], (64, 64)), a, b.T, 256)
    assert (results == results[0]).all()
    errors = 1 - results[0] / (a.astype("f8") @ b.astype("f8").T + 1)
    assert 1e-5 < errors.min() < errors.max() < 1e-3


@pytest.mark.parametrize("order", ["C", "F"])
def test_8_bit_weights_are_widened_in_whole_vectors(order, backend):
    """Both operands are converted, so one of them must go back to shared memory."""
    kernel = matmul("e4m3", left="x.astype(bf16)", right="y.astype(bf16)")
    compiled = check("e4m3", "sm_90", (64, 64, 64), "C" + order, kernel=kernel)
    assert "st.shared.v4" in compiled.ptx
    assert not re.search(r"st\.shared\.[bu]16", compiled.ptx)


@pytest.mark.parametrize("dtype", ["i8", "tf32"])
@pytest.mark.parametrize("start", ["0", "sum(x)"], ids=["staged", "in registers"])
def test_a_transposed_left_operand_that_the_loop_never_changes(dtype, start, backend):
    kernel = tile(f"""
        def k(c: Partition, a: Tensor, b: Tensor):
            x = load(a, (0, 0), (64, 32))
            acc = full((64, 64), {start}, c.dtype)
            for k in range(3):
                acc = mma(x.astype({dtype}), load(b, (k, 0), (64, 32)).T.astype({dtype}), acc)
            c.store(acc)
    """)
    numbers = np.random.default_rng(0).integers(-3, 4, (256, 32)).astype("i1" if dtype == "i8" else "f4")
    a, b = numbers[:64].copy("F"), numbers[64:]
    expected = a.astype("f8") @ b.reshape(3, 64, 32).sum(0).T + (0 if start == "0" else a.sum())
    for launch in (run, run_lowered):
        launch(kernel, pg.partition(c := np.zeros((64, 64), "i4" if dtype == "i8" else "f4"), (64, 64)), a, b)
        np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize("orders", ["CC", "CF"])
def test_tma_rounds_to_tf32_as_the_threads_do(orders, backend):
    edges = [0x3F801000, 0x3F803000, 0x1000, 0x3000, 0x7FF000, 0x7F7FEFFF, 0x7F7FF000, 0x7F800000]
    bits = np.array([*edges, 0x7F800001, 0x7FC00000, 0x7FFFFFFF], "u4")
    a, b = np.zeros((64, 32), "f4"), np.zeros((32, 64), "f4", orders[1])
    a[:22, 0], b[0] = np.append(bits, bits | 2**31).view("f4"), np.where(np.arange(64) % 2, 1, 2.0**120)
    by_tma, by_threads = np.zeros((2, 64, 64), "f4")
    run_lowered(matmul("tf32").options(stages=1), pg.partition(by_threads, (64, 64)), a, b, 32)
    matmul("tf32")(pg.partition(by_tma, (64, 64)), a, b, 32)
    np.testing.assert_array_equal(by_tma, by_threads)
    assert list(by_tma[:2, 1]) == [2, 2 + 2**-9]


@pytest.mark.parametrize("order", ["C", "F"])
def test_weights_that_are_widened_stay_in_registers(order, backend):
    numbers = np.random.default_rng(0).integers(-3, 4, (2, 208, 208))
    a, b = numbers[0, :80].astype("f2"), numbers[1].astype(E4M3, order)
    kernel = matmul("e4m3", right="y.astype(f16) * 2")
    for launch in (run, run_lowered):
        launch(kernel, pg.partition(c := np.zeros((80, 208), "f4"), (64, 128)), a, b, 64)
        np.testing.assert_array_equal(c, 2 * numbers[0, :80] @ numbers[1] + 1)
    assert "_from_registers" in kernel.compile(pg.partition(c, (64, 128)), a, b, 64).cuda_kernel
