"""Rounding, to whole numbers and to decimal digits. Python, NumPy and CUDA each have their own `round`."""

from __future__ import annotations

import math
from collections.abc import Callable

from playground.frontend.core.builder import Builder
from playground.ir.types import f32, f64, i64
from playground.ir.values import Operand, Value

from .arithmetic import MOST_LITERAL_BITS, operate, to_int
from .table import builtin, constant_integer

# From here on, every f64 is a whole number.
_WHOLE_FROM = 2.0**52
_LARGEST_POWER_IN_64_BITS = 18


def _to_whole(op: str) -> Callable[..., Operand]:
    def rounded(b: Builder, x: Operand) -> Operand:
        if isinstance(x, Value):
            return operate(b, op, x) if x.dtype.is_float else to_int(b, x)
        # As in Python, a rounded literal is an integer, so it can be a size.
        whole = operate(b, op, x) if isinstance(x, float) else x
        return int(whole) if isinstance(whole, float) and math.isfinite(whole) else whole

    return rounded


for _op, _way in {
    "floor": "down",
    "ceil": "up",
    "trunc": "towards zero",
    "rint": "to the nearest whole number, with ties going to the even one",
}.items():
    builtin(_op, doc=f"Rounds {_way}, and keeps the dtype.")(_to_whole(_op))


def _power_of_ten(b: Builder, digits: Operand) -> Value:
    """10 ** abs(digits) as an f64, which is exact up to 10 ** 22."""
    if (known := constant_integer(digits)) is not None:
        return b.cast(10.0 ** abs(known) if abs(known) <= 308 else math.inf, f64)
    if not b.value(digits).dtype.is_integer:
        raise b.error("a number of digits is an integer", "Convert it with int().")
    count = b.apply("abs", b.cast(digits, i64))
    first = b.apply("min", count, _LARGEST_POWER_IN_64_BITS)
    rest = b.apply("min", b.apply("sub", count, first), _LARGEST_POWER_IN_64_BITS)
    return b.apply("mul", *(b.cast(b.apply("pow", 10, part), f64) for part in (first, rest)))


def round_to_digits(b: Builder, x: Value, digits: Operand, *, exact_ties: bool = False) -> Value:
    """Scales, rounds and scales back, all in the dtype of `x`. If that overflows, x has no such digits."""
    power = b.cast(_power_of_ten(b, digits), x.dtype)

    def after_the_point() -> Value:
        scaled = b.apply("mul", x, power)
        whole = b.apply("rint", scaled)
        if exact_ties:
            # The product was rounded, perhaps onto a tie. An fma tells which side the true one lies on.
            side = b.select(b.apply("gt", scaled, whole), b.cast(1, x.dtype), -1)
            past = b.apply("fma", x, power, b.apply("neg", b.apply("fma", side, 0.5, whole)))
            whole = b.select(b.apply("gt", b.apply("mul", past, side), 0), b.apply("add", whole, side), whole)
        return b.select(b.apply("lt", b.apply("abs", scaled), _WHOLE_FROM), b.apply("div", whole, power), x)

    def before_the_point() -> Value:
        whole = b.apply("rint", b.apply("div", x, power))
        rounded = b.select(b.apply("eq", whole, 0), whole, b.apply("mul", whole, power))
        return b.select(b.apply("isfinite", x), rounded, x)

    if (known := constant_integer(digits)) is not None:
        return after_the_point() if known >= 0 else before_the_point()
    return b.select(b.apply("ge", digits, 0), after_the_point(), before_the_point())


def _round_integer(b: Builder, x: Value, digits: Operand) -> Value:
    """To a multiple of a power of ten, with ties going to the even one."""
    if not b.value(digits).dtype.is_integer:
        raise b.error("a number of digits is an integer", "Convert it with int().")
    count = b.apply("min", b.apply("max", b.apply("neg", b.cast(digits, i64)), 0), _LARGEST_POWER_IN_64_BITS)
    if count.constant == 0:
        return x
    unit = b.apply("pow", 10, count)
    quotient, rest = b.apply("floor_div", x, unit), b.apply("floor_mod", x, unit)
    goes_up = b.apply("gt", b.apply("add", b.apply("mul", rest, 2), b.apply("and", quotient, 1)), unit)
    rounded = b.apply("mul", b.apply("add", quotient, goes_up), unit)
    return rounded if x.type.weak else b.cast(rounded, x.dtype)


@builtin("round")
def _round(b: Builder, x: Operand, ndigits: Operand | None = None) -> Operand:
    if ndigits is None:
        return to_int(b, _to_whole("rint")(b, x))
    if not isinstance(x, Value) and (known := constant_integer(ndigits)) is not None:
        try:
            # Python would first raise 10 to that power.
            return round(x, max(known, -MOST_LITERAL_BITS))
        except OverflowError:
            raise b.error("this constant is too large") from None
    value = b.value(x)
    if not value.dtype.is_float:
        return _round_integer(b, value, ndigits)
    return b.cast(round_to_digits(b, b.cast(x, f64), ndigits, exact_ties=True), value.dtype)


@builtin("numpy.round", "numpy.around")
def _numpy_round(b: Builder, x: Value, decimals: Operand = 0) -> Value:
    if not x.dtype.is_float:
        return _round_integer(b, x, decimals)
    if constant_integer(decimals) == 0:
        return b.apply("rint", x)
    x = b.cast(x, f32) if x.dtype.is_fp8 else x
    return b.cast(round_to_digits(b, b.cast(x, f32) if x.dtype.is_half else x, decimals), x.dtype)


def round_half_away(b: Builder, x: Value) -> Value:
    """C's `round`, whose ties go away from zero."""
    whole = b.apply("trunc", x)
    goes_away = b.apply("ge", b.apply("abs", b.apply("sub", x, whole)), 0.5)
    return b.select(goes_away, b.apply("add", whole, b.apply("copysign", 1.0, x)), whole)
