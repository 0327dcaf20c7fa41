"""Judged launches, each with its group and the text that reproduces it."""

import random
import re
from copy import deepcopy
from itertools import islice

import playground as pg

from .judging import judge
from .mutants import mutants
from .planting import LOGGING, planted_bug
from .random_kernels import random_kernel


def judged_mutants(count=None, seed=0):
    def judged():
        for mutant in mutants(seed):
            try:
                judgement = judge(mutant.kernel(), mutant.arguments())
            except (pg.CompileError, pg.LaunchError):
                continue
            yield "Mutants", f"{mutant.geometry}\n{mutant.text}", judgement

    return islice(judged(), count)


def judged_random_kernels(seeds):
    """Each kernel as it is, and then, if it is proved and safe, with a planted bug."""
    for seed in seeds:
        kernel = random_kernel(seed)
        heading = f"seed {seed}, {kernel.geometry}, n={kernel.arguments[-1]}\n"
        logging, arguments = LOGGING[kernel.track], deepcopy(kernel.arguments)
        try:
            judgement = judge(kernel.compiled(logging), arguments)
        except pg.CompileError as error:
            # As in Numba, integers of mixed signs can join in a float, which is then no index.
            if "@cuda.jit" in kernel.text and re.search("f64|with an integer", error.message):
                continue
            raise
        yield "Random kernels", heading + kernel.source(logging), judgement
        is_safe = (judgement.verdict, judgement.seen) == ("proved", "safe")
        if is_safe and (bug := planted_bug(kernel, arguments[0], random.Random(seed))):
            yield "Planted bugs", heading + kernel.source(bug), judge(kernel.compiled(bug), kernel.arguments)
