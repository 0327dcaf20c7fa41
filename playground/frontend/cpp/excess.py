"""Guesses which line has made clang go beyond a limit, since a process that was killed cannot say."""

from __future__ import annotations

import re

from playground.diagnostics import Label, Source, Span

_DEFINITION = re.compile(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\n)*.*)")
_DIRECTIVE_OR_COMMENT = re.compile(r"(?m)^[ \t]*#(?:.*\\\n)*.*|//.*")
_WORD = re.compile(r"\w+")
# The name of a template, and then that name with arguments before the template ends.
_RECURSIVE_TEMPLATE = re.compile(
    r"\btemplate\s*<[^;{}]{0,300}?(?:(?:struct|class)\s+(\w+)\b|\b(\w+)\s*\()[^}]{0,2000}?\b(?P<use>\1|\2)\s*<"
)
_LEAST_SUSPECT_USES = 4


def suspect_in(source: Source, code: str) -> Label | None:
    """The line that uses the most macros, directly or not, or else a template that uses itself."""
    bodies = {name: _WORD.findall(body) for name, body in _DEFINITION.findall(code)}
    uses: dict[str, int] = {}
    # The second round sees the macros that are defined after those that use them.
    for name, words in [*bodies.items()] * 2:
        uses[name] = 1 + sum(uses.get(word, 0) for word in words if word != name)
    code = _DIRECTIVE_OR_COMMENT.sub(lambda found: re.sub(r".", " ", found[0]), code)
    lines = code.split("\n")
    totals = [sum(uses.get(word, 0) for word in _WORD.findall(line)) for line in lines]
    if max(totals) >= _LEAST_SUSPECT_USES:
        at = totals.index(max(totals))
        word = max(_WORD.finditer(lines[at]), key=lambda found: uses.get(found[0], 0))
        return Label(Span(source, at + 1, *word.span()), "this macro may be the cause")
    if found := _RECURSIVE_TEMPLATE.search(code):
        before = code[: found.start("use")].split("\n")
        span = Span(source, len(before), len(before[-1]), len(before[-1]) + len(found["use"]))
        return Label(span, "this template uses itself, which may be the cause")
    return None
