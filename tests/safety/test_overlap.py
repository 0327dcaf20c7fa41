"""The overlap check against brute force."""

import random
from itertools import product

from playground.safety.overlap import Footprint, overlaps, overlaps_itself


def random_footprint(rng):
    itemsize, rank = rng.choice([1, 2, 4, 8]), rng.randrange(4)
    unit = rng.choice([1, itemsize, itemsize])
    shape = tuple(rng.choice([0, 1, 2, 2, 3, 3, 4, 5]) for _ in range(rank))
    strides = tuple(unit * rng.randint(-12, 12) for _ in range(rank))
    return Footprint(4096 + unit * rng.randrange(12), shape, strides, itemsize)


def bytes_of(array):
    return [
        array.address + sum(i * stride for i, stride in zip(index, array.strides, strict=True)) + byte
        for index in product(*map(range, array.shape))
        for byte in range(array.itemsize)
    ]


def test_two_arrays():
    rng, answers = random.Random(0), []
    for _ in range(3000):
        a, b = random_footprint(rng), random_footprint(rng)
        answers.append(overlaps(a, b))
        assert answers[-1] == bool(set(bytes_of(a)) & set(bytes_of(b))), (a, b)
    assert 0.2 < sum(answers) / len(answers) < 0.8


def test_one_array():
    rng, answers = random.Random(1), []
    for _ in range(3000):
        array = random_footprint(rng)
        answers.append(overlaps_itself(array))
        assert answers[-1] == (len(set(bytes_of(array))) < array.size * array.itemsize), array
    assert 0.1 < sum(answers) / len(answers) < 0.9


def test_large_interleaved_arrays_are_decided():
    def columns(first):
        return Footprint(2**40 + 4 * first, (50_000, 20_000), (160_000, 8), 4)

    assert not overlaps(columns(0), columns(1))
    assert overlaps(columns(0), columns(2))
    assert not overlaps_itself(columns(0))
