"""The numbers of a cell that a sweep can vary: macros, and constants outside functions."""

from __future__ import annotations

import numbers
import re
from collections.abc import Mapping

from playground.diagnostics import CompileError

_NUMBER = r"-?(?:0[xX][\da-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)"
_CONSTANT = re.compile(
    rf"(?m)^(?:[ \t]*#[ \t]*define[ \t]+(?=\w+[ \t])|(?:static )?(?:constexpr|const) [\w ]+ (?=\w+ *=))"
    rf"(?P<name>\w+)[ \t=(]+(?P<number>{_NUMBER})[uUlLfF]*\)?[ \t]*(?=;|//|/\*|$)"
)


def constants_in(text: str) -> dict[str, object]:
    """Those that are defined once, and as one number."""
    found = [(each["name"], each["number"]) for each in _CONSTANT.finditer(text)]
    names = [name for name, _ in found]
    return {name: _number(number) for name, number in found if names.count(name) == 1}


def with_constants(text: str, values: Mapping[str, object]) -> str:
    def changed(found: re.Match[str]) -> str:
        if (name := found["name"]) not in values:
            return found[0]
        value, is_float = values[name], isinstance(_number(found["number"]), float)
        if isinstance(value, numbers.Real) and is_float:
            number = repr(float(value))
        elif isinstance(value, numbers.Integral):
            number = str(int(value))
        else:
            raise CompileError(
                f"{name} is {'a number' if is_float else 'an integer'}, and cannot be {value!r}"
            )
        return text[found.start() : found.start("number")] + number + text[found.end("number") : found.end()]

    return _CONSTANT.sub(changed, text)


def _number(text: str) -> int | float:
    if re.fullmatch(r"-?0[0-7]+", text):
        return int(text, 8)
    return int(text, 0) if re.fullmatch(r"-?(0[xX]\w+|0|[1-9]\d*)", text) else float(text)
