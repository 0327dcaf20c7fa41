"""Runs the slice of a pipeline with the concrete numbers of each block of a launch.

Iterations that are sure to take the same branches as the last one are skipped, so a long loop takes no longer
than a short one.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from playground.diagnostics import RaceError
from playground.ir import ops, protocol
from playground.ir.elementwise import meaning
from playground.ir.faults import Geometry
from playground.ir.numerics import trip_count
from playground.ir.types import Array, Number
from playground.ir.values import Value
from playground.ir.walk import operands, walk

from .slicing import OrderSlice
from .trends import Trend

_CHUNK_BLOCKS = 1 << 16
# In blocks times ops: about a second, and the same on every machine.
_MOST_WORK = 1e8
_COST_OF_AN_OP = 1000
# After this many iterations of an inner loop, the loop around it is no longer extrapolated.
_MOST_INNER_ITERATIONS = 20
# A ticket holds one of these, or else `_RELEASED + n` if its stage is the nth oldest that is held.
_NEVER_WAITED_FOR, _RELEASED = 0, 1

_Gains = dict[Value, Array]


class TooLongError(Exception):
    """The launch's loops could be neither skipped nor followed to their end."""


@dataclass
class ViolationError(Exception):
    op: ops.Op
    error: RaceError


def run_concretely(part: OrderSlice, geometry: Geometry, scalars: Mapping[Value, Number]) -> None:
    _run_concretely(part, geometry, tuple((value, scalars[value]) for value in part.inputs))


@lru_cache(maxsize=256)
def _run_concretely(part: OrderSlice, geometry: Geometry, scalars: tuple[tuple[Value, Number], ...]) -> None:
    differ = any(isinstance(op, ops.Special) and "blockIdx" in op.name for op in walk(part.body))
    blocks, work = geometry.blocks if differ else min(geometry.blocks, 1), 0
    for first in range(0, blocks, _CHUNK_BLOCKS):
        run = _ConcreteRun(part, geometry, np.arange(first, min(first + _CHUNK_BLOCKS, blocks)), work)
        run.values.update((value, np.array([number], value.dtype.numpy)) for value, number in scalars)
        with np.errstate(all="ignore"):
            run.region(part.body, np.ones(len(run.blocks), bool))
        work = run.work


class _ConcreteRun:
    """Arrays have an element for each block, or one for all. A `mask` names the blocks that run an op."""

    def __init__(self, part: OrderSlice, geometry: Geometry, blocks: Array, work: int) -> None:
        self.tickets, self.geometry, self.blocks, self.work = part.tickets, geometry, blocks, work
        self.values: dict[Value, Array] = {}
        self.coming = self.held = np.zeros(len(blocks), int)
        self.jumps: dict[tuple[type, ops.JumpTarget], Array] = defaultdict(lambda: np.zeros(1, bool))
        self.last_taker: ops.Op | None = None
        self.last_release: ops.Op | None = None
        # The trend of the loop whose current iteration is being used to predict the later ones.
        self.trend: Trend | None = None

    def read(self, value: Value) -> Array:
        return self.values[value] if value.constant is None else np.array([value.constant], value.dtype.numpy)

    def landing(self, jump: type, target: ops.JumpTarget) -> Array:
        return self.jumps.pop((jump, target), np.zeros(1, bool))

    def region(self, region: ops.Region, mask: Array) -> Array:
        """Returns the blocks that reach its end."""
        for op in region:
            if not mask.any():
                break
            self.spend()
            mask = self.op(op, mask)
        return mask

    def spend(self) -> None:
        self.work += len(self.blocks) + _COST_OF_AN_OP
        if self.work > _MOST_WORK:
            raise TooLongError

    def op(self, op: ops.Op, mask: Array) -> Array:
        match op:
            case ops.If(condition, then, otherwise):
                holds = self.read(condition)
                return np.asarray(self.region(then, mask & holds) | self.region(otherwise, mask & ~holds))
            case ops.Block(target, body):
                return np.asarray(self.region(body, mask) | self.landing(ops.Break, target))
            case ops.For() | ops.Loop():
                return np.asarray(self.loop(op, mask) | self.landing(ops.Break, op.target))
            case ops.Break(target) | ops.Continue(target):
                self.jumps[type(op), target] = self.jumps[type(op), target] | mask
                return np.zeros_like(mask)
            case ops.Return():
                return np.zeros_like(mask)
            case ops.PipelineRead():
                self.check_read(op, mask)
            case _ if isinstance(op, protocol.Step):
                self.step(op, mask)
            case _:
                self.compute(op, mask)
        return mask

    def compute(self, op: ops.Op, mask: Array) -> None:
        trend, values = self.trend, self.values
        match op:
            case ops.Declare(variable):
                values[variable] = np.zeros(1, variable.dtype.numpy)
                if trend:
                    trend.set(variable, np.zeros(1))
            case ops.Assign(holder, source) | ops.Read(holder, source):
                everywhere = isinstance(op, ops.Read)
                new = self.read(source)
                values[holder] = new if everywhere else np.where(mask, new, values[holder])
                if trend:
                    trend.set(holder, np.where(mask | everywhere, trend.slope(source), trend.slope(holder)))
            case ops.Elementwise(result, name, inputs):
                values[result] = meaning(name, inputs[-1].dtype, result.dtype)(*map(self.read, inputs))
                if trend:
                    trend.follow(op, self.read, mask)
            case ops.Special(result, name):
                values[result] = np.array(self.special(name), ndmin=1).astype(result.dtype.numpy)
            case _:
                raise AssertionError(f"the slice has no {type(op).__name__}")

    def special(self, name: str) -> Array | int:
        geometry, (register, _, letter) = self.geometry, name.partition(".")
        if not letter:
            return geometry.shared_bytes
        axis = "xyz".index(letter)
        if register == "blockIdx":
            return np.asarray(self.blocks // math.prod(geometry.grid[:axis]) % geometry.grid[axis])
        return (geometry.grid if register == "gridDim" else geometry.block)[axis]

    # The order of the steps

    def step(self, op: protocol.Step, mask: Array) -> None:
        if (wrong := mask & (protocol.slack(op, self.coming, self.held) < 0)).any():
            at = int(wrong.argmax())
            counts, who = (int(self.coming[at]), int(self.held[at])), self.name_block(at)
            raise ViolationError(op, protocol.violation(op, *counts, who, self.last_taker))
        coming, held = protocol.after(op, self.coming, self.held)
        released = np.where(mask, self.held - held, 0)
        self.coming, self.held = np.where(mask, coming, self.coming), np.where(mask, held, self.held)
        if isinstance(op, ops.PipelineWait):
            self.values[op.result] = _RELEASED + self.held
        if isinstance(op, ops.PipelineWait | ops.BarrierArrive):
            self.last_taker = op
        elif released.any():
            self.last_release = op
            for ticket in self.tickets.intersection(self.values):
                place = self.values[ticket]
                self.values[ticket] = np.where(
                    place > _RELEASED, np.maximum(place - released, _RELEASED), place
                )

    def check_read(self, op: ops.PipelineRead, mask: Array) -> None:
        place = np.broadcast_to(self.read(op.ticket), mask.shape)
        if (wrong := mask & (place <= _RELEASED)).any():
            at = int(wrong.argmax())
            release = None if place[at] == _NEVER_WAITED_FOR else self.last_release
            raise ViolationError(op, protocol.bad_read(op, self.name_block(at), release))

    def name_block(self, position: int) -> str:
        return self.geometry.name_block(int(self.blocks[position]))

    # Loops

    def loop(self, op: ops.For | ops.Loop, mask: Array) -> Array:
        """Returns the blocks that finish the loop without a jump."""
        inside, outer = list(walk(op.body)), self.trend
        carried: set[Value] = {inner.variable for inner in inside if isinstance(inner, ops.Assign)}
        carried -= {inner.variable for inner in inside if isinstance(inner, ops.Declare)}
        # A loop that does not depend on the trend of the outer loop can have a trend of its own.
        if outer and outer.slopes.keys().isdisjoint(operands((op, *inside))):
            self.trend = None
        left = self.enter(op, mask) if isinstance(op, ops.For) else np.full(1, 2**64 - 1, np.uint64)
        ended: Array = np.zeros_like(mask)
        gains: _Gains | None = None
        for iteration in itertools.count():
            self.spend()
            ended, mask = ended | (mask & (left == 0)), mask & (left != 0)
            if not mask.any():
                break
            if iteration == _MOST_INNER_ITERATIONS and self.trend:
                self.trend.limit(mask, 0)
                self.trend = None
            mask, gains, skipped = self.iteration(op, mask, carried, gains, left)
            if isinstance(op, ops.For):
                left = left - skipped - np.uint64(1)
                self.advance(op.index, self.read(op.step), skipped + np.uint64(1))
        self.trend = outer
        return ended

    def iteration(
        self, op: ops.For | ops.Loop, mask: Array, carried: set[Value], expected: _Gains | None, left: Array
    ) -> tuple[Array, _Gains, Array]:
        """Returns the blocks that go on, what each variable gained, and how many iterations were skipped."""
        before = {value: self.values[value] for value in carried | self.tickets.intersection(self.values)}
        coming, held = self.coming, self.held
        trend = self.watch(op, expected, left, mask) if expected is not None and not self.trend else None
        mask = self.region(op.body, mask) | self.landing(ops.Continue, op.target)
        gains = {value: self.gain(value, old) for value, old in before.items()}
        if trend is None or expected is None:
            return mask, gains, np.zeros(1, np.uint64)
        self.trend = None
        steady = mask & (self.coming == coming) & (self.held == held)
        for value, gain in gains.items():
            steady = steady & (gain == expected.get(value, np.nan)) & (gain == trend.slope(value))
        skipped = np.where(steady, trend.iterations, 0).astype(np.uint64)
        for variable in carried.intersection(trend.slopes):
            self.advance(variable, np.nan_to_num(gains[variable]).astype(np.int64), skipped)
        return mask, gains, skipped

    def enter(self, op: ops.For, mask: Array) -> Array:
        start, stop, step = map(self.read, (op.start, op.stop, op.step))
        self.values[op.index] = start
        if trend := self.trend:
            trend.limit(
                mask & ((trend.slope(op.start) != trend.slope(op.stop)) | (trend.slope(op.step) != 0)), 0
            )
            trend.set(op.index, trend.slope(op.start))
        return trip_count(start, stop, step).astype(np.uint64)

    def watch(self, op: ops.For | ops.Loop, gains: _Gains, left: Array, mask: Array) -> Trend:
        """Supposes that each variable goes on gaining what it did in the last iteration."""
        slopes = {variable: np.nan_to_num(gain) for variable, gain in gains.items()}
        if isinstance(op, ops.For):
            slopes[op.index] = self.read(op.step).astype(float)
        trend = self.trend = Trend(slopes, (left - np.uint64(1)).astype(float))
        for value in trend.slopes:
            trend.keep_in_range(value, self.values[value], mask)
        return trend

    def gain(self, variable: Value, old: Array) -> Array:
        """NaN for a change that no slope describes."""
        new = self.values[variable]
        if not variable.dtype.is_integer or variable in self.tickets:
            return np.where(
                new.view(f"u{new.itemsize}") == old.astype(new.dtype).view(f"u{new.itemsize}"), 0, np.nan
            )
        gain = new.astype(float) - old.astype(float)
        return np.where((new != old) & (gain == 0), np.nan, gain)

    def advance(self, value: Value, step: Array, times: Array) -> None:
        dtype = value.dtype.numpy
        self.values[value] = self.values[value] + step.astype(dtype) * times.astype(dtype)
