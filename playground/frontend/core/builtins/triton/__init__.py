"""Triton's language: `tl`, `tl.math`, libdevice and the methods of tensors. Importing these fills `names`."""

from . import arithmetic, debugging, dtypes, libdevice, memory, reductions, shapes  # noqa: F401
from .names import REEXPORTED, ROOTS, TritonModule

__all__ = ["REEXPORTED", "ROOTS", "TritonModule"]
