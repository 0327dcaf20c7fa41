"""Handlers for checks and prints, and for the ops that do their work in a final program.

In a final program, a message is formatted as on the host, from only the bits that a thread sends.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from playground.ir import ops, reports
from playground.ir.collisions import describe_collision
from playground.ir.faults import MOST_PRINTED_LINES, Lookup, format_message
from playground.ir.numerics import unsigned
from playground.ir.types import Shape
from playground.ir.values import Message, Value

from .lanes import both, element_at, first_true
from .machine import Machine, handles


def _received(m: Machine, message: Message, sent: tuple[Value, ...], position: Shape) -> Lookup:
    words = [int(element_at(unsigned(m[value]), position)) for value in sent]
    inputs = {value: m[value].item() for value in m.simulation.program.inputs if not value.type.points_to}
    return reports.received_values(m.simulation.program, message, words, inputs)


@handles(ops.Check)
def _check(m: Machine, op: ops.Check) -> None:
    if not m[op.condition].all():
        m.fail(op, both(m.active, ~m[op.condition]))


@handles(reports.RecordFault)
def _record_fault(m: Machine, op: reports.RecordFault) -> None:
    check = m.simulation.program.sites[op.site - 1]
    assert isinstance(check, ops.Check)
    where, lookup = both(m.active, ~m[op.condition]), partial(_received, m, check.message, op.details)
    if check.kind != "race":
        m.fail(check, where, lookup)
    elif where.any():
        simulation = m.simulation
        raise describe_collision(
            simulation.program, check, lookup(first_true(where)), simulation.geometry, m.given_shapes
        )


def _print_lines(m: Machine, message: Message, lookup: Callable[[Shape], Lookup]) -> None:
    chunk = m.chunk
    printing = np.flatnonzero(np.broadcast_to(m.active, chunk.shape))
    first = printing[:MOST_PRINTED_LINES]
    m.simulation.findings.print(
        chunk.first_thread + first,
        printing.size,
        lambda n: format_message(message, lookup(divmod(int(first[n]), chunk.block_threads))),
    )


@handles(ops.Print)
def _print(m: Machine, op: ops.Print) -> None:
    _print_lines(m, (*op.message, op.end), m.lookup)


@handles(reports.SendLine)
def _send_line(m: Machine, op: reports.SendLine) -> None:
    line = m.simulation.program.sites[op.site - 1]
    assert isinstance(line, ops.Print)
    _print_lines(m, (*line.message, line.end), partial(_received, m, line.message, op.values))


@handles(reports.StopRequested)
def _stop_requested(m: Machine, op: reports.StopRequested) -> None:
    m[op.result] = m.faulted | (m.simulation.is_stop_requested or (m.faulted & ~m.live).any())


@handles(reports.ReportStop)
def _report_stop(m: Machine, op: reports.ReportStop) -> None:
    m.simulation.findings.stopped_in = m.simulation.program.sites[op.site - 1].span


@handles(reports.AnnounceWait)
def _announce_wait(m: Machine, op: reports.AnnounceWait) -> None:
    """The simulator refuses a split warp when its first lanes wait, so it never finds another note."""
    m[op.result] = np.ones((1, 1), bool)


@handles(reports.EndWait, reports.Freeze)
def _do_nothing(m: Machine, op: ops.Op) -> None:
    """The simulator keeps no notes of waits, and its unwritten elements have a fixed value already."""
