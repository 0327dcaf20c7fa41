"""The bytes that a launch moves and the operations that it does, counted from the kernel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from playground.ir.types import Buffer, Space
from playground.runtime.arrays import ArrayArgument
from playground.runtime.plan import Plan
from playground.runtime.snapshots import flat_run
from playground.simulator import GlobalArray
from playground.simulator.counting import count
from playground.simulator.traffic import SECTOR_BYTES

from .ceilings import Ceilings

# "arrays" is for a kernel that could not be counted: each array is taken to be moved once.
Basis = Literal["exact", "sampled", "arrays"]

# Even a T4 gets through this much in less time than a launch takes.
_TINY_BYTES = 1 << 20
_TINY_OPERATIONS = 1 << 22
_TINY_DEPTH = 200


@dataclass(frozen=True)
class Traffic:
    """The modelled sectors (global memory) or passes (shared memory) of a line's accesses to an array."""

    line: int
    array: str
    kind: str
    space: Space
    count: int
    ideal: int


@dataclass(frozen=True)
class Work:
    # Each element that is touched counts once in each direction, however often the caches serve it.
    bytes_read: int
    bytes_written: int
    # By the unit that does them, such as "f32" or "tensor f16".
    operations: dict[str, int]
    traffic: tuple[Traffic, ...]
    basis: Basis
    is_tiny: bool

    @property
    def bytes_moved(self) -> int:
        return self.bytes_read + self.bytes_written

    @property
    def flops(self) -> int:
        return sum(self.operations.values())

    @property
    def intensity(self) -> float:
        """Operations for each byte moved."""
        return self.flops / max(self.bytes_moved, 1)

    @property
    def unit(self) -> str | None:
        """The unit that does most of the operations."""
        return max(self.operations, key=self.operations.__getitem__, default=None)

    @property
    def sector_bytes(self) -> int:
        """What the kernel asks of global memory, before any cache."""
        return SECTOR_BYTES * sum(each.count for each in self.traffic if each.space == "global")

    @property
    def passes(self) -> int:
        return sum(each.count for each in self.traffic if each.space == "shared")

    def _is_compute_bound(self, ceilings: Ceilings) -> bool:
        rates = ceilings.operations
        seconds = (number / rates[unit] for unit, number in self.operations.items() if unit in rates)
        return max(seconds, default=0) > self.bytes_moved / ceilings.bandwidth

    def __add__(self, other: Work) -> Work:
        units = self.operations | other.operations
        bases: list[Basis] = ["arrays", "sampled", "exact"]
        return Work(
            self.bytes_read + other.bytes_read,
            self.bytes_written + other.bytes_written,
            {unit: self.operations.get(unit, 0) + other.operations.get(unit, 0) for unit in units},
            self.traffic + other.traffic,
            min(self.basis, other.basis, key=bases.index),
            self.is_tiny and other.is_tiny,
        )


def _elements(array: ArrayArgument) -> int:
    """A broadcast view has fewer than its shape says."""
    return min(array.span, array.placement.footprint.size)


def count_work(plan: Plan) -> Work:
    program, arrays = plan.build.source, plan.arrays
    contents = cache(flat_run)

    def stage(buffer: Buffer, is_needed: bool) -> GlobalArray:
        array = arrays[buffer]
        if is_needed:
            flat = contents(array).copy() if buffer in program.written else contents(array)
        else:
            flat = np.broadcast_to(np.zeros(1, array.dtype.numpy), array.span)
        return GlobalArray(flat, array.origin, array.device_address)

    counts = None if program.opaque else count(program, plan.geometry, plan.scalars, stage)

    def moved(is_write: bool) -> int:
        used = (program.written if is_write else program.read).intersection(arrays)
        touched = {b: counts.elements[b, is_write] if counts else arrays[b].span for b in used}
        return sum(b.dtype.itemsize * min(touched[b], _elements(arrays[b])) for b in used)

    if counts is None:
        return Work(moved(False), moved(True), {}, (), "arrays", is_tiny=False)
    traffic = tuple(
        Traffic(line, buffer.name, kind, buffer.space, *map(int, costs))
        for (line, buffer, kind), costs in sorted(counts.traffic.items(), key=lambda item: item[0][0])
    )
    operations = dict(+counts.operations)
    is_tiny = (
        SECTOR_BYTES * sum(each.count for each in traffic) < _TINY_BYTES
        and sum(operations.values()) < _TINY_OPERATIONS
        and counts.depth < _TINY_DEPTH
    )
    basis: Basis = "sampled" if counts.is_sampled else "exact"
    return Work(moved(False), moved(True), operations, traffic, basis, is_tiny)
