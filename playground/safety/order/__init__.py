"""Proves that each pipeline and arrive-and-wait barrier is used in order, before anything runs.

First every path is followed, with only the counts of stages as its state (`paths`). That settles a kernel
for all launches unless its guards matter, as in `if k + 2 < n: pipe.copy(k + 2)`. In that case the backward
slice of the steps (`slicing`) is run with the numbers of each block of this launch (`concrete_runs`). Both
rely on the proof that a block's threads take each step together.
"""

from .paths import require_order

__all__ = ["require_order"]
