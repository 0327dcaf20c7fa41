"""Sorts clang's errors: those in host code are ignored, some show a gap in our headers, and the rest are the
user's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from playground.diagnostics import CompileError, Label, Span, count_of
from playground.frontend.core.text import hint_for_paste

from . import library
from .cells import CppCell
from .errors import Unsupported
from .nodes import Diagnostic, Part

_MOST_SHOWN_ERRORS = 3
_MOST_SHOWN_NOTES = 3
_QUOTED = re.compile(r"'([^']+)'")
_NOT_FOUND = re.compile(r"'(.+)' file not found.*")
_LAUNCH = re.compile(r"(reference|call) to (__global__|global) function")
_LIMIT = re.compile("exceeded|maximum|too deeply|too large")
_HINTS = {
    "reference to __host__": "Mark the function __device__, or pass the value as an argument.",
    "call to __host__ function": "A function that a kernel calls must be marked __device__.",
    "use of undeclared identifier": "A cell is a file of its own, and sees no other cell's names.",
    "recursive template instantiation": "End the recursion with `if constexpr`, or with a specialisation.",
}


class UnreadError(Unsupported):
    """Clang has found errors in a function. Unless the gap is a known one, NVRTC can say whose they are."""

    def __init__(self, cell: CppCell, errors: Sequence[Diagnostic]) -> None:
        self.refusal, lacked = refusal(cell, errors), lacked_by(cell, errors)
        self.is_known_gap = lacked is not None
        if lacked is None:
            super().__init__(self.refusal.message, *self.refusal.labels, hint=self.refusal.hint)
        else:
            super().__init__(lacked.note, lacked.span)


def stray_errors(cell: CppCell) -> list[list[Diagnostic]]:
    """Those outside host code and the functions that clang has read, in groups of one cause."""
    tree = cell.tree
    errors = [error for error in tree.errors if not _NOT_FOUND.fullmatch(error.message)]

    def within(part: Part) -> list[Diagnostic]:
        text, file = tree.files[part.at.file], part.at.file
        first, last = (text.count("\n", 0, end) + 1 for end in (part.extent.start, part.extent.stop - 1))
        return [error for error in errors if error.at.file == file and first <= error.at.line <= last]

    groups = [within(part) for part in tree.parts if part.kind == "unread" and part.at.file == cell.path]
    # With no device code left, an error anywhere may have swallowed it.
    if others := [error for error in errors if error.is_deliberate or not tree.definitions]:
        on_host = {error for part in tree.parts if part.kind.startswith("host") for error in within(part)}
        groups += [[error] for error in others if error not in on_host]
    return groups


def lacked_by(cell: CppCell, errors: Iterable[Diagnostic]) -> Label | None:
    """The first use of a part of CUDA that our headers do not declare."""
    for error in errors:
        names = (*_QUOTED.findall(error.message), cell.span(error.at).text)
        what = "a launch from the device" if _LAUNCH.search(_all_of(error)) else None
        if what := what or next(filter(None, map(library.lacked, names)), None):
            return Label(_in_users_code(cell, error), f"the playground cannot read {what}")
    return None


def has_reached_a_limit(cell: CppCell) -> bool:
    """If so, NVRTC must not be asked: it runs in our own process, and may have no such limit."""
    trees = (cell.tree, *cell.instances.values())
    return any(_LIMIT.search(_all_of(error)) for tree in trees for error in tree.errors)


def refusal(cell: CppCell, errors: Sequence[Diagnostic]) -> CompileError:
    first, *others = errors
    at = _in_users_code(cell, first)
    notes = (Label(cell.span(place), note) for note, place in first.notes if cell.has(place))
    labels = [Label(at), *[note for note in dict.fromkeys(notes) if note.span != at][:_MOST_SHOWN_NOTES]]
    later = [error for error in others if error.at.line != first.at.line]
    shown = later[: _MOST_SHOWN_ERRORS - 1]
    labels += [Label(_in_users_code(cell, error), error.message) for error in shown]
    usual = (hint for words, hint in _HINTS.items() if words in _all_of(first))
    hints = [hint_for_paste(at.source.line(at.line)) or next(usual, "")]
    if missing := _missing_headers(cell):
        hints.append(f"The folder {cell.folder} has no {' and no '.join(missing)}.")
    if more := len(later) - len(shown):
        hints.append(f"Clang found {count_of(more, 'more error')}.")
    return CompileError(first.message, *labels, hint=" ".join(filter(None, hints)))


def _all_of(error: Diagnostic) -> str:
    return "\n".join([error.message, *(note for note, _ in error.notes)])


def _in_users_code(cell: CppCell, error: Diagnostic) -> Span:
    """An error inside our headers is shown where the user's code leads to it."""
    places = (error.at, *(at for _, at in error.notes))
    return cell.span(next(filter(cell.has, places), error.at))


def _missing_headers(cell: CppCell) -> list[str]:
    """Of those in quotes, which are the user's own."""
    names = [found[1] for error in cell.tree.errors if (found := _NOT_FOUND.fullmatch(error.message))]
    return [name for name in names if any(f'"{name}"' in text for text in cell.tree.files.values())]
