"""Where in the user's code a call was made."""

from __future__ import annotations

import inspect
import itertools
import linecache
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from playground.diagnostics import Source, Span

# For a file name that stands for a notebook's cell: the cell's name, and the number that the notebook gives
# its first line. The magics set it.
cell_named: Callable[[str], tuple[str, int] | None] | None = None
# How many times a cell has been run. The magics count them.
cells_run = 0

_LIBRARIES = ("playground", "magics", "numpy", "cupy", "torch", "contextlib")


@dataclass(frozen=True)
class CallSite:
    """A call in the user's code. Its span is worked out only on demand, since few are ever shown."""

    code: CodeType
    instruction: int
    cell: tuple[str, int] | None
    cells_run: int
    # The top-level code that was running: a script, or one input of a REPL. None for a notebook's cell, which
    # IPython compiles one statement at a time.
    script: CodeType | None

    def is_in_same_run(self, other: CallSite) -> bool:
        """Whether both calls were made during one run of a cell or of a script."""
        return self.cells_run == other.cells_run and self.script is other.script

    @property
    def span(self) -> Span:
        file = self.code.co_filename
        name, first_line = self.cell or (Path(file).name, 1)
        positions = next(itertools.islice(self.code.co_positions(), self.instruction // 2, None))
        line, last_line, start, end = positions
        line = line or self.code.co_firstlineno
        text = linecache.getline(file, line).rstrip("\r\n")
        # Python counts columns in bytes.
        start, end = (
            len(text.encode()[:column].decode(errors="ignore"))
            for column in (start or 0, end if last_line == line else None)
        )
        line += first_line - 1
        return Span(Source(name, (text,), line), line, start, end)


def _users_frame() -> FrameType:
    frame = sys._getframe(1)
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame


def here() -> CallSite:
    frame = top = _users_frame()
    while top.f_back and top.f_code.co_flags & inspect.CO_OPTIMIZED:
        top = top.f_back
    script = None if _cell_of(top) else top.f_code
    return CallSite(frame.f_code, frame.f_lasti, _cell_of(frame), cells_run, script)


def _cell_of(frame: FrameType) -> tuple[str, int] | None:
    return cell_named(frame.f_code.co_filename) if cell_named else None


def count_cell(*_: object) -> None:
    global cells_run  # noqa: PLW0603
    cells_run += 1


def users_variables() -> Mapping[str, Any]:
    """The notebook's or the script's globals. Reading a function's locals would keep dropped ops alive."""
    return _users_frame().f_globals
