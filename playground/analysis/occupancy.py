"""How many blocks of a kernel fit on one multiprocessor at once. It needs no GPU."""

from __future__ import annotations

from dataclasses import dataclass

from playground.ir.targets import Target
from playground.ir.types import WARP_SIZE, ceil_div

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
        limited = f", limited by {self.limit}" if self.warps < self.most_warps else ""
        share = f"{self.warps / self.most_warps:.0%}"
        return f"occupancy {share} ({self.warps} of {self.most_warps} warps{limited})"


def occupancy(target: Target, threads: int, registers: int, shared_bytes: int) -> Occupancy | None:
    """None for a chip whose limits are not known here."""
    if target.resident_limits is None:
        return None
    most_warps, most_blocks = target.resident_limits
    warps = ceil_div(threads, WARP_SIZE)
    warp_registers = ceil_div(max(registers, 1) * WARP_SIZE, _REGISTER_GRANULE) * _REGISTER_GRANULE
    reserved, granule = target.shared_overhead
    block_bytes = ceil_div(shared_bytes + reserved, granule) * granule
    allowed = {
        "the size of a block": min(most_warps // warps, most_blocks),
        "registers": _REGISTERS // _SCHEDULERS // warp_registers * _SCHEDULERS // warps,
        "shared memory": (target.shared_bytes + reserved) // max(block_bytes, 1),
    }
    limit = min(allowed, key=allowed.__getitem__)
    return Occupancy(allowed[limit], allowed[limit] * warps, most_warps, limit)
