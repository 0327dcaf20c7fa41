"""Turns the arguments of a call into a checked plan, which is where every verb of a kernel starts."""

from __future__ import annotations

import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from playground.diagnostics import LaunchError
from playground.frontend.core import specialise
from playground.frontend.core.functions import AnyFunction, BrokenFunction, HoldsFunction
from playground.ir.program import Track
from playground.ir.signature import Signature
from playground.ir.targets import HOPPER, Target, parse_target
from playground.safety.ownership import outputs_of

from . import backend, geometry, loans, on_gpu, on_simulator, proofs
from .access import StorageView
from .arrays import ArrayArgument, require_unambiguous_dtype
from .binding import Arguments, bind, by_name
from .builds import Builds, CompileOptions
from .gpu import Gpu
from .partition import Partitioned, use_of
from .plan import Plan, make_plan


@dataclass
class Latest:
    """Shared by a kernel and those made from it by `k[...]` and `k.options(...)`."""

    builds: Builds | None = None


class Planner(HoldsFunction):
    """The base of `pg.Kernel`: a function, with its options and the geometry that was asked for."""

    def __init__(self, function: AnyFunction | BrokenFunction) -> None:
        self.__name__ = function.name
        self._function = function
        self._latest = Latest()
        self._options = CompileOptions()
        self._request = geometry.LaunchRequest()

    def _by_name(self, args: Any, kwargs: Any) -> dict[str, Any]:
        builds = self._builds()
        return by_name(builds.header, builds.call_signature, args, kwargs)

    def _as_called(self, arguments: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound = inspect.BoundArguments(self._builds().call_signature, OrderedDict(arguments))
        return bound.args, bound.kwargs

    def _require_free(self, plan: Plan, args: Any, kwargs: Any, only_reads: bool = False) -> None:
        if loans.anything_to_ask():
            uses = uses_of(plan, self._by_name(args, kwargs))
            loans.require_free(
                (replace(use, writes=False) if only_reads else use for use in uses), self.__name__
            )

    @property
    def _track(self) -> Track:
        return self._launchable().module.track

    def _launchable(self) -> AnyFunction:
        function = self._function
        if isinstance(function, BrokenFunction):
            raise function.refusal()
        if function.returns_value:
            raise LaunchError(
                f"{function.name} returns a value, so it is a helper and cannot be launched",
                function.span,
                hint="Call it from a kernel. A kernel returns nothing, and writes its results to an array.",
            )
        return function

    def _builds(self) -> Builds:
        builds = self._latest.builds
        if builds is None or builds.dependencies.changed():
            builds = self._latest.builds = Builds(self._launchable())
        return builds

    def _annotated_signature(self) -> Signature | None:
        """The signature, if the annotations alone fix it."""
        facts = [specialise.annotated_facts(parameter) for parameter in self._builds().header.parameters]
        known = tuple(fact for fact in facts if fact is not None)
        return Signature(known) if len(known) == len(facts) else None

    def _bound(self, args: Any, kwargs: Any) -> tuple[Builds, Arguments]:
        """The arguments, and the builds that serve them: a C++ template has some for each instance."""
        builds = self._builds()
        for argument in (*args, *kwargs.values()):
            require_unambiguous_dtype(argument)
        return builds, bind(builds.header, builds.call_signature, builds.function.module.track, args, kwargs)

    def _plan(self, args: Any, kwargs: Any) -> tuple[Plan, Gpu | None]:
        builds, arguments = self._bound(args, kwargs)
        gpu = backend.select_gpu(arguments.arrays.values())
        return make_plan(builds, self._options, self._request, self._target(gpu), arguments), gpu

    def _checked_plan(self, args: Any, kwargs: Any) -> tuple[Plan, Gpu | None]:
        plan, gpu = self._plan(args, kwargs)
        self._require_free(plan, args, kwargs)
        plan = proofs.require_safe(plan, on_a_gpu=gpu is not None)
        proofs.require_order(plan)
        if gpu is None:
            on_simulator.require_launchable(plan)
        else:
            on_gpu.require_launchable(gpu, plan)
        return plan, gpu

    def _target(self, gpu: Gpu | None) -> Target:
        target = HOPPER if gpu is None else gpu.target
        if self._options.arch:
            return replace(target, capability=parse_target(self._options.arch).capability)
        return target


def uses_of(
    plan: Plan, arguments: Mapping[str, Any], name_of: Callable[[Any, str], str] = lambda _, name: name
) -> list[loans.ArrayUse]:
    outputs = outputs_of(plan.build.source)
    names, arguments = plan.arguments.arrays, {**arguments, **plan.arguments.others}
    return [use_of(arguments[name], name_of(arguments[name], name), name in outputs) for name in names]


class _Sketch(StorageView):
    """Stands for a tensor in a launch that is only checked or compiled, and so must allocate nothing."""

    def __init__(self, tensor: StorageView) -> None:
        self._storage, self._footprint = tensor._storage, tensor._footprint

    def _for_launch(self) -> ArrayArgument:
        return self._storage.in_place(self._footprint)


def _sketched(argument: Any) -> Any:
    if isinstance(argument, Partitioned):
        return replace(argument, array=_sketched(argument.array))
    return _Sketch(argument) if isinstance(argument, StorageView) else argument


def sketched_call(args: Iterable[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    return list(map(_sketched, args)), {name: _sketched(each) for name, each in kwargs.items()}
