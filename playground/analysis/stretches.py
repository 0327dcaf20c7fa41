"""The stretch of a kernel in which some ops run."""

from __future__ import annotations

from collections.abc import Collection

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.walk import walk


def stretch_of(program: Program, chosen: Collection[ops.Op]) -> slice:
    """The part of `all_ops` from the first of them to the last, with the whole of each loop around one.

    A thread runs each op before that part before any of the chosen ops, and each op after it after them all.
    """
    ends = set(chosen)
    for op in chosen:
        for loop in program.dependence.around(op):
            if isinstance(loop, ops.For | ops.Loop) and loop not in ends:
                ends.update(walk([loop]))
    places = [place for place, op in enumerate(program.all_ops) if op in ends]
    return slice(places[0], places[-1] + 1)
