"""Turns checks and prints into reports to the host.

A GPU formats no text. It sends the number of a site, and the values that only the running thread knows.
The host looks the site up in `Program.sites`, and words the message.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops, reports
from playground.ir.program import Program

from ..emitter import Emitter
from .expanding import expand


def number_reports(program: Program) -> Program:
    sites: list[ops.Op] = []

    def number(b: Emitter, op: ops.Check | ops.Print | reports.ReportStop) -> None:
        sites.append(op)
        if isinstance(op, reports.ReportStop):
            b.emit(reports.ReportStop, len(sites))
            return
        values = reports.sent_values(program, op.message)
        if isinstance(op, ops.Print):
            b.emit(reports.SendLine, len(sites), values)
        elif len(values) <= reports.MOST_DETAILS:
            b.emit(reports.RecordFault, op.condition, len(sites), values)
        else:
            raise b.error(f"a message can show at most {reports.MOST_DETAILS} run-time values")

    return replace(expand(program, ops.Check | ops.Print | reports.ReportStop, number), sites=tuple(sites))
