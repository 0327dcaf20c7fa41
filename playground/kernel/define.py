"""The ways to make kernels: from a cell, with a decorator, and from a string of C++."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, overload

from playground.diagnostics import CompileError, KernelError, a_or_an
from playground.frontend import cells
from playground.frontend.core import specialise
from playground.frontend.core.functions import AnyFunction, HoldsFunction
from playground.frontend.core.lookup import Dependencies
from playground.frontend.core.text import is_cpp
from playground.frontend.python import decorated
from playground.frontend.python.triton import TritonFunction
from playground.ir.program import Track
from playground.runtime.compiled import Compiled

from . import Kernel
from .triton import TritonKernel


@dataclass(frozen=True)
class Definitions:
    kernels: tuple[Kernel, ...]
    # Of the kernels whose annotations fix everything.
    compiled: tuple[Compiled, ...]
    notes: tuple[str, ...]
    # Those that were checked: in a cell that marks its kernels, the others may be host code.
    checked: tuple[Kernel, ...]
    # Of the device functions and the variables of C++.
    other_names: tuple[str, ...] = ()


def _kernel_of(function: AnyFunction) -> Kernel:
    return TritonKernel(function) if isinstance(function, TritonFunction) else Kernel(function)


def define_cell(
    text: str,
    track: Track,
    namespace: MutableMapping[str, Any],
    name: str,
    magic_line: int = 1,
    unsafe: bool = False,
    shows_code: bool = True,
) -> Definitions:
    """Checks a cell, and binds its functions and constants in the namespace."""
    if is_cpp(text) and track == "simt":
        return define_cpp_cell(text, namespace, name, magic_line, unsafe, shows_code)
    try:
        if is_cpp(text):
            raise CompileError(
                "this is CUDA C++, which says what one thread does", hint="Start the cell with %%simt."
            )
        cell = cells.read_cell(name, text, magic_line, track, namespace, unsafe)
        kernels = {function: _kernel_of(function) for function in cell.functions}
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


def define_cpp_cell(
    text: str,
    namespace: MutableMapping[str, Any],
    name: str,
    magic_line: int = 1,
    unsafe: bool = False,
    shows_code: bool = True,
) -> Definitions:
    # The C++ reader is imported only when a cell needs it.
    from . import cpp_cells

    try:
        defined = cpp_cells.define(name, text, magic_line, unsafe)
        compiled = defined.compiled() if shows_code else ()
    except KernelError as error:
        disable_functions(text, namespace, error)
        raise
    namespace.update(defined.names)
    kernels = tuple(each for each in defined.names.values() if isinstance(each, Kernel))
    others = tuple(name for name, each in defined.names.items() if not isinstance(each, Kernel))
    return Definitions(kernels, compiled, tuple(defined.notes), kernels, others)


def cpp(source: str, /, *, unsafe: bool = False) -> SimpleNamespace:
    """Reads CUDA C++. Its kernels, device functions and variables are the attributes of the result.

    saxpy = pg.cpp(Path("saxpy.cu").read_text()).saxpy
    """
    if not isinstance(source, str):
        raise CompileError(
            f"pg.cpp needs C++ in a string, but is given {a_or_an(type(source).__name__)}",
            hint="For a file, pass Path(name).read_text().",
        )
    names: dict[str, Any] = {}
    define_cpp_cell(textwrap.dedent(source), names, "C++", 0, unsafe, shows_code=False)
    return SimpleNamespace(**names)


def disable_functions(text: str, namespace: MutableMapping[str, Any], cause: KernelError) -> None:
    """Makes the functions of a failed cell refuse, so that nobody runs the old ones thinking that they are
    new."""
    for broken in cells.functions_in_failed_cell(text, cause):
        if broken.name not in namespace or isinstance(namespace[broken.name], HoldsFunction):
            namespace[broken.name] = Kernel(broken)


def _decorate(track: Track, function: Callable[..., Any] | None, unsafe: bool) -> Any:
    if isinstance(function, str):
        hint = "pg.cpp(source) reads C++. For Python or Rust, use a cell."
        raise CompileError(f"pg.{track} takes a function, but is given a string", hint=hint)
    caller = sys._getframe(2)
    enclosing = {} if caller.f_locals is caller.f_globals else dict(caller.f_locals)

    def decorate(python: Callable[..., Any]) -> Kernel:
        if isinstance(python, TritonKernel) and track == "tile":
            own = python._function
            return TritonKernel(replace(own, module=replace(own.module, unsafe=own.span)) if unsafe else own)
        return _kernel_of(decorated.read_function(python, track, unsafe, enclosing))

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
