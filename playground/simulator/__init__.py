"""Runs the IR of any stage on NumPy, over many threads at once. Internal.

A value is an array that broadcasts to (blocks, threads, *shape), so what is the same for all
threads is computed once. At the tile stage a block counts as one thread. Threads run in lockstep,
which hides every missing barrier, so races are found from shadow state and never from values.
"""

from .memory import GlobalArray
from .recorder import Recorder
from .run import Limits, Outcome, simulate

__all__ = ["GlobalArray", "Limits", "Outcome", "Recorder", "simulate"]
