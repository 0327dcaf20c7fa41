"""Builds a kernel again with its calls recorded, and reads from that record what the IR leaves out."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from playground.diagnostics.languages import RUST
from playground.frontend.core import overhang
from playground.frontend.core.builder import Builder
from playground.frontend.core.lookup import Dependencies
from playground.frontend.core.specialise import specialise
from playground.ir import ops
from playground.ir.calls import CallRecord, Evaluated, Folded, NamedConstant
from playground.ir.rewriting import with_regions
from playground.ir.signature import ArrayFacts, ConstFacts, Signature
from playground.ir.types import DType
from playground.ir.values import Operand, Value, View
from playground.ir.walk import operands, result_of, walk

from ..subject import Original
from .nodes import CallFrame, FramedSpan, IndexedWindow, NamedNumber, use_counts
from .symbols import Symbols, number_of

_WINDOW_CALLS = ("window", "own_window", "own_sub_window")


class RecordedKernel:
    """A program whose ops say which call of a helper they belong to, and a builder to rewrite it with."""

    def __init__(self, subject: Original, signature: Signature, generics: Iterable[NamedNumber]) -> None:
        function = subject.function
        self.subject, self.kernel = subject, CallFrame(function.name, function.span, function)
        # What rewriting has put in the place of each value.
        self.replaced: dict[Value, Value] = {}
        # What a reviewer should know, in order and once each.
        self.notes: dict[str, None] = {}
        self.builtin_calls: list[CallRecord] = []
        self._symbols = Symbols(generics)
        self._frames: dict[Value | ops.Op, CallFrame] = {}
        self._name_const_parameters(signature)

        record = CallRecord(function.name, function.span)
        program = specialise(function, subject.header, signature, Dependencies(), record)
        self._read(record, self.kernel)
        _name_narrow_indices(record, program.body)
        self._windows = {
            call.result.origin: call for call in self.builtin_calls if call.name in _WINDOW_CALLS
        }

        self.b = Builder(FramedSpan.of(program.span, self.kernel), program.stage, program.index_dtype)
        self.b.declared += program.declared
        self.b.record = self._rewriting = CallRecord(function.name, function.span)
        located = replace(program, body=self._located(program.body))
        self.program = replace(
            overhang.written_out(self.b, located), parameters=self._distinct(program.parameters)
        )
        self.b.makers.update((result, op) for op in self.program.all_ops if (result := result_of(op)))
        # The results of the ops that had to be masked, to keep the overhang of a tile out of them.
        self.masked = set(map(result_of, set(located.all_ops) - set(self.program.all_ops))) - {None}

    @property
    def symbols(self) -> Symbols:
        """Up to date with the constants that rewriting has folded so far."""
        self._read(self._rewriting, self.kernel)
        self._rewriting.steps.clear()
        return self._symbols

    def note(self, sentence: str) -> None:
        self.notes[sentence] = None

    def current(self, value: Value) -> Value:
        while value in self.replaced:
            value = self.replaced[value]
        return value

    def root(self, view: View) -> View | None:
        """The array argument of which a view is a part."""
        return next((root for root in self.program.arrays.values() if root.base is view.base), None)

    def _name_const_parameters(self, signature: Signature) -> None:
        symbols = self._symbols
        for parameter, facts in zip(self.subject.header.parameters, signature.arguments, strict=True):
            if isinstance(facts, ConstFacts) and (number := number_of(facts.value)) is not None:
                term = symbols.term(number)
                named = term if isinstance(term, NamedNumber) else symbols.constant(parameter.name, number)
                symbols.define(self.kernel, parameter.name, named, number)
                if self.subject.language == "rust" and isinstance(named, NamedNumber):
                    symbols.name_length(named)

    def _read(self, record: CallRecord, frame: CallFrame) -> None:
        """Gives each call of a helper a frame, and works out how each constant was written."""
        symbols = self._symbols
        for step in record.steps:
            match step:
                case ops.Op():
                    # The front end may go on to replace an op by one with the same result.
                    self._frames[result_of(step) or step] = frame
                    symbols.emit(step)
                case Folded():
                    symbols.fold(step)
                case NamedConstant():
                    symbols.name_constant(step)
                case Evaluated():
                    symbols.evaluate(frame, step)
                case CallRecord(definition=None):
                    self.builtin_calls.append(step)
                    self._read(step, frame)
                case CallRecord():
                    inner = CallFrame(step.name, step.definition, step.function, frame, step.span)
                    inner.result_names = step.result_names
                    symbols.enter(inner, step.arguments, step.parameters)
                    self._read(step, inner)
                    symbols.leave(inner)

    def _located(self, region: ops.Region) -> ops.Region:
        """With a `FramedSpan` for each op's span, and the tile index of each window that has one."""
        located = []
        for op in region:
            site = FramedSpan.of(op.span, self._frames.get(result_of(op) or op))
            if isinstance(op, ops.LoadTile | ops.StoreTile) and (call := self._windows.get(op.window.origin)):
                op = replace(op, window=self._indexed(op.window, call))
            located.append(replace(with_regions(op, self._located), span=site))
        return located

    def _indexed(self, window: ops.Window, call: CallRecord) -> ops.Window:
        if call.name == "window" and not window.on_grid:
            return window
        index = call.arguments.get("index", ())
        at = tuple(self.argument(call, each, self.b.index_dtype) for each in index)
        place = (window.view, window.origin, window.shape, window.on_grid, window.unsafe)
        return IndexedWindow(*place, at=at, in_own_piece=call.name != "window")

    def argument(self, call: CallRecord, given: Operand, dtype: DType) -> Value:
        """What a built-in was given. A number becomes a constant of `dtype`, written as the user wrote it."""
        if isinstance(given, Value):
            return given
        value, terms = self.b.cast(given, dtype), self._symbols.terms
        for operand in (operand for op in call.all_ops() for operand in operands(op)):
            if operand.constant == given and operand in terms:
                terms[value] = terms[operand]
        return value

    def _distinct(self, parameters: dict[str, View | Value]) -> dict[str, View | Value]:
        """Rust cannot borrow one array twice, so parameters that are given the same one become one."""
        distinct = dict(parameters)
        for name, facts in self.subject.facts.items():
            if isinstance(facts, ArrayFacts) and facts.same_as:
                self.note(f"{name} is the same array as {facts.same_as}, which stands for both.")
                del distinct[name]
        return distinct


def _name_narrow_indices(record: CallRecord, body: ops.Region) -> None:
    """Rust names an index after it has widened it, and may then use only the narrow one."""
    live = use_counts(body)
    indices = {op.result for op in walk(body) if isinstance(op, ops.Special)}
    for op in record.all_ops():
        if isinstance(op, ops.Elementwise) and op.name == "cast" and op.span.language is RUST:
            (source,) = op.operands
            if source in indices and op.result not in live:
                source.name = source.name or op.result.name
