"""Lets an error about a lazy op name the cell and the line as the notebook shows them."""

from __future__ import annotations

import itertools
from typing import Any


def number_cell_files(shell: Any) -> None:
    """Makes IPython 7, which Colab has, note the cell that each file stands for, as later versions do."""
    compiler, cache = shell.compile, shell.compile.cache
    if hasattr(compiler, "_filename_map"):
        return

    def noting(transformed_code: str, number: int = 0, raw_code: str | None = None) -> Any:
        compiler._filename_map[file := cache(transformed_code, number, raw_code)] = number
        return file

    compiler._filename_map, compiler.cache = {}, noting


def cell_named(shell: Any, file: str) -> tuple[str, int] | None:
    """The name of the cell that IPython compiled as this file, and the number of the file's first line."""
    count = shell.compile._filename_map.get(file)
    if count is None:
        return None
    typed = shell.history_manager.input_hist_raw if shell.history_manager else []
    lines = typed[count].split("\n") if 0 <= count < len(typed) else []
    # IPython drops a cell's leading blank lines.
    return f"In[{count}]", 1 + len(list(itertools.takewhile(lambda line: not line.strip(), lines)))
