"""Python's own built-ins, and the attributes of arrays and values."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from playground.frontend.items import Counted, Text, UnsafeMark
from playground.ir import arrays, ops, tile_algebra, tiles
from playground.ir.builder import Builder
from playground.ir.faults import format_number
from playground.ir.flow import describe
from playground.ir.types import DType, Shape, Type, i64
from playground.ir.values import Field, Fragment, Message, Operand, Value, View

from .arithmetic import operate
from .table import builtin, constant_integer, is_number

MOST_UNROLLED = 4096
_MOST_PRINTED_ELEMENTS = 64


def plain(value: Value) -> Operand:
    """A known size as a literal, so that it can be used wherever a constant is needed."""
    return value if value.constant is None else value.constant


@builtin(".shape", member_of=(Value, View), is_property=True)
def shape_of(b: Builder, x: View | Value) -> tuple[Operand, ...]:
    if isinstance(x, Value):
        return x.shape
    return tiles.piece_shape(b, x) if x.buffers[0].piece else tuple(map(plain, x.shape))


@builtin(".size", member_of=(Value, View), is_property=True)
def _size(b: Builder, x: View | Value) -> Operand:
    extents = shape_of(b, x)
    return reduce(lambda product, extent: operate(b, "mul", product, extent), extents) if extents else 1


@builtin(".ndim", member_of=(Value, View), is_property=True)
def _ndim(b: Builder, x: View | Value) -> int:
    return len(x.shape)


@builtin(".dtype", member_of=(Value, View), is_property=True)
def _dtype(b: Builder, x: View | Value) -> DType:
    return x.dtype


@builtin(".itemsize", member_of=(View,), is_property=True)
def _itemsize(b: Builder, x: View) -> int:
    return x.dtype.itemsize


@builtin(".strides", member_of=(View,), is_property=True)
def _strides(b: Builder, x: View) -> tuple[Operand, ...]:
    return tuple(plain(b.times(stride, x.dtype.itemsize)) for stride in x.strides)


@builtin(".T", member_of=(Value, View), is_property=True)
def _reversed_axes(b: Builder, x: View | Value) -> View | Value:
    axes = range(len(x.shape) - 1, -1, -1)
    if isinstance(x, Value):
        return tiles.permute(b, x, axes)
    arrays.require_whole_array(b, x, write=False)
    return arrays.permuted(x, axes, f"{x.name}.T")


@builtin("len")
def _len(b: Builder, x: Any) -> Operand:
    if isinstance(x, tuple):
        return len(x)
    if isinstance(x, View | Value) and x.shape:
        return shape_of(b, x)[0]
    raise b.error(f"{describe(x)} has no length")


def _extreme(op: str) -> Callable[..., Operand]:
    def extreme(b: Builder, *values: Any, axis: Shape | None = None, keepdims: bool = False) -> Operand:
        if len(values) == 1 and isinstance(values[0], Value) and b.stage == "tile":
            return tile_algebra.reduce(b, values[0], op, axis, keepdims)
        items = values[0] if len(values) == 1 and isinstance(values[0], tuple) else values
        if axis is not None or keepdims:
            raise b.error(f"{op}() reduces one tile, as in {op}(t, axis=1, keepdims=True)")
        if not items or not all(map(is_number, items)) or (len(values) == 1 and items is values):
            raise b.error(
                f"{op}() needs two or more numbers, or a tuple of them", "To search an array, loop over it."
            )
        result: Operand = reduce(lambda best, item: operate(b, op, best, item), items)
        return result

    return extreme


builtin("min")(_extreme("min"))
builtin("max")(_extreme("max"))


@builtin("unsafe")
def _unsafe(b: Builder) -> UnsafeMark:
    return UnsafeMark()


# Iteration


def _whole(b: Builder, bound: Operand) -> Operand:
    """In Python, math.ceil and its kin give integers, so they can bound a range."""
    maker = b.makers.get(bound) if isinstance(bound, Value) else None
    is_rounded = isinstance(maker, ops.Elementwise) and maker.name in ("floor", "ceil", "trunc")
    return b.cast(bound, i64) if is_rounded else bound


@builtin("range", "prange")
def _range(b: Builder, start: Operand, stop: Operand | None = None, step: Operand = 1) -> Counted:
    if stop is None:
        start, stop = 0, start
    start, stop, step = (_whole(b, bound) for bound in (start, stop, step))
    for bound in map(b.value, (start, stop, step)):
        if bound.dtype.is_float or bound.shape:
            raise b.error(
                f"range() needs integers, but is given {describe(bound)}",
                "Use // for integer division, or convert with int(x).",
            )
    if constant_integer(step) == 0:
        raise b.error("the step of a range cannot be zero")
    return Counted(start, stop, step)


def counted(b: Builder, sequence: Any) -> Counted:
    """What a loop over a range or an array goes through."""
    if isinstance(sequence, Counted):
        return sequence
    if not isinstance(sequence, View) or sequence.rank == 0:
        raise b.error(
            f"a loop cannot go through {describe(sequence)}", "Loop over a range, an array or a tuple."
        )

    def element(index: Value) -> Value | View:
        if sequence.rank > 1:
            return arrays.subview(b, sequence, [index], f"a row of {sequence.name}")
        return arrays.load(b, arrays.element(b, sequence, [index], write=False))

    return Counted(0, plain(sequence.shape[0]), 1, element)


def from_zero(b: Builder, sequence: Any) -> Counted:
    """The same elements, counted 0, 1, 2 and so on."""
    source = counted(b, sequence)
    if constant_integer(source.start) == 0 and constant_integer(source.step) == 1:
        return source
    length = operate(
        b, "neg", operate(b, "floor_div", operate(b, "sub", source.start, source.stop), source.step)
    )
    return Counted(
        0, length, 1, lambda n: source.element(b.apply("add", source.start, b.apply("mul", n, source.step)))
    )


def _in_any_order(b: Builder, source: Counted) -> Counted:
    if source.around:
        raise b.error(
            "a pipeline's tiles come one at a time, in order",
            "Go through them with a for loop. To go backwards, give tiles() a range that counts down.",
        )
    return source


@builtin("reversed")
def _reversed(b: Builder, sequence: Any) -> Any:
    if isinstance(sequence, tuple):
        return sequence[::-1]
    source = _in_any_order(b, from_zero(b, sequence))
    return Counted(operate(b, "sub", source.stop, 1), -1, -1, source.element)


@builtin("enumerate")
def _enumerate(b: Builder, sequence: Any, start: int = 0) -> Any:
    if isinstance(sequence, tuple):
        return tuple(enumerate(sequence, start))
    source = from_zero(b, sequence)
    return Counted(0, source.stop, 1, lambda n: (b.apply("add", n, start), source.element(n)), source.around)


@builtin("zip")
def _zip(b: Builder, *sequences: Any) -> Any:
    if all(isinstance(sequence, tuple) for sequence in sequences):
        return tuple(zip(*sequences, strict=False))
    sources = [from_zero(b, sequence) for sequence in sequences]
    shortest = reduce(lambda least, stop: operate(b, "min", least, stop), [source.stop for source in sources])
    around = tuple(surround for source in sources for surround in source.around)
    return Counted(0, shortest, 1, lambda n: tuple(source.element(n) for source in sources), around)


@builtin("static_iter", "literal_unroll", "tuple")
def _static_iter(b: Builder, sequence: Any) -> tuple[Any, ...]:
    """A tuple, so that a loop over it is unrolled and its variable is a constant."""
    if isinstance(sequence, tuple):
        return sequence
    source = _in_any_order(b, counted(b, sequence))
    bounds: Shape = tuple(
        n for n in map(constant_integer, (source.start, source.stop, source.step)) if n is not None
    )
    if len(bounds) < 3 or range(*bounds)[MOST_UNROLLED:]:
        raise b.error(f"only a constant number of steps, at most {MOST_UNROLLED:,}, can be unrolled")
    elements = (source.element(b.value(n)) for n in range(*bounds))
    return tuple(plain(item) if isinstance(item, Value) else item for item in elements)


# Output


def message_of(b: Builder, item: Any, spec: str = "") -> Message:
    """How `print` and f-strings show an item."""
    if isinstance(item, Text):
        return item.message
    if isinstance(item, tuple):
        inner = [part for element in item for part in (", ", *message_of(b, element))][1:]
        return ("(", *inner, ",)" if len(item) == 1 else ")")
    if isinstance(item, Value) and item.shape:
        return _tile_message(b, item, spec, ())
    if isinstance(item, Fragment):
        raise b.error(f"{item} cannot be printed", "Store it with fragment.store(), and print the array.")
    if isinstance(item, View):
        raise b.error(
            f"only numbers, tiles and strings can be printed, but this is {describe(item)}",
            "Print its elements.",
        )
    if re.search(r"[1-9]\d{4}", spec):
        raise b.error("a width or a precision in a format can be at most 9,999")
    try:
        if not isinstance(item, Value):
            return (spec % item if spec.startswith("%") else format(item, spec),)
        format_number(item.dtype.numpy.type(1).item(), item.dtype, spec)
    except (ValueError, TypeError, OverflowError) as error:
        raise b.error(f"the format {spec!r} does not suit {describe(item)}: {error}") from None
    return (Field(item, spec),)


def _tile_message(b: Builder, tile: Value, spec: str, prefix: Shape) -> Message:
    """Nested lists, on one line. A large tile shows only the ends of each axis."""
    if len(prefix) == len(tile.shape):
        position = int(np.ravel_multi_index(prefix, tile.shape))
        return message_of(b, b.make(ops.Element, Type(tile.dtype), tile, position), spec)
    extent, edge = tile.shape[len(prefix)], 3 if len(tile.shape) <= 2 else 1
    abridged = math.prod(tile.shape) > _MOST_PRINTED_ELEMENTS and extent > 2 * edge
    shown = [*range(edge), None, *range(extent - edge, extent)] if abridged else range(extent)
    parts = [("...",) if at is None else _tile_message(b, tile, spec, (*prefix, at)) for at in shown]
    return ("[", *[piece for part in parts for piece in (", ", *part)][1:], "]")


@builtin("print")
def _print(b: Builder, *values: Any, sep: str = " ") -> None:
    b.emit(ops.Print, tuple(part for value in values for part in (sep, *message_of(b, value)))[1:])


@builtin("printf")
def _printf(b: Builder, format: str, *values: Operand) -> None:
    pieces = re.split(r"(%%|%[-+ #0]*\d{0,3}(?:\.\d{1,3})?l{0,2}[diuxXofFeEgG])", format.removesuffix("\n"))
    specs = [position for position in range(1, len(pieces), 2) if pieces[position] != "%%"]
    if len(specs) != len(values):
        raise b.error(f"the format has places for {len(specs)} values, but {len(values)} are given")
    parts: list[Message] = [("%" if piece == "%%" else piece,) for piece in pieces]
    for position, value in zip(specs, values, strict=True):
        parts[position] = message_of(b, value, pieces[position].replace("l", ""))
    b.emit(ops.Print, tuple(part for message in parts for part in message))


@builtin("static_assert")
def _static_assert(b: Builder, condition: int, message: Any = "") -> None:
    if not condition:
        raise b.error(f"static_assert failed{f': {message}' if isinstance(message, str) and message else ''}")


@builtin("assert_")
def _assert(b: Builder, cond: Operand, message: Any = None) -> None:
    detail = b.span.text if message is None else message
    b.check(b.truth(cond), "assert", ("assertion failed: ", *message_of(b, detail)))


@builtin("static_eval", "ensure_constant")
def _static_eval(b: Builder, value: Any) -> Any:
    if isinstance(value, Value) and value.constant is None:
        raise b.error("this must be a constant, but is known only at run time")
    return value


@builtin("assume_divisible_by")
def _assume_divisible_by(b: Builder, x: Operand, divisor: int) -> Operand:
    """A hint for cuTile's compiler. Alignment is read from the arguments here, and nothing is assumed."""
    return x
