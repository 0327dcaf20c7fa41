"""Finds where each top-level declaration lies in its file, and which are host code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from ..nodes import At, Part
from . import libclang
from .libclang import Cursor, Kind, children, kind

_COMMENT_OR_DIRECTIVE = re.compile(r"//.*|/\*(?s:.*?)\*/|(?m:^\s*#(?:.*\\\n)*.*)")
_LOST_MARK = re.compile(r"\}\s*__(global|device)__\s*\Z")
_MARKED_NAME = re.compile(
    r"\b__(?:global|device)__\b(?:[^(;]|__\w+__\s*\([^)]*\))*?(\w+)(?<!__)\s*\(|\b__global__\b"
)


class Parts:
    def __init__(self, files: dict[str, str], places: libclang.Places) -> None:
        self._files, self._places = files, places
        self._encoded = {name: text.encode() for name, text in files.items()}

    def extent(self, cursor: Cursor) -> range:
        """In characters."""
        file = self._places.name(cursor).file
        if file not in self._files:
            return range(0)
        ends = cursor.extent.start.offset, cursor.extent.end.offset
        if len(self._encoded[file]) == len(self._files[file]):
            return range(*ends)
        return range(*(len(self._encoded[file][:end].decode(errors="replace")) for end in ends))

    def within(self, scope: Cursor, last: tuple[str, int] | None = None) -> Iterator[Part]:
        """`last` is the file and the place of the brace that closes the scope."""
        own = [each for each in children(scope) if self._places.of(each.location)[0] in self._files]
        placed = [(each, self._places.name(each), self.extent(each)) for each in own]
        for position, (cursor, at, extent) in enumerate(placed):
            text, marks = self._files[at.file], libclang.attributes(cursor)
            is_misread = libclang.is_invalid(cursor) and kind(cursor) in (Kind.VARIABLE, Kind.UNEXPOSED_DECL)
            follower = text[extent.stop : extent.stop + 200].lstrip()[:1]
            if follower not in ";," and (is_misread or (kind(cursor) == Kind.VARIABLE and follower in "({")):
                later = (
                    e.start for _, a, e in placed[position:] if a.file == at.file and e.start >= extent.stop
                )
                stop = next(later, last[1] if last and last[0] == at.file else len(text))
                yield _skipped(cursor.spelling, at, range(extent.start, stop), text)
            elif kind(cursor) in (Kind.NAMESPACE, Kind.LINKAGE, Kind.UNEXPOSED_DECL) and not is_misread:
                first = next((self.extent(each).start for each in children(cursor)), extent.stop)
                if "{" in text[extent.start : first]:
                    yield from self.within(cursor, (at.file, extent.stop - 1))
                    continue
                # It is `extern "C"` before one declaration.
                for part in self.within(cursor, last):
                    yield replace(part, extent=range(extent.start, part.extent.stop))
            elif kind(cursor) in libclang.ANY_FUNCTION and Kind.GLOBAL_ATTRIBUTE in marks:
                yield Part("kernel", cursor.spelling, at, extent)
            elif kind(cursor) in libclang.ANY_FUNCTION and Kind.DEVICE_ATTRIBUTE not in marks:
                yield from _unmarked(cursor.spelling, at, extent, text, Kind.COMPOUND in marks)
            elif kind(cursor) in (Kind.TYPEDEF, Kind.TYPE_ALIAS):
                yield Part("type", cursor.spelling, at, extent)
            elif is_misread and not marks & {Kind.CONSTANT_ATTRIBUTE, Kind.DEVICE_ATTRIBUTE}:
                yield Part("host", cursor.spelling, at, extent)


def _unmarked(name: str, at: At, extent: range, text: str, has_body: bool) -> Iterator[Part]:
    """After a mistake, clang may drop a function's mark, or give it to a struct that lacks its semicolon."""
    head = text[extent.start : extent.stop].partition("(")[0]
    lost = _LOST_MARK.search(text, max(extent.start - 200, 0), extent.start)
    if lost or re.search(r"\b__global__\b", _COMMENT_OR_DIRECTIVE.sub("", head)):
        yield Part("unread", name, at, range(lost.start() if lost else extent.start, extent.stop))
    elif not re.search(r"\bconstexpr\b", head):
        yield Part("host function" if has_body else "host", name, at, extent)


def _skipped(name: str, at: At, extent: range, text: str) -> Part:
    """Clang takes a function whose types it does not know for a variable, and skips the rest of it."""
    code = _COMMENT_OR_DIRECTIVE.sub("", text[extent.start : extent.stop])
    if marked := _MARKED_NAME.search(code):
        return Part("unread", marked[1] or name, at, extent)
    return Part("host function" if "{" in code else "host", name, at, extent)
