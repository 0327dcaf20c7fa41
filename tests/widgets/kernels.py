"""Kernels whose traces give the pictures something to show."""

import numpy as np

import playground as pg
from playground.lang import (
    Disjoint,
    Mut,
    Partition,
    Tensor,
    contract,
    f32,
    i32,
    index_1d,
    load_tile_like,
    unsafe,
)


@pg.tile
def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
    z.store(load_tile_like(x, z) + load_tile_like(y, z))


@pg.simt
@contract(block=64)
def copy_first(c: Disjoint[f32], a: Tensor[f32], count: i32):
    i = index_1d()
    if i < count:
        c[i] = a[i]


@pg.simt
def scatter(out: Mut[f32], places: Tensor[i32]):
    i = index_1d()
    with unsafe():
        out[places[i]] = i + 1


def add_trace(shape, tile):
    z, x = np.zeros(shape, "f4"), np.ones(shape, "f4")
    return add.trace(pg.partition(z, tile), x, x)


def copy_trace(size, count):
    return copy_first.trace(np.zeros(size, "f4"), np.ones(size, "f4"), count)


def scatter_trace(size, places):
    block = min(len(places), 256)
    return scatter[len(places) // block, block].trace(np.zeros(size, "f4"), np.asarray(places, "i4"))
