"""The object that a Triton kernel becomes.

    k[grid](x, y, n, BLOCK=1024, num_warps=4)

A call first goes through the kernel's heuristics and autotuning, and the grid's function. What is left is an
ordinary launch of an ordinary kernel, with a grid, options, and arguments that are arrays and numbers.
"""

from __future__ import annotations

import copy
import inspect
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from playground.diagnostics import CompileError, LaunchError
from playground.frontend.core.functions import AnyFunction
from playground.frontend.core.lookup import MISSING, host_dtype
from playground.frontend.python.decorated import seen_of_triton
from playground.frontend.python.triton import Bundle, TritonFunction
from playground.frontend.python.triton_api import Autotune, Heuristics, Jit
from playground.ir.signature import NO_DEFAULT, ConstAnnotation
from playground.lazy.op import Op
from playground.runtime import geometry
from playground.runtime.arrays import is_array, is_tracing
from playground.runtime.builds import Builds
from playground.runtime.planner import Latest
from playground.runtime.warm import keep

from . import Kernel, triton_tuning
from .dynamo import traced
from .triton_tuning import Named

# What a launch may give besides the kernel's arguments. All but the first two change nothing here.
_OPTIONS = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion", "enable_reflect_ftz", "debug"),
    *("sanitize_overflow", "launch_cooperative_grid", "launch_pdl", "extern_libs", "ptx_options"),
)
_MOST_STAGES = 16
_HINT_KINDS = (int, type(None))
_NO_HINTS = (None, None, ())

# The kinds of argument that are passed on as they are. Arrays add theirs.
_plain_kinds: set[type] = {bool, int, float, str, type(None)}


@dataclass(frozen=True)
class _Trial:
    """Stands in for `@triton.autotune` while its configurations are tried."""

    arguments: Named
    configs: list[Any]
    default: Any

    def completed(self, values: Named) -> Named:
        config = next((each for each in self.configs if each.all_kwargs() == values), self.default)
        return _configured(config, self.arguments)


def _configured(config: Any, named: Named) -> Named:
    triton_tuning.require_no_conflict(config, named)
    named = {**named, **config.all_kwargs()}
    if config.pre_hook:
        config.pre_hook(named)
    return named


class _TritonBuilds(Builds):
    @cached_property
    def call_signature(self) -> inspect.Signature:
        """With the launch's options, and with a default for whatever the decorators supply."""
        assert isinstance(self.function, TritonFunction)
        own, supplied = super().call_signature.parameters, set[str]()
        for decorator in self.function.decorators:
            supplied.update(decorator.values if isinstance(decorator, Heuristics) else ())
            supplied.update(*(config.kwargs for config in getattr(decorator, "configs", ())))
        first = next((at for at, name in enumerate(own) if name in supplied), len(own))
        parameters = [
            each.replace(default=None) if at >= first and each.default is each.empty else each
            for at, each in enumerate(own.values())
        ]
        keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None)
        return inspect.Signature(parameters + [keyword(name) for name in _OPTIONS if name not in own])


class _HintedKernel(Kernel):
    """`num_warps` and `num_stages` are hints, so a kernel that cannot be built with them is built without."""

    _without_hints: Kernel

    def _plan(self, args: Any, kwargs: Any) -> Any:
        return self._by_hints_or_not(partial(super()._plan, args, kwargs))

    def compile(self, /, *args: Any, arch: str | None = None, **kwargs: Any) -> Any:
        return self._by_hints_or_not(partial(super().compile, *args, arch=arch, **kwargs))

    def _by_hints_or_not(self, attempt: Callable[[], Any]) -> Any:
        hinted = self._options
        try:
            return attempt()
        except CompileError:
            if hinted == self._without_hints._options:
                raise
        self._options = self._without_hints._options
        try:
            return attempt()
        except CompileError:
            self._options = hinted
            raise


class TritonKernel(Kernel):
    """A function that is marked `@triton.jit`, launched as `k[grid](...)`. The grid is a tuple, or a function
    that is given the arguments by name."""

    _function: TritonFunction

    def __init__(self, function: TritonFunction) -> None:
        super().__init__(function)
        self._grid: Any = None
        self._decorators: tuple[Any, ...] = tuple(
            each for each in function.decorators if not isinstance(each, Jit)
        )
        arguments = function.node.args
        self._names = [each.arg for each in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
        self._not_parameters = frozenset(_OPTIONS).difference(self._names)
        self._takes_calls_as_given = not self._decorators and len(self._not_parameters) == len(_OPTIONS)
        # The ordinary kernel for each pair of hints and form of arguments, with each grid and with none.
        self._kernels: dict[Hashable, Kernel] = {}
        self._unbundled: dict[Hashable, tuple[TritonFunction, Latest]] = {}

    def __copy__(self) -> Self:
        copied = super().__copy__()
        copied._kernels = {}
        return copied

    def __repr__(self) -> str:
        return super().__repr__().replace("<tile", "<Triton", 1)

    def __getitem__(self, grid: Any) -> Self:
        """It is called at every launch, so the copy shares all that this kernel has learnt."""
        if is_tracing():
            return traced(self)[grid]  # type: ignore[no-any-return]
        if (is_plain := geometry.is_plain_subscript(grid)) and (known := self._subscripted.get(grid)):
            return known  # type: ignore[return-value]
        configured = object.__new__(type(self))
        # A graph finds the copy by the name of its original, which must therefore stay alive.
        configured.__dict__ = {**self.__dict__, "_original": self}
        if callable(grid):
            configured._grid = grid
        else:
            configured._grid, configured._request = None, _request_for(grid)
        if is_plain:
            keep(self._subscripted, grid, configured)
        return configured

    @property
    def best_config(self) -> Any:
        """The configuration that `@triton.autotune` gave the latest launch."""
        return self._of_autotune("best_config")

    @property
    def configs(self) -> Any:
        """Those that `@triton.autotune` chooses among."""
        return self._of_autotune("configs")

    @property
    def cache(self) -> Any:
        """The configuration that `@triton.autotune` chose for each key. Clear it to search again."""
        return self._of_autotune("cache")

    @property
    def fn(self) -> Self:
        """The kernel without its outermost `@triton.autotune` or `@triton.heuristics`."""
        if not self._decorators:
            raise AttributeError(f"{self.__name__} has no autotune or heuristics, so it has no fn")
        inner = copy.copy(self)
        inner._decorators, inner._kernels = self._decorators[1:], self._kernels
        return inner

    def _of_autotune(self, name: str) -> Any:
        return next((getattr(each, name) for each in self._decorators if isinstance(each, Autotune)), None)

    # The verbs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._traced()(*args, **kwargs) if is_tracing() else self._launch(args, kwargs, True)

    def launch(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._traced().launch(*args, **kwargs) if is_tracing() else self._launch(args, kwargs, False)

    def check(self, /, *args: Any, **kwargs: Any) -> Any:
        kernel, args, kwargs = self._resolved(args, kwargs)
        return kernel.check(*args, **kwargs)

    def compile(self, /, *args: Any, arch: str | None = None, **kwargs: Any) -> Any:
        kernel, args, kwargs = self._resolved(args, kwargs)
        return kernel.compile(*args, arch=arch, **kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Any:
        kernel, args, kwargs = self._resolved(args, kwargs)
        return kernel.trace(*args, **kwargs)

    def lazy(self, /, *args: Any, **kwargs: Any) -> Any:
        """The grid's function and the decorators see what an op will yield."""
        ops = {name: each for name, each in self._named(args, kwargs).items() if isinstance(each, Op)}
        named = self._named(args, kwargs) | {name: op._step.value for name, op in ops.items()}
        kernel, _, named = self._resolved((), named)
        return kernel.lazy(**named | ops)

    for verb in (__call__, launch, check, compile, trace):
        verb.__doc__ = getattr(Kernel, verb.__name__).__doc__
    del verb

    def _plan(self, args: Any, kwargs: Any) -> Any:
        kernel, args, kwargs = self._resolved(args, kwargs)
        return kernel._plan(args, kwargs)

    def _checked_plan(self, args: Any, kwargs: Any) -> Any:
        kernel, args, kwargs = self._resolved(args, kwargs)
        return kernel._checked_plan(args, kwargs)

    def time(self, /, *args: Any, **kwargs: Any) -> Any:
        """Times the kernel on copies of its outputs, in the configuration that autotune finds quickest."""
        kernel, args, kwargs = self._resolved(args, kwargs, may_search=True, may_reset=False)
        return kernel.time(*args, **kwargs)

    # Internal

    def _launch(self, args: Any, kwargs: Any, waits: bool) -> Any:
        # A call that matches a warm launch of this one has no hints, and nothing to take apart.
        kernel = self._kernels.get(_NO_HINTS) if self._takes_calls_as_given and self._grid is None else None
        if (
            kernel
            and "num_warps" not in kwargs
            and (result := kernel._warm.launch(kernel, self._request, args, kwargs, waits))
        ):
            return result
        kernel, request, args, kwargs = self._ordinary_call(args, kwargs, True, True)
        result = kernel._warm.launch(kernel, request, args, kwargs, waits)
        return result or self._with_grid(kernel, request)._launch(args, kwargs, waits)

    def _traced(self) -> Any:
        return traced(self)[self._grid or self._request.grid]

    def _grids(self, grid: Callable[[Named], Any], args: Any, kwargs: Named) -> list[Any]:
        """For `torch.compile`, which cannot keep the grid's function: each configuration with its grid."""
        found: list[tuple[Named, Named]] = [({}, {**dict(zip(self._names, args, strict=False)), **kwargs})]
        for decorator in self._decorators:
            if isinstance(decorator, Heuristics):
                for name, heuristic in decorator.values.items():
                    found = [(values, {**named, name: heuristic(named)}) for values, named in found]
            else:
                found = [
                    ({**values, **config.kwargs}, {**named, **config.kwargs})
                    for values, named in found
                    for config in decorator.configs
                ]
        return [(tuple(values.items()), grid({**self._defaults, **named})) for values, named in found]

    def _builds(self) -> Builds:
        builds = self._latest.builds
        if builds is None or builds.dependencies.changed():
            builds = self._latest.builds = _TritonBuilds(self._launchable())
        return builds

    def _annotated_signature(self) -> None:
        return None

    def _with_function(self, function: AnyFunction) -> Self:
        configured = super()._with_function(function)
        configured._unbundled = {}
        return configured

    def _named(self, args: Any, kwargs: Named) -> Named:
        named = dict(zip(self._names, args, strict=False), **kwargs)
        if len(named) < len(args) + len(kwargs):
            self._by_name(args, kwargs)
        return named

    def _resolved(
        self, args: Any, kwargs: Named, may_search: bool = False, may_reset: bool = True
    ) -> tuple[Kernel, Any, Named]:
        """The ordinary launch that a call comes to."""
        kernel, request, args, kwargs = self._ordinary_call(args, kwargs, may_search, may_reset)
        return self._with_grid(kernel, request), args, kwargs

    def _with_grid(self, kernel: Kernel, request: geometry.LaunchRequest) -> Kernel:
        if (configured := self._kernels.get((kernel, request))) is None:
            keep(self._kernels, (kernel, request), configured := kernel._asking(request))
        return configured

    def _ordinary_call(
        self, args: Any, kwargs: Named, may_search: bool, may_reset: bool
    ) -> tuple[Kernel, geometry.LaunchRequest, Any, Named]:
        request, forms = self._request, ()
        try:
            if self._decorators:
                args, kwargs = (), self._decorated(self._named(args, kwargs), may_search, may_reset)
            if self._grid is not None:
                request = _request_for(self._grid(self._defaults | self._named(args, kwargs)))
        except KeyError as error:
            if not (missing := [name for name in error.args if name in self._names]):
                raise LaunchError(
                    f"the grid's function or a decorator of {self.__name__} raised KeyError: {error}",
                    hint=f"It is given the kernel's arguments by name: {', '.join(self._names)}.",
                ) from error
            raise LaunchError(
                f"{self.__name__}(): the argument {missing[0]} is missing",
                hint=f"Add {missing[0]}=... to the call.",
            ) from error
        warps, stages = kwargs.get("num_warps"), kwargs.get("num_stages")
        if "num_warps" in self._names or "num_stages" in self._names:
            warps, stages = map(self._named(args, kwargs).get, ("num_warps", "num_stages"))
        if not self._not_parameters.isdisjoint(kwargs):
            kwargs = {name: each for name, each in kwargs.items() if name not in self._not_parameters}
        if not (
            _plain_kinds.issuperset(map(type, args)) and _plain_kinds.issuperset(map(type, kwargs.values()))
        ):
            args, (kwargs, forms) = (), self._taken_apart(self._named(args, kwargs))
        if not (type(warps) in _HINT_KINDS and type(stages) in _HINT_KINDS):
            warps, stages = (
                n and geometry.whole_number("num_warps or num_stages", n, 0) for n in (warps, stages)
            )
        key = warps, stages, forms
        if (kernel := self._kernels.get(key)) is None:
            keep(self._kernels, key, kernel := self._ordinary(warps, stages, forms))
        return kernel, request, args, kwargs

    @property
    def _defaults(self) -> Named:
        if not (self._function.node.args.defaults or self._function.node.args.kw_defaults):
            return {}
        return {
            each.name: each.default
            for each in self._builds().header.parameters
            if each.default is not NO_DEFAULT
        }

    def _decorated(self, named: Named, may_search: bool, may_reset: bool) -> Named:
        for position, decorator in enumerate(self._decorators):
            if isinstance(decorator, Heuristics):
                for name, heuristic in decorator.values.items():
                    named = named | {name: heuristic(named)}
            elif isinstance(decorator, _Trial):
                named = decorator.completed(named)
            else:
                trial = partial(self._trial, position, named)
                config = triton_tuning.configuration(decorator, named, trial, may_search, may_reset)
                decorator.best_config, named = config, _configured(config, named)
        return named

    def _trial(self, position: int, named: Named, config: Any) -> Kernel:
        kernel = copy.copy(self)
        trial = _Trial(named, self._decorators[position].configs, config)
        kernel._decorators, kernel._kernels = (trial, *self._decorators[position + 1 :]), self._kernels
        return kernel

    def _taken_apart(self, named: Named) -> tuple[Named, Any]:
        """The arguments as arrays, numbers and constants, and the forms of those that were made of parts."""
        constants = {
            each.name
            for each in self._builds().header.parameters
            if isinstance(each.annotation, ConstAnnotation)
        }
        arguments, forms = {}, []
        for name, thing in named.items():
            parts: list[Any] = []
            if name in constants:
                arguments[name] = _plain(thing)
            elif bundle := _take_apart(thing, parts):
                arguments.update(zip(bundle.part_names(name), parts, strict=True))
                forms.append((name, bundle))
            else:
                arguments[name] = parts[0]
        return arguments, tuple(forms)

    def _ordinary(self, warps: Any, stages: Any, forms: Any) -> Kernel:
        if forms not in self._unbundled:
            function = replace(self._function, bundles=dict(forms)) if forms else self._function
            self._unbundled[forms] = function, Latest()
        function, latest = self._unbundled[forms]
        plain = _HintedKernel(function)
        plain._latest, plain._options, plain._without_hints = latest, self._options, plain
        if stages is not None:
            stages = min(max(stages, 1), _MOST_STAGES)
        return plain.options(warps=self._options.warps or warps, stages=self._options.stages or stages)


_requests: dict[Hashable, geometry.LaunchRequest] = {}


def _request_for(grid: Any) -> geometry.LaunchRequest:
    """As in Triton, a grid of no programs launches nothing."""
    if type(grid) is tuple and len(grid) == 1 and type(grid[0]) is int and grid[0] >= 0:
        return geometry.LaunchRequest((grid[0], 1, 1))
    is_plain = geometry.is_plain_subscript(grid)
    if is_plain and (known := _requests.get(grid)):
        return known
    if not 1 <= len(lengths := geometry.as_tuple(grid)) <= 3:
        raise LaunchError(f"a grid has one to three dimensions, but this is {grid!r}")
    x, y, z, *_ = (*(geometry.whole_number("each dimension of the grid", each, 0) for each in lengths), 1, 1)
    request = geometry.LaunchRequest((x, y, z))
    if is_plain:
        keep(_requests, grid, request)
    return request


def _plain(thing: Any) -> Any:
    """A peer's dtype, constexpr or function as ours, a list as a tuple, and NumPy's number as Python's."""
    if type(thing) in _plain_kinds:
        return thing
    if isinstance(thing, tuple | list):
        return thing if hasattr(thing, "_fields") else tuple(map(_plain, thing))
    if isinstance(thing, np.number | np.bool_):
        return thing.item()
    if is_array(thing):
        _plain_kinds.add(type(thing))
        return thing
    if type(thing).__name__ == "TensorWrapper":
        return _reinterpreted(thing.base, thing.dtype)
    if (seen := seen_of_triton(thing)) is not MISSING:
        return seen
    return host_dtype(thing) or thing


def _reinterpreted(array: Any, given: Any) -> Any:
    """What `triton.reinterpret(array, dtype)` stands for."""
    if (dtype := host_dtype(given)) is None:
        raise LaunchError(f"kernels do not have the dtype {given}, which triton.reinterpret was given")
    is_torch = hasattr(array, "detach")
    return array.view(getattr(sys.modules["torch"], dtype.numpy.name) if is_torch else dtype.numpy)


def _take_apart(thing: Any, parts: list[Any]) -> Bundle | None:
    if type(thing).__name__ == "TensorDescriptor":
        if not len(thing.shape) == len(thing.strides) == len(thing.block_shape):
            raise LaunchError("a tensor descriptor's shape, strides and block_shape must have one length")
        parts += [thing.base, *thing.shape, *thing.strides]
        return Bundle((), None, tuple(thing.block_shape), getattr(thing, "padding", "zero"))
    if isinstance(thing, tuple | list):
        return Bundle(
            tuple([_take_apart(each, parts) for each in thing]),
            type(thing) if hasattr(thing, "_fields") else None,
        )
    parts.append(_plain(thing))
    return None
