"""Warp-level matmuls against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from refusals import assert_cell_refused, refusal

import playground as pg
from needs import needs_nvrtc
from support import TARGETS, distinct, run_lowered

from .kernels import GEMM, simt


def small(shape, dtype="f2", seed=0):
    return (distinct(shape, seed=seed) % 7 - 3).astype(dtype)


def matmul(a, b):
    return a.astype("f8") @ b.astype("f8")


@pytest.mark.parametrize(
    ("shape", "orders", "depth"),
    [
        ((70, 104, 72), "CC", 32),
        ((72, 136, 70), "FF", 128),
        ((64, 40, 64), "CF", 16),
        ((65, 37, 67), "CC", 32),
        ((8, 0, 8), "CC", 32),
    ],
)
def test_a_pipelined_gemm(launch, shape, orders, depth):
    m, k, n = shape
    a, b = np.asarray(small((m, k)), order=orders[0]), np.asarray(small((k, n), seed=1), order=orders[1])
    c, depth = np.full((m, n), np.nan, "f4"), min(depth, 64) if "sm_75" in repr(launch) else depth
    launch(simt(GEMM)[(-(-n // 64), -(-m // 64)),], c, a, b, depth)
    np.testing.assert_array_equal(c, matmul(a, b))


ONE_WARP = """
def one_warp(c: Mut, a: Tensor, b: Tensor):
    pipe = pipeline(a, (32, 64))
    pipe.copy(0, 0)
    left = fragment.load_a(pipe.wait(), (0, 0), (32, 64), {})
    right = fragment.load_b(b, (0, 0), (64, 16), {})
    fragment.store(c, (0, 0), fragment.mma(left, right, fragment.load(c, (0, 0), (32, 16))))
"""


@pytest.mark.parametrize(
    ("dtypes", "operands", "total"),
    [
        ((ml_dtypes.bfloat16,) * 2, ("bf16", "bf16"), "f4"),
        (("f4", "f4"), ("tf32", "tf32"), "f4"),
        (("f4", "f8"), ("f16", "f16"), "f4"),
        (("f2", "f2"), ("tf32", "tf32"), "f4"),
        (("i1", "u1"), ("i8", "u8"), "i4"),
    ],
)
def test_each_dtype_from_a_stage_and_from_global_memory(launch_from_sm_80, dtypes, operands, total):
    a, b, c = (
        small((30, 48), dtypes[0]),
        abs(small((48, 13), seed=1)).astype(dtypes[1]),
        small((30, 13), total),
    )
    expected = c + matmul(a, b)
    launch_from_sm_80(simt(ONE_WARP.format(*operands))[1, 32], c, a, b)
    np.testing.assert_array_equal(c, expected)


def test_8_bit_floats_need_sm_89(backend):
    a, b, c = small((30, 48), "f4"), small((48, 13), "f4", seed=1), small((30, 13), "f4")
    expected, kernel = c + matmul(a, b), simt(ONE_WARP.format("f8e5m2", "f8e4m3"))[1, 32]
    kernel.options(arch="sm_89")(c, a, b)
    np.testing.assert_array_equal(c, expected)
    run_lowered(kernel.options(arch="sm_89"), c, -a, b)
    np.testing.assert_array_equal(c, expected - matmul(a, b))
    with pytest.raises(pg.CompileError, match="8-bit floats need sm_89"):
        kernel.compile(c, a, b, arch="sm_80")


@pytest.mark.parametrize(("padding", "note"), [(8, ""), (1, "not loaded by ldmatrix")])
def test_fragments_from_the_kernels_own_shared_memory(launch, padding, note):
    source = """
    def gram(c: Mut, x: Tensor, padding: Const[int]):
        s = shared.array((2, 32, 32 + padding), f16)
        for row in range(32):
            s[warpid, row, laneid] = x[warpid, row, laneid]
        syncthreads()
        other = s[1 - warpid, :, :32]
        left = fragment.load_a(other, (0, 0), (32, 32))
        right = fragment.load_b(other.T, (0, 0), (32, 32))
        fragment.store(c, (warpid, 0, 0), fragment.mma(left, right, fragment.zeros((32, 32))))
    """
    x, c, kernel = small((2, 32, 32)), np.zeros((2, 32, 32), "f2"), simt(source)[1, 64]
    launch(kernel, c, x, padding)
    np.testing.assert_array_equal(c, matmul(x, x.swapaxes(1, 2))[::-1])
    assert [note in found for found in kernel.compile(c, x, padding).notes] == [True] * 2 * bool(note)


def test_fragments_pass_through_shared_memory_variables_and_helpers(launch):
    source = """
    def step(state, by):
        return fragment.mma(state.astype(f16), by, fragment.zeros(state.shape)), state

    def powers(out: Mut, x: Tensor, n: i32):
        s = shared.array((16, 16), f16)
        by, state = fragment.load_b(x, (0, 0), (16, 16)), fragment.load(x, (0, 0), (16, 16), f32)
        before = state
        for k in range(n):
            fragment.store(s, (0, 0), state)
            state, before = step(fragment.load(s, (0, 0), (16, 16), f32), by)
            fragment.store(s, (0, 0), before)
            if k % 2:
                state = -state
        fragment.store(out, (0, 0), state + before)
    """
    x, out = np.roll(np.eye(16, dtype="f2"), 3, axis=1) + np.eye(16, dtype="f2"), np.zeros((16, 16), "f4")
    launch(simt(source)[1, 32], out, x, 3)
    np.testing.assert_array_equal(out, -sum(np.linalg.matrix_power(x.astype("f4"), k) for k in (3, 4)))


def test_slices_of_a_swizzled_stage_and_its_single_elements(launch):
    source = """
    def parts(c: Mut, picked: Mut, x: Tensor):
        for tile in pipeline(x, (32, 128)).tiles(range(1), 0):
            left = fragment.load_a(tile[8:24, 40:72], (0, 1), (16, 16))
            right = fragment.load_b(tile.T, (5, 2), (16, 8))
            fragment.store(c, (0, 0), fragment.mma(left, right, fragment.full((16, 8), 1)))
            picked[laneid] = tile[laneid, 4 * laneid + 1] + tile[:, 70][laneid]
    """
    x, c, picked, lane = small((32, 128)), np.zeros((16, 8), "f4"), np.zeros(32, "f2"), np.arange(32)
    launch(simt(source)[1, 32], c, picked, x)
    np.testing.assert_array_equal(c, 1 + matmul(x[8:24, 56:72], x[16:24, 80:96].T))
    np.testing.assert_array_equal(picked, x[lane, 4 * lane + 1] + x[:, 70])


def test_attention_keeps_its_scores_in_registers(launch):
    source = """
    @contract(block=64)
    def attention(out: Mut, q: Tensor, k: Tensor, v: Tensor):
        head, strip, length = blockIdx.y, 2 * blockIdx.x + warpid, k.shape[1]
        queries = fragment.load_a(q, (head, strip, 0), (16, 32))
        top, total, acc = fragment.full((16, 32), -inf), fragment.zeros((16, 32)), fragment.zeros((16, 32))
        steps = range(cdiv(length, 32))
        pipe = pipeline(k, (32, 32), v, (32, 32))
        for step, (keys, values) in enumerate(pipe.tiles((head, steps, 0), (head, steps, 0))):
            right = fragment.load_b(keys.T, (0, 0), (32, 32))
            scores = fragment.mma(queries, right, fragment.zeros((16, 32)))
            rows, columns = fragment.indices(scores)
            scores = where(32 * step + columns <= 16 * strip + rows, scores / 8, -inf)
            higher = max(top, fragment.reduce(scores, "max"))
            weights, fade = exp(scores - higher), exp(top - higher)
            total, top = total * fade + fragment.reduce(weights), higher
            acc = fragment.mma(weights.astype(f16), fragment.load_b(values, (0, 0), (32, 32)), acc * fade)
        fragment.store(out, (head, strip, 0), acc / total)
    """
    q, k, v = np.random.default_rng(0).normal(size=(3, 2, 50, 32)).astype("f2")
    out = np.zeros((2, 50, 32), "f4")
    launch(simt(source)[(2, 2),], out, q, k, v)
    weights = np.tril(np.exp(matmul(q, k.swapaxes(1, 2)) / 8))
    np.testing.assert_allclose(out, weights / weights.sum(axis=2, keepdims=True) @ v, atol=2e-3)


@pytest.mark.parametrize("threads", [32, 96, 1024])
def test_a_swizzled_stage_is_filled_by_any_number_of_threads(launch, threads):
    source = """
    def corner(out: Mut, x: Tensor):
        for tile in pipeline(x, (32, 128)).tiles(range(1), 0):
            if warpid == 0:
                fragment.store(out, (0, 0), fragment.load(tile, (0, 0), (32, 128)))
    """
    x, out = distinct((32, 128), "f2"), np.zeros((32, 128), "f2")
    launch(simt(source)[1, threads], out, x)
    np.testing.assert_array_equal(out, x)


def test_fragments_of_indices_gather_from_any_array(launch):
    source = """
    def biased(out: Mut, x: Tensor, bias: Tensor, last: i32):
        for tile in pipeline(x, (16, 64)).tiles(range(1), 0):
            part = fragment.load(tile, (0, 1), (16, 32), f32)
            rows, columns = fragment.indices(part)
            fragment.store(out, (0, 0), part + bias[min(columns, last)] + tile[15 - rows, columns])
    """
    x, bias, out = small((16, 64)), distinct(20), np.zeros((16, 20), "f4")
    launch(simt(source)[1, 32], out, x, bias, 19)
    np.testing.assert_array_equal(out, x[:, 32:52] + bias + x[::-1, :20])
    with pytest.raises(pg.KernelFault, match=r"bias\[20\] is out of range"):
        launch(simt(source)[1, 32], out, x, bias, 20)


def test_columns_can_be_reduced_too(launch):
    source = """
    def lowest(out: Mut, x: Tensor):
        fragment.store(out, (0, 0), fragment.reduce(fragment.load(x, (0, 0), (32, 16)), "min", axis=0))
    """
    x, out = distinct((32, 16), "i4"), np.zeros((1, 16), "i4")
    launch(simt(source)[1, 32], out, x)
    np.testing.assert_array_equal(out[0], x.min(axis=0))


def test_a_fragment_beyond_a_stage_is_a_fault(launch):
    source = """
    def beyond(c: Mut, x: Tensor, k: i32):
        for tile in pipeline(x, (16, 64)).tiles(0, range(1)):
            fragment.store(c, (0, 0), fragment.load_a(tile, (0, k), (16, 16)))
    """
    with pytest.raises(pg.KernelFault, match="fragment 16 is out of range"):
        launch(simt(source)[1, 32], small((16, 16)), small((16, 64)), 16)


@needs_nvrtc
@pytest.mark.parametrize("arch", TARGETS)
def test_the_gemm_uses_ldmatrix_and_the_tensor_cores(arch):
    compiled = simt(GEMM).compile(np.zeros((64, 64), "f4"), small((64, 64)), small((64, 64)), arch=arch)
    assert "ldmatrix.sync.aligned.m8n8.x4.trans" in compiled.ptx
    assert f"mma.sync.aligned.m16n8k{8 if arch == 'sm_75' else 16}" in compiled.ptx
    assert (compiled.notes, compiled.spill_bytes) == ((), 0)


def test_sm_75_says_that_it_multiplies_only_f16():
    with refusal(pg.CompileError, "sm_75", "dtype=f16"):
        simt(ONE_WARP.format("tf32", "tf32"))[1, 32].compile(*np.zeros((3, 8, 8), "f4"), arch="sm_75")


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("«fragment.load_a(c, (0, 0), (16, 16))»", "dtype=f16"),
        ("«fragment.load_a(x, (0, 0), (16, 8))»", "at least (16, 16)"),
        ("«fragment.zeros((48, 16))»", "power of two"),
        ("«fragment.zeros((128, 128))»", "registers"),
        ("«fragment.load_b(x, 0, (16, 16))»", "2 dimensions"),
        ("«fragment.mma(a, a, acc)»", "fragment.load_b()"),
        ("«fragment.mma(a, b, fragment.zeros((16, 8)))»", "(m, k), (k, n) and (m, n)"),
        ("«fragment.mma(acc, b, acc)»", "cannot multiply f32 by f16"),
        ("«fragment.mma(a, b, acc.astype(f16))»", "add up in f32"),
        ("«fragment.mma(a, b, 0)»", "needs a fragment"),
        ("«fragment.store(local.array((16, 16), f32), (0, 0), acc)»", "local to one thread"),
        ("«c[acc, 0]»", "must be an integer"),
        ("«c[fragment.indices(acc)[0], :]»", "other indices"),
        ("«c[fragment.indices(acc)]» = 1", "must be an integer"),
        ("«a @ b»", "fragment.mma"),
        ("«a + b»", "cannot be combined"),
        ("«acc[0, 0]»", "spread over the warp"),
        ("«c[0, 0]» = acc", "only a number"),
        ("«print(acc)»", "fragment.store()"),
        ("«shfl_sync(-1, acc, 0)»", "an accumulator of f32"),
        ("if «acc > 0»: pass", "neither true nor false"),
    ],
)
def test_misused_fragments_are_explained(statement, words):
    source = f"""
    def k(c: Mut[f32, 2], x: Tensor[f16, 2]):
        a, b = fragment.load_a(x, (0, 0), (16, 16)), fragment.load_b(x, (0, 0), (16, 16))
        acc = fragment.zeros((16, 16))
        {statement}
    """
    assert_cell_refused("simt", source, pg.CompileError, words)
