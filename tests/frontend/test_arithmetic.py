"""Operators, math functions and conversions, for every dtype, against NumPy and Python."""

import math
import operator

import ml_dtypes
import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg
from support import run, simt, tile

BF16 = ml_dtypes.bfloat16
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
FLOATS = ["f2", BF16, "f4", "f8"]
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 2e-6, "float64": 1e-14}


def dtype_name(dtype):
    return np.dtype(dtype).name


def evaluate(track, expressions, dtypes, **inputs):
    """Computes each expression over equally long arrays, in one kernel. `dtypes` may be one for all."""
    (size,) = {len(array) for array in inputs.values()}
    dtypes = dtypes if isinstance(dtypes, list) else [dtypes] * len(expressions)
    outputs = {f"out{n}": np.zeros(size, dtype) for n, dtype in enumerate(dtypes)}
    role = "Partition" if track == "tile" else "Disjoint"
    parameters = ", ".join([f"{name}: {role}" for name in outputs] + [f"all_{name}" for name in inputs])
    if track == "tile":
        body = [f"{name} = load_tile_like(all_{name}, out0)" for name in inputs]
        body += [f"{name}.store({text})" for name, text in zip(outputs, expressions, strict=True)]
        kernel = tile("\n ".join([f"def k({parameters}):", *body]))
        run(kernel, *(pg.partition(out, 64) for out in outputs.values()), *inputs.values())
    else:
        body = [
            "i = index_1d()",
            "if i >= out0.size: return",
            *(f"{name} = all_{name}[i]" for name in inputs),
        ]
        body += [f"{name}[i] = {text}" for name, text in zip(outputs, expressions, strict=True)]
        kernel = simt("\n ".join([f"def k({parameters}):", *body]))
        run(kernel.forall(size), *outputs.values(), *inputs.values())
    return list(outputs.values())


def all_pairs(values, dtype):
    return (grid.ravel() for grid in np.meshgrid(*[np.array(values, dtype)] * 2))


def edge_integers(dtype):
    info = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 31, 32, 64, 100, -1, -2, -7, info.max, info.max - 1, info.min, info.min + 1]
    return [value for value in values if info.min <= value <= info.max]


def wrapped(number, dtype):
    info = np.iinfo(dtype)
    return (int(number) - info.min) % 2**info.bits + info.min


def integer_meanings(bits):
    mask = 2**bits - 1
    return {
        "a + b": operator.add,
        "a - b": operator.sub,
        "a * b": operator.mul,
        "a // (b | 1)": lambda a, b: a // (b | 1),
        "a % (b | 1)": lambda a, b: a % (b | 1),
        "a // 4 + a % 8": lambda a, b: a // 4 + a % 8,
        "cdiv(a, 3)": lambda a, b: -(-a // 3),
        "fmod(a, 5)": lambda a, b: -(-a % 5) if a < 0 else a % 5,
        "(a & b) + (a | b) * (a ^ ~b)": lambda a, b: (a & b) + (a | b) * (a ^ ~b),
        "-a + abs(b)": lambda a, b: -a + abs(b),
        "a << b": lambda a, b: a << b if 0 <= b < bits else 0,
        "a >> b": lambda a, b: a >> (b if 0 <= b < bits else bits),
        "a ** 3 + a ** (b & 7)": lambda a, b: a**3 + a ** (b & 7),
        "min(a, b) - 2 * max(a, b)": lambda a, b: min(a, b) - 2 * max(a, b),
        "(a < b) + 2 * (a <= b) + 4 * (a == b)": lambda a, b: (a < b) + 2 * (a <= b) + 4 * (a == b),
        "(a > b) + 2 * (a >= b) + 4 * (a != b)": lambda a, b: (a > b) + 2 * (a >= b) + 4 * (a != b),
        "mulhi(a, b)": lambda a, b: a * b >> bits,
        "popc(a)": lambda a, b: (a & mask).bit_count(),
        "clz(a)": lambda a, b: bits - (a & mask).bit_length(),
        "ffs(a)": lambda a, b: (a & -a).bit_length(),
        "brev(a)": lambda a, b: int(f"{a & mask:0{bits}b}"[::-1], 2),
    }


@pytest.mark.parametrize(
    ("track", "dtype"), [*(("tile", d) for d in INTEGERS), ("simt", "i4"), ("simt", "u8")]
)
def test_integers_wrap_and_floor(backend, track, dtype):
    a, b = all_pairs(edge_integers(dtype), dtype)
    meanings = integer_meanings(np.iinfo(dtype).bits)
    results = evaluate(track, list(meanings), dtype, a=a, b=b)
    for (text, meaning), result in zip(meanings.items(), results, strict=True):
        assert result.tolist() == [wrapped(n, dtype) for n in map(meaning, a.tolist(), b.tolist())], text


def test_narrow_integers_widen_only_in_simt_code(backend):
    a = np.array([200, 255, 3], "u1")
    assert evaluate("simt", ["a + a", "-a"], "i8", a=a)[0].tolist() == [400, 510, 6]
    assert evaluate("tile", ["a + a"], "i8", a=a)[0].tolist() == [144, 254, 6]


def test_signed_and_unsigned_compare_by_value(backend):
    a, b = np.array([-1, 5, -7], "i4"), np.array([2**32 - 1, 5, 0], "u4")
    results = evaluate("simt", ["a < b", "a == b", "b > a", "b >= -1"], bool, a=a, b=b)
    np.testing.assert_array_equal(results, [[1, 0, 1], [0, 1, 0], [1, 0, 1], [1, 1, 1]])


def test_booleans(backend):
    a, b = all_pairs([False, True], bool)
    texts = ["a & b", "a | b", "a ^ b", "~a", "not a", "a and b", "a or b", "a + b", "a < b", "max(a, b)"]
    expected = [a & b, a | b, a ^ b, ~a, ~a, a & b, a | b, a.astype(int) + b, a < b, a | b]
    np.testing.assert_array_equal(evaluate("simt", texts, "i4", a=a, b=b), expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_float_operators_are_exact(backend, dtype):
    a, b = all_pairs(
        [0.0, -0.0, 1.0, -1.0, 0.1, 2.5, -7.5, 1e-5, 1000.0, math.inf, -math.inf, math.nan], dtype
    )
    meanings = {
        **{
            f"a {sign} b": f
            for sign, f in zip("+-*/%", (np.add, np.subtract, np.multiply, np.divide, np.mod), strict=True)
        },
        "a // b": np.floor_divide,
        "fmod(a, b)": np.fmod,
        "min(a, b)": np.fmin,
        "max(a, b)": np.fmax,
        "copysign(a, b)": np.copysign,
        "-abs(a)": lambda a, b: -abs(a),
        "where(a < b, a, b)": lambda a, b: np.where(a < b, a, b),
        "(a >= b) + 2 * (a != b)": lambda a, b: (a >= b) + 2 * (a != b),
        "isnan(a) + 2 * isinf(a)": lambda a, b: np.isnan(a) + 2 * np.isinf(a),
        "isfinite(a)": lambda a, b: np.isfinite(a),
        **{
            f"{name}(a)": lambda a, b, name=name: getattr(np, name)(a)
            for name in ("floor", "ceil", "trunc", "rint")
        },
    }
    wide = "f8" if dtype == "f8" else "f4"
    results = evaluate("simt", list(meanings), dtype, a=a, b=b)
    for (text, meaning), result in zip(meanings.items(), results, strict=True):
        with np.errstate(all="ignore"):
            expected = meaning(a.astype(wide), b.astype(wide)).astype(wide).astype(dtype)
            np.testing.assert_array_equal(result.astype(wide), expected.astype(wide), text)


UNARY = (
    "exp expm1 log log2 log10 log1p sqrt sin cos tan asin acos atan sinh cosh tanh asinh atanh erf erfc gamma"
)
MATH = {
    **{f"math.{name}(a)": lambda a, b, name=name: getattr(math, name)(a) for name in UNARY.split()},
    "exp2(a)": lambda a, b: 2**a,
    "cbrt(b)": lambda a, b: b ** (1 / 3),
    "rsqrt(a)": lambda a, b: a**-0.5,
    "acosh(b)": lambda a, b: math.acosh(b),
    "lgamma(b)": lambda a, b: math.lgamma(b),
    "np.arctan2(a, b)": math.atan2,
    "hypot(a, b)": math.hypot,
    "b ** a": lambda a, b: b**a,
    "b ** 2": lambda a, b: b * b,
    "b ** -1": lambda a, b: 1 / b,
    "fma(a, b, a)": lambda a, b: a * b + a,
    "clip(a, 0.25, 0.5)": lambda a, b: min(max(a, 0.25), 0.5),
    "degrees(a)": lambda a, b: math.degrees(a),
    "radians(b)": lambda a, b: math.radians(b),
    "ldexp(a, 3)": lambda a, b: a * 8,
    "modf(b)[0]": lambda a, b: b % 1,
    "round(b)": lambda a, b: round(b),
}


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
@pytest.mark.parametrize("track", ["simt", "tile"])
def test_math_functions(backend, track, dtype):
    a, b = np.linspace(0.05, 0.95, 19).astype(dtype), np.linspace(3.5, 8, 19).astype(dtype)
    results = evaluate(track, list(MATH), dtype, a=a, b=b)
    for (text, meaning), result in zip(MATH.items(), results, strict=True):
        expected = list(map(meaning, a.astype("f8").tolist(), b.astype("f8").tolist()))
        np.testing.assert_allclose(result.astype("f8"), expected, TOLERANCES[dtype_name(dtype)], err_msg=text)


def test_math_pow_computes_in_floats(backend):
    results = evaluate(
        "simt", ["math.pow(a, 10)", "math.pow(2, -a)", "a ** 10"], "f8", a=np.array([10], "i4")
    )
    np.testing.assert_allclose(results, [[1e10], [2**-10], [10**10 % 2**32]], 1e-6)


def test_math_outside_its_domain_is_not_an_error(backend):
    texts = ["log(a)", "sqrt(a)", "1 / a", "exp(a * -1000)", "min(math.nan, 2) + max(math.nan, 1)"]
    results = evaluate("simt", texts, "f4", a=np.array([0, -1], "f4"))
    np.testing.assert_array_equal(
        results, [[-np.inf, np.nan], [0, np.nan], [np.inf, -1], [1, np.inf], [3, 3]]
    )


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_name)
def test_a_float_saturates_on_its_way_to_an_integer(backend, dtype):
    a = np.array([0, 0.9, -0.9, 2.5, -2.5, 300, -300, 60000, np.inf, -np.inf, np.nan], dtype)
    for target, result in zip(INTEGERS, evaluate("simt", ["a"] * 8, INTEGERS, a=a), strict=True):
        info = np.iinfo(target)
        values = a.astype("f8").tolist()
        assert result.tolist() == [
            0 if math.isnan(x) else int(min(max(x, info.min), info.max)) for x in values
        ]


@pytest.mark.parametrize("dtype", [bool, "i1", "u2", "i4", "u8"])
def test_a_store_converts_to_the_dtype_of_the_array(backend, dtype):
    a = np.array([0, 1] if dtype is bool else edge_integers(dtype), dtype)
    targets = [bool, *INTEGERS, *FLOATS]
    for target, result in zip(targets, evaluate("tile", ["a"] * len(targets), targets, a=a), strict=True):
        with np.errstate(over="ignore"):
            assert result.tobytes() == a.astype("f4" if target is BF16 else target).astype(target).tobytes()


def test_explicit_conversions(backend):
    a = np.array([1.5, -2.75, 1e10], "f4")
    texts = [
        "i32(a)",
        "int(a)",
        "a.astype(i8)",
        "np.float64(a) / 3",
        "bitcast(a, u32)",
        "bool(a)",
        "round(a, 1)",
    ]
    expected = [
        [1, -2, 2**31 - 1],
        [1, -2, 1e10],
        [1, -2, 127],
        a.astype("f8") / 3,
        a.view("u4"),
        [1, 1, 1],
        np.round(a, 1),
    ]
    np.testing.assert_array_equal(evaluate("simt", texts, "f8", a=a), expected)


@pytest.mark.parametrize("expression", ["7 // a[i]", "7 % a[i]", "cdiv(7, a[i])"])
def test_integer_division_by_zero_is_a_fault(backend, expression):
    source = f"""
        def k(c: Disjoint, a):
            i = index_1d()
            c[i] = «{expression}»
    """
    kernel, c = marked_kernel("simt", source)[1, 4], np.zeros(4, "i4")
    with refusal(pg.KernelFault, "division by zero", "thread 2 of block 0", at=source):
        kernel(c, np.array([1, 1, 0, 1], "i4"))
    kernel(c, np.ones(4, "i4"))
    assert c.tolist() == [0 if "%" in expression else 7] * 4
