"""Blocks, `let`, branches and jumps. Each is an expression, and may have a value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NoReturn

from playground.frontend.core.control import CHOSEN, Build, Control, Exit
from playground.frontend.core.items import Conflict
from playground.frontend.core.joins import JoinEdge, Names
from playground.ir.types import boolean
from playground.ir.values import FALSE, Message, Value

from . import syntax
from .frame import Frame, JumpLabel, evaluates
from .inference import guess_of, guessed
from .paths import resolve_type
from .patterns import bind, matches
from .places import conform, describe, share_types, type_of, value_of
from .types import RustType, agree
from .values import UNASSIGNED, UNIT, Enum, MemoryRef


class RustControl(Control):
    """In Rust, variables have block scope, and all the paths to a join must bring values of one type."""

    has_block_scope = True

    def __init__(self, frame: Frame) -> None:
        super().__init__(frame.b, frame.session)
        self.frame = frame

    def scoped(self) -> AbstractContextManager[None]:
        return self.frame.scoped()

    def require_one_type(self, items: Sequence[Any]) -> None:
        frame = self.frame
        for item in items[1:]:
            share_types(frame, items[0], item)
            if not agree(type_of(frame, items[0]), type_of(frame, item)):
                first, second = describe(frame, items[0]), describe(frame, item)
                raise frame.error(
                    f"this is {first} on one path, and {second} on another",
                    "Every path must give the same type. A ; after the last expression gives ().",
                )

    def align_arms(self, edges: Sequence[JoinEdge]) -> None:
        """A shared reference to a number is that number, so a reference to an element must become one too."""
        if any(isinstance(edge.names[CHOSEN], Value) for edge in edges):
            for edge in edges:
                if isinstance(edge.names[CHOSEN], MemoryRef):
                    with self.b.inside(edge.region):
                        edge.names[CHOSEN] = value_of(self.frame, edge.names[CHOSEN])

    def select(self, test: Value, items: Sequence[Any]) -> Value:
        return guessed(super().select(test, items), guess_of(items[0]))

    def resume(self, names: Names | None, result: str) -> Any:
        if isinstance(item := super().resume(names, result), Conflict):
            raise self.b.error(f"this is {item.first} on one path, and {item.second} on another")
        return item


def panic(frame: Frame, message: Message) -> NoReturn:
    """The fault is recorded, and the thread ends."""
    frame.b.check(FALSE, "assert", message)
    RustControl(frame).end_thread()


# Blocks


@evaluates(syntax.BlockExpr, syntax.Expansion)
def _block(frame: Frame, node: syntax.BlockExpr, expected: RustType) -> Any:
    def labelled(exit_: Exit) -> Any:
        with frame.labelled(JumpLabel(node.label, exit_, None, expected)):
            return _statements(frame, node, expected)

    with frame.b.opted_out(node.unsafe):
        return RustControl(frame).block(labelled) if node.label else _statements(frame, node, expected)


def _statements(frame: Frame, node: syntax.BlockExpr, expected: RustType) -> Any:
    with frame.scoped():
        frame.scope = frame.scope.inside(node)
        for statement in node.statements:
            if not isinstance(statement, syntax.Item):
                frame.evaluate(statement)
        return UNIT if node.tail is None else frame.evaluate(node.tail, expected)


def subject_of(
    frame: Frame, node: syntax.Node, patterns: Sequence[syntax.Node], expected: RustType = None
) -> Any:
    """What patterns are matched against. With `ref` in one of them, it is borrowed."""
    parts = (part for pattern in patterns for part in syntax.walk(pattern))
    if any(isinstance(part, syntax.Binding) and part.by_reference and part.mutable for part in parts):
        node = syntax.Borrow(node, True, span=node.span)
    return frame.evaluate(node, expected)


@evaluates(syntax.Let)
def _let(frame: Frame, node: syntax.Let, expected: RustType) -> Any:
    kind = resolve_type(frame, node.type)
    if node.value is None:
        for part in syntax.walk(node.pattern):
            if isinstance(part, syntax.Binding):
                frame.declare(part.name, UNASSIGNED, True, kind if part is node.pattern else None)
        return UNIT
    with frame.b.at(frame.span(node.value)):
        item = conform(frame, subject_of(frame, node.value, [node.pattern], kind), kind)
    if node.otherwise is None:
        bind(frame, node.pattern, item, kind)
        return UNIT
    outer, otherwise = dict(frame.locals), node.otherwise

    def refused() -> Any:
        frame.locals = outer
        frame.evaluate(otherwise)
        raise frame.error(
            "the `else` of a `let` must not reach its end", "End it with return, break or continue."
        )

    return RustControl(frame).branch(matches(frame, node.pattern, item, kind), lambda: UNIT, refused)


# Branches


def condition(frame: Frame, node: syntax.Node) -> Value:
    """A `let` among conditions also declares its names."""
    with frame.b.at(frame.span(node)):
        if isinstance(node, syntax.Matches):
            return matches(frame, node.pattern, subject_of(frame, node.value, [node.pattern]))
        test: Value = conform(frame, frame.evaluate(node, boolean), boolean)
        if test.shape:
            raise frame.error(f"a condition must be one bool, but this is {describe(frame, test)}")
        return test


def when(frame: Frame, tests: Sequence[Callable[[], Value]], then: Build, otherwise: Build | None) -> Any:
    """Each test is made only if those before it have passed. `otherwise` does not see their names."""
    outer = frame.locals

    def unmatched() -> Any:
        frame.locals = dict(outer)
        return UNIT if otherwise is None else otherwise()

    def nested(rest: Sequence[Callable[[], Value]], passed: Build, failed: Build) -> Any:
        with frame.scoped():
            if not rest:
                return passed()
            return RustControl(frame).branch(rest[0](), lambda: nested(rest[1:], passed, failed), failed)

    def either(exit_: Exit) -> Any:
        nested(tests, lambda: RustControl(frame).leave(exit_, then()), lambda: UNIT)
        return unmatched()

    if otherwise is None or len(tests) < 2:
        return nested(tests, then, unmatched)
    return RustControl(frame).block(either)


def tests_of(frame: Frame, conditions: Sequence[syntax.Node]) -> list[Callable[[], Value]]:
    return [partial(condition, frame, each) for each in conditions]


@evaluates(syntax.IfExpr)
def _if(frame: Frame, node: syntax.IfExpr, expected: RustType) -> Any:
    otherwise = partial(frame.evaluate, node.otherwise, expected) if node.otherwise else None
    return when(
        frame, tests_of(frame, node.conditions), partial(frame.evaluate, node.then, expected), otherwise
    )


@evaluates(syntax.Matches)
def _stray_condition(frame: Frame, node: syntax.Matches, expected: RustType) -> Any:
    raise frame.error("`let` is a condition only directly in an `if` or a `while`")


@evaluates(syntax.MatchExpr)
def _match(frame: Frame, node: syntax.MatchExpr, expected: RustType) -> Any:
    subject = subject_of(frame, node.subject, [arm.pattern for arm in node.arms])
    unmatched: Message = (f"no arm of this match is for the value of {node.subject.span.text}",)

    def guarded(arm: syntax.Arm) -> Value:
        test: Value = RustControl(frame).branch(
            matches(frame, arm.pattern, subject),
            partial(condition, frame, arm.guards[0]),
            lambda: FALSE,
        )
        return test

    def from_arm(position: int) -> Any:
        if position == len(node.arms):
            panic(frame, unmatched)
        arm = node.arms[position]
        body = partial(frame.evaluate, arm.body, expected)
        test = partial(matches, frame, arm.pattern, subject)
        if position == len(node.arms) - 1 and not arm.guards:
            with frame.scoped():
                if (passes := test()).constant is False:
                    panic(frame, unmatched)
                if not _names_every_variant(frame, node, subject):
                    frame.b.check(passes, "assert", unmatched)
                return body()
        is_simple = len(arm.guards) == 1 and not isinstance(arm.guards[0], syntax.Matches)
        tests: list[Callable[[], Value]] = (
            [partial(guarded, arm)] if is_simple else [test, *tests_of(frame, arm.guards)]
        )
        return when(frame, tests, body, partial(from_arm, position + 1))

    return from_arm(0)


def _names_every_variant(frame: Frame, node: syntax.MatchExpr, subject: Any) -> bool:
    """Where this is not evident, a value that no arm is for is a fault."""
    with frame.b.inside([]):
        whole = value_of(frame, subject)
    covered = set()
    for pattern in (arm.pattern for arm in node.arms if not arm.guards):
        parts = getattr(pattern, "elements", ())
        if all(isinstance(part, syntax.Wildcard | syntax.Binding | syntax.Rest) for part in parts):
            covered.add(getattr(getattr(pattern, "path", pattern), "name", ""))
    return isinstance(whole, Enum) and covered >= set(whole.kind.variants)


# Jumps


@evaluates(syntax.BreakExpr, syntax.ContinueExpr)
def _jump(frame: Frame, node: syntax.BreakExpr | syntax.ContinueExpr, expected: RustType) -> Any:
    for label in reversed(frame.labels):
        if node.label != label.name if node.label else label.continue_ is None:
            continue
        if isinstance(node, syntax.BreakExpr):
            if node.value is not None and not label.break_.result:
                raise frame.error("only `loop` and a labelled block can be left with a value")
            item = UNIT if node.value is None else frame.evaluate(node.value, label.expected)
            RustControl(frame).leave(label.break_, item)
        if label.continue_ is not None:
            RustControl(frame).leave(label.continue_)
    raise frame.certain_error(
        f"no loop around this is called {node.label}" if node.label else "this stands outside any loop"
    )


def return_with(frame: Frame, item: Any) -> NoReturn:
    if frame.return_exit is not None:
        RustControl(frame).leave(frame.return_exit, conform(frame, item, frame.result_type))
    if item != UNIT:
        raise frame.certain_error("a kernel returns nothing", "Write its results to an array.")
    RustControl(frame).end_thread()


@evaluates(syntax.ReturnExpr)
def _return(frame: Frame, node: syntax.ReturnExpr, expected: RustType) -> Any:
    return_with(frame, UNIT if node.value is None else frame.evaluate(node.value, frame.result_type))
