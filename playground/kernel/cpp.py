"""The objects that C++ kernels and device functions become."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

from playground.diagnostics import KernelError, Label, LaunchError
from playground.frontend.core import specialise
from playground.frontend.core.functions import AnyFunction, HoldsFunction, Module
from playground.frontend.core.lookup import Dependencies
from playground.frontend.cpp.calls import DeviceFunction
from playground.frontend.cpp.functions import CppDefinition
from playground.frontend.python.functions import PythonFunction
from playground.ir.cpp import Twin
from playground.ir.signature import Signature
from playground.runtime import backend, geometry
from playground.runtime.arrays import is_tracing, require_unambiguous_dtype
from playground.runtime.binding import Arguments, by_name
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
        if is_tracing():
            return configured
        before, now = self._options, configured._options
        if (now.compiler, now.arch) != (before.compiler, before.arch):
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

    def _launch(self, args: Any, kwargs: Any, waits: bool) -> Any:
        return self._chosen(args, kwargs)._launch(args, kwargs, waits)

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
