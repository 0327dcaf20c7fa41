"""Matmuls on all three paths. On a GPU, the older chips' code runs through its PTX."""

import ml_dtypes
import numpy as np
import pytest

import playground as pg
from benchmarks import tile_kernels
from support import run, run_lowered, tile

BF16 = ml_dtypes.bfloat16
INSTRUCTIONS = {"sm_75": "mma_m16n8k8_", "sm_80": "mma_m16n8k16_", "sm_90": "wgmma_"}
every_arch = pytest.mark.parametrize("arch", INSTRUCTIONS)


def whole_numbers(shape, dtype, seed):
    """Small enough that every matmul and sum is exact."""
    low = 0 if np.dtype(dtype).kind == "u" else -3
    return np.random.default_rng(seed).integers(low, 4, shape).astype(dtype)


def check(kernel, arch, expected, arguments, tolerance=0):
    """Returns what was compiled."""
    kernel = kernel.options(arch=arch)
    for launch, extra in ((run, {"targets": (arch,)}), (run_lowered, {})):
        out = np.full_like(expected, 99)
        launch(kernel, *arguments(out), **extra)
        np.testing.assert_allclose(out.astype("f8"), expected.astype("f8"), rtol=0, atol=tolerance)
    return kernel.compile(*arguments(out))


def check_matmul(arch, tiles, sizes, dtype="f2", lay_out=lambda a, b: (a, b), result="f4", **options):
    (rows, columns, depth), (m, n, k) = sizes, tiles
    a, b = lay_out(whole_numbers((rows, depth), dtype, 1), whole_numbers((depth, columns), dtype, 2))
    expected = (a.astype("f8") @ b.astype("f8")).astype(result)
    kernel = tile_kernels.matmul.options(**options)
    return check(kernel, arch, expected, lambda out: (pg.partition(out, (m, n)), a, b, k))


@every_arch
@pytest.mark.parametrize("transposed", ["", "a", "b", "ab"])
def test_either_operand_may_be_transposed(transposed, arch, backend):
    def lay_out(a, b):
        return [np.asfortranarray(x) if name in transposed else x for name, x in (("a", a), ("b", b))]

    compiled = check_matmul(arch, (128, 128, 64), (136, 200, 328), lay_out=lay_out, result="f2")
    assert INSTRUCTIONS[arch] in compiled.cuda_kernel
    assert compiled.notes == ()


@pytest.mark.parametrize(
    "tiles",
    [(64, 16, 16), (64, 32, 32), (64, 256, 128), (64, 512, 32), (256, 64, 64), (512, 32, 16), (128, 256, 64)],
    ids=str,
)
@pytest.mark.parametrize("order", ["C", "F"])
def test_every_tile_of_64_rows_takes_the_fast_path(tiles, order, backend):
    sizes = tiles[0] + 8, tiles[1] + 8, 5 * tiles[2] + 8
    compiled = check_matmul("sm_90", tiles, sizes, lay_out=lambda *pair: [x.copy(order) for x in pair])
    assert "wgmma_" in compiled.cuda_kernel
    assert "copy_tensor" in compiled.cuda_kernel


@every_arch
@pytest.mark.parametrize("tiles", [(16, 8, 16), (32, 64, 32), (8, 4, 2), (1, 32, 64)], ids=str)
def test_small_tiles(tiles, arch, backend):
    check_matmul(arch, tiles, (40, 72, 104))


@pytest.mark.parametrize("arch", ["sm_80", "sm_90"])
@pytest.mark.parametrize(
    "options", [{"stages": 1}, {"stages": 2}, {"stages": 5}, {"warps": 2}, {"warps": 16}], ids=str
)
def test_options_change_only_the_speed(options, arch, backend):
    check_matmul(arch, (64, 128, 32), (72, 136, 232), BF16, **options)


@every_arch
@pytest.mark.parametrize("depth", [0, 8, 100])
def test_unaligned_and_empty_operands(depth, arch, backend):
    compiled = check_matmul(arch, (64, 64, 32), (70, 67, depth))
    assert depth == 0 or "b is unaligned" in repr(compiled)
    assert INSTRUCTIONS[arch] in compiled.cuda_kernel


@pytest.mark.parametrize(
    "lay_out", [lambda a, b: (a[::-1], b), lambda a, b: (np.broadcast_to(a[:1], a.shape), b)]
)
def test_reversed_and_broadcast_rows(lay_out, backend):
    check_matmul("sm_90", (64, 64, 32), (72, 64, 96), lay_out=lay_out)


@every_arch
@pytest.mark.parametrize(
    ("left", "right", "total", "instruction"),
    [
        ("f4", "f4", "f32", None),
        ("f8", "f8", "f64", "m16n8k4_f64"),
        ("i4", "i4", "i32", None),
        ("i1", "i1", "i32", "k32_s8"),
        ("u1", "i1", "i32", "k32_u8_s8"),
        (BF16, BF16, "f32", "bf16"),
    ],
)
def test_dtypes(left, right, total, instruction, arch, backend):
    kernel = tile(f"""
        def k(c: Partition, a: Tensor, b: Tensor):
            acc = ones((64, 32), {total})
            for k in range(num_tiles(a, 1, (64, 64))):
                acc = mma(load(a, (bid(0), k), (64, 64)), load(b, (k, bid(1)), (64, 32)), acc)
            c.store(acc)
    """)
    a, b = whole_numbers((80, 144), left, 1), whole_numbers((144, 48), right, 2)
    compiled = check(
        kernel, arch, a.astype("f8") @ b.astype("f8") + 1, lambda out: (pg.partition(out, (64, 32)), a, b)
    )
    uses_tensor_cores = instruction is not None and arch != "sm_75" and (total != "f64" or arch == "sm_90")
    assert ("mma_m" in compiled.cuda_kernel) == uses_tensor_cores
    assert not uses_tensor_cores or instruction in compiled.cuda_kernel


@pytest.mark.parametrize(
    ("dtype", "arch", "stages"),
    [
        ("tf32", "sm_80", None),
        ("tf32", "sm_90", 1),
        ("f16", "sm_80", 16),
        ("f16", "sm_90", 2),
        ("f16", "sm_75", None),
    ],
)
def test_tiles_that_are_converted_on_the_way_are_fetched_ahead(dtype, arch, stages, backend):
    kernel = tile(f"""
        def k(c: Partition[f32], a: Tensor[f32], b: Tensor[f32]):
            acc, sums = zeros((64, 32)), zeros((64, 1))
            for k in range(num_tiles(a, 1, (64, 32))):
                x, y = load(a, (bid(0), k), (64, 32)), load(b, (bid(1), k), (32, 32)).T
                acc = mma(x.astype({dtype}), y.astype({dtype}), acc)
                sums += sum(x, axis=1, keepdims=True)
            c.store(acc + sums)
    """).options(stages=stages)
    a, b = whole_numbers((80, 148), "f4", 1), whole_numbers((40, 148), "f4", 2)
    expected = a @ b.T + a.sum(1, keepdims=True)
    compiled = check(kernel, arch, expected, lambda out: (pg.partition(out, (64, 32)).map(blocks=3), a, b))
    assert ("copy_async(&" in compiled.cuda_kernel) == (arch != "sm_75" and stages not in (1, 16))
    assert ("so many stages do not fit" in repr(compiled)) == (stages == 16)


@every_arch
def test_f32_is_exact_unless_tf32_is_asked_for(arch, backend):
    kernel = tile("""
        def k(c: Partition[f32], a: Tensor[f32], DTYPE: Const):
            one = where(arange(32)[:, None] == arange(32)[None, :], 1.0, 0.0).astype(DTYPE)
            c.store(load_tile_like(a, c).astype(DTYPE) @ one)
    """)
    a = (1 + np.arange(1024, dtype="f4") / 2**13).reshape(32, 32)
    check(kernel, arch, a, lambda out: (pg.partition(out, (32, 32)), a, "f32"))
    rounded = np.rint(a * 2**10) / 2**10
    compiled = check(kernel, arch, rounded, lambda out: (pg.partition(out, (32, 32)), a, "tf32"))
    assert ("m16n8k8_tf32" in compiled.cuda_kernel) == (arch != "sm_75")


def test_rounding_to_tf32_keeps_nans_infinities_and_the_sign_of_zero(backend):
    edges = [0, 1, 0xFFF, 0x1000, 0x7FF000, 0x7F7FEFFF, 0x7F7FF000, 0x7F800000, 0x7F800001, 0x7FFFFFFF]
    bits = np.append(edges, np.random.default_rng(0).integers(0, 2**31, 502)).astype("u4")
    bits = np.append(bits, bits | 2**31)
    kernel = tile("def k(z: Partition, x):\n    z.store(load_tile_like(x, z).astype(tf32))")
    kernel(pg.partition(z := np.zeros(bits.size, "f4"), 256), bits.view("f4"))
    is_nan = np.isnan(bits.view("f4"))
    np.testing.assert_array_equal(
        z.view("u4")[~is_nan], ((bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000)[~is_nan]
    )
    # A tensor core reads only the high bits.
    assert np.isnan((z.view("u4") & 0xFFFFE000).view("f4")[is_nan]).all()


@every_arch
@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize(
    ("left", "right"), [((4, 32, 16), (4, 16, 16)), ((2, 16, 32), (32, 8)), ((32,), (2, 32, 16))]
)
def test_batched_matmuls_broadcast_as_in_numpy(left, right, dtype, arch, backend):
    kernel = tile(f"""
        def k(c: Partition, a: Tensor, b: Tensor):
            c.store(load(a, {(0,) * len(left)}, {left}) @ load(b, {(0,) * len(right)}, {right}))
    """)
    a, b = whole_numbers(left, dtype, 1), whole_numbers(right, dtype, 2)
    check(kernel, arch, a @ b, lambda out: (pg.partition(out, out.shape), a, b))


@every_arch
def test_computed_operands_and_two_accumulators(arch, backend):
    kernel = tile("""
        def k(c: Partition[f32], a: Tensor[f16], b: Tensor[f16], d: Tensor[f16]):
            first, second, third = zeros((64, 64)), zeros((64, 64)), zeros((64, 64))
            for k in range(1, num_tiles(a, 1, (64, 32)), 2):
                left = load(a, (bid(0), k), (64, 32))
                first = mma(left, load(b, (k, 0), (32, 64)), first)
                second = mma(left, load(d, (0, k), (64, 32)).T, second)
            for k in range(2):
                third = mma(load(a, (bid(0), k), (64, 32)) * 2, load(b, (k, 0), (32, 64)) + 1, third)
            c.store(first - second + third)
    """)
    a, b, d = (
        whole_numbers(shape, "f2", seed) for seed, shape in enumerate([(128, 384), (384, 64), (64, 384)])
    )
    odd = a.astype("f4") * (np.arange(384) // 32 % 2)
    expected = odd @ b - odd @ d.T + 2 * a[:, :64].astype("f4") @ (b[:64] + 1)
    check(kernel, arch, expected.astype("f4"), lambda out: (pg.partition(out, (64, 64)), a, b, d))


@every_arch
def test_a_fused_epilogue_on_a_persistent_schedule(arch, backend):
    a, b, bias = (
        whole_numbers(shape, "f2", seed) for seed, shape in enumerate([(200, 168), (168, 136), 136])
    )
    expected = np.maximum(a.astype("f4") @ b + bias, 0).astype("f2")
    arguments = lambda out: (pg.partition(out, (64, 64)).map(band=2, blocks=5), a, b, bias, 32)  # noqa: E731
    check(tile_kernels.matmul_bias_relu, arch, expected, arguments)


@every_arch
@pytest.mark.parametrize("causal", [False, True])
def test_attention(causal, arch, backend):
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 328, 64)).astype("f2")
    scores = q.astype("f4") @ k.astype("f4").swapaxes(1, 2) / 8
    weights = np.exp(scores) * (np.tri(328) if causal else 1)
    expected = (weights / weights.sum(2, keepdims=True) @ v).astype("f2")
    arguments = lambda out: (pg.partition(out, (1, 128, 64)), q, k, v, causal, 64)  # noqa: E731
    compiled = check(tile_kernels.attention, arch, expected, arguments, tolerance=4e-3)
    # For sm_80, ptxas may spill one word to stay within 128 registers, which lets a second block run.
    assert all(arch == "sm_80" and "spills 4 bytes" in note for note in compiled.notes)


@pytest.mark.parametrize(
    ("loop", "reason"),
    [
        ("for k in range(9):\n                if k == 4: break", "no early exit"),
        ("for n in range(4):\n                k = order[n] + i32(acc.max() < 0)", "depends on more than"),
    ],
)
def test_a_loop_that_cannot_be_pipelined_says_why(loop, reason, backend):
    kernel = tile(f"""
        def k(c: Partition[f32], a: Tensor[f16], order: Tensor[i32]):
            acc = zeros((64, 64))
            {loop}
                part = load(a, (0, k), (64, 32))
                acc = mma(part, part.T, acc)
            c.store(acc)
    """)
    a, order = whole_numbers((64, 128), "f2", 0), np.array([2, 0, 3, 1], "i4")
    compiled = check(
        kernel, "sm_90", a.astype("f4") @ a.T, lambda out: (pg.partition(out, (64, 64)), a, order)
    )
    assert reason in repr(compiled)


@every_arch
def test_a_tile_index_out_of_range_in_a_pipelined_loop_is_a_fault(arch, backend):
    a, c = whole_numbers((64, 256), "f2", 0), np.zeros((64, 64), "f4")
    kernel = tile_kernels.matmul.options(arch=arch)
    with pytest.raises(pg.KernelFault, match=r"tile \(2, 0\) of b is out of range"):
        kernel(pg.partition(c, (64, 64)), a, a.T[:128])
    kernel(pg.partition(c, (64, 64)), a, a.T)
    np.testing.assert_array_equal(c, a.astype("f4") @ a.T)


@pytest.mark.parametrize(
    ("arch", "tiles", "message"),
    [
        ("sm_90", (256, 256, 64), r"(?s)an accumulator.*Try tiles of shape \(128, 256\)"),
        ("sm_75", (128, 128, 256), r"(?s)shared memory of sm_75.*Try tiles of shape \(128, 128\)"),
    ],
)
def test_a_tile_too_large_for_the_chip_suggests_a_size(arch, tiles, message):
    a = np.zeros((512, 512), "f2")
    with pytest.raises(pg.CompileError, match=message):
        tile_kernels.matmul.compile(pg.partition(a.copy(), tiles[:2]), a, a, tiles[2], arch=arch)


def test_the_trace_shows_the_accumulator_fragments():
    a, c = np.ones((64, 64), "f2"), np.zeros((64, 64), "f4")
    with pg.use("sim"):
        trace = tile_kernels.matmul.trace(pg.partition(c, (64, 64)), a, a)
    row, column = np.indices(c.shape)
    np.testing.assert_array_equal(trace.writers("c").thread, row // 16 * 32 + row % 8 * 4 + column % 8 // 2)
    assert (trace.readers("a").count == 1).all()
    assert [(access.array, access.sectors) for access in trace.accesses] == [
        ("a", 256),
        ("b", 256),
        ("c", 512),
    ]
    assert trace.findings == []


@every_arch
def test_an_operand_may_come_from_an_array_chosen_at_run_time(arch, backend):
    kernel = tile("""
        def k(c: Partition[f32], x: Tensor[f16], y: Tensor[f16]):
            a, acc = x if bid(0) == 0 else y, zeros((64, 64))
            for k in range(4):
                part = load(a, (0, k), (64, 32))
                acc = mma(part, part.T, acc)
            c.store(acc)
    """)
    x, y = whole_numbers((2, 64, 128), "f2", 0)
    expected = np.vstack([a.astype("f4") @ a.T for a in (x, y)])
    compiled = check(kernel, arch, expected, lambda out: (pg.partition(out, (64, 64)), x, y))
    assert "chosen at run time" in repr(compiled)


@every_arch
@pytest.mark.parametrize(
    "step",
    [
        "acc += left @ right",
        "acc = mma(left, right, acc.astype(f16)).astype(f32)",
        "c.store(acc); acc = mma(left, right, c.load())",
        "acc = mma(left, right, acc) if k == 1 else -mma(-left, right, -acc)",
        "acc = mma(left, right, acc + sum(left)) - sum(left)",
    ],
)
def test_other_ways_to_accumulate_onto_the_output(step, arch, backend):
    kernel = tile(f"""
        def k(c: Partition[f32], a: Tensor[f16], b: Tensor[f16]):
            acc = c.load()
            for k in range(3):
                left, right = load(a, (0, k), (64, 32)), load(b, (k, 0), (32, 64))
                {step}
            c.store(acc)
    """)
    a, b = whole_numbers((64, 96), "f2", 1), whole_numbers((96, 64), "f2", 2)
    check(kernel, arch, 99 + a.astype("f4") @ b, lambda out: (pg.partition(out, (64, 64)), a, b))


@pytest.mark.parametrize(
    ("arch", "dtype", "start", "later"),
    [
        ("sm_90", "f2", "acc", "mma(left, load(b, (k, 0), (32, 32)).T, acc)"),
        ("sm_90", "f2", "-acc", "mma(left, load(b, (k, 0), (32, 32)).T, acc)"),
        ("sm_80", "f2", "acc", "acc + load(a, (0, 0), (64, 32)).astype(f32).reshape(32, 64).T"),
        ("sm_80", "f8", "acc", "mma(left[:, :16], load(b, (0, k), (32, 16)).astype(f16).T, acc)"),
    ],
)
def test_stages_are_reused_only_after_the_last_copy_and_matmul(arch, dtype, start, later, backend):
    """The reduction's barriers come while those still run, and so do not count."""
    kernel = tile(f"""
        def k(c: Partition[f32], a: Tensor[f16], b: Tensor):
            left, acc, total = load(a, (0, 0), (64, 32)), zeros((64, 32)), 0
            for k in range(2):
                acc = mma(left, load(b, (k, 0), (32, 32)).astype(f16), {start})
                total += sum(arange(1024) % 2 * k)
            {"for k in range(2): " * ("mma" in later)}acc = {later}
            c.store(acc + total)
    """)
    a, b = whole_numbers((64, 32), "f2", 1), whole_numbers((64, 32), dtype, 2)
    expected = np.zeros((64, 32), "f4")
    with pg.use("sim"):
        kernel(pg.partition(expected, (64, 32)), a, b)
    check(kernel, arch, expected, lambda out: (pg.partition(out, (64, 32)), a, b))


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("if k != 1: acc = mma(left, load(a, (k, 0), (64, 64)), acc)", "line 6: this load is not pipelined"),
        ("acc = mma(left, load(a, (k, 0), (64, 64)), acc) + left", "line 5: a is loaded through registers"),
    ],
)
def test_one_load_that_misses_the_pipeline_is_noted(step, reason):
    kernel = tile(f"""
        def k(c: Partition[f32], a: Tensor[f16]):
            acc = zeros((64, 64))
            for k in range(4):
                left = load(a, (0, k), (64, 64))
                {step}
            c.store(acc)
    """)
    (note,) = kernel.compile(
        pg.partition(np.zeros((64, 64), "f4"), (64, 64)), np.zeros((256, 256), "f2")
    ).notes
    assert note.startswith(reason)


@every_arch
@pytest.mark.parametrize(
    ("piece", "depth"), [((1, 8, 16, 64), 64), ((2, 8, 4, 32), 128), ((1, 4, 4, 16), 16)]
)
def test_a_convolution_reads_its_pixels_where_they_land(piece, depth, arch, backend):
    kernel = tile("""
        def k(out: Partition, x: Tensor, w: Tensor, K: Const[int]):
            B, H, W, F = out.shape
            acc = zeros((B * H * W, F))
            for tap in range(9):
                corner = bid(0) * B, bid(1) * H + tap // 3 - 1, bid(2) * W + tap % 3 - 1, 0
                pixels = load_at(x, corner, (B, H, W, K)).reshape(-1, K)
                acc = mma(pixels, load(w, (tap, 0, bid(3)), (1, K, F)).reshape(K, F), acc)
            out.store(acc.reshape(out.shape))
    """)
    x, w = whole_numbers((3, 9, 7, depth - 8), "f2", 0), whole_numbers((9, depth - 8, 40), "f2", 1)
    framed = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))).astype("f4")
    expected = sum(framed[:, tap // 3 :, tap % 3 :][:, :9, :7] @ w[tap] for tap in range(9))
    compiled = check(kernel, arch, expected, lambda out: (pg.partition(out, piece), x, w, depth))
    assert "left_operand" not in compiled.cuda_kernel
