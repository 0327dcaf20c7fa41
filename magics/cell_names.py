"""Lets an error about a lazy op name the cell and the line as the notebook shows them."""

from __future__ import annotations

import itertools
from typing import Any


def cell_named(shell: Any, file: str) -> tuple[str, int] | None:
    """The name of the cell that IPython compiled as this file, and the number of the file's first line."""
    # IPython 7 has no public way to this.
    count = getattr(shell.compile, "_filename_map", {}).get(file)
    if count is None:
        return None
    typed = shell.history_manager.input_hist_raw if shell.history_manager else []
    lines = typed[count].split("\n") if 0 <= count < len(typed) else []
    # IPython drops a cell's leading blank lines.
    return f"In[{count}]", 1 + len(list(itertools.takewhile(lambda line: not line.strip(), lines)))
