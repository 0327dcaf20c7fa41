"""The loads that go straight to shared memory, for tensor cores to read or for a pipeline to fetch ahead."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from playground.analysis.addresses import VECTOR_BYTES, Addresses, Place, TileAccess
from playground.ir import ops
from playground.ir.targets import Feature, Target
from playground.ir.types import Shape, ceil_div
from playground.ir.values import Value, Variable, View

from ..copies.shared_tiles import PANEL_BYTES, SWIZZLE_ALIGNMENT, SharedTile
from ..copies.tile_copies import LONGEST_BOX, CopyMethod
from ..registers import TileRegisters
from .choice import MatmulPlan, MatmulPlans, unpadded_columns

# A swizzle's pattern covers this many rows.
_FEWEST_ROWS = 8

TileLoad = ops.LoadTile | ops.Load


@dataclass(eq=False)
class StagedLoad:
    op: TileLoad
    access: TileAccess
    # The tile's last two long axes, if it is a matrix. The inner one is contiguous in shared memory.
    outer: int | None
    inner: int
    # The matmuls that read it from shared memory. If there are none, its users load it into registers.
    users: list[ops.Mma] = field(default_factory=list)

    @property
    def place(self) -> Place:
        return self.op.window if isinstance(self.op, ops.LoadTile) else self.op.access

    @property
    def window(self) -> ops.Window:
        assert isinstance(self.op, ops.LoadTile)
        return self.op.window

    @property
    def vector(self) -> int:
        """How many elements one load can move."""
        return self.access.vector if self.access.axis == self.inner else 1

    @property
    def nbytes(self) -> int:
        return math.prod(self.access.shape) * self.access.view.dtype.itemsize

    @property
    def is_zero_padded(self) -> bool:
        padding = self.op.padding.constant
        return padding == 0 and math.copysign(1, padding) > 0

    @property
    def why_not_direct(self) -> str:
        """Why it must pass through registers. Empty if cp.async can copy it."""
        access, is_gather = self.access, isinstance(self.op, ops.Load)
        if self.vector * access.view.dtype.itemsize != VECTOR_BYTES:
            return access.narrow_note("loaded")
        if len(access.view.buffers) > 1:
            reason = "its array is chosen at run time"
        elif (self.users or is_gather) and not self.is_zero_padded:
            reason = "its padding is not zero"
        elif is_gather and access.unbroken < access.vector:
            reason = "its rows or its mask may end in the middle of a vector"
        elif isinstance(self.op, ops.Load) and self.op.access.checked:
            reason = "each of its indices is checked"
        else:
            return ""
        return f"{access.view.name} is loaded through registers, because {reason}"

    @property
    def direct(self) -> bool:
        return not self.why_not_direct

    @property
    def is_for_tf32(self) -> bool:
        return bool(self.users) and all(user.rounds for user in self.users)

    def without_padding(self, matmuls: MatmulPlans) -> Shape | None:
        """The part of a padded tile that TMA must fill, if it is known that wgmma reads no more."""
        if not (isinstance(self.op, ops.LoadTile) and self.op.window.unpadded and self.users):
            return None
        if not self.op.result.dtype.is_half or not all(
            _reads_no_padding(op, matmuls[op]) for op in self.users
        ):
            return None
        window, width = self.op.window, PANEL_BYTES // self.op.result.dtype.itemsize
        units = [
            width if axis == self.inner else _FEWEST_ROWS if length <= LONGEST_BOX else LONGEST_BOX
            for axis, length in enumerate(window.lengths)
        ]
        return tuple(
            min(ceil_div(n, unit) * unit, most)
            for n, unit, most in zip(window.lengths, units, window.shape, strict=True)
        )

    def _stage_elements(self, tile: SharedTile) -> int:
        alignment = SWIZZLE_ALIGNMENT // self.op.result.dtype.itemsize
        return ceil_div(tile.span, alignment) * alignment

    def make_room(self, registers: TileRegisters, stages: int, trimmed: Shape | None = None) -> View:
        name = f"{self.access.view.buffers[0].name}_tiles"
        elements = stages * self._stage_elements(self.tile_in(registers, self.access.view, 0, trimmed))
        return registers.scratch(self.op.result.dtype, elements, name, SWIZZLE_ALIGNMENT)

    def tile_in(
        self, registers: TileRegisters, memory: View, stage: Value | int = 0, trimmed: Shape | None = None
    ) -> SharedTile:
        shape = self.op.result.shape
        long_axes = (self.inner,) if self.outer is None else (self.inner, self.outer)
        axes = (*long_axes, *(axis for axis in reversed(range(len(shape))) if axis not in long_axes))
        tile = SharedTile(memory, registers.b.index(0), shape, axes, self.outer is not None, trimmed)
        return replace(tile, start=registers.b.times(stage, self._stage_elements(tile)))


def _reads_no_padding(op: ops.Mma, plan: MatmulPlan) -> bool:
    rows, columns, _ = op.lengths
    has_whole_columns = columns == op.result.shape[-1] or unpadded_columns(op, plan) is not None
    return plan.path == "wgmma" and rows == op.result.shape[-2] and has_whole_columns


@dataclass
class LoopPipeline:
    method: CopyMethod
    loads: list[StagedLoad]
    # The loop's ops that compute where the loads go.
    recipe: list[ops.Op]
    # The matmuls that only add to a variable, and so may still be running when the next step begins.
    in_flight: dict[ops.Op, Variable]
    # If there are none: a step's last matmul, which the next step waits for, and its result's assignment.
    held_over: tuple[ops.Mma, ops.Assign] | None = None
    # The only other matmul, if it depends on nothing but loads, and so can start before the one held over.
    started_early: ops.Mma | None = None
    # The loads before the loop that only its matmuls read, if TMA fetches them too.
    resident: list[StagedLoad] = field(default_factory=list)

    @property
    def feeds_registers(self) -> bool:
        return not all(load.users for load in self.loads)

    @property
    def stage_bytes(self) -> int:
        return sum(load.nbytes for load in self.loads)

    def keeping(self, is_kept: Callable[[StagedLoad], object]) -> LoopPipeline:
        return replace(self, loads=list(filter(is_kept, self.loads)))


@dataclass
class Staging:
    target: Target
    addresses: Addresses
    # For a staged tile and its reshapes and transposes: the load, and the window's axis behind each axis.
    views: dict[Value, tuple[StagedLoad, tuple[int | None, ...]]] = field(default_factory=dict)
    pipelines: dict[ops.Op, LoopPipeline] = field(default_factory=dict)
    # These loads get no layout. Each is repeated in whichever layouts its users need.
    on_demand: set[ops.Op] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    @property
    def register_loads(self) -> dict[ops.Op, StagedLoad]:
        return {load.op: load for each in self.pipelines.values() for load in each.loads if not load.users}

    def without_register_stages(self) -> Staging:
        """Drops the stages that feed registers, whose tiles are not yet narrowed and so may not fit."""
        left = {loop: each.keeping(lambda load: load.users) for loop, each in self.pipelines.items()}
        kept = {loop: each for loop, each in left.items() if each.loads}
        staging = replace(self, pipelines=kept, notes=list(self.notes))
        for op in self.register_loads:
            staging.note(op, "this load is not pipelined: so many stages do not fit in shared memory")
        return staging

    def arrives_rounded(self, load: StagedLoad) -> bool:
        """TMA rounds to tf32 as it copies."""
        by_tma = (pipeline for pipeline in self.pipelines.values() if pipeline.method == "tma")
        return load.is_for_tf32 and any(load in (*each.loads, *each.resident) for each in by_tma)

    def suits_wgmma(self, op: ops.Mma, left: bool) -> bool:
        """Whether wgmma can read a staged operand as it lies. If not, threads round it or transpose it."""
        load, axes = self.views[op.a if left else op.b]
        is_ready = not op.rounds or self.arrives_rounded(load)
        return op.a.dtype.is_half or (is_ready and axes[int(left)] == load.inner)

    def may_run_on(self, op: ops.Mma) -> bool:
        """Whether a wgmma can go on after its step: not if the threads then have work to do for it."""
        if op.a.dtype.is_half:
            return True
        is_staged = op.a in self.views and op.b in self.views
        return (
            is_staged and not op.a.dtype.is_fp8 and self.suits_wgmma(op, True) and self.suits_wgmma(op, False)
        )

    def note(self, op: ops.Op, text: str) -> None:
        self.notes.append(f"line {op.span.line}: {text}")


Users = dict[Value, list[ops.Op]]


def _as_matrix(op: TileLoad, addresses: Addresses) -> StagedLoad | None:
    long_axes = [axis for axis, extent in enumerate(op.result.shape) if extent > 1]
    if len(long_axes) != 2:
        return None
    access = addresses.of(op.window if isinstance(op, ops.LoadTile) else op.access)
    outer, inner = long_axes[::-1] if access.axis == long_axes[0] else long_axes
    return StagedLoad(op, access, outer, inner)


def _as_stacked_rows(op: TileLoad, users: Users, addresses: Addresses) -> StagedLoad | None:
    """A tile of more axes that is only reshaped into a matrix, as a convolution's pixels are.

    Shared memory holds its lines in row-major order, which is the order of the matrix's rows.
    """
    shape, access = op.result.shape, addresses.of(op.window if isinstance(op, ops.LoadTile) else op.access)
    long_axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    if len(long_axes) < 3 or access.axis != long_axes[-1]:
        return None
    matrix = [math.prod(shape) // shape[access.axis], shape[access.axis]]
    if not all(
        isinstance(use, ops.Reshape) and _long(use.result.shape) == matrix for use in users[op.result]
    ):
        return None
    return StagedLoad(op, access, long_axes[-2], access.axis)


def staged_for_registers(op: TileLoad, addresses: Addresses) -> StagedLoad:
    """For a tile that threads compute with."""
    access = addresses.of(op.window if isinstance(op, ops.LoadTile) else op.access)
    return _as_matrix(op, addresses) or StagedLoad(op, access, None, access.axis or 0)


def stage(op: TileLoad, users: Users, matmuls: MatmulPlans, staging: Staging) -> None:
    """Records a tile that matmuls can read where it lands."""
    load = _as_matrix(op, staging.addresses) or _as_stacked_rows(op, users, staging.addresses)
    if load is None or load.outer is None:
        return
    width = op.result.shape[load.inner]
    if width * op.result.dtype.itemsize < VECTOR_BYTES or math.prod(op.result.shape) < width * _FEWEST_ROWS:
        return
    window, long_axes, has_other_use = load.access, (load.outer, load.inner), False
    pending = [(op.result, tuple(axis if axis in long_axes else None for axis in range(len(window.shape))))]
    for tile, axes in pending:
        for user in users[tile]:
            if isinstance(user, ops.Permute):
                pending.append((user.result, tuple(axes[axis] for axis in user.axes)))
            elif isinstance(user, ops.Reshape) and _keeps_the_matrix(user):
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
    if isinstance(op, ops.Load) and not (load.direct and staging.target.has(Feature.CP_ASYNC)):
        return
    staging.views.update(found := {tile: (load, axes) for tile, axes in pending})
    for user in load.users:
        instruction, is_across_k = (
            matmuls[user].instruction,
            user.b in found and found[user.b][1][0] != load.inner,
        )
        if is_across_k and instruction and instruction.family == "wgmma" and not instruction.transposes:
            staging.note(
                user,
                f"the threads transpose each tile of {window.view.name} in shared memory. For this dtype, "
                "wgmma is quickest if one operand is loaded from an array that is contiguous along k",
            )


def _keeps_the_matrix(op: ops.Reshape) -> bool:
    """A source of more than two long axes is one whose rows `_as_stacked_rows` has accepted."""
    return len(long := _long(op.source.shape)) > 2 or long == _long(op.result.shape)


def _long(shape: tuple[int, ...]) -> list[int]:
    return [extent for extent in shape if extent > 1]
