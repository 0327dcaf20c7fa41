"""The cell magic for CUDA C++."""

from __future__ import annotations

from itertools import chain
from typing import Any

from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand

from playground.runtime.interop.cpp import define_cpp_cell

from .cell_magics import show
from .magic_line import read_magic_line
from .raw_cells import RawCells


@magics_class
class CppMagic(Magics):
    def __init__(self, shell: Any, cells: RawCells) -> None:
        super().__init__(shell)
        self._cells = cells
        self._namespace: dict[str, Any] = shell.user_ns

    @no_var_expand
    @cell_magic
    def cpp(self, line: str, cell: str) -> None:
        """Defines CUDA C++ functions: __device__ ones for kernels to call, and __global__ ones to launch.

        %%cpp [launch]

        With a launch, such as add[8, 128](z, x, y, z.size), it also runs the kernel and shows its PTX and
        timing.
        """
        raw = self._cells.current("cpp", line, cell)
        names, notes, compiled = define_cpp_cell(raw.text, self._namespace, raw.name, raw.magic_line)
        magic_line = read_magic_line(raw)
        defined = [f"Defined {', '.join(names)}.", *compiled]
        show(chain(notes, defined if magic_line.launch is None else magic_line.run(self._namespace)))
