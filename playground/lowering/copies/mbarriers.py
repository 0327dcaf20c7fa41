"""The handshake around a ring of stages that TMA fills. Each stage has two mbarriers, `full` and `empty`:

    the thread that copies              every warp
    wait(empty)
    arrive(full, bytes); copy    ──►    wait(full)
                                        read the stage
    wait(empty)                  ◄──    arrive(empty)

No block barrier is needed, so a warp waits for another only when the ring has come round. A `position` counts
the tiles that have gone through the ring: its stage is `position % stages`, and the parity of the phase that
fills that stage is `position // stages % 2`.

With multicast, a block's copies also land in the other blocks of its cluster. A stage is then empty only when
the warps of all those blocks have said so, and each warp arrives at `empty` in every block.
"""

from __future__ import annotations

from playground.ir import hardware
from playground.ir.types import i32, u32
from playground.ir.values import Access, Value, View

from ..thread_code import ThreadCode


class StageBarriers:
    def __init__(self, code: ThreadCode, memory: View, stages: int, blocks: int = 1) -> None:
        """`memory` has room for `2 * stages` mbarriers. The ring is shared by a cluster of `blocks`."""
        self.code, self.b, self.memory, self.stages, self.blocks = code, code.b, memory, stages, blocks

    def initialise(self) -> None:
        """For one thread to run, before a proxy fence and a block barrier."""
        for stage in range(self.stages):
            self.b.emit(hardware.InitBarrier, self._full(self.b.cast(stage, u32)), 1)
            self.b.emit(
                hardware.InitBarrier, self._empty(self.b.cast(stage, u32)), self.code.warps * self.blocks
            )

    def acquire(self, position: Value, nbytes: int) -> Access:
        """One thread waits for an empty stage. Its copies, of `nbytes` in all, report to the result."""
        self.wait_until_empty(position)
        full = self._full(position)
        self.b.emit(hardware.Arrive, full, nbytes)
        return full

    def wait_until_empty(self, position: Value) -> None:
        # On a new mbarrier, the phase before the first counts as ended.
        self._wait(self._empty(position), self.b.apply("xor", self._parity(position), 1))

    def wait_until_full(self, position: Value) -> None:
        self._wait(self._full(position), self._parity(position))

    def release(self, position: Value) -> None:
        """For the first `blocks` lanes of each warp to run."""
        rank = self.b.apply("and", self.code.thread, self.blocks - 1) if self.blocks > 1 else None
        self.b.emit(hardware.Arrive, self._empty(position), rank=rank)

    def _full(self, position: Value) -> Access:
        return self.code.at(self.memory, self.b.cast(self.b.apply("floor_mod", position, self.stages), i32))

    def _empty(self, position: Value) -> Access:
        return self.code.at(self.memory, self.b.plus(self._full(position).indices[0], self.stages))

    def _parity(self, position: Value) -> Value:
        return self.b.apply("and", self.b.apply("floor_div", position, self.stages), 1)

    def _wait(self, mbarrier: Access, parity: Value) -> None:
        self.b.emit(hardware.WaitBarrier, mbarrier, parity, self.code.threads_stop_alone)
