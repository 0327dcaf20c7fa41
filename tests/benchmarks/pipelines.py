"""Pipelined SIMT kernels, on each of the three ways to copy. All of them run on the GPU at hand."""

from functools import partial

import playground as pg
from benchmarks.gpu import _capability, timed_rows
from benchmarks.report import OURS
from benchmarks.tiles import _library, _randn, _verifier
from playground.lang import (
    Const,
    Mut,
    Tensor,
    blockIdx,
    cdiv,
    contract,
    f16,
    f32,
    fragment,
    pipeline,
    static_iter,
    threadIdx,
    warpid,
)

PATHS = {"TMA": "sm_90", "cp.async": "sm_80", "loads": "sm_75"}
COPY_THREADS = 256
# The length of a tile, the stages, and the tiles that each block copies.
COPY_SHAPES = ((1024, 4, 4), (2048, 3, 8))
# The length of a step along k, and the stages. The first fills sm_75's shared memory.
GEMM_SHAPES = ((64, 2), (64, 3))


@pg.simt
@contract(block=COPY_THREADS)
def copy(out: Mut[f32], x: Tensor[f32], length: Const[int], stages: Const[int], tiles: Const[int]):
    own = range(blockIdx.x * tiles, (blockIdx.x + 1) * tiles)
    for k, tile in zip(own, pipeline(x, length, stages=stages).tiles(own)):  # noqa: B905
        for first in range(0, length, COPY_THREADS):
            i = first + threadIdx.x
            if k * length + i < out.size:
                out[k * length + i] = tile[i]


@pg.simt
@contract(block=128)
def gemm(c: Mut[f16], a: Tensor[f16], b: Tensor[f16], depth: Const[int], stages: Const[int]):
    row, col, down, across = blockIdx.y, blockIdx.x, warpid // 2, warpid % 2
    pipe = pipeline(a, (128, depth), b, (depth, 128), stages=stages)
    steps = range(cdiv(a.shape[1], depth))
    acc = fragment.zeros((64, 64))
    for a_tile, b_tile in pipe.tiles((row, steps), (steps, col)):
        for k in static_iter(range(depth // 16)):
            left = fragment.load_a(a_tile, (down, k), (64, 16))
            right = fragment.load_b(b_tile, (k, across), (16, 64))
            acc = fragment.mma(left, right, acc)
    fragment.store(c, (2 * row + down, 2 * col + across), acc)


def copy_launch(size, length, tiles):
    return copy[-(-size // (length * tiles))]


def gemm_launch(rows, columns):
    return gemm[(-(-columns // 128), -(-rows // 128)),]


def _paths():
    """Code for a chip also runs on newer ones."""
    major, minor = _capability()
    return {path: arch for path, arch in PATHS.items() if int(arch[3:]) <= 10 * major + minor}


def pipelined():
    import torch

    x = _randn(2**27)
    out = torch.empty_like(x)

    def prepare_copy(arch, length, stages, tiles):
        kernel = copy_launch(2**27, length, tiles).options(arch=arch)
        return partial(kernel.launch, out, x, length, stages, tiles)

    for path, arch in _paths().items():
        ours = {
            "{2} tiles of {0}, {1} stages".format(*s): partial(prepare_copy, arch, *s) for s in COPY_SHAPES
        }
        contenders = {OURS: ours, "memcpy": _library(lambda: out.copy_(x))}
        yield timed_rows(f"copy f32 2^27, {path}", contenders, _verifier(out, x, 1e-12), {"memcpy": 0.9})

    a, b, c = (_randn(4096, 4096, dtype="float16") for _ in range(3))
    expected = a.float() @ b.float()

    def prepare_gemm(arch, depth, stages):
        return partial(gemm_launch(4096, 4096).options(arch=arch).launch, c, a, b, depth, stages)

    for path, arch in _paths().items():
        shapes = GEMM_SHAPES[:1] if path == "loads" else GEMM_SHAPES
        ours = {"k {}, {} stages".format(*shape): partial(prepare_gemm, arch, *shape) for shape in shapes}
        contenders = {OURS: ours, "cuBLAS": _library(lambda: torch.matmul(a, b, out=c))}
        yield timed_rows(f"mma GEMM 4096^3, {path}", contenders, _verifier(c, expected, 1e-3), {})
