"""Python to Rust and back gives the same results."""

import numpy as np
import pytest
from random_programs.programs import THREADS, Program, as_array

import playground as pg
from benchmarks import course_kernels, kernels, pipelines, tile_kernels
from support import distinct, simt, tile, unsafe_simt

from .trips import normal, there_and_back, translated


def halves(*shape):
    return normal(*shape, dtype="f2")


def course(name, grid, block):
    return pg.simt(getattr(course_kernels, name))[grid, block]


BENCHMARKS = {
    "simt add": lambda: (kernels.simt_add, normal(300), normal(300), distinct(300)),
    "stencil": lambda: (course("stencil", 2, 256), normal(500), normal(502)),
    "transpose": lambda: (course("transpose", (2, 2), (32, 8)), normal(50, 40), distinct((40, 50))),
    "tree sums": lambda: (course("tree_sums", 2, 256), normal(2), normal(512)),
    "shuffle sums": lambda: (course("shuffle_sums", 2, 256), normal(2), normal(1500)),
    "histogram": lambda: (course("histogram", 2, 256), np.zeros(256, "i4"), distinct(999, "u1")),
    "matmul": lambda: (course("matmul", (1, 2), (16, 16)), normal(32, 16), normal(32, 48), normal(48, 16)),
    "pipelined copy": lambda: (pipelines.copy_launch(600, 256, 2), normal(600), distinct(600), 256, 2, 2),
    "pipelined matmul": lambda: (
        pipelines.gemm_launch(70, 70),
        *(halves(70, 70), distinct((70, 12), "f2") % 5, distinct((12, 70), "f2") % 7, 16, 2),
    ),
    "tile matmul": lambda: (
        tile_kernels.matmul,
        pg.partition(halves(20, 20), (16, 16)),
        halves(20, 70),
        halves(70, 20),
    ),
    "matmul by operator": lambda: (
        tile_kernels.matmul_by_operator,
        pg.partition(halves(20, 20), (16, 16)),
        *(halves(20, 70), halves(70, 20), 32),
    ),
    "matmul in tf32": lambda: (
        tile_kernels.matmul_as,
        pg.partition(normal(20, 20), (16, 16)),
        *(normal(20, 70), normal(70, 20), "tf32", 32),
    ),
    "tile add": lambda: (kernels.tile_add, pg.partition(normal(300), 128), normal(300), distinct(300)),
    "tile transpose": lambda: (
        tile_kernels.transpose,
        pg.partition(normal(50, 40), (32, 16)),
        distinct((40, 50)),
    ),
    "total": lambda: (tile_kernels.total[4], normal(1), distinct(500), 128),
    "softmax": lambda: (tile_kernels.softmax, pg.partition(distinct((6, 50)), (2, 64)), normal(6, 50)),
    "layer norm": lambda: (
        tile_kernels.layer_norm,
        pg.partition(distinct((3, 50), "f2"), (1, 64)),
        *(halves(3, 50), halves(50), halves(50)),
    ),
    "matmul with bias": lambda: (
        tile_kernels.matmul_bias_relu,
        pg.partition(halves(20, 20), (16, 16)),
        *(halves(20, 70), halves(70, 20), halves(20), 32),
    ),
    "attention": lambda: (
        tile_kernels.attention,
        pg.partition(np.zeros((1, 24, 16), "f2"), (1, 16, 16)),
        *(halves(1, 24, 16), halves(1, 24, 16), halves(1, 24, 16), True, 16),
    ),
}


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmark_kernel_survives(backend, name):
    for translation in there_and_back(*BENCHMARKS[name]()):
        assert backend == "gpu" or "bit for bit" in translation.outcome


# cuda-oxide has no bf16, so f16 stands in for it.
@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("seed", range(2))
def test_a_random_program_survives(sim, seed):
    program = Program(seed)
    arrays = {
        name: as_array(dtype.replace("bf16", "f16"), numbers)
        for name, (dtype, numbers) in program.arguments().items()
    }
    with np.errstate(all="ignore"):
        there_and_back(unsafe_simt(program.source.replace("bf16", "f16"))[1, THREADS], **arrays)


EDGES = np.array([-(2**31), -7, -1, 0, 1, 7, 31, 32, 40, 2**31 - 1, -33, 5, 64, -64, 3, 2], "i4")
ARITHMETIC = ("a // b", "a % b", "cdiv(a, b)", "a * b + a", "-a", "a << b", "a >> b", "~a", "a ** (b & 3)")


def test_integers_floor_wrap_and_shift_as_in_python(backend):
    lines = "".join(f"\n    out[{row}, i] = {text}" for row, text in enumerate(ARITHMETIC))
    k = simt(f"def k(out, x, y):\n    i = grid(1)\n    a, b = x[i], y[i]{lines}")
    out = np.zeros((len(ARITHMETIC), 16), "i4")
    _, back = there_and_back(k[1, 16], out, EDGES, divisors := np.where(EDGES == 0, -3, EDGES)[::-1].copy())
    back.kernel(**back.arguments)
    np.testing.assert_array_equal(out[:2], np.divmod(EDGES, divisors))


def test_so_do_tiles(backend):
    lines = "".join(
        f"\n    out.store(({text})[None, :], ({row}, 0))" for row, text in enumerate(ARITHMETIC[:8])
    )
    k = tile(f"def k(out: Partition, x, y):\n    a, b = load(x, 0, 16), load(y, 0, 16){lines}")
    there_and_back(
        k, pg.partition(np.zeros((8, 16), "i4"), (8, 16)), EDGES, np.where(EDGES == 0, -3, EDGES)[::-1]
    )


@pytest.mark.parametrize(
    "expression",
    [
        "t ** (t % 5 - 1)",
        "cumsum(i8(t), 0)",
        "i32(f32(tf32(f32(t) * 1001.0)))",
        "permute(t.reshape((2, 2, 4)), (2, 0, 1)).reshape((16,))",
        "t + (1 if n > 2 and n < 9 else 2)",
        "sum_of_every_third(t, n)",
    ],
)
def test_tile_operations_that_rust_spells_in_several_steps(sim, expression):
    k = tile(f"""
        def sum_of_every_third(t, n):
            total = t
            for i in range(0, n, 3):
                total = total + i
            return total

        def k(out: Partition, x, n):
            t = load_tile_like(x, out)
            out.store(i32({expression}))
        """)
    there_and_back(k, pg.partition(np.zeros(16, "i4"), 16), np.arange(16, dtype="i4") * 7 - 50, 8)


def test_else_if_and_an_update_of_integers_that_wraps(sim):
    k = simt("""
        def k(out, x):
            i = grid(1)
            if x[i] < -5:
                out[i] += x[i]
            elif x[i] < 5:
                out[i] *= 3
            else:
                out[i] -= x[i]
        """)
    there, _ = there_and_back(k[1, 16], EDGES[::-1].copy(), EDGES)
    assert "} else if" in there.source
    assert "wrapping_add" in there.source


def test_nan_narrow_integers_and_padding_keep_their_meaning_in_tiles(backend):
    k = tile("""
        def k(out: Partition, x, small):
            t = out.load()
            bytes_ = load_tile_like(small, out, padding_mode="pos_inf")
            wrapped = (bytes_ * 3 + 200) // 7 + i8(i32(t) * 50)
            out.store(where(load_tile_like(x, out) != 1.0, wrapped, t % -1.5) + sum(t) + max(bytes_))
        """)
    x = np.array([np.nan, 1, 2, 1, -0.0, np.inf], "f4")
    there_and_back(k, pg.partition(np.arange(6, dtype="f4") - 2, 8), x, distinct(6, "u1") + 100)


@pytest.mark.parametrize("track", ["tile", "simt"])
def test_jumps_out_of_loops_and_helpers(backend, track):
    k = (tile if track == "tile" else simt)(f"""
        def first_above(x, limit):
            for row in range(x.shape[0]):
                for column in range(x.shape[1] - 1, -1, -2):
                    if x[row, column] > limit:
                        return row, column
            return -1, -1

        def k(out, x, step):
            me = {"bid(0)" if track == "tile" else "grid(1)"}
            row, column = first_above(x, 3 * me)
            if row < 0:
                return
            total = 0
            for n in range(9, column, step):
                if n == 7:
                    continue
                total += n
                if total > 14 + me:
                    break
            out[me] = 100 * row + total
        """)
    there, _ = there_and_back(
        k[8] if track == "tile" else k[1, 8], np.zeros(8, "i4"), distinct((4, 5), "i4"), -1
    )
    assert "fn first_above" in there.source


def test_gathers_scatters_and_atomics_go_through_pointers(backend):
    k = tile("""
        def k(out, counts, x):
            at = load_at(x, bid(0) * 4 - 1, 4)
            atomic_add(counts, at % 4, 1)
            store(out, bid(0), gather(x, at, padding_value=-5))
        """)
    there, _ = there_and_back(k[3], np.zeros(12, "i4"), np.zeros(4, "i4"), distinct(10, "i4") * 2 - 3)
    assert "unsafe fn k(" in there.source
    assert "counts: *mut i32" in there.source


def test_warps_blocks_and_local_arrays(backend):
    k = simt("""
        def k(out, x):
            i = grid(1)
            mine = local.array((2, 2), f64)
            for n in range(4):
                mine[n // 2, n % 2] = x[i] * n
            lower = shfl_up_sync(0xFFFFFFFF, i8(i), 3, width=8) + popc(ballot_sync(0xFFFFFFFF, x[i] > 9))
            sums = block_reduce(mine[1, i % 2]) + block_scan(i64(i), exclusive=True) + warp_scan(i, "max")
            out[i] = lower + sums + syncthreads_count(i % 3 == 0)
        """)
    there_and_back(k[1, 64], np.zeros(64), distinct(64, "f8"))


def test_a_pipeline_becomes_plain_copies(backend):
    k = simt("""
        def k(out, x):
            total = 0.0
            for part in pipeline(x, 32, stages=2).tiles(range(4)):
                total += part[31 - threadIdx.x]
            out[threadIdx.x] = total
        """)
    there, _ = there_and_back(k[1, 32], normal(32), distinct(100))
    assert "the speed is not" in there._repr_mimebundle_()[0]["text/html"]


def test_stages_that_cannot_be_static_are_dynamic(sim):
    k = simt("""
        def k(out, x):
            for part in pipeline(x, 1024, stages=8).tiles(range(2)):
                out[threadIdx.x] += part[threadIdx.x]
        """)
    there, _ = there_and_back(k[1, 1024], np.zeros(1024), distinct(1500, "f8"))
    assert "65,536 bytes of dynamic shared memory" in there._repr_mimebundle_()[0]["text/html"]


def test_fragments_are_computed_with_reduced_and_indexed(backend):
    k = simt("""
        def k(out, a, b, bias):
            left, right = fragment.load_a(a, (0, 0), (16, 8), tf32), fragment.load_b(b, (0, 0), (8, 8), tf32)
            scores = fragment.mma(left, right, fragment.zeros((16, 8)))
            rows, columns = fragment.indices(scores)
            scores = where(columns <= rows, scores + bias[columns], 0.0)
            fragment.store(out, (0, 0), scores - fragment.reduce(scores, "max"))
        """)
    there, _ = there_and_back(k[1, 32], normal(15, 8), normal(15, 7), normal(7, 8), distinct(8))
    assert "wmma::mma_m16n8k8_f32_tf32" in there.source


def test_bytes_are_packed_for_the_tensor_cores(backend):
    k = simt("""
        def k(c, a, b):
            left, right = fragment.load_a(a, (0, 0), (16, 32)), fragment.load_b(b, (0, 0), (32, 8))
            fragment.store(c, (0, 0), fragment.mma(left, right, fragment.load(c, (0, 0), (16, 8))))
        """)
    there_and_back(k[1, 32], distinct((16, 8), "i4"), distinct((16, 32), "i1"), distinct((32, 8), "u1"))


@pytest.mark.parametrize("threads", [50, 64])
def test_reductions_leave_out_threads_that_are_missing_or_have_returned(backend, threads):
    k = simt("""
        def k(out, x):
            i = grid(1)
            if i % 7 == 0:
                return
            for _ in range(2):
                out[i] += warp_scan(x[i], "max") + block_scan(x[i], exclusive=True) + syncthreads_or(i > 60)
        """)
    there, _ = there_and_back(k[1, threads], np.zeros(64, "i4"), distinct(64, "i4"))
    assert "cooperative_groups" not in there.source


def test_atomics_that_rust_lacks_become_loops(backend):
    k = simt("""
        def k(ends, counts, x):
            atomic.max(ends, 0, x[grid(1)])
            atomic.min(ends, 1, x[grid(1)])
            atomic.inc(counts, 0, 10)
            atomic.dec(counts, 1, 4)
        """)
    there_and_back(k[2, 8], np.full(2, 0.1, "f4"), np.zeros(2, "u4"), normal(16))


def test_a_grid_barrier(backend):
    k = simt("""
        def k(out, marks):
            marks[grid(1)] = grid(1)
            grid_sync()
            out[grid(1)] = marks[9 - grid(1)]
        """)
    there, _ = there_and_back(k[2, 5], np.zeros(10), np.zeros(10))
    assert "#[cooperative_launch]" in there.source


@pytest.mark.parametrize(
    ("track", "body"), [(simt, "b[blockIdx.x] = 2 * a[blockIdx.x]"), (tile, "b[bid(0)] = 2 * a[bid(0)]")]
)
def test_one_array_in_two_parameters_becomes_one(backend, track, body):
    k, x = track(f"def k(a, b):\n    {body}"), distinct(4)
    there, _ = there_and_back(k[4] if track is tile else k[4, 1], x, x)
    assert list(there.arguments) == ["a"]


@pytest.mark.parametrize("track", [simt, tile])
def test_a_formula_stands_in_for_a_missing_function(backend, track):
    k = track("def k(out, x):\n    out[0] = erf(x[0]) + log1p(abs(x[1]))")
    there, _ = there_and_back(k[1] if track is tile else k[1, 1], normal(1), normal(2))
    assert "fn erf(" in there.source


def test_printing(sim, capsys):
    k = simt('def k(x):\n    print(f"{{{grid(1)}}}", x[grid(1)], f"{x[0]:.2f}", x[1] > 0)')
    there_and_back(k[1, 2], np.array([0.1, 2.0], "f4"))
    assert capsys.readouterr().out == ""


def test_rusts_own_arithmetic_is_kept_in_python(backend):
    k = simt("""
        const SHIFT: u32 = 35;

        /// Rounds towards zero.
        fn halve(n: i32, by: i32) -> i32 { n / by + n % by }

        #[kernel]
        pub fn k(x: &[i32], mut out: DisjointSlice<i32>) {
            let idx = thread::index_1d();
            let i = idx.get();
            if let Some(slot) = out.get_mut(idx) {
                // A byte wraps.
                let byte = (x[i] as u8).wrapping_mul(7);
                *slot = match byte % 3 {
                    0 => halve(x[i], -4),
                    _ => x[i].wrapping_shl(SHIFT + byte as u32) + byte as i32,
                };
            }
        }
        """)
    source = translated(k[1, 16], EDGES, np.zeros(16, "i4")).source
    for kept in (
        "SHIFT = 35",
        "def halve(n: i32, by):",
        '"""Rounds towards zero."""',
        "# A byte wraps.",
        "byte = ",
    ):
        assert kept in source


def test_a_helper_that_returns_none_early(backend):
    k = simt("""
        fn half(n: u32) -> Option<u32> { (n % 2 == 0).then_some(n / 2) }
        fn quarter(n: u32) -> Option<u32> { half(half(n)?) }

        #[kernel]
        pub fn k(mut out: DisjointSlice<u32>) {
            let idx = thread::index_1d();
            let i = idx.get() as u32;
            if let Some(slot) = out.get_mut(idx) { *slot = quarter(i).unwrap_or(99); }
        }
        """)
    assert "def quarter(" in translated(k[1, 16], np.zeros(16, "u4")).source


def test_a_mapped_partition_becomes_a_loop_over_tiles(backend):
    k = tile("""
        #[cutile::entry()]
        fn k(mut z: MappedPartitionMut<i32, { [2, 4] }, { [2, 1] }>) {
            for index in z.iter_indices() {
                let (row, column) = index.components();
                z.store(broadcast_scalar(10 * row + column, const_shape![2, 4]), index);
            }
        }
        """)
    assert (
        "z: Mut[i32, 2]" in translated(k, pg.partition(np.zeros((7, 9), "i4"), (2, 4)).map((2, 1), 5)).source
    )
