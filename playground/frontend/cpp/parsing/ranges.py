"""Writes out a range-for over a class, since libclang hides its `end()`, its test and its step.

for (DECLARATION : RANGE) BODY

if (auto&& range = RANGE; false); else if (auto end = range.end(); false); else
for (auto at = range.begin(); at != end; ++at) if (DECLARATION = *at; false); else BODY
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

# A template may be given an array in one instance and a class in another, so the prelude has both.
_WRITTEN_OUT = (
    b"if (auto&& __pg_range = %b; false); else if (auto __pg_last = __pg_end(__pg_range); false); else "
    b"for (auto __pg_at = __pg_begin(__pg_range); __pg_at != __pg_last; ++__pg_at) "
    b"if (%b = *__pg_at; false); else "
)


class RangeFor(NamedTuple):
    """The offsets at which its parts start, in bytes."""

    start: int
    range: int
    body: int


def written_out(text: str, loops: Iterable[RangeFor]) -> str:
    """Every line keeps its number. A loop that a macro made is left as it is."""
    data = text.encode()
    for start, middle, body in sorted(set(loops), reverse=True):
        head = re.fullmatch(rb"for\s*?\((.*?)(?<!:):(?:\s|//[^\n]*\n)*", data[start:middle], re.DOTALL)
        tail = re.fullmatch(rb"(.*)\)(\s*(?://[^\n]*\n\s*)*)", data[middle:body], re.DOTALL)
        if head and tail:
            header = _WRITTEN_OUT % (tail[1], head[1]) + tail[2]
            header += b"\n" * (data.count(b"\n", start, body) - header.count(b"\n"))
            # The pragma must be followed by a loop.
            before = re.sub(
                rb"#[ \t]*pragma[ \t]+unroll.*(?=\s*\Z)", lambda m: b" " * len(m[0]), data[:start]
            )
            data = before + header + data[body:]
    return data.decode()
