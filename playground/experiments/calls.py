"""A kernel or any other callable, with its arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from playground.diagnostics import LaunchError, count_of
from playground.kernel import Kernel
from playground.runtime.arrays import is_array
from playground.runtime.partition import whole


@dataclass(frozen=True, eq=False)
class BoundCall:
    function: Callable[..., Any]
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)


def is_function(thing: object) -> TypeGuard[Callable[..., Any]]:
    """A dtype such as np.float32 can be called too, but is an argument."""
    return callable(thing) and not isinstance(thing, type)


def as_call(thing: object) -> BoundCall | None:
    """Reads `function`, `(function, args)`, `(function, *args)` and a `functools.partial` of a kernel."""
    if isinstance(thing, functools.partial) and isinstance(thing.func, Kernel):
        return BoundCall(thing.func, thing.args, thing.keywords)
    if isinstance(thing, tuple) and thing and is_function(thing[0]):
        function, *rest = thing
        if len(rest) == 1 and isinstance(rest[0], tuple | list):
            rest = list(rest[0])
        return None if rest and is_function(rest[0]) else BoundCall(function, tuple(rest))
    return BoundCall(thing) if is_function(thing) else None


def are_arguments(thing: object) -> bool:
    """No argument of a kernel is itself a list or a tuple that holds an array."""
    return isinstance(thing, tuple | list) and any(is_array(whole(each)) for each in thing)


def unpacked(given: Sequence[Any]) -> tuple[Any, ...]:
    """A kernel's arguments may be given one by one, or in one list or tuple."""
    return tuple(given[0] if len(given) == 1 and are_arguments(given[0]) else given)


def name_of(function: object) -> str:
    function = getattr(function, "func", function)
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """None where they cannot be told, as for many compiled functions."""
    if isinstance(function, Kernel):
        return list(function._builds().call_signature.parameters.values())
    try:
        found = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return None
    return None if found and found[0].kind is found[0].VAR_POSITIONAL else found


def required_names(parameters: list[inspect.Parameter]) -> list[str]:
    return [
        p.name for p in parameters if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]


def kernel_call(kernel: Kernel, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> BoundCall:
    """Partitions mean nothing to a %%simt kernel, so it gets their whole arrays."""
    if kernel._track == "simt":
        args, kwargs = tuple(map(whole, args)), {name: whole(each) for name, each in kwargs.items()}
    return BoundCall(kernel, args, kwargs)


def peer_call(name: str, function: Callable[..., Any], kernel: BoundCall) -> BoundCall:
    """Gives another library's function what its signature asks for: a kernel's arguments, or its inputs."""
    assert isinstance(kernel.function, Kernel)
    program = kernel.function._plan(kernel.args, kernel.kwargs)[0].build.source
    bound = kernel.function._builds().call_signature.bind(*kernel.args, **kernel.kwargs).arguments
    given = {name: whole(each) for name, each in bound.items()}
    written = {name for name, view in program.arrays.items() if view.buffers[0] in program.written}
    read = {name for name, view in program.arrays.items() if view.buffers[0] in program.read}
    arrays = [name for name in given if is_array(given[name])]
    inputs = [
        [name for name in names if name not in outputs]
        for outputs in (written - read, written)
        for names in (list(given), arrays)
    ]
    if (parameters := parameters_of(function)) is None:
        return BoundCall(function, tuple(given[name] for name in inputs[-1] or inputs[1]))
    if not (wanted := required_names(parameters)):
        return BoundCall(function)
    names_an_output = bool({"out", *(written - read)} & set(wanted))
    choices = [list(given), arrays, *inputs] if names_an_output else [list(given), *inputs, arrays]
    fitting = [names for names in choices if len(names) == len(wanted)]
    if set(wanted) <= set(given) and (not fitting or any(set(names) == set(wanted) for names in fitting)):
        fitting = [wanted]
    if not fitting:
        raise LaunchError(
            f"{name} takes {count_of(len(wanted), 'argument')}, but there are {len(given)}",
            hint=f"It may take ({', '.join(given)}), the inputs alone, or nothing.",
        )
    return BoundCall(function, tuple(given[name] for name in fitting[0]))
