"""Every launch is checked against the contract, the kernel's indices and the device."""

import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg
from support import simt, tile

pytestmark = pytest.mark.usefixtures("sim")

COPY = """
    LEAST = 2

    @«contract(block=4, domain=1, requires=("a.size == c.size", "LEAST <= n <= len(a)"))»
    def copy(c: Disjoint, a, n):
        c[index_1d()] = a[grid(1)]
"""


@pytest.mark.parametrize(
    ("geometry", "size", "n", "words"),
    [
        (None, 9, 2, ["requires a.size == c.size", "a.size is 9 and c.size is 8"]),
        (None, 8, 1, ["LEAST is 2", "n is 1"]),
        ((1, 8), 8, 2, ["blocks of shape (4, 1, 1)", "(8, 1, 1)", "Leave the block out"]),
        (((1, 2), 4), 8, 2, ["asks for a 1-D launch", "is 2-D"]),
    ],
)
def test_a_broken_contract(geometry, size, n, words):
    kernel, c = marked_kernel("simt", COPY), np.zeros(8)
    kernel(np.zeros(8), np.ones(8), 2)
    kernel = kernel if geometry is None else kernel[geometry]
    for verb in (kernel, kernel.check, kernel.trace, kernel.time):
        with refusal(pg.LaunchError, *words, at=COPY):
            verb(c, np.ones(size), n)
    assert not c.any()


def test_a_requirement_sees_the_whole_of_a_partition():
    kernel = tile(
        "@contract(requires='z.shape == x.shape and x.shape[1] > 0')\ndef k(z: Partition, x):\n pass"
    )
    assert kernel(pg.partition(np.zeros((8, 2)), (4, 2)), np.zeros((8, 2))).grid == (2, 1, 1)
    with refusal(pg.LaunchError, "cannot be evaluated"):
        kernel(pg.partition(np.zeros(8), 4), np.zeros(8))


@pytest.mark.parametrize(
    ("index", "geometry"),
    [("index_1d()", (1, (2, 2))), ("index_1d()", ((1, 2), 4)), ("index_2d()", (1, (2, 2, 2)))],
)
def test_a_geometry_under_which_the_index_would_repeat(index, geometry):
    source = f"def k(c: Disjoint):\n c[«{index}»] = 1"
    c = np.zeros(4 if "1d" in index else (2, 2))
    with refusal(pg.LaunchError, f"{index} would repeat", at=source):
        marked_kernel("simt", source)[geometry](c)
    assert not c.any()


@pytest.mark.parametrize(
    ("geometry", "words"),
    [
        ((1, 2048), ["2,048 threads", "1,024", "kernel[grid, block]"]),
        ((1, (32, 33)), ["1,056 threads"]),
        ((1, (1, 1, 128)), ["along z", "64"]),
        (((1, 70_000), 1), ["along y", "65,535"]),
        ((2**31, 1), ["along x"]),
        ((1, 1, 0, 2**20), ["shared memory"]),
    ],
)
def test_a_geometry_beyond_the_device(backend, geometry, words):
    with refusal(pg.LaunchError, *words) as caught:
        simt("def k(): pass")[geometry]()
    assert caught.value.line is None
