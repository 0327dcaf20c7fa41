"""Mathematical functions in terms of others, for the languages that lack them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from playground.ir import ops
from playground.ir.types import f32, f64
from playground.ir.values import Value

from .expansions import Expansions

# Abramowitz and Stegun's formula 7.1.26, whose error is below 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_TERMS = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(6))


class Formulas(Expansions):
    def by_formula(self, dialect: str, op: ops.Elementwise) -> Value:
        """Refuses a function for which there is none."""
        calc, name, given = self.calc, op.name, op.operands
        if given[0].dtype.is_half:
            return self.widened(op)
        formulas: dict[str, Callable[..., Value]] = {
            "log10": lambda x: calc("mul", calc("log2", x), math.log10(2)),
            "log1p": self._log1p,
            "expm1": self._expm1,
            "cbrt": self._cbrt,
            "atan": lambda x: calc("atan2", x, 1.0),
            "asin": lambda x: calc("atan2", x, self._other_side(x)),
            "acos": lambda x: calc("atan2", self._other_side(x), x),
            "atanh": lambda x: calc("mul", calc("sub", calc("log1p", x), calc("log1p", calc("neg", x))), 0.5),
            "hypot": self._hypot,
            "fma": lambda x, y, z: calc("add", calc("mul", x, y), z),
            **({"erf": self._erf} if given[0].dtype is f32 else {}),
        }
        if name not in formulas:
            hint = "Write it with the functions that it has."
            raise self.refusal(dialect, f"function {name} of {given[0].dtype}", hint)
        self.note(f"{dialect} has no {name}, so a formula stands in for it, whose last bits may differ.")
        named = dict(zip("xyz", given, strict=False))
        return self.as_function(name, f"{dialect} has no {name} of its own.", formulas[name], **named)

    def _other_side(self, x: Value) -> Value:
        return self.calc("sqrt", self.calc("mul", self.calc("sub", 1.0, x), self.calc("add", 1.0, x)))

    def _log1p(self, x: Value) -> Value:
        calc = self.calc
        whole = self.named("whole", calc("add", x, 1.0))
        # The quotient makes up for what the sum lost to rounding.
        corrected = calc("mul", calc("log", whole), calc("div", x, calc("sub", whole, 1.0)))
        return self.b.select(calc("or", calc("eq", whole, 1.0), calc("eq", x, math.inf)), x, corrected)

    def _expm1(self, x: Value) -> Value:
        calc = self.calc
        half = self.named("half", calc("tanh", calc("mul", x, 0.5)))
        small = calc("div", calc("mul", half, 2.0), calc("sub", 1.0, half))
        return self.b.select(calc("lt", calc("abs", x), 1.0), small, calc("sub", calc("exp", x), 1.0))

    def _hypot(self, x: Value, y: Value) -> Value:
        b, calc = self.b, self.calc
        larger = self.named("larger", calc("max", calc("abs", x), calc("abs", y)))
        sides = [b.cast(side, f64) for side in (x, y)]
        if x.dtype is f64:
            # The squares must neither overflow nor vanish.
            up = b.select(calc("lt", larger, 1e-150), b.cast(2.0**600, f64), b.cast(1.0, f64))
            scale = self.named("scale", b.select(calc("gt", larger, 1e150), b.cast(2.0**-600, f64), up))
            sides = [self.named("side", calc("mul", side, scale)) for side in sides]
        length = calc("sqrt", calc("add", *(calc("mul", side, side) for side in sides)))
        length = calc("div", length, scale) if x.dtype is f64 else b.cast(length, x.dtype)
        return b.select(calc("eq", larger, math.inf), larger, length)

    def _cbrt(self, x: Value) -> Value:
        calc = self.calc
        root = self.named("root", calc("copysign", calc("pow", calc("abs", x), 1 / 3), x))
        # One step of Newton's method makes up for the rounding of the exponent.
        error = self.named(
            "error", calc("div", calc("sub", root, calc("div", x, calc("mul", root, root))), 3.0)
        )
        return self.b.select(calc("eq", error, error), calc("sub", root, error), root)

    def _polynomial(self, x: Value, terms: tuple[float, ...]) -> Value:
        highest = self.b.cast(terms[-1], x.dtype)
        return reduce(
            lambda rest, term: self.calc("add", self.calc("mul", rest, x), term), terms[-2::-1], highest
        )

    def _erf(self, x: Value) -> Value:
        calc, named = self.calc, self.named
        size, square = named("size", calc("abs", x)), named("square", calc("mul", x, x))
        near = named("near", calc("mul", x, self._polynomial(square, _ERF_SERIES)))
        t = named("t", calc("div", 1.0, calc("add", calc("mul", size, _ERF_SCALE), 1.0)))
        tail = named(
            "tail",
            calc("mul", calc("mul", t, self._polynomial(t, _ERF_TERMS)), calc("exp", calc("neg", square))),
        )
        far = self.b.select(calc("lt", x, 0.0), calc("sub", tail, 1.0), calc("sub", 1.0, tail))
        return self.b.select(calc("lt", size, 0.5), near, far)
