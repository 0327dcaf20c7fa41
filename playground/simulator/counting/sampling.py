"""Samples the blocks of a grid, and the iterations of a long loop.

Each sample is weighted by the number of blocks or iterations that it represents. The first and the last,
where guards cut work short, represent only themselves. So a sum is exact if the work between them is
constant, and close if it grows steadily.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from playground.analysis.loops import exits
from playground.ir import ops
from playground.ir.types import Array, Dim3
from playground.ir.values import Value, Variable
from playground.ir.walk import operands, result_of, view_of, walk, writes

from ..machine import Machine

_ONE = np.ones((1, 1), np.int64)
# Two iterations show how far one iteration moves each variable.
_WATCHED_ITERATIONS = 2


@dataclass(frozen=True)
class BlockSample:
    # For x, y and z, each chosen block's index.
    coordinates: tuple[Array, ...]
    weights: Array


def sample_blocks(grid: Dim3, most: int) -> BlockSample:
    """About `most` blocks, but at least three along each axis that has them."""
    counts = list(grid)
    while math.prod(counts) > most and max(counts) > 3:
        counts[counts.index(max(counts))] = max(3, max(counts) * 3 // 4)
    indices, weights = zip(*map(_stretches, grid[::-1], counts[::-1]), strict=True)
    coordinates = tuple(axis.ravel() for axis in np.meshgrid(*indices, indexing="ij")[::-1])
    return BlockSample(coordinates, np.prod(np.meshgrid(*weights, indexing="ij"), axis=0).ravel())


def _stretches(length: int, count: int) -> tuple[Array, Array]:
    if count == length:
        return np.arange(length), np.ones(length, np.int64)
    edges = np.array([0, *(1 + np.arange(count - 1) * (length - 2) // (count - 2)), length])
    weights = np.diff(edges)
    # Evenly spaced samples could all hit one column of a grid that the kernel folds into rows. So each
    # stretch is sampled at a random fraction p of its length, and the next at 1 - p, which avoids a bias.
    places = np.full(count, 0.5)
    drawn = np.random.default_rng(0).random((count - 2) // 2)
    places[1 : 1 + 2 * len(drawn)] = np.column_stack([drawn, 1 - drawn]).ravel()
    return edges[:-1] + (places * weights).astype(np.int64), weights


@dataclass(eq=False)
class IterationSample:
    """Skips iterations of a loop in which every variable of the slice changes by a fixed step."""

    loop: ops.For | ops.Loop
    counters: tuple[Variable, ...]
    # The comparison that keeps a `while` loop going.
    test: ops.Elementwise | None
    most_iterations: int
    # How many iterations the present one stands for, in each thread.
    weight: Array = field(default_factory=lambda: _ONE)
    has_skipped: bool = False

    def start_iteration(self, m: Machine) -> None:
        info = next(info for info in m.iterations if info.op.target is self.loop.target)
        iteration = m.iterations[info]
        moving = [*self.counters, *([self.loop.index] if isinstance(self.loop, ops.For) else [])]
        if iteration < _WATCHED_ITERATIONS:
            self.weight, self._stride = _ONE, 1
            self._before = [m[value] for value in moving]
            self._gap_before = self._gap(m) if iteration else _ONE
            return
        if iteration == _WATCHED_ITERATIONS:
            self._steps = [m[value] - before for value, before in zip(moving, self._before, strict=True)]
            left = m[info.remaining].astype(np.int64) if info.remaining else self._iterations_left(m)
            self._left, self._owed = left if m.active.all() else np.where(m.active, left, 0), 0 * _ONE
            self._stride = 1 if m.out_of_step else -(-int(self._left.max()) // self.most_iterations)
        if self._stride <= 1:
            return
        self.has_skipped = True
        self.weight = np.clip(self._left - 1, 1, self._stride)
        # A midpoint that lies between two iterations is rounded up and down alternately.
        to_middle = (self.weight - 1 + iteration % 2) // 2
        for value, step in zip(moving, self._steps, strict=True):
            m.assign(value, m[value] + step * (self._owed + to_middle).astype(step.dtype))
        self._left, self._owed = self._left - self.weight, self.weight - 1 - to_middle
        if info.remaining:
            m.assign(info.remaining, m[info.remaining] - (self.weight - 1).astype(m[info.remaining].dtype))

    def _gap(self, m: Machine) -> Array:
        """How far the test was from failing, in the iteration before."""
        if self.test is None:
            return _ONE
        left, right = (m[operand].astype(np.int64) for operand in self.test.operands)
        return (right - left if self.test.name in ("lt", "le") else left - right) + (self.test.name[1] == "e")

    def _iterations_left(self, m: Machine) -> Array:
        gap = self._gap(m)
        closing = self._gap_before - gap
        return np.where(closing > 0, -(-gap // np.maximum(closing, 1)) - 1, 0)


def sample_iterations(
    loop: ops.For | ops.Loop, kept: frozenset[ops.Op], most_iterations: int
) -> IterationSample | None:
    """None if an iteration depends on those before it in any other way than through counters."""
    body = _LoopBody(loop, kept)
    test, way_out = _test_of(loop, body) if isinstance(loop, ops.Loop) else (None, None)
    leaving = exits(loop.body)
    declared = {op.variable for op in body.ops if isinstance(op, ops.Declare)}
    counters = []
    for op in body.ops:
        if isinstance(op, ops.Continue) and op.target is loop.target and not body.assigned - declared:
            continue
        if op in leaving and op is not way_out:
            return None
        # Arrays that one iteration fills and uses, such as a staged tile of indices, carry no state.
        if isinstance(op, ops.PipelineOp) or (
            writes(op) and (view := view_of(op)) and view.space == "global"
        ):
            return None
        if isinstance(op, ops.Assign) and op.variable not in declared:
            if op not in loop.body or op.variable in counters or not body.adds_a_fixed_step(op):
                return None
            counters.append(op.variable)
    if isinstance(loop, ops.Loop) and test is None:
        return None
    return IterationSample(loop, tuple(counters), test, most_iterations)


class _LoopBody:
    def __init__(self, loop: ops.For | ops.Loop, kept: frozenset[ops.Op]) -> None:
        self.ops = [op for op in walk(loop.body) if op in kept]
        self.makers = {result: op for op in [loop, *self.ops] if (result := result_of(op))}
        self.assigned = {op.variable for op in self.ops if isinstance(op, ops.Assign)}
        self._degrees: dict[Value, float] = {}

    def degree(self, value: Value) -> float:
        """0 if the value is the same in every iteration, 1 if it is linear in the counters, or else more."""
        if value not in self._degrees:
            self._degrees[value] = self._degree(value)
        return self._degrees[value]

    def _degree(self, value: Value) -> float:
        match op := self.makers.get(value):
            case None | ops.Special():
                return 0
            case ops.Read():
                return op.variable in self.assigned
            case ops.Elementwise(name="add" | "sub" | "cast"):
                return max(map(self.degree, op.operands))
            case ops.Elementwise(name="mul"):
                return sum(map(self.degree, op.operands))
            case ops.Elementwise() | ops.Load() if not any(map(self.degree, operands(op))):
                # A load is fixed too, as in `while j < row_ends[row]`, unless the loop stores there.
                view = view_of(op)
                return math.inf if view and view.space != "global" else 0
        return math.inf

    def adds_a_fixed_step(self, assign: ops.Assign) -> bool:
        def is_old_value_moved(value: Value) -> bool:
            op = self.makers.get(value)
            if isinstance(op, ops.Elementwise) and op.name in ("add", "sub"):
                a, b = op.operands
                orders = [(a, b), (b, a)] if op.name == "add" else [(a, b)]
                return any(not self.degree(step) and is_old_value_moved(old) for old, step in orders)
            return isinstance(op, ops.Read) and op.variable is assign.variable

        variable = assign.variable
        return variable.dtype.is_integer and not variable.shape and is_old_value_moved(assign.value)


def _test_of(loop: ops.Loop, body: _LoopBody) -> tuple[ops.Elementwise | None, ops.Op | None]:
    """A `while` loop's comparison, if its integers are linear in the counters, and its `break`."""
    match next((op for op in loop.body if isinstance(op, ops.If)), None):
        case ops.If(condition, [], [ops.Break(target) as way_out]) if target is loop.target:
            test = body.makers.get(condition)
            is_order = isinstance(test, ops.Elementwise) and test.name in ("lt", "le", "gt", "ge")
            if is_order and all(v.dtype.is_integer and body.degree(v) <= 1 for v in operands(test)):
                assert isinstance(test, ops.Elementwise)
                return test, way_out
    return None, None
