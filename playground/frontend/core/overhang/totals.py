"""Finds the ops that update a running total: a variable whose next value is computed from its last.

In `total = total * shrink + exp(x)`, the total passes through the product and then the sum. Those two are its
updates. Where an op has several operands that come from the total, the one closest to it is the total itself:
in `mean += (x - mean) / n`, the sum is an update and the difference is not.
"""

from __future__ import annotations

from collections import defaultdict

from playground.analysis.slices import forward_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Number
from playground.ir.values import Value
from playground.ir.walk import operands, walk


def _carriers(op: ops.Op) -> tuple[Value, ...]:
    """The operands whose values can pass into an op's result or variable, each element into its own."""
    match op:
        case ops.Elementwise(result, name, given):
            arms = given[1:] if name == "select" else given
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
    def __init__(self, program: Program) -> None:
        # For each update, the operand that is the total.
        self.updates: dict[ops.Op, Value] = {}
        # The constant that each variable is first given, if it is one.
        self.starts: dict[Value, Number | None] = {}
        # The values that come from a total while its loop is still running.
        self.running: set[Value] = set()
        # For each update, what the reductions inside its total's loops give, such as a running maximum.
        self.reduced: dict[ops.Op, set[Value]] = {}
        self._dependence = dependence = program.dependence
        self._flows: dict[Value, list[Value]] = defaultdict(list)
        for op in program.all_ops:
            if isinstance(op, ops.Assign):
                self.starts.setdefault(op.variable, op.value.constant)
                self._flows[op.value].append(op.variable)
            elif isinstance(op, ops.Pure):
                for value in _carriers(op):
                    self._flows[value].append(op.result)
        for variable in self.starts:
            declaration, *assignments = dependence.sources[variable]
            loops = {
                loop
                for op in assignments
                for loop in dependence.around(op)
                if isinstance(loop, ops.For | ops.Loop)
            }
            if loops := loops.difference(dependence.around(declaration)):
                self._trace(variable, loops)

    def _trace(self, variable: Value, loops: set[ops.For | ops.Loop]) -> None:
        sources, around = self._dependence.sources, self._dependence.around
        distances, reached = {variable: 0}, [variable]
        for value in reached:
            for later in self._flows[value]:
                if later not in distances and not loops.isdisjoint(around(sources[later][0])):
                    distances[later] = distances[value] + 1
                    reached.append(later)
        self.running.update(reached)
        inside = [op for op in walk(list(loops)) if isinstance(op, ops.Reduce)]
        reduced = forward_slice(list(loops), [op.result for op in inside], operands)
        on_the_way = [variable]
        for value in on_the_way:
            for op in sources[value]:
                if carriers := [each for each in _carriers(op) if each in distances]:
                    total = self.updates.setdefault(op, min(carriers, key=distances.__getitem__))
                    self.reduced.setdefault(op, reduced)
                    if total not in on_the_way:
                        on_the_way.append(total)
