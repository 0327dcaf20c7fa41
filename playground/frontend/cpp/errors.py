"""Tells C++ that the reader lacks from C++ that is wrong, which is a plain CompileError."""

from playground.diagnostics import CompileError, Span
from playground.ir.types import DType


class Unsupported(CompileError):
    """NVRTC may well accept this, so the kernel can still run on a GPU."""

    _is_unsupported = True


class NarrowStore(Unsupported):
    """A store into a part of an argument's element. It can be read if the array is passed as `dtype`."""

    def __init__(self, message: str, span: Span, array: str, dtype: DType) -> None:
        super().__init__(message, span)
        self.array, self.dtype = array, dtype
