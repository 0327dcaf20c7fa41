"""Puts back the built-ins that the targets have too, and drops the checks that every target makes itself.

Any other built-in shows as the ops that it was expanded to.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops
from playground.ir.calls import CallRecord
from playground.ir.values import TRUE, Access, Value, View
from playground.ir.walk import result_of

from .nodes import IndexedWindow, LoadPart, StorePart, Update, use_counts
from .recording import RecordedKernel
from .rewriting import TranslationPass

# The built-ins that are known by name. All but "guarded" become an elementwise op of that name.
_RESTORED = ("cdiv", "tf32", "guarded")
_UPDATES = ("add", "sub", "mul", "div", "and", "or", "xor")


def recognise(recording: RecordedKernel) -> ops.Region:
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


class Idioms(TranslationPass):
    def __init__(self, recording: RecordedKernel) -> None:
        super().__init__(recording)
        self.uses = use_counts(recording.program.body)
        # The call that gave each value. Of nested calls, this is the outermost.
        self._calls = {
            call.result: call
            for call in reversed(recording.builtin_calls)
            if call.name in _RESTORED and isinstance(call.result, Value)
            # Numba's rules can make a float of two integers.
            if call.name != "cdiv" or call.result.dtype.is_integer
            if recording.masked.isdisjoint(map(result_of, call.all_ops()))
        }

    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.Check(kind=kind) if kind != "assert":
                return None
            case ops.Elementwise(result) if result in self._calls:
                return self._restored(self._calls[result], result)
            case ops.Elementwise(result, name, given) if all(each.constant is not None for each in given):
                # A constant index has taken the place of its guard.
                return b.raw(name, result.type, *given)
            case ops.Elementwise(result, "cast", (source,)) if source.dtype is result.dtype:
                # It only changed how the front end treats the type.
                if not source.name and source in b.makers:
                    source.name = result.name
                return source
            case ops.Elementwise(_, "select", (_, then, otherwise)) if then is otherwise:
                return then if then.shape == op.result.shape else self.keep(op)
            case ops.LoadTile(result, window, padding) if (at := self._tile_index(window)) != ():
                return b.make(LoadPart, result.type, _plain(window.view), at, padding, window.unsafe)
            case ops.StoreTile(window, value) if (at := self._tile_index(window)) != ():
                b.emit(StorePart, _plain(window.view), at, value, window.unsafe)
                return None
            case ops.Store(access, value) if (update := self._update(access, value)) is not None:
                b.emit(Update, replace(access, view=_plain(access.view)), *update)
                return None
            case ops.Load(unpadded=(_, _)):
                # Its overhang has been masked by now.
                return self.rewrite(replace(op, unpadded=None))
            case ops.Load() | ops.Store() | ops.Atomic():
                return self.keep(replace(op, access=replace(op.access, view=_plain(op.access.view))))
        return self.keep(op)

    def _restored(self, call: CallRecord, result: Value) -> Value:
        b, recording = self.b, self.recording
        arguments = (recording.argument(call, each, result.dtype) for each in call.arguments.values())
        given = [b.coerce(recording.current(each), result.dtype) for each in arguments]
        if call.name == "guarded":
            # An invalid index or mask is a fault, which a translation does not imitate.
            return given[0]
        return b.make(ops.Elementwise, result.type, call.name, tuple(b.broadcast_together(given)[1]))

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
        piece = window.view.buffers[0].piece
        if not isinstance(window, IndexedWindow) or window.in_own_piece != (piece is not None):
            return ()
        if window.shape == piece:
            return None
        return tuple(map(self.b.index, window.at)) if piece or self.has_tiles(window.view) else ()


def _plain(view: View) -> View:
    """A view that was cut with a bad index is a fault, which a translation does not imitate."""
    return replace(view, valid=TRUE)
