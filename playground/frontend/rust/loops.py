"""`loop`, `while` and `for`, and the sequences that `for` goes through."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from playground.frontend.core import flow
from playground.frontend.core.flow import ABSENT, Composite, LoopExits, Names
from playground.ir import ops
from playground.ir.types import Type, i32, i64
from playground.ir.values import Value, View

from . import syntax
from .arguments import Call
from .control import Build, leavable, leave, opened, path_from, resume, tests_of, when
from .frame import Exit, Frame, evaluates
from .inference import guess_of, guessed
from .patterns import bind
from .places import describe, value_of
from .scalars import narrowed, widened
from .types import Named, RustType
from .values import UNASSIGNED, UNIT, Range, Stored, Typed

_MOST_FOLDED_TURNS = 16384


@dataclass(frozen=True)
class Steps(Typed, Composite):
    """An iterator: a counted loop, and what each of its numbers stands for."""

    varying = ("start",)
    start: Value
    stop: Value
    step: Value
    # It may skip the turn, or end the loop, through the exits that it is given.
    element: Callable[[Value, Turn], Any] = lambda index, turn: index
    # Some turns are skipped or the loop may end early, so the length is not known.
    is_filtered: bool = False
    # The elements are known only while compiling, so the loop is unrolled.
    is_unrolled: bool = False
    # What is built before and after the loop.
    around: tuple[Callable[[], Any], ...] = ()
    # Shows where paths meet whether `element` may use what only one of them computed.
    birthmark: Value = field(default_factory=lambda: Value(Type(i32)))

    @property
    def rust_type(self) -> RustType:
        return Named("Iterator")

    def __str__(self) -> str:
        return "an iterator"


@dataclass(frozen=True)
class Turn:
    leaves: Exit
    repeats: Exit


def steps_of(frame: Frame, item: Any) -> Steps:
    whole = value_of(frame, item)
    if isinstance(whole, Steps):
        return whole
    if isinstance(whole, Range) and whole.start is not None:
        return _counting(frame, whole.start, whole.stop, whole.inclusive)
    if (handler := frame.dialect.find_method(whole, "into_iter")) is None:
        raise frame.error(
            f"a loop cannot go through {describe(frame, whole)}", "Loop over a range, a slice or an array."
        )
    return steps_of(frame, handler(Call(frame, "into_iter", receiver=whole, place=item)))


def _counting(frame: Frame, start: Value, stop: Value | None, inclusive: bool) -> Steps:
    b, dtype, guess = frame.b, start.dtype, guess_of(start)
    if not dtype.is_integer or start.shape:
        raise frame.error(f"a loop needs a range of integers, but this is one of {describe(frame, start)}")
    stop = stop or b.cast(dtype.highest, dtype)
    first, last = narrowed(frame, start), narrowed(frame, stop)
    may_wrap = inclusive and (stop.constant is None or stop.constant >= i32.highest)
    if first is not None and last is not None and not may_wrap:
        return Steps(
            first,
            b.plus(last, int(inclusive)),
            b.index(1),
            lambda index, _: guessed(widened(frame, index, dtype), guess),
        )
    counter = i32 if dtype.bits < 32 else i64 if dtype.bits == 32 and may_wrap else dtype
    end = b.apply("add", b.cast(stop, counter), 1) if inclusive else b.coerce(stop, counter)
    return Steps(
        b.coerce(start, counter),
        end,
        b.cast(1, counter),
        lambda index, _: guessed(b.coerce(index, dtype), guess),
    )


def changed_in(frame: Frame, node: syntax.Node) -> set[str]:
    """The keys of the variables that some code may change by name."""
    impls = (impl.node for crate in frame.session.crates for impl in crate.impls)
    own_methods = {getattr(item, "name", "") for impl in impls for item in getattr(impl, "items", ())}
    keys = set()
    for part in syntax.walk(node):
        match part:
            case syntax.Assign(target) | syntax.Borrow(target, True) | syntax.MethodCall(target):
                for local in filter(None, map(frame.locals.get, _roots(target))):
                    held = frame.session.names.get(local.key)
                    # No method of a number or a slice changes the variable, unless it is the cell's own.
                    is_built_in = isinstance(part, syntax.MethodCall) and part.name not in own_methods
                    if not (is_built_in and isinstance(held, Value | View)):
                        keys |= {local.key} if local.mutable else set()
            case syntax.Binding(by_reference=True, mutable=True):
                keys |= {local.key for local in frame.locals.values() if local.mutable}
    return keys


def _roots(target: syntax.Node) -> list[str]:
    match target:
        case syntax.Field(owner) | syntax.Index(owner):
            return _roots(owner)
        case syntax.Tuple(elements) | syntax.Array(elements):
            return [name for element in elements for name in _roots(element)]
    return [target.name] if isinstance(target, syntax.Path) else []


def repeat(
    frame: Frame,
    changed: set[str],
    turn: Callable[[Turn], Any],
    emit: Callable[[ops.Target, ops.Region], ops.Op] | None = None,
    expected: RustType = None,
) -> Any:
    """Builds a loop around `turn`. Without `emit` it goes on until it is left, perhaps with a value."""
    b, session = frame.b, frame.session
    if emit is None and session.is_folding:
        return _unrolled(frame, (turn for _ in count()))
    result = "" if emit else frame.fresh_key("result")
    before = {
        key: ABSENT if held is UNASSIGNED and key in changed else held for key, held in session.names.items()
    }
    before |= {result: ABSENT} if result else {}
    carried = [
        key
        for key, held in before.items()
        if (key in changed or key in session.borrowed or key == result) and not isinstance(held, Stored)
    ]
    outer = [(each.edges, len(each.edges)) for each in session.exits]

    def body(names: Names, exits: LoopExits) -> Names | None:
        # An earlier pass over the body has been thrown away, and its jumps go with it.
        for edges, length in outer:
            del edges[length:]
        keys = frozenset(before)
        leaves = Exit(ops.Break, exits.target, exits.breaks, keys, result, expected)
        repeats = Exit(ops.Continue, exits.target, exits.repeats, keys)
        with opened(frame, leaves, repeats):
            return path_from(frame, names, partial(turn, Turn(leaves, repeats)))

    return resume(frame, flow.loop(b, before, carried, body, emit or partial(b.emit, ops.Loop)), result)


def _unrolled(frame: Frame, turns: Iterator[Callable[[Turn], Any]]) -> Any:
    def one(leaves: Exit, turn: Callable[[Turn], Any], repeats: Exit) -> Any:
        turn(Turn(leaves, repeats))
        return UNIT

    def all_of_them(leaves: Exit) -> Any:
        for number, turn in enumerate(turns):
            if number > _MOST_FOLDED_TURNS or (frame.session.is_folding and leaves.edges):
                raise frame.error("this loop does not end while compiling")
            leavable(frame, partial(one, leaves, turn))
        return UNIT

    return leavable(frame, all_of_them)


def go_through(frame: Frame, steps: Steps, changed: set[str], body: Callable[[Any, Turn], Any]) -> None:
    b, indices = frame.b, list[Value]()

    def turn_at(index: Value, turn: Turn) -> Any:
        return body(steps.element(index, turn), turn)

    def turn(exits: Turn) -> Any:
        indices.append(Value(Type(steps.start.dtype)))
        return turn_at(indices[-1], exits)

    def emit(target: ops.Target, region: ops.Region) -> ops.Op:
        # A last `continue;` does nothing, yet would keep a loop of products from being pipelined.
        if region and isinstance(region[-1], ops.Continue) and region[-1].target is target:
            region.pop()
        return b.emit(ops.For, target, indices[-1], steps.start, steps.stop, steps.step, region)

    bounds = [
        int(each.constant) for each in (steps.start, steps.stop, steps.step) if each.constant is not None
    ]
    with ExitStack() as stack:
        for surround in steps.around:
            stack.enter_context(surround())
        if (steps.is_unrolled or frame.session.is_folding) and len(bounds) == 3:
            _unrolled(frame, (partial(turn_at, b.cast(at, steps.start.dtype)) for at in range(*bounds)))
        else:
            repeat(frame, changed, turn, emit)


@contextmanager
def _inside(frame: Frame, label: str, turn: Turn) -> Iterator[None]:
    frame.loops.append((label, turn.leaves, turn.repeats))
    try:
        yield
    finally:
        frame.loops.pop()


@evaluates(syntax.While)
def _while(frame: Frame, node: syntax.While, expected: RustType) -> Any:
    tests = tests_of(frame, node.conditions)
    binds = any(isinstance(each, syntax.Matches) for each in node.conditions)

    def turn(exits: Turn) -> Any:
        body: Build = partial(frame.evaluate, node.body)
        done: Build = partial(leave, frame, exits.leaves)
        with _inside(frame, node.label, exits):
            if binds:
                return when(frame, tests, body, done)
            if tests:
                when(frame, tests, lambda: UNIT, done)
            return body()

    return repeat(frame, changed_in(frame, node), turn, expected=expected)


@evaluates(syntax.For)
def _for(frame: Frame, node: syntax.For, expected: RustType) -> Any:
    def body(item: Any, turn: Turn) -> Any:
        bind(frame, node.pattern, item)
        with _inside(frame, node.label, turn):
            return frame.evaluate(node.body)

    with frame.b.at(span := frame.span(node.sequence)):
        steps = steps_of(frame, frame.evaluate(node.sequence))

    def element(index: Value, turn: Turn) -> Any:
        with frame.b.at(span):
            return steps.element(index, turn)

    go_through(frame, replace(steps, element=element), changed_in(frame, node.body), body)
    return UNIT
