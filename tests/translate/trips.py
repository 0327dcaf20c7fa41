"""Sends kernels to the other language and back."""

import math
import tomllib
from collections import defaultdict
from contextlib import contextmanager
from operator import itemgetter
from pathlib import Path
from unittest import mock

import numpy as np

import playground as pg
from playground.kernel import Kernel


def translated(kernel, *args, **kwargs):
    translation = pg.translate(kernel, *args, **kwargs)
    assert translation.agrees, f"{translation.outcome}\n{translation._trial.error}\n{translation.source}"
    return translation


def there_and_back(kernel, *args, **kwargs):
    there = translated(kernel, *args, **kwargs)
    return there, translated(there.kernel, **there.arguments)


def trip(launches):
    """The kernel's name and the dialects that it reaches, on the smallest arguments that it runs on."""
    for _, kernel, args, kwargs in sorted(launches, key=itemgetter(0)):
        there = pg.translate(kernel, *args, **kwargs)
        assert there.agrees is not False, there.source
        if there.agrees:
            back = translated(there.kernel, **there.arguments)
            return f"{kernel.__name__}: to {there._output.dialect} and back to {back._output.dialect}"
    return f"{kernel.__name__}: to {there._output.dialect}, not compared"


@contextmanager
def each_kernel_surviving(lesson):
    """Afterwards, each kernel that was launched or traced makes the trip that lesson_trips.toml lists."""
    launches, plan_of = defaultdict(list), Kernel._plan

    def noting(kernel, args, kwargs):
        plan, gpu = plan_of(kernel, args, kwargs)
        plan.require_single_owners()
        size = sum(math.prod(array.shape) for array in plan.arguments.arrays.values())
        launches[kernel._function].append((size, kernel, args, kwargs))
        return plan, gpu

    with mock.patch.object(Kernel, "_plan", noting):
        yield
    expected = tomllib.loads(Path(__file__).with_name("lesson_trips.toml").read_text())
    assert list(map(trip, launches.values())) == expected[lesson]


def normal(*shape, dtype="f4"):
    return np.random.default_rng(len(shape) + sum(shape)).standard_normal(shape).astype(dtype)
