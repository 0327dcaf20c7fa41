"""A Jupyter-native playground for GPU kernels. In a notebook, start with `%load_ext playground`.

The public API is `__all__`, here and in `lang`, `exercises` and `lessons`, with the magics and the command
line. Everything else is internal.
"""

from __future__ import annotations

import importlib
from typing import Any

from . import exercises
from .diagnostics import (
    CompileError,
    KernelError,
    KernelFault,
    LaunchError,
    MaskWarning,
    MeasurementError,
    OwnershipError,
    RaceError,
    RaceWarning,
    UnprovedError,
)
from .experiments.autotuning import autotune
from .experiments.comparison import Comparison, compare, roofline
from .experiments.sweeps import Sweep, sweep
from .experiments.tuning import Tuning
from .kernel import Kernel
from .kernel.define import cpp, simt, tile
from .lazy.graph import Graph
from .lazy.op import Op, zip
from .runtime.backend import use
from .runtime.compiled import Compiled
from .runtime.in_flight import synchronize
from .runtime.partition import Partitioned, partition
from .runtime.results import Launch, Verdict
from .runtime.tensors.creation import arange, full, ones, rand, randn, zeros
from .runtime.tensors.random_states import create_xoroshiro128p_states
from .runtime.tensors.tensor import Tensor, to_device
from .timing.measurement import load
from .timing.timing import Roofline, Timing
from .tracing.trace import Trace
from .translate import Translation, translate
from .widgets.explore import explore

__version__ = "0.1.0"

__all__ = [
    "Comparison",
    "CompileError",
    "Compiled",
    "Graph",
    "Kernel",
    "KernelError",
    "KernelFault",
    "Launch",
    "LaunchError",
    "MaskWarning",
    "MeasurementError",
    "Op",
    "OwnershipError",
    "Partitioned",
    "RaceError",
    "RaceWarning",
    "Roofline",
    "Sweep",
    "Tensor",
    "Timing",
    "Trace",
    "Translation",
    "Tuning",
    "UnprovedError",
    "Verdict",
    "arange",
    "autotune",
    "compare",
    "cpp",
    "create_xoroshiro128p_states",
    "exercises",
    "explore",
    "full",
    "load",
    "ones",
    "partition",
    "rand",
    "randn",
    "roofline",
    "simt",
    "sweep",
    "synchronize",
    "tile",
    "to_device",
    "translate",
    "use",
    "zeros",
    "zip",
]


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext playground`."""
    importlib.import_module("magics").load(shell)
