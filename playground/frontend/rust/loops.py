"""`loop`, `while` and `for`, and the sequences that `for` goes through."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from playground.frontend.core.control import LoopExits
from playground.frontend.core.items import ABSENT, Composite, Counted
from playground.ir.types import Type, i32, i64
from playground.ir.values import Value, View

from . import syntax
from .arguments import Call
from .control import RustControl, tests_of, when
from .frame import Frame, JumpLabel, evaluates
from .inference import guess_of, guessed
from .patterns import bind
from .places import describe, value_of
from .scalars import narrowed, widened
from .types import Named, RustType
from .values import UNASSIGNED, UNIT, Range, Stored, Typed


@dataclass(frozen=True)
class Steps(Typed, Composite, Counted):
    """An iterator. `next()` advances its start, so that may differ between paths."""

    varying = ("start",)
    only_counts_up = True
    start: Value
    stop: Value
    step: Value
    # `element` may use values of the path that made the iterator. A join tells which path that was from this.
    origin: Value = field(default_factory=lambda: Value(Type(i32)))

    @property
    def rust_type(self) -> RustType:
        return Named("Iterator")

    def __str__(self) -> str:
        return "an iterator"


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
            lambda index: guessed(widened(frame, index, dtype), guess),
        )
    counter = i32 if dtype.bits < 32 else i64 if dtype.bits == 32 and may_wrap else dtype
    end = b.apply("add", b.cast(stop, counter), 1) if inclusive else b.coerce(stop, counter)
    return Steps(
        b.coerce(start, counter),
        end,
        b.cast(1, counter),
        lambda index: guessed(b.coerce(index, dtype), guess),
    )


def changed_in(frame: Frame, node: syntax.Node) -> set[str]:
    """The keys of the variables that some code may change by name."""
    own_methods = {name for crate in frame.session.crates for name in crate.method_names()}
    keys = set()
    for part in syntax.walk(node):
        match part:
            case syntax.Assignment(target) | syntax.Borrow(target, True) | syntax.MethodCall(target):
                for local in filter(None, map(frame.locals.get, _roots(target))):
                    held = frame.session.names.get(local.key)
                    # No method of a number or a slice changes the variable, unless it is the cell's own.
                    is_built_in = isinstance(part, syntax.MethodCall) and part.name not in own_methods
                    if local.mutable and not (is_built_in and isinstance(held, Value | View)):
                        keys.add(local.key)
            case syntax.Binding(by_reference=True, mutable=True):
                keys |= {local.key for local in frame.locals.values() if local.mutable}
    return keys


def _roots(target: syntax.Node) -> list[str]:
    match target:
        case syntax.FieldAccess(owner) | syntax.Index(owner):
            return _roots(owner)
        case syntax.Tuple(elements) | syntax.ArrayLiteral(elements):
            return [name for element in elements for name in _roots(element)]
    return [target.name] if isinstance(target, syntax.Path) else []


def _carried(frame: Frame, changed: set[str]) -> list[str]:
    """The variables that a loop may change. One that is unassigned takes its type from the loop's body."""
    session = frame.session
    session.names = {
        key: ABSENT if held is UNASSIGNED and key in changed else held for key, held in session.names.items()
    }
    changed = changed | session.borrowed
    return [key for key, held in session.names.items() if key in changed and not isinstance(held, Stored)]


@evaluates(syntax.While)
def _while(frame: Frame, node: syntax.While, expected: RustType) -> Any:
    control, tests = RustControl(frame), tests_of(frame, node.conditions)
    binds = any(isinstance(each, syntax.Matches) for each in node.conditions)

    def iteration(exits: LoopExits) -> Any:
        body, done = partial(frame.evaluate, node.body), partial(control.leave, exits.break_)
        with frame.labelled(JumpLabel(node.label, exits.break_, exits.continue_, expected)):
            if binds:
                return when(frame, tests, body, done)
            if tests:
                when(frame, tests, lambda: UNIT, done)
            return body()

    result = frame.fresh_key("result")
    carried = _carried(frame, changed_in(frame, node))
    frame.session.names[result] = ABSENT
    return control.loop([*carried, result], iteration, result=result)


@evaluates(syntax.ForExpr)
def _for(frame: Frame, node: syntax.ForExpr, expected: RustType) -> Any:
    def body(item: Any, exits: LoopExits) -> None:
        bind(frame, node.pattern, item)
        with frame.labelled(JumpLabel(node.label, exits.break_, exits.continue_)):
            frame.evaluate(node.body)

    with frame.b.at(span := frame.span(node.sequence)):
        steps = steps_of(frame, frame.evaluate(node.sequence))
    steps = replace(steps, element=frame.b.at(span)(steps.element))
    carried = _carried(frame, changed_in(frame, node.body))
    RustControl(frame).for_each(steps, Type(steps.start.dtype), carried, body)
    return UNIT
