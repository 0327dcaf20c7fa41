"""Kernels beside each other, and beside any callable, once their results are known to agree."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from playground.diagnostics import LaunchError, listing
from playground.kernel import Kernel
from playground.runtime.partition import whole
from playground.timing.timing import Roofline, Timing, TimingGroup

from .agreement import Tolerance, require_agreement
from .calls import BoundCall, as_call, kernel_call, name_of, parameters_of, peer_call, unpacked
from .trials import ContenderRun, require_result

Contenders = dict[str, BoundCall | Timing]


@dataclass(frozen=True, repr=False)
class Comparison(TimingGroup):
    """A Timing for each name, as in `comparison["torch"].median`."""

    timings: dict[str, Timing]
    # Whether the results were found to agree.
    checked: bool

    def _members(self) -> Collection[Timing]:
        return self.timings.values()

    def __getitem__(self, name: str) -> Timing:
        return self.timings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.timings)

    def __len__(self) -> int:
        return len(self.timings)

    @property
    def data(self) -> list[dict[str, Any]]:
        return [timing.data[0] for timing in self.timings.values()]

    def __repr__(self) -> str:
        return self._described(", ".join(self.timings))


def compare(
    *contenders: Any,
    args: Sequence[Any] = (),
    labels: Sequence[str] = (),
    check: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    **named: Any,
) -> Comparison:
    """Checks that kernels and other callables agree, then times them side by side. No array changes.

        pg.compare({"tiles": add, "torch": lambda x, y: x + y}, pg.partition(z, 1024), x, y)
        pg.compare(tiles=lambda: add(pg.partition(z, 1024), x, y), torch=lambda: x + y)

    Contenders come singly, in a list, in a dict or by keyword. What follows them, or `args`, goes to each:
    a function that is not a kernel may take all of it, the inputs alone, or nothing. A function that launches
    kernels is timed by those launches alone. With no GPU, kernels show their modelled traffic.
    """
    found, shared = gather(contenders, named, args)
    if labels:
        if len(set(labels)) != len(found):
            raise LaunchError(f"labels must hold a different name for each of {listing(found)}")
        found = dict(zip(map(str, labels), found.values(), strict=False))
    calls = share(found, shared)
    return run_comparison(calls, Tolerance(rtol, atol) if check else None)


def _contender(thing: object) -> BoundCall | Timing | None:
    return thing if isinstance(thing, Timing) else as_call(thing)


def _entries(thing: Any) -> list[tuple[str | None, BoundCall | Timing]]:
    """Empty if it is not a contender, nor a collection of them."""
    if isinstance(thing, Comparison):
        return list(thing.timings.items())
    if (single := _contender(thing)) is not None:
        return [(None, single)]
    if isinstance(thing, Mapping):
        found = {str(name): _contender(each) for name, each in thing.items()}
        for name in (name for name in found if found[name] is None and any(found.values())):
            raise LaunchError(f"{name} is neither a kernel nor a function", hint="Wrap it: lambda: ...")
        return [(name, each) for name, each in found.items() if each is not None]
    if isinstance(thing, tuple) and len(thing) == 2 and isinstance(thing[0], str):
        return _entries({thing[0]: thing[1]})
    if isinstance(thing, tuple | list) and all(parts := [_entries(each) for each in thing]):
        return [entry for part in parts for entry in part]
    return []


def gather(
    things: Sequence[Any], named: Mapping[str, Any], args: Sequence[Any] = ()
) -> tuple[Contenders, BoundCall]:
    """The contenders under distinct names, and the arguments that follow them, with `args` last."""
    leading = list(itertools.takewhile(bool, map(_entries, things)))
    entries = [entry for part in leading for entry in part]
    by_keyword = {
        name: found
        for name, thing in named.items()
        if (found := _entries({name: thing} if _contender(thing) else thing))
    }
    entries += [entry for part in by_keyword.values() for entry in part]
    if not entries:
        raise LaunchError(
            "there is nothing to time", hint="Start with kernels or functions, and give their arguments next."
        )
    contenders: Contenders = {}
    for name, each in entries:
        stem = name or (each.kernel if isinstance(each, Timing) else name_of(each.function))
        names = itertools.chain([stem], (f"{stem} {number}" for number in itertools.count(2)))
        contenders[next(name for name in names if name not in contenders)] = each
    rest = (*unpacked(things[len(leading) :]), *args)
    return contenders, BoundCall(compare, rest, {k: v for k, v in named.items() if k not in by_keyword})


def share(contenders: Contenders, shared: BoundCall, model: BoundCall | None = None) -> Contenders:
    """Gives the shared arguments to those that have none. Other functions get a kernel's: the `model`'s."""
    if not shared.args and not shared.kwargs:
        return contenders
    waiting = {
        n: c.function for n, c in contenders.items() if isinstance(c, BoundCall) and not (c.args or c.kwargs)
    }
    calls = {
        n: kernel_call(f, shared.args, shared.kwargs) for n, f in waiting.items() if isinstance(f, Kernel)
    }
    model = model or next(iter(calls.values()), None)
    for name, function in waiting.items():
        if name in calls:
            continue
        if model is not None:
            calls[name] = peer_call(name, function, model)
        elif parameters_of(function) != []:
            calls[name] = BoundCall(function, tuple(map(whole, shared.args)), shared.kwargs)
    return contenders | calls


def run_comparison(contenders: Contenders, check: Tolerance | None) -> Comparison:
    trials = [ContenderRun(name, call) for name, call in contenders.items() if isinstance(call, BoundCall)]
    check = check if len(trials) > 1 else None
    outputs: dict[Any, Any] = {}
    for trial in sorted(trials, key=lambda trial: not isinstance(trial.call.function, Kernel)):
        trial.run(check is not None, outputs)
        outputs = outputs or trial.outputs
    if check is not None:
        for trial in trials:
            if not trial.result and outputs:
                # It may write in place to the outputs of a kernel that ran after it.
                trial.run(True, outputs)
            require_result(trial)
        first, *others = (trial.as_result() for trial in trials)
        for other in others:
            require_agreement(first, other, check)
    timings = {
        name: replace(each, kernel=name) for name, each in contenders.items() if isinstance(each, Timing)
    }
    timings |= {trial.name: trial.timing(outputs, None) for trial in trials if trial.launches}
    beside = next(iter(timings.values()), None)
    timings |= {trial.name: trial.timing(outputs, beside) for trial in trials if not trial.launches}
    is_checked = check is not None and len(trials) == len(contenders)
    return Comparison({name: timings[name] for name in contenders}, is_checked)


def roofline(*contenders: Any, args: Sequence[Any] = (), **named: Any) -> Roofline:
    """Places timings, comparisons, sweeps or launches under the GPU's measured ceilings.

        pg.roofline(add.time(pg.partition(z, 1024), x, y), matmul.time(pg.partition(c, (128, 128)), a, b))
        pg.roofline(add, pg.partition(z, 1024), x, y)

    It takes what `compare` takes, but its contenders may do different jobs.
    """
    things = [
        list(thing.roofline().timings) if isinstance(thing, Timing | TimingGroup) else thing
        for thing in contenders
    ]
    found, shared = gather(things, named, args)
    return run_comparison(share(found, shared), None).roofline()
