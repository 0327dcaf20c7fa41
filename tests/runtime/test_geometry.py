"""The grid and the block: given, or implied by the arguments."""

import numpy as np
import pytest
from refusals import refusal, underlined

import playground as pg
from support import simt, tile

pytestmark = pytest.mark.usefixtures("sim")

NOTHING = "def k(): pass"


@pytest.mark.parametrize(
    ("configure", "grid", "block"),
    [
        (lambda k: k[3, 32], (3, 1, 1), (32, 1, 1)),
        (lambda k: k[(2, 3), [4, 5, 6]], (2, 3, 1), (4, 5, 6)),
        (lambda k: k[np.int64(3), np.array([8]), 0, 16], (3, 1, 1), (8, 1, 1)),
        (lambda k: k.forall(1000), (4, 1, 1), (256, 1, 1)),
        (lambda k: k.forall(1000, 100), (10, 1, 1), (100, 1, 1)),
        (lambda k: k.forall(0), (0, 1, 1), (256, 1, 1)),
    ],
)
def test_a_given_geometry(backend, configure, grid, block):
    launch = configure(simt(NOTHING))()
    assert (launch.backend, launch.grid, launch.block) == (backend, grid, block)


def test_dynamic_shared_memory_has_the_size_that_was_given(backend):
    kernel = simt("def k(c: Disjoint):\n c[index_1d()] = shared.array(0, f64).size")
    kernel[1, 1, 0, 80](c := np.zeros(1))
    assert c[0] == 10


@pytest.mark.parametrize(
    ("contract", "shape", "grid", "block"),
    [
        ("block=256", 1000, (4, 1, 1), (256, 1, 1)),
        ("block=(16, 4)", (9, 40), (3, 3, 1), (16, 4, 1)),
        ("domain=1", 1000, (4, 1, 1), (256, 1, 1)),
        ("domain=2", (9, 40), (2, 2, 1), (32, 8, 1)),
    ],
)
def test_a_disjoint_with_a_contract_implies_the_geometry(contract, shape, grid, block):
    launch = simt(f"@contract({contract})\ndef k(c: Disjoint): pass")(np.zeros(shape))
    assert (launch.grid, launch.block) == (grid, block)


def test_a_contract_supplies_the_block():
    kernel = simt(f"@contract(block=64)\n{NOTHING}")
    assert [(k().grid[0], k().block[0]) for k in (kernel[5], kernel.forall(65))] == [(5, 64), (2, 64)]


def test_a_tile_kernel_takes_a_grid():
    kernel = tile(NOTHING)
    assert [k().grid for k in (kernel[3], kernel[3, 2], kernel[(3, 2, 4),])] == [
        (3, 1, 1),
        (3, 2, 1),
        (3, 2, 4),
    ]


def test_giving_a_geometry_leaves_the_kernel_as_it_was():
    kernel = simt(NOTHING)
    small, _ = kernel[1, 2], kernel[3, 4]
    assert small().block == (2, 1, 1)
    with refusal(pg.LaunchError, "nothing says how many threads", "k[grid, block]"):
        kernel()


@pytest.mark.parametrize(
    ("define", "configure", "words"),
    [
        (simt, lambda k: k[4.0, 32], ["must be an integer", "math.ceil"]),
        (simt, lambda k: k[0, 32], ["at least 1"]),
        (simt, lambda k: k[(1, 1, 1, 1), 32], ["one to three dimensions"]),
        (simt, lambda k: k[2, 2, 16, 16], ["stream", "tuple"]),
        (simt, lambda k: k[1, 1, "fast"], ["not a CUDA stream"]),
        (simt, lambda k: k[1, 1, 0, -4], ["shared_bytes"]),
        (simt, lambda k: k[4], ["nothing says how many threads"]),
        (simt, lambda k: k.forall(-1), ["at least 0"]),
        (tile, lambda k: k, ["nothing says how many blocks", "pg.partition"]),
        (tile, lambda k: k[(2, 2), (16, 16)], ["only a grid"]),
        (tile, lambda k: k.forall(8), ["%%simt"]),
    ],
)
def test_a_geometry_that_makes_no_sense(define, configure, words):
    with refusal(pg.LaunchError, *words):
        configure(define(NOTHING))()


def test_partitions_must_agree_with_each_other_and_with_the_grid():
    kernel = tile("def k(a: Partition, b: Partition): pass")
    a, b = pg.partition(np.zeros(64), 16), pg.partition(np.zeros(7), 2)
    assert kernel[4](a, b).grid == (4, 1, 1)
    with refusal(pg.LaunchError, "Leave the grid out"):
        kernel[5](a, b)
    with refusal(pg.LaunchError, "different grids", "(4, 1, 1)", "(2, 1, 1)") as caught:
        kernel(a, pg.partition(np.zeros(7), 4))
    assert underlined(caught.value) == ["a: Partition", "b: Partition"]


@pytest.mark.parametrize(
    ("array", "shape", "problem"),
    [
        ([1.0], 1, "needs an array"),
        (np.zeros(8), 0, "not a tile shape"),
        (np.zeros(8), 2.0, "not a tile shape"),
        (np.zeros((8, 8)), 4, "one tile length for each"),
    ],
)
def test_a_partition_that_makes_no_sense(array, shape, problem):
    with refusal(pg.LaunchError, problem):
        pg.partition(array, shape)
