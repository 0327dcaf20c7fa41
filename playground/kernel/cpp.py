"""CUDA C++ in a notebook: device functions that kernels call, and kernels that get the launcher's checks."""

from __future__ import annotations

import ast
import copy
import textwrap
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any, TypeVar

from playground.cuda import toolchain, user_code
from playground.diagnostics import CompileError, KernelError, Label, LaunchError, Span, a_or_an
from playground.frontend.core.functions import BrokenFunction, Module
from playground.frontend.core.lookup import HoldsBuiltin
from playground.frontend.core.text import hint_for_paste, is_python, is_rust
from playground.frontend.cpp.calls import builtin_for
from playground.frontend.cpp.outline import CppDefinition, CppParameter, Outline, read_outline
from playground.frontend.python.functions import PythonFunction
from playground.ir.cpp import Twin, Unit
from playground.ir.signature import ArrayAnnotation, ArrayFacts, Parameter, ScalarFacts, Signature
from playground.ir.targets import HOPPER
from playground.ir.types import DType, u8
from playground.runtime import backend, geometry
from playground.runtime.arrays import ArrayArgument, is_row_major
from playground.runtime.binding import Arguments, bind
from playground.runtime.builds import Builds, built
from playground.runtime.compiled import Compiled
from playground.runtime.gpu import Gpu
from playground.runtime.plan import Plan

from . import Kernel
from .cpp_builds import CppBuild, CppBuilds

_F = TypeVar("_F", bound=Callable[..., Any])


class _HasTwin:
    _twin: Twin

    def twin(self, function: _F, /) -> _F:
        """A decorator for the plain Python function that the simulator runs in place of the C++."""
        if isinstance(function, Kernel | _HasTwin) or not callable(function):
            raise LaunchError(
                f"the twin of {self._twin.name} must be a plain Python function, but is {function!r}"
            )
        self._twin.function = function
        # A twin that is defined under the C++ function's own name must not take that name away.
        return self if getattr(function, "__name__", "") == self._twin.name else function  # type: ignore[return-value]


def _declaration(definition: CppDefinition) -> str:
    return f"{definition.name}({', '.join(f'{p.type} {p.name}' for p in definition.parameters)})"


class CppFunction(_HasTwin, HoldsBuiltin):
    """A C++ `__device__` function. Kernels call it on numbers, or on each element of a tile."""

    def __init__(self, name: str, unit: Unit, overloads: Sequence[CppDefinition]) -> None:
        self.__name__, self._twin, self._overloads = name, Twin(name), overloads
        self._builtin = builtin_for(unit, overloads, self._twin)

    def __repr__(self) -> str:
        return f"<C++ device function {', '.join(f'{d.result} {_declaration(d)}' for d in self._overloads)}>"

    def __call__(self, /, *_: Any, **__: Any) -> None:
        raise LaunchError(
            f"{self.__name__} is a __device__ function, and cannot be launched",
            self._overloads[0].span,
            hint="Call it from a kernel.",
        )


class CppKernel(_HasTwin, Kernel):
    """A C++ `__global__` function. Its arguments and its geometry are checked, and its code is not."""

    def __init__(self, name: str, unit: Unit, overloads: Sequence[CppDefinition]) -> None:
        self._unit, self._overloads, self._twin = unit, overloads, Twin(name)
        super().__init__(self._stand_in(""))
        self.__doc__ = CppKernel.__doc__

    def _stand_in(self, decorator: str) -> PythonFunction:
        """The `def` line that a Python kernel in its place would have."""
        definition = self._overloads[0]
        names = ", ".join(dict.fromkeys(p.name for p in (*definition.parameters, *definition.template)))
        (node,) = ast.parse(f"{decorator}\ndef {self._twin.name}({names}): pass").body
        assert isinstance(node, ast.FunctionDef)
        at = definition.span
        for part in ast.walk(node):
            vars(part).update(lineno=at.line, end_lineno=at.line, col_offset=at.start, end_col_offset=at.end)
        return PythonFunction(node, Module(self._unit.source, "simt", {}))

    def __repr__(self) -> str:
        return f"<C++ kernel {_declaration(self._overloads[0])}>"

    def contract(
        self, *, block: Any = None, domain: int | None = None, requires: str | Sequence[str] = ()
    ) -> CppKernel:
        """The same kernel, with every launch checked as `@contract` has a Python kernel's checked."""
        facts = tuple(map(str, requires if isinstance(requires, tuple | list) else [requires]))
        shape = geometry.from_subscript((1, block), "simt").block
        rank = None if domain is None else geometry.whole_number("domain", domain, 1)
        configured = copy.copy(self)
        configured._function = self._stand_in(f"@contract(block={shape}, domain={rank}, requires={facts!r})")
        configured._latest = replace(self._latest, builds=None)
        configured._builds()
        return configured

    def _builds(self) -> CppBuilds:
        if not isinstance(builds := self._latest.builds, CppBuilds):
            if len(self._overloads) > 1:
                raise CompileError(
                    f"several kernels are called {self.__name__}",
                    *(each.span for each in self._overloads),
                    hint="Give each a name of its own, or make them one template.",
                )
            builds = CppBuilds(self._launchable(), self._unit, self._overloads[0], self._twin)
            self._latest.builds = builds
        return builds

    def _annotated_signature(self) -> Signature | None:
        """Only a template's code depends on the arguments."""
        builds = self._builds()
        if builds.definition.template:
            return None
        return Signature(
            tuple(
                ArrayFacts(p.type.dtype or u8, (True,), True)
                if p.type.pointers
                else ScalarFacts(p.type.dtype or u8)
                for p in builds.definition.parameters
            )
        )

    def _bind(self, builds: Builds, args: Any, kwargs: Any) -> Arguments:
        assert isinstance(builds, CppBuilds)
        arguments, declared = super()._bind(builds, args, kwargs), builds.definition.parameters
        if builds.definition.template:
            types = builds.template_arguments(Signature(tuple(arguments.facts.values())))
            dtypes = {parameter.name: types.get(parameter.type.name) for parameter in declared}
            typed = tuple(_with_dtype(p, dtypes.get(p.name)) for p in builds.header.parameters)
            arguments = bind(
                replace(builds.header, parameters=typed), builds.call_signature, "simt", args, kwargs
            )
        for parameter in declared:
            if parameter.type.pointers:
                _require_plain_memory(parameter, arguments.arrays.get(parameter.name))
        return arguments

    def _plan(self, args: Any, kwargs: Any) -> tuple[Plan, Gpu | None]:
        plan, gpu = super()._plan(args, kwargs)
        build, threads = plan.build, plan.geometry.block_threads
        assert isinstance(build, CppBuild)
        if toolchain.has(toolchain.nvrtc) and threads > (most := build.most_threads or threads):
            raise LaunchError(
                f"{self.__name__} allows blocks of {most} threads, but this one has {threads}",
                build.definition.span,
                hint="Use smaller blocks, or raise its __launch_bounds__.",
            )
        return plan, gpu


def _with_dtype(parameter: Parameter, dtype: object) -> Parameter:
    if not isinstance(dtype, DType):
        return parameter
    old = parameter.annotation
    return replace(
        parameter, annotation=replace(old, dtype=dtype) if isinstance(old, ArrayAnnotation) else dtype
    )


def _require_plain_memory(parameter: CppParameter, array: ArrayArgument | None) -> None:
    """A pointer carries no strides."""
    assert array is not None
    name, shape, declared = parameter.name, array.shape, Label(parameter.span, "declared here")
    if not is_row_major(shape, array.strides, 1):
        raise LaunchError(
            f"{name} is a pointer, but its array is not contiguous in row-major order",
            declared,
            hint=f"It has shape {shape} and strides {array.strides}. Pass np.ascontiguousarray({name}), "
            f"or {name}.contiguous() for PyTorch.",
        )
    width = parameter.type.width
    alignment = min(16, array.dtype.itemsize * (1 if width == 3 else width))
    if array.span % width or array.device_address % alignment:
        raise LaunchError(
            f"{name} is {parameter.type}, but its array is not made of whole {parameter.type.name}s",
            declared,
            hint=f"It needs a multiple of {width} elements, aligned to {alignment} bytes.",
        )


def _functions(outline: Outline) -> dict[str, CppKernel | CppFunction]:
    """Raises what NVRTC finds wrong, before anything is defined."""
    unit = outline.unit
    typed = "\n".join(unit.source.lines)
    first_line = Span(unit.source, 1, 0, len(unit.source.line(1)))
    if not outline.definitions and (is_python(typed) or is_rust(typed)):
        raise CompileError(
            f"this looks like {'Python' if is_python(typed) else 'Rust'}, and not CUDA C++",
            first_line,
            hint="Start the cell with %%simt to say what one thread does, or with %%tile for one tile.",
        )
    if toolchain.has(toolchain.nvrtc):
        gpu = backend.select_gpu()
        text = user_code.print_unit(unit, "cpp", kernels=unit.kernels)
        try:
            built(text, HOPPER if gpu is None else gpu.target, "the C++", None, {"cpp": unit.source})
        except CompileError as error:
            if error.line and "unrecognized token" in error.message:
                error.hint = hint_for_paste(unit.source.line(error.line)) or error.hint
            raise
    if not outline.definitions:
        raise CompileError(
            "this C++ defines no __device__ or __global__ function",
            first_line,
            hint="A function with neither mark is host code, which is not run.",
        )
    return {
        name: (CppKernel if overloads[0].is_kernel else CppFunction)(name, unit, overloads)
        for name, overloads in outline.definitions.items()
    }


def cpp(source: str, /) -> SimpleNamespace:
    """Reads CUDA C++. Each `__device__` and `__global__` function is an attribute of the result.

    saxpy = pg.cpp(Path("saxpy.cu").read_text()).saxpy
    """
    if not isinstance(source, str):
        raise CompileError(
            f"pg.cpp needs C++ in a string, but is given {a_or_an(type(source).__name__)}",
            hint="For a file, pass Path(name).read_text().",
        )
    return SimpleNamespace(**_functions(read_outline("C++", textwrap.dedent(source))))


def define_cpp_cell(
    text: str, namespace: MutableMapping[str, Any], name: str, magic_line: int = 1
) -> tuple[list[str], list[str], list[Compiled]]:
    """Binds a cell's functions in the namespace. Gives their names, notes, and the kernels' code."""
    outline = read_outline(name, text, magic_line)
    try:
        functions = _functions(outline)
    except KernelError as error:
        for broken, overloads in outline.definitions.items():
            if broken not in namespace or isinstance(namespace[broken], Kernel | CppFunction):
                namespace[broken] = Kernel(BrokenFunction(broken, error, not overloads[0].is_kernel))
        raise
    namespace.update(functions)
    kernels = [each for each in functions.values() if isinstance(each, CppKernel)]
    compiled, notes = [], list(outline.notes)
    for kernel in kernels:
        try:
            compiled += [kernel.compile()] if kernel._annotated_signature() is not None else []
        except CompileError as error:
            notes.append(f"{error.message}.")
    return list(functions), notes, compiled
