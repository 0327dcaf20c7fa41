"""Pieces of source text: expressions with their precedence, long lines, and the user's comments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from playground.diagnostics import Source, Span
from playground.diagnostics.languages import RUST
from playground.frontend.python.functions import PythonFunction
from playground.ir.types import DType, Number
from playground.ir.values import Message

from .nodes import CallFrame

INDENT = "    "
_WIDTH = 100
_STRING = r"""\"(?:\\.|[^"\\])*\""""
_BREAKS = (("||", "or"), ("&&", "and"), ("&", "|", "^"), ("+", "-"), ("*", "/"))
_LEVELS = {operator: level for level, operators in enumerate(_BREAKS) for operator in operators}
# Angle brackets are those of types: a comparison has spaces around it.
_TOKEN = re.compile(
    _STRING + r"|[()\[\]{},]|(?<=[\w:])<|(?<![ =-])(?<! >)>|(?<=\} )>| (?:[-+*/&|^]|\|\||&&|and|or)(?= )"
)
_SHORTEST_GROUP = 20


class Rank(IntEnum):
    """How tightly an expression binds. Python and Rust agree, as far as a translation needs."""

    CHOICE, OR, AND, NOT, COMPARE, BITS, SUM, PRODUCT, CAST, UNARY, POWER, ATOM = range(12)


class Snippet(NamedTuple):
    text: str
    rank: Rank = Rank.ATOM

    def __str__(self) -> str:
        return self.text

    def at(self, rank: int) -> str:
        return self.text if self.rank >= rank else f"({self.text})"


OPERATORS = {
    "add": ("+", Rank.SUM),
    "sub": ("-", Rank.SUM),
    "mul": ("*", Rank.PRODUCT),
    "div": ("/", Rank.PRODUCT),
    "and": ("&", Rank.BITS),
    "or": ("|", Rank.BITS),
    "xor": ("^", Rank.BITS),
    "shl": ("<<", Rank.BITS),
    "shr": (">>", Rank.BITS),
    "eq": ("==", Rank.COMPARE),
    "ne": ("!=", Rank.COMPARE),
    "lt": ("<", Rank.COMPARE),
    "le": ("<=", Rank.COMPARE),
    "gt": (">", Rank.COMPARE),
    "ge": (">=", Rank.COMPARE),
}
OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
# What the languages call a reduction, where that is not the name of its elementwise op.
REDUCTIONS = {"add": "sum", "mul": "prod"}
# The paddings of floats other than zero, by the `repr` of the number.
PADDINGS = {"-0.0": "neg_zero", "nan": "nan", "inf": "pos_inf", "-inf": "neg_inf"}


def binary(left: Snippet, symbol: str, right: Snippet, rank: Rank) -> Snippet:
    # Few readers know the precedence of the bit operators, so their operands get parentheses.
    least = {Rank.BITS: Rank.CAST, Rank.COMPARE: Rank.SUM}.get(rank)
    before = left.at(least or rank)
    if symbol.startswith("<") and re.search(r" as \w+$", before):
        # Rust would read the start of a generic type.
        before = f"({before})"
    return Snippet(f"{before} {symbol} {right.at(least or rank + (rank > Rank.AND))}", rank)


def words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def call(name: str, /, *arguments: object, **keywords: object) -> Snippet:
    """Any argument that is None is left out."""
    given = [str(argument) for argument in arguments if argument is not None]
    given += [f"{keyword}={value}" for keyword, value in keywords.items() if value is not None]
    return Snippet(f"{name}({', '.join(given)})")


def one_or_tuple(items: Sequence[object]) -> str:
    return str(items[0] if len(items) == 1 else call("", *items))


def numbered(name: str) -> Iterator[str]:
    """The names to try in order: `name`, `name_2`, `name_3` and so on."""
    return (f"{name}_{number}" if number > 1 else name for number in count(1))


def assertion_text(message: Message) -> str:
    """For the languages in which a failed assertion can show only fixed text."""
    text = "".join(part if isinstance(part, str) else "..." for part in message)
    return text.removeprefix("assertion failed: ")


def digits(number: Number, dtype: DType) -> Snippet:
    """A finite number, in the fewest digits that give it back."""
    if dtype.is_float:
        text = repr(float(number) if dtype.bits == 64 else float(str(np.float32(number))))
    else:
        whole = int(number)
        is_pattern = whole >= 0xFFFF and (whole & (whole + 1) == 0 or (whole > 2**31 and whole % 1000 != 0))
        text = f"0x{whole:X}" if is_pattern else str(whole)
    return Snippet(text, Rank.UNARY if text.startswith("-") else Rank.ATOM)


def wrapped(line: str, may_break: bool) -> list[str]:
    """Breaks a long line: at its loosest operators if it `may_break` there, or else inside parentheses."""
    if len(line) <= _WIDTH or line.lstrip().startswith(("#", "//", '"""')):
        return [line]
    indent = line[: len(line) - len(line.lstrip())]
    groups, operators = _top_level(line)
    # Grouping parentheses are a poor place to break, and a store reads best broken after its `=`.
    groups = [cuts for cuts in groups if line[cuts[0] - 1] != " " or line[cuts[0]] == "{"] or groups
    store = re.match(r"\s*(?!let |unsafe |if |for |while )[*\w].{30,}?[\])] [-+*/]?= ", line)
    if may_break and store:
        return [*wrapped(store[0].rstrip(), False), *wrapped(indent + INDENT + line[store.end() :], True)]
    if may_break and operators:
        loosest = operators[min(operators)]
        first, *others = (line[start:end].strip() for start, end in pairwise([0, *loosest, len(line)]))
        parts = [indent + first, *(indent + INDENT + other for other in others)]
        return [piece for part in parts for piece in wrapped(part, may_break)]
    cuts = max(groups, key=lambda cuts: cuts[-1] - cuts[0], default=None)
    if cuts is None or cuts[-1] - cuts[0] < _SHORTEST_GROUP:
        return [line]
    items = [line[start + 1 : end].strip() for start, end in pairwise(cuts)]
    ending = "," if len(items) > 1 and line[cuts[0] - 1] != "!" else ""
    closing = line[cuts[-1] :]
    if line.lstrip().startswith("unsafe {") and closing == "};":
        ending, closing = ";", "}"
    items = [f"{item}," for item in items[:-1]] + ([items[-1] + ending] if items[-1] else [])
    inner = [part for item in items for part in wrapped(indent + INDENT + item, True)]
    return [line[: cuts[0] + 1], *inner, indent + closing]


def _top_level(line: str) -> tuple[list[list[int]], dict[int, list[int]]]:
    """Where the outermost brackets and their commas are, and the operators outside them, by level."""
    groups: list[list[int]] = []
    operators: dict[int, list[int]] = {}
    depth = 0
    for token in _TOKEN.finditer(line):
        mark = token.group()
        if mark in ("(", "[", "{", "<"):
            if depth == 0:
                groups.append([token.start()])
            depth += 1
        elif mark in (")", "]", "}", ">", ",") and depth:
            if depth == 1:
                groups[-1].append(token.start())
            depth -= mark != ","
        elif depth == 0 and line[: token.start()].strip() and mark.strip() in _LEVELS:
            operators.setdefault(_LEVELS[mark.strip()], []).append(token.start())
    return [cuts for cuts in groups if _is_breakable(line, cuts)], operators


def _is_breakable(line: str, cuts: list[int]) -> bool:
    is_list = line[cuts[0]] == "[" and not line[: cuts[0]].strip()
    return is_list or (line[cuts[0]] in "({" and line[cuts[-1]] in ")}")


def _comment_on(source: Source, number: int) -> str | None:
    """The text of a line's comment. It is empty for a blank line, and None for a line of code alone."""
    line = source.line(number)
    others = r"|'(?:\\.|[^'\\])*'|# ?(.*)" if source.language is not RUST else r"|//[/!]? ?(.*)"
    found = [match[1].rstrip() for match in re.finditer(_STRING + others, line) if match[1]]
    return found[0] if found else None if line.strip() else ""


def comments_at(place: Span) -> list[str]:
    """Those on the lines just above a definition, and on its own."""
    first = place.line
    while re.match(r"\s*(@|#|//)", place.source.line(first - 1)):
        first -= 1
    return list(filter(None, (_comment_on(place.source, n) for n in range(first, place.line + 1))))


class Comments:
    """A function's comments and blank lines. Each is printed before the first statement that follows it."""

    def __init__(self, frame: CallFrame) -> None:
        self._pending: dict[int, str] = {}
        # What is said of the function as a whole.
        self.summary = comments_at(frame.span) if frame.span else [frame.purpose]
        if frame.span is None:
            return
        source, start, function = frame.span.source, frame.span.line + 1, frame.function
        while (
            source.language is RUST
            and source.line(start)
            and "{" not in re.sub(r"\{ ?\[.*?\] ?\}|//.*", "", source.line(start - 1))
        ):
            # The parameters are written anew.
            start += 1
        if isinstance(function, PythonFunction) and (docstring := ast.get_docstring(function.node)):
            self.summary += docstring.splitlines()
            start = (function.node.body[0].end_lineno or start) + 1
        for number in range(start, source.first_line + len(source.lines)):
            if (comment := _comment_on(source, number)) is not None:
                self._pending[number] = comment

    def before(self, line: int) -> list[str]:
        """An empty string stands for a blank line."""
        return [self._pending.pop(number) for number in list(self._pending) if number <= line]
