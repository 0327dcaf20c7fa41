"""Lowers matrix products and the loads that are staged for them, on whichever path each was given."""

from __future__ import annotations

from collections.abc import Callable

from playground.ir import hardware, ops
from playground.ir.layout import Layout
from playground.ir.types import Type, u32
from playground.ir.values import Value, Variable

from ..pipelines import copies
from ..pipelines.staging import StagedLoad, Staging
from ..registers import Registers
from ..shared_tiles import SharedTile
from .choice import Products, operand_layout
from .exact import exact_product
from .on_warpgroups import group_product, start_group_product
from .on_warps import WarpProduct
from .operands import Chores, Held, Operand, to_shared


class Multiplier:
    def __init__(
        self,
        registers: Registers,
        products: Products,
        staging: Staging,
        get: Callable[[Value, Layout], Value],
        layout_of: Callable[[Value], Layout],
    ) -> None:
        self.registers, self.products, self.staging = registers, products, staging
        self._get, self._layout_of = get, layout_of
        # Where each staged tile is now, and what a pipeline wants done while each product runs.
        self.staged: dict[StagedLoad, SharedTile] = {}
        self.meanwhile: dict[ops.Op, Chores] = {}
        # The registers of an earlier product, which ends when this one is waited for.
        self.also_ends: dict[ops.Op, tuple[Value, ...]] = {}
        self._left_words: dict[ops.Op, Variable] = {}
        self._in_shared: dict[Value, SharedTile] = {}
        self.on_warps: dict[ops.Op, WarpProduct] = {
            op: WarpProduct(registers, op, product.accumulator, half_depth=not staging.has_async_copies)
            for op, product in products.items()
            if isinstance(op, ops.Mma) and product.path == "mma.sync"
        }

    def stage(self, load: StagedLoad) -> None:
        """Brings in a tile, unless a pipeline has fetched it ahead. The wait is put before its first use."""
        if any(load in pipeline.loads for pipeline in self.staging.pipelines.values()):
            return
        registers = self.registers
        tile = self.staged[load] = copies.tile_in(registers, load, copies.make_room(registers, load, 1))
        if load.direct and self.staging.has_async_copies:
            copies.copy_async(registers, load.op.window, tile)
            registers.b.emit(hardware.CommitCopies)
        else:
            registers.store_shared(
                *copies.into_registers(registers, load, load.op.window), tile.memory, tile.weights
            )

    def note_computed(self, tile: Value) -> None:
        """A tile that wgmma reads from shared memory goes there at once, and not on each turn of a later
        loop."""
        for op, product in self.products.items():
            assert isinstance(op, ops.Mma)
            if product.path == "wgmma" and (tile is op.b or (tile is op.a and not product.left_in_registers)):
                self._in_shared[tile] = to_shared(self.registers, self._held(tile))
                return

    def product(self, op: ops.Mma, start: Value) -> Value:
        product, (left, right) = self.products[op], self._operands(op)
        meanwhile = self.meanwhile.pop(op, [])
        if product.path == "wgmma":
            earlier = self.also_ends.get(op, ())
            return group_product(
                self.registers, op, product.accumulator, left, right, start, meanwhile, earlier
            )
        if product.path == "mma.sync":
            return self.on_warps[op].run(left, right, start, meanwhile)
        assert isinstance(left, Held)
        assert isinstance(right, Held)
        return exact_product(self.registers, op, product.accumulator, left, right, start)

    def add_to(self, op: ops.Mma, variable: Variable) -> None:
        """Starts a product in its variable's own registers. The pipeline sees to its end."""
        b = self.registers.b
        if op in self.on_warps:
            b.emit(ops.Assign, variable, self.product(op, b.make(ops.Read, variable.type, variable)))
        else:
            layout, (left, right) = self.products[op].accumulator, self._operands(op)
            start_group_product(
                self.registers, op, layout, left, right, variable, True, self._left_words.get(op)
            )

    def keep_left_operand(self, op: ops.Mma) -> tuple[Variable, ...]:
        """Declares registers that outlive a step of the loop, if that is where the operand is."""
        if op.a in self.staging.views:
            return ()
        b, layout = self.registers.b, operand_layout(op, self.products[op].accumulator, left=True)
        words = self._left_words[op] = Variable(Type(u32, (layout.register_count // 2,)), "left_operand")
        b.emit(ops.Declare, words)
        b.emit(ops.Assign, words, b.broadcast(b.cast(0, u32), words.shape))
        return (words,)

    def _operands(self, op: ops.Mma) -> tuple[Operand, Operand]:
        return self._operand(op, op.a, left=True), self._operand(op, op.b, left=False)

    def _operand(self, op: ops.Mma, tile: Value, left: bool) -> Operand:
        if tile in self.staging.views:
            load, axes = self.staging.views[tile]
            return self.staged[load].viewed(tile.shape, axes)
        product = self.products[op]
        if product.path == "mma.sync" or (left and product.left_in_registers):
            layout = operand_layout(op, product.accumulator, left)
            return Held(self._get(tile, layout), layout)
        if product.path == "wgmma":
            return self._in_shared.get(tile) or to_shared(self.registers, self._held(tile))
        return self._held(tile)

    def _held(self, tile: Value) -> Held:
        return Held(self._get(tile, self._layout_of(tile)), self._layout_of(tile))
