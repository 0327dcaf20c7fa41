"""Tells C++ that the reader lacks from C++ that is wrong, which is a plain CompileError."""

from playground.diagnostics import CompileError


class Unsupported(CompileError):
    """NVRTC may well accept this, so the kernel can still run on a GPU."""

    _is_unsupported = True
