import playground as pg
from playground.lang import Disjoint, Mut, Partition, Tensor, contract, f32, i32, index_1d, load_tile_like


@pg.tile
def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
    z.store(load_tile_like(x, z) + load_tile_like(y, z))


@pg.simt
@contract(block=32)
def blend(z: Disjoint[f32], x: Tensor[f32], by: f32 = 1):
    """Reads its output too, so that a lost write or a second run shows."""
    i = index_1d()
    if i < z.size:
        z[i] = (2 * z[i] + x[i] + by) % 1021


@pg.simt
@contract(block=32)
def shift(z: Disjoint[f32], x: Tensor[f32], by: i32):
    i = index_1d()
    if i < z.size:
        z[i] = x[i + by]


@pg.simt
def forever(flag: Mut[i32]):
    while atomic.add(flag, 0, 0) == 0:
        pass
