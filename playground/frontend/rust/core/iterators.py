"""Ranges and the adaptors of iterators. Each is a counted loop, so a chain of them costs no more than one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from playground.frontend.core.builtins.iteration import backwards, enumerated, from_zero, zipped
from playground.frontend.core.control import require_step
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.calls import apply, call_method
from playground.frontend.rust.control import RustControl
from playground.frontend.rust.dialect import CORE
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.loops import Steps, steps_of
from playground.frontend.rust.operators import operate
from playground.frontend.rust.paths import associated
from playground.frontend.rust.patterns import is_variant
from playground.frontend.rust.places import describe, write
from playground.frontend.rust.scalars import converted, narrowed, widened
from playground.frontend.rust.types import usize
from playground.frontend.rust.values import NONE, OPTION, Enum, Range, Record, Slot
from playground.ir.types import DType, i32, i64
from playground.ir.values import TRUE, Value


def counting(frame: Frame, count: Value, element: Callable[[Value], Any], **more: Any) -> Steps:
    count = narrowed(frame, count) or count
    return Steps(frame.b.cast(0, count.dtype), count, frame.b.cast(1, count.dtype), element, **more)


def _counted_in(call: Call, steps: Steps, dtype: DType) -> Steps:
    """The same elements, with a counter of that dtype."""
    b = call.b
    start, stop, step = (b.coerce(bound, dtype) for bound in (steps.start, steps.stop, steps.step))

    def element(number: Value) -> Any:
        return steps.element(b.coerce(number, steps.stop.dtype))

    return replace(steps, start=start, stop=stop, step=step, element=element)


def _exact(call: Call, steps: Steps | None = None) -> Steps:
    steps = steps or call.receiver
    if steps.is_filtered:
        raise call.frame.error(
            f"{call.name}() needs an iterator whose length is known",
            "Put the filter after it, or count in the loop.",
        )
    # From a negative start, the length may not fit in an i32.
    dtype = i64 if steps.start.dtype is i32 and (steps.start.constant or 0) < 0 else steps.start.dtype
    return _counted_in(call, from_zero(call.b, _counted_in(call, steps, dtype)), dtype)


def _amount(call: Call, steps: Steps) -> Value:
    """A usize argument, in the type that the loop counts in."""
    b, dtype, (amount,) = call.b, steps.start.dtype, call.arguments(usize)
    narrow = narrowed(call.frame, amount)
    return b.cast(narrow or (amount if dtype is usize else b.apply("min", amount, dtype.highest)), dtype)


def _ordinal(frame: Frame, number: Value) -> Value:
    return widened(frame, number) if number.dtype is frame.b.index_dtype else converted(frame, number, usize)


@CORE.method(Steps, "into_iter", "iter", "by_ref", "fuse")
def _itself(call: Call) -> Any:
    return call.receiver


@CORE.method(Steps, "step_by")
def _step_by(call: Call) -> Steps:
    steps = (
        call.receiver if call.receiver.step.constant == 1 and not call.receiver.is_filtered else _exact(call)
    )
    step = _amount(call, steps)
    require_step(call.b, step)
    return replace(steps, step=step)


@CORE.method(Steps, "rev", takes=0)
def _rev(call: Call) -> Steps:
    return backwards(call.b, _exact(call))


@CORE.method(Steps, "skip")
def _skip(call: Call) -> Steps:
    steps = _exact(call)
    return replace(steps, start=_amount(call, steps))


@CORE.method(Steps, "len")
def _length(call: Call) -> Value:
    stop = _exact(call).stop
    return _ordinal(call.frame, call.b.apply("max", stop, 0))


@CORE.method(Steps, "enumerate", takes=0)
def _enumerate(call: Call) -> Steps:
    return enumerated(_exact(call), partial(_ordinal, call.frame))


@CORE.method(Steps, "zip")
def _zip(call: Call) -> Steps:
    b, both = call.b, [_exact(call), _exact(call, steps_of(call.frame, *call.arguments(None)))]
    if both[0].stop.dtype is not both[1].stop.dtype:
        both = [_counted_in(call, replace(each, stop=b.apply("max", each.stop, 0)), usize) for each in both]
    pairs = zipped(b, both)
    return counting(call.frame, b.value(pairs.stop), pairs.element, is_unrolled=pairs.is_unrolled)


@CORE.method(Steps, "map")
def _map(call: Call) -> Steps:
    steps, (function,) = call.receiver, call.arguments(None)
    mapped: Steps = replace(steps, element=lambda number: apply(call.frame, function, steps.element(number)))
    return mapped


def _unwrapped(frame: Frame, item: Any, otherwise: Callable[[], Any]) -> Any:
    if not isinstance(item, Enum) or item.kind is not OPTION:
        raise frame.error(f"an Option is expected here, but this is {describe(frame, item)}")
    RustControl(frame).branch(is_variant(frame, item, 1), tuple, otherwise)
    return item.payloads[1][0]


@CORE.method(Steps, "filter_map", "map_while")
def _filter_map(call: Call) -> Steps:
    frame, steps = call.frame, _map(call)

    def element(number: Value) -> Any:
        loop = frame.session.loops[-1]
        exit_ = loop.continue_ if call.name == "filter_map" else loop.break_
        return _unwrapped(frame, steps.element(number), lambda: RustControl(frame).leave(exit_))

    return replace(steps, element=element, is_filtered=True)


@CORE.method((Steps, Range), "next")
def _next(call: Call) -> Any:
    frame, b, whole = call.frame, call.b, call.receiver
    steps = steps_of(frame, whole)
    if steps.is_filtered or getattr(whole, "inclusive", False):
        raise frame.lacks("next() on this iterator", "Go through it with `for`.")

    def taken() -> Any:
        item = steps.element(steps.start)
        if isinstance(call.place, Slot):
            step = b.cast(steps.step, whole.start.dtype)
            write(frame, call.place, replace(whole, start=operate(frame, "+", whole.start, step)))
        return OPTION.make("Some", item)

    return RustControl(frame).branch(b.apply("lt", steps.start, steps.stop), taken, lambda: NONE)


@CORE.method(Record, "into_iter")
def _own_iterator(call: Call) -> Steps:
    """A struct with `impl Iterator`."""
    frame = call.frame
    if associated(frame, call.receiver.type, "next") is None:
        raise frame.error(
            f"a loop cannot go through {describe(frame, call.receiver)}", "Give it an `impl Iterator`."
        )
    state = call.place if isinstance(call.place, Slot) else Slot(frame.fresh_key("iterator"))
    frame.session.names.setdefault(state.key, call.receiver)
    frame.session.borrowed.add(state.key)

    def element(number: Value) -> Any:
        item = call_method(Call(frame, "next", receiver=state))
        return _unwrapped(frame, item, lambda: RustControl(frame).leave(frame.session.loops[-1].break_))

    return counting(frame, frame.b.cast(i64.highest, i64), element, is_filtered=True)


@CORE.method(Range, "contains")
def _contains(call: Call) -> Value:
    whole = call.receiver
    call.require_count(1)
    value = call.scalar(0)
    ends = [(">=", whole.start), ("<=" if whole.inclusive else "<", whole.stop)]
    return reduce(call.b.both, [operate(call.frame, symbol, value, end) for symbol, end in ends if end], TRUE)


@CORE.method(Range, ".start", ".end")
def _end(call: Call) -> Value:
    end: Value | None = call.receiver.start if call.name == "start" else call.receiver.stop
    if end is None:
        raise call.frame.error(f"this range has no {call.name}")
    return end
