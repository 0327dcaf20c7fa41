"""How long a first `check` takes to prove a launch, and how that changes with the arrays' size."""

import statistics
import time
from unittest import mock

import numpy as np
import z3
from proof.corpus import CASES

import playground as pg
from benchmarks.report import OURS, Row

SIZES = (10**3, 10**5, 10**7, 10**9)
# For a size: the geometry, and the shapes and scalars after the output's shape.
SCALED = {
    "grid_stride": lambda n: ((-(-n // 1024), 256), [(n,), (n,)]),
    "halving_reduction": lambda n: ((-(-n // 256), 256), [(-(-n // 256),), (n,)]),
    "padded_transpose": lambda n: (((-(-(w := int(n**0.5) + 1) // 32),) * 2, (32, 8)), [(w, w), (w, w)]),
}


def _first_check(kernel, args):
    """The kernel is compiled beforehand, which `trace` and `compile` need too."""
    with pg.use("sim"):
        kernel._plan(args, {})
        start = time.perf_counter()
        kernel.check(*args)
    return time.perf_counter() - start


def corpus():
    first, repeated, calls = {}, [], 0
    for case in CASES:
        kernel, args = case.kernel(), case.arguments()
        first[case.name] = _first_check(kernel, args)
        with mock.patch.object(z3.Solver, "check", autospec=True, side_effect=z3.Solver.check) as check:
            repeated.append(_first_check(kernel, args))
        calls += check.call_count
    slowest = max(first, key=first.get)
    yield [
        Row("first proof, median", OURS, statistics.median(first.values()), note=f"{len(first)} kernels"),
        Row("first proof, slowest", OURS, first[slowest], note=slowest),
        Row("repeated check, median", OURS, statistics.median(repeated), note=f"{calls} solver calls"),
    ]
    for case in (case for case in CASES if case.name in SCALED):
        rows = []
        for size in SIZES:
            geometry, shapes = SCALED[case.name](size)
            # These take no memory, since nothing touches them.
            args = [np.empty(shape, "i1") for shape in shapes]
            seconds = _first_check(case.kernel()[geometry], args)
            rows.append(Row(case.name, OURS, seconds, note=f"{size:,} elements"))
        yield rows
