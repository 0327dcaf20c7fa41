"""Builds the functions and variables that our headers, in ../include, declare without defining.

    float y = __expf(x);        call(reader, __expf, [x])      ->  y = fast_exp x

Each module below registers the names that it builds. Any other name is something that the reader lacks.
"""

from . import numbers, printing, tensor_cores  # noqa: F401
from .lacking import lacked
from .ptx import asm
from .table import call
from .threads import variable

__all__ = ["asm", "call", "lacked", "variable"]
