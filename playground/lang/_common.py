"""Built-ins of both tracks. On tiles, math works element by element."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

from ._types import Value, kernel_only


def _unary(name: str, meaning: str) -> Callable[[Value], Value]:
    def function(x: Value) -> Value:
        kernel_only()

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return function


def _binary(name: str, meaning: str) -> Callable[[Value, Value], Value]:
    def function(x: Value, y: Value) -> Value:
        kernel_only()

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return function


exp = _unary("exp", "e to the power x.")
exp2 = _unary("exp2", "2 to the power x.")
expm1 = _unary("expm1", "exp(x) - 1, accurate near zero.")
log = _unary("log", "The natural logarithm.")
log2 = _unary("log2", "The logarithm to base 2.")
log10 = _unary("log10", "The logarithm to base 10.")
log1p = _unary("log1p", "log(1 + x), accurate near zero.")
sqrt = _unary("sqrt", "The square root.")
rsqrt = _unary("rsqrt", "1 / sqrt(x).")
cbrt = _unary("cbrt", "The cube root.")
sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tan = _unary("tan", "The tangent.")
asin = _unary("asin", "The inverse sine.")
acos = _unary("acos", "The inverse cosine.")
atan = _unary("atan", "The inverse tangent.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
asinh = _unary("asinh", "The inverse of sinh.")
acosh = _unary("acosh", "The inverse of cosh.")
atanh = _unary("atanh", "The inverse of tanh.")
erf = _unary("erf", "The error function.")
erfc = _unary("erfc", "1 - erf(x).")
gamma = _unary("gamma", "The gamma function.")
lgamma = _unary("lgamma", "log(abs(gamma(x))).")
floor = _unary("floor", "Rounds down, keeping the dtype.")
ceil = _unary("ceil", "Rounds up, keeping the dtype.")
trunc = _unary("trunc", "Rounds towards zero, keeping the dtype.")
rint = _unary("rint", "Rounds to the nearest whole number, ties to even, keeping the dtype.")
isnan = _unary("isnan", "Whether x is NaN.")
isinf = _unary("isinf", "Whether x is infinite.")
isfinite = _unary("isfinite", "Whether x is neither infinite nor NaN.")
degrees = _unary("degrees", "Radians to degrees.")
radians = _unary("radians", "Degrees to radians.")
popc = _unary("popc", "The number of bits that are set.")
clz = _unary("clz", "The number of zero bits above the highest set one.")
ffs = _unary("ffs", "The position of the lowest set bit, counting from 1; 0 if there is none.")
brev = _unary("brev", "The bits in reverse order.")
atan2 = _binary("atan2", "The angle of the point whose ordinate is x and abscissa y.")
hypot = _binary("hypot", "sqrt(x * x + y * y).")
copysign = _binary("copysign", "x with the sign of y.")
fmod = _binary("fmod", "The remainder with the sign of x, as in C.")
minimum = _binary("minimum", "The smaller, ignoring a NaN.")
maximum = _binary("maximum", "The larger, ignoring a NaN.")
mulhi = _binary("mulhi", "The high half of the product of two integers.")
cdiv = _binary("cdiv", "Integer division that rounds up.")


def fma(x: Value, y: Value, z: Value) -> Value:
    """x * y + z, rounded once."""
    kernel_only()


def clip(x: Value, low: Value, high: Value) -> Value:
    """x, limited to the range from low to high."""
    kernel_only()


def where(cond: Value, x: Value, y: Value) -> Value:
    """x where cond holds, and y elsewhere. Both are computed."""
    kernel_only()


def astype(x: Value, dtype: Any) -> Value:
    """Converts. Integers wrap; a float saturates on its way to an integer, and NaN gives 0."""
    kernel_only()


def bitcast(x: Value, dtype: Any) -> Value:
    """The same bits as another dtype of the same width."""
    kernel_only()


def unsafe() -> AbstractContextManager[None]:
    """`with unsafe():` lifts the proof of race freedom for the accesses inside. Bounds checks stay."""
    kernel_only()


def static_iter(sequence: Iterable[Any]) -> tuple[Any, ...]:
    """Unrolls a loop over a constant range, so that its variable is a constant."""
    kernel_only()


def static_assert(condition: bool, message: str = "") -> None:
    """A CompileError unless the constant condition holds."""
    kernel_only()


def printf(format: str, *values: Value) -> None:
    """Prints one line, formatted as in C. `print` and f-strings work too."""
    kernel_only()
