"""Complex arithmetic and `cmath`, in terms of the real and the imaginary part."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import Complex
from playground.frontend.core.semantics import PLAIN
from playground.ir.types import CompoundDType, Type, complex64, complex128
from playground.ir.values import Operand, Value

from .arithmetic import operate
from .table import LIBRARIES, builtin, constant_integer, define

Scalar = Operand | Complex

_MOST_MULTIPLIED_EXPONENT = 16

for _kind in (complex64, complex128):
    define(_kind.name, _kind, f"A complex number of two {_kind.part}, in SIMT kernels.")
LIBRARIES.update({f"cmath.{name}": getattr(cmath, name) for name in ("pi", "e", "tau", "inf", "nan")})


@dataclass(frozen=True)
class _Real:
    """A float with Python's operators, so that formulas read as formulas. All that it meets has its type."""

    b: Builder
    value: Value

    def __call__(self, op: str, *others: _Real | float) -> _Real:
        operands = [each.value if isinstance(each, _Real) else each for each in (self, *others)]
        return _Real(self.b, self.b.compute(op, self.value.type, operands))

    def __add__(self, other: _Real | float) -> _Real:
        return self("add", other)

    def __sub__(self, other: _Real | float) -> _Real:
        return self("sub", other)

    def __mul__(self, other: _Real | float) -> _Real:
        return self("mul", other)

    def __truediv__(self, other: _Real | float) -> _Real:
        return self("div", other)

    def __neg__(self) -> _Real:
        return self("neg")

    def times(self, other: _Real) -> _Real:
        """A product that is zero if either factor is, even when the other is infinite."""
        zero = self.b.compute("copysign", self.value.type, [0.0, self.value])
        sign = self.b.compute("copysign", self.value.type, [1.0, other.value])
        signed_zero = _Real(self.b, zero) * _Real(self.b, sign)
        return signed_zero.where(self("eq", 0)("or", other("eq", 0)), self * other)

    def where(self, condition: _Real, otherwise: _Real | float) -> _Real:
        other = otherwise.value if isinstance(otherwise, _Real) else otherwise
        return _Real(self.b, self.b.select(condition.value, self.value, other, self.value.type))


_Pair = tuple[_Real, _Real]


def _adopted(z: Scalar) -> Complex:
    adopted: Complex = Complex(0.0, 0.0).adopt(z)
    return adopted


def _parts_in(b: Builder, z: Scalar, kind: Type) -> list[Value]:
    return [b.converted(b.coerce(part, kind.dtype), kind) for part in _adopted(z).parts()]


def _in_one_type(b: Builder, *numbers: Scalar) -> list[_Pair]:
    common = PLAIN.complex_part_type(b, [_adopted(z).real for z in numbers])
    parts = (_parts_in(b, z, common) for z in numbers)
    return [(_Real(b, real), _Real(b, imag)) for real, imag in parts]


def _joined(z: _Pair) -> Complex:
    return Complex(z[0].value, z[1].value)


def as_literal(z: Scalar) -> complex | None:
    z = _adopted(z)
    return None if isinstance(z.real, Value) or isinstance(z.imag, Value) else complex(z.real, z.imag)


def _times(z: _Pair, w: _Pair) -> _Pair:
    return z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]


def _over(z: _Pair, w: _Pair) -> _Pair:
    """Smith's method: dividing through by the divisor's larger part keeps the squares from overflowing."""
    is_flat = w[0]("abs")("ge", w[1]("abs"))
    (x, y), large, small = z, w[0].where(is_flat, w[1]), w[1].where(is_flat, w[0])
    ratio = small / large
    scale = large + small * ratio
    real, imag = (x + y * ratio).where(is_flat, x * ratio + y), (y - x * ratio).where(is_flat, y * ratio - x)
    return real / scale, imag / scale


def _exp(z: _Pair) -> _Pair:
    size = z[0]("exp")
    return size.times(z[1]("cos")), size.times(z[1]("sin"))


def _log(z: _Pair) -> _Pair:
    return z[0]("hypot", z[1])("log"), z[1]("atan2", z[0])


def _power(z: _Pair, w: _Pair) -> _Pair:
    size, angle = z[0]("hypot", z[1]), z[1]("atan2", z[0])
    length = size("pow", w[0]) / (angle * w[1])("exp")
    phase = (angle * w[0]).where(w[1]("eq", 0), angle * w[0] + w[1] * size("log"))
    return length * phase("cos"), length * phase("sin")


def _sqrt(z: _Pair) -> _Pair:
    x, y = z
    large = y("abs").where(y("isinf"), (x("abs") * 0.5 + x("hypot", y) * 0.5)("sqrt"))
    small = y("abs").where(large("eq", 0)("or", y("isinf")), y("abs") / (large + large))
    is_right = x("ge", 0)
    return large.where(is_right, small), small.where(is_right, large)("copysign", y)


def _sinh(z: _Pair) -> _Pair:
    return z[0]("sinh").times(z[1]("cos")), z[0]("cosh").times(z[1]("sin"))


def _cosh(z: _Pair) -> _Pair:
    return z[0]("cosh").times(z[1]("cos")), z[0]("sinh").times(z[1]("sin"))


def _tanh(z: _Pair) -> _Pair:
    """The addition formula, in a form that stays finite where sinh and cosh do not."""
    real, imag, width = z[0]("tanh"), z[1]("tan"), z[0]("cosh")
    scale = real * imag * (real * imag) + 1
    turned = real.where(width("isinf"), real * (imag * imag + 1) / scale)
    return turned, imag.where(imag("eq", 0), (imag / scale).times(width("pow", -2)))


def _rotated(hyperbolic: Callable[[_Pair], _Pair], back: bool) -> Callable[[_Pair], _Pair]:
    """cos(z) = cosh(iz), and sin(z) = -i sinh(iz)."""

    def circular(z: _Pair) -> _Pair:
        real, imag = hyperbolic((-z[1], z[0]))
        return (imag, -real) if back else (real, imag)

    return circular


_OPERATORS: dict[str, tuple[Callable[..., Any], Callable[..., _Pair]]] = {
    "add": (operator.add, lambda z, w: (z[0] + w[0], z[1] + w[1])),
    "sub": (operator.sub, lambda z, w: (z[0] - w[0], z[1] - w[1])),
    "mul": (operator.mul, _times),
    "div": (operator.truediv, _over),
    "neg": (operator.neg, lambda z: (-z[0], -z[1])),
    "pow": (operator.pow, _power),
}


def operate_on_complex(b: Builder, name: str, *operands: Scalar) -> Scalar:
    if name in ("eq", "ne"):
        z, w = map(_adopted, operands)
        parts = operate(b, name, z.real, w.real), operate(b, name, z.imag, w.imag)
        return operate(b, "and" if name == "eq" else "or", *parts)
    if name not in _OPERATORS:
        raise b.error("complex numbers do not have this operator", "Use abs(z), z.real or z.imag.")
    on_literals, on_parts = _OPERATORS[name]
    if None not in (literals := list(map(as_literal, operands))):
        try:
            folded = complex(on_literals(*literals))
        except (ZeroDivisionError, OverflowError) as error:
            raise b.error(f"this constant cannot be computed: {error}") from None
        return Complex(folded.real, folded.imag)
    pairs, exponent = _in_one_type(b, *operands), constant_integer(operands[-1])
    if name == "pow" and exponent is not None and 0 < exponent <= _MOST_MULTIPLIED_EXPONENT:
        return _joined(reduce(_times, pairs[:1] * exponent))
    return _joined(on_parts(*pairs))


def convert(b: Builder, z: Scalar, dtype: CompoundDType) -> Complex:
    return Complex(*_parts_in(b, z, Type(dtype.part)))


@builtin("complex", track="simt")
def _complex(b: Builder, real: Scalar = 0.0, imag: Operand | None = None) -> Complex:
    if isinstance(real, Complex):
        if imag is not None:
            raise b.error("complex() with two arguments needs real numbers", "Write z + 1j * y.")
        common = b.semantics.complex_part_type(b, [real.real, 0.0]) if as_literal(real) is None else None
        return real if common is None else Complex(*(b.converted(part, common) for part in real.parts()))
    if not isinstance(real, Value) and not isinstance(imag, Value):
        return Complex(float(real), float(imag or 0))
    common = b.semantics.complex_part_type(b, [real] if imag is None else [real, imag])
    return Complex(*_parts_in(b, Complex(real, 0 if imag is None else imag), common))


@builtin(".real", member_of=(Value, Complex), is_property=True)
@builtin("numpy.real")
def _real(b: Builder, z: Scalar) -> Operand:
    return _adopted(z).real


@builtin(".imag", member_of=(Value, Complex), is_property=True)
@builtin("numpy.imag")
def _imag(b: Builder, z: Scalar) -> Operand:
    return _adopted(z).imag


@builtin(".dtype", member_of=(Complex,), is_property=True)
def _dtype(b: Builder, z: Complex) -> CompoundDType:
    return z.dtype


@builtin(".conjugate", ".conj", "numpy.conj", "numpy.conjugate", member_of=(Value, Complex))
def _conjugate(b: Builder, z: Scalar) -> Scalar:
    return Complex(z.real, operate(b, "neg", z.imag)) if isinstance(z, Complex) else z


# A built-in that is given a complex number is replaced by the function of its name in cmath.


@builtin("cmath.abs", "cmath.absolute")
def _abs(b: Builder, z: Scalar) -> Operand:
    ((x, y),) = _in_one_type(b, z)
    return x("hypot", y).value


@builtin("cmath.phase", "numpy.angle")
def _phase(b: Builder, z: Scalar) -> Operand:
    ((x, y),) = _in_one_type(b, z)
    return y("atan2", x).value


@builtin("cmath.polar")
def _polar(b: Builder, z: Scalar) -> tuple[Operand, Operand]:
    return _abs(b, z), _phase(b, z)


@builtin("cmath.rect")
def _rect(b: Builder, r: Operand, phi: Operand) -> Complex:
    (size, _), (angle, _) = _in_one_type(b, r, phi)
    return _joined((size.times(angle("cos")), size.times(angle("sin"))))


@builtin("cmath.pow", "cmath.power")
def _pow(b: Builder, z: Scalar, w: Scalar) -> Scalar:
    return operate_on_complex(b, "pow", z, w)


@builtin("cmath.log")
def _logarithm(b: Builder, z: Scalar, base: Scalar | None = None) -> Complex:
    logs = [_log(each) for each in _in_one_type(b, *([z] if base is None else [z, base]))]
    return _joined(reduce(_over, logs))


def _function(on_parts: Callable[[_Pair], _Pair]) -> Callable[..., Complex]:
    def function(b: Builder, z: Scalar) -> Complex:
        return _joined(on_parts(*_in_one_type(b, z)))

    return function


def _test(name: str) -> Callable[..., Operand]:
    def test(b: Builder, z: Scalar) -> Operand:
        ((x, y),) = _in_one_type(b, z)
        return b.apply("and" if name == "isfinite" else "or", x(name).value, y(name).value)

    return test


for _name, _on_parts in {
    "exp": _exp,
    "log10": lambda z: (_log(z)[0] / math.log(10), _log(z)[1] / math.log(10)),
    "sqrt": _sqrt,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "sin": _rotated(_sinh, back=True),
    "cos": _rotated(_cosh, back=False),
    "tan": _rotated(_tanh, back=True),
}.items():
    builtin(f"cmath.{_name}")(_function(_on_parts))
for _name in ("isnan", "isinf", "isfinite"):
    builtin(f"cmath.{_name}")(_test(_name))
