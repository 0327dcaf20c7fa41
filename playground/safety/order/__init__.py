"""Proves that each pipeline and arrive-and-wait barrier is used in order, before anything runs.

First every path is followed, with only the counts of stages as its state (`paths`). That settles a kernel
for all launches unless its guards matter, as in `if k + 2 < n: pipe.copy(k + 2)`. Then the control flow that
leads to the steps (`skeletons`) is run for each block of this launch (`rehearsals`). Both rely on the proof
that a block's threads take each step together.
"""

from .paths import require_order

__all__ = ["require_order"]
