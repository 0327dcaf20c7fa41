"""A launch that was simulated for a trace, kept with its inputs so that any block can be run again."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from playground.diagnostics import KernelError
from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.targets import Target
from playground.ir.types import Array, Buffer, Number, Shape, ceil_div
from playground.ir.values import Value
from playground.ir.walk import reads, view_of, walk
from playground.lowering.scheduling.regrouping import Regrouping
from playground.lowering.scheduling.schedule import Schedule
from playground.runtime.arrays import strided
from playground.runtime.builds import Build, lower_for
from playground.runtime.progress import progress_line
from playground.simulator import GlobalArray, Limits, Outcome, Recorder, simulate
from playground.simulator.journal import Journal
from playground.simulator.recorder import SlipRecorder
from playground.simulator.run import Progress, chunk_blocks

# In the units of `Limits.work`, which are the same on every machine, so that a trace is too.
_SAMPLE_WORK = 1e8
_REPLAY_WORK = 3e8
# A trace keeps 16 bytes for each element that is read, and as many for each that is written.
_MOST_ELEMENTS_OF_A_WHOLE_TRACE = 1 << 26
_KEPT_JOURNALS = 3
# Two neighbours are the fewest that can race.
_PROBED_BLOCKS = 2


@dataclass(frozen=True)
class Placed:
    """Where an array's elements lie in its flat memory."""

    # None for a tile in registers.
    buffer: Buffer | None
    shape: Shape
    strides: Shape
    origin: int = 0

    def shaped(self, flat: Array) -> Array:
        return strided(flat[self.origin :], self.shape, self.strides)

    def position(self, index: Sequence[int]) -> int:
        return self.origin + sum(at * stride for at, stride in zip(index, self.strides, strict=True))

    def indices(self, positions: Array) -> Array:
        """One row for each axis. Where elements share a position, as in a broadcast, the first of them."""
        found, rest = np.zeros((len(self.shape), len(positions)), np.int64), positions
        for axis in sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis])):
            if stride := self.strides[axis]:
                steps = np.minimum(rest // abs(stride), self.shape[axis] - 1)
                found[axis] = steps if stride > 0 else self.shape[axis] - 1 - steps
                rest = rest - steps * abs(stride)
        return found


@dataclass(frozen=True)
class Inputs:
    arrays: dict[str, Placed]
    # The arrays before the launch. Those that the kernel only writes hold zeros.
    contents: dict[Buffer, GlobalArray]
    scalars: dict[Value, Number]


class Recording:
    def __init__(
        self, build: Build, geometry: Geometry, inputs: Inputs, limits: Limits, budget: float
    ) -> None:
        """Traces the whole launch if its work is within the `budget`, and else a sample of its blocks."""
        self.build, self.inputs = build, inputs
        self.geometry = replace(geometry, block=build.traced.launched_block(geometry.block))
        # What a GPU runs, and the schedule that the compiler chose for it.
        self.launched: Build = build
        self.schedule: Schedule | Regrouping | None = None
        self._limits, self._budget = limits, budget
        self._journals: dict[tuple[int, Program], Journal] = {}
        self._builds = {build.target: build}
        self._on_other_chips: dict[Target, Recording] = {}
        blocks = geometry.blocks
        if blocks <= 2 * _PROBED_BLOCKS or _blocks_may_wait(build.source):
            self._record([range(blocks)], limits)
            return
        self._record([range(_PROBED_BLOCKS)], replace(limits, work=min(limits.work, budget)))
        is_cut_short = self._work > budget and self.outcome.finished_blocks == 0 and limits.work > budget
        if (runs := self._choose_blocks()) != self.runs or is_cut_short:
            self._record(runs, limits)

    def _record(self, runs: list[range], limits: Limits) -> None:
        self.runs, self.traced_blocks = runs, sum(map(len, runs))
        self.recorder = Recorder(self._fresh_arrays())
        for op in self.build.source.all_ops:
            for buffer in view.buffers if (view := view_of(op)) else ():
                self.recorder.cost_of(op, buffer)
        with progress_line(self.build.source, self.traced_blocks, self.geometry.block_threads) as progress:
            self.outcome = self._simulate(self.build.traced, self.recorder, limits, runs, progress)
        self.recorder.arrays = {}
        self._work = self.outcome.work + self.recorder.work

    @property
    def is_sampled(self) -> bool:
        return self.traced_blocks < self.geometry.blocks

    @property
    def is_complete(self) -> bool:
        return self.outcome.finished_blocks == self.geometry.blocks

    @property
    def findings(self) -> tuple[KernelError, ...]:
        """Only the tiles of the kernel as written show why a Triton kernel's pointers went wrong."""
        if self.outcome.findings and self.build.source.is_triton:
            return self.as_written[0].findings or self.outcome.findings
        return self.outcome.findings

    @cached_property
    def as_written(self) -> tuple[Outcome, SlipRecorder]:
        """The same blocks of the kernel before it was lowered."""
        recorder = SlipRecorder(self._fresh_arrays())
        outcome = self._simulate(self.build.source, recorder, self._limits, self.runs)
        recorder.arrays = {}
        return outcome, recorder

    @property
    def nbytes(self) -> int:
        """About how much memory this keeps alive."""
        source = self.build.source
        inputs = sum(
            array.flat.nbytes for buffer, array in self.inputs.contents.items() if buffer in source.read
        )
        elements = sum(users.count.size for users in self.recorder.users.values())
        return (
            inputs
            + 16 * min(elements, self.recorder.global_elements)
            + sum(journal.nbytes for journal in list(self._journals.values()))
            + sum(other.nbytes - inputs for other in list(self._on_other_chips.values()))
        )

    @property
    def replays_all_blocks(self) -> bool:
        """Blocks that may read what others write are replayed with the others, if that is quick."""
        quick = self.is_complete and self._work < _REPLAY_WORK
        return self.build.source.cooperative or (self.blocks_communicate and quick)

    @property
    def blocks_communicate(self) -> bool:
        source = self.build.source
        both = source.read & source.written
        return self.geometry.blocks > 1 and any(b.space == "global" and source.role(b) == "Mut" for b in both)

    def journal(self, block: int, as_written: bool = False) -> Journal:
        """What any block does, traced or not: in the code for the chip, or in the kernel as written."""
        program = self.build.source if as_written else self.build.traced
        if (journal := self._journals.pop((block, program), None)) is None:
            journal = Journal(self._fresh_arrays(), block)
            runs = None if self.replays_all_blocks else [range(block, block + 1)]
            # What stopped the trace is among its findings, and stops the journal at the same place.
            with suppress(KernelError):
                self._simulate(program, journal, Limits(work=_REPLAY_WORK), runs)
        self._journals = dict([*self._journals.items(), ((block, program), journal)][-_KEPT_JOURNALS:])
        return journal

    def build_for(self, target: Target) -> Build:
        if target not in self._builds:
            own = self.build
            lowered, block = lower_for(own.source, own.options, target, own.block)
            build = Build(own.source, lowered, own.options, target, block)
            self._builds[target] = build.assuming(own.assumptions) if own.assumptions else build
        return self._builds[target]

    def on_chip(self, target: Target, budget: float) -> Recording:
        """The same launch as it is compiled for another chip."""
        if target == self.build.target:
            return self
        if target not in self._on_other_chips:
            other = self.build_for(target)
            geometry = replace(self.geometry, block=other.block or self.geometry.block)
            limits = replace(self._limits, work=min(self._limits.work, 3 * budget))
            self._on_other_chips[target] = Recording(other, geometry, self.inputs, limits, budget)
        return self._on_other_chips[target]

    def _fresh_arrays(self) -> dict[Buffer, GlobalArray]:
        source, fresh = self.build.source, dict(self.inputs.contents)
        for buffer in source.written & fresh.keys():
            flat = fresh[buffer].flat
            flat = flat.copy() if buffer in source.read else np.zeros(flat.size, flat.dtype)
            fresh[buffer] = replace(fresh[buffer], flat=flat)
        return fresh

    def _simulate(
        self,
        program: Program,
        recorder: Recorder,
        limits: Limits,
        runs: Sequence[range] | None,
        progress: Progress | None = None,
    ) -> Outcome:
        scalars = self.inputs.scalars
        return simulate(program, self.geometry, recorder.arrays, scalars, recorder, limits, progress, runs)

    def _choose_blocks(self) -> list[range]:
        """All blocks, if the first ones were cheap enough. Otherwise the first, middle and last blocks."""
        blocks = self.geometry.blocks
        each_chunk = self.outcome.overhead + self.recorder.overhead
        each_block = max(self._work - each_chunk, 1) / _PROBED_BLOCKS
        chunks = ceil_div(blocks, chunk_blocks(self.build.traced, self.geometry))
        elements = sum(array.flat.size for array in self.inputs.contents.values())
        budget = self._budget if elements <= _MOST_ELEMENTS_OF_A_WHOLE_TRACE else _SAMPLE_WORK
        if blocks * each_block + chunks * each_chunk <= budget:
            return [range(blocks)]
        count = min(3, blocks // (2 * _PROBED_BLOCKS), math.floor(_SAMPLE_WORK / self._work) - 1)
        if count < 2:
            return self.runs
        affordable = min(math.floor((_SAMPLE_WORK / count - each_chunk) / each_block), blocks // count // 2)
        # A power of two often ends where a row of blocks does.
        length = 1 << max(affordable, _PROBED_BLOCKS).bit_length() - 1
        starts = [0, blocks - length, blocks // 2 // length * length][:count]
        return [range(start, start + length) for start in sorted(starts)]


def _blocks_may_wait(program: Program) -> bool:
    """Whether a block may be unable to finish without the others."""
    loops = (op for op in program.all_ops if isinstance(op, ops.Loop))
    watched = (view_of(op) for loop in loops for op in walk(loop.body) if reads(op))
    return program.cooperative or any(
        buffer.space == "global" and buffer in program.written
        for view in watched
        if view is not None
        for buffer in view.buffers
    )
