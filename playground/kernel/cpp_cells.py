"""Makes the kernels, device functions and tensors of a C++ cell, and the notes that go under it."""

from __future__ import annotations

import builtins
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from playground.cuda import toolchain, user_code
from playground.diagnostics import CompileError, Span, listing
from playground.frontend.core.text import is_python, is_rust
from playground.frontend.cpp.calls import DeviceFunction
from playground.frontend.cpp.cells import CppCell, is_bound
from playground.frontend.cpp.functions import CppDefinition, python_name
from playground.frontend.cpp.mistakes import has_reached_a_limit, lacked_by, refusal, stray_errors
from playground.frontend.cpp.nodes import Definition, Variable
from playground.ir.cpp import Twin
from playground.ir.targets import HOPPER
from playground.runtime import backend
from playground.runtime.builds import built
from playground.runtime.compiled import Compiled
from playground.runtime.variables import tensor_of

from .cpp import CppFunction, CppKernel, OverloadedKernel


@dataclass(frozen=True)
class CppDefinitions:
    # The kernels, the device functions and the variables' tensors.
    names: dict[str, Any]
    notes: list[str]
    # The kernels whose parameters fix their code.
    complete: list[CppKernel]

    def compiled(self) -> tuple[Compiled, ...]:
        """A kernel that neither compiler can build does not stop the others."""
        found = []
        for kernel in self.complete:
            try:
                found.append(kernel.compile())
            except CompileError as error:
                if len(self.complete) == 1:
                    raise
                self.notes.append(f"{kernel.__name__} cannot run on a GPU: {error}")
        return tuple(found)


def define(name: str, text: str, magic_line: int, unsafe: bool) -> CppDefinitions:
    """Raises what is wrong with the C++."""
    cell = CppCell(name, text, magic_line, unsafe)
    if cell.depends_on_chip and (gpu := backend.select_gpu()):
        cell = cell.for_chip(gpu.target.capability)
    _require_device_code(cell)
    overloads: dict[str, list[Definition]] = defaultdict(list)
    for definition in cell.tree.definitions:
        # A header's overloads of `min` or `abs` must not take Python's away from the notebook.
        if definition.is_kernel or definition.at.file == cell.path or not hasattr(builtins, definition.name):
            overloads[python_name(definition.name)].append(definition)
    defined = CppDefinitions({}, _skipped(cell), [])
    for own, definitions in overloads.items():
        kernels = [CppDefinition(cell, each) for each in definitions if each.is_kernel]
        if not kernels:
            defined.names[own] = CppFunction(DeviceFunction(cell, definitions))
        elif len(kernels) == 1:
            defined.names[own] = CppKernel(kernels[0], Twin(own))
            _read(defined.names[own], defined)
        else:
            defined.names[own] = OverloadedKernel(kernels, Twin(own))
            for overload in defined.names[own]._overloads:
                _read(overload, defined)
    _bind_variables(cell, defined)
    return defined


def _bind_variables(cell: CppCell, defined: CppDefinitions) -> None:
    namesakes: dict[str, dict[str, Variable]] = defaultdict(dict)
    for variable in filter(is_bound, cell.tree.variables):
        namesakes[python_name(variable.name)][variable.key] = variable
    for name, found in namesakes.items():
        variable, *others = found.values()
        if others:
            defined.notes.append(f"{name} is not bound in the notebook, because several namespaces have one.")
            continue
        with suppress(CompileError):
            defined.names.setdefault(name, tensor_of(cell.variable(variable)))


def _require_device_code(cell: CppCell) -> None:
    """Clang's errors are the user's, unless they are about a known gap in our headers or NVRTC finds none."""
    tree, first_line = cell.tree, Span(cell.source, 1, 0, len(cell.source.line(1)))
    if not tree.definitions and (is_python(cell.code) or is_rust(cell.code)):
        raise CompileError(
            f"this looks like {'Python' if is_python(cell.code) else 'Rust'}, and not CUDA C++",
            first_line,
            hint="Start the cell with %%simt to say what one thread does, or with %%tile for one tile.",
        )
    # A header may hold functions that nothing uses, and that need more of the host's library than we have.
    own = [each for each in tree.definitions if each.is_kernel or each.at.file == cell.path]
    groups = [*stray_errors(cell), *(each.errors for each in own or tree.definitions)]
    errors = list(dict.fromkeys(error for group in groups if not lacked_by(cell, group) for error in group))
    if errors and not _nvrtc_accepts(cell):
        raise refusal(cell, sorted(errors, key=tree.errors.index))
    if not tree.definitions and not any(map(is_bound, tree.variables)):
        if lacked := lacked_by(cell, [error for group in groups for error in group]):
            raise CompileError(lacked.note, lacked.span, hint="Keep that out of the kernel's parameters.")
        raise CompileError(
            "this C++ defines no __device__ or __global__ function",
            first_line,
            hint="A function with neither mark is host code, which is not run.",
        )


def _nvrtc_accepts(cell: CppCell) -> bool:
    if has_reached_a_limit(cell) or not toolchain.has(toolchain.nvrtc):
        return False
    try:
        built(user_code.print_unit(cell.unit, "cpp", kernels=cell.unit.kernels), HOPPER, "the C++", None, {})
    except CompileError:
        return False
    return True


def _skipped(cell: CppCell) -> list[str]:
    own = [part for part in cell.tree.parts if part.at.file == cell.path]
    notes = [
        f"Skipped {part.name} at line {part.at.line}: clang does not know its parameters' types."
        for part in own
        if part.kind == "unread"
    ]
    host = [f"{part.name} at line {part.at.line}" for part in own if part.kind == "host function"]
    return [f"Skipped {listing(host)}: host code is not run.", *notes] if host else notes


def _read(kernel: CppKernel, defined: CppDefinitions) -> None:
    """Reads a kernel now, so that its cell says what is wrong with it, or what the reader lacks."""
    try:
        signature = kernel._annotated_signature()
    except CompileError as unlaunchable:
        defined.notes.append(f"{unlaunchable.message}.")
        return
    if signature is None:
        cause = lacked_by(kernel._function.cell, kernel._function.definition.errors)
    else:
        opaque = kernel._builds().program(signature).opaque
        cause = opaque.cause if opaque else None
        defined.complete.append(kernel)
    if cause:
        line = (
            f"line {cause.span.line}"
            if cause.span.source is kernel._function.cell.source
            else cause.span.place
        )
        defined.notes.append(
            f"{kernel.__name__} is left to NVRTC alone, because of {line}: {cause.note}. "
            "So it is not checked, and needs a GPU or a twin."
        )
