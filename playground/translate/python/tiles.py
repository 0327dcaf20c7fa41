"""What only tile kernels have, in Python."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from playground.frontend.core import overhang
from playground.ir import ops
from playground.ir.types import Shape, f32
from playground.ir.values import Value

from ..decompile.idioms import axes_of
from ..decompile.nodes import LoadPart, NamedNumber, StorePart
from ..decompile.text import PADDINGS, REDUCTIONS, Rank, Snippet, call, one_or_tuple
from .statements import PythonWriter

_REDUCTIONS = REDUCTIONS | {"min": "amin", "max": "amax", "and": "all", "or": "any"}
_SCANS = {"add": "cumsum", "mul": "cumprod"}
_COMBINERS = {
    "min": "minimum",
    "max": "maximum",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}


def tuple_of(items: list[Snippet]) -> Snippet:
    return Snippet(f"({items[0]},)") if len(items) == 1 else call("", *items)


class PythonTileWriter(PythonWriter):
    def shape(self, shape: Shape) -> Snippet:
        return tuple_of([self.term(length) for length in self.unit.symbols.lengths(shape)])

    def index(self, values: tuple[Value, ...]) -> Snippet:
        return tuple_of([*map(self.value, values)])

    def typed(self, value: Value) -> Snippet:
        if value.constant is None or not value.shape:
            return super().typed(value)
        if repr(value.constant) in ("0", "0.0") and value not in self.unit.symbols.terms:
            return call("zeros", self.shape(value.shape), value.dtype)
        return call("full", self.shape(value.shape), self.value(value), value.dtype)

    def operands(self, values: tuple[Value, ...]) -> list[Snippet]:
        """Broadcasting is left to Python, wherever that gives the same shape."""
        shape = np.broadcast_shapes(*(value.shape for value in values))
        kept = list(values)
        for position, value in enumerate(values):
            maker = self.nested.get(value)
            smaller = maker.source if isinstance(maker, ops.Broadcast) else value
            shapes = [
                () if v.constant is not None else v.shape
                for v in (*kept[:position], smaller, *kept[position + 1 :])
            ]
            if np.broadcast_shapes(*shapes) == shape:
                kept[position] = smaller
        shapes = [value.shape for value in kept if value.constant is None]
        if np.broadcast_shapes(*shapes) != shape:
            return [self.typed(value) for value in kept]
        return super().operands(tuple(kept))

    def choice(self, condition: Value, then: Value, otherwise: Value) -> Snippet:
        if not (condition.shape or then.shape or otherwise.shape):
            return super().choice(condition, then, otherwise)
        given = self.operands((condition, then, otherwise))
        has_only_literals = then.constant is not None and otherwise.constant is not None
        if has_only_literals and given[1].text == self.value(then).text and then.dtype is not f32:
            given[1] = call(then.dtype.name, given[1])
        return call("where", *given)

    @cached_property
    def _zeros_count(self) -> bool:
        return overhang.needs_padding_mode(self.unit.recording.program)

    def _padding(self, op: LoadPart | ops.LoadTile) -> str | None:
        number, dtype = op.padding.constant, op.padding.dtype
        ends = {dtype.lowest: "neg_inf", dtype.highest: "pos_inf"}
        mode = PADDINGS.get(repr(number)) or (ends.get(number) if number else None)
        if mode is None and isinstance(op, LoadPart) and self._zeros_count:
            mode = "zero"
        return f'padding_mode="{mode}"' if mode else None

    def _part(self, op: LoadPart | StorePart) -> Snippet:
        name, is_piece = self.array(op.view.base), bool(op.view.buffers[0].piece)
        axes = axes_of(op.view, self.unit.recording.root(op.view)) or ()
        order = None if list(axes) == sorted(axes) else f"order={axes}"
        if isinstance(op, LoadPart) and not (is_piece or order) and (like := self.piece_like(op)) is not None:
            return call("load_tile_like", name, self.array(like.base), self._padding(op))
        index = None if op.at is None else self.index(op.at)
        if isinstance(op, StorePart):
            tile = self.typed(op.value)
            return call(f"{name}.store", tile, index) if is_piece else call("store", name, index, tile, order)
        given = [index, self.shape(op.result.shape) if index else None, order, self._padding(op)]
        return call(f"{name}.load", *given) if is_piece else call("load", name, *given)

    def _scattered(self, op: ops.Load | ops.Store | ops.Atomic) -> Snippet:
        access, name = op.access, self.array(op.access.view.base)
        indices = [self.typed(index) for index in access.indices]
        if access.checked and not isinstance(op, ops.Atomic):
            element = f"{name}[{', '.join(map(str, indices)) or '()'}]"
            return Snippet(element if isinstance(op, ops.Load) else f"{element} = {self.value(op.value)}")
        place: tuple[str, object] = (name, one_or_tuple(indices))
        mask = None if access.mask.constant else self.value(access.mask)
        if isinstance(op, ops.Load):
            padding = None if repr(op.padding.constant) in ("0", "0.0") else self.value(op.padding)
            return call("gather", *place, mask=mask, padding_value=padding)
        if isinstance(op, ops.Store):
            return call("scatter", *place, self.value(op.value), mask=mask)
        if op.operation == "cas" and mask:
            # An index out of range is skipped, as a mask would have it.
            place, mask = (name, call("where", self.value(access.mask), place[1], -1)), None
        return call(
            f"atomic_{op.operation.replace('exch', 'xchg')}",
            *place,
            *map(self.value, op.operands),
            mask=mask,
            memory_order=None if op.order == "acq_rel" else f'"{op.order}"',
            memory_scope=None if op.scope == "device" else f'"{op.scope}"',
        )

    def _reduction(self, op: ops.Reduce, keeps: bool) -> Snippet:
        given = self.typed(op.source), op.axis
        if op.combine in ("add", "mul", "min", "max") or (
            op.source.dtype.kind == "bool" and op.combine in _REDUCTIONS
        ):
            return call(_REDUCTIONS[op.combine], *given, keepdims=keeps or None)
        return call("reduce", *given, _COMBINERS[op.combine], keepdims=keeps or None)

    def _reshape(self, op: ops.Reshape) -> Snippet:
        inner, shape = self.nested.get(op.source), op.result.shape
        if (
            isinstance(inner, ops.Reduce)
            and shape == op.source.shape[: inner.axis] + op.source.shape[inner.axis + 1 :]
        ):
            return self._reduction(inner, keeps=False)
        if not op.source.shape:
            return call("broadcast_to", self.typed(op.source), self.shape(shape))
        tile = self.typed(op.source).at(Rank.ATOM)
        if len(shape) == 2 and len(op.source.shape) == 1 and shape.count(1) == 1:
            return Snippet(f"{tile}[{'None, :' if shape[0] == 1 else ':, None'}]")
        return call(f"{tile}.reshape", self.shape(shape)) if shape else Snippet(f"{tile}.item()")

    def operation(self, op: ops.Op) -> Snippet:
        typed = self.typed
        match op:
            case ops.Special(_, name):
                return call("bid" if "Idx" in name else "num_blocks", "xyz".index(name[-1]))
            case LoadPart() | StorePart():
                return self._part(op)
            case ops.LoadTile(_, window):
                corner, shape = self.index(window.origin), self.shape(window.shape)
                return call("load_at", self.array(window.view.base), corner, shape, self._padding(op))
            case ops.StoreTile(window, value):
                return call("store_at", self.array(window.view.base), self.index(window.origin), typed(value))
            case ops.Load() | ops.Store() | ops.Atomic():
                return self._scattered(op)
            case ops.Iota(result, axis):
                line = call("arange", self.shape(result.shape[axis : axis + 1]).text[1:-2])
                if len(result.shape) == 1:
                    return line
                keys = ", ".join(":" if other == axis else "None" for other in range(len(result.shape)))
                return call("broadcast_to", f"{line}[{keys}]", self.shape(result.shape))
            case ops.Broadcast(result, source):
                return call("broadcast_to", self.typed(source), self.shape(result.shape))
            case ops.Reshape():
                return self._reshape(op)
            case ops.Permute(_, source, (1, 0)):
                return Snippet(f"{typed(source).at(Rank.ATOM)}.T")
            case ops.Permute(_, source, axes):
                return call("permute", typed(source), axes)
            case ops.Element(_, source, position):
                return call("extract", f"{typed(source).at(Rank.ATOM)}.reshape(-1)", position, "()")
            case ops.Reduce():
                return self._reduction(op, keeps=True)
            case ops.Scan(_, source, axis, combine, reverse):
                how = None if combine in _SCANS else _COMBINERS[combine]
                return call(_SCANS.get(combine, "scan"), typed(source), axis, how, reverse=reverse or None)
            case ops.Mma(_, a, b, accumulator, tf32=True):
                rounded = (call(f"{typed(each).at(Rank.ATOM)}.astype", "tf32") for each in (a, b))
                return call("mma", *rounded, typed(accumulator))
            case ops.Mma(_, a, b, accumulator):
                return call("mma", typed(a), typed(b), typed(accumulator))
        raise self.unknown(op)

    def opening(self) -> None:
        """The generic lengths of pieces are read from the partitions."""
        pending = {symbol for candidate, symbol in self.unit.generics.items() if candidate.axis is not None}
        for view in self.unit.program.arrays.values():
            lengths = self.unit.symbols.lengths(view.buffers[0].piece or ())
            wanted = [
                n if isinstance(n, NamedNumber) and n in pending and n in self.inputs else None
                for n in lengths
            ]
            if any(wanted):
                names = [str(self.term(length)) if length else "_" for length in wanted]
                pending.difference_update(filter(None, wanted))
                shape = "shape[0]" if len(names) == 1 else "shape"
                self.emit(f"{', '.join(names)} = {self.array(view.base)}.{shape}")
