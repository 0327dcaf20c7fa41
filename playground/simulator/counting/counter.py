"""Runs the slice of a kernel, with steps added that count the operations and accesses of the whole kernel."""

from __future__ import annotations

import math
import mmap
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from playground.diagnostics import KernelError
from playground.ir import ops
from playground.ir.elementwise import TABLE
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.rewriting import with_regions
from playground.ir.types import WARP_SIZE, Array, Buffer, DType, Number, f64
from playground.ir.values import TRUE, Value
from playground.ir.walk import walk

from .. import traffic
from ..accesses import element_touches, window_touches
from ..arithmetic import coordinate_along
from ..machine import Machine, handles
from ..memory import GlobalArray, Touch
from ..recorder import by_request, directions_of, kind_of
from ..run import Limits, simulate
from ..traffic import SECTOR_BYTES
from .sampling import BlockSample, IterationSample, sample_blocks, sample_iterations
from .slicing import deciding_slice, placing_values

# The elements that the sampled blocks hold at once, the iterations of one loop, and the work allowed.
# The second try is for deep nests of loops.
_TRIES = ((1 << 17, 30, Limits(work=6e8)), (1 << 12, 3, Limits(work=1.2e9)))
_LOOP_SHRINKS_SAMPLE = 8
_LONG_ROW_BYTES = 64
_MOST_BLOCKS = 1024
# In the simulator's units of work.
_COST_OF_AN_ADDRESS = 30
_COST_OF_AN_ACCESS = 100_000
_NOT_ARITHMETIC = ("neg", "abs", "copysign")


@dataclass
class LaunchCounts:
    # By the unit that does them: "f32", "f64", "tensor f16", "tensor tf32", "tensor fp8" or "tensor i8".
    operations: Counter[str] = field(default_factory=Counter)
    # For each line, buffer and kind of access: its sectors or passes, and the ideal number.
    traffic: dict[tuple[int, Buffer, str], Array] = field(
        default_factory=lambda: defaultdict(lambda: np.zeros(2))
    )
    # For each global buffer, the distinct elements that are read (False) and written (True).
    elements: Counter[tuple[Buffer, bool]] = field(default_factory=Counter)
    # The accesses and operations that the busiest thread does one after another.
    depth: int = 0
    is_sampled: bool = False


def count(
    program: Program,
    geometry: Geometry,
    scalars: dict[Value, Number],
    stage: Callable[[Buffer, bool], GlobalArray],
) -> LaunchCounts | None:
    """None if loops that cannot be sampled run too long. `stage` is told whether the contents matter."""
    needed = deciding_slice(program)
    threads = geometry.block_threads if program.stage == "thread" else 1
    sizes = [math.prod(_row_starts(window)[0].shape) for op in program.all_ops for window in _windows_of(op)]
    sizes += [threads * math.prod(value.shape) for op in program.all_ops for value in placing_values(op)]
    block_elements = max([threads, *sizes])
    block_elements *= _LOOP_SHRINKS_SAMPLE if program.has(ops.For, ops.Loop) else 1
    for elements, iterations, limits in _TRIES:
        most_blocks = (
            geometry.blocks if _share_work(needed.kept) else min(_MOST_BLOCKS, elements // block_elements)
        )
        if most_blocks * block_elements > limits.work:
            break
        blocks = sample_blocks(geometry.grid, most_blocks)
        buffers = {view.buffers[0] for view in program.arrays.values()}
        arrays = {buffer: stage(buffer, buffer in needed.buffers) for buffer in buffers}
        counter = _Counter(needed.kept, arrays, blocks, iterations)
        sliced, chosen = replace(program, body=counter.rewrite(program.body)), range(len(blocks.weights))
        try:
            outcome = simulate(sliced, geometry, arrays, scalars, limits=limits, blocks=[chosen])
        except KernelError:
            # A sampled block may wait for one that was left out.
            break
        if outcome.finished_blocks == len(chosen):
            counter.counts.is_sampled = len(chosen) < geometry.blocks or any(
                loop.has_skipped for loop in counter.loops
            )
            return counter.counts
    return None


def _share_work(kept: frozenset[ops.Op]) -> bool:
    """Whether blocks share a work queue or a grid barrier, in which case they cannot be sampled."""
    in_loops = (op for loop in kept if isinstance(loop, ops.Loop) for op in walk(loop.body) if op in kept)
    return any(isinstance(op, ops.GridBarrier) for op in kept) or any(
        isinstance(op, ops.Atomic) and op.access.view.space == "global" and op.operation in ("add", "inc")
        for op in in_loops
    )


def _windows_of(op: ops.Op) -> tuple[ops.Window, ...]:
    if isinstance(op, ops.PipelineCopy):
        return op.windows
    return (op.window,) if isinstance(op, ops.LoadTile | ops.StoreTile) else ()


def _row_starts(window: ops.Window) -> tuple[ops.Window, int | None]:
    """A tile with long dense rows is counted a row at a time. This gives their starts and their axis."""
    for axis, (length, stride) in enumerate(zip(window.shape, window.view.strides, strict=True)):
        if window.on_grid and stride.constant == 1 and length * window.view.dtype.itemsize >= _LONG_ROW_BYTES:
            return replace(window, shape=(*window.shape[:axis], 1, *window.shape[axis + 1 :])), axis
    return window, None


def _unit_of(dtype: DType) -> str:
    return "f64" if dtype is f64 else "f32"


def _tensor_unit_of(dtype: DType) -> str:
    if dtype.is_integer:
        return "tensor i8"
    return "tensor fp8" if dtype.is_fp8 else "tensor f16" if dtype.is_half else "tensor tf32"


def _operations(op: ops.Op) -> tuple[str, int] | None:
    """The unit that does an op's arithmetic, and how many operations that is for each thread or block."""
    match op:
        case ops.Mma(result, a):
            is_plain = a.dtype.is_float and a.dtype.bits >= 32 and not op.tf32
            unit = _unit_of(a.dtype) if is_plain else _tensor_unit_of(a.dtype)
            return unit, 2 * math.prod(result.shape) * a.shape[-1]
        case ops.FragmentMma(a=a, tiles=tiles):
            # One instruction multiplies 16 x 8 pairs of 32-byte rows.
            operations = 2 * math.prod(tiles) * 16 * 8 * (32 // a.dtype.itemsize)
            return _tensor_unit_of(a.dtype), operations // WARP_SIZE
        case ops.Elementwise(result, name) if not TABLE[name].moves_bits and name not in _NOT_ARITHMETIC:
            number = math.prod(result.shape) * (2 if name == "fma" else 1)
        case ops.Reduce(result, source):
            number = math.prod(source.shape) - math.prod(result.shape)
        case ops.Scan(result) | ops.Collective(result):
            number = math.prod(result.shape)
        case ops.Atomic(result, "add" | "sub" | "min" | "max"):
            number = math.prod(result.shape)
        case _:
            return None
    return (_unit_of(result.dtype), number) if result.dtype.is_float else None


class _CountingStep(tuple[Value, ...]):
    """A step that is placed among the ops. It is the tuple of its operands, so that their constants get
    set."""

    run: Callable[[Machine], None]


def _step(run: Callable[[Machine], None], reading: Iterable[Value] = ()) -> _CountingStep:
    step = _CountingStep(reading)
    step.run = run
    return step


@handles(_CountingStep)
def _run_step(m: Machine, step: _CountingStep) -> None:
    step.run(m)


class _Counter:
    def __init__(
        self,
        kept: frozenset[ops.Op],
        arrays: dict[Buffer, GlobalArray],
        blocks: BlockSample,
        most_iterations: int,
    ) -> None:
        self.kept, self.arrays = kept, arrays
        self.blocks, self.most_iterations = blocks, most_iterations
        self.counts = LaunchCounts()
        self.loops: list[IterationSample] = []
        self.seen: dict[tuple[Buffer, bool, int], Array] = {}

    def rewrite(self, region: ops.Region, around: tuple[IterationSample, ...] = ()) -> list[Any]:
        steps: list[Any] = []
        for op in region:
            if operations := _operations(op):
                steps.append(_step(partial(self.count_operations, *operations, around)))
            if values := placing_values(op):
                steps.append(_step(partial(self.count_access, op, around), values))
            if op not in self.kept:
                continue
            match op:
                case ops.Special() if op.name.startswith(("blockIdx", "position")):
                    steps.append(_step(partial(self.set_block_index, op)))
                case ops.For() | ops.Loop() if iterations := sample_iterations(
                    op, self.kept, self.most_iterations
                ):
                    self.loops.append(iterations)
                    body: list[Any] = [
                        _step(iterations.start_iteration),
                        *self.rewrite(op.body, (*around, iterations)),
                    ]
                    steps.append(replace(op, body=body))
                case _:
                    steps.append(with_regions(op, lambda inner: self.rewrite(inner, around)))
        return steps

    def set_block_index(self, op: ops.Special, m: Machine) -> None:
        """Gives each running block the index of the sampled block that it represents."""
        axis, block = "xyz".index(op.name[-1]), m.simulation.geometry.block
        index = self.blocks.coordinates[axis][m.chunk.first_block + m.chunk.block]
        if op.name.startswith("position"):
            index = index * block[axis] + coordinate_along(m.chunk.thread, block, axis)
        m[op.result] = index.astype(op.result.dtype.numpy)

    def weights(self, m: Machine, around: tuple[IterationSample, ...]) -> Array:
        """How many times each thread's present step counts."""
        iterations = math.prod((loop.weight for loop in around), start=m.active.astype(float))
        self.counts.depth += int(iterations.max())
        weights = self.blocks.weights[m.chunk.first_block + m.chunk.block] * iterations
        return np.broadcast_to(weights, m.chunk.shape)

    def count_operations(
        self, unit: str, number: int, around: tuple[IterationSample, ...], m: Machine
    ) -> None:
        self.counts.operations[unit] += number * int(self.weights(m, around).sum())

    def count_access(self, op: ops.Op, around: tuple[IterationSample, ...], m: Machine) -> None:
        weights = self.weights(m, around)
        for window in _windows_of(op):
            self.count_window(m, op, window, weights[:, :1])
        for touch in element_touches(m, op) if isinstance(op, ops.MemoryOp) else ():
            space = touch.memory.buffer.served_from
            if space == "global":
                self.count_elements(touch, weights)
            # How a fragment crosses the banks is up to each chip's instructions.
            if space == "global" or (space == "shared" and not touch.shape):
                self.count_requests(m, touch, weights)

    def count_window(self, m: Machine, op: ops.Op, window: ops.Window, weights: Array) -> None:
        starts, axis = _row_starts(window)
        whole = op if isinstance(op, ops.StoreTile) else ops.LoadTile(TRUE, window, TRUE, span=op.span)
        for touch in window_touches(m, replace(whole, window=starts)):
            # All threads agree on a pipeline's copy, so only the first is counted.
            chunk = replace(touch.chunk, block_threads=1)
            touch = replace(touch, chunk=chunk, offsets=touch.offsets[:, :1], mask=touch.mask[:, :1])
            if axis is None:
                self.count_elements(touch, weights)
                self.count_requests(m, touch, weights)
                continue
            left = m[window.view.shape[axis]].astype(np.int64) - m[window.origin[axis]]
            lengths = np.clip(left, 0, window.shape[axis])[:, :1]
            self.count_elements(touch, weights * lengths, window.shape[axis])
            first, nbytes = self.addresses(m, touch), lengths * window.view.dtype.itemsize
            first = first.reshape(len(first), -1)
            nbytes = np.where(first >= 0, nbytes, 0)
            sectors = np.where(first >= 0, -(-(first % SECTOR_BYTES + nbytes) // SECTOR_BYTES), 0)
            ideal = -(-nbytes.sum(axis=1) // SECTOR_BYTES)
            self.add_traffic(touch, np.array([sectors.sum(axis=1), ideal])[..., None], weights)

    def addresses(self, m: Machine, touch: Touch) -> Array:
        """In bytes, with -1 where there is no access."""
        addresses = touch.byte_addresses(self.arrays.get(touch.memory.buffer))
        m.simulation.work += _COST_OF_AN_ACCESS + _COST_OF_AN_ADDRESS * addresses.size
        return addresses

    def count_requests(self, m: Machine, touch: Touch, weights: Array) -> None:
        buffer, addresses = touch.memory.buffer, self.addresses(m, touch)
        if touch.chunk.block_threads == 1 and touch.shape:
            # A tile is laid out so that no sector is fetched twice: it counts as one request.
            requests = addresses.reshape(len(addresses), 1, -1)
        else:
            requests, weights = _by_warp(m.chunk.across(addresses)), _by_warp(weights).max(axis=2)
        rows = requests.reshape(-1, requests.shape[2])
        costs = traffic.costs(rows, buffer.dtype.itemsize, buffer.space, kind_of(touch.op))
        self.add_traffic(touch, np.reshape(costs, (2, len(requests), -1)), weights)

    def add_traffic(self, touch: Touch, costs: Array, weights: Array) -> None:
        """`costs` holds the counts and the ideals, each by block and warp."""
        key = touch.op.span.line, touch.memory.buffer, kind_of(touch.op)
        self.counts.traffic[key] += (costs * weights).sum(axis=(1, 2))

    def count_elements(self, touch: Touch, weights: Array, row_length: int = 1) -> None:
        """An element, or a row that starts at it, counts with the weight of the first thread to touch it."""
        buffer = touch.memory.buffer
        for is_write in directions_of(touch.op):
            if (key := (buffer, is_write, row_length)) not in self.seen:
                # A sample touches few of these pages, and NumPy's own allocator would clear huge ones.
                self.seen[key] = np.frombuffer(mmap.mmap(-1, touch.memory.data.size), bool)
            fresh = np.flatnonzero(~self.seen[key][touch.flat_positions])
            positions, first = np.unique(touch.flat_positions[fresh], return_index=True)
            self.seen[key][positions] = True
            self.counts.elements[buffer, is_write] += int(touch.flat(weights)[fresh[first]].sum())


def _by_warp(threads: Array) -> Array:
    """From (blocks, threads, ...) to (blocks, warps, all of a warp's elements), padded with -1."""
    registers = threads.reshape(*threads.shape[:2], -1)
    return by_request(registers, registers.shape[2])[:, :, 0]
