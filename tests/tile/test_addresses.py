"""Each way of writing an access gets the instructions that its addresses allow, and the right answer."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import playground as pg
from playground.ir import hardware, ops
from support import distinct, run, run_lowered, tile


def numbers(*shape, dtype="f2", seed=0):
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(dtype)


def check(kernel, expected, arguments):
    """Runs it at the tile stage or on a GPU, and as one thread's code. Returns that code."""
    kernel = kernel.options(arch="sm_90")
    for launch in (run, run_lowered):
        launch(kernel, *arguments(out := np.zeros_like(expected)))
        assert_array_equal(out, expected)
    return kernel._plan(arguments(out), {})[0].build.final


def widest(program, name):
    accesses = [op.access for op in program.all_ops if isinstance(op, ops.MemoryOp)]
    return max(access.vector for access in accesses if access.view.buffers[0].name == name)


X, IDS = numbers(2, 16, 512), np.array([5, 0, 9, 3, 3, 15, 1, 2], "i4")
ROWS = "load(ids, 0, 8)[:, None]"
COPIES = {
    "load(x[1], (1, 1), (8, 256))": (X[1, 8:, 256:], 8),
    "load(x[0, 3:, 8:], (0, 0), (8, 256))": (X[0, 3:11, 8:264], 8),
    "load_at(x[0], (ids[0], 16 * ids[3]), (8, 256))": (X[0, 5:13, 48:304], 8),
    "load_at(x[0], (0, 2 * ids[3]), (8, 256))": (X[0, :8, 6:262], 2),
    "load_at(x[0], (0, 256 * ids[5] - 3837), (8, 256))": (X[0, :8, 3:259], 8),
    "load_at(x[0], (0, 256 * ids[6] + 3), (8, 256))": (np.pad(X[0, :8, 259:], [(0, 0), (0, 3)]), 8),
    "load_at(x[0], (0, ids[3]), (8, 256))": (X[0, :8, 3:259], 1),
    f"gather(x, (1, {ROWS}, arange(256)))": (X[1, IDS, :256], 8),
    f"x[1, {ROWS}, arange(256)]": (X[1, IDS, :256], 8),
    f"gather(x, (1, {ROWS}, (504 + arange(256)) % x.shape[2]))": (np.roll(X, 8, 2)[1, IDS, :256], 8),
    f"gather(x, (1, {ROWS}, arange(256)), mask=arange(256) < ids[2])": (
        X[1, IDS, :256] * (np.r_[:256] < 9),
        8,
    ),
    f"gather(x, (1, {ROWS}, arange(256)), mask=arange(256) > ids[2])": (
        X[1, IDS, :256] * (np.r_[:256] > 9),
        1,
    ),
    f"gather(x, (1, {ROWS}, 2 * arange(256)))": (X[1, IDS, ::2], 1),
}


@pytest.mark.parametrize("loaded", COPIES)
def test_vectors_follow_from_the_addresses(loaded, backend):
    kernel = tile(f"def k(y: Partition, x: Tensor, ids: Tensor):\n    y.store({loaded})")
    expected, vector = COPIES[loaded]
    program = check(kernel, expected.copy(), lambda y: (pg.partition(y, (8, 256)), X, IDS))
    assert widest(program, "x") == vector
    assert [note.startswith("line 3: ") for note in program.notes] == [True] * (vector < 8)


@pytest.mark.parametrize(("length", "vector"), [(1000, 8), (1004, 4), (1002, 2), (1001, 1)])
def test_rows_get_the_widest_vectors_that_their_alignment_allows(length, vector, backend):
    kernel = tile("""
        def k(y: Partition, x: Tensor):
            for j in range(cdiv(x.shape[1], 512)):
                y.store(load(x, (bid(0), j), (1, 512)), (0, j))
    """)
    x = numbers(3, length)
    program = check(kernel, x, lambda y: (pg.partition(y, (1, length)), x))
    assert widest(program, "x") == widest(program, "y") == vector
    assert not program.has(ops.CrossesEdge)


@pytest.mark.parametrize(
    ("dtype", "length", "vector"), [("f4", 64, 4), ("f2", 64, 8), ("f4", 61, 4), ("i4", 64, 1)]
)
def test_floats_are_added_atomically_in_vectors(dtype, length, vector, backend):
    kernel = tile("""
        def k(y: Mut, x: Tensor):
            y.tiled_view((32, 64)).atomic_store_add((0, 0), load(x, (bid(0), 0), (32, 64)))
    """)
    x = numbers(96, 64, dtype=dtype)
    expected = x.reshape(3, 32, 64).sum(0, dtype=dtype) * (np.r_[:64] < length)
    assert widest(check(kernel[3], expected, lambda y: (y[:, :length], x)), "y") == vector


A, B, ORDER = numbers(2, 64, 256), numbers(256, 64, seed=1), np.array([2, 0, 3, 1], "i8")
DOWN, ACROSS = "arange(64)[:, None]", "arange(64)"
PLAIN = "for k in range(4):"
MATMULS = {
    "a row": (PLAIN, "load(a[1], (0, k), (64, 64))", "tma"),
    "a slice": (PLAIN, "load(a[1, :order[2] * 64], (0, k), (64, 64))", "cp.async"),
    "an offset": (PLAIN, "load_at(a, (1, 0, 64 * k), (1, 64, 64)).reshape(64, 64)", "tma"),
    "a table": ("for n in range(4):\n  k = order[n]", "load(a[1], (0, k), (64, 64))", "tma"),
    "backwards": ("for k in range(3, -1, -1):", "load(a[1], (0, k), (64, 64))", "tma"),
    "64 bits": ("for k in range(order[2] + 1):", "load(a[1], (0, k), (64, 64))", "tma"),
    "a nest": (
        "for i in range(2):\n for j in range(a.shape[0]):\n  k = 2 * i + j",
        "load(a[1], (0, k), (64, 64))",
        "tma",
    ),
    "a gathered window": (PLAIN, f"gather(a, (1, {DOWN}, 64 * k + {ACROSS}))", "tma"),
    "a transposed one": (PLAIN, f"gather(a, (1, {ACROSS}, 64 * k + {DOWN})).T", "tma"),
    "gathered rows": (PLAIN, f"gather(a, (1, load(rows, 0, 64)[:, None], 64 * k + {ACROSS}))", "cp.async"),
    "checked rows": (PLAIN, f"a[1, load(rows, 0, 64)[:, None], 64 * k + {ACROSS}]", "cp.async"),
    "offsets that advance": (
        f"at = (64 + {DOWN}) * a.shape[2] + {ACROSS} - 64\n{PLAIN}\n  at += 64",
        "flat[at]",
        "tma",
    ),
    "offsets that wrap": (
        PLAIN,
        f"flat[(64 + {DOWN} % a.shape[1]) * a.shape[2] + 64 * k + {ACROSS}]",
        "cp.async",
    ),
}


def matmul(loops, left):
    lines = [
        "acc = zeros((64, 64))",
        *loops.split("\n"),
        f"  acc = mma({left}, load(b, (k, 0), (64, 64)), acc)",
        "c.store(acc)",
    ]
    return tile(
        "def k(c: Partition, a, flat, b, order, rows):\n" + "".join(f"    {line}\n" for line in lines)
    )


def operands(c, flat=None, order=ORDER):
    return pg.partition(c, (64, 64)), A, A.ravel() if flat is None else flat, B, order, np.arange(64)


@pytest.mark.parametrize("name", MATMULS)
def test_every_way_of_loading_an_operand_is_pipelined(name, backend):
    loops, left, method = MATMULS[name]
    program = check(matmul(loops, left), A[1].astype("f4") @ B, operands)
    assert program.has(hardware.TmaCopy) == (method == "tma")
    assert program.has(hardware.CopyAsync) == (method == "cp.async")
    assert not any("not pipelined" in note or "through registers" in note for note in program.notes)
    assert len(program.tensor_maps) == 2 * (method == "tma")


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("a table", {"order": ORDER[:3]}, r"order\[3\]"),
        ("a table", {"order": ORDER + 1}, "out of range"),
        ("offsets that advance", {"flat": A.ravel()[:-8]}, r"flat\[327\d\d\]"),
        ("offsets that wrap", {"flat": A.ravel()[:-8]}, r"flat\[327\d\d\]"),
    ],
)
def test_a_bad_address_that_is_fetched_ahead_is_a_fault(name, arguments, message, backend):
    kernel = matmul(*MATMULS[name][:2]).options(arch="sm_90")
    for launch in (run, run_lowered):
        with pytest.raises(pg.KernelFault, match=message):
            launch(kernel, *operands(np.zeros((64, 64), "f4"), **arguments))


def test_masked_pointers_are_copied_by_tma(backend):
    kernel = tile("""
        #[cutile::entry()]
        fn k(
            c: &mut Tensor<f32, { [64, 64] }>, a: &Tensor<f16, { [-1, -1] }>, b: &Tensor<f16, { [-1, -1] }>
        ) {
            let (s, depth) = (shape![64, 64], a.shape()[1]);
            let count: Tile<i32, { [64] }> = iota(shape![64]);
            let down = count.reshape(shape![64, 1]).broadcast(s);
            let across = count.reshape(shape![1, 64]).broadcast(s);
            let base = pointer_to_tile(a.as_ptr()).reshape(shape![1, 1]).broadcast(s);
            let mut pointers = base.offset_tile(down * depth.broadcast(s) + across);
            let mut acc: Tile<f32, { [64, 64] }> = constant(0.0, s);
            for k in 0..depth / 64 + 1 {
                let inside = lt_tile(across, (depth - k * 64).broadcast(s))
                    & lt_tile(down, a.shape()[0].broadcast(s));
                let left = load_ptr_tko(
                    pointers, ordering::Weak, None::<scope::Device>, Some(inside), None, None, Latency::<0>
                ).0;
                acc = mma(left, b.partition(s).load([k, 0]), acc);
                pointers = pointers.offset_tile(constant(64, s));
            }
            c.store(acc);
        }
    """)
    a, b = numbers(50, 200), numbers(200, 64, seed=1)
    expected = np.pad(a.astype("f4") @ b, [(0, 14), (0, 0)])
    program = check(kernel, expected, lambda c: (pg.partition(c, (64, 64)), a, b))
    assert len(program.tensor_maps) == 2


@pytest.mark.parametrize("rows", [16, 64])
def test_weights_that_are_dequantised_share_the_stages(rows, backend):
    kernel = tile("""
        def k(c: Partition, a: Tensor, w: Tensor, scales: Tensor):
            acc = zeros(c.shape)
            for g in range(cdiv(a.shape[1], 64)):
                weights = ((load(w, (0, g), (64, 64)) & 3).astype(f16) - 1) * load(scales, (g, 0), (1, 64)).T
                acc = mma(load(a, (0, g), (c.shape[0], 64)), weights.T, acc)
            c.store(acc)
    """)
    a, w, scales = numbers(rows, 320), numbers(64, 320, dtype="i1", seed=1), numbers(5, 64, seed=2)
    expected = a.astype("f4") @ (((w & 3) - 1) * scales.T.repeat(64, 1)).T
    program = check(kernel, expected, lambda c: (pg.partition(c, c.shape), a, w, scales))
    assert not any(isinstance(op, ops.Load) and op.access.view.space == "global" for op in program.all_ops)


@pytest.mark.parametrize("half", ["f16", "bf16"])
@pytest.mark.parametrize(
    ("dtype", "integers"), [("u1", "w"), ("i1", "w"), ("u1", "w >> 4"), ("i4", "(w & 15) - 8")]
)
def test_arithmetic_on_pairs_of_halves_rounds_each_step(half, dtype, integers, backend):
    kernel = tile(f"""
        def k(y: Partition, x: Tensor, weights: Tensor):
            w, t = load_tile_like(weights, y), load_tile_like(x, y)
            y.store((({integers}).astype({half}) - 3) * t + t)
    """)
    kind = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}[half]
    w, x = np.arange(1024).astype(dtype), np.random.default_rng(0).standard_normal(1024).astype(kind)
    x[:64] *= kind(ml_dtypes.finfo(kind).tiny)
    expected = (eval(integers).astype("f4").astype(kind) - kind(3)) * x + x
    assert check(kernel, expected, lambda y: (pg.partition(y, 512), x, w)).has(hardware.PairedHalves)


@pytest.mark.parametrize("length", [1, 3, 7, 1000])
def test_a_loop_divides_by_multiplying(length, backend):
    kernel = tile("""
        def k(y: Mut, x: Tensor, like: Tensor):
            for j in range(x.shape[0]):
                store(y, (j, 0), where(arange(2) == 0, x[j] // like.shape[0], x[j] % like.shape[0])[None, :])
    """)
    x = np.array([0, 1, -1, 6, 7, -7, -8, 999_999, 2**31 - 1, -(2**31)], "i4")
    program = check(kernel[1], np.stack(divmod(x, length), 1), lambda y: (y, x, np.zeros(length)))
    assert any(getattr(op, "name", "") == "mulhi" for op in program.all_ops)


def test_an_integer_argument_is_compiled_for_only_if_vectors_depend_on_it(backend):
    kernel = tile("""
        def rows(y: Partition, x: Tensor, n, added):
            at = arange(64)
            y.store(gather(x, bid(0) * n + at, mask=at < n)[None, :] + added)
    """)
    x, y = distinct(300), np.zeros((4, 64), "f4")
    pieces, builds = pg.partition(y, (1, 64)), {}
    for n, added in ((48, 1), (32, 16), (32, 3), (33, 1), (35, 8), (48, 2), (0, 4), (-16, 4)):
        kernel(pieces, x, n, added)
        at = np.arange(64)
        assert (y == np.where(at < n, x[np.arange(4)[:, None] * n + at], 0) + added).all()
        builds.setdefault(kernel._plan((pieces, x, n, added), {})[0].build, set()).add(n)
    assert list(builds.values()) == [{48, 32}, {33, 35, 0, -16}]
    assert [bool(build.lowered.notes) for build in builds] == [False, True]


@pytest.mark.parametrize(("third", "is_narrow"), [(40, False), (36, True), (33, True)])
def test_a_part_of_a_row_is_aligned_if_the_launch_shows_it(third, is_narrow):
    kernel = tile("""
        def gated(y: Partition, x: Tensor):
            n = x.shape[1] // 3
            y.store(load(x[:, n : 2 * n], (0, 0), y.shape) - load_at(x, (0, 2 * n), y.shape))
    """)
    x, y = distinct((8, 128), "f2")[:, : 3 * third], np.zeros((8, 32), "f2")
    run_lowered(kernel, pg.partition(y, (8, 32)), x)
    assert_array_equal(y, x[:, third : third + 32] - x[:, 2 * third : 2 * third + 32])
    assert bool(kernel._plan((pg.partition(y, (8, 32)), x), {})[0].build.lowered.notes) == is_narrow


def test_a_large_grid_of_small_matmuls_is_taken_in_pairs(backend):
    kernel = tile("""
    def k(y: Partition, x: Tensor, w: Tensor):
        acc = zeros(y.shape, f32)
        for tap in range(w.shape[0] // 64):
            rows = load_at(x, (bid(0) * 64 + tap - 1, 0), (64, 64))
            acc = mma(rows, load(w, (tap, bid(1)), (64, 128)), acc)
        y.store(acc)
    """)
    rows = 1057 * 64 - 5
    x, w, y = numbers(rows, 64), numbers(8 * 64, 128), np.zeros((rows, 128), "f2")
    assert kernel._plan((pg.partition(y, (64, 128)), x, w), {})[0].schedule.variant.fused == 2
    run(kernel, pg.partition(y, (64, 128)), x, w)
    padded, taps = np.pad(x, [(1, 7), (0, 0)]).astype("f4"), w.astype("f4").reshape(8, 64, 128)
    assert_array_equal(y, sum(padded[tap : tap + rows] @ taps[tap] for tap in range(8)))


@pytest.mark.parametrize(
    "right",
    [
        "load(b[:, n:], (k, 0), (64, 64), padding_mode='zero')",
        "load_at(b[: a.shape[1], n : n + 48], (k * 64, 0), (64, 64))",
        "load(b[:, n:], (k, 0), (64, 64), mask=(k * 64 + arange(64))[:, None] < a.shape[1], padding_value=0)",
    ],
)
def test_tma_copies_from_a_slice_and_under_a_mask(right, backend):
    kernel = tile(f"""
        def sliced(c: Partition, a: Tensor, b: Tensor, n, depth):
            acc = zeros((64, 64), f32)
            for k in range(cdiv(a.shape[1], 64)):
                is_wanted = k * 64 + arange(64) < depth
                acc += load(a, (0, k), (64, 64), mask=is_wanted, padding_value=0) @ {right}
            c.store(acc)
    """)
    a, b, c = distinct((64, 200), "f2") % 5, distinct((208, 80), "f2") % 3, np.zeros((64, 64), "f4")
    for n, depth in ((32, 160), (48, 144), (32, 512)):
        expected = np.zeros_like(c)
        expected[:, : 80 - n] = a[:, :depth].astype("f4") @ b[: min(depth, 200), n:]
        for launch in (kernel, partial(run_lowered, kernel)):
            c[:] = -1
            launch(pg.partition(c, (64, 64)), a, b, n, depth)
            assert_array_equal(c, expected)
    with pg.use("sim"):
        assert kernel._plan((pg.partition(c, (64, 64)), a, b, 32, 160), {})[0].build.lowered.has(
            hardware.TmaCopy
        )
