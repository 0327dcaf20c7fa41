"""The language's arithmetic on one Python number at a time, written from its description.

Nothing here comes from the compiler or from NumPy. Python itself runs the kernel's control flow.
"""

import math
import operator
import struct

INTEGERS = [f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64)]
FLOATS = ["f16", "bf16", "f32", "f64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]


def width(dtype):
    return 1 if dtype == "bool" else int(dtype.lstrip("iubf"))


def limits(dtype):
    half = 1 << width(dtype) - 1
    return (-half, half - 1) if dtype[0] == "i" else (0, 2 * half - 1)


def _nearest(number, dropped_bits):
    """Rounds an integer to a multiple of a power of two, with ties to even."""
    if dropped_bits <= 0:
        return number
    return (
        (number + (1 << dropped_bits - 1) - 1 + (number >> dropped_bits & 1)) >> dropped_bits << dropped_bits
    )


def _rounded(number, dtype):
    if dtype == "f64":
        return float(number)
    if isinstance(number, int):
        number = float(_nearest(number, number.bit_length() - 24))
    if dtype == "bf16" and math.isfinite(number := _rounded(number, "f32")):
        (bits,) = struct.unpack("<I", struct.pack("<f", number))
        return struct.unpack("<f", struct.pack("<I", _nearest(bits, 16)))[0]
    code = "<e" if dtype == "f16" else "<f"
    try:
        return struct.unpack(code, struct.pack(code, number))[0]
    except OverflowError:
        return math.copysign(math.inf, number)


def convert(number, dtype):
    if dtype == "weak":
        return float(number)
    if dtype == "bool":
        return int(number != 0)
    if dtype in FLOATS:
        return _rounded(number, dtype)
    lowest, highest = limits(dtype)
    if isinstance(number, float):
        return 0 if math.isnan(number) else int(min(max(number, lowest), highest))
    return (number - lowest) % (1 << width(dtype)) + lowest


def _widened(dtype):
    return "i32" if dtype in ("bool", *INTEGERS) and width(dtype) < 32 else dtype


def _literal_type(literal, other):
    if isinstance(literal, float):
        return other if other in FLOATS and math.isfinite(_rounded(literal, other)) else "f32"
    options = [other] * (other in INTEGERS) + ["i32"] * (other != "u32") + ["i64"]
    return next(dtype for dtype in options if limits(dtype)[0] <= literal <= limits(dtype)[1])


def _is_weak(x):
    """A float that is made only of integers and literals."""
    return getattr(x, "weak", False) or isinstance(x, float)


def _is_stated_float(x):
    return isinstance(x, Scalar) and x.dtype in FLOATS and not x.weak


def _common(a, b):
    """The type in which two operands meet. At most one is a literal."""
    if any(map(_is_weak, (a, b))) and not any(map(_is_stated_float, (a, b))):
        return "weak"
    known = [_widened(x.dtype) for x in (a, b) if isinstance(x, Scalar) and not x.weak]
    known += [_literal_type(x, known[0]) for x in (a, b) if not isinstance(x, Scalar)]
    if set(known) == {"f16", "bf16"}:
        return "f32"
    return max(known, key=lambda dtype: (dtype in FLOATS, width(dtype), dtype[0] == "u"))


def _plain(x):
    return x.number if isinstance(x, Scalar) else x


def _compute(function, dtype, *operands):
    return Scalar(function(*(convert(_plain(x), dtype) for x in operands)), dtype)


def _divide(a, b):
    if b != 0:
        return a / b
    return math.nan if a == 0 or math.isnan(a) else math.copysign(math.inf, a) * math.copysign(1, b)


def _true_divide(a, b):
    dtype = _common(a, b)
    if dtype in INTEGERS:
        is_long = any(isinstance(x, Scalar) and width(x.dtype) == 64 for x in (a, b))
        dtype = "f64" if is_long else "weak"
    return _compute(_divide, dtype, a, b)


def _promoting(function):
    return lambda a, b: _compute(function, _common(a, b), a, b)


def _shift(function):
    def shift(a, b):
        dtype = _common(a, b)
        if isinstance(a, Scalar) and width(_widened(a.dtype)) == width(dtype):
            dtype = _widened(a.dtype)
        return _compute(lambda x, count: function(x, count if 0 <= count < 64 else 64), dtype, a, b)

    return shift


def _comparison(function):
    def compare(a, b):
        dtype = _common(a, b)
        # Integers compare by value, whatever their signs.
        return Scalar(
            function(*(convert(_plain(x), dtype) if dtype not in INTEGERS else _plain(x) for x in (a, b))),
            "bool",
        )

    return compare


def _extreme(choose):
    """A NaN is ignored, and -0.0 is below 0.0."""
    return _promoting(
        lambda a, b: b if a != a else a if b != b else choose(a, b, key=lambda x: (x, math.copysign(1, x)))
    )


class Scalar:
    def __init__(self, number, dtype):
        self.number, self.dtype, self.weak = convert(_plain(number), dtype), dtype, dtype == "weak"

    def __bool__(self):
        return self.number != 0

    def __neg__(self):
        return Scalar(-self.number, _widened(self.dtype))

    def __abs__(self):
        return Scalar(abs(self.number), _widened(self.dtype))

    def __invert__(self):
        return Scalar(~self.number, _widened(self.dtype))


for _name, _function in {
    **{
        name: _promoting(getattr(operator, f"__{name}__"))
        for name in ["add", "sub", "mul", "and", "or", "xor", "pow"]
    },
    "truediv": _true_divide,
    "floordiv": _promoting(lambda a, b: a // b if b else _divide(a, b)),
    "mod": _promoting(lambda a, b: a % b if b else math.nan),
    "lshift": _shift(operator.lshift),
    "rshift": _shift(operator.rshift),
}.items():
    setattr(Scalar, f"__{_name}__", _function)
    setattr(Scalar, f"__r{_name}__", lambda b, a, function=_function: function(a, b))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Scalar, f"__{_name}__", _comparison(getattr(operator, _name)))


def _math(function, beyond=lambda x: math.nan):
    """`beyond` answers where Python raises."""

    def apply(x):
        try:
            return Scalar(math.copysign(result := function(x.number), result or x.number), x.dtype)
        except (ValueError, OverflowError):
            return Scalar(beyond(x.number), x.dtype)

    return apply


def _bits(x):
    return format(x.number % (1 << width(x.dtype)), f"0{width(x.dtype)}b")


BUILT_INS = {
    **{dtype: lambda x, dtype=dtype: Scalar(x, dtype) for dtype in DTYPES},
    "range": lambda *bounds: (Scalar(n, "i64") for n in range(*map(_plain, bounds))),
    "min": _extreme(min),
    "max": _extreme(max),
    "isnan": lambda x: Scalar(math.isnan(x.number), "bool"),
    "popc": lambda x: Scalar(_bits(x).count("1"), "i32"),
    "clz": lambda x: Scalar((_bits(x) + "1").index("1"), "i32"),
    "ffs": lambda x: Scalar(_bits(x)[::-1].find("1") + 1, "i32"),
    "brev": lambda x: Scalar(int(_bits(x)[::-1], 2), x.dtype),
    **{name: _math(getattr(math, name), lambda x: x) for name in ("floor", "ceil", "trunc")},
    **{name: _math(getattr(math, name)) for name in ("sqrt", "sin", "cos", "tanh", "atan")},
    "exp": _math(math.exp, lambda x: math.inf),
    "log": _math(math.log, lambda x: -math.inf if x == 0 else math.nan),
}


class Array:
    def __init__(self, numbers, dtype):
        self.numbers, self.dtype = list(numbers), dtype

    def __getitem__(self, index):
        return Scalar(self.numbers[index.number], self.dtype)

    def __setitem__(self, index, value):
        self.numbers[index.number] = convert(_plain(value), self.dtype)


def evaluate(source, arrays, threads):
    """Runs the function `program` for each thread in turn, changing the arrays."""
    names = dict(BUILT_INS)
    exec(source, names)
    for thread in range(threads):
        names["grid"] = lambda ndim, thread=thread: Scalar(thread, "i64")
        names["program"](**arrays)
