"""Our side of each benchmark. Nothing here needs a GPU, so CI builds every one of these kernels."""

import playground as pg
from playground.lang import Disjoint, Partition, Tensor, contract, f32, index_1d, load_tile_like

ADD_TILE = 1024


@pg.tile
def tile_add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
    z.store(load_tile_like(x, z) + load_tile_like(y, z))


@pg.simt
@contract(block=256)
def simt_add(z: Disjoint[f32], x: Tensor[f32], y: Tensor[f32]):
    i = index_1d()
    if i < z.size:
        z[i] = x[i] + y[i]


def course_kernel(workload):
    """The workload's kernel with its geometry."""
    return pg.simt(workload.function)[workload.grid, workload.block]
