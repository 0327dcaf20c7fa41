"""The base of the passes that replace some ops by others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from playground.diagnostics import CompileError
from playground.ir import ops
from playground.ir.calls import as_parameter
from playground.ir.elementwise import TABLE
from playground.ir.rewriting import Rewriter, with_regions
from playground.ir.types import Type, i32, u32
from playground.ir.values import Operand, Value, Variable
from playground.ir.walk import result_of, substitute

from .nodes import CallFrame, FramedSpan, refusal, remove_unused
from .recording import RecordedKernel

_MOST_PASSES = 40
_Result = TypeVar("_Result")


class TranslationPass(Rewriter):
    def __init__(self, recording: RecordedKernel) -> None:
        super().__init__(recording.b)
        self.recording = recording
        self.replaced, self.note = recording.replaced, recording.note
        self._changed = False

    def run(self, body: ops.Region) -> ops.Region:
        rewritten = self.rewritten(body)
        remove_unused(rewritten)
        return rewritten

    def settle(self, body: ops.Region) -> ops.Region:
        """Runs until nothing changes, so that a rule may emit what other rules then rewrite."""
        for _ in range(_MOST_PASSES):
            self._changed = False
            body = self.run(body)
            if not self._changed:
                return body
        raise AssertionError("the rules undo each other")

    def rewrite(self, op: ops.Op) -> Value | None:
        """Emits what stands for an op whose operands and regions are new, and returns the op's new result."""
        return self.keep(op)

    def visit(self, op: ops.Op) -> None:
        op = with_regions(substitute(op, self.recording.current), self.rewritten)
        before = len(self.b.region)
        new, result = self.rewrite(op), result_of(op)
        emitted = self.b.region[before:]
        self._changed |= emitted != [op]
        if new is not None and result is not None and new is not result:
            self.stand_in(new, result, is_fresh=self.b.makers.get(new) in emitted)

    def stand_in(self, new: Value, old: Value, is_fresh: bool) -> None:
        self.replaced[old] = new
        if is_fresh:
            new.name = old.name

    def made_by(self, value: Value, name: str) -> tuple[Value, ...] | None:
        """The operands of the elementwise op that gave a value, if it has that name."""
        maker = self.b.makers.get(value)
        return maker.operands if isinstance(maker, ops.Elementwise) and maker.name == name else None

    def calc(self, name: str, *operands: Operand) -> Value:
        """An elementwise op on values of one dtype, which literals take. Nothing is checked."""
        b = self.b
        dtype = next(item.dtype for item in operands if isinstance(item, Value))
        shape, typed = b.broadcast_together([b.coerce(item, dtype) for item in operands])
        return b.raw(name, Type((name in TABLE and TABLE[name].result) or dtype, shape), *typed)

    def as_function(self, name: str, purpose: str, build: Callable[..., _Result], **given: Any) -> _Result:
        """What `build` makes of the given arguments, which will be printed as a function of its own."""
        call = self.b.span
        frame = CallFrame(
            name, parent=call.frame if isinstance(call, FramedSpan) else None, call=call, purpose=purpose
        )
        parameters = {name: as_parameter(item) for name, item in given.items()}
        self.recording.symbols.enter(frame, given, parameters)
        with self.b.at(FramedSpan.of(call, frame)):
            return build(*parameters.values())

    def named(self, name: str, value: Value) -> Value:
        value.name = name if value.constant is None else ""
        return value

    def name_indices(self, indices: Sequence[Value], prefix: str = "at") -> None:
        for index, axis in zip(indices[::-1], ("column", "row"), strict=False):
            if not index.name and len(indices) > 1:
                self.named(f"{prefix}_{axis}", index)

    def variable(self, name: str, start: Value) -> Variable:
        variable = Variable(Type(start.dtype, start.shape), name)
        self.b.emit(ops.Declare, variable)
        self.b.emit(ops.Assign, variable, start)
        return variable

    def read(self, variable: Variable) -> Value:
        return self.b.make(ops.Read, variable.type, variable)

    def from_lane(self, mode: str, value: Value, lane: Operand) -> Value:
        """A shuffle over the whole warp."""
        b = self.b
        return b.make(
            ops.Shuffle, Type(value.dtype), mode, b.cast(u32.highest, u32), value, b.coerce(lane, i32)
        )

    def refusal(self, dialect: str, feature: str, hint: str = "") -> CompileError:
        return refusal(dialect, feature, self.b.span, hint)
