"""Launches as data, so that one description serves to time a kernel, to time its edits, and to test it."""

import os
import tempfile
import time
from dataclasses import dataclass
from functools import cache, partial
from unittest import mock

import playground as pg
from benchmarks import gpu, wide, workers
from benchmarks.report import OURS

_kernel_of = cache(pg.tile)


class Tiles:
    """A launch of one of our kernels, which is given as a plain function."""

    def __init__(self, function, *arguments, grid=None):
        self.function, self.arguments, self.grid = function, arguments, grid

    def kernel(self, define=_kernel_of):
        return define(self.function)[self.grid] if self.grid else define(self.function)

    def __call__(self):
        return partial(self.kernel().launch, *self.arguments)

    def after_an_edit(self):
        with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, PLAYGROUND_CACHE_DIR=empty):
            self.kernel(pg.tile)(*self.arguments)


class Triton:
    """A launch of the kernel of that name in `llm_triton`."""

    def __init__(self, name, grid, *arguments, warps=4):
        self.name, self.grid, self.arguments, self.warps = name, grid, arguments, warps

    def kernel(self):
        from benchmarks import llm_triton

        return getattr(llm_triton, self.name)

    def __call__(self):
        return partial(self.kernel()[self.grid], *self.arguments, num_warps=self.warps)

    def after_an_edit(self):
        """Triton keeps the launcher that it built with the C compiler, as it does after a real edit."""
        import torch
        import triton

        with triton.knobs.compilation.scope():
            triton.knobs.compilation.always_compile = True
            triton.jit(self.kernel().fn)[self.grid](*self.arguments, num_warps=self.warps)
        torch.cuda.synchronize()


@dataclass(frozen=True)
class Adopted:
    """The same launch of the same source, with our compiler."""

    original: Triton

    def __call__(self):
        """A store at offsets that were loaded is beyond the proof. Its bounds are still checked."""
        launch = self.original
        try:
            return self._checked(_kernel_of(launch.kernel()))
        except pg.UnprovedError:
            return self._checked(_kernel_of(launch.kernel(), unsafe=True))

    def _checked(self, kernel):
        launch = self.original
        kernel[launch.grid].check(*launch.arguments, num_warps=launch.warps)
        return partial(kernel[launch.grid].launch, *launch.arguments, num_warps=launch.warps)


@dataclass(frozen=True)
class Steps:
    """A variant of a race: launches, after a call that clears their output if they add to it."""

    launches: list
    clear: object = None

    def __call__(self):
        return wide.in_order(*([wide.library(self.clear)] if self.clear else []), *self.launches)()


def time_edits(name, build):
    """A job for `workers`: how long each side takes to compile and run its first variant afresh."""
    race = build()
    first = {who: next(iter(race.contenders[who].values())) for who in (OURS, "Triton")}
    if workers.warming():
        yield gpu.warm_up({who: {"": steps} for who, steps in first.items()})
        return

    def seconds(steps):
        start = time.perf_counter()
        for launch in steps.launches:
            launch.after_an_edit()
        return time.perf_counter() - start

    timers = {who: {"": wide.library(partial(seconds, steps))} for who, steps in first.items()}
    yield gpu.take_turns(f"edit: {name}", timers, {}, rounds=1)
