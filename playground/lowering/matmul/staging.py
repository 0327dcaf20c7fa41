"""The loads that go straight to shared memory, for tensor cores to read or for a pipeline to fetch ahead."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

from playground.analysis.addresses import VECTOR_BYTES, Addresses
from playground.ir import ops
from playground.ir.targets import Target
from playground.ir.values import Value, Variable, View

from ..copies.shared_tiles import SWIZZLE_ALIGNMENT, SharedTile
from ..copies.tile_copies import CopyMethod
from ..registers import TileRegisters
from .choice import MatmulPlans

_SHORTEST_ROW_BYTES = 32
# A swizzle's pattern covers this many rows.
_FEWEST_ROWS = 8


@dataclass(eq=False)
class StagedLoad:
    op: ops.LoadTile
    # The window's two long axes. The inner one is contiguous in shared memory.
    outer: int
    inner: int
    # How many elements one load can move.
    vector: int
    # The matmuls that read it from shared memory. If there are none, its users load it into registers.
    users: list[ops.Mma] = field(default_factory=list)

    @property
    def why_not_direct(self) -> str:
        """Why it must pass through registers. Empty if cp.async can copy it."""
        view = self.op.window.view
        if self.vector * view.dtype.itemsize != VECTOR_BYTES:
            return (
                f"{view.name} is unaligned, so it is loaded element by element. The fast path needs a whole "
                "array with one contiguous axis, whose start and other strides are multiples of 16 bytes"
            )
        if len(view.buffers) > 1:
            return "this tile is loaded through registers, because its array is chosen at run time"
        if self.op.padding.constant != 0:
            return f"{view.name} is loaded through registers, because its padding is not zero"
        return ""

    @property
    def direct(self) -> bool:
        return not self.why_not_direct

    @property
    def _stage_elements(self) -> int:
        return max(math.prod(self.op.result.shape), SWIZZLE_ALIGNMENT // self.op.result.dtype.itemsize)

    def make_room(self, registers: TileRegisters, stages: int) -> View:
        name = f"{self.op.window.view.buffers[0].name}_tiles"
        return registers.scratch(self.op.result.dtype, stages * self._stage_elements, name, SWIZZLE_ALIGNMENT)

    def tile_in(self, registers: TileRegisters, memory: View, stage: Value | int = 0) -> SharedTile:
        shape, long_axes = self.op.result.shape, (self.inner, self.outer)
        others = (axis for axis in reversed(range(len(shape))) if axis not in long_axes)
        return SharedTile(
            memory, registers.b.times(stage, self._stage_elements), shape, (*long_axes, *others)
        )


@dataclass
class LoopPipeline:
    method: CopyMethod
    loads: list[StagedLoad]
    # The loop's ops that compute the loads' corners from its index.
    recipe: list[ops.Op]
    # The matmuls that only add to a variable, and so may still be running when the next step begins.
    in_flight: dict[ops.Op, Variable]
    # If there are none: a step's last matmul, which the next step waits for, and its result's assignment.
    held_over: tuple[ops.Mma, ops.Assign] | None = None

    @property
    def feeds_registers(self) -> bool:
        return not self.loads[0].users


@dataclass
class Staging:
    target: Target
    addresses: Addresses
    # For a staged tile and its reshapes and transposes: the load, and the window's axis behind each axis.
    views: dict[Value, tuple[StagedLoad, tuple[int | None, ...]]] = field(default_factory=dict)
    pipelines: dict[ops.Op, LoopPipeline] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def register_loads(self) -> dict[ops.Op, StagedLoad]:
        return {
            load.op: load for each in self.pipelines.values() if each.feeds_registers for load in each.loads
        }

    def without_register_stages(self) -> Staging:
        """Drops the pipelines that feed registers, whose tiles are not yet narrowed and so may not fit."""
        kept = {loop: each for loop, each in self.pipelines.items() if not each.feeds_registers}
        staging = replace(self, pipelines=kept, notes=list(self.notes))
        for loop in (loop for loop in self.pipelines if loop not in kept):
            staging.note(loop, "the loop is not pipelined: so many stages do not fit in shared memory")
        return staging

    def suits_wgmma(self, op: ops.Mma, left: bool) -> bool:
        """Whether wgmma can read a staged operand as it lies. If not, threads round it or transpose it."""
        load, axes = self.views[op.a if left else op.b]
        return op.a.dtype.is_half or (not op.tf32 and axes[int(left)] == load.inner)

    def may_run_on(self, op: ops.Mma) -> bool:
        """Whether a wgmma can go on after its step: not if the threads then have work to do for it."""
        if op.a.dtype.is_half:
            return True
        is_staged = op.a in self.views and op.b in self.views
        return (
            is_staged and op.a.dtype.is_integer and self.suits_wgmma(op, True) and self.suits_wgmma(op, False)
        )

    def note(self, op: ops.Op, text: str) -> None:
        self.notes.append(f"line {op.span.line}: {text}")


Users = dict[Value, list[ops.Op]]


def _as_matrix(op: ops.LoadTile, addresses: Addresses) -> StagedLoad | None:
    window = op.window
    long_axes = [axis for axis, extent in enumerate(window.shape) if extent > 1]
    if len(long_axes) != 2:
        return None
    access = addresses.of(window)
    outer, inner = long_axes[::-1] if access.axis == long_axes[0] else long_axes
    vector = access.vector if access.axis == inner else 1
    return StagedLoad(op, outer, inner, vector)


def staged_for_registers(op: ops.LoadTile, addresses: Addresses) -> StagedLoad | None:
    """For a tile that is converted or computed with on its way to the tensor cores."""
    load = _as_matrix(op, addresses)
    is_wide = load and op.window.shape[load.inner] * op.result.dtype.itemsize >= _SHORTEST_ROW_BYTES
    return load if load and load.direct and is_wide else None


def stage(op: ops.LoadTile, users: Users, matmuls: MatmulPlans, staging: Staging) -> None:
    """Records a tile that matmuls can read where it lands."""
    if (load := _as_matrix(op, staging.addresses)) is None:
        return
    shape = op.result.shape
    if shape[load.inner] * op.result.dtype.itemsize < VECTOR_BYTES or shape[load.outer] < _FEWEST_ROWS:
        return
    window, long_axes, has_other_use = op.window, (load.outer, load.inner), False
    pending = [(op.result, tuple(axis if axis in long_axes else None for axis in range(len(window.shape))))]
    for tile, axes in pending:
        for user in users[tile]:
            if isinstance(user, ops.Permute):
                pending.append((user.result, tuple(axes[axis] for axis in user.axes)))
            elif isinstance(user, ops.Reshape) and _long(user.result.shape) == _long(tile.shape):
                remaining = iter(axis for axis in axes if axis is not None)
                pending.append(
                    (user.result, tuple(next(remaining) if n > 1 else None for n in user.result.shape))
                )
            elif isinstance(user, ops.Mma) and tile is not user.accumulator:
                load.users.append(user)
            else:
                has_other_use = True
    if not load.users:
        return
    if has_other_use:
        staging.note(
            op, f"{window.view.name} is loaded through registers, because mma is not this tile's only use"
        )
        return
    if not load.direct:
        staging.note(op, load.why_not_direct)
    staging.views.update((tile, (load, axes)) for tile, axes in pending)


def _long(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent > 1]
