"""What `@triton.autotune` does at a launch: it finds the configuration for the launch's key."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playground.diagnostics import CompileError, LaunchError, listing
from playground.frontend.python.triton_api import Autotune
from playground.runtime import backend
from playground.runtime.capture import captured_stream

from . import Kernel

Named = dict[str, Any]

# Gives the position of the quickest of a kernel's configurations. `pg.autotune` adds itself.
SEARCHES: list[Callable[[Kernel, list[Named]], int]] = []


def configuration(
    tuner: Autotune, named: Named, trial: Callable[[Any], Kernel], may_search: bool, may_reset: bool
) -> Any:
    """`trial` gives a kernel that needs no arguments. It takes a configuration's values by name, and
    otherwise has those of the one that it is made for."""
    if len(tuner.configs) == 1:
        return tuner.configs[0]
    key = (*map(named.get, tuner.key), *[each.dtype for each in named.values() if hasattr(each, "dtype")])
    key += (backend.choice(),)
    if (known := tuner.cache.get(key)) is not None:
        return known
    configs = _pruned(tuner, named)
    if captured_stream():
        raise LaunchError(
            "a kernel cannot be tuned while a stream is being captured",
            hint="Launch it once with these sizes before the capture.",
        )
    first, is_on_gpu = _first_that_compiles(configs, trial)
    if not may_search:
        return first
    # The simulator's times would say nothing about a GPU's, and every candidate would have to be run.
    if is_on_gpu and len(configs := configs[configs.index(first) :]) > 1:
        first = configs[SEARCHES[0](trial(first), [config.all_kwargs() for config in configs])]
    if may_reset:
        _reset(tuner, named | first.all_kwargs())
    # A timing leaves the arrays as they are, so a launch that must reset them has yet to come.
    if may_reset or not (tuner.pre_hook or tuner.reset_to_zero):
        tuner.cache[key] = first
    return first


def require_no_conflict(config: Any, named: Named) -> None:
    if both := [name for name in config.kwargs if name in named]:
        raise LaunchError(
            f"the launch gives {listing(both)}, which autotune chooses", hint="Leave that out of the launch."
        )


def _pruned(tuner: Autotune, named: Named) -> list[Any]:
    pruning, configs = tuner.prune_configs_by or {}, list(tuner.configs)
    if (prune := pruning.get("early_config_prune")) and not (configs := list(prune(configs, named, **named))):
        raise LaunchError("early_config_prune left no configuration", hint="Let it return at least one.")
    if model := pruning.get("perf_model"):
        top_k = pruning.get("top_k", 1.0)
        count = int(len(tuner.configs) * top_k) if isinstance(top_k, float) else top_k
        if len(configs) > count:
            configs = sorted(configs, key=lambda config: model(**named, **config.all_kwargs()))[
                : max(count, 1)
            ]
    return configs


def _first_that_compiles(configs: list[Any], trial: Callable[[Any], Kernel]) -> tuple[Any, bool]:
    refusals = []
    for config in configs:
        try:
            return config, trial(config)._plan((), {})[1] is not None
        except CompileError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _reset(tuner: Autotune, named: Named) -> None:
    """As in Triton, only a launch that searches starts from zeros."""
    if tuner.pre_hook:
        tuner.pre_hook(named, reset_only=True)
        return
    for name in tuner.reset_to_zero or ():
        array = named[name]
        (array.detach() if hasattr(array, "detach") else array)[...] = 0
