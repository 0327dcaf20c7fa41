"""Prints values, variables, control flow and reports to the host."""

from __future__ import annotations

from contextlib import nullcontext

from playground.ir import ops, reports
from playground.ir.walk import walk

from .expressions import wrapped
from .writer import Writer, prints


@prints(ops.Elementwise, ops.Special, ops.Read, ops.RegistersAt, ops.CrossesEdge)
def _value(w: Writer, op: ops.Pure) -> None:
    w.define(op.result, w.expressions.definition(op))


@prints(ops.SameArray)
def _same_array(w: Writer, op: ops.SameArray) -> None:
    w.define(op.result, f"{wrapped(w.text(op.base))} == {w.text(op.address)}")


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
    if op.result is None:
        w.line(f"{call};")
    else:
        w.define(op.result, f"pg::bitcast<{op.result.dtype}>({call})" if op.result.dtype.is_half else call)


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
    w.line(f"{w.declaration(op.variable)} = {{}};" if op.unset else f"{w.declaration(op.variable)};")


@prints(ops.Assign)
def _assign(w: Writer, op: ops.Assign) -> None:
    register = "r" if op.first is None else f"{w.text(op.first)} + r"
    w.each(op.value.shape, f"{w.text(op.variable, register)} = {w.text(op.value)};")


@prints(reports.RecordFault)
def _record_fault(w: Writer, op: reports.RecordFault) -> None:
    arguments = [w.text(op.condition), str(op.site), *map(w.text, op.details)]
    w.each(op.condition.shape, f"watch.check({', '.join(arguments)});")


@prints(ops.EnterPiece)
def _enter_piece(w: Writer, op: ops.EnterPiece) -> None:
    w.line(f"watch.enter({w.text(op.number)});")


@prints(reports.SendLine)
def _send_line(w: Writer, op: reports.SendLine) -> None:
    w.line(f"pg::print({', '.join(['status', str(op.site), *map(w.text, op.values)])});")


@prints(reports.StopRequested)
def _stop_requested(w: Writer, op: reports.StopRequested) -> None:
    w.define(op.result, "watch.stop_requested()")


@prints(reports.ReportStop)
def _report_stop(w: Writer, op: reports.ReportStop) -> None:
    w.line(f"status->stopped_in = {op.site};")


@prints(ops.If)
def _if(w: Writer, op: ops.If) -> None:
    condition, then, otherwise = w.text(op.condition), op.then, op.otherwise
    if not then:
        condition, then, otherwise = f"!{wrapped(condition)}", otherwise, then
    with w.braces(f"if ({condition})", "} else {" if otherwise else "}"):
        w.region(then)
    if otherwise:
        with w.braces(""):
            w.region(otherwise)


@prints(ops.Return)
def _return(w: Writer, op: ops.Return) -> None:
    w.line("return;")


@prints(ops.Continue)
def _continue(w: Writer, op: ops.Continue) -> None:
    if w.loops[-1] is op.target:
        w.line("continue;")
    else:
        w.line(f"goto {w.label(op.target, 'next')};")


@prints(ops.Break)
def _break(w: Writer, op: ops.Break) -> None:
    if w.loops and w.loops[-1] is op.target:
        w.line("break;")
    else:
        w.line(f"goto {w.label(op.target, 'done')};")


@prints(ops.Block)
def _block(w: Writer, op: ops.Block) -> None:
    with w.braces(" "):
        w.region(op.body)
    w.place_label(op.target, "done")


def _body(w: Writer, loop: ops.For | ops.Loop) -> None:
    nested = (
        op for inner in walk(loop.body) if isinstance(inner, ops.For | ops.Loop) for op in walk(inner.body)
    )
    is_continued_from_within = any(isinstance(op, ops.Continue) and op.target is loop.target for op in nested)
    w.loops.append(loop.target)
    # A goto may not jump over a declaration whose scope it stays in.
    with w.braces(" ") if is_continued_from_within else nullcontext():
        w.region(loop.body)
    w.place_label(loop.target, "next")
    w.loops.pop()


@prints(ops.Loop)
def _loop(w: Writer, op: ops.Loop) -> None:
    with w.braces("while (true)"):
        _body(w, op)
    w.place_label(op.target, "done")


@prints(ops.For)
def _for(w: Writer, op: ops.For) -> None:
    index, start, stop, step = map(w.text, (op.index, op.start, op.stop, op.step))
    if op.unrolled:
        w.line('_Pragma("unroll")')
    elif op.unroll_count:
        w.line(f'_Pragma("unroll {op.unroll_count}")')
    elif not op.stoppable and w.program.warp_split:
        w.line('_Pragma("unroll 1")  // A producer warp has few registers.')
    test = f"{index} > {stop}" if (op.step.constant or 0) < 0 else f"{index} < {stop}"
    with w.braces(f"for ({op.index.dtype} {index} = {start}; {test}; {index} += {step})"):
        _body(w, op)
    w.place_label(op.target, "done")
