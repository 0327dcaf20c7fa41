"""Sorts the items of a Rust cell into kernels, helpers, constants and host code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from playground.diagnostics import CompileError, KernelError, Source
from playground.frontend.core import specialise
from playground.frontend.core.functions import BrokenFunction, Cell, Module
from playground.frontend.core.lookup import MISSING, Dependencies

from . import syntax
from .dialect import dialect_of
from .functions import RustFunction, constant_of
from .parsing import parse
from .scopes import Crate, Definition, Scope

_MARKS_OF_TRACK = {"kernel": "simt", "entry": "tile"}
_CRATE_OF_TRACK = {"simt": "cuda-oxide", "tile": "cutile-rs"}


def _definitions(scope: Scope) -> Iterator[Definition]:
    for definition in scope.items.values():
        if isinstance(definition.node, syntax.ModuleItem):
            yield from _definitions(scope.crate.scopes[definition.node])
        else:
            yield definition


def _require_items(module: Module, nodes: tuple[syntax.Node, ...]) -> None:
    for node in nodes:
        if isinstance(node, syntax.ModuleItem):
            _require_items(module, node.items)
        elif not isinstance(node, syntax.Item | syntax.Macro | syntax.Tuple | syntax.Unsupported):
            raise CompileError(
                f"a %%{module.track} cell holds only functions, constants and types, and this is host code",
                node.span,
                hint="Launch the kernel from Python, in the next cell.",
            )


def _require_track(module: Module, functions: list[RustFunction]) -> None:
    """A file may hold both kinds of kernel, but a cell must hold one of its own kind."""
    marks = [mark for function in functions if (mark := function.node.attribute(*_MARKS_OF_TRACK))]
    tracks = [_MARKS_OF_TRACK[mark.path.name] for mark in marks]
    if tracks and module.track not in tracks:
        raise CompileError(
            f"this is a {_CRATE_OF_TRACK[tracks[0]]} kernel, but the cell is %%{module.track}",
            marks[0].span,
            hint=f"Start the cell with %%{tracks[0]}.",
        )


def _could_be_launched(function: RustFunction) -> bool:
    try:
        specialise.header_of(function, Dependencies())
    except CompileError:
        return False
    return function.node.attribute("device") is None


def _unsupported(kernels: list[RustFunction]) -> dict[RustFunction, CompileError]:
    """The kernels of a file that use something unknown or missing here, unless they are all that it has."""
    errors = {}
    for kernel in kernels if len(kernels) > 1 else ():
        try:
            specialise.check(kernel, Dependencies())
        except CompileError as error:
            if not error._is_unsupported:
                raise
            errors[kernel] = error
    return errors if len(errors) < len(kernels) else {}


def read_cell(name: str, text: str, magic_line: int, module_of: Callable[[Source], Module]) -> Cell:
    source, nodes = parse(name, text, magic_line)
    module = module_of(source)
    _require_items(module, nodes)
    dialect = dialect_of(module.track)
    definitions = list(_definitions(Scope(Crate(module, nodes), nodes)))
    notes = [
        f"Skipped {node.name} at line {node.span.line}: host code is not run."
        for node in nodes
        if isinstance(node, syntax.Function) and (node.name == "main" or node.is_async)
    ]
    found = [RustFunction(each) for each in definitions if isinstance(each.node, syntax.Function)]
    found = [function for function in found if not function.node.is_async]
    _require_track(module, found)
    marked = [function for function in found if dialect.is_kernel(function.node)]
    # Of two with one name, the notebook gets the kernel.
    functions = {function.name: function for function in (*found, *marked)}
    # Those of a module come last, since they are the kernels' own.
    constants = {
        each.node.name: value
        for each in sorted(definitions, key=lambda each: each.scope.parent is not None)
        if each.node.name != "_" and (value := constant_of(each)) is not MISSING
    }
    has_host_code = bool(notes)
    unmarked = [] if marked or has_host_code else list(functions.values())
    helpers = [function for function in unmarked if not _could_be_launched(function)]
    for helper in helpers:
        specialise.check(helper, Dependencies())
    to_check = marked[:] or [function for function in unmarked if function not in helpers]
    for kernel, error in _unsupported(marked).items():
        to_check.remove(kernel)
        note = f"{kernel.name} cannot be launched. At line {error.line}, {error.message}. {error.hint}"
        notes.append(note.rstrip())
    return Cell(
        tuple(functions.values()),
        tuple(each for each in to_check if each in functions.values()),
        constants,
        tuple(notes),
    )


def functions_in_failed_cell(text: str, cause: KernelError) -> list[BrokenFunction]:
    found = re.findall(r"(?m)^[^/\n]*?\bfn\s+(\w+)([^{;]*)", text)
    return [BrokenFunction(name, cause, "->" in rest) for name, rest in found if name != "main"]
