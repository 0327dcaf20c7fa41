"""Rewrites a program until each op has a spelling in Python, and undoes Rust's widening of indices."""

from __future__ import annotations

import math
from dataclasses import replace

from playground.ir import ops
from playground.ir.types import i32, is_power_of_two
from playground.ir.values import Value, View
from playground.ir.walk import view_of, walk

from ..decompile.addressing import bare, is_bare
from ..decompile.expansions import Expansions
from ..decompile.idioms import is_whole
from ..decompile.nodes import FLOORING, ElementAccess, LoadPart, StorePart, Update
from ..decompile.recording import RecordedKernel
from ..decompile.text import words

_ANY_WIDTH = words("add sub mul floor_div floor_mod cdiv min max and or xor shr eq ne lt le gt ge")


class PythonRules(Expansions):
    def __init__(self, recording: RecordedKernel, body: ops.Region) -> None:
        super().__init__(recording)
        # The arrays that are used through pointers or strides of the kernel's own, and so get one dimension.
        self.flattened = {
            buffer
            for op in walk(body)
            if (view := view_of(op)) is not None and not view.buffers[0].piece and not self._is_plain(view)
            for buffer in view.buffers
        }

    def _is_plain(self, view: View) -> bool:
        if view.space == "global":
            return is_whole(view, self.recording.root(view))
        shape = view.buffers[0].shape
        steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))] if shape is not None else [1]
        is_same = shape is None or tuple(length.constant for length in view.shape) == shape
        is_dense = view.offset.constant == 0 and [stride.constant for stride in view.strides] == steps
        return len(view.buffers) == 1 and is_same and is_dense

    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        if (plain := self.without_strides(op)) is not op:
            return self.keep(plain)
        match op:
            case ops.Elementwise():
                return self.tidied(op) or self._elementwise(op) or self.keep(op)
            case ops.LoadTile(window=window) | ops.StoreTile(window=window) if (
                window.view.buffers[0] in self.flattened
            ):
                return self.by_elements(op)
            case LoadPart(view=view) | StorePart(view=view) if view.buffers[0] in self.flattened:
                return self.by_elements(op)
            case ops.Load() | ops.Store() | ops.Atomic() | Update():
                return self._access(op)
            case ops.For(_, index, start, stop, step) if index.dtype is not i32:
                bounds = [self._narrow(bound) for bound in (start, stop, step)]
                if all(bounds):
                    return self._narrow_loop(op, *filter(None, bounds))
            case ops.Reshape() if inner := self.inner_reshape(op):
                return b.reshape(inner.source, op.result.shape)
        return self.keep(op)

    def _access(self, op: ElementAccess) -> Value | None:
        access = op.access
        if not is_bare(access.view):
            is_flat = access.view.buffers[0] in self.flattened
            return self.keep(
                replace(op, access=self.flat(access) if is_flat else replace(access, view=bare(access.view)))
            )
        indices = tuple(
            index if index.dtype is i32 else self._narrow(index) or index for index in access.indices
        )
        return self.keep(
            op if indices == access.indices else replace(op, access=replace(access, indices=indices))
        )

    def _narrow(self, value: Value) -> Value | None:
        """The same number as an i32, where it was one before it was widened."""
        if value.constant is not None:
            fits = value.dtype.is_integer and 0 <= value.constant <= i32.highest
            return self.b.cast(value, i32) if fits else None
        (source,) = self.made_by(value, "cast") or (value,)
        is_widened = source.dtype.is_integer and value.dtype.is_integer and value.dtype.bits >= 32
        if source is value or not is_widened:
            return None
        narrow = source if source.dtype is i32 else self._narrow(source)
        if narrow is None or not self.ranges.is_natural(narrow):
            return None
        if value.name and not narrow.name and narrow in self.b.makers:
            narrow.name, value.name = value.name, ""
        return narrow

    def _narrow_loop(self, op: ops.For, start: Value, stop: Value, step: Value) -> Value | None:
        b, index = self.b, Value(start.type, op.index.name)
        op.index.name = ""
        with b.inside([]) as body:
            b.emit(ops.Elementwise, op.index, "cast", (index,))
        self.keep(replace(op, index=index, start=start, stop=stop, step=step, body=body + op.body))
        return None

    def _elementwise(self, op: ops.Elementwise) -> Value | None:
        name, x, y, ranges, calc = op.name, op.operands[0], op.operands[-1], self.ranges, self.calc
        if name in FLOORING and ranges.is_natural(x) and ranges.is_natural(y):
            return calc(FLOORING[name], x, y)
        if name == "trunc_div":
            return self.expand(name, x, y)
        # Rust keeps only the low bits of a shift's count, which often has no others.
        mask = y.constant if name == "and" and y.dtype.is_integer and x.shape == op.result.shape else None
        if isinstance(mask, int) and is_power_of_two(mask + 1) and ranges.is_below(x, mask + 1):
            return x
        if name == "cast" and op.result.dtype is i32:
            return self._narrow(x) if x.constant is None else None
        fits = op.result.dtype.kind == "bool" or (
            ranges.is_below(op.result, 2**31) and op.result not in ranges.may_wrap
        )
        if name in _ANY_WIDTH and x.dtype is not i32 and fits:
            left, right = self._narrow(x), self._narrow(y)
            if left and right:
                return self.b.cast(calc(name, left, right), op.result.dtype)
        return None
