"""Runs the front end, and keeps what the IR leaves out: the calls of helpers and the names of constants."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from playground.diagnostics import Span
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import flatten
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.functions import AnyFunction, Function
from playground.frontend.core.lookup import Dependencies
from playground.frontend.core.specialise import header_of, specialise
from playground.frontend.python.expressions import Evaluator
from playground.frontend.python.statements import Body
from playground.ir import ops, overhang
from playground.ir.program import Program
from playground.ir.signature import ArrayFacts, ConstFacts, Signature
from playground.ir.types import Type, next_serial
from playground.ir.values import Value, View
from playground.ir.walk import operands

from ..subject import Subject
from .nodes import Frame, Site, Symbol, symbols_in, use_counts
from .symbols import Symbols, number_of

_Op = TypeVar("_Op", bound=ops.Op)
Inline = Callable[[Compilation, AnyFunction, list[Any], dict[str, Any]], Any]


class Recorder(Builder):
    """A builder that marks each op with its call, and follows symbols through the folding of constants."""

    def __init__(self, like: Builder, frame: Frame, symbols: Symbols) -> None:
        super().__init__(like.span, like.stage, like.index_dtype, like.widen)
        self.semantics, self.default_float, self.refuted = like.semantics, like.default_float, like.refuted
        self.frame, self.symbols = frame, symbols
        # Since the front end last reported a node.
        self.emitted: list[ops.Op] = []

    def emit(self, kind: type[_Op], *fields: Any, **named: Any) -> _Op:
        span = self.span
        with self.at(Site(span.source, span.line, span.start, span.end, span.caller, self.frame)):
            op = super().emit(kind, *fields, **named)
        self.emitted.append(op)
        if span.source.is_rust:
            self.symbols.recall(operands(op), span)
        return op

    def resume(self, op: ops.Op) -> None:
        """What is built next belongs to the call in which this op was built."""
        if isinstance(op.span, Site) and op.span.frame is not None:
            self.frame = op.span.frame

    def call(self, frame: Frame, given: list[tuple[str, Any]], build: Callable[[list[Any]], Any]) -> Any:
        """What `build` makes of the arguments, inside a new frame."""
        frame.parent, frame.call = caller, _ = self.frame, self.span
        frame.arguments.update(given)
        self.frame = frame
        try:
            return build([self.symbols.pass_to(frame, name, item) for name, item in given])
        finally:
            self.frame = caller

    def raw(self, name: str, result_type: Type, *given: Value) -> Value:
        result = super().raw(name, result_type, *given)
        if result.constant is not None:
            if self.span.source.is_rust:
                self.symbols.recall(given, self.span)
            parts = [(self.symbols.term(operand), operand.constant or 0) for operand in given]
            if any(symbols_in(term := self.symbols.combine(name, parts, result.constant))):
                self.symbols.terms[result] = term
        return result


@dataclass(frozen=True)
class Recording:
    subject: Subject
    program: Program
    b: Recorder
    kernel: Frame
    # What rewriting has put in the place of each value.
    replaced: dict[Value, Value] = field(default_factory=dict)
    # What a reviewer should know, in order and once each.
    notes: dict[str, None] = field(default_factory=dict)

    def current(self, value: Value) -> Value:
        while value in self.replaced:
            value = self.replaced[value]
        return value

    @property
    def symbols(self) -> Symbols:
        return self.b.symbols

    def root(self, view: View) -> View | None:
        """The array argument of which a view is a part."""
        return next((root for root in self.program.arrays.values() if root.base is view.base), None)


def record(subject: Subject, signature: Signature, generics: Iterable[Symbol]) -> Recording:
    function = subject.function
    kernel, symbols = Frame(function.name, function.span, function), Symbols(generics)
    builders: list[Recorder] = []
    for parameter, facts in zip(subject.header.parameters, signature.arguments, strict=True):
        if isinstance(facts, ConstFacts) and (number := number_of(facts.value)) is not None:
            term = symbols.term(number)
            named = term if isinstance(term, Symbol) else symbols.constant(parameter.name, number)
            symbols.define(kernel, parameter.name, named, number)
            if subject.language == "rust" and isinstance(named, Symbol):
                symbols.name_length(named)

    def prepare(compilation: Compilation) -> None:
        compilation.b = b = Recorder(compilation.b, kernel, symbols)
        builders.append(b)
        calls = _Calls(b, compilation.inline)

        def observe(evaluator: Evaluator, node: ast.AST, item: Any) -> None:
            if isinstance(evaluator, Body):
                symbols.observe(b.frame, evaluator, node, item, b.emitted, calls.returned)
                b.emitted.clear()
                calls.returned.clear()

        compilation.observe, compilation.observe_constant = observe, symbols.name_constant
        compilation.inline, compilation.enter = calls.inline, calls.enter

    program = specialise(function, subject.header, signature, Dependencies(), prepare)
    builders[0].widen = False
    program = overhang.written_out(builders[0], program, builders[0].resume)
    live = use_counts(program.body)
    for op in builders[0].makers.values():
        # Rust names an index after it has widened it, and may then use only the narrow one.
        if isinstance(op, ops.Elementwise) and op.name == "cast" and op.span.source.is_rust:
            source = op.operands[0]
            if (
                isinstance(builders[0].makers.get(source), ops.Special)
                and op.result not in live
                and not source.name
            ):
                source.name = op.result.name
    # One array cannot be lent twice, so it becomes one parameter.
    same = {n: f.same_as for n, f in subject.facts.items() if isinstance(f, ArrayFacts) and f.same_as}
    parameters = {name: given for name, given in program.parameters.items() if name not in same}
    notes = (f"{name} is the same array as {first}, which stands for both." for name, first in same.items())
    return Recording(
        subject, replace(program, parameters=parameters), builders[0], kernel, notes=dict.fromkeys(notes)
    )


class _Calls:
    """Gives each call of a helper a frame."""

    def __init__(self, b: Recorder, inline: Inline) -> None:
        self.b, self._inline = b, inline
        # Since the front end last reported a node.
        self.returned: list[Frame] = []

    def inline(
        self, compilation: Compilation, function: AnyFunction, given: list[Any], named: dict[str, Any]
    ) -> Any:
        if not isinstance(function, Function):
            return self._inline(compilation, function, given, named)
        names = [parameter.name for parameter in header_of(function, Dependencies()).parameters]
        frame = Frame(function.name, function.span, function, arguments=dict.fromkeys(names))

        def build(passed: list[Any]) -> Any:
            keywords = dict(zip(named, passed[len(given) :], strict=True))
            return self._inline(compilation, function, passed[: len(given)], keywords)

        return self._call(frame, [*zip(names, given, strict=False), *named.items()], build)

    def enter(
        self, name: str, span: Span, given: list[tuple[str, Any]], build: Callable[[list[Any]], Any]
    ) -> Any:
        return self._call(Frame(name, span), given, build)

    def _call(self, frame: Frame, given: list[tuple[str, Any]], build: Callable[[list[Any]], Any]) -> Any:
        first = next_serial()
        result = self.b.call(frame, given, build)
        for value in flatten(result):
            if isinstance(value, Value) and value.serial > first and value not in frame.result_names:
                # The caller gives it a name of its own.
                frame.result_names[value], value.name = value.name, ""
        self.returned.append(frame)
        return result
