"""Rewrites a SIMT program until each op has a spelling in cuda-oxide, and refuses those that have none."""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops
from playground.ir.control import when
from playground.ir.types import EXTENSION_DTYPES, UNSIGNED, WARP_SIZE, boolean, f16, f32, f64, i32, u32, u64
from playground.ir.values import Access, Value
from playground.ir.walk import defined, operands

from ..decompile.addressing import bare, is_bare
from ..decompile.formulas import Formulas
from ..decompile.nodes import Update
from ..decompile.recording import RecordedKernel
from ..decompile.text import words
from .thread_arrays import Arrays, Form, is_retried

DIALECT = "cuda-oxide"
_NATIVE_TO_HALVES = words("add sub mul div neg eq ne lt le gt ge select cast bitcast")
# The elementwise ops that have a spelling, or an expansion. Any other needs a formula, or is refused.
_KNOWN = _NATIVE_TO_HALVES + words(
    "floor_div floor_mod trunc_div trunc_mod cdiv abs pow min max and or xor not shl shr mulhi brev popc clz "
    "ffs isnan isinf isfinite exp exp2 exp2_ftz expm1 log log2 log10 log1p sqrt rsqrt cbrt sin cos tan sinh "
    "cosh tanh asin acos atan atan2 asinh acosh atanh floor ceil trunc rint hypot copysign fma tf32"
)
_CARRIED = {ops.Shuffle: (u32, u64, f32, f64), ops.Match: (u32, u64)}


class ThreadRules(Formulas):
    def __init__(self, recording: RecordedKernel, arrays: Arrays) -> None:
        super().__init__(recording)
        self.arrays = arrays

    def rewrite(self, op: ops.Op) -> Value | None:
        self._require_spelling(op)
        if (plain := self.without_strides(op)) is not op:
            return self.keep(plain)
        match op:
            case ops.Elementwise():
                return self.tidied(op) or self.as_logic(op) or self._elementwise(op) or self.keep(op)
            case ops.Special(result, name) if name.startswith("position") and not self._has_name(
                result, name[-1]
            ):
                index, threads, thread = (
                    self.b.special(f"{part}.{name[-1]}") for part in ("blockIdx", "blockDim", "threadIdx")
                )
                return self.calc("add", self.calc("mul", index, threads), thread)
            case ops.For(step=step) if step.constant is None and not self.ranges.is_natural(step):
                self.counting_loop(op)
                return None
            case Update(access, "add" | "sub" | "mul" as name, value) if value.dtype.is_integer:
                # `+=` on integers does not say that it wraps.
                old = self.b.make(ops.Load, value.type, access, value)
                self.b.emit(ops.Store, access, self.calc(name, old, value))
                return None
            case ops.Load() | ops.Store() | ops.Atomic() | Update() if not is_bare(op.access.view):
                return self.keep(replace(op, access=self._place(op.access)))
            case ops.Atomic() if is_retried(op):
                return self._retrying(op)
            case ops.Shuffle(width=width) if width < WARP_SIZE:
                return self.whole_warp_shuffle(op)
            case ops.Shuffle(value=value) | ops.Match(value=value) if value.dtype not in _CARRIED[type(op)]:
                return self._as_bits(op)
        return self.keep(op)

    def _require_spelling(self, op: ops.Op) -> None:
        for value in (*operands(op), *defined(op)):
            if value.dtype in EXTENSION_DTYPES:
                raise self.refusal(DIALECT, f"type for {value.dtype}", "Use f16 or f32.")
        if isinstance(op, ops.Atomic) and op.result.dtype is f16 and op.operation in ("min", "max"):
            raise self.refusal(DIALECT, f"atomic {op.operation} on f16", "Use f32.")

    def _retrying(self, op: ops.Atomic) -> Value:
        """An atomic update as a loop that ends once no other thread has changed the element in between."""
        b, calc, (operand,), target = self.b, self.calc, op.operands, ops.JumpTarget()
        seen = self.variable(op.result.name or "seen", b.cast(0, operand.dtype))
        with b.inside([]) as body:
            old = self.named("expected", self.read(seen))
            if op.operation == "inc":
                new = b.select(calc("ge", old, operand), 0, calc("add", old, 1))
            elif op.operation == "dec":
                restarts = calc("or", calc("eq", old, 0), calc("gt", old, operand))
                new = b.select(restarts, operand, calc("sub", old, 1))
            else:
                new = calc(op.operation, old, operand)
            found = b.make(ops.Atomic, old.type, "cas", op.access, (old, new), op.scope, op.order)
            b.emit(ops.Assign, seen, self.named("found", found))
            bits = (b.bitcast(v, UNSIGNED[v.dtype.itemsize]) if v.dtype.is_float else v for v in (found, old))
            with when(b, calc("eq", *bits)):
                b.emit(ops.Break, target)
        b.emit(ops.Loop, target, body)
        return self.read(seen)

    def _has_name(self, position: Value, axis: str) -> bool:
        """Whether the position is `index_1d()`, `index_2d_row()` or `index_2d_col()`."""
        arrays = self.arrays
        return position.type.witness is not None or (
            axis != "z" and (arrays.is_domain_known or arrays.domain > 1)
        )

    def _place(self, access: Access) -> Access:
        if self.arrays.forms.get(access.view.buffers[0]) is Form.OWNED:
            return replace(access, view=bare(access.view), indices=())
        return self.flat(access)

    def _elementwise(self, op: ops.Elementwise) -> Value | None:
        name, x, y, natural = op.name, op.operands[0], op.operands[-1], self.ranges.is_natural
        if name not in _KNOWN:
            return self.by_formula(DIALECT, op)
        if y.dtype is f16 and name not in _NATIVE_TO_HALVES:
            return self.widened(op)
        if name == "cast" and x.dtype is boolean and op.result.dtype.is_float:
            return self.b.cast(self.b.cast(x, i32), op.result.dtype)
        if name == "pow" and x.dtype.is_integer and not natural(y):
            return self.integer_power(x, y)
        lacks = {
            "floor_div": not natural(y),
            "floor_mod": not natural(y),
            "cdiv": not (natural(x) and natural(y)),
            "shl": not self.ranges.is_below(y, x.dtype.bits),
            "shr": not self.ranges.is_below(y, x.dtype.bits),
        }
        if lacks.get(name, name in ("rsqrt", "exp2_ftz", "ffs", "mulhi", "tf32")):
            return self.expand(name, *op.operands)
        return None

    def _as_bits(self, op: ops.Shuffle | ops.Match) -> Value:
        b, dtype = self.b, op.value.dtype
        same_width = boolean if dtype is boolean else UNSIGNED[dtype.itemsize]
        bits = b.bitcast(op.value, same_width) if dtype.is_float else op.value
        bits = b.cast(bits, u64 if dtype.bits == 64 else u32)
        result = Value(bits.type) if isinstance(op, ops.Shuffle) else Value(op.result.type)
        self.keep(replace(op, result=result, value=bits))
        if isinstance(op, ops.Match):
            return result
        return b.bitcast(b.cast(result, same_width), dtype) if dtype.is_float else b.cast(result, dtype)
