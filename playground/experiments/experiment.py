"""What `sweep` and `explore` are given: contenders, a way to their arguments, and the names to vary."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from playground.diagnostics import LaunchError
from playground.kernel import Kernel
from playground.runtime.arrays import is_array
from playground.runtime.partition import whole

from .calls import BoundCall, are_arguments, is_function, kernel_call, name_of, parameters_of, required_names
from .comparison import Contenders, gather, share
from .knobs import MEANINGS, made_up_arguments, own_knobs, require_effect, require_knob, with_settings


@dataclass(frozen=True)
class Experiment:
    contenders: dict[str, BoundCall]
    # Makes the arguments for each setting. Without one, they are `fixed`.
    maker: Callable[..., Any] | None
    fixed: BoundCall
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
            shared = _as_arguments(BoundCall(self.maker, (), taken)(), self.fixed)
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
                calls[name] = each = with_settings(given, rest)
                model = model or each
            elif not self.shares_arguments:
                calls[name] = BoundCall(call.function, call.args, _taken_by(call.function, settings))
        require_effect([call for call in calls.values() if isinstance(call, BoundCall)], rest)
        return share({**self.contenders, **calls}, shared, model) if self.shares_arguments else calls


def _as_arguments(made: Any, fixed: BoundCall) -> BoundCall:
    if isinstance(made, Mapping):
        return BoundCall(fixed.function, (), {**fixed.kwargs, **made})
    return BoundCall(fixed.function, tuple(made) if isinstance(made, tuple | list) else (made,), fixed.kwargs)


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
    knobs, rest = dict(named), list(things)
    subject = [rest.pop(0) if rest else knobs.pop(next(iter(knobs), ""), None)]
    while rest and isinstance(rest[0], Kernel):
        subject.append(rest.pop(0))
    contenders = {name: call for name, call in gather(subject, {})[0].items() if isinstance(call, BoundCall)}
    kernels = [call.function for call in contenders.values() if isinstance(call.function, Kernel)]
    parameters = {p.name for kernel in kernels for p in parameters_of(kernel) or ()}

    # What makes the arguments, or holds them or the values, may come under any keyword.
    for name, thing in list(knobs.items()):
        if name == "args" or _is_maker(thing) or isinstance(thing, Mapping):
            rest.append(knobs.pop(name))
    arrays = {n: knobs.pop(n) for n in list(knobs) if n in parameters and is_array(whole(knobs[n]))}
    maker = next(filter(_is_maker, rest), None)
    rest = [each for each in rest if each is not maker]
    if len(rest) >= 2 and isinstance(rest[-2], str):
        rest[-2:] = [{rest[-2]: rest[-1]}]
    rest = [each for thing in rest for each in (thing if are_arguments(thing) else [thing])]
    # With no kernel to pass them to, a lone tuple or array can only be the values.
    is_lone = len(rest) == 1 and (maker is not None or not kernels)
    lists = [each for each in rest if is_lone or _is_values(each)]
    args = tuple(each for each in rest if not (is_lone or _is_values(each)))

    experiment = Experiment(contenders, maker, BoundCall(read_experiment, args, arrays), {})
    _name_the_knobs(experiment, lists, knobs)
    first = next(iter(contenders.values()), None)
    if (
        first
        and isinstance(first.function, Kernel)
        and not (experiment.shares_arguments or first.args or first.kwargs)
    ):
        made_up = made_up_arguments(first.function, experiment.knobs)
        return replace(experiment, fixed=BoundCall(read_experiment, (), made_up))
    return experiment


def _is_maker(thing: object) -> bool:
    return is_function(thing) and not isinstance(thing, Kernel)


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
