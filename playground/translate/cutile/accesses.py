"""Rewrites every access as one that cuTile has, on a whole array argument."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from playground.ir import ops, tile_indices
from playground.ir.control import when
from playground.ir.types import Type, i64
from playground.ir.values import TRUE, Access, Value, View

from ..decompile.addressing import bare, is_bare
from ..decompile.expansions import Expansions
from ..decompile.idioms import Idioms, all_same
from ..decompile.nodes import IndexedWindow, LoadPart, StorePart, shape_of
from ..decompile.recording import RecordedKernel
from ..decompile.text import PADDINGS
from .views import Cut, cut_of

DIALECT = "cuTile Python"
# An axis, and the start and the stop of `array.slice`.
Slices = tuple[tuple[int, Value, Value], ...]


class LoadIndexed(LoadPart):
    """`ct.load`. The index and the tile's shape follow `order`."""

    slices: Slices = ()
    order: tuple[int, ...] = ()


class StoreIndexed(StorePart):
    slices: Slices = ()
    order: tuple[int, ...] = ()


def padding_mode(padding: Value) -> str | None:
    number = padding.constant
    if number is None or not padding.dtype.is_float:
        return "ZERO" if number == 0 else None
    return "ZERO" if repr(number) == "0.0" else PADDINGS.get(repr(number), "").upper() or None


class Windows(Idioms):
    def has_tiles(self, view: View) -> bool:
        return True

    def rewrite(self, op: ops.Op) -> Value | None:
        """A kernel that loops over the pieces itself names each by its index in the whole array."""
        if not isinstance(op, ops.LoadTile | ops.StoreTile) or self._tile_index(window := op.window) != ():
            return super().rewrite(op)
        if isinstance(window, IndexedWindow):
            at = tuple(map(self.b.index, window.at))
            if isinstance(op, ops.StoreTile):
                self.b.emit(StoreIndexed, bare(window.view), at, op.value)
                return None
            if padding_mode(op.padding):
                return self.b.make(LoadIndexed, op.result.type, bare(window.view), at, op.padding)
        return self.keep(op)


class Accesses(Expansions):
    def __init__(self, recording: RecordedKernel, keeps_asserts: bool) -> None:
        super().__init__(recording)
        self.keeps_asserts = keeps_asserts

    def rewrite(self, op: ops.Op) -> Value | None:
        match op:
            case LoadPart() | StorePart() if not is_bare(op.view):
                return self.tile(op)
            case ops.LoadTile() | ops.StoreTile():
                return self.by_elements(op)
            case ops.Load() | ops.Store() | ops.Atomic() if not is_bare(op.access.view):
                return self.element(op)
            case ops.Check() if not self.keeps_asserts:
                return None
        return self.keep(op)

    def cut(self, view: View) -> Cut:
        array = self.recording.root(view)
        if array is None or (found := cut_of(self.b, view, array)) is None:
            raise self.refusal(
                DIALECT, "view that differs from path to path", "Index the whole array, with a variable."
            )
        return found

    def signed(self, index: Value) -> Value:
        return self.b.cast(index, i64) if index.dtype.kind == "unsigned" else index

    # Tiles

    def tile(self, op: LoadPart | StorePart) -> Value | None:
        piece = op.view.buffers[0].piece
        if piece is None:
            assert op.at is not None
            return self._indexed(op, op.at)
        b, shape = self.b, shape_of(op)
        blocks = tile_indices.piece_indices(b, op.view)
        if op.at is None:
            return self._indexed(op, tuple(blocks))
        if any(whole % length for whole, length in zip(piece, shape, strict=True)):
            corner = map(b.times, blocks, map(self.length, piece))
            origin = tuple(map(b.plus, corner, self.window_of(op).origin))
            return self.by_elements(_on_window(op, ops.Window(op.view, origin, shape)))
        counts = [self.calc("floor_div", *map(self.length, pair)) for pair in zip(piece, shape, strict=True)]
        at = tuple(map(b.plus, map(b.times, blocks, counts), op.at))
        # A piece may overhang by whole tiles, and cuTile leaves a tile that lies outside undefined.
        inside = [
            self.calc("lt", b.times(index, self.length(length)), extent)
            for index, length, extent, count in zip(at, shape, op.view.shape, counts, strict=True)
            if count.constant != 1
        ]
        return self._only_if(reduce(b.both, inside, TRUE), op, at)

    def _only_if(self, condition: Value, op: LoadPart | StorePart, at: tuple[Value, ...]) -> Value | None:
        b, held = self.b, None
        if isinstance(op, LoadPart):
            held = self.variable(op.result.name, b.broadcast(op.padding, op.result.shape))
        with when(b, condition):
            loaded = self._indexed(op, at)
            if held is not None:
                b.emit(ops.Assign, held, loaded)
        return None if held is None else self.read(held)

    def _indexed(self, op: LoadPart | StorePart, at: tuple[Value, ...]) -> Value | None:
        b, cut, shape = self.b, self.cut(op.view), shape_of(op)
        lacks_padding = isinstance(op, LoadPart) and padding_mode(op.padding) is None
        if lacks_padding or any(step.constant != 1 for step in cut.steps):
            return self.by_elements(replace(op, at=at))
        # The axes that the view has dropped come first, with tiles of length one.
        dropped = [axis for axis in range(cut.array.rank) if axis not in cut.axes]
        order, whole = (*dropped, *cut.axes), (1,) * len(dropped) + shape
        index = tuple(map(self.signed, (*(cut.corner[axis] for axis in dropped), *at)))
        slices = tuple(
            (axis, cut.corner[axis], b.plus(cut.corner[axis], length))
            for axis, length in zip(cut.axes, op.view.shape, strict=True)
            if cut.corner[axis].constant != 0 or not all_same((length,), (cut.array.shape[axis],))
        )
        array = bare(cut.array)
        if isinstance(op, StorePart):
            b.emit(StoreIndexed, array, index, b.reshape(op.value, whole), slices=slices, order=order)
            return None
        loaded = b.make(
            LoadIndexed, Type(op.result.dtype, whole), array, index, op.padding, slices=slices, order=order
        )
        return b.reshape(loaded, shape)

    # Elements

    def element(self, op: ops.MemoryOp) -> Value | None:
        """cuTile itself skips the elements that lie outside the array, but not those outside a slice."""
        b, access, cut = self.b, op.access, self.cut(op.access.view)
        if isinstance(op, ops.Atomic) and op.result.dtype.is_float and op.operation in ("min", "max"):
            raise self.refusal(DIALECT, f"atomic {op.operation} on {op.result.dtype}", "Use integers.")
        free = [
            (self._unspread(index), extent)
            for index, extent, axis in zip(access.indices, access.view.shape, cut.axes, strict=True)
            if cut.corner[axis].constant == 0 and all_same((extent,), (cut.array.shape[axis],))
            if cut.steps[cut.axes.index(axis)].constant == 1
        ]
        mask = reduce(b.both, self._conditions(access.mask, free), TRUE)
        indices = cut.indices(b, tuple(self.signed(self._unspread(index)) for index in access.indices))
        shape = max((value.shape for value in (*access.indices, access.mask)), key=len)
        if isinstance(op, ops.Atomic) and mask.constant is not True:
            if not indices:
                raise self.refusal(DIALECT, "masked atomic on an array with no dimensions")
            indices, mask = (b.select(mask, indices[0], -1), *indices[1:]), TRUE
        if indices and b.common_shape([index.shape for index in indices]) != shape:
            indices = (*indices[:-1], b.broadcast(indices[-1], shape))
        return self.keep(replace(op, access=Access(bare(cut.array), indices, mask, checked=False)))

    def _unspread(self, value: Value) -> Value:
        maker = self.b.makers.get(value)
        return maker.source if isinstance(maker, ops.Broadcast) else value

    def _conditions(self, mask: Value, free: list[tuple[Value, Value]]) -> list[Value]:
        """The parts of a mask, except those that only keep one of the `free` indices in range."""
        maker = self.b.makers.get(mask)
        if isinstance(maker, ops.Elementwise) and not mask.name:
            if maker.name == "and":
                return [part for operand in maker.operands for part in self._conditions(operand, free)]
            tested, bound = self._unspread(maker.operands[0]), maker.operands[-1]
            for index, extent in free:
                is_bound = (
                    bound.constant == 0 if maker.name == "ge" else maker.name == "lt" and bound is extent
                )
                if is_bound and tested is index:
                    return []
        return [mask]


def _on_window(op: LoadPart | StorePart, window: ops.Window) -> ops.LoadTile | ops.StoreTile:
    if isinstance(op, LoadPart):
        return ops.LoadTile(op.result, window, op.padding, span=op.span)
    return ops.StoreTile(window, op.value, span=op.span)
