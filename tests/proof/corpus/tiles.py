"""Tile kernels that choose for themselves where they store."""

from functools import partial

import numpy as np

from .case import Case

Tile = partial(Case, track="tile")

CASES = [
    Tile(
        """
        def tile_at_the_block_index(out, x):
            store(out, (bid(1), bid(0)), load(x, (bid(0), bid(1)), (16, 32)).T)
        """,
        (4, 3),
        [(50, 70)],
        np.transpose,
    ),
    Tile(
        """
        def tile_banded_order(out, x, band):
            rows, columns = num_tiles(x, 0, (8, 8)), num_tiles(x, 1, (8, 8))
            first = bid(0) // (band * columns) * band
            height = min(rows - first, band)
            row, column = first + bid(0) % height, bid(0) % (band * columns) // height
            store(out, (row, column), load(x, (row, column), (8, 8)) + 1)
        """,
        (11 * 5,),
        [(85, 37), 4],
        lambda x, band: x + 1,
    ),
    Tile(
        """
        def tile_persistent_order(out, x):
            rows, columns = num_tiles(x, 0, (8, 16)), num_tiles(x, 1, (8, 16))
            for number in range(bid(0), rows * columns, num_blocks(0)):
                index = number // columns, number % columns
                store(out, index, load(out, index, (8, 16)) + load(x, index, (8, 16)))
        """,
        (4,),
        [(45, 70)],
        lambda x: x,
    ),
    Tile(
        """
        def banded(number, rows, columns):
            in_band = 8 * columns
            first = number // in_band * 8
            height = min(rows - first, 8)
            return first + number % in_band % height, number % in_band // height

        def tile_persistent_banded_matmul(out, a, b):
            rows, columns = num_tiles(out, 0, (16, 16)), num_tiles(out, 1, (16, 16))
            for number in range(bid(0), rows * columns, num_blocks(0)):
                row, column = banded(number, rows, columns)
                total = zeros((16, 16), f32)
                for k in range(num_tiles(a, 1, (16, 16))):
                    total = mma(load(a, (row, k), (16, 16)), load(b, (k, column), (16, 16)), total)
                store(out, (row, column), total)
        """,
        (5,),
        [(170, 5), (5, 40)],
        np.matmul,
        dtype="f4",
    ),
    Tile(
        """
        def tile_scatter_by_offsets(out, x):
            offsets = bid(0) * 32 + arange(32)
            scatter(out, x.size - 1 - offsets, gather(x, offsets), mask=offsets < x.size)
        """,
        (4,),
        [(101,)],
        lambda x: x[::-1],
    ),
    Tile(
        """
        def tile_scatter_by_rows(out, x):
            rows = bid(0) * 4 + arange(4)[:, None]
            columns = arange(8)[None, :]
            for step in range(num_tiles(x, 1, (4, 8))):
                inside = (rows < x.shape[0]) & (columns < x.shape[1])
                scatter(out, rows * x.shape[1] + columns, gather(x, (rows, columns)), mask=inside)
                columns += 8
        """,
        (3,),
        [(11, 21)],
        np.ravel,
    ),
    Tile(
        """
        def tile_scalar_for_each_block(out, x):
            out[bid(0)] = sum(load(x, (bid(0), 0), (1, 32)))
        """,
        (11,),
        [(11, 21)],
        lambda x: x.sum(1),
    ),
    Tile(
        """
        def tile_at_an_offset(out, x):
            store_at(out, (bid(0) * 16 - 3,), load_at(x, (bid(0) * 16 - 3,), (16,)) * 2)
        """,
        (7,),
        [(101,)],
        lambda x: 2 * x,
    ),
]
