"""The cell magics, and what they show under the cell."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any, Literal

from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand
from IPython.display import display

from playground.diagnostics import CompileError, KernelError
from playground.frontend.core.functions import AnyFunction
from playground.ir.program import Track
from playground.kernel.define import Definitions, define_cell, define_cpp_cell, disable_functions

from .magic_line import MagicLine, read_magic_line
from .raw_cells import RawCells
from .redefinitions import Redefinitions


@magics_class
class PlaygroundMagics(Magics):
    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self.cells = RawCells(shell)
        self.redefinitions = Redefinitions(shell.user_ns)
        self._namespace: dict[str, Any] = shell.user_ns

    @no_var_expand
    @cell_magic
    def tile(self, line: str, cell: str) -> None:
        """Defines kernels that say what one tile does.

        %%tile [--unsafe] [launch]

        With a launch, such as add(pg.partition(z, 128), x, y), it also runs the kernel and shows its
        pictures, PTX and timing. --unsafe turns off the proof of race freedom for the whole cell.
        """
        self._run("tile", line, cell)

    @no_var_expand
    @cell_magic
    def simt(self, line: str, cell: str) -> None:
        """Defines kernels that say what one thread does, in Python, Rust or CUDA C++.

        %%simt [--unsafe] [launch]

        With a launch, such as add[8, 128](z, x, y), it also runs the kernel and shows its pictures,
        PTX and timing. --unsafe turns off the proof of race freedom for the whole cell.
        """
        self._run("simt", line, cell)

    @no_var_expand
    @cell_magic
    def cpp(self, line: str, cell: str) -> None:
        """Defines kernels, device functions and variables in CUDA C++, as %%simt does.

        %%cpp [--unsafe] [launch]

        With a launch, such as add[8, 128](z, x, y, z.size), it also runs the kernel and shows its pictures,
        PTX and timing. --unsafe turns off the proof of race freedom for the whole cell.
        """
        self._run("cpp", line, cell)

    def _run(self, magic: Track | Literal["cpp"], line: str, body: str) -> None:
        cell = self.cells.current(magic, line, body)
        try:
            magic_line = read_magic_line(cell)
        except KernelError as error:
            disable_functions(cell.text, self._namespace, error)
            raise
        where = self._namespace, cell.name, cell.magic_line, magic_line.unsafe, magic_line.launch is None
        defined = (
            define_cpp_cell(cell.text, *where) if magic == "cpp" else define_cell(cell.text, magic, *where)
        )
        results = magic_line.run(self._namespace) if magic_line.launch else defined.compiled
        _show(chain(defined.notes, [_introduction(defined, magic_line)], results))


def _introduction(defined: Definitions, magic_line: MagicLine) -> object:
    first = defined.checked[0]._function if defined.checked else None
    if isinstance(first, AnyFunction) and first.span.language.shows_launch_lines:
        # Pygments loads only when a cell needs it.
        from playground.widgets.rust_cell import RustCell

        return RustCell(defined.checked, is_launched=magic_line.launch is not None)
    return _announcement([*defined.other_names, *(kernel.__name__ for kernel in defined.kernels)], magic_line)


def _announcement(names: list[str], magic_line: MagicLine) -> str | None:
    if not names or magic_line.names & set(names):
        return None
    # After a renaming, the call would go on running the kernel of the older name.
    warning = ", which the call on the first line does not name" if magic_line.launch else ""
    return f"Defined {', '.join(names)}{warning}."


def _show(results: Iterable[object]) -> None:
    for result in results:
        if isinstance(result, str):
            display({"text/plain": result}, raw=True)
        elif result is not None:
            display(result)


def refuse_below_code(magic: str, _line: str) -> None:
    raise CompileError(
        f"%%{magic} must be the first line of its cell",
        hint="Move the code above it, which has just run, to a cell of its own.",
    )
