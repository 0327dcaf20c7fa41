"""Replaces each op that decides nothing by a step that adds up what it would have done."""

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
from playground.ir.walk import reads, walk, writes

from .. import traffic
from ..accesses import element_touches, window_touches
from ..lanes import expand
from ..machine import Machine, handles
from ..memory import GlobalArray, Touch
from ..recorder import kind_of
from ..run import Limits, simulate
from ..traffic import SECTOR_BYTES
from .sampling import BlockSample, TurnSample, sample_blocks, sample_turns
from .slicing import deciding_slice, placing_values

# The elements that the sampled blocks hold at once, the turns of one loop, and the work allowed.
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
class Counts:
    # By the unit that does them: "f32", "f64", "tensor f16", "tensor tf32" or "tensor i8".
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
) -> Counts | None:
    """None if loops that cannot be sampled run too long. `stage` is told whether the contents matter."""
    needed = deciding_slice(program)
    threads = geometry.block_threads if program.stage == "thread" else 1
    sizes = [math.prod(_row_starts(window)[0].shape) for op in program.all_ops for window in _windows_of(op)]
    sizes += [threads * math.prod(value.shape) for op in program.all_ops for value in placing_values(op)]
    block_elements = max([threads, *sizes])
    block_elements *= _LOOP_SHRINKS_SAMPLE if program.has(ops.For, ops.Loop) else 1
    for elements, turns, limits in _TRIES:
        most_blocks = (
            geometry.blocks if _share_work(needed.kept) else min(_MOST_BLOCKS, elements // block_elements)
        )
        if most_blocks * block_elements > limits.work:
            break
        blocks = sample_blocks(geometry.grid, most_blocks)
        buffers = {view.buffers[0] for view in program.arrays.values()}
        arrays = {buffer: stage(buffer, buffer in needed.buffers) for buffer in buffers}
        counter = _Counter(needed.kept, arrays, blocks, turns)
        skeleton, chosen = replace(program, body=counter.rewrite(program.body)), range(len(blocks.weights))
        try:
            outcome = simulate(skeleton, geometry, arrays, scalars, limits=limits, blocks=[chosen])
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
    """Whether blocks take tasks from one queue or meet at a barrier, so that none can stand for others."""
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


def _operations(op: ops.Op) -> tuple[str, int] | None:
    """The unit that does an op's arithmetic, and how many operations that is for each thread or block."""
    match op:
        case ops.Mma(result, a):
            kind = "tf32" if op.tf32 else "f16" if a.dtype.is_half else "i8" if a.dtype.is_integer else None
            unit = f"tensor {kind}" if kind else _unit_of(a.dtype)
            return unit, 2 * math.prod(result.shape) * a.shape[-1]
        case ops.FragmentMma(a=a, tiles=tiles):
            kind = "f16" if a.dtype.is_half else "i8" if a.dtype.is_integer else "tf32"
            # One instruction multiplies 16 x 8 pairs of 32-byte rows.
            return f"tensor {kind}", 2 * math.prod(tiles) * 16 * 8 * (32 // a.dtype.itemsize) // WARP_SIZE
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


class _Step(tuple[Value, ...]):
    """Stands among the ops. It holds the values that it reads, so that the simulator sets their constants."""

    run: Callable[[Machine], None]


def _step(run: Callable[[Machine], None], reading: Iterable[Value] = ()) -> _Step:
    step = _Step(reading)
    step.run = run
    return step


@handles(_Step)
def _run_step(m: Machine, step: _Step) -> None:
    step.run(m)


class _Counter:
    def __init__(
        self,
        kept: frozenset[ops.Op],
        arrays: dict[Buffer, GlobalArray],
        blocks: BlockSample,
        most_turns: int,
    ) -> None:
        self.kept, self.arrays = kept, arrays
        self.blocks, self.most_turns = blocks, most_turns
        self.counts = Counts()
        self.loops: list[TurnSample] = []
        self.seen: dict[tuple[Buffer, bool, int], Array] = {}

    def rewrite(self, region: ops.Region, around: tuple[TurnSample, ...] = ()) -> list[Any]:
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
                    steps.append(_step(partial(self.stand_in, op)))
                case ops.For() | ops.Loop() if turns := sample_turns(op, self.kept, self.most_turns):
                    self.loops.append(turns)
                    body: list[Any] = [_step(turns.start_turn), *self.rewrite(op.body, (*around, turns))]
                    steps.append(replace(op, body=body))
                case _:
                    steps.append(with_regions(op, lambda inner: self.rewrite(inner, around)))
        return steps

    def stand_in(self, op: ops.Special, m: Machine) -> None:
        """Gives each running block the index of the one that it plays."""
        axis, block = "xyz".index(op.name[-1]), m.simulation.geometry.block
        index = self.blocks.coordinates[axis][m.chunk.first_block + m.chunk.block]
        if op.name.startswith("position"):
            index = index * block[axis] + m.chunk.thread // math.prod(block[:axis]) % block[axis]
        m[op.result] = index.astype(op.result.dtype.numpy)

    def weights(self, m: Machine, around: tuple[TurnSample, ...]) -> Array:
        """How many times each thread's present step counts."""
        turns = math.prod((loop.weight for loop in around), start=m.active.astype(float))
        self.counts.depth += int(turns.max())
        weights = self.blocks.weights[m.chunk.first_block + m.chunk.block] * turns
        return np.broadcast_to(weights, m.chunk.shape)

    def count_operations(self, unit: str, number: int, around: tuple[TurnSample, ...], m: Machine) -> None:
        self.counts.operations[unit] += number * int(self.weights(m, around).sum())

    def count_access(self, op: ops.Op, around: tuple[TurnSample, ...], m: Machine) -> None:
        weights = self.weights(m, around)
        for window in _windows_of(op):
            self.count_window(m, op, window, weights[:, :1])
        for touch in element_touches(m, op) if isinstance(op, ops.MemoryOp) else ():
            space = touch.memory.buffer.space
            if space == "global":
                self.count_elements(touch, weights)
            # How a fragment crosses the banks is up to each chip's instructions.
            if space == "global" or (space == "shared" and not touch.shape):
                self.count_requests(m, touch, weights)

    def count_window(self, m: Machine, op: ops.Op, window: ops.Window, weights: Array) -> None:
        starts, axis = _row_starts(window)
        whole = op if isinstance(op, ops.StoreTile) else ops.LoadTile(TRUE, window, TRUE, span=op.span)
        for touch in window_touches(m, replace(whole, window=starts)):
            # All threads agree on a pipeline's copy, so the first speaks for its block.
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
            sectors = (first % SECTOR_BYTES + nbytes + SECTOR_BYTES - 1) // SECTOR_BYTES * (first >= 0)
            ideal = -(-(nbytes * (first >= 0)).sum(axis=1) // SECTOR_BYTES)
            self.add_traffic(touch, np.array([sectors.sum(axis=1), ideal])[..., None], weights)

    def addresses(self, m: Machine, touch: Touch) -> Array:
        """In bytes, with -1 where there is no access."""
        buffer, rank = touch.memory.buffer, len(touch.shape)
        itemsize, array = buffer.dtype.itemsize, self.arrays.get(buffer)
        start = 0 if array is None else array.address + array.origin * itemsize
        addresses = np.where(expand(touch.mask, rank), start + expand(touch.offsets, rank) * itemsize, -1)
        m.simulation.work += _COST_OF_AN_ACCESS + _COST_OF_AN_ADDRESS * addresses.size
        return addresses

    def count_requests(self, m: Machine, touch: Touch, weights: Array) -> None:
        buffer, addresses = touch.memory.buffer, self.addresses(m, touch)
        if touch.chunk.block_threads == 1 and touch.shape:
            # A tile is laid out so that no sector is fetched twice: it counts as one request.
            requests = addresses.reshape(len(addresses), 1, -1)
        else:
            requests, weights = _by_warp(m.chunk.across(addresses), -1), _by_warp(weights, 0).max(axis=2)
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
        for is_write in [False] * reads(touch.op) + [True] * writes(touch.op):
            if (key := (buffer, is_write, row_length)) not in self.seen:
                # A sample touches few of these pages, and NumPy's own allocator would clear huge ones.
                self.seen[key] = np.frombuffer(mmap.mmap(-1, touch.memory.data.size), bool)
            fresh = np.flatnonzero(~self.seen[key][touch.flat_positions])
            positions, first = np.unique(touch.flat_positions[fresh], return_index=True)
            self.seen[key][positions] = True
            self.counts.elements[buffer, is_write] += int(touch.flat(weights)[fresh[first]].sum())


def _by_warp(threads: Array, idle: int) -> Array:
    """From blocks x threads, and perhaps registers, to blocks x warps x all that a warp has."""
    padding = [(0, 0), (0, -threads.shape[1] % WARP_SIZE), (0, 0)][: threads.ndim]
    padded = np.pad(threads, padding, constant_values=idle)
    return padded.reshape(len(padded), padded.shape[1] // WARP_SIZE, -1)
