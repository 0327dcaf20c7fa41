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
    MeasurementError,
    OwnershipError,
    RaceError,
    RaceWarning,
    UnprovedError,
)
from .runtime.backend import use
from .runtime.compiled import Compiled
from .runtime.define import simt, tile
from .runtime.experiments.autotuning import autotune
from .runtime.experiments.comparison import Comparison, compare, roofline
from .runtime.experiments.sweeps import Sweep, sweep
from .runtime.experiments.tuning import Tuning
from .runtime.interop.cpp import cpp
from .runtime.interop.translation import Translation, translate
from .runtime.kernel import Kernel
from .runtime.lazy.graph import Graph
from .runtime.lazy.op import Op, zip
from .runtime.measuring.measurement import load
from .runtime.measuring.timing import Roofline, Timing
from .runtime.partition import Partitioned, partition
from .runtime.results import Launch, Verdict
from .runtime.tensors.creation import arange, full, ones, rand, randn, to_device, zeros
from .runtime.tensors.random_states import create_xoroshiro128p_states
from .runtime.tensors.tensor import Tensor
from .runtime.traces.trace import Trace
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
