"""The builder of front ends, which follows the semantics of the function that is being built."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Slip, UnrolledIteration
from playground.ir.signature import Claim, Speculation
from playground.ir.types import DeviceVariable, DType, Number, Type, f32, f64, i32, i64
from playground.ir.values import Operand, Value, View

from .semantics import PLAIN, Semantics

# The ops whose exact result can be too large for their operands' dtype.
_GROWING = ("add", "sub", "mul", "neg", "abs", "shl", "pow", "floor_div", "trunc_div")


class Builder(IRBuilder):
    def __init__(self, span: Span, stage: ops.Stage, index_dtype: DType = i32, widen: bool = False) -> None:
        super().__init__(span, stage, index_dtype, widen)
        self.semantics = PLAIN
        # The dtype of a float that is made only of literals, integers and Python floats.
        self.default_float = f32
        # What must not be taken for granted, because the launch could break it.
        self.refuted: frozenset[Speculation] = frozenset()
        self.speculations: dict[Value, Speculation] = {}
        self.slips: dict[Value | None, Slip] = {}
        self.unrolled_loops: list[list[UnrolledIteration]] = []
        # The hint for the caches that C++'s accesses are given, inside `__ldcs` and its kin.
        self.cache = ""
        # Where the user has opted out of the proof.
        self.opt_outs: list[Span] = []
        self.device_variables: dict[DeviceVariable, View] = {}
        # The dtype that each operator has had. A loop's body is built again until its types settle.
        self.earlier_dtypes: dict[tuple[Span, str], DType] = {}
        # With a Partition of more axes than a grid has: this block's piece, and the pieces along each axis.
        self.piece_indices: Sequence[Value] = ()
        self.piece_counts: Sequence[Value] = ()

    @contextmanager
    def following(self, semantics: Semantics) -> Iterator[None]:
        outer, self.semantics = self.semantics, semantics
        try:
            yield
        finally:
            self.semantics = outer

    @contextmanager
    def opted_out(self, span: Span | None) -> Iterator[None]:
        """With a span, the accesses inside are exempt from the proof of race freedom."""
        outer = self.unsafe
        if span is not None:
            self.unsafe = span
            self.opt_outs.append(span)
        try:
            yield
        finally:
            self.unsafe = outer

    # What the IR's own builder leaves to a dialect

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        return self.cast(operand, self.semantics.literal_dtype(self, operand))

    def cast(self, operand: Operand, dtype: DType) -> Value:
        result = super().cast(operand, dtype)
        if isinstance(operand, Value) and operand.type.weak and operand.dtype is f32 and dtype is f64:
            # It has been rounded to f32, and should have been computed in f64 all along.
            self.speculate(result, "never meets an f64")
        return result

    def size_type(self, dtype: DType | None = None) -> Type:
        return Type(dtype or self.index_dtype, weak=self.semantics.has_exact_integers)

    def block_index(self, axis: int) -> Value:
        if not self.piece_indices:
            return super().block_index(axis)
        return self.converted(self.piece_indices[axis], self.size_type())

    def block_count(self, axis: int) -> Value:
        if not self.piece_counts:
            return self.special(f"gridDim.{'xyz'[axis]}")
        return self.converted(self.piece_counts[axis], self.size_type())

    def counted_from_end(self, index: Value, extent: Value) -> Value:
        if not self.semantics.wraps_negative_indices or index.dtype.kind != "signed" or index.type.witness:
            return index
        if index.constant is not None:
            return self.apply("add", extent, index) if index.constant < 0 else index
        if self.is_refuted("is not negative"):
            wrapped = self.select(self.apply("lt", index, 0), self.apply("add", index, extent), index)
            self.slips[wrapped] = "negative index"
            return wrapped
        if isinstance(self.makers.get(index), ops.Special):
            return index
        # A copy has a range of its own, which the conditions around this access can narrow.
        return self.speculate(self.raw("cast", index.type, index), "is not negative")

    def type_of(self, name: str, *operands: Operand) -> Type:
        """The scalar type of an op's result, without building the op."""
        with self.inside([]):
            return self.semantics.operate(self, name, operands).type.reshaped(())

    def where(self, condition: Operand, then: Operand, otherwise: Operand) -> Value:
        """A select, in the type that the dialect gives a conditional expression."""
        return self.select(condition, then, otherwise, self.semantics.selected_type(self, [then, otherwise]))

    # Integers that do not overflow

    def is_refuted(self, claim: Claim) -> bool:
        return bool(self.refuted) and Speculation(claim, self.span) in self.refuted

    def speculate(self, value: Value, claim: Claim) -> Value:
        self.speculations[value] = Speculation(claim, self.span)
        return value

    def as_size(self, value: Value) -> Operand:
        """A length or a count that the compiler has worked out, as the user's arithmetic should see it."""
        if value.constant is not None and not value.shape:
            return value.constant
        if value.type.weak or not self.semantics.has_exact_integers:
            return value
        return self.raw("cast", replace(value.type, weak=True), value)

    def exact_dtype(self, operands: Sequence[Operand], grows: bool) -> DType:
        """32 bits, unless an operand needs more or the launch has shown that this op's result may."""
        is_narrow = all(map(i32.holds, map(_largest, operands)))
        is_folded = all(not isinstance(each, Value) or each.constant is not None for each in operands)
        return i32 if is_narrow and not (grows and (is_folded or self.is_refuted("fits in 32 bits"))) else i64

    def exactly(self, name: str, operands: Sequence[Operand]) -> Value:
        """An op on integers that means what it does in 64 bits, and is done in 32 where that is the same."""
        dtype = self.exact_dtype(operands, name in _GROWING)
        result = self.compute(name, Type(dtype, weak=True), operands)
        return self.speculate(result, "fits in 32 bits") if dtype is i32 and name in _GROWING else result


def _largest(operand: Operand) -> Number:
    if not isinstance(operand, Value):
        return operand
    return operand.dtype.highest if operand.constant is None else operand.constant
