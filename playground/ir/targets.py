"""The chips that code is made for, and their limits."""

from __future__ import annotations

import re
from dataclasses import dataclass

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

_SHARED_KIB = {75: 64, 80: 163, 87: 163, 90: 227, 100: 227, 103: 227, 110: 227}
_OTHER_SHARED_KIB = 99


@dataclass(frozen=True)
class Target:
    # 75 for sm_75, and so on.
    capability: int

    @property
    def arch(self) -> str:
        return "sm_90a" if self.capability == 90 else f"sm_{self.capability}"

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that one block can ask for."""
        return 1024 * _SHARED_KIB.get(self.capability, _OTHER_SHARED_KIB)


# The chip that the simulator stands in for.
HOPPER = Target(90)
HOPPER_MULTIPROCESSORS = 132


def parse_target(arch: object) -> Target:
    match = re.fullmatch(r"(?:sm_?|compute_)?(\d{2,3})a?", str(arch).strip().lower())
    if match is None or int(match[1]) < 75:
        raise CompileError(
            f"{arch!r} is not an architecture that kernels compile for",
            hint='Name sm_75 or newer, as in arch="sm_75", "sm_80" or "sm_90".',
        )
    return Target(int(match[1]))
