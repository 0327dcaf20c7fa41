"""Ends the CUDA context from a notebook, and prints what that cell and the next ones gave, as JSON."""

import json

from shells import fresh_notebook

SETUP = [
    "%load_ext playground\nimport numpy as np, playground as pg\npg.use('auto')\nz = np.zeros(32, 'f4')",
    "%%simt\ndef bump(z: Disjoint):\n    z[index_1d()] += 1",
    "%%cpp\n__global__ void wild(float* z) { z[1LL << 40] = 1; }",
    "wild = wild.options(compiler='nvrtc')",
    "kept = pg.zeros(32)\nbump[1, 32](kept)",
]
CELLS = {
    "before": "print(bump[1, 32](z).backend, z[0])",
    "wild": "wild[1, 1](np.zeros(1, 'f4'))",
    "after": "print(bump[1, 32](z).backend, z[0])",
    "lazy": "print(bump[1, 32].lazy(pg.zeros(32)).first().to_host().sync()[0])",
    "new cell": "%%tile twice(pg.partition(z, 32))\ndef twice(z: Partition):\n    z.store(2 * z.load())",
    "its result": "print(z[0])",
    "lost tensor": "bump[1, 32](kept)",
    "asked for": "pg.use('gpu')",
}

if __name__ == "__main__":
    with fresh_notebook() as notebook:
        for cell in SETUP:
            notebook.run(cell)
        outcomes = {name: notebook.attempt(cell) for name, cell in CELLS.items()}
    said = {
        name: f"{type(each.error).__name__}: {each.error}" if each.error else each.printed.strip()
        for name, each in outcomes.items()
    }
    print(json.dumps(said), flush=True)
