"""One plain GEMM in tf32, i8, fp8 and exact f32, on several shapes and with each operand in either layout."""

from functools import partial

import playground as pg
from benchmarks.report import OURS
from benchmarks.wide import Race, WideSet, library, ours, randn
from playground.lang import Const, Partition, Tensor

# m, n and k. The last has no side that a tile divides.
SHAPES = ((4096, 4096, 4096), (2048, 2048, 2048), (8192, 1024, 8192), (3072, 8192, 1024), (4000, 4112, 4208))
# Whether `a` and `b` are transposed views. Every shape has the first, and one has them all.
LAYOUTS = {
    "a @ b": (False, False),
    "a @ b.T": (False, True),
    "a.T @ b": (True, False),
    "a.T @ b.T": (True, True),
}
# The dtypes of the operands and the result, the tolerance, and the tiles (m, n, k) to try.
KINDS = {
    "tf32": ("float32", "float32", 5e-4, ((128, 256, 32), (256, 128, 32), (128, 128, 32))),
    "int8": ("int8", "int32", 0, ((128, 256, 128), (256, 128, 128), (128, 128, 128))),
    "f8e4m3": ("float8_e4m3fn", "bfloat16", 2e-3, ((128, 256, 128), (256, 128, 128), (128, 128, 128))),
    "f32": ("float32", "float32", 3e-6, ((128, 128, 32), (128, 128, 64))),
}


@pg.tile
def matmul(c: Partition, a: Tensor, b: Tensor, DTYPE: Const, TOTAL: Const, K: Const[int]):
    M, N = c.shape
    acc = zeros((M, N), TOTAL)
    for k in range(cdiv(a.shape[1], K)):
        x, y = load(a, (bid(0), k), (M, K)), load(b, (k, bid(1)), (K, N))
        acc = mma(x.astype(DTYPE), y.astype(DTYPE), acc)
    c.store(acc)


def _operand(rows, columns, dtype, is_transposed):
    import torch

    numbers = randn(*(columns, rows) if is_transposed else (rows, columns), dtype="float32")
    converted = (numbers * 20 if dtype == "int8" else numbers).to(getattr(torch, dtype))
    return converted.T if is_transposed else converted


def _cublas(kind, a, b, c):
    """For 8 bits it needs k contiguous in both operands, so it is given such copies, made beforehand."""
    import torch

    def in_floats():
        torch.set_float32_matmul_precision("high" if kind == "tf32" else "highest")
        torch.mm(a, b, out=c)
        torch.set_float32_matmul_precision("highest")

    if a.itemsize > 1:
        return in_floats
    a, b, one = a.contiguous(), b.T.contiguous().T, torch.ones((), device="cuda")
    if kind == "int8":
        return partial(torch._int_mm, a, b, out=c)
    return partial(torch._scaled_mm, a, b, one, one, out_dtype=c.dtype, use_fast_accum=False, out=c)


def _race(kind, shape, layout):
    import torch

    (m, n, k), (operands, result, tolerance, tiles) = shape, KINDS[kind]
    a, b = _operand(m, k, operands, layout[0]), _operand(k, n, operands, layout[1])
    c = torch.empty(m, n, device="cuda", dtype=getattr(torch, result))
    total = "i32" if kind == "int8" else "f32"
    variants = {
        f"tile {tile}": ours(matmul, pg.partition(c, tile[:2]), a, b, kind, total, tile[2]) for tile in tiles
    }
    contenders = {OURS: variants, "cuBLAS": {"": library(_cublas(kind, a, b, c))}}
    return Race([c], lambda: [a.double() @ b.double()], tolerance, contenders)


_RACES = {
    f"{kind} {'x'.join(map(str, shape))}, {name}": partial(_race, kind, shape, layout)
    for kind in KINDS
    for shape in SHAPES
    for name, layout in LAYOUTS.items()
    if shape == SHAPES[0] or name == "a @ b"
}
SET = WideSet("GEMM in tf32, i8, fp8 and exact f32", _RACES, mean_goal=0.9)
