"""Turns `k.lazy(...)` and `op.to_host()` into steps, checked now as far as their arguments are known."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from playground.runtime import loans, sites
from playground.runtime.partition import Partitioned, use_of, whole
from playground.runtime.planner import Planner, sketched_call, uses_of
from playground.runtime.tensors.tensor import Tensor

from . import constants
from .steps import UNKNOWN, HostCopy, HostCopyStep, LaunchStep, Step, ThenStep, arrays_in


def launch_step(kernel: Planner, given: Mapping[str, Any], site: sites.CallSite) -> Step:
    """An argument that is a step stands for its value."""
    inputs = {name: each for name, each in given.items() if isinstance(each, Step)}
    arguments = {**given, **{name: step.value for name, step in inputs.items()}}
    if any(each is UNKNOWN for each in arguments.values()):
        return _launch_after_then(kernel, arguments, inputs, site)
    with loans.as_the_holder():
        plan, _ = kernel._checked_plan(*sketched_call(*kernel._as_called(arguments)))
    uses = uses_of(plan, arguments, _namer())
    return _lent(LaunchStep(kernel, site, list(inputs.values()), arguments), uses)


def _launch_after_then(
    kernel: Planner, arguments: dict[str, Any], inputs: dict[str, Step], site: sites.CallSite
) -> Step:
    """It is recorded again when the rest of its arguments are known, and holds the known ones until then."""
    names = list(inputs)
    constants.read_now(kernel._builds())

    def record(*values: Any) -> Step:
        return launch_step(kernel, arguments | dict(zip(names, values, strict=True)), site)

    declared = {each.name for each in kernel._builds().header.parameters if each.role not in (None, "Tensor")}
    name_of = _namer()
    uses = [
        use_of(array, name_of(array, name), name in declared or isinstance(array, Partitioned))
        for name, argument in arguments.items()
        for array in arrays_in(argument)
    ]
    return _lent(ThenStep(kernel.__name__, site, list(inputs.values()), record), uses)


def read_step(source: Step, site: sites.CallSite) -> Step:
    if source.value is UNKNOWN:
        return ThenStep("to_host", site, [source], lambda value: _read(value, [], site))
    return _read(source.value, [source], site)


def _read(value: Any, inputs: Sequence[Step], site: sites.CallSite) -> Step:
    name_of = _namer()
    arrays = [array for array in arrays_in(value) if not isinstance(array, HostCopy)]
    return _lent(
        HostCopyStep(site, inputs, value), [use_of(a, name_of(a, "a result"), False) for a in arrays]
    )


def _lent(step: Step, uses: Sequence[loans.ArrayUse]) -> Step:
    if not step.ticket.has_ended:
        try:
            loans.lend(step.ticket, uses)
        except BaseException:
            # The traceback keeps the step alive, and it must not keep its inputs.
            step.ticket.end("cancelled")
            raise
    return step


def _namer() -> Callable[[Any, str], str]:
    """An array goes by the user's name for it or for its base, and failing that by its parameter's."""
    variables = [(name, each) for name, each in list(sites.users_variables().items()) if name[:1] != "_"]

    def name_of(array: Any, parameter: str) -> str:
        array = whole(array)
        exact = (name for name, each in variables if each is array)
        kin = (
            name
            for name, each in variables
            if type(each) is Tensor and isinstance(array, Tensor) and each._storage is array._storage
        )
        return next(exact, None) or next(kin, parameter)

    return name_of
