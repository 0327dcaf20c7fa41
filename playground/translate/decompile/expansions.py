"""Operations in terms of simpler ones, for the languages that lack them."""

from __future__ import annotations

import math
from dataclasses import replace

from playground.ir import ops
from playground.ir.control import counting
from playground.ir.types import UNSIGNED, Shape, Type, boolean, f16, f32, f64, i32, i64, tf32, u64
from playground.ir.values import TRUE, Value

from .addressing import Addressing
from .jumps import jumps_to
from .ranges import AssumedRanges


class Expansions(Addressing):
    ranges: AssumedRanges

    def run(self, body: ops.Region) -> ops.Region:
        self.ranges = AssumedRanges(self.recording.program, body)
        return super().run(body)

    def stand_in(self, new: Value, old: Value, is_fresh: bool) -> None:
        super().stand_in(new, old, is_fresh)
        self.ranges.inherit(new, old)

    def inner_reshape(self, op: ops.Reshape) -> ops.Reshape | None:
        """The reshape that gave this one its source, if the two can be merged."""
        inner = self.b.makers.get(op.source)
        return inner if isinstance(inner, ops.Reshape) and not op.source.name else None

    def tidied(self, op: ops.Elementwise) -> Value | None:
        """The front end's own index arithmetic, simplified to what a person would write."""
        x, y = op.operands[0], op.operands[-1]
        if op.name == "and" and x.constant is True and y.shape == op.result.shape:
            return y
        if op.name in ("min", "max") and x is y:
            return x
        if y.constant is None or x.shape != op.result.shape or y in self.recording.symbols.terms:
            return None
        if op.name == "add" and x.dtype.kind == "signed" and x.dtype.lowest < y.constant < 0:
            return self.calc("sub", x, -y.constant)
        if op.name == "add" and x.dtype.is_integer and y.constant == 0 and not op.result.name:
            return x
        if op.name == "ge" and y.constant == 0 and not x.shape and self.ranges.is_natural(x):
            return TRUE
        return x if op.name == "and" and y.constant is True else None

    def as_logic(self, op: ops.Elementwise) -> Value | None:
        """Only Python converts a number to a bool, or finds the lesser of two bools."""
        x = op.operands[0]
        if op.name == "cast" and op.result.dtype is boolean and x.dtype is not boolean:
            return self.calc("ne", x, 0)
        if op.name in ("min", "max") and x.dtype is boolean:
            return self.calc("and" if op.name == "min" else "or", *op.operands)
        return None

    def expand(self, name: str, *given: Value) -> Value | None:
        """None if there is no simpler way."""
        b, calc, x, y = self.b, self.calc, given[0], given[-1]
        match name:
            case "floor_div":
                purpose = "Rounds the quotient down, as Python's `//` does."
                return self.as_function(name, purpose, self._floor_div, a=x, b=y)
            case "floor_mod":
                purpose = "The remainder with the divisor's sign, as Python's `%` gives it."
                return self.as_function(name, purpose, self._floor_mod, a=x, b=y)
            case "trunc_div":
                purpose = "Rounds the quotient towards zero, as Rust's `/` does."
                return self.as_function(name, purpose, self._trunc_div, a=x, b=y)
            case "cdiv":
                return self.as_function(name, "Rounds the quotient up.", self._ceiling_div, a=x, b=y)
            case "shl" | "shr":
                purpose = "A count that is negative or too large shifts every bit out."
                return self.as_function(name, purpose, lambda x, n: self._shift(name, x, n), x=x, count=y)
            case "tf32":
                purpose = "Rounds to the 10 bits of fraction that tensor cores multiply."
                return self.as_function("to_tf32", purpose, lambda x: b.cast(x, tf32), x=x)
            case "rsqrt":
                return calc("div", 1.0, calc("sqrt", x))
            case "exp2_ftz":
                return calc("mul", calc("exp2", x), b.cast(calc("ge", x, -126.0), x.dtype))
            case "ffs":
                return b.select(calc("eq", x, 0), 0, calc("add", calc("clz", calc("brev", x)), 1))
            case "mulhi" if x.dtype.bits < 64:
                wide = i64 if x.dtype.kind == "signed" else u64
                return b.cast(
                    calc("shr", calc("mul", b.cast(x, wide), b.cast(y, wide)), x.dtype.bits), x.dtype
                )
            case "mulhi":
                return self.as_function(name, "The upper half of the product.", self._multiply_high, a=x, b=y)
            case "isnan":
                return calc("not", calc("eq", x, x))
            case "isinf" | "isfinite":
                return calc("eq" if name == "isinf" else "lt", calc("abs", x), math.inf)
            case "trunc":
                return b.select(calc("lt", x, 0.0), calc("ceil", x), calc("floor", x))
            case "rint":
                return self.as_function(
                    name, "Rounds to a whole number, and a tie to an even one.", self._rint, x=x
                )
            case "copysign":
                return self.as_function(
                    name, "The size of `x` with the sign of `y`.", self._copysign, x=x, y=y
                )
        return None

    def integer_power(self, base: Value, exponent: Value) -> Value:
        purpose = "A power that wraps. A negative exponent gives the true result, rounded towards zero."
        return self.as_function("power", purpose, self._power, base=base, exponent=exponent)

    def _power(self, base: Value, exponent: Value) -> Value:
        b, calc = self.b, self.calc
        shape = b.common_shape([base.shape, exponent.shape])
        result = self.variable("result_so_far", b.broadcast(b.cast(1, base.dtype), shape))
        with counting(b, "bit", b.cast(base.dtype.bits, i32)) as bit:
            square = self.named("square", calc("mul", *[self.read(result)] * 2))
            count = b.cast(calc("sub", base.dtype.bits - 1, bit), base.dtype)
            is_set = calc("ne", calc("and", calc("shr", exponent, count), 1), 0)
            b.emit(ops.Assign, result, b.select(is_set, calc("mul", square, base), square))
        if base.dtype.kind == "unsigned":
            return self.read(result)
        vanishes = calc("and", calc("lt", exponent, 0), calc("ne", calc("abs", base), 1))
        return b.select(vanishes, 0, self.read(result))

    def _multiply_high(self, a: Value, b: Value) -> Value:
        calc, cast, halves = self.calc, self.b.cast, {}
        for name, value in (("a", cast(a, u64)), ("b", cast(b, u64))):
            halves[name] = (
                self.named(f"{name}_low", calc("and", value, 2**32 - 1)),
                self.named(f"{name}_high", calc("shr", value, 32)),
            )
        (a_low, a_high), (b_low, b_high) = halves.values()
        middle = self.named(
            "middle", calc("add", calc("mul", a_high, b_low), calc("shr", calc("mul", a_low, b_low), 32))
        )
        other = self.named("other", calc("add", calc("mul", a_low, b_high), calc("and", middle, 2**32 - 1)))
        high = calc(
            "add", calc("add", calc("mul", a_high, b_high), calc("shr", middle, 32)), calc("shr", other, 32)
        )
        high = cast(self.named("high", high), a.dtype)
        for x, y in ((a, b), (b, a)) if a.dtype.kind == "signed" else ():
            high = calc("sub", high, self.b.select(calc("lt", x, 0), y, cast(0, a.dtype)))
        return high

    def widened(self, op: ops.Elementwise) -> Value:
        """An op on narrow numbers, done in 32 bits."""
        dtype = f32 if op.operands[-1].dtype.is_float else i32
        result = self.calc(op.name, *(self.b.cast(value, dtype) for value in op.operands))
        return self.b.cast(result, op.result.dtype)

    def _overshoots(self, remainder: Value, divisor: Value) -> Value:
        calc = self.calc
        signs_differ = calc("xor", calc("lt", remainder, 0), calc("lt", divisor, 0))
        return self.named("overshoots", calc("and", calc("ne", remainder, 0), signs_differ))

    def _floor_mod(self, a: Value, b: Value) -> Value:
        remainder = self.named("remainder", self.calc("trunc_mod", a, b))
        adjusted = self.b.select(self._overshoots(remainder, b), self.calc("add", remainder, b), remainder)
        if not a.dtype.is_float:
            return adjusted
        return self.b.select(
            self.calc("eq", remainder, 0.0), self.calc("copysign", self.b.cast(0, a.dtype), b), adjusted
        )

    def _floor_div(self, a: Value, b: Value) -> Value:
        calc, select = self.calc, self.b.select
        remainder = self.named("remainder", calc("trunc_mod", a, b))
        exact = calc("div", calc("sub", a, remainder), b) if a.dtype.is_float else calc("trunc_div", a, b)
        quotient = self.named("quotient", exact)
        quotient = select(self._overshoots(remainder, b), calc("sub", quotient, 1), quotient)
        if not a.dtype.is_float:
            return quotient
        # The division above may have been rounded, either way.
        whole = self.named("whole", calc("floor", self.named("quotient", quotient)))
        whole = self.named(
            "whole", select(calc("gt", calc("sub", quotient, whole), 0.5), calc("add", whole, 1), whole)
        )
        plain = self.named("plain", calc("div", a, b))
        signed = select(calc("eq", quotient, 0.0), calc("copysign", self.b.cast(0, a.dtype), plain), whole)
        return select(calc("eq", b, 0.0), plain, signed)

    def _trunc_div(self, a: Value, b: Value) -> Value:
        return self.calc("floor_div", self.calc("sub", a, self.calc("trunc_mod", a, b)), b)

    def _ceiling_div(self, a: Value, b: Value) -> Value:
        inexact = self.calc("ne", self.calc("trunc_mod", a, b), 0)
        return self.calc("add", self.calc("floor_div", a, b), self.b.cast(inexact, a.dtype))

    def _shift(self, name: str, x: Value, count: Value) -> Value:
        calc, last = self.calc, x.dtype.bits - 1
        fits = calc("le", count, last)
        fits = calc("and", calc("ge", count, 0), fits) if count.dtype.kind == "signed" else fits
        gone = calc("shr", x, last) if name == "shr" and x.dtype.kind == "signed" else self.b.cast(0, x.dtype)
        return self.b.select(fits, calc(name, x, calc("and", count, last)), gone)

    def _rint(self, x: Value) -> Value:
        calc = self.calc
        # Adding this number rounds the fraction away.
        huge = 2.0 ** (52 if x.dtype.bits == 64 else 23)
        size = self.named("size", calc("abs", x))
        rounded = self.b.select(calc("lt", size, huge), calc("sub", calc("add", size, huge), huge), size)
        return calc("copysign", rounded, x)

    def _copysign(self, x: Value, y: Value) -> Value:
        b, bits = self.b, UNSIGNED[x.dtype.itemsize]
        negative = self.calc("ne", self.calc("shr", b.bitcast(y, bits), bits.bits - 1), 0)
        size = self.named("size", self.calc("abs", x))
        return b.select(negative, self.calc("neg", size), size)

    def iota_by_broadcast(self, shape: Shape, axis: int) -> Value:
        along = tuple(length if other == axis else 1 for other, length in enumerate(shape))
        line = self.b.make(ops.Iota, Type(i32, (shape[axis],)), 0)
        return self.b.broadcast(self.b.reshape(line, along), shape)

    def tensor_core_matmul(self, op: ops.Mma) -> Value | None:
        dtype, total = op.a.dtype, op.result.dtype
        if op.tf32 and dtype is f32:
            a, b = (self.b.make(ops.Elementwise, Type(tf32, v.shape), "cast", (v,)) for v in (op.a, op.b))
            return self.keep(replace(op, a=a, b=b))
        if dtype.is_fp8 and op.b.dtype is not dtype:
            # Neither target multiplies the two formats together. Both fit in f16.
            return self.tensor_core_matmul(replace(op, a=self.b.cast(op.a, f16), b=self.b.cast(op.b, f16)))
        has_float_instruction = dtype.is_float and total is (f64 if dtype is f64 else f32)
        if has_float_instruction or (dtype.bits == 8 and op.b.dtype is dtype and total is i32):
            return self.keep(op)
        # Tensor cores have no other types, so the products are summed as any tile is.
        builder, (*batch, m, k), n = self.b, op.a.shape, op.b.shape[-1]
        left = builder.reshape(builder.cast(op.a, total), (*batch, m, k, 1))
        right = builder.reshape(builder.cast(op.b, total), (*batch, 1, k, n))
        sums = builder.make(
            ops.Reduce, Type(total, (*batch, m, 1, n)), self.calc("mul", left, right), len(batch) + 1, "add"
        )
        return self.calc("add", op.accumulator, builder.reshape(sums, op.result.shape))

    def counting_loop(self, op: ops.For) -> None:
        """A `for` loop as a `while` loop."""
        b, calc = self.b, self.calc
        continues = bool(jumps_to(op, ops.Continue))
        counter = self.variable(f"next_{op.index.name or 'index'}" if continues else op.index.name, op.start)
        with b.inside([]) as body:
            b.emit(ops.Read, op.index, counter)
            up, down = (calc(name, op.index, op.stop) for name in ("lt", "gt"))
            forward = calc("gt", op.step, 0)
            more = (
                b.select(forward, up, down) if forward.constant is None else up if forward.constant else down
            )
            with b.inside([]) as leave:
                b.emit(ops.Break, op.target)
            b.emit(ops.If, more, [], leave)
            body += [] if continues else op.body
            if continues or not (op.body and isinstance(op.body[-1], ops.JUMPS)):
                b.emit(ops.Assign, counter, calc("add", op.index, op.step))
            body += op.body if continues else []
        b.emit(ops.Loop, op.target, body)

    def whole_warp_shuffle(self, op: ops.Shuffle) -> Value | None:
        """A shuffle within groups of fewer than 32 lanes, by the lane that it reads."""
        b, calc, last = self.b, self.calc, op.width - 1
        lane = self.named("lane", b.special("lane", i32))
        first, step = calc("and", lane, ~last), calc("and", op.selector, 31)
        if op.mode == "index":
            source = calc("or", first, calc("and", op.selector, last))
        else:
            other = calc({"up": "sub", "down": "add", "xor": "xor"}[op.mode], lane, step)
            inside = (
                calc("ge", other, first) if op.mode == "up" else calc("le", other, calc("or", lane, last))
            )
            source = b.select(inside, other, lane)
        return self.keep(replace(op, mode="index", selector=source, width=32))
