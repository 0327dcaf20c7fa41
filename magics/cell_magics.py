"""The two cell magics, and what they show under the cell."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand
from IPython.display import display

from playground.diagnostics import CompileError, KernelError
from playground.ir.program import Track
from playground.runtime.define import Definitions, define_cell, disable_functions

from .magic_line import read_magic_line
from .raw_cells import RawCells


@magics_class
class PlaygroundMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.cells = RawCells(shell)
        self._namespace: dict[str, Any] = shell.user_ns

    @no_var_expand
    @cell_magic
    def tile(self, line: str, cell: str) -> None:
        """Defines kernels that say what one tile does.

        %%tile [--unsafe] [launch]

        With a launch, such as add(pg.partition(z, 128), x, y), it also runs the kernel and shows its
        pictures, PTX and timing. --unsafe lifts the proof of race freedom for the whole cell.
        """
        self._run("tile", line, cell)

    @no_var_expand
    @cell_magic
    def simt(self, line: str, cell: str) -> None:
        """Defines kernels that say what one thread does.

        %%simt [--unsafe] [launch]

        With a launch, such as add[8, 128](z, x, y), it also runs the kernel and shows its pictures,
        PTX and timing. --unsafe lifts the proof of race freedom for the whole cell.
        """
        self._run("simt", line, cell)

    def _run(self, track: Track, line: str, body: str) -> None:
        cell = self.cells.current(track, line, body)
        try:
            magic_line = read_magic_line(cell)
        except KernelError as error:
            disable_functions(cell.text, self._namespace, error)
            raise
        defined = define_cell(
            cell.text, track, self._namespace, cell.name, cell.magic_line, magic_line.unsafe
        )
        is_launched = magic_line.launch is not None
        results = magic_line.run(self._namespace) if is_launched else defined.compiled
        show(chain(defined.notes, [_introduction(defined, is_launched)], results))


def _introduction(defined: Definitions, is_launched: bool) -> object:
    if defined.checked and getattr(defined.checked[0]._function, "language", "") == "rust":
        # Pygments and the Rust parser load only when a cell needs them.
        from playground.widgets.rust_cell import RustCell

        return RustCell(defined.checked, is_launched)
    names = ", ".join(kernel.__name__ for kernel in defined.kernels)
    return f"Defined {names}." if names and not is_launched else None


def show(results: Iterable[object]) -> None:
    for result in results:
        if isinstance(result, str):
            display({"text/plain": result}, raw=True)
        elif result is not None:
            display(result)


def refuse_below_code(track: str, _line: str) -> None:
    raise CompileError(
        f"%%{track} must be the first line of its cell",
        hint="Move the code above it, which has just run, to a cell of its own.",
    )
