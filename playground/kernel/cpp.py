"""CUDA C++ in a notebook: its kernels, its device functions, and the tensors that hold its variables."""

from __future__ import annotations

import ast
import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from playground.cuda import toolchain, user_code
from playground.diagnostics import CompileError, KernelError, Label, LaunchError, Span, listing
from playground.frontend.core import specialise
from playground.frontend.core.functions import AnyFunction, HoldsFunction, Module
from playground.frontend.core.lookup import Dependencies
from playground.frontend.core.text import is_python, is_rust
from playground.frontend.cpp.calls import DeviceFunction
from playground.frontend.cpp.cells import CppCell, is_bound
from playground.frontend.cpp.functions import CppDefinition, python_name
from playground.frontend.cpp.nodes import Definition
from playground.frontend.python.functions import PythonFunction
from playground.ir.cpp import Twin
from playground.ir.signature import Signature
from playground.ir.targets import HOPPER
from playground.runtime import backend, geometry
from playground.runtime.arrays import require_unambiguous_dtype
from playground.runtime.binding import Arguments, by_name, tensor_of
from playground.runtime.builds import built
from playground.runtime.compiled import Compiled
from playground.runtime.planner import Latest, sketched_call

from . import Kernel, cpp_arguments
from .cpp_builds import CppBuilds

_F = TypeVar("_F", bound=Callable[..., Any])


class _HasTwin:
    _twin: Twin

    def twin(self, function: _F, /) -> _F:
        """A decorator for a plain Python function that the simulator runs in place of the C++, which is then
        left to NVRTC alone."""
        if isinstance(function, Kernel | _HasTwin) or not callable(function):
            raise LaunchError(
                f"the twin of {self._twin.name} must be a plain Python function, but is {function!r}"
            )
        self._twin.function, self._twin.is_given = function, True
        # A twin that is defined under the C++ function's own name must not take that name away.
        return self if getattr(function, "__name__", "") == self._twin.name else function  # type: ignore[return-value]


class CppFunction(_HasTwin, HoldsFunction):
    """A C++ `__device__` function. Kernels call it on numbers, or on each element of a tile."""

    _function: DeviceFunction

    def __init__(self, function: DeviceFunction) -> None:
        self.__name__, self._twin, self._function = function.name, function.twin, function

    def __repr__(self) -> str:
        declarations = (f"{each.name}({each.parameter_text})" for each in self._function.overloads)
        return f"<C++ device function {', '.join(declarations)}>"

    def __call__(self, /, *_: Any, **__: Any) -> None:
        raise LaunchError(
            f"{self.__name__} is a __device__ function, and cannot be launched",
            self._function.span,
            hint="Call it from a kernel.",
        )


class CppKernel(_HasTwin, Kernel):
    """A C++ `__global__` function, launched as `k[grid, block](...)`."""

    _function: CppDefinition

    def __init__(self, function: CppDefinition, twin: Twin) -> None:
        super().__init__(function)
        self._twin, self.__doc__ = twin, CppKernel.__doc__

    def __repr__(self) -> str:
        return f"<C++ kernel {self.__name__}({self._function.parameter_text})>"

    def contract(
        self, *, block: Any = None, domain: int | None = None, requires: str | Sequence[str] = ()
    ) -> Self:
        """The same kernel, with every launch checked as `@contract` has a Python kernel's checked."""
        facts = tuple(map(str, requires if isinstance(requires, tuple | list) else [requires]))
        shape = geometry.from_subscript((1, block), "simt").block
        rank = None if domain is None else geometry.whole_number("domain", domain, 1)
        function = copy.copy(self._function)
        stand_in = _in_python(function, f"@contract(block={shape}, domain={rank}, requires={facts!r})")
        function.contract = specialise.header_of(stand_in, Dependencies()).contract
        return self._with_function(function)

    def options(self, **options: Any) -> Kernel:
        configured = super().options(**options)
        if (configured._options.compiler, configured._options.arch) != (
            self._options.compiler,
            self._options.arch,
        ):
            configured._latest = Latest()
        return configured

    options.__doc__ = Kernel.options.__doc__

    def compile(self, /, *args: Any, arch: str | None = None, **kwargs: Any) -> Compiled:
        kernel = self.options(arch=arch) if arch and self._function.cell.depends_on_chip else self
        return Kernel.compile(kernel, *args, arch=arch, **kwargs)

    compile.__doc__ = Kernel.compile.__doc__

    def _builds(self) -> CppBuilds:
        builds, cell = self._latest.builds, self._function.cell
        skips_the_reader = self._twin.is_given or self._options.compiler == "nvrtc"
        capability = (
            self._target(backend.select_gpu()).capability if cell.depends_on_chip else cell.capability
        )
        if not isinstance(builds, CppBuilds) or (
            builds.skips_the_reader,
            builds.function.cell.capability,
        ) != (skips_the_reader, capability):
            function = self._function.within(cell.for_chip(capability))
            builds = self._latest.builds = CppBuilds(function, self._twin, skips_the_reader)
        return builds

    def _annotated_signature(self) -> Signature | None:
        return None if self._function.is_template else super()._annotated_signature()

    def _by_name(self, args: Any, kwargs: Any) -> dict[str, Any]:
        builds = self._builds()
        return by_name(builds.call_header, builds.call_signature, args, kwargs)

    def _bound(self, args: Any, kwargs: Any) -> tuple[CppBuilds, Arguments]:
        builds, given = self._builds(), self._by_name(args, kwargs)
        for argument in given.values():
            require_unambiguous_dtype(argument)
        given = {name: each.default for name, each in builds.call_signature.parameters.items()} | given
        if builds.function.is_template:
            builds = builds.instance(cpp_arguments.template_arguments(builds.function, given))
            given = dict(zip(builds.function.parameters, given.values(), strict=False))
        return builds, cpp_arguments.bind(builds.function, builds.header, given)


class OverloadedKernel(CppKernel):
    """Several `__global__` functions with one name. Each launch takes the one that its arguments suit."""

    def __init__(self, overloads: Sequence[CppDefinition], twin: Twin) -> None:
        super().__init__(overloads[0], twin)
        # As in C++, a plain function beats a template.
        self._overloads = sorted(
            (CppKernel(each, twin) for each in overloads), key=lambda k: k._function.is_template
        )
        self._configured: dict[object, Kernel] = {}

    def __repr__(self) -> str:
        return " or ".join(map(repr, self._overloads))

    def contract(self, **clauses: Any) -> Self:
        configured = copy.copy(self)
        configured._overloads, configured._configured = (
            [each.contract(**clauses) for each in self._overloads],
            {},
        )
        return configured

    def _with_function(self, function: AnyFunction) -> Self:
        assert isinstance(function, CppDefinition)
        configured = super()._with_function(function)
        configured._overloads = [
            each._with_function(each._function.within(function.cell)) for each in self._overloads
        ]
        configured._configured = {}
        return configured

    def _chosen(self, args: Any, kwargs: Any) -> Any:
        costs, refusals = {}, []
        for overload in self._overloads:
            try:
                _, arguments = overload._bound(*sketched_call(args, kwargs))
                costs[overload] = cpp_arguments.conversions(arguments, overload._by_name(args, kwargs))
            except KernelError as refusal:
                refusals.append(Label(overload._function.span, refusal.message))
        if not costs:
            raise LaunchError(f"none of the kernels called {self.__name__} takes these arguments", *refusals)
        key = min(costs, key=costs.__getitem__), self._options, self._request
        if key not in self._configured:
            self._configured[key] = key[0].options(**vars(self._options))._asking(self._request)
        return self._configured[key]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._chosen(args, kwargs)(*args, **kwargs)

    def compile(self, /, *args: Any, arch: str | None = None, **kwargs: Any) -> Any:
        return self._chosen(args, kwargs).compile(*args, arch=arch, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._chosen(args, kwargs).trace(*args, **kwargs)

    def lazy(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._chosen(args, kwargs).lazy(*args, **kwargs)

    def _plan(self, args: Any, kwargs: Any) -> Any:
        return self._chosen(args, kwargs)._plan(args, kwargs)

    def _checked_plan(self, args: Any, kwargs: Any) -> Any:
        return self._chosen(args, kwargs)._checked_plan(args, kwargs)


def _in_python(function: CppDefinition, decorator: str) -> AnyFunction:
    """A Python kernel with the same parameters and no body."""
    names = ", ".join(dict.fromkeys((*function.parameters, *function.generics)))
    (node,) = ast.parse(f"{decorator}\ndef {function.name}({names}): pass").body
    assert isinstance(node, ast.FunctionDef)
    at = function.span
    for part in ast.walk(node):
        vars(part).update(lineno=at.line, end_lineno=at.line, col_offset=at.start, end_col_offset=at.end)
    return PythonFunction(node, Module(at.source, "simt", {}))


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
    for variable in filter(is_bound, cell.tree.variables):
        with suppress(CompileError):
            defined.names.setdefault(python_name(variable.name), tensor_of(cell.variable(variable)))
    return defined


def _require_device_code(cell: CppCell) -> None:
    """Clang's errors are the user's, unless they are about a known gap in our headers or NVRTC finds none."""
    tree, first_line = cell.tree, Span(cell.source, 1, 0, len(cell.source.line(1)))
    if not tree.definitions and (is_python(cell.code) or is_rust(cell.code)):
        raise CompileError(
            f"this looks like {'Python' if is_python(cell.code) else 'Rust'}, and not CUDA C++",
            first_line,
            hint="Start the cell with %%simt to say what one thread does, or with %%tile for one tile.",
        )
    groups = [*cell.stray_errors(), *(each.errors for each in tree.definitions)]
    errors = list(dict.fromkeys(error for group in groups if not cell.lacked_by(group) for error in group))
    if errors and not _nvrtc_accepts(cell):
        raise cell.refusal(sorted(errors, key=tree.errors.index))
    if not tree.definitions and not any(map(is_bound, tree.variables)):
        if lacked := cell.lacked_by(error for group in groups for error in group):
            raise CompileError(lacked.note, lacked.span, hint="Keep that out of the kernel's parameters.")
        raise CompileError(
            "this C++ defines no __device__ or __global__ function",
            first_line,
            hint="A function with neither mark is host code, which is not run.",
        )


def _nvrtc_accepts(cell: CppCell) -> bool:
    if cell.has_reached_a_limit or not toolchain.has(toolchain.nvrtc):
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
        cause = kernel._function.cell.lacked_by(kernel._function.definition.errors)
    else:
        opaque = kernel._builds().program(signature).opaque
        cause = opaque and opaque.cause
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
