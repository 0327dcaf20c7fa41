"""What the parts of a SIMT kernel's lowering share: the builder, the block, and facts about the source."""

from __future__ import annotations

import math
from contextlib import AbstractContextManager

from playground.analysis.addresses import VECTOR_BYTES, Addresses
from playground.analysis.ranges import Ranges
from playground.ir import arrays, hardware, ops
from playground.ir.control import when
from playground.ir.program import Program
from playground.ir.targets import Feature, Target
from playground.ir.types import WARP_SIZE, Buffer, Dim3, Ring, ceil_div, i32, u32, u64
from playground.ir.values import Value, Variable, View
from playground.ir.walk import walk

from ..emitter import Emitter
from ..thread_code import ThreadCode

# Only to show code before any launch has given the block's size.
USUAL_THREADS = 128


class SimtBlock(ThreadCode):
    most_unrolled_copies = 8
    threads_stop_alone = True

    def __init__(self, program: Program, target: Target, block: Dim3 | None) -> None:
        b = Emitter(program.span, "thread", program.index_dtype)
        self.lane = b.named("own_lane", b.special("lane", i32))
        thread = b.apply("add", b.apply("mul", b.special("warp", i32), WARP_SIZE), self.lane)
        super().__init__(
            b, math.prod(block) if block else USUAL_THREADS, b.named("own_thread", thread), Addresses(program)
        )
        self.program, self.target = program, target
        self.notes: list[str] = []
        # The pipelines with a release that no barrier has followed yet.
        self.unsynced_releases: frozenset[Ring] = frozenset()
        # How many groups of cp.async the thread has closed, and the most that can be unfinished.
        self.commits: Variable | None = None
        self.most_groups = 0
        # What the first thread does to the mbarriers as the kernel starts.
        self.initialisations: ops.Region = []
        self._ranges = Ranges(program, block)

    def note(self, text: str) -> None:
        self.notes.append(f"line {self.b.span.line}: {text}")

    def note_releases(self, region: ops.Region) -> None:
        self.unsynced_releases |= {
            op.pipeline for op in walk(region) if isinstance(op, ops.PipelineRelease | ops.PipelineDrain)
        }

    # The kernel's start and end

    def mbarriers(self, name: str, count: int) -> View:
        """Room for them, after the buffers that are in dynamic shared memory already."""
        b = self.b
        ours = [address.type.points_to[0] for address in b.declared]
        end = max([self.program.scratch_bytes, *((old.scratch_offset or 0) + old.nbytes for old in ours)])
        start = ceil_div(end, VECTOR_BYTES) * VECTOR_BYTES
        buffer = Buffer(name, "shared", u64, shape=(count,), scratch_offset=start)
        return arrays.dense_view(b, buffer, [b.index(count)])

    def opening(self) -> ops.Region:
        b = self.b
        if self.initialisations:
            with when(b, b.apply("eq", self.thread, 0)):
                b.region.extend(self.initialisations)
                if self.target.has(Feature.TMA):
                    b.emit(hardware.ProxyFence)
            b.emit(ops.Barrier)
        return b.region

    def end_thread(self) -> None:
        if self.commits is not None:
            self.b.emit(hardware.WaitCopies, 0)

    # Small pieces of code

    def barrier(self) -> None:
        self.b.emit(ops.Barrier)
        self.unsynced_releases = frozenset()

    def sync_warp(self) -> None:
        self.b.emit(ops.WarpBarrier, self.b.cast(-1, u32))

    def once_a_warp(self) -> AbstractContextManager[None]:
        """What is built inside is run by one lane, once its whole warp has come this far."""
        self.sync_warp()
        return when(self.b, self.b.apply("eq", self.lane, 0))

    def is_sure(self, condition: Value) -> bool:
        """Whether the condition is `index >= 0`, for an index that is never negative."""
        match self.program.dependence.sources[condition]:
            case [ops.Elementwise(_, "ge", (index, Value(constant=0)))] if index.dtype.is_integer:
                return self._ranges.of(index)[0] >= 0
        return False
