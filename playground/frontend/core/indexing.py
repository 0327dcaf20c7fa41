"""Indexes arrays: one element, or a row or a slice as in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from playground.diagnostics import count_of
from playground.ir.arrays import within
from playground.ir.builder import IRBuilder, recorded
from playground.ir.faults import index_message
from playground.ir.types import Type, i64
from playground.ir.values import TRUE, Access, Field, Operand, Value, View

from .ownership import require_access, require_whole_array


@dataclass(frozen=True)
class SliceKey:
    start: Operand | None = None
    stop: Operand | None = None
    step: Operand | None = None


def size(b: IRBuilder, view: View) -> Value:
    return reduce(b.times, view.shape, b.index(1))


def integer_index(b: IRBuilder, operand: Operand) -> Value:
    """An index keeps a type wider than the index dtype, so that the bounds check sees all of it."""
    value = b.index(operand) if type(operand) is int and b.index_dtype.holds(operand) else b.value(operand)
    if not value.dtype.is_integer:
        raise b.error(
            f"an index must be an integer, but this is {value.dtype}",
            "Use // for integer division, or convert with int(x).",
        )
    return b.index(value) if value.dtype.bits < b.index_dtype.bits else value


def element_index(b: IRBuilder, operand: Operand, extent: Value) -> Value:
    if isinstance(operand, int) and operand < 0:
        return b.apply("add", extent, operand)
    return b.counted_from_end(integer_index(b, operand), extent)


def _wrong_rank(b: IRBuilder, view: View, given: int) -> Exception:
    example = ", ".join("ijklmn"[: view.rank]) or "()"
    return b.error(
        f"{view.name} has {count_of(view.rank, 'dimension')}, "
        f"but is given {count_of(given, 'index', 'indices')}",
        f"One element is {view.name}[{example}].",
    )


def element(b: IRBuilder, view: View, indices: Sequence[Operand], write: bool) -> Access:
    """One element, or with tiles as indices many. An index out of range is a fault."""
    require_access(b, view, indices, write)
    if len(indices) != view.rank:
        raise _wrong_rank(b, view, len(indices))
    typed = [element_index(b, index, extent) for index, extent in zip(indices, view.shape, strict=True)]
    return Access(view, tuple(b.broadcast_together(typed)[1]), unsafe=b.unsafe)


def subview(b: IRBuilder, view: View, keys: Sequence[Operand | SliceKey], name: str) -> View:
    """A row or a slice, as in NumPy. Missing keys take whole axes."""
    require_whole_array(b, view, write=False)
    if len(keys) > view.rank:
        raise _wrong_rank(b, view, len(keys))
    offset, valid, shape, strides = view.offset, view.valid, [], []
    padded = [*keys, *[SliceKey()] * (view.rank - len(keys))]
    for axis, (key, extent, stride) in enumerate(zip(padded, view.shape, view.strides, strict=True)):
        if isinstance(key, SliceKey):
            start, length, step, fits = _cut(b, view, key, extent)
            shape.append(length)
            strides.append(b.times(stride, step))
        else:
            start = scalar_index(b, element_index(b, key, extent))
            fits = within(b, start, extent)
            shown = [":"] * axis + [Field(start)]
            b.check(fits, "index", index_message(view, shown))
        offset, valid = b.plus(offset, b.times(start, stride)), b.both(valid, fits)
    return View(name, view.base, offset, tuple(shape), tuple(strides), valid, view.ticket)


def scalar_index(b: IRBuilder, value: Value) -> Value:
    if value.shape:
        raise b.error(
            "a row or slice needs a scalar index, but this is a tile", "Use gather(array, indices)."
        )
    return value


def _cut(b: IRBuilder, view: View, key: SliceKey, extent: Value) -> tuple[Value, Value, Value, Value]:
    """The start, length and step of a slice, and whether its bounds are legal."""
    step = scalar_index(b, b.index(integer_index(b, 1 if key.step is None else key.step)))
    if step.constant == 0:
        raise b.error("the step of a slice cannot be zero")
    backward = step.constant is not None and step.constant < 0
    lowest, highest = (b.index(-1), b.plus(extent, -1)) if backward else (b.index(0), extent)
    fits = TRUE if backward else b.apply("gt", step, 0)
    message = (f"a slice of {view.name} has the step ", Field(step), ": a computed step must be positive")
    b.check(fits, "slice", message)

    def bound(operand: Operand | None, default: Value) -> Value:
        nonlocal fits
        if operand is None:
            return default
        value = scalar_index(b, element_index(b, operand, extent))
        if isinstance(operand, Value):
            legal = b.apply("ge", value, 0)
            reason = ": only a constant counts from the end"
            b.check(legal, "slice", (f"a slice of {view.name} has the negative bound ", Field(value), reason))
            fits = b.both(fits, legal)
        if value.dtype.kind == "unsigned":
            value = b.cast(b.apply("min", value, i64.highest), i64)
        return b.index(b.apply("min", b.apply("max", value, lowest), highest))

    start = bound(key.start, highest if backward else lowest)
    stop = bound(key.stop, lowest if backward else highest)
    low, high = (stop, start) if backward else (start, stop)
    length = high if low.constant == 0 and not backward else b.apply("max", b.apply("sub", high, low), 0)
    if step.constant not in (1, -1):
        length = _count_of_steps(b, length, b.apply("abs", step))
    return start, length, step, fits


@recorded("cdiv")
def _count_of_steps(b: IRBuilder, length: Value, step: Value) -> Value:
    return b.plus(b.raw("floor_div", Type(b.index_dtype), b.plus(length, -1), step), 1)


def permuted(view: View, axes: Sequence[int], name: str) -> View:
    shape, strides = (tuple(items[axis] for axis in axes) for items in (view.shape, view.strides))
    return replace(view, name=name, shape=shape, strides=strides)
