"""Prints values, variables and control flow. Loops that may run long can be stopped by the host."""

from __future__ import annotations

import math
from contextlib import nullcontext

from playground.ir import ops
from playground.ir.walk import regions, walk

from .accesses import when
from .expressions import wrapped
from .names import literal
from .writer import OpenLoop, Writer, prints

# A nest of loops with constant bounds and at most this many steps counts as straight-line code.
_MOST_UNPOLLED_STEPS = 4096
_LONGEST_STRIP = 1024
_LONG_ARITHMETIC = 16
_STEPS_OF_AN_UNSTOPPABLE_LOOP = 256
_MOST_STEPS_IN_A_STRIP = 16384


@prints(ops.Elementwise, ops.Special, ops.Read)
def _value(w: Writer, op: ops.Pure) -> None:
    w.define(op.result, w.expressions.definition(op))


@prints(ops.CallCpp)
def _call_cpp(w: Writer, op: ops.CallCpp) -> None:
    callee = op.callee
    space = w.units.setdefault(callee.unit, f"cpp_{len(w.units) + 1}")
    numbers = [(w.text(value), value.dtype.is_half) for value in op.operands]
    pointers = [(f"{w.text(view.base)} + {wrapped(w.text(view.offset))}", False) for view in op.arrays]
    arguments = [
        f"pg::bitcast<{kind}>({text})" if is_half else f"({kind})({text})"
        for (text, is_half), kind in zip(
            callee.in_order(numbers, pointers), callee.parameter_types, strict=True
        )
    ]
    call = f"{space}::{callee.spelling}({', '.join(arguments)})"
    guard = " && ".join(w.text(view.valid) for view in op.arrays if not view.valid.constant)
    if op.result is None:
        w.line(when(guard, f"{call};"))
        return
    dtype = op.result.dtype
    call = f"pg::bitcast<{dtype}>({call})" if dtype.is_half else call
    w.define(op.result, f"{guard} ? {call} : {literal(0, dtype)}" if guard else call)


@prints(ops.Table)
def _table(w: Writer, op: ops.Table) -> None:
    w.line(f"const {w.declaration(op.result)} = {{{', '.join(map(str, op.entries))}}};")


@prints(ops.Pick)
def _pick(w: Writer, op: ops.Pick) -> None:
    picked = [w.text(op.source, str(register)) for register in op.registers]
    if len(set(picked)) == 1:
        w.define(op.result, picked[0])
    else:
        w.line(f"{w.declaration(op.result)} = {{{', '.join(picked)}}};")


@prints(ops.Declare)
def _declare(w: Writer, op: ops.Declare) -> None:
    w.line(f"{w.declaration(op.variable)}{' = {}' * op.unset};")


@prints(ops.Assign)
def _assign(w: Writer, op: ops.Assign) -> None:
    w.each(op.variable.shape, f"{w.text(op.variable)} = {w.text(op.value)};")


@prints(ops.Check)
def _check(w: Writer, op: ops.Check) -> None:
    if op not in w.needless and (w.checks or op.kind not in ("index", "tile", "slice")):
        w.each(op.condition.shape, f"{w.checked(op, w.text(op.condition))};")


@prints(ops.Print)
def _print(w: Writer, op: ops.Print) -> None:
    values = map(w.text, w.sites.sent(op.message))
    w.line(f"pg::print({', '.join(['status', str(w.sites.number(op)), *values])});")


def _is_long_arithmetic(region: ops.Region) -> bool:
    return any(
        isinstance(op, ops.Elementwise) and math.prod(op.result.shape) >= _LONG_ARITHMETIC for op in region
    )


@prints(ops.If)
def _if(w: Writer, op: ops.If) -> None:
    condition, then, otherwise = w.text(op.condition), op.then, op.otherwise
    if not then:
        condition, then, otherwise = f"!{wrapped(condition)}", otherwise, then
    with w.braces(f"if ({condition})", "} else {" if otherwise else "}"):
        if w.program.track == "tile" and _is_long_arithmetic(then):
            w.line("__syncwarp();  // Keeps this a branch, which the whole block takes or skips.")
        w.region(then)
    if otherwise:
        with w.braces(""):
            w.region(otherwise)


@prints(ops.Return)
def _return(w: Writer, op: ops.Return) -> None:
    w.line("return;")


@prints(ops.Continue)
def _continue(w: Writer, op: ops.Continue) -> None:
    if w.loops[-1].target is op.target:
        w.line("continue;")
    else:
        w.line(f"goto {w.label(op.target, 'next')};")


@prints(ops.Break)
def _break(w: Writer, op: ops.Break) -> None:
    if w.loops and w.loops[-1] == (op.target, True):
        w.line("break;")
    else:
        w.line(f"goto {w.label(op.target, 'done')};")


@prints(ops.Block)
def _block(w: Writer, op: ops.Block) -> None:
    with w.braces(" "):
        w.region(op.body)
    w.place_label(op.target, "done")


def _constant_range(op: ops.Op) -> range | None:
    if not isinstance(op, ops.For):
        return None
    start, stop, step = (bound.constant for bound in (op.start, op.stop, op.step))
    if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step:
        return range(start, stop, step) if op.index.dtype.holds(stop + step) else None
    return None


def _unpolled_steps(op: ops.Op) -> int | None:
    """The steps of a loop nest that is short enough to go unpolled."""
    numbers = _constant_range(op)
    if isinstance(op, ops.For) and not op.stoppable:
        return _STEPS_OF_AN_UNSTOPPABLE_LOOP
    if numbers is None or numbers[_MOST_UNPOLLED_STEPS:]:
        return None
    steps = len(numbers) * _weight(op)
    return steps if steps <= _MOST_UNPOLLED_STEPS else None


def _weight(op: ops.Op) -> int:
    """The steps of unpolled loops in one pass through an op's regions."""
    inner = [nested for region in regions(op) for nested in region if regions(nested)]
    is_loop = (ops.For, ops.Loop)
    return max(1, sum((_unpolled_steps(n) or 0) if isinstance(n, is_loop) else _weight(n) - 1 for n in inner))


def _poll(w: Writer, op: ops.Op, steps: str) -> None:
    w.polls = True
    together = "<true>" * (w.program.track == "tile")
    w.line(f"if (watch.should_stop{together}({steps}, {w.sites.number(op)})) return;")


def _body(w: Writer, loop: ops.For | ops.Loop, breakable: bool = True) -> None:
    nested = (
        op for inner in walk(loop.body) if isinstance(inner, ops.For | ops.Loop) for op in walk(inner.body)
    )
    is_continued_from_within = any(isinstance(op, ops.Continue) and op.target is loop.target for op in nested)
    w.loops.append(OpenLoop(loop.target, breakable))
    # A goto may not jump over a declaration whose scope it stays in.
    with w.braces(" ") if is_continued_from_within else nullcontext():
        w.region(loop.body)
    w.place_label(loop.target, "next")
    w.loops.pop()


@prints(ops.Loop)
def _loop(w: Writer, op: ops.Loop) -> None:
    with w.braces("while (true)"):
        _poll(w, op, str(_weight(w.program.producer_loops.get(op, op))))
        _body(w, op)
    w.place_label(op.target, "done")


@prints(ops.For)
def _for(w: Writer, op: ops.For) -> None:
    dtype, index, counted = op.index.dtype, w.text(op.index), w.program.producer_loops.get(op, op)
    if not op.stoppable:
        if w.program.warp_split:
            w.line('_Pragma("unroll 1")  // A producer warp has few registers.')
        with w.braces(f"for ({dtype} {index} = {w.text(op.start)}; {index} < {w.text(op.stop)}; ++{index})"):
            _body(w, op)
    elif _unpolled_steps(counted) is not None and (numbers := _constant_range(op)) is not None:
        start, stop, step = (literal(number, dtype) for number in (numbers.start, numbers.stop, numbers.step))
        with w.braces(
            f"for ({dtype} {index} = {start}; {index} {'<>'[numbers.step < 0]} {stop}; {index} += {step})"
        ):
            _body(w, op)
    else:
        strips, weight = w.names.fresh("strip"), _weight(counted)
        bounds = ", ".join(map(w.text, (op.start, op.stop, op.step)))
        longest = max(1, min(_LONGEST_STRIP, _MOST_STEPS_IN_A_STRIP // weight))
        with w.braces(f"for (pg::Strips<{dtype}> {strips}({bounds}); {strips}.next({longest});)"):
            _poll(w, op, f"{strips}.length" + f" * {weight}" * (weight > 1))
            with w.braces(f"for ({dtype} {index} : {strips})"):
                _body(w, op, breakable=False)
    w.place_label(op.target, "done")
