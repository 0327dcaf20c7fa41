"""Partitions of four and five axes, which share the three axes of a grid."""

from dataclasses import replace

import numpy as np
import pytest
from refusals import refusal
from translate.trips import translated

import playground as pg
from playground.widgets.inspector.views import first_choice, frame_of
from support import distinct, run, run_lowered, tile

SHAPES = [((3, 2, 5, 20), (1, 2, 2, 8)), ((2, 3, 2, 5, 12), (1, 1, 2, 2, 8))]
shapes = pytest.mark.parametrize(("shape", "piece"), SHAPES)
NUMBERED = """
    def k(y: Partition, x: Tensor):
        number = 0
        for axis in static_iter(range(x.ndim)):
            number = number * num_blocks(axis) + bid(axis)
        y.store(load_tile_like(x, y) + load_tile_like(x, y) + 10000 * number)
"""


def numbered(x, piece):
    counts = -(-np.array(x.shape) // piece)
    return 2 * x + 10000 * np.ravel_multi_index(
        [i // n for i, n in zip(np.indices(x.shape), piece, strict=True)], counts
    )


@shapes
@pytest.mark.parametrize("launch", [run, run_lowered])
@pytest.mark.parametrize("schedule", [None, {"band": 2, "blocks": 5}])
def test_each_block_knows_its_piece(shape, piece, launch, schedule, backend):
    x, y = distinct(shape), np.zeros(shape, "f4")
    pieces = pg.partition(y, piece)
    launch(tile(NUMBERED), pieces.map(**schedule) if schedule else pieces, x)
    np.testing.assert_array_equal(y, numbered(x, piece))


def test_the_proof_tells_the_blocks_apart(backend):
    source = """
        def k(y: Partition[f32, (1, 1, 2, 2, 8)], sums: Mut):
            sums[bid(0), bid(1), bid(2), bid(3), {}] = sum(y.load())
    """
    y, sums = distinct((2, 3, 2, 6, 16)), np.zeros((2, 3, 1, 3, 2), "f4")
    run(tile(source.format("bid(4)")), pg.partition(y, (1, 1, 2, 2, 8)), sums)
    np.testing.assert_array_equal(sums, y.reshape(2, 3, 1, 2, 3, 2, 2, 8).sum((3, 5, 7)))
    with refusal(pg.RaceError):
        tile(source.format("0"))(pg.partition(y, (1, 1, 2, 2, 8)), sums)


def test_partitions_must_agree_along_every_axis(sim):
    kernel = tile("def k(a: Partition, b: Partition):\n    a.store(bid(0))\n    b.store(bid(0))")
    a, b = np.zeros((2, 1, 1, 3)), np.zeros((3, 1, 1, 2))
    with refusal(pg.LaunchError, "different grids", "(2, 1, 1, 3)"):
        kernel(pg.partition(a, (1, 1, 1, 1)), pg.partition(b, (1, 1, 1, 1)))
    kernel(pg.partition(line := np.zeros(3), 1), pg.partition(b, (1, 1, 1, 2)))
    assert line.tolist() == b[:, 0, 0, 1].tolist() == [0, 1, 2]


def test_there_are_at_most_five_axes_and_bid_has_only_those_of_the_launch():
    with refusal(pg.LaunchError, "one to five"):
        pg.partition(np.zeros((1,) * 6), (1,) * 6)
    with refusal(pg.CompileError, "axes 0, 1 and 2, but not 3"):
        tile("def k(y: Partition):\n    y.store(bid(3))")(pg.partition(np.zeros(4), 1))


@shapes
def test_translation(shape, piece, sim):
    arguments = pg.partition(np.zeros(shape, "f4"), piece), distinct(shape)
    translated(tile(NUMBERED), *arguments, to="cutile")
    translated(tile(NUMBERED), *arguments, to="rust")


@shapes
def test_the_picture_knows_which_block_owns_a_clicked_element(shape, piece):
    trace = tile(NUMBERED).trace(pg.partition(np.zeros(shape, "f4"), piece), distinct(shape))
    element = (1, 1, *(length - 1 for length in shape[2:]))
    frame = frame_of(trace, replace(first_choice(trace), view="partition", array="y", element=element))
    labels = [text for texts in frame.drawing.labels.values() for _, _, text in texts]
    tile_index = tuple(index // length for index, length in zip(element, piece, strict=True))
    assert any(f"writes tile {tile_index}" in text for text in labels)
