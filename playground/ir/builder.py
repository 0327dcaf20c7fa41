"""The typed builder: every front end and lowering pass makes arithmetic through it."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from playground.diagnostics import CompileError, Span

from . import numerics, ops
from .calls import CallRecord, Folded
from .elementwise import COMPARISONS, TABLE, meaning
from .promotion import common_type, float_for, literal_dtype
from .types import CompoundDType, DType, Shape, Type, boolean, f32, f64, i32, i64, tf32, u32, u64
from .values import FALSE, Message, Operand, Value, constant
from .walk import result_of

MOST_OPS = 100_000

_Op = TypeVar("_Op", bound=ops.Op)
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])
_DIVISIONS = ("floor_div", "floor_mod", "trunc_div", "trunc_mod")


class IRBuilder:
    def __init__(self, span: Span, stage: ops.Stage, index_dtype: DType = i32, widen: bool = False) -> None:
        self.span = span
        self.stage = stage
        self.index_dtype = index_dtype
        # Whether narrow integers become i32 before arithmetic, as in C.
        self.widen = widen
        self.unsafe: Span | None = None
        self.region: ops.Region = []
        self.declared: list[Value] = []
        self.makers: dict[Value, ops.Op] = {}
        # What each value that was rounded to tf32 was before.
        self.rounded_to_tf32: dict[Value, Value] = {}
        # For the result of `x @ y`: its sums, before they were narrowed to the operands' dtype.
        self.matmul_sums: dict[Value, Value] = {}
        # The call that is being built, if calls are recorded.
        self.record: CallRecord | None = None
        self._emitted = 0

    def error(self, message: str, hint: str = "") -> CompileError:
        return CompileError(message, self.span, hint=hint)

    def emit(self, kind: type[_Op], *fields: Any, **named: Any) -> _Op:
        if issubclass(kind, ops.ThreadOp):
            # No opt-out covers an op that would hang the GPU if a thread were missing.
            named["unsafe"] = None if issubclass(kind, ops.Convergent) else self.unsafe
        op = kind(*fields, span=self.span, **named)
        self._emitted += 1
        if self._emitted > MOST_OPS:
            raise self.error(
                f"the kernel grows past {MOST_OPS:,} operations once its helpers are inlined",
                "Call helpers from a loop over a range, which is not unrolled.",
            )
        self.region.append(op)
        if self.record:
            self.record.steps.append(op)
        if (result := result_of(op)) is not None:
            self.makers[result] = op
        return op

    def make(self, kind: type[ops.Op], result_type: Type, *fields: Any, **named: Any) -> Value:
        """Emits an op whose first field is its result, and returns that."""
        result = Value(result_type)
        self.emit(kind, result, *fields, **named)
        return result

    def call(
        self,
        name: str,
        arguments: dict[str, Any],
        build: Callable[[dict[str, Any]], _Result],
        definition: Span | None = None,
        function: object = None,
    ) -> _Result:
        """What `build` makes of the arguments, as a call of a built-in, or of the helper at `definition`."""
        if (caller := self.record) is None:
            return build(arguments)
        self.record = record = CallRecord(name, self.span, arguments, definition, function)
        caller.steps.append(record)
        try:
            result = build(record.parameters)
        finally:
            self.record = caller
        record.finish(result)
        return result

    @contextmanager
    def inside(self, region: ops.Region) -> Iterator[ops.Region]:
        outer, self.region = self.region, region
        try:
            yield region
        finally:
            self.region = outer

    @contextmanager
    def at(self, span: Span) -> Iterator[None]:
        outer, self.span = self.span, span
        try:
            yield
        finally:
            self.span = outer

    def special(self, name: str, dtype: DType | None = None) -> Value:
        return self.make(ops.Special, self.size_type(dtype), name)

    def check(self, condition: Value, kind: ops.FaultKind, message: Message, hint: str = "") -> None:
        if not condition.constant:
            self.emit(ops.Check, condition, kind, message, hint=hint)

    # What a front end's builder decides by the dialect

    def size_type(self, dtype: DType | None = None) -> Type:
        """The type of a size, or of a thread's or a block's index."""
        return Type(dtype or self.index_dtype)

    def block_index(self, axis: int) -> Value:
        """A tile kernel's `bid`."""
        return self.special(f"blockIdx.{'xyz'[axis]}")

    def counted_from_end(self, index: Value, extent: Value) -> Value:
        """The element that an index stands for. Here a negative one stands for none."""
        return index

    # Conversions

    def value(self, operand: Operand) -> Value:
        return operand if isinstance(operand, Value) else self.cast(operand, literal_dtype(operand))

    def cast(self, operand: Operand, dtype: DType) -> Value:
        if dtype is tf32:
            value = self.cast(operand, f32)
            return self.call("tf32", {"x": value}, lambda _: self.round_to_tf32(value))
        if isinstance(dtype, CompoundDType):
            raise self.error(
                f"this cannot have the dtype {dtype}", "Only a thread computes with complex numbers."
            )
        if isinstance(operand, Value):
            if operand.dtype is dtype and not (
                operand.type.witness or (operand.type.weak and dtype.is_float)
            ):
                return operand
            return self.raw("cast", Type(dtype, operand.shape), operand)
        if not isinstance(operand, float) and not i64.lowest <= operand <= u64.highest:
            if not (dtype.is_float and f64.holds(operand)):
                raise self.error("this integer does not fit in 64 bits", "Write it as a float.")
            operand = float(operand)
        if type(operand) is int and dtype.is_integer and dtype.holds(operand):
            return Value(Type(dtype), constant=operand)
        exact = f64 if isinstance(operand, float) else literal_dtype(operand)
        return self.cast(constant(operand, exact), dtype)

    def round_to_tf32(self, value: Value, ties_away: bool = False) -> Value:
        """To nearest. Ties go to even, as in TMA's copies, or else away from zero, as in cvt.rna."""
        bits = self.bitcast(value, u32)
        half = 0x1000 if ties_away else self.select(self.apply("and", bits, 0x2000), 0x1000, 0xFFF)
        bits = self.apply("and", self.apply("add", bits, self.cast(half, u32)), 0xFFFFE000)
        # That can turn a NaN into a number. Adding so small a part of the value brings the NaN back, and
        # changes nothing else. It takes one instruction, where a test and a select take two.
        rounded = self.apply("fma", value, 2.0**-40, self.bitcast(bits, f32))
        if not ties_away:
            self.rounded_to_tf32[rounded] = value
        return rounded

    def coerce(self, operand: Operand, dtype: DType) -> Value:
        """Like `cast`, but leaves a value of the right dtype as it is, marks and all."""
        return operand if isinstance(operand, Value) and operand.dtype is dtype else self.cast(operand, dtype)

    def converted(self, value: Value, kind: Type) -> Value:
        """The value with just that dtype and weakness."""
        wanted = replace(kind, shape=value.shape)
        if value.dtype is not kind.dtype and not kind.weak:
            return self.cast(value, kind.dtype)
        return value if value.type == wanted else self.raw("cast", wanted, value)

    def bitcast(self, operand: Operand, dtype: DType) -> Value:
        source = self.value(operand)
        if source.dtype.bits != dtype.bits:
            raise self.error(
                f"bitcast needs types of one width, but {source.dtype} has {source.dtype.bits} bits "
                f"and {dtype} has {dtype.bits}"
            )
        return self.raw("bitcast", Type(dtype, source.shape), source)

    def truth(self, operand: Operand) -> Value:
        return self.coerce(operand, boolean)

    # Shapes

    def broadcast(self, source: Value, shape: Shape) -> Value:
        if source.shape == shape:
            return source
        if self.common_shape([source.shape, shape]) != shape:
            raise self.error(f"a tile of shape {source.shape} does not broadcast to {shape}")
        if source.constant is not None:
            return constant(source.constant, source.dtype, shape)
        if self.stage == "thread":
            return self.make(ops.Pick, Type(source.dtype, shape), source, (0,) * shape[0])
        if not source.shape:
            return self.make(ops.Broadcast, Type(source.dtype, shape), source)
        source = self.reshape(source, (1,) * (len(shape) - len(source.shape)) + source.shape)
        if source.shape == shape:
            return source
        return self.make(ops.Broadcast, source.type.reshaped(shape), source)

    def reshape(self, source: Value, shape: Shape) -> Value:
        if math.prod(shape) != math.prod(source.shape):
            raise self.error(f"a tile of shape {source.shape} cannot be reshaped to {shape}")
        if source.shape == shape:
            return source
        if source.constant is not None:
            return constant(source.constant, source.dtype, shape)
        return self.make(ops.Reshape, source.type.reshaped(shape), source)

    def common_shape(self, shapes: Sequence[Shape]) -> Shape:
        try:
            return np.broadcast_shapes(*shapes)
        except ValueError:
            named = " and ".join(str(shape) for shape in shapes if shape)
            raise self.error(
                f"tiles of shapes {named} do not broadcast together",
                "Counting from the last axis, lengths must be equal or 1. t[:, None] adds an axis.",
            ) from None

    def broadcast_together(self, values: Sequence[Value]) -> tuple[Shape, list[Value]]:
        """Gives tiles their common shape. Scalars stay scalars."""
        shapes = {value.shape for value in values} - {()}
        if len(shapes) <= 1:
            return next(iter(shapes), ()), list(values)
        shape = self.common_shape([value.shape for value in values])
        return shape, [self.broadcast(value, shape) if value.shape else value for value in values]

    # Arithmetic

    def raw(self, name: str, result_type: Type, *operands: Value) -> Value:
        """An elementwise op on operands that already have the right types. Constants fold."""
        if all(operand.constant is not None for operand in operands):
            with np.errstate(all="ignore"):
                arrays = [np.array([operand.constant], operand.dtype.numpy) for operand in operands]
                folded = meaning(name, operands[-1].dtype, result_type.dtype)(*arrays)
                number = (numerics.convert(folded, f64) if result_type.dtype.is_float else folded).item()
            # A NaN's payload would not survive as a Python float.
            if not (name == "bitcast" and math.isnan(number)):
                result = Value(result_type, constant=number)
                if self.record:
                    self.record.steps.append(Folded(name, operands, result, self.span))
                return result
        return self.make(ops.Elementwise, result_type, name, operands)

    def apply(self, name: str, *operands: Operand) -> Value:
        """An elementwise op, in the dtype that its operands promote to."""
        if self.widen and not TABLE[name].keeps_width:
            operands = tuple(self._widened(operand) for operand in operands)
        dtype = _operand_dtype(name, operands)
        if name in COMPARISONS and dtype.kind == "unsigned" and any(map(_may_be_negative, operands)):
            return self._compare_mixed_signs(name, *operands)
        return self.compute(name, Type(dtype), operands)

    def compute(self, name: str, common: Type, operands: Sequence[Operand]) -> Value:
        """An elementwise op, whose operands are converted to `common` and broadcast together."""
        entry = TABLE[name]
        if common.dtype.is_float and entry.domain in ("integer", "bits"):
            raise self.error(
                f"this operation works on integers, but an operand is {common.dtype}",
                "^ is an exclusive or. A power is written x ** 2."
                if name == "xor"
                else "Convert it with i32(x), or take its bits with bitcast(x, u32).",
            )
        if common.dtype.is_fp8:
            common = Type(f32)
        shape, typed = self.broadcast_together([self.coerce(operand, common.dtype) for operand in operands])
        if name in _DIVISIONS and common.dtype.is_integer:
            self.check(self.apply("ne", typed[1], 0), "division", ("integer division by zero",))
        return self.raw(name, Type(entry.result, shape) if entry.result else common.reshaped(shape), *typed)

    def select(
        self, condition: Operand, then: Operand, otherwise: Operand, common: Type | None = None
    ) -> Value:
        common = common or common_type([then, otherwise])
        arms = [self.coerce(arm, common.dtype) for arm in (then, otherwise)]
        shape, typed = self.broadcast_together([self.truth(condition), *arms])
        kind = common.reshaped(shape)
        is_tile_of_literals = bool(shape) and kind.weak and kind.dtype.is_float
        return self.raw("select", replace(kind, at_least_f32=True) if is_tile_of_literals else kind, *typed)

    def _widened(self, operand: Operand) -> Operand:
        narrow = isinstance(operand, Value) and operand.dtype.is_integer and operand.dtype.bits < 32
        return self.cast(operand, i32) if narrow else operand

    def _compare_mixed_signs(self, name: str, left: Operand, right: Operand) -> Value:
        """Compares by value: in C, -1 would be greater than every unsigned number."""
        signed_is_left = _may_be_negative(left)
        negative = self.apply("lt", left if signed_is_left else right, 0)
        if_negative = name == "ne" or name in (("lt", "le") if signed_is_left else ("gt", "ge"))
        dtype = common_type([left, right]).dtype
        return self.select(
            negative, if_negative, self.apply(name, self.cast(left, dtype), self.cast(right, dtype))
        )

    # Index arithmetic of the compiler's own, which drops what does nothing

    def index(self, operand: Operand) -> Value:
        return self.coerce(operand, self.index_dtype)

    def plus(self, a: Operand, b: Operand) -> Value:
        a, b = self.index(a), self.index(b)
        if a.constant == 0 and not a.shape:
            return b
        return a if b.constant == 0 and not b.shape else self.apply("add", a, b)

    def times(self, a: Operand, b: Operand) -> Value:
        a, b = self.index(a), self.index(b)
        for factor, other in ((a, b), (b, a)):
            if factor.constant in (0, 1) and not factor.shape:
                return other if factor.constant else factor
        return self.apply("mul", a, b)

    def guarded(self, is_valid: Value, value: Value, stand_in: Operand) -> Value:
        """The value, or a stand-in that does no harm where it is an invalid index or mask."""
        return self.call("guarded", {"value": value}, lambda _: self.select(is_valid, value, stand_in))

    def both(self, a: Value, b: Value) -> Value:
        if a.constant is not None or b.constant is not None:
            known, other = (a, b) if a.constant is not None else (b, a)
            return other if known.constant else FALSE
        return self.apply("and", a, b)

    def either(self, a: Value, b: Value) -> Value:
        if a.constant is False or b.constant is False:
            return b if a.constant is False else a
        return self.apply("or", a, b)


def recorded(name: str) -> Callable[[_Function], _Function]:
    """Records each call of a function of the core, whose first parameter is the builder, as a built-in's."""

    def decorate(function: Any) -> Any:
        _, *parameters = inspect.signature(function).parameters

        @wraps(function)
        def call(b: IRBuilder, *given: Any, **named: Any) -> Any:
            arguments = dict(zip(parameters, given, strict=False), **named)
            return b.call(name, arguments, lambda _: function(b, *given, **named))

        return call

    return decorate


def _operand_dtype(name: str, operands: Sequence[Operand]) -> DType:
    domain, dtype = TABLE[name].domain, common_type(operands).dtype
    if domain == "float":
        return float_for(dtype)
    if dtype is boolean and domain in ("number", "integer"):
        return i32
    left = operands[0]
    if (
        name in ("shl", "shr")
        and isinstance(left, Value)
        and dtype.is_integer
        and left.dtype.bits == dtype.bits
    ):
        # An unsigned count must not turn an arithmetic shift into a logical one.
        return left.dtype
    return dtype


def _may_be_negative(operand: Operand) -> bool:
    if isinstance(operand, Value):
        return operand.dtype.kind == "signed" and (operand.constant is None or operand.constant < 0)
    return operand < 0
