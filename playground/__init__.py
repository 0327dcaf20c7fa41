"""A Jupyter-native playground for GPU kernels. In a notebook, start with `%load_ext playground`.

The public API is `__all__`, `playground.lang`, the magics and the command line. Everything else is internal.
"""

from __future__ import annotations

import importlib
from typing import Any

from .diagnostics import (
    CompileError,
    KernelError,
    KernelFault,
    LaunchError,
    OwnershipError,
    RaceError,
    RaceWarning,
    UnprovedError,
)
from .runtime.backend import use
from .runtime.define import simt, tile
from .runtime.kernel import Kernel
from .runtime.partition import partition
from .runtime.results import Compiled, Launch, Timing, Trace, Verdict

__all__ = [
    "CompileError",
    "Compiled",
    "Kernel",
    "KernelError",
    "KernelFault",
    "Launch",
    "LaunchError",
    "OwnershipError",
    "RaceError",
    "RaceWarning",
    "Timing",
    "Trace",
    "UnprovedError",
    "Verdict",
    "partition",
    "simt",
    "tile",
    "use",
]


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext playground`."""
    importlib.import_module("magics").load(shell)
