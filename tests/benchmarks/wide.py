"""Wide sets: many kernels or shapes, each timed with a cold L2 cache, and summed up by a geometric mean.

    def _double(size):
        x, y = randn(size), randn(size)
        contenders = {
            OURS: {f"tile {tile}": ours(double, pg.partition(y, tile), x) for tile in (512, 1024)},
            "PyTorch": {"": library(lambda: 2 * x)},
        }
        return Race([y], lambda: [2 * x], 1e-6, contenders)

    SET = WideSet("doubling", {f"double {size}": partial(_double, size) for size in (1000, 10**6)})

A variant is a function that prepares a launch, and returns a call that only enqueues it. That call writes the
race's outputs, or returns tensors of its own.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from benchmarks import gpu, workers
from benchmarks.report import OURS

MOST_COPIES = 8
"""A race that is too small to overflow the L2 cache with this many copies is timed with it warm."""
SAMPLE_SECONDS = 1e-3
ROUNDS = 9


@dataclass(frozen=True)
class WideSet:
    title: str
    races: dict[str, Callable]
    """Each name's function makes new arrays, and returns a `Race` on them."""
    mean_goal: float | None = None
    worst_goal: float | None = None
    job: Callable | None = None
    """What measures a race, if `run` does not."""


@dataclass(frozen=True)
class Race:
    outputs: list
    expected: Callable
    """Gives a tensor for each output."""
    tolerance: float
    """For each output's relative error in the 2-norm."""
    contenders: dict[str, dict[str, Callable]]
    reset: Callable | None = None
    """Prepares the outputs for a launch that does not write all of them."""
    accumulates: bool = False
    """Whether a launch adds to its outputs, so that a graph may hold only one launch for each copy."""
    warm_ours: Callable | None = None
    """Compiles our variants, if preparing them would time something, as autotuning does."""
    bytes_used: int | None = None
    """How much memory a launch touches, if that is much less than the race allocates."""
    unverified: tuple[str, ...] = ()
    """Peers that cannot give the expected result, because they draw other random numbers."""


def randn(*shape, dtype="bfloat16"):
    import torch

    return torch.randn(shape, device="cuda", dtype=getattr(torch, dtype))


def ours(kernel, *arguments):
    return library(partial(kernel.launch, *arguments))


def library(call):
    return lambda: call


def torch_compiled(function, *arguments):
    """`torch.compile`, specialised on the shapes. Define `function` once, at the top of a module."""
    return lambda: partial(_torch_compiled(function), *arguments)


@cache
def _torch_compiled(function):
    import torch

    torch.compiler.config.recompile_limit = 256  # Past this limit, it would run the function uncompiled.
    return torch.compile(function, dynamic=False, fullgraph=True)


def in_order(*variants):
    """A variant of several launches."""

    def prepare():
        calls = [variant() for variant in variants]

        def enqueue():
            for call in calls:
                call()

        return enqueue

    return prepare


def run(name, build):
    """A job for `workers`: the rows of one race."""
    import torch

    torch.manual_seed(0)
    before = torch.cuda.memory_allocated()
    race = build()
    if workers.warming():
        contenders = dict(race.contenders)
        if race.warm_ours:
            contenders[OURS] = {"": library(race.warm_ours)}
        yield gpu.warm_up(contenders)
        return

    size = race.bytes_used or torch.cuda.memory_allocated() - before
    count = math.ceil(3 * torch.cuda.get_device_properties().L2_cache_size / max(size, 1))
    copies = [race, *(build() for _ in range(min(count, MOST_COPIES) - 1))]
    expected = [tensor.clone() for tensor in race.expected()]

    def timer(contender, variant):
        calls = [copy.contenders[contender][variant]() for copy in copies]
        for call in calls:
            call()
        seconds = gpu.seconds_per_launch(calls[0], launches=1)
        turns = 1 if race.accumulates else max(1, round(SAMPLE_SECONDS / (max(seconds, 2e-5) * len(calls))))
        replay, returned = gpu.as_graph(calls * turns)
        blank(race)
        replay()
        if contender not in race.unverified:
            verify(_results(race, returned), expected, race.tolerance)
        return lambda: gpu.seconds_per_launch(replay, launches=1) / (turns * len(calls))

    timers = {
        contender: {variant: partial(timer, contender, variant) for variant in variants}
        for contender, variants in race.contenders.items()
    }
    yield gpu.take_turns(name, timers, {}, ROUNDS)


def blank(race):
    if race.reset:
        race.reset()
        return
    for output in race.outputs:
        output.fill_(math.nan if output.is_floating_point() else -1)


def _results(race, returned):
    import torch

    if isinstance(returned, torch.Tensor):
        return [returned]
    return returned if isinstance(returned, list | tuple) else race.outputs


def verify(results, expected, tolerance):
    for number, (found, wanted) in enumerate(zip(results, expected, strict=True)):
        found, wanted = found.reshape(wanted.shape).float(), wanted.float()
        error = (found - wanted).norm() / wanted.norm()
        if not error <= tolerance:
            raise ArithmeticError(f"the relative error of output {number} is {error:.1e}")
