"""Blocks, `let`, branches and jumps. Each is an expression, and may have a value."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from playground.frontend.core import flow
from playground.frontend.core.flow import Conflict, Edge, Names
from playground.ir import ops
from playground.ir.types import boolean, next_serial
from playground.ir.values import FALSE, Message, Value

from . import syntax
from .frame import Diverged, Exit, Frame, evaluates
from .inference import guess_of, guessed
from .paths import resolve_type
from .patterns import bind, matches
from .places import conform, describe, share_types, type_of, value_of
from .types import RustType, agree
from .values import UNASSIGNED, UNIT, Enum, Memory

Build = Callable[[], Any]
# A dot keeps these keys apart from the variables', which the C++ is named after.
_CHOSEN = "chosen."


def path_from(frame: Frame, names: Names, build: Build, result: str = "") -> Names | None:
    """Returns the variables at the end of one path, with its value as `result`; None if it jumps away."""
    frame.session.names = dict(names)
    try:
        with frame.scoped():
            item = build()
    except Diverged:
        return None
    return {**frame.session.names, result: item} if result else frame.session.names


def resume(frame: Frame, names: Names | None, result: str = "") -> Any:
    """Goes on from where paths have met, and returns the value that they brought."""
    if names is None:
        raise Diverged
    frame.session.names = dict(names)
    item = frame.session.names.pop(result, UNIT)
    if isinstance(item, Conflict):
        raise frame.error(f"this is {item.first} on one path, and {item.second} on another")
    return item


def require_one_type(frame: Frame, items: Sequence[Any]) -> None:
    for item in items[1:]:
        share_types(frame, items[0], item)
        if not agree(type_of(frame, items[0]), type_of(frame, item)):
            raise frame.error(
                f"this is {describe(frame, items[0])} on one path, and {describe(frame, item)} on another",
                "Every path must give the same type. A ; after the last expression gives ().",
            )


def branch(frame: Frame, test: Value, then: Build, otherwise: Build) -> Any:
    """Arms that only compute a number become a select."""
    if test.constant is not None:
        with frame.scoped():
            return then() if test.constant else otherwise()
    b, before, first_local = frame.b, frame.session.names, next_serial()
    regions: list[ops.Region] = [[], []]
    edges = []
    for region, arm in zip(regions, (then, otherwise), strict=True):
        with b.inside(region):
            if (names := path_from(frame, before, arm, _CHOSEN)) is not None:
                edges.append(Edge(region, names))
    if any(isinstance(edge.names[_CHOSEN], Value) for edge in edges):
        # A shared reference to a number is that number, so one to an element must become one too.
        for edge in edges:
            with b.inside(edge.region):
                if isinstance(edge.names[_CHOSEN], Memory):
                    edge.names[_CHOSEN] = value_of(frame, edge.names[_CHOSEN])
    items = [edge.names[_CHOSEN] for edge in edges]
    require_one_type(frame, items)
    if len(edges) == 2 and all(_only_computes(edge, before) for edge in edges):
        b.region.extend(op for region in regions for op in region)
        frame.session.names = before
        return guessed(b.select(test, *items), guess_of(items[0]))
    return resume(frame, flow.meet(b, edges, first_local, lambda: b.emit(ops.If, test, *regions)), _CHOSEN)


def _only_computes(edge: Edge, before: Names) -> bool:
    item = edge.names[_CHOSEN]
    is_scalar = isinstance(item, Value) and not item.shape
    is_pure = is_scalar and all(isinstance(op, ops.Pure) for op in edge.region)
    return is_pure and all(edge.names[key] is held for key, held in before.items())


@contextmanager
def opened(frame: Frame, *exits: Exit) -> Iterator[None]:
    frame.session.exits.extend(exits)
    try:
        yield
    finally:
        del frame.session.exits[-len(exits) :]


def leave(frame: Frame, exit_: Exit, item: Any = UNIT) -> NoReturn:
    names = {key: held for key, held in frame.session.names.items() if key in exit_.keys}
    if exit_.result:
        require_one_type(frame, [*(edge.names[exit_.result] for edge in exit_.edges[:1]), item])
        names[exit_.result] = item
    frame.b.emit(exit_.jump, exit_.target)
    exit_.edges.append(Edge(frame.b.region, names))
    raise Diverged


def leavable(frame: Frame, build: Callable[[Exit], Any], expected: RustType = None) -> Any:
    """Code that may be left early through the exit that `build` is given."""
    b, before = frame.b, frame.session.names

    def body(target: ops.Target, edges: list[Edge]) -> Names | None:
        exit_ = Exit(ops.Break, target, edges, frozenset(before), _CHOSEN, expected)
        with opened(frame, exit_):
            names = path_from(frame, before, partial(build, exit_), _CHOSEN)
        if names is not None and edges:
            require_one_type(frame, [edges[0].names[_CHOSEN], names[_CHOSEN]])
        return names

    names = flow.block(b, body)
    if names is None and isinstance(block := b.region[-1], ops.Block):
        # Every path jumps further away, so nothing leaves through this block.
        b.region[-1:] = block.body
        for edges in (each.edges for each in frame.session.exits):
            edges[:] = [Edge(b.region, edge.names) if edge.region is block.body else edge for edge in edges]
    return resume(frame, names, _CHOSEN)


def panic(frame: Frame, message: Message) -> NoReturn:
    """The fault is recorded, and the thread ends."""
    frame.b.check(FALSE, "assert", message)
    frame.b.emit(ops.Return)
    raise Diverged


# Blocks


@evaluates(syntax.Block, syntax.Expansion)
def _block(frame: Frame, node: syntax.Block, expected: RustType) -> Any:
    def labelled(exit_: Exit) -> Any:
        frame.loops.append((node.label, exit_, None))
        try:
            return _statements(frame, node, expected)
        finally:
            frame.loops.pop()

    with frame.opted_out(node.unsafe):
        return leavable(frame, labelled, expected) if node.label else _statements(frame, node, expected)


def _statements(frame: Frame, node: syntax.Block, expected: RustType) -> Any:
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

    return branch(frame, matches(frame, node.pattern, item, kind), lambda: UNIT, refused)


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
            return (
                branch(frame, rest[0](), lambda: nested(rest[1:], passed, failed), failed)
                if rest
                else passed()
            )

    def either(exit_: Exit) -> Any:
        nested(tests, lambda: leave(frame, exit_, then()), lambda: UNIT)
        return unmatched()

    return nested(tests, then, unmatched) if otherwise is None or len(tests) < 2 else leavable(frame, either)


def tests_of(frame: Frame, conditions: Sequence[syntax.Node]) -> list[Callable[[], Value]]:
    return [partial(condition, frame, each) for each in conditions]


@evaluates(syntax.If)
def _if(frame: Frame, node: syntax.If, expected: RustType) -> Any:
    otherwise = partial(frame.evaluate, node.otherwise, expected) if node.otherwise else None
    return when(
        frame, tests_of(frame, node.conditions), partial(frame.evaluate, node.then, expected), otherwise
    )


@evaluates(syntax.Matches)
def _stray_condition(frame: Frame, node: syntax.Matches, expected: RustType) -> Any:
    raise frame.error("`let` is a condition only directly in an `if` or a `while`")


@evaluates(syntax.Match)
def _match(frame: Frame, node: syntax.Match, expected: RustType) -> Any:
    subject = subject_of(frame, node.subject, [arm.pattern for arm in node.arms])
    unmatched: Message = (f"no arm of this match is for the value of {node.subject.span.text}",)

    def guarded(arm: syntax.Arm) -> Value:
        test: Value = branch(
            frame,
            matches(frame, arm.pattern, subject),
            partial(condition, frame, arm.guards[0]),
            lambda: FALSE,
        )
        return test

    def from_arm(position: int) -> Any:
        if position == len(node.arms):
            panic(frame, unmatched)
        arm = node.arms[position]
        body, test = (
            partial(frame.evaluate, arm.body, expected),
            partial(matches, frame, arm.pattern, subject),
        )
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


def _names_every_variant(frame: Frame, node: syntax.Match, subject: Any) -> bool:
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


@evaluates(syntax.Break, syntax.Continue)
def _jump(frame: Frame, node: syntax.Break | syntax.Continue, expected: RustType) -> Any:
    for label, leaves, repeats in reversed(frame.loops):
        if node.label != label if node.label else repeats is None:
            continue
        if isinstance(node, syntax.Break):
            if node.value is not None and not leaves.result:
                raise frame.error("only `loop` and a labelled block can be left with a value")
            leave(frame, leaves, UNIT if node.value is None else frame.evaluate(node.value, leaves.expected))
        if repeats is not None:
            leave(frame, repeats)
    raise frame.certain_error(
        f"no loop around this is called {node.label}" if node.label else "this stands outside any loop"
    )


def return_with(frame: Frame, item: Any) -> NoReturn:
    if frame.return_exit is not None:
        leave(frame, frame.return_exit, conform(frame, item, frame.return_exit.expected))
    if item != UNIT:
        raise frame.certain_error("a kernel returns nothing", "Write its results to an array.")
    frame.b.emit(ops.Return)
    raise Diverged


@evaluates(syntax.Return)
def _return(frame: Frame, node: syntax.Return, expected: RustType) -> Any:
    kind = frame.return_exit.expected if frame.return_exit else None
    return_with(frame, UNIT if node.value is None else frame.evaluate(node.value, kind))
