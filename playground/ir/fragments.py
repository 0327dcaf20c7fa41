"""What mma.sync calls each dtype, and how long its operands are along k."""

from __future__ import annotations

from .types import DType

_PTX_KINDS = {"i8": "s8", "f32": "tf32"}


def ptx_kind(dtype: DType) -> str:
    return _PTX_KINDS.get(dtype.name, dtype.name)


def depth_of(dtype: DType) -> int:
    """The length along k of one instruction's operands, which is 32 bytes."""
    return 32 // dtype.itemsize
