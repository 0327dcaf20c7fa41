"""The chips that code is made for: their features and their limits. Nothing else compares capabilities."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from playground.diagnostics import CompileError

from .types import Dim3

BLOCK_THREADS = 1024
BLOCK_EXTENTS: Dim3 = (1024, 1024, 64)
GRID_EXTENTS: Dim3 = (2**31 - 1, 65535, 65535)
# Beyond this a launch is compiled with 64-bit indices. It leaves room for a tile to overhang the end.
LARGEST_NARROW_INDEX = 2**31 - 2**20
STATIC_SHARED_BYTES = 48 * 1024
# The hardware allows 512 KiB, but the driver reserves that much for every thread that could be resident.
LOCAL_BYTES = 64 * 1024
# CUDA's constant memory has this size.
CONSTANT_BYTES = 64 * 1024
HOPPER_MULTIPROCESSORS = 132


class Feature(Enum):
    """Something that generated code may use, on the chips that have it."""

    # mma.sync.m16n8k8 on f16, and then the deeper shapes and the other dtypes.
    TURING_MMA = auto()
    AMPERE_MMA = auto()
    FP8_MMA = auto()
    # Only on the chips where it is quicker than multiply-adds.
    F64_MMA = auto()
    CP_ASYNC = auto()
    MBARRIER = auto()
    TILE_IR = auto()
    TMA = auto()
    WGMMA = auto()
    # red.add on vectors of floats.
    VECTOR_ATOMICS = auto()
    # add, sub and mul on pairs of bf16.
    BF16_ARITHMETIC = auto()


_OLDEST = 75
_NO_LAST = 1000
# The first and the last capability with each feature. Later chips have TMA too, but it is not used there yet.
_CHIPS_WITH = {
    Feature.TURING_MMA: (75, _NO_LAST),
    Feature.AMPERE_MMA: (80, _NO_LAST),
    Feature.FP8_MMA: (89, _NO_LAST),
    Feature.F64_MMA: (90, 90),
    Feature.CP_ASYNC: (80, _NO_LAST),
    Feature.MBARRIER: (80, _NO_LAST),
    Feature.TILE_IR: (80, _NO_LAST),
    Feature.TMA: (90, 90),
    Feature.WGMMA: (90, 90),
    Feature.VECTOR_ATOMICS: (90, _NO_LAST),
    Feature.BF16_ARITHMETIC: (90, _NO_LAST),
}
# The warps and the blocks that a multiprocessor can hold.
_RESIDENT = {
    75: (32, 16),
    80: (64, 32),
    86: (48, 16),
    87: (48, 16),
    89: (48, 24),
    90: (64, 32),
    100: (64, 32),
    103: (64, 32),
    120: (48, 24),
}
_SHARED_KIB = {75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
_OTHER_SHARED_KIB = 99


@dataclass(frozen=True)
class Target:
    # 75 for sm_75, and so on.
    capability: int
    # Only the choice of a launch's schedule depends on this.
    multiprocessors: int = field(default=HOPPER_MULTIPROCESSORS, compare=False, repr=False)

    @property
    def arch(self) -> str:
        return f"sm_{self.capability}a" if self.has(Feature.WGMMA) else f"sm_{self.capability}"

    @property
    def is_supported(self) -> bool:
        return self.capability >= _OLDEST

    def has(self, feature: Feature) -> bool:
        first, last = _CHIPS_WITH[feature]
        return first <= self.capability <= last

    def runs_code_for(self, other: Target) -> bool:
        """Code for an older chip runs too, unless it is for that chip alone, as sm_90a's is."""
        return other == self or (other.capability < self.capability and not other.arch.endswith("a"))

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that one block can ask for."""
        return 1024 * _SHARED_KIB.get(self.capability, _OTHER_SHARED_KIB)

    @property
    def shared_overhead(self) -> tuple[int, int]:
        """The bytes that the system adds to a block's shared memory, and what the sum is rounded up to."""
        return (1024, 128) if self.capability >= 80 else (0, 256)

    @property
    def resident_limits(self) -> tuple[int, int] | None:
        """The most warps and blocks on one multiprocessor, if they are known here."""
        return _RESIDENT.get(self.capability)


def oldest_with(feature: Feature) -> Target:
    return Target(_CHIPS_WITH[feature][0])


# The chip that the simulator stands in for.
HOPPER = Target(90)


def parse_target(arch: object) -> Target:
    match = re.fullmatch(r"(?:sm_?|compute_)?(\d{2,3})a?", str(arch).strip().lower())
    if match is None or not Target(int(match[1])).is_supported:
        raise CompileError(
            f"{arch!r} is not an architecture that kernels compile for",
            hint='Name sm_75 or newer, as in arch="sm_75", "sm_80" or "sm_90".',
        )
    return Target(int(match[1]))
