"""A kernel with a bug, its repair, and what must be said about it.

Every kernel is `k(out, x)`. Its `def` is line 2 of the cell, so its body starts at line 3.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import playground as pg
from support import distinct, simt


@dataclass(frozen=True)
class Bug:
    kind: int
    name: str
    body: str
    # Pairs of old and new text.
    repair: list[tuple[str, str]]
    expected: Callable
    # The lines that the message points at, in order, and phrases that it holds.
    lines: list[int]
    says: list[str]
    error: type = pg.RaceWarning
    geometry: tuple = (1, 64)
    size: int = 64
    dtype: str = "i4"

    def kernel(self, repaired=False, unsafe=True):
        body = textwrap.dedent(self.body).strip("\n")
        for old, new in self.repair if repaired else ():
            assert old in body
            body = body.replace(old, new)
        name = f"{'repaired' if repaired else 'broken'}_{self.name}"
        return simt(f"def {name}(out, x):\n{textwrap.indent(body, '    ')}", unsafe=unsafe)[self.geometry]

    def arguments(self):
        x = distinct(self.size, self.dtype)
        return np.zeros(np.shape(self.expected(x)), self.dtype), x
