"""Recognises what the front end expands built-ins to, and drops the checks that every target makes itself."""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops
from playground.ir.types import tf32
from playground.ir.values import TRUE, Access, Value, View

from .nodes import LoadPart, StorePart, Update, use_counts
from .recording import Recording
from .rewriting import Rewriter

_UPDATES = ("add", "sub", "mul", "div", "and", "or", "xor")


def recognise(recording: Recording) -> ops.Region:
    return Idioms(recording).run(recording.program.body)


def is_whole(view: View, root: View | None) -> bool:
    return (
        root is not None
        and view.offset.constant == 0
        and all_same(view.shape + view.strides, root.shape + root.strides)
    )


def all_same(these: tuple[Value, ...], those: tuple[Value, ...]) -> bool:
    return len(these) == len(those) and all(
        a is b or (a.constant is not None and a.constant == b.constant)
        for a, b in zip(these, those, strict=True)
    )


def axes_of(view: View, root: View | None) -> tuple[int, ...] | None:
    """The root's axes in the view's order, if the view is the whole root."""
    if root is None or view.offset.constant != 0 or view.rank != root.rank:
        return None
    known = list(zip(root.shape, root.strides, strict=True))
    axes = tuple(
        next((axis for axis, theirs in enumerate(known) if all_same(ours, theirs)), -1)
        for ours in zip(view.shape, view.strides, strict=True)
    )
    return axes if sorted(axes) == list(range(root.rank)) else None


class Idioms(Rewriter):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        self.uses = use_counts(recording.program.body)
        # The tile indices of pipelines and fragments, which are clamped only so that they cannot overflow.
        self._clamped = {
            (self.made_by(start, "mul") or (start,))[0]
            for op in recording.program.all_ops
            for window in _padded_windows(op)
            for start in window.origin
        }

    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.Check(kind=kind) if kind != "assert":
                return None
            case ops.Elementwise(result, "cast", (source,)) if source.dtype is result.dtype:
                # It only removed a mark.
                source.name = source.name or result.name * (source in b.makers)
                return source
            case ops.Elementwise(result, "add") if (parts := self._ceiling_division(op)) is not None:
                return b.make(ops.Elementwise, result.type, "cdiv", parts)
            case ops.Elementwise(result, "select", (is_nan, _, _)) if result in b.rounded_to_tf32:
                return b.make(ops.Elementwise, result.type, tf32.name, self.made_by(is_nan, "isnan"))
            case ops.Elementwise(_, "select", (_, then, otherwise)) if then is otherwise:
                return then if then.shape == op.result.shape else self.keep(op)
            case ops.Elementwise(result, "select", (_, index, _)) if result in self._clamped:
                return index
            case ops.LoadTile(result, window, padding) if (at := self._tile_index(window)) != ():
                return b.make(LoadPart, result.type, _plain(window.view), at, padding, window.unsafe)
            case ops.StoreTile(window, value) if (at := self._tile_index(window)) != ():
                b.emit(StorePart, _plain(window.view), at, value, window.unsafe)
                return None
            case ops.Store(access, value) if (update := self._update(access, value)) is not None:
                b.emit(Update, replace(access, view=_plain(access.view)), *update)
                return None
            case ops.Load() | ops.Store() | ops.Atomic():
                return self.keep(replace(op, access=replace(op.access, view=_plain(op.access.view))))
            case ops.Shuffle() | ops.Vote() | ops.Match() | ops.WarpBarrier():
                return self.keep(replace(op, lanes=self._unguarded(op.lanes)))
        return self.keep(op)

    def _unguarded(self, lanes: Value) -> Value:
        """A mask that leaves out the caller is a fault, after which the caller's own bit stands in."""
        guarded = self.made_by(lanes, "select")
        return guarded[1] if guarded and not lanes.name and self.made_by(guarded[2], "shl") else lanes

    def _ceiling_division(self, op: ops.Elementwise) -> tuple[Value, ...] | None:
        quotient, extra = self.made_by(op.operands[0], "floor_div"), op.operands[1]
        if quotient is None or op.operands[0].name or not op.result.dtype.is_integer:
            return None
        less_one = self.made_by(quotient[0], "add")
        is_extent = less_one and any(
            less_one[0] in view.shape for view in self.recording.program.arrays.values()
        )
        if less_one and is_extent and (less_one[1].constant, extra.constant) == (-1, 1):
            return (less_one[0], quotient[1]) if (quotient[1].constant or 0) > 0 else None
        differs = (flag := self.made_by(extra, "cast")) and self.made_by(flag[0], "ne")
        remainder = differs and differs[1].constant == 0 and self.made_by(differs[0], "floor_mod")
        return quotient if remainder and all_same(remainder, quotient) else None

    def _update(self, access: Access, value: Value) -> tuple[str, Value] | None:
        maker = self.b.makers.get(value)
        if not isinstance(maker, ops.Elementwise) or maker.name not in _UPDATES or self.b.stage == "tile":
            return None
        old, change = maker.operands
        load, region = self.b.makers.get(old), self.b.region
        if not (isinstance(load, ops.Load) and load in region and load.access.view.base is access.view.base):
            return None
        place = (access.view.offset, *access.view.strides, *access.indices)
        is_same = all_same((load.access.view.offset, *load.access.view.strides, *load.access.indices), place)
        is_private = not (old.name or value.name) and self.uses[old] == self.uses[value] == 1
        undisturbed = all(isinstance(op, ops.Pure | ops.Load) for op in region[region.index(load) :])
        return (maker.name, change) if is_same and is_private and undisturbed else None

    def has_tiles(self, view: View) -> bool:
        """Whether the target can take a tile of this view by its index."""
        return axes_of(view, self.recording.root(view)) is not None

    def _tile_index(self, window: ops.Window) -> tuple[Value, ...] | None:
        """None for the block's own tile, and empty if the window has no index."""
        view, piece = window.view, window.view.buffers[0].piece
        if piece is not None:
            return self._index_in_piece(window, piece)
        if not window.on_grid or not self.has_tiles(view):
            return ()
        found = [self._in_tiles(start, n) for start, n in zip(window.origin, window.shape, strict=True)]
        return tuple(filter(None, found)) if all(found) else ()

    def _index_in_piece(self, window: ops.Window, piece: tuple[int, ...]) -> tuple[Value, ...] | None:
        found = []
        for axis, (start, length) in enumerate(zip(window.origin, window.shape, strict=True)):
            corner, inner = self.made_by(start, "add") or (start, self.b.index(0))
            block = self.b.makers.get(self._in_tiles(corner, piece[axis]) or corner)
            if not (isinstance(block, ops.Special) and block.name == f"blockIdx.{'xyz'[axis]}"):
                return ()
            found.append(self._in_tiles(inner, length))
        if window.shape == piece:
            return None
        return tuple(filter(None, found)) if all(found) else ()

    def _in_tiles(self, start: Value, length: int) -> Value | None:
        if isinstance(start.constant, int):
            return self.b.index(start.constant // length)
        if length > 1:
            product = self.made_by(start, "mul")
            if product is None or product[1].constant != length:
                return None
            start = product[0]
        # Where the index is out of range, the first tile stands in.
        wider = self.made_by(start, "cast")
        guarded = self.made_by(wider[0] if wider and not start.name else start, "select")
        maker = self.b.makers.get(guarded[0]) if guarded else None
        is_guard = guarded and guarded[2].constant == 0 and maker and maker.span.text == self.b.span.text
        return self.b.index(guarded[1]) if guarded and is_guard else start


def _padded_windows(op: ops.Op) -> tuple[ops.Window, ...]:
    if isinstance(op, ops.PipelineCopy):
        return op.windows
    return (op.place,) if isinstance(op, ops.FragmentPlace) else ()


def _plain(view: View) -> View:
    """A view that was cut with a bad index is a fault, which a translation does not imitate."""
    return replace(view, valid=TRUE)
