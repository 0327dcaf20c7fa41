"""Threads that add to one counter atomically get different numbers back: tickets, which can be indices."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.ir.walk import operands, opt_out_of, view_of

from .slicing import ProofSlice
from .summary import Summary, SymbolicAccess


def _adds(op: ops.Op) -> bool:
    return isinstance(op, ops.Atomic) and op.operation == "add" and op.result.dtype.is_integer


def is_ever_reset(program: Program, counter: Buffer) -> bool:
    return not all(map(_adds, program.dependence.writers[counter]))


def _computed_from(program: Program, values: Iterable[Value]) -> frozenset[Value]:
    """These values, and all that arithmetic and variables make them from."""
    return data_slice(
        program.dependence, values, lambda op: operands(op) if isinstance(op, ops.Pure | ops.Assign) else ()
    ).needed


def with_negative_tickets_as_faults(program: Program) -> Program:
    """In Numba's dialect a negative index counts from the end, and a counter may start below zero. Tickets
    -1 and n - 1 would then name one element, so `out[atomic.add(count, 0, 1)] = x` could never be proved.

    The program stops asking whether such an index may be negative, and its bounds check refuses one that is.
    """
    tickets = {op.result for op in program.all_ops if isinstance(op, ops.Atomic) and _adds(op)}
    if not (tickets and (program.speculations or program.slips)):
        return program
    accesses = (op.access for op in program.all_ops if isinstance(op, ops.Load | ops.Store))
    places = (at for at in accesses if not (at.unsafe or program.written.isdisjoint(at.view.buffers)))
    indices = _computed_from(program, operands(tuple(places)))

    def is_ticket(value: Value) -> bool:
        return value in indices and not tickets.isdisjoint(_computed_from(program, [value]))

    kept = {
        value: speculation
        for value, speculation in program.speculations.items()
        if not (speculation.claim == "is not negative" and is_ticket(value))
    }

    def as_written(op: ops.Op) -> ops.Region:
        """A subscript counts all its indices from the end if one may be negative, as a bucket's may."""
        if isinstance(op, ops.Elementwise) and program.slips.get(op.result) == "negative index":
            return [replace(op, name="cast", operands=op.operands[2:]) if is_ticket(op.operands[2]) else op]
        return [op]

    return replace(program, speculations=kept, body=rewrite(program.body, as_written))


def ticket_takers(part: ProofSlice) -> list[ops.Atomic]:
    """All the additions to those counters whose numbers the slice uses.

    A plain store may reset a counter: if it came between two additions that no barrier separates, it would
    race with them, and the proof would find that. With warp barriers it could be ordered between them without
    a race, so then no store is allowed.
    """
    program, takers = part.program, []
    used = [op for op in program.all_ops if isinstance(op, ops.Atomic) and op.result in part.needed]
    for counter in dict.fromkeys(buffer for op in used for buffer in op.access.view.buffers):
        writers = program.dependence.writers[counter]
        may_reset = not program.has(ops.WarpBarrier) and program.stage == "thread"
        is_plain = counter.space == "global" or counter.shape is not None
        is_plain &= all((view := view_of(op)) and view.buffers == (counter,) for op in writers)
        if is_plain and all(
            (_adds(op) or (may_reset and isinstance(op, ops.Store))) and not opt_out_of(op) for op in writers
        ):
            takers += [op for op in writers if isinstance(op, ops.Atomic)]
    return takers


def distinct_tickets(summary: Summary) -> list[SymbolicAccess]:
    """The additions to counters that only go up, and by too little in total to wrap around."""
    by_counter: dict[Buffer, list[SymbolicAccess]] = defaultdict(list)
    for use in summary.uses:
        if use.ticket is not None:
            by_counter[use.buffer].append(use)
    place, found = summary.place, []
    for counter, uses in by_counter.items():
        ids = [*place.threads, *(place.blocks if counter.space == "global" else ())]
        amounts = [(use, use.ticket[1]) for use in uses if use.ticket]
        most = sum(
            amount.high * math.prod(term.high + 1 for term in (*ids, *use.iterations, *use.positions))
            for use, amount in amounts
        )
        if most <= 1 << counter.dtype.bits and all(amount.low >= 0 for _, amount in amounts):
            found += uses
    return found
