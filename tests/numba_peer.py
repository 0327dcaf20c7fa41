"""Imports real Numba's CUDA modules."""

import importlib

import numpy as np


def import_cuda(submodule=""):
    if not hasattr(np, "row_stack"):  # Numba-CUDA looks it up, and NumPy 2.5 removed it.
        np.row_stack = np.vstack  # noqa: NPY201
    return importlib.import_module(f"numba.cuda.{submodule}".rstrip("."))
