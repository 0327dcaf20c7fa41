"""Rewriting of accesses to dense, row-major arrays: to flat indices, and windows to single elements."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from playground.ir import ops, tile_indices
from playground.ir.types import boolean
from playground.ir.values import TRUE, Access, Value, View
from playground.ir.walk import substitute, view_of

from .nodes import LoadPart, StorePart, Update, shape_of, used
from .recording import RecordedKernel
from .rewriting import TranslationPass


def bare(view: View) -> View:
    """Only the array, for an access whose indices need nothing else of the view."""
    return View(view.name, view.base, TRUE, (), ())


def is_bare(view: View) -> bool:
    return view.offset is TRUE


class Addressing(TranslationPass):
    def __init__(self, recording: RecordedKernel) -> None:
        super().__init__(recording)
        self._strides = {
            stride: view.shape[axis + 1 :]
            for view in recording.program.arrays.values()
            for axis, stride in enumerate(view.strides)
            if stride.constant is None
        }

    def dense(self, value: Value) -> Value:
        """A stride as the product of the later lengths."""
        return reduce(self.b.times, self._strides[value]) if value in self._strides else value

    def without_strides(self, op: ops.Op) -> ops.Op:
        """Those of the op's own view are left to `flat`."""
        if isinstance(op, ops.Store | ops.StoreTile | StorePart | Update):
            return replace(op, value=self.dense(op.value)) if op.value in self._strides else op
        is_placed = isinstance(op, LoadPart) or view_of(op) is not None
        return op if is_placed or self._strides.keys().isdisjoint(used(op)) else substitute(op, self.dense)

    def flat(self, access: Access) -> Access:
        view = access.view
        if len(view.strides) == 1 and view.strides[0].constant == 1 and view.offset.constant == 0:
            return replace(access, view=bare(view))
        steps = (
            self.b.times(index, self.dense(n)) for index, n in zip(access.indices, view.strides, strict=True)
        )
        return replace(access, view=bare(view), indices=(reduce(self.b.plus, steps, view.offset),))

    def window_of(self, op: LoadPart | StorePart) -> ops.Window:
        assert op.at is not None
        lengths = [self.length(n) for n in shape_of(op)]
        return ops.Window(op.view, tuple(map(self.b.times, op.at, lengths)), shape_of(op), unsafe=op.unsafe)

    def length(self, length: int) -> Value:
        value = self.b.index(length)
        self.recording.symbols.terms[value] = self.recording.symbols.lengths((length,))[0]
        return value

    def elements(self, window: ops.Window) -> Access:
        """A window as a tile of indices, and a mask that leaves out what overhangs."""
        b, rank = self.b, len(window.shape)
        indices, inside = [], []
        for axis, (start, length, extent) in enumerate(
            zip(window.origin, window.shape, window.view.shape, strict=True)
        ):
            along = b.plus(tile_indices.iota(b, (length,)), start)
            fits = self.calc("lt", along, extent)
            fits = fits if window.on_grid else self.calc("and", self.calc("ge", along, 0), fits)
            shape = tuple(length if other == axis else 1 for other in range(rank))
            indices.append(b.broadcast(b.reshape(along, shape), window.shape))
            inside.append(b.broadcast(b.reshape(b.coerce(fits, boolean), shape), window.shape))
        return Access(
            window.view, tuple(indices), reduce(b.both, inside), checked=False, unsafe=window.unsafe
        )

    def by_elements(self, op: ops.LoadTile | ops.StoreTile | LoadPart | StorePart) -> Value | None:
        access = self.elements(
            op.window if isinstance(op, ops.LoadTile | ops.StoreTile) else self.window_of(op)
        )
        if isinstance(op, ops.LoadTile | LoadPart):
            return self.b.make(ops.Load, op.result.type, access, op.padding)
        self.b.emit(ops.Store, access, op.value)
        return None
