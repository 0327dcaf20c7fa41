"""What `sweep` and `explore` are given: contenders, a way to their arguments, and the names to vary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from playground.diagnostics import LaunchError

from .arrays import is_array
from .calls import Call, is_function, kernel_call, name_of, parameters_of, required_names, whole
from .comparison import Contenders, gather, share
from .kernel import Kernel
from .knobs import MEANINGS, own_knobs, require_effect, require_knob, turned


@dataclass(frozen=True)
class Experiment:
    contenders: dict[str, Call]
    # Makes the arguments for each setting. Without one, they are `fixed`.
    maker: Callable[..., Any] | None
    fixed: Call
    # The values of each name, as they were given.
    knobs: dict[str, Any]

    @property
    def shares_arguments(self) -> bool:
        return bool(self.maker or self.fixed.args or self.fixed.kwargs)

    @property
    def kernels(self) -> list[Kernel]:
        return [call.function for call in self.contenders.values() if isinstance(call.function, Kernel)]

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """Those that are called with the settings."""
        if self.shares_arguments:
            return [self.maker] if self.maker else []
        return [call.function for call in self.contenders.values() if not isinstance(call.function, Kernel)]

    def calls(self, settings: Mapping[str, Any]) -> Contenders:
        shared, rest = self.fixed, dict(settings)
        if self.maker is not None:
            taken = _taken_by(self.maker, settings)
            shared = _as_arguments(Call(self.maker, (), taken)(), self.fixed)
            # A kernel's own constant may also shape the arguments, as a tile's length does.
            own = {name for kernel in self.kernels for name in own_knobs(kernel)}
            rest = {name: value for name, value in rest.items() if name not in taken or name in own}
        calls: Contenders = {}
        model = None
        for name, call in self.contenders.items():
            if isinstance(call.function, Kernel):
                given = (
                    call
                    if call.args or call.kwargs
                    else kernel_call(call.function, shared.args, shared.kwargs)
                )
                calls[name] = each = turned(given, rest)
                model = model or each
            elif not self.shares_arguments:
                calls[name] = Call(call.function, call.args, _taken_by(call.function, settings))
        require_effect([call for call in calls.values() if isinstance(call, Call)], rest)
        return share({**self.contenders, **calls}, shared, model) if self.shares_arguments else calls


def _as_arguments(made: Any, fixed: Call) -> Call:
    if isinstance(made, Mapping):
        return Call(fixed.function, (), {**fixed.kwargs, **made})
    return Call(fixed.function, tuple(made) if isinstance(made, tuple | list) else (made,), fixed.kwargs)


def names_taken_by(function: Callable[..., Any]) -> list[str]:
    return [p.name for p in parameters_of(function) or () if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _takes_any_name(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in parameters_of(function) or ())


def _taken_by(function: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    return {n: v for n, v in settings.items() if n in names_taken_by(function) or _takes_any_name(function)}


def _is_values(thing: object) -> bool:
    return isinstance(thing, Iterable) and not isinstance(thing, str | tuple) and not is_array(whole(thing))


def read_experiment(things: Sequence[Any], named: Mapping[str, Any]) -> Experiment:
    """`things` starts with a kernel, a function, or a collection of them."""
    first, *rest = things or [None]
    while isinstance(first, Kernel | list) and rest and isinstance(rest[0], Kernel):
        first = [*(first if isinstance(first, list) else [first]), rest.pop(0)]
    contenders = {name: call for name, call in gather([first], {})[0].items() if isinstance(call, Call)}
    knobs = dict(named)
    if "args" in knobs:
        given = knobs.pop("args")
        rest += [given] if is_function(given) else list(given)
    makers = [each for each in rest if is_function(each) and not isinstance(each, Kernel)]
    makers += [
        knobs.pop(name)
        for name in list(knobs)
        if is_function(knobs[name]) and not isinstance(knobs[name], Kernel)
    ]
    rest = [each for each in rest if not any(each is maker for maker in makers)]
    if len(rest) == 1 and isinstance(rest[0], tuple) and any(is_array(whole(each)) for each in rest[0]):
        rest = list(rest[0])
    kernels = [call.function for call in contenders.values() if isinstance(call.function, Kernel)]
    # With no kernel to pass them to, a lone tuple or array can only be the values.
    are_values = len(rest) == 1 and (bool(makers) or not kernels)
    lists = [each for each in rest if are_values or _is_values(each)]
    parameters = {p.name for kernel in kernels for p in parameters_of(kernel) or ()}
    arrays = {n: knobs.pop(n) for n in list(knobs) if n in parameters and _is_argument(knobs[n])}
    fixed = Call(read_experiment, tuple(each for each in rest if not any(each is v for v in lists)), arrays)
    experiment = Experiment(contenders, makers[0] if makers else None, fixed, {})
    _name_the_knobs(experiment, lists, knobs)
    return experiment


def _is_argument(thing: Any) -> bool:
    return is_array(whole(thing)) and not (isinstance(thing, np.ndarray) and thing.dtype == object)


def _name_the_knobs(experiment: Experiment, lists: list[Any], named: dict[str, Any]) -> None:
    """Values with no name, or with a general one such as `sizes`, go to the function's next parameter."""
    functions, knobs = experiment.functions, experiment.knobs
    for each in lists:
        named |= dict(each) if isinstance(each, Mapping) else {}
    taken = [name for function in functions for name in names_taken_by(function)]
    own = [name for kernel in experiment.kernels for name in own_knobs(kernel)]
    required = [name for function in functions for name in required_names(parameters_of(function) or [])]
    free = [name for name in dict.fromkeys(taken) if name not in named]
    for each in (each for each in lists if not isinstance(each, Mapping)):
        knobs[free.pop(0) if free else "size"] = each
    for name, values in named.items():
        if name not in taken + own and name in ("values", *MEANINGS):
            alike = [other for other in free if MEANINGS.get(other) == MEANINGS.get(name, "")]
            stands_for = alike or [other for other in free if other in required]
            name = stands_for[0] if stands_for else name if name == "n" else MEANINGS.get(name, "size")
            free = [other for other in free if other != name]
        knobs[name] = values
    if not any(map(_takes_any_name, functions)):
        for name in knobs:
            require_knob(name, taken + own, of_kernels=bool(experiment.kernels))
    for name in (name for name in required if name not in knobs):
        raise LaunchError(
            f"{name_of(functions[0])} takes {name}, which has no values", hint=f"Pass them: {name}=[...]."
        )
