"""Builds loops. One that counts becomes a `For`, which the analyses and NVRTC both know more about:

    for (int i = start; i < stop; i += step)        for i in range(start, stop, step)

That is right if the body changes none of `i`, `stop` and `step`. A write can hide behind a reference or in a
helper, so the loop is built on a guess, and built again if it then writes more than was guessed.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.control import NO_VALUE, Diverged, Exit, LoopExits
from playground.ir import ops
from playground.ir.types import Buffer, Type
from playground.ir.values import Access, Value
from playground.ir.walk import walk

from .. import nodes
from . import memory
from .arithmetic import COMPARISONS
from .objects import Place, Registers, dtype_of
from .reader import Reader

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_HARMLESS = (ops.Pure, ops.Declare, ops.Assign, ops.If, ops.Block, ops.Break)
_MOST_UNROLLED_ITERATIONS = 1024
_MOST_FRAGMENTS = 8


@dataclass
class _Plan:
    """What earlier builds of a loop have shown."""

    assigned: set[str] = field(default_factory=set)
    may_count: bool = True


@dataclass(frozen=True)
class _Count:
    place: Place
    key: str
    # The part of the loop's step that moves the counter.
    stepping: nodes.Expression
    start: Value
    stop: Value
    step: Value
    # The names that the bounds were computed from.
    inputs: set[str]
    # The arrays that the bound was read from, as in `i < starts[row + 1]`.
    arrays: set[Buffer]


def build(r: Reader, loop: nodes.Loop) -> None:
    state, b, loop = r.control.state, r.b, _with_step(loop) if loop.step is None else loop
    plan: _Plan = r.loop_plans.setdefault((loop.at, r.frame.caller), _Plan())
    may_count, outer_written, entry = plan.may_count and not state.is_folding, r.written, set(state.names)
    roll_back, first_op = state.checkpoint(b), len(b.region)
    while True:
        r.written, ends = set(), True
        count = _count_of(r, loop) if may_count else None
        assigned = plan.assigned & entry | ({count.key} if count else set())
        try:
            _build(r, loop, count, sorted(assigned))
        except Diverged:
            ends = False
        written = r.written & entry
        if count and (written & {count.key, *count.inputs} or _may_change(count.arrays, b.region[first_op:])):
            may_count = plan.may_count = False
        elif written <= assigned or state.is_folding:
            break
        plan.assigned |= written | assigned
        roll_back()
        del b.region[first_op:]
    r.written = outer_written | written | ({count.key} if count else set())
    if not ends:
        raise Diverged


def _is_plain(access: Access) -> bool:
    return access.view.space in ("global", "constant") and not access.volatile


def _may_change(arrays: set[Buffer], region: ops.Region) -> bool:
    """Another thread's write would be a race, unless the loop waits for other threads."""
    return bool(arrays) and any(
        isinstance(op, ops.ThreadOp | ops.Atomic)
        or (isinstance(op, ops.Store) and not arrays.isdisjoint(op.access.view.buffers))
        for op in walk(region)
    )


def _build(r: Reader, loop: nodes.Loop, count: _Count | None, assigned: list[str]) -> None:
    b, indices = r.b, []

    def test(exits: LoopExits) -> None:
        if loop.test is not None:
            with r.scope():
                holds = r.value(loop.test)
            with b.at(r.span(loop.test.at)):
                r.control.branch(b.apply("not", holds), partial(r.control.leave, exits.break_), tuple)

    def body(break_: Exit, continue_: Exit) -> Any:
        r.frame.breaks.append(break_)
        r.frame.continues.append(continue_)
        try:
            return r.statement(loop.body)
        finally:
            r.frame.breaks.pop()
            r.frame.continues.pop()

    def iteration(exits: LoopExits) -> Any:
        if count is not None:
            indices.append(Value(Type(count.start.dtype), count.key))
            r.control.state.names[count.key] = b.coerce(indices[-1], dtype_of(count.place.type))
        elif loop.tests_first:
            test(exits)
        r.control.block(partial(body, exits.break_))
        for part in _steps(loop.step):
            written = set(r.written)
            if count is not None and part is count.stepping:
                _require_no_wrap(r, count, indices[-1])
            r.statement(part)
            if count is not None and part is count.stepping:
                r.written = written
        if not loop.tests_first:
            test(exits)
        return NO_VALUE

    def emit(target: ops.JumpTarget, region: ops.Region) -> ops.Op:
        assert count is not None
        bounds = count.start, count.stop, count.step
        known = [int(bound.constant) for bound in bounds if bound.constant is not None]
        is_short = len(known) == 3 and not range(*known)[_MOST_UNROLLED_ITERATIONS:]
        is_unrolled = is_short and loop.unroll is not None and not 0 < loop.unroll < len(range(*known))
        if is_short and loop.unroll is None and len(range(*known)) <= _MOST_FRAGMENTS:
            # NVRTC would unroll a loop over fragments, but our ops for each element make it look too long.
            is_unrolled = any(isinstance(op, ops.FragmentOp) for op in walk(region))
        return b.emit(
            ops.For, target, indices[-1], *bounds, region, unrolled=is_unrolled, unroll_count=loop.unroll
        )

    r.control.loop(assigned, iteration, emit if count else None)


def _steps(step: nodes.Expression | None) -> list[nodes.Expression]:
    if isinstance(step, nodes.Binary) and step.operator == ",":
        return [*_steps(step.left), *_steps(step.right)]
    return [] if step is None else [step]


def _with_step(loop: nodes.Loop) -> nodes.Loop:
    """`while (i < n) { ...; i += step; }` as a `for`."""
    if not isinstance(loop.body, nodes.Compound) or not loop.body.statements:
        return loop
    *rest, last = loop.body.statements
    inside = list(nodes.walk(rest))
    declared = {node.variable for node in inside if isinstance(node, nodes.Declare)}
    is_skipped = any(
        isinstance(node, nodes.Label) or getattr(node, "kind", "") == "continue" for node in inside
    )
    if is_skipped or not isinstance(last, nodes.Assign):
        return loop
    if any(isinstance(node, nodes.Name) and node.variable in declared for node in nodes.walk(last)):
        return loop
    return replace(loop, step=last, body=replace(loop.body, statements=rest))


# Loops that count


def _variable_in(r: Reader, node: nodes.Expression) -> nodes.Name | None:
    """The integer variable that is read here, perhaps converted to a type that is no narrower."""
    # One conversion is the read itself, and one more may change the type.
    for _ in range(2):
        if (
            isinstance(node, nodes.Convert)
            and _is_word(node.type)
            and node.type.size >= node.operand.type.size
        ):
            node = node.operand
    is_local = isinstance(node, nodes.Name) and node.variable in r.frame.places and _is_word(node.type)
    return node if is_local and isinstance(node, nodes.Name) else None


def _is_word(type_: nodes.Type) -> bool:
    return isinstance(type_, nodes.Scalar) and type_.size >= 4 and dtype_of(type_).is_integer


def _movement(
    r: Reader, step: nodes.Expression, counter: nodes.Variable
) -> tuple[str, nodes.Expression] | None:
    """The sign and the amount of `i += amount`, or of `i = i + amount`."""
    if not isinstance(step, nodes.Assign) or getattr(step.target, "variable", None) is not counter:
        return None
    operator, amount = step.operator, step.value
    if not operator:
        total = amount.operand if isinstance(amount, nodes.Convert) else amount
        if (
            not isinstance(total, nodes.Binary)
            or getattr(_variable_in(r, total.left), "variable", None) is not counter
        ):
            return None
        operator, amount = total.operator, total.right
    return (operator, amount) if operator in ("+", "-") and _is_word(amount.type) else None


def _count_of(r: Reader, loop: nodes.Loop) -> _Count | None:
    test = loop.test
    if not (loop.tests_first and isinstance(test, nodes.Binary) and test.operator in _MIRRORED):
        return None
    sides = (test.left, test.operator, test.right), (test.right, _MIRRORED[test.operator], test.left)
    for side, operator, bound in sides:
        if (name := _variable_in(r, side)) is None:
            continue
        for step in _steps(loop.step):
            movement = _movement(r, step, name.variable)
            if movement is not None and (movement[0] == "+") == (operator[0] == "<"):
                with r.b.inside([]) as region:
                    count = _bounds(r, loop, name, operator, bound, step, movement[1])
                r.b.region += region if count else []
                return count
    return None


def _bounds(
    r: Reader,
    loop: nodes.Loop,
    counter: nodes.Name,
    operator: str,
    bound: nodes.Expression,
    stepping: nodes.Expression,
    amount: nodes.Expression,
) -> _Count | None:
    b, place, own, dtype = r.b, r.place(counter), dtype_of(counter.type), dtype_of(bound.type)
    (target,), is_upward = place.pointer.targets, operator[0] == "<"
    if (
        not isinstance(target, Registers)
        or len(target.cells) != 1
        or target.cells[0].type is not counter.type
    ):
        return None
    # Whatever evaluating the bounds does must be forgotten if they turn out not to be fit.
    names, outer_read, r.read = r.control.state.names.copy(), r.read, set()
    with r.scope():
        stop = r.value(bound)
        first_of_step = len(b.region)
        step = r.value(amount)
    inputs, r.read = r.read, outer_read | r.read
    changes, r.written, r.control.state.names = r.written & set(names), set(), names
    loads = [op for op in b.region if isinstance(op, ops.Load) and _is_plain(op.access)]
    is_pure = all(isinstance(op, (*_HARMLESS, ops.Check)) or op in loads for op in walk(b.region))
    if changes or not is_pure or target.name in inputs:
        return None
    if not all(isinstance(op, _HARMLESS) for op in walk(b.region[first_of_step:])):
        return None
    is_known = step.constant is not None and (operator in "<>" or stop.constant is not None)
    if not is_known and _can_be_left(loop):
        return None
    # An unsigned counter may leave its range by going below zero, as in `for (; x < width; x += dx)`.
    if "unsigned" in (dtype.kind, own.kind) and not (is_upward and _is_size(b, step)):
        return None
    # Only the low bits of the step matter.
    start, step = b.coerce(memory.load(r, place), dtype), b.coerce(b.coerce(step, own), dtype)
    last = dtype.highest if is_upward else dtype.lowest
    advances = b.apply("gt", step, 0)
    if dtype.kind == "unsigned":
        advances = b.both(advances, b.apply("lt", step, 2 ** (own.bits - 1)))
    if advances.constant is False or (operator in ("<=", ">=") and stop.constant == last):
        return None
    if not advances.constant:
        skips = b.apply("not", b.compute(COMPARISONS[operator], Type(dtype), [start, stop]))
        message = f"this loop never ends: its step does not bring {counter.variable.name} nearer to its bound"
        b.check(b.either(skips, advances), "step", (message,))
    if operator in ("<=", ">="):
        b.check(b.apply("ne", stop, last), "step", ("this loop never ends: its test holds for every number",))
        stop = b.compute("add" if is_upward else "sub", Type(dtype), [stop, 1])
    step = step if is_upward else b.apply("neg", step)
    arrays = {buffer for op in loads for buffer in op.access.view.buffers}
    return _Count(place, target.key(target.cells[0]), stepping, start, stop, step, inputs, arrays)


def _can_be_left(loop: nodes.Loop) -> bool:
    """If not, a loop that its test never ends is a mistake."""
    jumps = (node for node in nodes.walk(loop.body) if isinstance(node, nodes.Jump | nodes.Return))
    return any(getattr(jump, "kind", "") != "continue" for jump in jumps)


def _is_size(b: Builder, value: Value) -> bool:
    """Whether it is made only of the launch's sizes, unsigned numbers and positive constants."""
    op = b.makers.get(value)
    if isinstance(op, ops.Elementwise) and op.name in (
        "cast",
        "add",
        "mul",
        "shl",
        "shr",
        "floor_div",
        "trunc_div",
    ):
        return all(_is_size(b, operand) for operand in op.operands)
    if value.constant is not None:
        return value.constant >= 0
    return isinstance(op, ops.Special) or (op is None and value.dtype.kind == "unsigned")


def _require_no_wrap(r: Reader, count: _Count, index: Value) -> None:
    """A counter that wraps round would go on in C++, where the index of a `For` stops."""
    b, own, dtype = r.b, dtype_of(count.place.type), index.dtype
    if own.kind == "signed" and (dtype.kind == "signed" or own.bits < dtype.bits):
        # That would be an overflow, which C++ leaves undefined.
        return
    highest = 2**own.bits - 1
    stop, step = count.stop.constant, count.step.constant
    if step is not None and (dtype.highest if stop is None else stop) - 1 + step <= highest:
        return
    fits = b.apply("le", index, b.compute("sub", Type(dtype), [highest, count.step]))
    b.check(fits, "step", (f"{count.key} wraps round here, before the loop's test can end it",))
