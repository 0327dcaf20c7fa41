"""How many blocks of a kernel fit on one multiprocessor at once. It needs no GPU."""

from __future__ import annotations

from dataclasses import dataclass

from playground.ir.targets import Target
from playground.ir.types import WARP_SIZE, ceil_div

# The warps and the blocks that a multiprocessor can hold, by compute capability.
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
# Each of four schedulers has a quarter of the registers, and gives them to a warp 256 at a time.
_SCHEDULERS = 4
_REGISTERS = 65536
_REGISTER_GRANULE = 256


@dataclass(frozen=True)
class Occupancy:
    blocks: int
    warps: int
    most_warps: int
    # What runs out first.
    limit: str

    def __str__(self) -> str:
        limited = f", limited by {self.limit}" * (self.warps < self.most_warps)
        share = f"{self.warps / self.most_warps:.0%}"
        return f"occupancy {share} ({self.warps} of {self.most_warps} warps{limited})"


def occupancy(target: Target, threads: int, registers: int, shared_bytes: int) -> Occupancy | None:
    """None for a chip whose limits are not known here."""
    if target.capability not in _RESIDENT:
        return None
    most_warps, most_blocks = _RESIDENT[target.capability]
    warps = ceil_div(threads, WARP_SIZE)
    warp_registers = ceil_div(max(registers, 1) * WARP_SIZE, _REGISTER_GRANULE) * _REGISTER_GRANULE
    # From sm_80 on, the system keeps 1 KiB of shared memory for each block.
    reserved, granule = (1024, 128) if target.capability >= 80 else (0, 256)
    block_bytes = ceil_div(shared_bytes + reserved, granule) * granule
    allowed = {
        "the size of a block": min(most_warps // warps, most_blocks),
        "registers": _REGISTERS // _SCHEDULERS // warp_registers * _SCHEDULERS // warps,
        "shared memory": (target.shared_bytes + reserved) // max(block_bytes, 1),
    }
    limit = min(allowed, key=allowed.__getitem__)
    return Occupancy(allowed[limit], allowed[limit] * warps, most_warps, limit)
