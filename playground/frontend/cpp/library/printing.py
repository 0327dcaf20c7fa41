"""C's `printf` and `assert`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from playground.frontend.core.builtins.printing import message_of
from playground.ir import ops
from playground.ir.types import DType, i8, i16, i32, i64, u8, u16, u32, u64
from playground.ir.values import Message, Value

from .table import Call, intrinsic

_CONVERSION = re.compile(r"%([-+ #0]*)(\*|\d*)(?:\.(\*|\d*))?(hh|h|ll|[lzjtL]|)(.?)", re.DOTALL)
# The signed and the unsigned type that each length stands for. Any other length has 64 bits.
_INTEGERS: dict[str, tuple[DType, DType]] = {"hh": (i8, u8), "h": (i16, u16), "": (i32, u32)}


@intrinsic("printf")
def _printf(call: Call, format: object, *arguments: object) -> Value:
    items: list[Any] = [format, *arguments]
    for at, item in enumerate(items):
        if len(getattr(item, "targets", ())) > 1 and all(getattr(t, "text", None) for t in item.targets):
            call.reader.for_each_text(item, partial(_print_with, call, items, at))
            break
    else:
        _print(call, format, arguments)
    # On a GPU, printf returns the number of its arguments.
    return call.b.value(len(arguments))


def _print_with(call: Call, items: list[Any], at: int, text: object) -> None:
    _printf(call, *items[:at], text, *items[at + 1 :])


def _print(call: Call, format: object, arguments: Sequence[object]) -> None:
    text, remaining = call.reader.text(format), iter(arguments)
    parts: list[Message] = []
    position = 0
    for found in _CONVERSION.finditer(text):
        parts += [(text[position : found.start()],), _converted(call, found, remaining)]
        position = found.end()
    rest = text[position:]
    message = (*(piece for part in parts for piece in part), rest.removesuffix("\n"))
    call.b.emit(ops.Print, message, end="\n" if rest.endswith("\n") else "")


def _converted(call: Call, found: re.Match[str], remaining: Iterator[object]) -> Message:
    b, (flags, width, precision, length, letter) = call.b, found.groups()
    if letter == "%":
        return ("%",)
    if letter in ("a", "A"):
        raise call.reader.lacks(f"%{letter} in printf")
    if not letter or letter not in "diuoxXcspfFeEgG":
        raise b.error(f"printf has no format {found[0]!r}", "To print a percent sign, write %%.")

    def take() -> object:
        if (argument := next(remaining, None)) is None:
            raise b.error(f"printf has no value for {found[0]}", "Pass one value for each % of the format.")
        return argument

    def size(written: str) -> str:
        given = take() if written == "*" else written
        if isinstance(given, Value) and given.constant is not None:
            return str(given.constant)
        if not isinstance(given, str):
            raise call.reader.lacks("widths in printf that are known only at run time")
        return given

    spec = f"%{flags}{size(width)}" + ("" if precision is None else f".{size(precision)}") + letter
    argument = take()
    if letter == "s" and not isinstance(argument, Value):
        return message_of(b, call.reader.text(argument), spec)
    if hasattr(argument, "targets"):
        argument = call.reader.as_integer(argument)
    if not isinstance(argument, Value):
        raise call.reader.lacks("printing a struct")
    if letter == "p":
        return message_of(b, b.cast(argument, u64), f"%#{spec[1:-1]}x")
    dtype = argument.dtype
    if letter == "s" or dtype.is_half or dtype.is_float != (letter in "fFeEgG"):
        raise b.error(
            f"printf would print garbage, because {found[0]} does not suit a value of {dtype}",
            "Pass float(x), and use %f." if dtype.is_half else "Use %f for a float, and %d for an int.",
        )
    if not dtype.is_float:
        signed, unsigned = _INTEGERS.get("hh" if letter == "c" else length, (i64, u64))
        argument = b.cast(argument, signed if letter in "di" else unsigned)
    return message_of(b, argument, spec)


@intrinsic("__pg_assert")
def _assert(call: Call, holds: Value, text: object) -> None:
    call.b.check(holds, "assert", (f"assertion failed: {call.reader.text(text)}",))
