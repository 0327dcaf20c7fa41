"""The two ways to make kernels: from a cell, and with a decorator."""

from __future__ import annotations

import sys
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from typing import Any, overload

from playground.diagnostics import KernelError
from playground.frontend import cells
from playground.frontend.core import specialise
from playground.frontend.core.lookup import Dependencies
from playground.frontend.python import decorated
from playground.ir.program import Track
from playground.runtime.compiled import Compiled

from . import Kernel


@dataclass(frozen=True)
class Definitions:
    kernels: tuple[Kernel, ...]
    # Of the kernels whose annotations fix everything.
    compiled: tuple[Compiled, ...]
    notes: tuple[str, ...]
    # Those that were checked: in a cell that marks its kernels, the others may be host code.
    checked: tuple[Kernel, ...]


def define_cell(
    text: str,
    track: Track,
    namespace: MutableMapping[str, Any],
    name: str,
    magic_line: int = 1,
    unsafe: bool = False,
) -> Definitions:
    """Checks a cell, and binds its functions and constants in the namespace."""
    try:
        cell = cells.read_cell(name, text, magic_line, track, namespace, unsafe)
        kernels = {function: Kernel(function) for function in cell.functions}
        compiled = []
        for function in cell.to_check:
            specialise.check(function, Dependencies())
            if not function.returns_value and kernels[function]._annotated_signature() is not None:
                compiled.append(kernels[function].compile())
    except KernelError as error:
        disable_functions(text, namespace, error)
        raise
    namespace.update(cell.constants)
    namespace.update({function.name: kernel for function, kernel in kernels.items()})
    checked = tuple(kernels[function] for function in cell.to_check)
    return Definitions(tuple(kernels.values()), tuple(compiled), cell.notes, checked)


def disable_functions(text: str, namespace: MutableMapping[str, Any], cause: KernelError) -> None:
    """Makes the functions of a failed cell refuse, so that nobody runs the old ones thinking that they are
    new."""
    for broken in cells.functions_in_failed_cell(text, cause):
        if broken.name not in namespace or isinstance(namespace[broken.name], Kernel):
            namespace[broken.name] = Kernel(broken)


def _decorate(track: Track, function: Callable[..., Any] | None, unsafe: bool) -> Any:
    caller = sys._getframe(2)
    enclosing = {} if caller.f_locals is caller.f_globals else dict(caller.f_locals)

    def decorate(python: Callable[..., Any]) -> Kernel:
        return Kernel(decorated.read_function(python, track, unsafe, enclosing))

    return decorate if function is None else decorate(function)


@overload
def tile(function: Callable[..., Any], /, *, unsafe: bool = False) -> Kernel: ...
@overload
def tile(*, unsafe: bool = False) -> Callable[[Callable[..., Any]], Kernel]: ...
def tile(function: Callable[..., Any] | None = None, /, *, unsafe: bool = False) -> Any:
    """Makes a kernel of a function that says what one tile does. It is checked when it is first used."""
    return _decorate("tile", function, unsafe)


@overload
def simt(function: Callable[..., Any], /, *, unsafe: bool = False) -> Kernel: ...
@overload
def simt(*, unsafe: bool = False) -> Callable[[Callable[..., Any]], Kernel]: ...
def simt(function: Callable[..., Any] | None = None, /, *, unsafe: bool = False) -> Any:
    """Makes a kernel of a function that says what one thread does. It is checked when it is first used."""
    return _decorate("simt", function, unsafe)
