"""cuda-oxide, the dialect of %%simt cells. Importing the modules below fills its table."""

from . import atomics, disjoint, tensor_cores, threads, warps
from .kernels import DIALECT

__all__ = ["DIALECT", "atomics", "disjoint", "tensor_cores", "threads", "warps"]
