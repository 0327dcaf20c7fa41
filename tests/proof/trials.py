"""Judged launches, each with the text that reproduces it."""

from itertools import islice

import playground as pg
from support import simt

from .judging import judge
from .mutants import mutants
from .random_kernels import random_kernel


def judged_mutants(count=None, seed=0):
    def judged():
        for mutant in mutants(seed):
            try:
                yield f"{mutant.geometry}\n{mutant.text}", judge(mutant.kernel(), mutant.arguments())
            except (pg.CompileError, pg.LaunchError):
                continue

    return islice(judged(), count)


def judged_random_kernels(seeds):
    for seed in seeds:
        source, launches = random_kernel(seed)
        kernel = simt(source)
        for geometry, args in launches:
            yield f"seed {seed}, {geometry}, n={args[-1]}\n{source}", judge(kernel[geometry], args)
