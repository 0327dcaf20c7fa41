"""Printing, and the messages of assertions."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import Complex, CompoundArray
from playground.frontend.core.items import Text, describe
from playground.ir import ops
from playground.ir.faults import format_number
from playground.ir.types import Shape, Type
from playground.ir.values import Field, Fragment, Message, Operand, Value, View

from .table import builtin

_MOST_PRINTED_ELEMENTS = 64


def message_of(b: Builder, item: Any, spec: str = "") -> Message:
    """How `print` and f-strings show an item."""
    if isinstance(item, Text):
        return item.message
    if isinstance(item, tuple):
        inner = [part for element in item for part in (", ", *message_of(b, element))][1:]
        return ("(", *inner, ",)" if len(item) == 1 else ")")
    if isinstance(item, Value) and item.shape:
        return _tile_message(b, item, spec, ())
    if isinstance(item, Complex):
        real, imag = (
            message_of(b, part, sign + spec) for part, sign in zip(item.parts(), ("", "+"), strict=True)
        )
        return ("(", *real, *imag, "j)")
    if isinstance(item, Fragment):
        raise b.error(f"{item} cannot be printed", "Store it with fragment.store(), and print the array.")
    if isinstance(item, View | CompoundArray):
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


@builtin("print", doc="Prints strings and numbers. Lines appear when the launch ends, in the threads' order.")
def _print(b: Builder, *values: Any, sep: str = " ") -> None:
    b.emit(ops.Print, tuple(part for value in values for part in (sep, *message_of(b, value)))[1:])


@builtin("printf", doc="Prints one line, formatted as in C. `print` and f-strings work too.")
def _printf(b: Builder, format: str, *values: Operand) -> None:
    pieces = re.split(r"(%%|%[-+ #0]*\d{0,3}(?:\.\d{1,3})?l{0,2}[diuxXofFeEgG])", format.removesuffix("\n"))
    specs = [position for position in range(1, len(pieces), 2) if pieces[position] != "%%"]
    if len(specs) != len(values):
        raise b.error(f"the format has places for {len(specs)} values, but {len(values)} are given")
    parts: list[Message] = [("%" if piece == "%%" else piece,) for piece in pieces]
    for position, value in zip(specs, values, strict=True):
        parts[position] = message_of(b, value, pieces[position].replace("l", ""))
    b.emit(ops.Print, tuple(part for message in parts for part in message))


@builtin("assert_")
def _assert(b: Builder, cond: Operand, message: Any = None) -> None:
    detail = b.span.text if message is None else message
    b.check(b.truth(cond), "assert", ("assertion failed: ", *message_of(b, detail)))
