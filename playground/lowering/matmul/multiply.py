"""Lowers matmuls and the loads that are staged for them, on whichever path each was given."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.layout import Layout
from playground.ir.targets import Feature
from playground.ir.types import u32
from playground.ir.values import Value, Variable

from ..copies.shared_tiles import SharedTile
from ..copies.tile_copies import TileCopy, start_cp_async
from ..registers import TileRegisters
from .choice import MatmulPlans, operand_layout
from .fma import fma_matmul
from .fragments import load_fragments
from .mma_sync import MmaSyncMatmul
from .operands import (
    Operand,
    PackedOperand,
    RegisterOperand,
    SideWork,
    packed,
    reloaded,
    rounded,
    rounded_words,
    storing_layout,
    to_shared,
)
from .staging import StagedLoad, Staging
from .wgmma import start_wgmma, wgmma_matmul


class Multiplier:
    def __init__(
        self,
        registers: TileRegisters,
        matmuls: MatmulPlans,
        staging: Staging,
        get: Callable[[Value, Layout], Value],
        layouts: Mapping[Value, Layout],
    ) -> None:
        self.registers, self.matmuls, self.staging = registers, matmuls, staging
        self._get, self._layouts = get, layouts
        # Where each staged tile is now, and what a pipeline wants done while each matmul runs.
        self.staged: dict[StagedLoad, SharedTile] = {}
        self.meanwhile: dict[ops.Op, SideWork] = {}
        # The registers of an earlier matmul, which ends when this one is waited for.
        self.also_ends: dict[ops.Op, tuple[Value, ...]] = {}
        # The matmuls that a pipeline has started in these registers, or whose left operand it has packed.
        self.started: dict[ops.Op, Variable] = {}
        self._packed_early: set[ops.Op] = set()
        self._left_words: dict[ops.Op, Variable] = {}
        self._in_shared: dict[tuple[Value, int | None], SharedTile] = {}
        self.mma_sync: dict[ops.Op, MmaSyncMatmul] = {
            op: MmaSyncMatmul(registers, op, matmul.accumulator, matmul.instruction)
            for op, matmul in matmuls.items()
            if isinstance(op, ops.Mma) and matmul.instruction and matmul.path == "mma.sync"
        }

    def stage(self, load: StagedLoad) -> None:
        """Brings in a tile, unless a pipeline has fetched it ahead. The wait is put before its first use."""
        if any(load in (*pipeline.loads, *pipeline.resident) for pipeline in self.staging.pipelines.values()):
            return
        registers = self.registers
        tile = self.staged[load] = load.tile_in(registers, load.make_room(registers, 1))
        if load.direct and self.staging.target.has(Feature.CP_ASYNC):
            start_cp_async(registers, load.place, tile, self._get)
            registers.b.emit(hardware.CommitCopies)
        else:
            assert isinstance(load.op, ops.LoadTile)
            TileCopy(registers, load.op.window, tile).by_registers(load.vector, load.op.padding)

    def note_computed(self, tile: Value) -> None:
        """A tile that wgmma reads from shared memory goes there at once, and not in each iteration of a later
        loop."""
        for op, matmul in self.matmuls.items():
            assert isinstance(op, ops.Mma)
            if matmul.path == "wgmma" and (tile is op.b or (tile is op.a and not matmul.left_in_registers)):
                inner = _inner_axis(op, left=tile is not op.b)
                self._in_shared[tile, inner] = self._to_shared(op, self._held(op, tile), inner)
                return

    def matmul(self, op: ops.Mma, start: Value) -> Value:
        if op in self.started:
            return self.registers.b.read(self.started[op])
        matmul, (left, right) = self.matmuls[op], self._operands(op)
        meanwhile = self.meanwhile.pop(op, [])
        if matmul.path == "wgmma":
            earlier = self.also_ends.get(op, ())
            return wgmma_matmul(self.registers, op, matmul, left, right, start, meanwhile, earlier)
        if matmul.path == "mma.sync":
            return self.mma_sync[op].run(left, right, start, meanwhile)
        return fma_matmul(self.registers, op, matmul.accumulator, left, right, start)

    def add_to(self, op: ops.Mma, variable: Variable) -> None:
        """Starts a matmul in its variable's own registers. The pipeline waits for it later."""
        b = self.registers.b
        if op in self.mma_sync:
            b.emit(ops.Assign, variable, self.matmul(op, b.read(variable)))
            return
        if op not in self._packed_early:
            self._pack(op)
        self.start(op, variable, accumulate=True)

    def pack_left_operand(self, op: ops.Op) -> None:
        """Does this part of `add_to` now, which frees the registers of the unpacked operand."""
        assert isinstance(op, ops.Mma)
        self._packed_early.add(op)
        self._pack(op)

    def _pack(self, op: ops.Mma) -> None:
        if words := self._left_words.get(op):
            layout, left = (
                operand_layout(op, self.matmuls[op].accumulator, left=True),
                self._operand(op, op.a, True),
            )
            assert not isinstance(left, SharedTile)
            self.registers.b.emit(ops.Assign, words, packed(self.registers, left, layout))

    def start(self, op: ops.Mma, variable: Variable, accumulate: bool) -> None:
        """Starts a wgmma, with the left operand that `add_to` has kept, if there is one."""
        left = (
            PackedOperand(self._left_words[op]) if op in self._left_words else self._operand(op, op.a, True)
        )
        right = self._operand(op, op.b, left=False)
        start_wgmma(self.registers, op, self.matmuls[op], left, right, variable, accumulate)

    def keep_left_operand(self, op: ops.Mma) -> tuple[Variable, ...]:
        """If wgmma reads the left operand from registers, declares some that outlive one step of the loop."""
        if op.a in self.staging.views or not self.matmuls[op].left_in_registers:
            return ()
        b, layout = self.registers.b, operand_layout(op, self.matmuls[op].accumulator, left=True)
        self._left_words[op] = b.zeroed("left_operand", u32, (layout.register_count // 2,))
        return (self._left_words[op],)

    def _operands(self, op: ops.Mma) -> tuple[Operand, Operand]:
        return self._operand(op, op.a, left=True), self._operand(op, op.b, left=False)

    def _operand(self, op: ops.Mma, tile: Value, left: bool) -> Operand:
        registers, matmul, inner = self.registers, self.matmuls[op], _inner_axis(op, left)
        if tile in self.staging.views:
            load, axes = self.staging.views[tile]
            staged = self.staged[load].viewed(tile.shape, axes)
            if matmul.path != "wgmma" or self.staging.suits_wgmma(op, left):
                return staged
            still_to_do = replace(op, tf32=False) if self.staging.arrives_rounded(load) else op
            if not left:
                return self._to_shared(still_to_do, reloaded(registers, staged, 0), inner)
            return PackedOperand(rounded_words(registers.b, still_to_do, self._left_fragments(op, staged)))
        if matmul.path == "mma.sync" or (left and matmul.left_in_registers):
            layout = operand_layout(op, matmul.accumulator, left)
            return RegisterOperand(rounded(registers.b, op, self._get(tile, layout)), layout)
        if matmul.path == "wgmma":
            stored = self._in_shared.get((tile, inner)) or self._to_shared(op, self._held(op, tile), inner)
            return (
                PackedOperand(self._left_fragments(op, stored)) if left and matmul.reorders_rows else stored
            )
        return self._held(op, tile)

    def _left_fragments(self, op: ops.Mma, tile: SharedTile) -> Value:
        layout = operand_layout(op, self.matmuls[op].accumulator, left=True)
        return load_fragments(self.registers, tile, layout, k_axis=1)

    def _held(self, op: ops.Mma, tile: Value) -> RegisterOperand:
        """An operand on its way to shared memory. One that has no layout is computed in the quickest."""
        plan, left = self.matmuls[op], tile is not op.b
        if (layout := self._layouts.get(tile)) is None:
            axis, inner = len(tile.shape) - 1, None
            if plan.path == "wgmma":
                axis, inner = plan.source_axes[0 if left else 1], _inner_axis(op, left)
            layout = storing_layout(tile.type, self.registers.threads, axis, inner)
        return RegisterOperand(self._get(tile, layout), layout)

    def _to_shared(self, op: ops.Mma, operand: RegisterOperand, inner: int | None) -> SharedTile:
        value = rounded(self.registers.b, op, operand.value)
        return to_shared(self.registers, RegisterOperand(value, operand.layout), inner)


def _inner_axis(op: ops.Mma, left: bool) -> int | None:
    """The axis of an operand that wgmma needs to be contiguous in shared memory, if it cannot transpose."""
    return None if op.a.dtype.is_half else int(left)
