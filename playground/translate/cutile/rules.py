"""Rewrites arithmetic and loops until cuTile has a spelling for each, with the meaning that they had."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

from playground.ir import ops
from playground.ir.types import Type, boolean, f32, f64, i32
from playground.ir.values import Value

from ..decompile.expansions import Expansions
from ..decompile.text import words
from .accesses import DIALECT

_SPELLED = words(
    "add sub mul div neg floor_div floor_mod cdiv abs min max and or xor not shl shr eq ne lt le gt ge "
    "exp exp2 exp2_ftz log log2 sqrt rsqrt pow sin cos tan sinh cosh tanh atan2 floor ceil isnan "
    "select cast bitcast tf32"
)
# Abramowitz and Stegun's formula 7.1.26, whose error is below 1.5e-7.
_ERF_SCALE = 0.3275911
_ERF_TERMS = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)
_ERF_SERIES = tuple(2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(6))


class Rules(Expansions):
    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.Elementwise():
                return self._elementwise(op) or self.keep(op)
            case ops.For(_, index, step=step) if (
                index.dtype.kind == "unsigned" or self.ranges.of(step)[0] < 0
            ):
                self.counting_loop(op)
                return None
            case ops.Iota(result, axis) if len(result.shape) > 1:
                return self.iota_by_broadcast(result.shape, axis)
            case ops.Reduce(result, source, axis, combine) if source.dtype is boolean or combine == "or":
                # Only `extract` makes an `or` of integers, of which all but one are zero.
                combine = {"and": "min", "or": "max"}.get(combine, combine)
                source = b.cast(source, i32) if source.dtype is boolean else source
                return b.cast(
                    b.make(ops.Reduce, Type(source.dtype, result.shape), source, axis, combine), result.dtype
                )
            case ops.Reshape(result, source) if not source.name:
                if isinstance(inner := b.makers.get(source), ops.Reshape):
                    return b.reshape(inner.source, result.shape)
            case ops.Mma():
                return self.tensor_core_product(op)
        return self.keep(op)

    def _elementwise(self, op: ops.Elementwise) -> Value | None:
        name, x, y = op.name, op.operands[0], op.operands[-1]
        calc, natural = self.calc, self.ranges.is_natural
        if name == "cast" and op.result.dtype in (x.dtype, boolean):
            return x if x.dtype is op.result.dtype else calc("ne", x, 0)
        if name == "cast" and x.dtype.is_float and op.result.dtype.is_integer:
            self._note("Where a float does not fit the integer that it becomes, cuTile's result may differ.")
        if name in ("min", "max") and x.dtype is boolean:
            return calc("and" if name == "min" else "or", x, y)
        if name in ("trunc_div", "trunc_mod") and natural(x) and natural(y):
            return calc(name.replace("trunc", "floor"), x, y)
        if name == "pow" and not x.dtype.is_float:
            return self.integer_power(x, y)
        if name in ("shl", "shr") and not self.ranges.is_below(y, x.dtype.bits):
            return self.expand(name, x, y)
        if name in _SPELLED:
            return None
        if x.dtype.is_half:
            return self.widened(op)
        if (simpler := self._composed(name, *op.operands) or self.expand(name, *op.operands)) is None:
            raise self.refusal(DIALECT, f"{name} of {x.dtype}", "Write it with the functions that it has.")
        return simpler

    def _note(self, sentence: str) -> None:
        self.recording.notes[sentence] = None

    def _composed(self, name: str, *given: Value) -> Value | None:
        calc = self.calc
        if name == "trunc_div":
            return calc("floor_div", calc("sub", given[0], calc("trunc_mod", *given)), given[1])
        if name == "trunc_mod":
            purpose = "The remainder with the dividend's sign, as in C and Rust."
            return self.as_function("remainder", purpose, self._remainder, a=given[0], b=given[1])
        formulas: dict[str, Callable[..., Value]] = {
            "log10": lambda x: calc("mul", calc("log2", x), math.log10(2)),
            "log1p": self._log1p,
            "expm1": self._expm1,
            "cbrt": lambda x: calc("copysign", calc("pow", calc("abs", x), 1 / 3), x),
            "atan": lambda x: calc("atan2", x, 1.0),
            "asin": lambda x: calc("atan2", x, self._other_side(x)),
            "acos": lambda x: calc("atan2", self._other_side(x), x),
            "atanh": lambda x: calc("mul", calc("sub", calc("log1p", x), calc("log1p", calc("neg", x))), 0.5),
            "hypot": self._hypot,
            "fma": lambda x, y, z: calc("add", calc("mul", x, y), z),
            **({"erf": self._erf} if given[0].dtype is f32 else {}),
        }
        if name not in formulas:
            return None
        self._note(f"cuTile has no {name}, so a formula stands in for it, whose last bits may differ.")
        named = dict(zip("xyz", given, strict=False))
        return self.as_function(name, f"cuTile has no {name} of its own.", formulas[name], **named)

    def _remainder(self, a: Value, b: Value) -> Value:
        calc = self.calc
        rest = self.named(
            "rest",
            calc("floor_mod", a, b)
            if not a.dtype.is_float
            else calc("floor_mod", calc("abs", a), calc("abs", b)),
        )
        if a.dtype.is_float:
            return calc("copysign", rest, a)
        differs = calc("and", calc("ne", rest, 0), calc("xor", calc("lt", a, 0), calc("lt", b, 0)))
        return self.b.select(differs, calc("sub", rest, b), rest)

    def _other_side(self, x: Value) -> Value:
        return self.calc("sqrt", self.calc("mul", self.calc("sub", 1.0, x), self.calc("add", 1.0, x)))

    def _log1p(self, x: Value) -> Value:
        calc = self.calc
        whole = self.named("whole", calc("add", x, 1.0))
        # The quotient makes up for what the sum lost to rounding.
        mended = calc("mul", calc("log", whole), calc("div", x, calc("sub", whole, 1.0)))
        return self.b.select(calc("or", calc("eq", whole, 1.0), calc("eq", x, math.inf)), x, mended)

    def _expm1(self, x: Value) -> Value:
        calc = self.calc
        half = self.named("half", calc("tanh", calc("mul", x, 0.5)))
        small = calc("div", calc("mul", half, 2.0), calc("sub", 1.0, half))
        return self.b.select(calc("lt", calc("abs", x), 1.0), small, calc("sub", calc("exp", x), 1.0))

    def _hypot(self, x: Value, y: Value) -> Value:
        calc = self.calc
        wide = [self.b.cast(side, f64) for side in (x, y)]
        return self.b.cast(calc("sqrt", calc("add", *(calc("mul", side, side) for side in wide))), x.dtype)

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
