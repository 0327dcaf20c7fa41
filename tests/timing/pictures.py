"""Makes the plots of docs/timing.md, and saves the measurements behind them. It needs a GPU and PyTorch.

cd tests && python -m timing.pictures FOLDER
"""

import base64
import sys
from pathlib import Path

import torch

import playground as pg
from support import simt, tile
from timing.kernels import SIMT_MATMUL, TILE_MATMUL, add, vecadd


def vectors(n):
    z, x, y = torch.rand(3, n, device="cuda")
    return pg.partition(z, 1024), x, y


def measurements():
    yield "timing", (adding := add.time(*vectors(2**26)))
    rivals = {"tiles": add, "threads": vecadd, "PyTorch": torch.add}
    yield "compare", pg.compare(rivals, *vectors(2**26))
    yield "sweep", pg.sweep(rivals, vectors, n=[4**power for power in range(5, 14)])
    c, a, b = torch.randn(3, 4096, 4096, device="cuda", dtype=torch.float16)
    tiled = tile(TILE_MATMUL).time(pg.partition(c, (128, 256)), a, b)
    threaded = simt(SIMT_MATMUL)[(128, 128), (16, 16)].time(*torch.randn(3, 2048, 2048, device="cuda"))
    yield (
        "roofline",
        pg.roofline({"add": adding, "product, threads, f32": threaded, "product, tiles, f16": tiled}),
    )


if __name__ == "__main__":
    for name, measurement in measurements():
        measurement.save(Path(sys.argv[1], f"{name}.json"))
        png = base64.b64decode(measurement._repr_mimebundle_()[0]["image/png"])
        Path(sys.argv[1], f"{name}.png").write_bytes(png)
