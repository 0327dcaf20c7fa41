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
from .runtime.autotuning import autotune
from .runtime.backend import use
from .runtime.comparison import Comparison, compare, roofline
from .runtime.cpp import cpp
from .runtime.define import simt, tile
from .runtime.kernel import Kernel
from .runtime.lazy.graph import Graph
from .runtime.lazy.op import Op, zip
from .runtime.measurement import load
from .runtime.partition import partition
from .runtime.results import Compiled, Launch, Timing, Trace, Verdict
from .runtime.sweeps import Sweep, sweep
from .runtime.tensors.creation import arange, full, ones, rand, randn, to_device, zeros
from .runtime.tensors.tensor import Tensor
from .runtime.timing import Roofline
from .runtime.translation import Translation, translate
from .runtime.tuning import Tuning
from .widgets.explore import explore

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
