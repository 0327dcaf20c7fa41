"""Finds the functions that a C++ source defines, and the host code that NVRTC must not see."""

from __future__ import annotations

import keyword
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from playground.diagnostics import Source, Span
from playground.frontend.core.text import require_short, split_lines, visible
from playground.ir.cpp import Unit, blanked
from playground.ir.types import DType

from .tokens import Token, closing, expanded, outermost, split, tokenise, words
from .types import CppType, declared_name, read_type

_WITH_ARGUMENTS = ("__launch_bounds__", "__cluster_dims__", "__maxnreg__", "__attribute__", "__align__")
_SPECIFIERS = (
    *("__global__", "__device__", "__host__", "__forceinline__", "__noinline__", "__inline__", "__inline"),
    *("__grid_constant__", "inline", "static", "extern", "constexpr", '"C"'),
)
_MOST_BRACES = 3
_NOT_FUNCTIONS = ("struct", "class", "union", "enum", "typedef", "using", "static_assert")


@dataclass(frozen=True)
class CppParameter:
    # As Python can spell it: `in` is `in_`.
    name: str
    type: CppType
    span: Span
    # Its declaration, without the default.
    words: tuple[str, ...]
    default: str | None

    @property
    def is_type(self) -> bool:
        """Whether this parameter of a template stands for a type, and not for a number."""
        return self.words[0] in ("typename", "class")

    @property
    def default_type(self) -> DType | None:
        return CppType(self.default or "").dtype


@dataclass(frozen=True)
class CppDefinition:
    name: str
    scope: str
    span: Span
    is_kernel: bool
    result: CppType
    parameters: tuple[CppParameter, ...]
    template: tuple[CppParameter, ...]
    extent: range
    # The parameters that appear only as `name[…] = …`.
    only_assigned: frozenset[str]


@dataclass(frozen=True)
class Outline:
    unit: Unit
    # The overloads of each name.
    definitions: dict[str, list[CppDefinition]]
    notes: tuple[str, ...]


def read_outline(name: str, text: str, skipped_lines: int = 0) -> Outline:
    require_short(name, text)
    lines = list(map(visible, split_lines(text)))
    code = "\n".join([""] * skipped_lines + lines[skipped_lines:])
    return _DeclarationReader(Source(name, tuple(lines)), code).read()


def _python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def _without_specifiers(tokens: Sequence[Token]) -> list[Token]:
    kept, position = [], 0
    while position < len(tokens):
        pair = words(tokens[position : position + 2])
        if pair == ["[", "["]:
            position = closing(tokens, position)
        elif pair[0] in _WITH_ARGUMENTS and pair[1:] == ["("]:
            position = closing(tokens, position + 1)
        elif pair[0] not in _SPECIFIERS:
            kept.append(tokens[position])
        position += 1
    return kept


class _DeclarationReader:
    def __init__(self, source: Source, text: str) -> None:
        self.source, self.text = source, text
        self.tokens = tokenise(text)
        self.directives = [token for token in self.tokens if token.is_directive]
        self.code = [token for token in self.tokens if not token.is_directive]
        self.macros: dict[str, set[tuple[str, ...]]] = defaultdict(set)
        for directive in self.directives:
            if found := re.match(
                r"\s*#\s*define\s+(\w+)(.*)", directive.text.replace("\\\n", " "), re.DOTALL
            ):
                self.macros[found[1]].add(("(",) if found[2][:1] == "(" else (*words(tokenise(found[2])),))
        # A macro with several definitions stays as it is, since only NVRTC knows which one holds.
        self.meanings = {
            name: min(found) for name, found in self.macros.items() if len(found) == 1 and ("(",) not in found
        }
        self.in_directives = {word for each in self.directives for word in re.findall(r"\w+", each.text)}
        self.line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        self.aliases: dict[str, CppType] = {}
        self.scopes: list[str] = []
        self.definitions: dict[str, list[CppDefinition]] = defaultdict(list)
        self.host_code: list[range] = []
        self.notes: list[str] = []

    def read(self) -> Outline:
        code, start, position, braces = self.code, 0, 0, 0
        while position < len(code):
            word = code[position].text
            if word == "{" and not self._opens_scope(words(code[start:position])):
                end = closing(code, position)
                is_done = self._function(code[start:position], code[position : end + 1])
                # Each pair of braces has the declaration read again, and a function has few before its body.
                is_done |= (braces := braces + 1) > _MOST_BRACES
                position = end
            else:
                is_done = word in ("{", "}", ";")
                if word == "}":
                    del self.scopes[-1:]
                elif word == ";" and not self._function(code[start:position], []):
                    self._alias(expanded(code[start:position], self.meanings))
            position += 1
            if is_done:
                start, braces = position, 0
        kernels = [each.extent for found in self.definitions.values() for each in found if each.is_kernel]
        unit = Unit(
            self.source,
            blanked(self.text, *self.host_code),
            tuple(kernels),
            tuple(self.macros),
            frozenset(re.findall(r"\w+", self.text)) - {*self.macros, *self.aliases},
            frozenset(self.definitions),
        )
        return Outline(unit, dict(self.definitions), tuple(self.notes))

    def _span(self, token: Token) -> Span:
        line = bisect_right(self.line_starts, token.start)
        line_start = self.line_starts[line - 1]
        return Span(self.source, line, token.start - line_start, token.end - line_start)

    def _directives_in(self, start: int, stop: int) -> list[Token]:
        first, last = (bisect_left(self.directives, at, key=attrgetter("start")) for at in (start, stop))
        return self.directives[first:last]

    def _opens_scope(self, head: list[str]) -> bool:
        if opens := head[-2:] == ["extern", '"C"'] or "namespace" in head:
            name = "".join(head[head.index("namespace") + 1 :]) if "namespace" in head else ""
            self.scopes.append(name and f"{name}::")
        return opens

    def _alias(self, tokens: list[Token]) -> None:
        match words(tokens):
            case ["using", name, "=", *_]:
                meant = read_type(tokens[3:], self.aliases)
            case ["typedef", *_] if declared := declared_name(tokens[1:]):
                name = declared.text
                meant = read_type([token for token in tokens[1:] if token is not declared], self.aliases)
            case _:
                return
        self.aliases[name] = meant if self.aliases.get(name, meant) == meant else CppType(name)

    def _function(self, written: list[Token], body: list[Token]) -> bool:
        """Notes a function's definition, or without a body its declaration. False if it is neither."""
        whole = expanded(written, self.meanings)
        head, template = _without_specifiers(whole), None
        if words(head[:2]) == ["template", "<"]:
            template, head = head[2 : closing(head, 1)], head[closing(head, 1) + 1 :]
        outer = [at for at in outermost(head) if head[at].text == "(" and at]
        is_operator = "operator" in words(head)
        if (
            not outer
            or head[0].text in _NOT_FUNCTIONS
            or ("=" in words(head[: outer[0]]) and not is_operator)
        ):
            return False
        opening = next((at for at in outer if at > 1), outer[0])
        name = head[opening - 1]
        # What a macro stands for in one definition or another may be the mark of device code.
        marks = {*words(whole), *(w for t in whole for text in self.macros.get(t.text, ()) for w in text)}
        extent = range(written[0].start, (body or written)[-1].end)
        if not marks & {"__device__", "__global__"}:
            if (
                "constexpr" not in marks
                and not any(token.text in self.macros for token in head[:opening])
                and "const" not in words(head[:1])
            ):
                self._skip(name, extent, bool(body))
        elif (
            body
            and template != []
            and name.text.isidentifier()
            and not is_operator
            and "::" not in words(head[opening - 2 : opening])
        ):
            end = closing(head, opening)
            after = head[end + 1 :]
            result = after[words(after).index("->") + 1 :] if "->" in words(after) else head[: opening - 1]
            parameters = self._parameters(head[opening + 1 : end])
            used = _not_only_assigned(body) | self.in_directives.intersection(p.span.text for p in parameters)
            definition = CppDefinition(
                name.text,
                "".join(self.scopes),
                self._span(name),
                "__global__" in marks,
                read_type(result, self.aliases),
                parameters,
                self._parameters(template or []),
                extent,
                frozenset(p.name for p in parameters if p.span.text not in used),
            )
            self.definitions[_python_name(name.text)].append(definition)
        return True

    def _skip(self, name: Token, extent: range, is_defined: bool) -> None:
        # Directives stay, since later code may need them.
        inside = self._directives_in(extent.start, extent.stop)
        starts, ends = (
            [extent.start, *(each.end for each in inside)],
            [*(each.start for each in inside), extent.stop],
        )
        self.host_code += map(range, starts, ends)
        if is_defined:
            self.notes.append(f"Skipped {name.text} at line {self._span(name).line}: host code is not run.")

    def _parameters(self, tokens: Sequence[Token]) -> tuple[CppParameter, ...]:
        found: list[CppParameter] = []
        for part in split(tokens, ",") if words(tokens) != ["void"] else ():
            declaration, *default = split(part, "=")
            if not declaration:
                continue
            is_type = declaration[0].text in ("typename", "class")
            name = declaration[-1] if is_type else declared_name(declaration)
            kind = read_type([token for token in declaration if token is not name], self.aliases)
            if self._directives_in(tokens[0].start, tokens[-1].start):
                kind = CppType("a type that depends on a directive")
            found.append(
                CppParameter(
                    _python_name(name.text) if name and name.text.isidentifier() else f"arg{len(found)}",
                    kind,
                    self._span(name or declaration[-1]),
                    tuple(words(declaration)),
                    " ".join(words(default[0])) if default else None,
                )
            )
        return tuple(found)


def _not_only_assigned(body: list[Token]) -> set[str]:
    """The words that appear other than as `name[…] = …`."""
    texts, found, indexed = [*words(body), ""], set(), []
    for at, text in enumerate(texts[:-1]):
        if text == "[":
            indexed.append(texts[at - 1] if texts[at - 2] != "." else "")
        elif text == "]" and indexed and (name := indexed.pop()) and texts[at + 1] != "=":
            found.add(name)
        if texts[at + 1] != "[" and texts[at - 1] != ".":
            found.add(text)
    return found | set(indexed)
