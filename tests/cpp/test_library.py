"""Our headers' functions of numbers give what NumPy gives, and on a GPU what CUDA's own give."""

import math
import re
from fractions import Fraction
from statistics import NormalDist

import ml_dtypes
import numpy as np
import pytest

import playground as pg
from support import run

COUNT = 64
BF16 = ml_dtypes.bfloat16
C_TYPES = {
    "float32": "float", "float64": "double", "float16": "__half", "bfloat16": "__nv_bfloat16", "int32": "int",
    "uint32": "unsigned", "int64": "long long",
}  # fmt: skip


def evaluate(expressions, *operands, result="float64", head="", **options):
    """Each expression, for each x, y and z."""
    types = [C_TYPES[each.dtype.name] for each in operands]
    names = "xyz"[: len(operands)]
    parameters = ", ".join(f"const {t}* {n}s" for t, n in zip(types, names, strict=True))
    source = f"""
        #include <cuda_bf16.h>
        {head}
        __global__ void k({C_TYPES[result]}* out, {parameters}) {{
            {" ".join(f"{t} {n} = {n}s[threadIdx.x];" for t, n in zip(types, names, strict=True))}
            {" ".join(f"out[{n} * blockDim.x + threadIdx.x] = {text};" for n, text in enumerate(expressions))}
        }}"""
    out = np.zeros((len(expressions), len(operands[0])), result)
    run(pg.cpp(source).k.options(**options)[1, len(operands[0])], out, *operands, targets=("sm_80",))
    return dict(zip(expressions, out, strict=True))


def check(backend, cases, *operands, rtol=0, atol=0, **options):
    with np.errstate(all="ignore"):
        expected = {text: meaning(*operands) for text, meaning in cases.items()}
    wrong = []
    for compiler in ("playground", "nvrtc") if backend == "gpu" else ("playground",):
        for text, found in evaluate(list(cases), *operands, compiler=compiler, **options).items():
            wanted = np.asarray(expected[text]).astype(found.dtype)
            is_right = np.isclose(found, wanted, rtol, atol, equal_nan=True) if rtol else _same(found, wanted)
            wrong += [
                (compiler, text, [x[at] for x in operands], found[at]) for at in np.flatnonzero(~is_right)[:1]
            ]
    assert not wrong


def _same(found, wanted):
    return (found == wanted) | (np.isnan(found) & np.isnan(wanted))


def uniform(low, high, dtype, seed=0):
    return np.random.default_rng(seed).uniform(low, high, COUNT).astype(dtype)


def each(function):
    return lambda *arrays: np.array(
        [function(*items) for items in zip(*(a.tolist() for a in arrays), strict=True)]
    )


def half_away(x):
    return np.copysign(np.floor(abs(x) + 0.5), x)


OF_ONE = {
    **{
        name: getattr(np, name)
        for name in [
            "sqrt",
            "cbrt",
            "exp",
            "exp2",
            "expm1",
            "log",
            "log2",
            "log10",
            "log1p",
            "sin",
            "cos",
            "tan",
        ]
    },
    **{
        name: getattr(np, name) for name in ["sinh", "cosh", "tanh", "floor", "ceil", "trunc", "rint", "fabs"]
    },
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")},
    **{name: each(getattr(math, name)) for name in ("erf", "erfc", "lgamma")},
    "tgamma": each(math.gamma),
    "rsqrt": lambda x: x**-0.5,
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10**x,
    "sinpi": lambda x: np.sin(np.pi * x),
    "cospi": lambda x: np.cos(np.pi * x),
    "normcdf": each(NormalDist().cdf),
    "normcdfinv": each(NormalDist().inv_cdf),
    "erfinv": each(lambda x: NormalDist().inv_cdf((x + 1) / 2) / math.sqrt(2)),
    "logb": lambda x: np.floor(np.log2(x)),
    "ilogb": lambda x: np.floor(np.log2(x)),
    "nearbyint": np.rint,
    "lrint": np.rint,
    "round": half_away,
    "llround": half_away,
}
OF_TWO = {
    **{name: getattr(np, name) for name in ("hypot", "fmod", "fmin", "fmax", "copysign", "nextafter")},
    "pow": np.power,
    "atan2": np.arctan2,
    "remainder": each(math.remainder),
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "rhypot": lambda x, y: 1 / np.hypot(x, y),
}


@pytest.mark.parametrize(("dtype", "f", "error"), [("f4", "f", 1e-5), ("f4", "", 1e-5), ("f8", "", 1e-12)])
def test_the_math_library(backend, dtype, f, error):
    cases = {f"{name}{f}(x)": lambda x, y, g=g: g(x) for name, g in OF_ONE.items()}
    cases |= {f"{name}{f}(x, y)": g for name, g in OF_TWO.items()}
    cases |= {
        f"fma{f}(x, y, x)": lambda x, y: x * y + x,
        f"ldexp{f}(x, -3)": lambda x, y: x / 8,
        f"norm3d{f}(x, y, x)": lambda x, y: np.sqrt(2 * x * x + y * y),
        f"[&] {{ auto s = x, c = x; sincos{f}(y, &s, &c); return s + 2 * c; }}()": lambda x, y: (
            np.sin(y) + 2 * np.cos(y)
        ),
        f"[&] {{ int e; auto m = frexp{f}(y, &e); return m + 10 * e; }}()": lambda x, y: (
            np.frexp(y)[0] + 10 * np.frexp(y)[1]
        ),
        f"[&] {{ auto w = x; auto r = modf{f}(y, &w); return r - w; }}()": lambda x, y: np.subtract(
            *np.modf(y)
        ),
        "(bool)signbit(y)": lambda x, y: y < 0,
    }
    check(backend, cases, uniform(0.05, 0.95, dtype), uniform(-4, 4, dtype, 1), rtol=error, atol=error)


def test_fast_math(backend):
    cases = {
        f"__{name}f(x)": OF_ONE[name]
        for name in ["exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan"]
    }
    cases |= {
        "__powf(x, 1.5f)": lambda x: x**1.5,
        "__powf(-x, 2)": lambda x: x * np.nan,
        "__fdividef(3, x)": lambda x: 3 / x,
        "__saturatef(3 * x - 1)": lambda x: np.clip(3 * x - 1, 0, 1),
        "__frsqrt_rn(x)": lambda x: x**-0.5,
    }
    check(backend, cases, uniform(0.05, 0.95, "f4"), rtol=1e-4, atol=1e-5)


def rounded(exact, mode, dtype):
    """The neighbour of a fraction that a rounding mode chooses."""
    near = np.array(float(exact)).astype(dtype)
    around = [np.nextafter(near, np.array(way, dtype)) for way in (-np.inf, np.inf)]
    options = [Fraction(float(number)) for number in (near, *around)]
    if mode == "rn":
        return float(min(options, key=lambda option: abs(option - exact)))
    if mode == "ru" or (mode == "rz" and exact < 0):
        return float(min(option for option in options if option >= exact))
    return float(max(option for option in options if option <= exact))


@pytest.mark.parametrize("mode", ["rn", "rz", "ru", "rd"])
def test_rounding_modes(backend, mode):
    def exactly(function, dtype="f4"):
        return each(lambda *numbers: rounded(function(*map(Fraction, numbers)), mode, dtype))

    whole = {"rn": np.rint, "rz": np.trunc, "ru": np.ceil, "rd": np.floor}[mode]
    cases = {
        f"__fadd_{mode}(x, y)": exactly(lambda x, y, z: x + y),
        f"__fsub_{mode}(x, y * 0x1p-70f)": exactly(lambda x, y, z: x - y / 2**70),
        f"__fmul_{mode}(x, y)": exactly(lambda x, y, z: x * y),
        f"__fdiv_{mode}(x, y)": exactly(lambda x, y, z: x / y),
        f"__frcp_{mode}(x)": exactly(lambda x, y, z: 1 / x),
        f"__fsqrt_{mode}(fabsf(x))": exactly(lambda x, y, z: Fraction(math.sqrt(abs(x)))),
        f"__fmaf_{mode}(x, y, x)": exactly(lambda x, y, z: x * y + x),
        f"__double2float_{mode}((double)x * y)": exactly(lambda x, y, z: x * y),
        f"__ll2float_{mode}(z)": exactly(lambda x, y, z: z),
        f"__ll2double_{mode}(z)": exactly(lambda x, y, z: z, "f8"),
        f"__uint2float_{mode}(z)": exactly(lambda x, y, z: z % 2**32),
        f"(float)__float2half_{mode}(x)": exactly(lambda x, y, z: x, "f2"),
        f"(float)__float2bfloat16_{mode}(x)": exactly(lambda x, y, z: x, BF16),
        f"__float2int_{mode}(x)": lambda x, y, z: whole(x),
        f"__double2ll_{mode}(x)": lambda x, y, z: whole(x),
        f"__float2uint_{mode}(x)": lambda x, y, z: np.maximum(whole(x), 0),
        f"__float2ll_{mode}(sqrtf(-1 - x * x))": lambda x, y, z: 0 * x - 2.0**63,
    }
    large = np.random.default_rng(0).integers(-(2**63), 2**63, COUNT)
    large[:2] = 2**63 - 1, -(2**63)
    check(backend, cases, uniform(-99, 99, "f4"), uniform(-9, 9, "f4", 1), large)


def test_integer_intrinsics(backend):
    def signed(number, bits=32):
        return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)

    def byte(number, n):
        return number >> 8 * n & 255

    cases = {
        "__popc(x)": lambda x, y: x.bit_count(),
        "__clzll(x)": lambda x, y: 64 - x.bit_length(),
        "__ffs(x)": lambda x, y: (x & -x).bit_length(),
        "__brev(x)": lambda x, y: int(f"{x:032b}"[::-1], 2),
        "__umulhi(x, y)": lambda x, y: x * y >> 32,
        "__mulhi(x, y)": lambda x, y: signed(x) * signed(y) >> 32,
        "__mul24(x, y)": lambda x, y: signed(signed(x, 24) * signed(y, 24)),
        "__umul24(x, y)": lambda x, y: x % 2**24 * (y % 2**24) % 2**32,
        "__rhadd(x, y)": lambda x, y: signed(x) + signed(y) + 1 >> 1,
        "__uhadd(x, y)": lambda x, y: x + y >> 1,
        "__sad(x, y, 1)": lambda x, y: (abs(signed(x) - signed(y)) + 1) % 2**32,
        "__funnelshift_l(x, y, y)": lambda x, y: (y << 32 | x) << y % 32 >> 32 & 2**32 - 1,
        "__funnelshift_rc(x, y, y % 64)": lambda x, y: (y << 32 | x) >> min(y % 64, 32) & 2**32 - 1,
        "__byte_perm(x, y, y)": lambda x, y: sum(
            byte(y << 32 | x, y >> 4 * n & 7) << 8 * n for n in range(4)
        ),
        "__dp4a(x, y, 1u)": lambda x, y: 1 + sum(byte(x, n) * byte(y, n) for n in range(4)),
        "__dp4a(int(x), int(y), 0)": lambda x, y: sum(
            signed(byte(x, n), 8) * signed(byte(y, n), 8) for n in range(4)
        ),
        "__double2hiint(__hiloint2double(x >> 2, y))": lambda x, y: x >> 2,
        "min(int(x), y)": min,
        "max(int(x), int(y))": lambda x, y: max(signed(x), signed(y)),
        "abs(int(x))": lambda x, y: abs(signed(x)),
    }
    x, y = np.random.default_rng(0).integers(0, 2**32, (2, COUNT), np.uint32)
    check(backend, {text: each(meaning) for text, meaning in cases.items()}, x, y, result="int64")


@pytest.mark.parametrize(("dtype", "name"), [("f2", "half"), (BF16, "bfloat16")])
def test_halves_and_their_pairs(backend, dtype, name):
    def in_half(function):
        return lambda x, y: function(x.astype("f8"), y.astype("f8")).astype(dtype)

    pair, swapped = f"__halves2{name}2(x, y)", f"__lowhigh2highlow(__halves2{name}2(x, y))"
    exact = {
        "x + y": np.add,
        "__hsub(x, y)": np.subtract,
        "__hmul_rn(x, y)": np.multiply,
        "__hfma(x, y, x)": lambda x, y: x * y + x,
        "__hfma_relu(x, y, x)": lambda x, y: np.maximum(x * y + x, 0),
        "__hadd_sat(x, y)": lambda x, y: np.nan_to_num(np.clip(x + y, 0, 1)),
        "__hmax(x, y)": np.fmax,
        "__hmin_nan(x, y)": np.minimum,
        "__hne(x, y)": lambda x, y: (x < y) | (x > y),
        "__hgeu(x, y)": lambda x, y: ~(x < y),
        "hfloor(__hneg(y))": lambda x, y: np.floor(-y),
        f"__high2float({pair} - {swapped})": lambda x, y: y - x,
        f"__low2{name}(__hfma2({pair}, {swapped}, {pair}))": lambda x, y: x * y + x,
        f"__{name}22float2(__hlt2({pair}, {swapped})).y": lambda x, y: y < x,
        f"__shfl_xor_sync(~0u, {pair}, 1).y": lambda x, y: y.reshape(-1, 2)[:, ::-1].ravel(),
        f"__ushort_as_{name}(__{name}_as_ushort(x) ^ 0x8000)": lambda x, y: -x,
    }
    close = {
        "__hdiv(x, y)": np.divide,
        "hexp(y)": lambda x, y: np.exp(y),
        f"h2rcp({pair}).x": lambda x, y: 1 / x,
    }
    x, y = uniform(-2, 2, dtype), uniform(-2, 2, dtype, 1)
    y[0] = np.nan
    for cases, error in ((exact, 0), (close, 0.01)):
        check(backend, {f"(float)({text})": in_half(f) for text, f in cases.items()}, x, y, rtol=error)


def test_the_standard_library(backend):
    head = """
        #include <cuComplex.h>
        #include <cuda/std/array>
        #include <cuda/std/limits>
        #include <cuda/std/type_traits>
        #include <cuda/std/utility>
        namespace lib = cuda::std;
    """
    cases = {
        "lib::numeric_limits<float>::lowest()": lambda x, y: np.finfo("f4").min,
        "lib::numeric_limits<short>::min()": lambda x, y: -(2**15),
        "lib::numeric_limits<unsigned char>::max()": lambda x, y: 255,
        "lib::is_same_v<decltype(sqrt(x)), float> + 2 * lib::is_floating_point<int>::value": lambda x, y: 1,
        "[=]() mutable { lib::swap(x, y); return x; }()": lambda x, y: y,
        "lib::make_pair(x, 2).second * lib::array<float, 2>{x, y}[threadIdx.x % 2]": lambda x, y: (
            2 * np.where(np.arange(COUNT) % 2, y, x)
        ),
        "cuCimagf(cuCdivf(make_cuComplex(x, y), cuConjf(make_cuComplex(y, 1))))": lambda x, y: (
            ((x + 1j * y) / (y - 1j)).imag
        ),
        "[&] { int bits; memcpy(&bits, &x, 4); return bits; }()": lambda x, y: x.view("i4"),
        "[&] { int a[2]; memset(a, 255, sizeof(a)); return a[1]; }()": lambda x, y: -1,
        "__ldg(ys + threadIdx.x) + __ldcg(xs)": lambda x, y: y + x[0],
        "dim3(2, 3).y * dim3(4).z + make_int3(1, 2, 3).z": lambda x, y: 6,
    }
    check(backend, cases, uniform(-2, 2, "f4"), uniform(1, 2, "f4", 1), rtol=1e-5, atol=1e-6, head=head)


def test_warp_functions_and_groups(backend):
    head = """
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        #include <cooperative_groups/scan.h>
        namespace cg = cooperative_groups;
        #define TILE(n) cg::tiled_partition<n>(cg::this_thread_block())
        #define ALIKE cg::labeled_partition(TILE(32), int(threadIdx.x % 3))
        __device__ int rank_in(cg::thread_group g) { g.sync(); return 100 * g.size() + g.thread_rank(); }
        __device__ unsigned lane() { unsigned n; asm volatile("mov.u32 %0, %%laneid;" : "=r"(n)); return n; }
        __device__ int ptx_min(int a) { int n; asm("min.s32 %0, %1, 3;" : "=r"(n) : "r"(a)); return n; }
    """
    t = np.arange(COUNT)

    def over(labels, function):
        """What each thread makes of the values of the threads with its label, and of its rank among them."""
        return lambda x: [function(x[labels == labels[n]], (labels[:n] == labels[n]).sum()) for n in t]

    def bits(flags):
        return sum(int(flag) << n for n, flag in enumerate(flags))

    alike = t // 32 * 3 + t % 3
    cases = {
        "__shfl_sync(~0u, x, 11, 8)": over(t // 8, lambda xs, n: xs[3]),
        "__shfl_down_sync(~0u, x, 3, blockDim.x / 4)": over(
            t // 16, lambda xs, n: xs[n + 3 if n < 13 else n]
        ),
        "__shfl_up_sync(~0u, x, 2, blockDim.x / 8)": over(t // 8, lambda xs, n: xs[n - 2 if n > 1 else n]),
        "__ballot_sync(~0u, x > 0)": over(t // 32, lambda xs, n: bits(xs > 0)),
        "__match_any_sync(~0u, x)": over(t // 32, lambda xs, n: bits(xs == xs[n])),
        "[] { int same; return __match_all_sync(~0u, 1, &same) == ~0u && same; }()": lambda x: 1,
        "__reduce_add_sync(~0u, x)": over(t // 32, lambda xs, n: xs.sum()),
        "__reduce_min_sync(0xFFFFu << (threadIdx.x & 16), x)": over(t // 16, lambda xs, n: xs.min()),
        "__syncthreads_count(x < 0)": lambda x: (x < 0).sum(),
        "__syncthreads_and(x > -9) != 0": lambda x: (x > -9).all(),
        "TILE(8).ballot(x & 1)": over(t // 8, lambda xs, n: bits(xs & 1)),
        "TILE(16).meta_group_rank() + 10 * TILE(16).meta_group_size()": lambda x: t // 16 + 40,
        "cg::reduce(TILE(32), x, cg::greater<int>())": over(t // 32, lambda xs, n: xs.max()),
        "cg::reduce(TILE(4), x, cg::plus<int>())": over(t // 4, lambda xs, n: xs.sum()),
        "cg::inclusive_scan(TILE(16), x)": over(t // 16, lambda xs, n: xs[: n + 1].sum()),
        "cg::exclusive_scan(TILE(32), x)": over(t // 32, lambda xs, n: xs[:n].sum()),
        "ALIKE.shfl(x, 4)": over(alike, lambda xs, n: xs[4]),
        "ALIKE.ballot(x > 0)": over(alike, lambda xs, n: bits(xs > 0)),
        "cg::reduce(ALIKE, x, cg::plus<int>())": over(alike, lambda xs, n: xs.sum()),
        "rank_in(cg::this_thread_block())": lambda x: 6400 + t,
        "rank_in(cg::tiled_partition(cg::this_thread_block(), 4))": lambda x: 400 + t % 4,
        "cg::this_grid().thread_rank()": lambda x: t,
        "(int)lane() + 100 * ptx_min(x)": lambda x: t % 32 + 100 * np.minimum(x, 3),
    }
    check(
        backend, cases, np.random.default_rng(0).integers(-9, 9, COUNT, np.int32), result="int64", head=head
    )


def test_atomics(backend):
    kernels = pg.cpp("""
        #include <cuda/atomic>
        #include <cuda_fp16.h>
        __device__ void float_max(float* at, float x) {
            int old = __float_as_int(x), assumed;
            do {
                assumed = old;
                old = atomicCAS((int*)at, assumed, __float_as_int(fmaxf(x, __int_as_float(assumed))));
            } while (old != assumed);
        }
        __global__ void k(unsigned* words, float* floats, half2* halves, long long* longs) {
            unsigned t = threadIdx.x;
            atomicInc(words, 9); atomicDec_block(words + 1, 9);
            atomicSub_system(words + 2, t); atomicXor(words + 3, t * t);
            cuda::atomic_ref<unsigned, cuda::thread_scope_device> largest(words[4]);
            largest.fetch_max(t, cuda::memory_order_relaxed);
            cuda::atomic_ref<unsigned>{words[5]} += 2;
            atomicAdd(floats, 0.5f); float_max(floats + 1, t);
            atomicAdd((float2*)floats + 1, make_float2(1, t));
            atomicAdd(halves, __floats2half2_rn(1, 2)); atomicMin(longs, -(long long)t << 33);
        }""")
    arrays = np.zeros(6, "u4"), np.zeros(4, "f4"), np.zeros(2, "f2"), np.zeros(1, "i8")
    run(kernels.k[1, 64], *arrays)
    squares = np.bitwise_xor.reduce(np.arange(64) ** 2)
    expected = [4, 6, 2**32 - 2016, squares, 63, 128], [32, 63, 64, 2016], [64, 128], [-63 << 33]
    assert tuple(array.tolist() for array in arrays) == expected


@pytest.mark.parametrize(
    ("shape", "operand", "dtype", "total", "layouts"),
    [
        ((16, 16, 16), "half", "f2", "f4", "row col row"),
        ((16, 16, 16), "half", "f2", "f2", "col row col"),
        ((32, 8, 16), "half", "f2", "f4", "row row col"),
        ((16, 16, 16), "half", "f2", "f4", "row row row shared"),
        ((8, 32, 16), "__nv_bfloat16", BF16, "f4", "col col row shared"),
        ((32, 8, 16), "half", "f2", "f4", "col col row shared"),
        ((8, 32, 16), "__nv_bfloat16", BF16, "f4", "row col row"),
        ((8, 32, 16), "signed char", "i1", "i4", "col row col"),
        ((16, 16, 16), "unsigned char", "u1", "i4", "row col row"),
        ((32, 8, 16), "signed char", "i1", "i4", "row row row"),
        ((16, 16, 8), "precision::tf32", "f4", "f4", "row col row"),
        ((8, 8, 4), "double", "f8", "f8", "row row row"),
    ],
)
def test_wmma(backend, shape, operand, dtype, total, layouts):
    is_staged = "shared" in layouts
    (m, n, k), orders, sums = shape, layouts.split()[:3], C_TYPES[np.dtype(total).name]
    element = "float" if "tf32" in operand else operand
    kernels = pg.cpp(f"""
        #include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void k({sums}* c, const {element}* a, const {element}* b) {{
            fragment<matrix_a, {m}, {n}, {k}, {operand}, {orders[0]}_major> left;
            fragment<matrix_b, {m}, {n}, {k}, {operand}, {orders[1]}_major> right;
            fragment<accumulator, {m}, {n}, {k}, {sums}> product, old;
            fill_fragment(product, 1);
            if constexpr ({str(is_staged).lower()}) {{
                __shared__ __align__(32) {element} tiles[2][32][48];
                for (int row = 0; row < 32; ++row) {{
                    tiles[0][row][threadIdx.x] = a[32 * row + threadIdx.x];
                    tiles[1][row][16 + threadIdx.x] = b[32 * row + threadIdx.x];
                }}
                load_matrix_sync(left, &tiles[0][0][0], 48);
                load_matrix_sync(right, &tiles[1][0][16], 48);
            }} else {{
                load_matrix_sync(left, a, 32);
                load_matrix_sync(right, b, 32);
            }}
            load_matrix_sync(old, c, 32, mem_{orders[2]}_major);
            mma_sync(product, left, right, product);
            for (int i = 0; i < product.num_elements; ++i) old.x[i] = product.x[i] - old.x[i];
            store_matrix_sync(c, old, 32, mem_{orders[2]}_major);
        }}""")
    arrays = [
        np.random.default_rng(seed).integers(0, 5, (32, 32)).astype(t)
        for seed, t in enumerate((dtype, dtype, total))
    ]
    a, b, c = (array if order == "row" else array.T for array, order in zip(arrays, orders, strict=True))
    expected = c.astype("f8")
    expected[:m, :n] = a[:m, :k].astype("f8") @ b[:k, :n].astype("f8") + 1 - expected[:m, :n]
    run(kernels.k[1, 32], arrays[2], *arrays[:2], targets=("sm_80",))
    np.testing.assert_array_equal(c, expected)


def test_printf_has_the_formats_of_c(backend, capsys):
    kernels = pg.cpp(r"""
        __global__ void k(int n, float x) {
            printf("%d %u %#x %05lld %zu|", n, n, -n, (long long)n, sizeof(x));
            printf("%c%-4s %*d %.2f %e %g 100%%\n", 'a' - n, "is", 3, 7, x, x, x);
        }""")
    kernels.k[1, 2](-2, 1.5)
    assert capsys.readouterr().out == 2 * "-2 4294967294 0x2 -0002 4|cis     7 1.50 1.500000e+00 1.5 100%\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('printf("%d", 1.5f)', "does not suit"),
        ('printf("%d %d", 1)', "no value for %d"),
        ('printf("5%")', "no format"),
    ],
)
def test_a_format_must_suit_its_values(call, message):
    with pytest.raises(pg.CompileError, match=message):
        pg.cpp(f"__global__ void k() {{ {call}; }}").k[1, 1]()


def test_assert_names_its_condition(backend):
    with pytest.raises(pg.KernelFault, match=re.escape("assertion failed: threadIdx.x < n")):
        pg.cpp("__global__ void k(int n) { assert(threadIdx.x < n); }").k[1, 4](3)


@pytest.mark.parametrize(
    ("header", "statement", "named"),
    [
        ("cuda_runtime.h", "*x = tex1Dfetch<int>(*x, 0)", "textures"),
        ("cuda_runtime.h", "*x = __vavgu4(*x, 1)", "SIMD"),
        ("cuda_runtime.h", "*x = *(int*)malloc(4)", "malloc"),
        ("cuda_runtime.h", 'asm volatile("cp.async.wait_all;")', "cp.async.wait_all"),
    ],
)
def test_what_the_headers_lack_is_named(header, statement, named):
    with pg.use("sim"), pytest.raises(pg.KernelError, match=named):
        pg.cpp(f"#include <{header}>\n__global__ void k(int* x) {{ {statement}; }}").k[1, 1](
            np.zeros(1, "i4")
        )


def test_a_cache_hint_reaches_only_its_own_access(backend):
    kernel = pg.cpp("""
        __global__ void k(float* out, const float* x, const short* y) {
            __stcs(out + threadIdx.x, __ldcs(x + threadIdx.x) + __ldca(y) + x[0]);
        }""").k[1, 4]
    arrays = np.zeros(4, "f4"), np.arange(1, 5, dtype="f4"), np.array([-3], "i2")
    run(kernel, *arrays)
    assert arrays[0].tolist() == [-1, 0, 1, 2]
    hints = re.findall(r"pg::((?:load|store)_\w\w)\(", kernel._plan(arrays, {})[0].build.cuda.kernel)
    assert hints == ["load_cs", "load_ca", "store_cs"]
