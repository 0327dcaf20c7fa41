"""Triton's language, against NumPy and against what Triton 3.6 gives."""

import textwrap

import ml_dtypes
import numpy as np
import pytest
from triton_dialect.kernels import ADD, IMPORTS, MATMUL, SOFTMAX

import playground as pg
from support import distinct, run, run_lowered, tile


def kernel(parameters, body, helpers="", unsafe=False):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    source = f"{IMPORTS}{textwrap.dedent(helpers)}\n@triton.jit\ndef k({parameters}):\n{lines}"
    return tile(source, unsafe=unsafe)


def computed(expression, x, result=None, before="", helpers=""):
    """An expression of the tile `x`, which holds the array."""
    out = np.zeros(x.size, result or x.dtype)
    body = f"at = tl.arange(0, {x.size})\nx = tl.load(p + at)\n{before}\ntl.store(out + at, {expression})"
    kernel("out, p", body, helpers)[(1,)](out, x)
    return out


@pytest.mark.parametrize("n", [1, 1000, 8192, 8197])
@pytest.mark.parametrize("launch", [run, run_lowered])
def test_add(backend, n, launch):
    x, y, z = distinct(n), distinct(n, seed=1), np.zeros(n, "f4")
    launch(tile(IMPORTS + ADD)[lambda meta: (-(-n // meta["BLOCK"]),)], x, y, z, n, BLOCK=256, num_warps=2)
    np.testing.assert_array_equal(z, x + y)


def test_softmax(backend):
    x = distinct((70, 100))[:, :81] / 100
    y = np.zeros(x.shape, "f4")
    run(tile(IMPORTS + SOFTMAX)[(4,)], y, x, 81, 81, 70, 81, 128, num_stages=2)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(("m", "n", "k"), [(70, 40, 50), (128, 128, 96), (144, 80, 72)])
@pytest.mark.parametrize("launch", [run, run_lowered])
def test_matmul(backend, m, n, k, launch):
    a, b, c = (
        (distinct((m, k)) % 5).astype("f2"),
        (distinct((n, k)) % 3).astype("f2").T,
        np.zeros((m, n), "f2"),
    )
    grid = (-(-m // 64) * -(-n // 64),)
    launch(tile(IMPORTS + MATMUL)[grid], a, b, c, m, n, k, k, 1, 1, k, n, 1, 64, 64, 32, 2, num_stages=3)
    np.testing.assert_array_equal(c, a.astype("f4") @ b)


def test_the_tutorials_matmul_is_fed_by_tma_with_no_check_of_an_element():
    a, b, c = (np.zeros((1024, 1024), "f2") for _ in range(3))
    sizes = 1024, 1024, 1024, 1024, 1, 1024, 1, 1024, 1
    built = tile(IMPORTS + MATMUL)[(64,)].compile(a, b, c, *sizes, 128, 128, 64, 8, arch="sm_90")
    assert built._build.lowered.tensor_maps
    assert not built.notes
    assert not built._build.final.sites


def test_a_check_is_kept_for_the_sizes_that_need_it(backend):
    add, (x, y, z) = tile(IMPORTS + ADD)[(32,)], (pg.zeros(8000) for _ in range(3))
    add(x, y, z, 8000, BLOCK=256)
    with pytest.raises(pg.KernelFault, match="8000"):
        add(x, y, z, 8064, BLOCK=256)


@pytest.mark.parametrize(
    ("expression", "before", "expected"),
    [
        ("x // 2", "", [-3, 3, 0, 1073741823]),
        ("x % 2", "", [-1, 1, 0, 1]),
        ("x + 1", "", [-6, 8, 1, -(2**31)]),
        ("x * 0 + -7 // 2", "", [-4] * 4),
        ("x * 0 + n // 2", "n = -7", [-3] * 4),
        ("x * 0 + N // 2", "N: tl.constexpr = -7", [-4] * 4),
        ("14 // x", "", [-2, 2, 0, 0]),
        ("(x > 0) + (x != 0)", "", [1, 0, 0, 0]),
        ("x < 1 and not x == 0", "", [1, 0, 0, 0]),
        ("x.to(tl.uint32) > -1", "", [0] * 4),
        ("tl.sum(x.to(tl.int8) * 0 + 100)", "", [400] * 4),
        ("tl.umulhi(x, 4)", "", [3, 0, 0, 1]),
        ("tl.swizzle2d(at, 0, 4, 4, 2)[1]", "", [0, 2, 0, 2]),
        ("tl.cdiv(at, 2) + triton.next_power_of_2(5)", "", [8, 9, 9, 10]),
        ("tl.bitonic_merge(tl.where(at < 2, at, 5 - at))", "", [0, 1, 2, 3]),
        ("tl.cat(tl.topk(x, 2), tl.arange(5, 7), can_reorder=True)", "", [2**31 - 1, 7, 5, 6]),
        ("tl.max(x, 0, return_indices=True)[1]", "", [3] * 4),
        ("parts[0] + parts[1]", "parts = [at * n for n in (1, 10)]", [0, 11, 22, 33]),
        ("isinstance(x, tl.tensor) + 2 * isinstance(3, tl.constexpr) + x.numel", "", [7] * 4),
        ("hasattr(x, 'to') + hasattr(3, 'to') + getattr(x, 'numel') + getattr(x, 'no', 2)", "", [7] * 4),
        ("x.type.element_ty.primitive_bitwidth + p.type.element_ty.is_int32()", "", [33] * 4),
        ("tl.load(p.to(tl.pointer_type(tl.uint8)) + at)", "", [249, 255, 255, 255]),
        ("tl.load(p.to(tl.pointer_type(tl.int64)) + at % 1) >> 32", "", [7] * 4),
        ("tl.load(tl.where(at < 2, p + 1, p + at))", "", [7, 7, 0, 2**31 - 1]),
    ],
)
def test_integers(backend, expression, before, expected):
    assert computed(expression, np.array([-7, 7, 0, 2**31 - 1], "i4"), before=before).tolist() == expected


@pytest.mark.parametrize(
    ("expression", "before", "dtype"),
    [
        ("x * 0.1", "", "float16"),
        ("x * tenth", "tenth = 0.1", "float32"),
        ("x / x", "", "float32"),
        ("tl.maximum(x, 0.0)", "", "float32"),
        ("tl.maximum(x, 0)", "", "float16"),
        ("x.to(tl.bfloat16) + at", "", "float32"),
        ("x.to(tl.bfloat16) + x", "", "float16"),
        ("tl.max(x)", "", "float32"),
        ("tl.sum(x > 0)", "", "uint32"),
        ("at + 1e-40", "", "float64"),
    ],
)
def test_promotion(sim, expression, before, dtype):
    assert computed(f"({expression}).dtype == tl.{dtype}", np.ones(4, "f2"), before=before).all()


def test_nans_and_zeros(backend):
    x = np.array([np.nan, 0, -1, 2], "f4")
    np.testing.assert_array_equal(computed("tl.maximum(x, 1.0)", x), [1, 1, 1, 2])
    np.testing.assert_array_equal(computed("tl.minimum(x, 1, tl.PropagateNan.ALL)", x), [np.nan, 0, -1, 1])
    np.testing.assert_array_equal(computed("1 / -x", x), [np.nan, np.inf, 1, -0.5])


def test_rounding_towards_zero(backend):
    x = np.array([1.0009, -1.0009, 1e6, 0.5], "f4")
    assert computed('x.to(tl.float16, fp_downcast_rounding="rtz")', x).tolist() == [1, -1, 65504, 0.5]


@pytest.mark.parametrize(
    "imports",
    [
        "from triton.language.extra import libdevice; f = libdevice.tanh",
        "from triton.language.extra.libdevice import tanh as f",
        "from triton.language.extra.cuda.libdevice import tanh as f",
        "import triton.language.extra.cuda.libdevice as ld; f = ld.tanh",
        "from triton.language.math import tanh as f",
        "f = tl.extra.cuda.libdevice.tanh",
    ],
)
def test_the_spellings_of_libdevice(sim, imports):
    x = np.linspace(-2, 2, 8, dtype="f4")
    np.testing.assert_allclose(computed("f(x)", x, helpers=imports), np.tanh(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("tl.math.pow(x, 3)", lambda x: x**3),
        ("tl.math.llrint(x * 2)", lambda x: np.rint(x * 2)),
        ("tl.math.signbit(x) + tl.math.isnan(x)", np.signbit),
        ("tl.math.remainder(x, 0.75)", lambda x: x - 0.75 * np.rint(x / 0.75)),
        ("tl.math.fast_expf(x) + tl.math.rhypot(x, 1.0)", lambda x: np.exp(x) + 1 / np.hypot(x, 1)),
        ("tl.math.float2int_rd(x)", np.floor),
        ("x.softmax()", lambda x: np.exp(x) / np.exp(x).sum()),
        ("x.cumprod(reverse=True)", lambda x: np.cumprod(x[::-1])[::-1]),
        ("tl.map_elementwise(halved, x)", lambda x: np.where(x > 0, x / 2, x)),
        ("tl.associative_scan(x, 0, farthest, reverse=True)", lambda x: np.where(x < -1.9, -2, 2)),
        ("tl.reduce(x[None, :] - 1, None, farthest)", lambda x: x * 0 - 3),
        ("x * levels(8) * SCALE", lambda x: x * 6),
    ],
)
def test_floats(backend, expression, expected):
    helpers = """
        SCALE = tl.constexpr(2.0)

        @triton.jit
        def halved(x):
            if x > 0:
                return x / 2
            return x

        @triton.jit
        def farthest(x, y):
            if tl.abs(x) > tl.abs(y):
                return x
            return y

        @triton.constexpr_function
        def levels(n):
            count = 0
            while n > 1:
                n >>= 1
                count += 1
            return count
    """
    x = np.linspace(-2, 2, 8, dtype="f4")
    np.testing.assert_allclose(computed(expression, x, helpers=helpers), expected(x), rtol=1e-5, atol=1e-6)


def test_a_large_histogram_and_gather(backend):
    x = distinct(512, "i4") % 512
    np.testing.assert_array_equal(
        computed("tl.histogram(x, 512, at > 2)", x), np.bincount(x[3:], minlength=512)
    )
    np.testing.assert_array_equal(computed("tl.gather(x, x, 0)", x), x[x])


def test_dot_is_tf32_unless_it_is_told_otherwise(backend):
    k = kernel(
        "out, p, PRECISION: tl.constexpr",
        """
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tl.store(out + at, tl.dot(tl.load(p + at), (at % 17 == 0).to(tl.float32), input_precision=PRECISION))
        """,
    )
    x, out = np.full(256, 1 + 2**-10 - 2**-20, "f4"), np.zeros(256, "f4")
    k[(1,)](out, x, None)
    assert (out == 1).all()
    k[(1,)](out, x, "ieee")
    assert (out == x).all()


def test_while_and_an_early_return(backend):
    k = kernel(
        "out, n",
        """
        pid = tl.program_id(0)
        if pid >= n:
            return
        steps, value, p = 0, pid + 1, out + pid
        while value != 1:
            value = value // 2 if value % 2 == 0 else 3 * value + 1
            steps += 1
        tl.store(p, steps)
        """,
    )
    run(k[(8,)], out := np.full(8, -1, "i4"), 6)
    assert out.tolist() == [0, 1, 7, 2, 5, 8, -1, -1]


@pytest.mark.parametrize("choice", ["a if pid == 0 else b", "tl.where(pid == 0, a, b)"])
def test_a_pointer_that_is_chosen_at_run_time(backend, choice):
    k = kernel(
        "out, a, b, a_step, b_step",
        f"""
        pid, at = tl.program_id(0), tl.arange(0, 8)
        p = {choice}
        tl.store(out + pid * 8 + at, tl.load(p + at * (a_step if pid == 0 else b_step)))
        """,
    )
    a, b, out = distinct(8), distinct(24, seed=1)[::3], np.zeros((2, 8), "f4")
    run(k[(2,)], out, a, b, 1, 3)
    np.testing.assert_array_equal(out, [a, b])
    with pytest.raises(pg.KernelFault):
        k[(2,)](out, a, b, 1, 2)


def test_atomics(backend):
    k = kernel(
        "totals, highest, flag, x, n",
        """
        at = tl.program_id(0) * 16 + tl.arange(0, 16)
        values = tl.load(x + at, mask=at < n)
        tl.atomic_add(totals + at % 3, values, mask=at < n, sem="relaxed")
        tl.atomic_max(highest, tl.max(values))
        tl.atomic_cas(flag, 0, 5)
        (highest + 1).to(tl.pointer_type(tl.int32)).atomic_or(0x3F800000)
        """,
    )
    x, totals, highest, flag = distinct(50), np.zeros(3, "f4"), np.zeros(2, "f4"), np.zeros(1, "i4")
    run(k[(4,)], totals, highest, flag, x, 50)
    assert totals.tolist() == [x[start::3].sum() for start in range(3)]
    assert (highest.tolist(), flag[0]) == ([x.max(), 1], 5)


@pytest.mark.parametrize("launch", [run, run_lowered])
def test_block_pointers_advance(backend, launch):
    k = kernel(
        "a, b, c, M, N, K",
        """
        top = tl.program_id(0) * 64
        left = tl.make_block_ptr(a, (M, K), (K, 1), (top, 0), (64, 32), order=(1, 0))
        right = tl.make_block_ptr(base=b, shape=(K, N), strides=(N, 1), offsets=(0, 0),
                                  block_shape=(32, 64), order=(1, 0))
        total = tl.zeros([64, 64], tl.float32)
        for _ in range(0, K, 32):
            total += tl.dot(tl.load(left, boundary_check=(0, 1)), tl.load(right, boundary_check=(0, 1)))
            left, right = tl.advance(left, (0, 32)), right.advance((32, 0))
        out = tl.make_block_ptr(c, (M, N), (N, 1), (top, 0), (64, 64), (1, 0))
        tl.store(out, total, boundary_check=(0, 1))
        """,
    )
    a, b, c = (
        (distinct((100, 80)) % 7).astype("f2"),
        (distinct((80, 48)) % 5).astype("f2"),
        np.zeros((100, 48), "f4"),
    )
    launch(k[(2,)], a, b, c, 100, 48, 80)
    np.testing.assert_array_equal(c, a.astype("f4") @ b)


def test_tensor_descriptors(backend):
    names = {}
    k = tile(
        IMPORTS
        + textwrap.dedent("""
        from triton.tools.tensor_descriptor import TensorDescriptor

        @triton.jit
        def k(source, out, sums, M, N):
            target = tl.make_tensor_descriptor(out, [M, N], [N, 1], source.block_shape)
            top = tl.program_id(0) * 8
            target.store([top, 0], source.load([top - 1, 0]).to(target.dtype))
            sums.atomic_add([0, 0], source.load([top, 0]))
        """),
        names,
    )
    x, out, sums = distinct((12, 12)), np.zeros((12, 12), "f8"), np.zeros((8, 12), "f4")
    describe = names["TensorDescriptor"].from_tensor
    run(k[(2,)], describe(x, [8, 16]), out, describe(sums, [8, 16]), 12, 12)
    np.testing.assert_array_equal(out, np.vstack([np.zeros(12), x[:-1]]))
    np.testing.assert_array_equal(sums, x[:8] + np.pad(x[8:], [(0, 4), (0, 0)]))


def test_constexprs_of_every_kind(backend):
    names = {}
    k = tile(
        IMPORTS
        + textwrap.dedent("""
        MODE: tl.constexpr = "double"

        @triton.jit
        def negated(x):
            return -x

        @triton.jit
        def k(out, xs, bias, F: "tl.constexpr", KIND: tl.constexpr, DTYPE: tl.constexpr,
              SHAPE: tl.constexpr = (4,)):
            at = tl.arange(0, SHAPE[0])
            total = tl.zeros(SHAPE, DTYPE)
            for n in tl.static_range(len(xs)):
                total += F(tl.load(xs[n][0] + at)).to(DTYPE) * xs[n][1]
            if bias is not None:
                total += tl.load(bias)
            if KIND == MODE:
                total *= 2
            tl.store(out + at, total)
        """),
        names,
    )
    x, out = np.array([1.5, 2, 3, 4], "f4"), np.zeros(4, "f4")
    k[(1,)](out, ((x, 2), (x, 1)), None, names["negated"], "double", names["tl"].int32)
    assert out.tolist() == [-6, -12, -18, -24]
    k[(1,)](out, [(x, 2)], np.array(1, "f4"), names["negated"], "", ml_dtypes.bfloat16)
    assert out.tolist() == [-2, -3, -5, -7]


def test_printing_and_assertions(backend, capsys):
    k = kernel(
        "p, N: tl.constexpr",
        """
        x = tl.load(p + tl.arange(0, N))
        tl.static_print("N is", N, x)
        tl.static_assert(N < 4, "too long")
        tl.device_print("x", x)
        tl.device_assert(x < 9, "too large")
        """,
    )
    k[(1,)](np.array([3, 4], "i4"), 2)
    assert capsys.readouterr().out == "N is 2 i32[2]\npid (0, 0, 0) x: [3, 4]\n"
    with pytest.raises(pg.KernelFault, match="too large"):
        k[(1,)](np.array([3, 40], "i4"), 2)
    with pytest.raises(pg.CompileError, match="too long"):
        k[(1,)](np.zeros(4, "i4"), 4)


def test_a_false_hint_does_no_harm(backend):
    k = kernel(
        "out, x, shift",
        """
        tl.assume(shift == 0)
        at = tl.arange(0, 4096)
        tl.store(out + at, tl.load(x + tl.max_contiguous(tl.multiple_of((at + shift) ^ 1, 16), 16)))
        """,
    )
    x, out = distinct(4100), np.zeros(4096, "f4")
    run(k[(1,)], out, x, 3)
    np.testing.assert_array_equal(out, x[(np.arange(4096) + 3) ^ 1])
    with pytest.raises(pg.KernelFault):
        k[(1,)](out, x, 7)


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("tl.dot_scaled(x, None, 'e4m3', x, None, 'e4m3')", "block-scaled"),
        ("tl.inline_asm_elementwise('', '', [x], tl.int32, True, 1)", "inline assembly"),
        ("x.to(tl.float8e4b15)", "8-bit float"),
        ("tl.tanh(x)", "libdevice.tanh"),
        ("tl.lod(p)", "load"),
        ("tl.arange(0, 24)", "power of two"),
        ("tl.arange(0, n)", "only at run time"),
        ("n.to(tl.int64).to(tl.pointer_type(tl.float32))", "cannot be made into a pointer"),
        ("tl.load(p + 0.5)", "whole number"),
        ("tl.load(n)", "needs a pointer"),
        ("tl.load(p + at, mask=at)", "True and False"),
        ("tl.load(p + at, other=1)", "no mask"),
        ("tl.store(p, x)", "does not fit a pointer"),
        ("p[0] = 1", "tl.store"),
        ("x = p[0]", "tl.load"),
        ("x = p * 2", "needs numbers"),
        ("x = x ** 2", r"no \*\*"),
        ("x = x // 2", "divides integers"),
        ("x = at.to(tl.int8) + 300", "does not fit in i8"),
        ("x = at.to(tl.uint32) // at", "only one of them is signed"),
    ],
)
def test_refusals(sim, statement, words):
    with pytest.raises(pg.CompileError, match=words):
        kernel("p, n", f"at = tl.arange(0, 4)\nx = tl.load(p + at)\n{statement}")[(1,)](np.zeros(4, "f4"), 4)


def test_the_mark_and_the_magic_must_be_tritons():
    with pytest.raises(pg.CompileError, match=r"@triton\.jit"):
        tile("def k(x):\n    tl.program_id(0)")
    with pytest.raises(pg.CompileError, match="%%tile"):
        pg.kernel.define.define_cell(f"%%simt\n{IMPORTS}{ADD}", "simt", {}, "In[1]")
