"""Rewrites arithmetic and loops until cuTile has a spelling for each, with the meaning that they had."""

from __future__ import annotations

from playground.ir import ops
from playground.ir.types import Type, boolean, i32
from playground.ir.values import Value

from ..decompile.formulas import Formulas
from ..decompile.nodes import FLOORING
from ..decompile.text import words
from .accesses import DIALECT

_SPELLED = words(
    "add sub mul div neg floor_div floor_mod cdiv abs min max and or xor not shl shr eq ne lt le gt ge "
    "exp exp2 exp2_ftz log log2 sqrt rsqrt pow sin cos tan sinh cosh tanh atan2 floor ceil isnan "
    "select cast bitcast tf32"
)


class Rules(Formulas):
    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.Elementwise():
                return self.as_logic(op) or self._elementwise(op) or self.keep(op)
            case ops.For(_, index, step=step) if (
                index.dtype.kind == "unsigned" or self.ranges.of(step).low < 0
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
            case ops.Reshape() if inner := self.inner_reshape(op):
                return b.reshape(inner.source, op.result.shape)
            case ops.Mma():
                return self.tensor_core_matmul(op)
        return self.keep(op)

    def _elementwise(self, op: ops.Elementwise) -> Value | None:
        name, x, y = op.name, op.operands[0], op.operands[-1]
        calc, natural = self.calc, self.ranges.is_natural
        if name == "cast" and op.result.dtype is x.dtype:
            return x
        if name == "cast" and x.dtype.is_float and op.result.dtype.is_integer:
            self.note("Where a float does not fit the integer that it becomes, cuTile's result may differ.")
        if name in FLOORING and natural(x) and natural(y):
            return calc(FLOORING[name], x, y)
        if name == "pow" and not x.dtype.is_float:
            return self.integer_power(x, y)
        if name in ("shl", "shr") and not self.ranges.is_below(y, x.dtype.bits):
            return self.expand(name, x, y)
        # cuTile's `//` on floats is floor(x / y), which can be one more than Python's.
        if name in _SPELLED and not (name == "floor_div" and x.dtype.is_float):
            return None
        if x.dtype.is_half:
            return self.widened(op)
        if name == "trunc_mod":
            purpose = "The remainder with the dividend's sign, as in C and Rust."
            return self.as_function("remainder", purpose, self._remainder, a=x, b=y)
        return self.expand(name, *op.operands) or self.by_formula(DIALECT, op)

    def _remainder(self, a: Value, b: Value) -> Value:
        calc = self.calc
        if a.dtype.is_float:
            return calc("copysign", self.named("rest", calc("floor_mod", calc("abs", a), calc("abs", b))), a)
        rest = self.named("rest", calc("floor_mod", a, b))
        differs = calc("and", calc("ne", rest, 0), calc("xor", calc("lt", a, 0), calc("lt", b, 0)))
        return self.b.select(differs, calc("sub", rest, b), rest)
