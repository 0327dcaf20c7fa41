"""Finds the ops that update a running total: a variable whose next value is computed from its last.

In `total = total * shrink + exp(x)`, the total passes through the product and then the sum. Those two are its
updates. Where an op has several operands that come from the total, the one closest to it is the total itself:
in `mean += (x - mean) / n`, the sum is an update and the difference is not.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict

from playground.analysis.slices import forward_slice
from playground.ir import ops
from playground.ir.program import Program, UnrolledIteration
from playground.ir.types import Number, boolean
from playground.ir.values import Value
from playground.ir.walk import operands, walk

from .scalars import serials_of


def _carriers(op: ops.Op) -> tuple[Value, ...]:
    """The operands whose values can pass into an op's result or variable, each element into its own."""
    match op:
        case ops.Elementwise(result, name, given):
            arms = given[1:] if name == "select" and result.dtype is not boolean else given
            return tuple(
                v for v in arms if v.shape == result.shape and (len(arms) == 1 or v.dtype is result.dtype)
            )
        case ops.Reshape() | ops.Permute():
            return (op.source,)
        case ops.Mma():
            return (op.accumulator,)
        case ops.Read():
            return (op.variable,)
        case ops.Assign():
            return (op.value,)
    return ()


class Totals:
    def __init__(self, program: Program, unrolled_loops: list[list[UnrolledIteration]]) -> None:
        # For each update, the operand that is the total.
        self.updates: dict[ops.Op, Value] = {}
        # The constant that each variable is first given, if it is one.
        self.starts: dict[Value, Number | None] = {}
        # The values that come from a total while its loop is still running.
        self.running: set[Value] = set()
        # For each update, what the reductions inside its total's loops give, such as a running maximum.
        self.reduced: dict[ops.Op, set[Value]] = {}
        # The values with which totals enter the iterations of unrolled loops.
        self.carried_in: set[Value] = set()
        self._running_in: dict[Value, range] = {}
        # What comes from a variable that has updates, unlike one that only holds the previous tile.
        self._accumulated: set[Value] = set()
        self._sources, around = program.dependence.sources, program.dependence.around
        self._flows: dict[Value, list[Value]] = defaultdict(list)
        for op in program.all_ops:
            if isinstance(op, ops.Assign):
                self.starts.setdefault(op.variable, op.value.constant)
                self._flows[op.value].append(op.variable)
            elif isinstance(op, ops.Pure):
                for value in _carriers(op):
                    self._flows[value].append(op.result)
        bodies: dict[Value, list[ops.Op]] = {}
        for variable in self.starts:
            declaration, *assignments = self._sources[variable]
            loops = {
                loop for op in assignments for loop in around(op) if isinstance(loop, ops.For | ops.Loop)
            }
            if loops := loops.difference(around(declaration)):
                bodies[variable] = list(walk(list(loops)))
                self.running.update(self._trace(variable, variable, bodies[variable]))
        for variable, body in bodies.items():
            if variable.shape:
                # Tiles that are swapped, or take turns, pass their totals to each other.
                self._trace(variable, variable, body, through_variables=True)
        for loop in unrolled_loops:
            self._trace_unrolled(loop)

    def is_running(self, value: Value, op: ops.Pure) -> bool:
        """Whether this operand comes from a total whose loop the op is in."""
        return value in self.running or op.result.serial in self._running_in.get(value, ())

    def is_carried(self, value: Value, op: ops.Pure) -> bool:
        """Likewise, but only if the total's next value is computed from its last."""
        return value in self._accumulated and self.is_running(value, op)

    def _trace_unrolled(self, loop: list[UnrolledIteration]) -> None:
        """Each iteration has values of its own for the total, in place of one variable."""
        values = sorted((key for key in self._sources if isinstance(key, Value)), key=lambda v: v.serial)
        serials = [value.serial for value in values]
        for iteration in loop:
            start, stop = (
                bisect_left(serials, at) for at in (iteration.serials.start, iteration.serials.stop)
            )
            inside = [op for value in values[start:stop] for op in self._sources[value]]
            rest = range(iteration.serials.start, serials_of(loop).stop)
            for before, after in iteration.carried:
                if after.serial in iteration.serials and after in self._sources:
                    starts = [before]
                    # In a swap, the total that this variable takes is that of one which it is moved to.
                    for first in starts:
                        self.carried_in.add(first)
                        for value in self._trace(first, after, inside):
                            self._running_in.setdefault(value, rest)
                        if after not in self._accumulated:
                            starts += [
                                old for old, new in iteration.carried if new is first and old not in starts
                            ]

    def _trace(
        self, first: Value, last: Value, loop: list[ops.Op], through_variables: bool = False
    ) -> list[Value]:
        """Notes the updates that lead from `first` to `last`, and returns all that comes from `first`.

        Only the ops of the loop count.
        """
        sources, inside = self._sources, set(loop)
        distances, reached = {first: 0}, [first]
        assigned = {op.variable for op in loop if through_variables and isinstance(op, ops.Assign)}
        for value in reached:
            for later in self._flows[value]:
                if later not in distances and (sources[later][0] in inside or later in assigned):
                    distances[later] = distances[value] + 1
                    reached.append(later)
        reduced = forward_slice(loop, [op.result for op in loop if isinstance(op, ops.Reduce)], operands)
        on_the_way = [last]
        for value in on_the_way:
            for op in sources[value]:
                if carriers := [each for each in _carriers(op) if each in distances]:
                    self._accumulated.update(reached if value is last else ())
                    total = self.updates.setdefault(op, min(carriers, key=distances.__getitem__))
                    self.reduced.setdefault(op, reduced)
                    if total not in on_the_way and total is not first:
                        on_the_way.append(total)
        return reached
