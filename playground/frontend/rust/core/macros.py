"""Printing, assertions and panics."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from playground.diagnostics import count_of
from playground.frontend.core.builtins.printing import message_of
from playground.frontend.core.control import assert_that
from playground.frontend.rust import syntax
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.control import condition, panic
from playground.frontend.rust.dialect import CORE
from playground.frontend.rust.expressions import operands
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.operators import operate
from playground.frontend.rust.patterns import is_variant
from playground.frontend.rust.places import describe, whole_array
from playground.frontend.rust.types import Named
from playground.frontend.rust.values import OPTION, UNIT, Array, Enum, Typed
from playground.ir import ops
from playground.ir.types import UNSIGNED, boolean
from playground.ir.values import Message, Value

_PLACE = re.compile(r"(\{\{|\}\}|\{[^{}]*\})")
_SPEC = re.compile(r"(?:(.)?([<>^]))?([-+ #]*)(0?)(\d{0,3})(\.\d{1,3})?([a-zA-Z]?)\??")


def _python_spec(frame: Frame, spec: str, value: Value) -> str:
    """Rust's format, with the flags and letters of printf that cuda-oxide adds, as Python's."""
    if (found := _SPEC.fullmatch(spec)) is None:
        raise frame.error(
            f"the format {{:{spec}}} is not understood", "Write one like {:8.3}, {:#x} or {:e}."
        )
    fill, align, flags, zero, width, precision, letter = (part or "" for part in found.groups())
    letter = letter.strip("diu") or ("f" if precision else "")
    if value.dtype.is_integer and precision and letter == "f":
        precision = letter = ""
    sign = "+" if "+" in flags else " " if " " in flags else ""
    align = align or ("<" if "-" in flags else "")
    prefix = "#" if "#" in flags and "?" not in spec else ""
    return f"{fill}{align}{sign}{prefix}{zero}{width}{precision}{letter}"


def _shown(frame: Frame, item: Any, spec: str) -> Message:
    item = whole_array(frame, item)
    item = item.for_python() if isinstance(item, Typed) else item
    if isinstance(item, tuple):
        inner = [part for element in item for part in (", ", *_shown(frame, element, spec))][1:]
        return ("[", *inner, "]") if isinstance(item, Array) else ("(", *inner, ")")
    if isinstance(item, str):
        return (item,)
    if not isinstance(item, Value):
        raise frame.error(
            f"only numbers, arrays and strings can be printed, but this is {describe(frame, item)}"
        )
    if item.dtype is boolean and not item.shape:
        return message_of(frame.b, item, "bool")
    spec = _python_spec(frame, spec, item)
    if item.dtype.kind == "signed" and spec.endswith(("x", "X", "o", "b")):
        item = frame.b.cast(item, UNSIGNED[item.dtype.itemsize])
    return message_of(frame.b, item, spec)


def formatted(frame: Frame, nodes: Sequence[syntax.Node]) -> Message:
    """A format string and its arguments."""
    template = frame.evaluate(nodes[0]) if nodes else ""
    if not isinstance(template, str):
        raise frame.error("the first argument must be a format string", 'Write "{}" before it.')
    named = {n.target.span.text: n.value for n in nodes[1:] if isinstance(n, syntax.Assignment)}
    items = [frame.evaluate(node) for node in nodes[1:] if not isinstance(node, syntax.Assignment)]
    pieces = _PLACE.split(template)
    places = [piece[1:-1].partition(":") for piece in pieces[1::2] if piece not in ("{{", "}}")]
    wanted = max(
        [sum(not key for key, _, _ in places), *(int(key[:9]) + 1 for key, _, _ in places if key.isdecimal())]
    )
    if wanted != len(items):
        raise frame.error(f"the format has places for {count_of(wanted, 'value')}, but is given {len(items)}")
    parts, following = list[Any](), iter(items)
    for position, piece in enumerate(pieces):
        if position % 2 == 0 or piece in ("{{", "}}"):
            parts.append(piece[: 1 if position % 2 else None])
            continue
        key, _, spec = piece[1:-1].partition(":")
        if key and not key.isdecimal():
            item = frame.evaluate(named.get(key) or syntax.Path((key,), span=nodes[0].span))
        else:
            item = items[int(key[:9])] if key else next(following)
        parts.extend(_shown(frame, item, spec))
    return tuple(part for part in parts if part != "")


@CORE.macro("print", "println", "eprint", "eprintln")
def print_line(call: Call) -> Any:
    """Each call is one line of the cell's output, so a newline at its end is left out."""
    message = formatted(call.frame, call.nodes)
    if message and isinstance(last := message[-1], str) and not call.name.endswith("ln!"):
        message = (*message[:-1], last.removesuffix("\n"))
    call.b.emit(ops.Print, message)
    return UNIT


def _require(call: Call, test: Value, detail: Message, custom: Sequence[syntax.Node]) -> Any:
    assert_that(call.b, test, lambda: formatted(call.frame, custom) if custom else detail)
    if test.constant is False and call.frame.session.is_folding:
        raise call.frame.error("this assertion fails while compiling")
    return UNIT


@CORE.macro("assert", "debug_assert")
def assertion(call: Call) -> Any:
    call.require_count(max(len(call.nodes), 1))
    return _require(call, condition(call.frame, call.nodes[0]), (call.nodes[0].span.text,), call.nodes[1:])


@CORE.macro("assert_eq", "assert_ne", "debug_assert_eq", "debug_assert_ne")
def _comparison(call: Call) -> Any:
    call.require_count(max(len(call.nodes), 2))
    frame, (first, second, *custom) = call.frame, call.nodes
    symbol = "==" if call.name.endswith("eq!") else "!="
    left, right = operands(frame, first, second, None)
    detail: Message = (f"{first.span.text} {symbol} {second.span.text}",)
    if isinstance(left, Value) and isinstance(right, Value):
        detail = (*detail, ", but they are ", *_shown(frame, left, ""), " and ", *_shown(frame, right, ""))
    return _require(call, operate(frame, symbol, left, right), detail, custom)


@CORE.method(Enum, "expect")
def _expect(call: Call) -> Any:
    """As after an assertion, the thread carries on, so that no branch is needed."""
    frame, whole, (message,) = call.frame, call.receiver, call.arguments(Named("str"))
    if whole.kind is not OPTION:
        raise frame.error(f"{describe(frame, whole)} has no method expect")
    if (is_some := is_variant(frame, whole, 1)).constant is False:
        panic(frame, (message,))
    call.b.check(is_some, "assert", (message,))
    return whole.payloads[1][0]


@CORE.macro("panic", "unreachable", "todo", "unimplemented")
def _panic(call: Call) -> Any:
    panic(call.frame, (call.name, *((": ", *formatted(call.frame, call.nodes)) if call.nodes else ())))
