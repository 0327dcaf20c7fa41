"""Reads and edits DLPack capsules, whose layout is that of dlpack.h.

The libraries' own importers lose what a launch needs: CuPy's ignores the read-only flag, and NumPy's has no
bf16. A capsule is only read here and never consumed, so dropping it gives the memory back to its producer.
"""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import Any

from playground.ir.types import Shape

# The kinds of device.
HOST, CUDA, PINNED_HOST, MANAGED = 1, 2, 3, 13
# How DLPack and the CUDA array interface name the default stream, since they forbid 0.
DEFAULT_STREAM = 1

_VERSION = (1, 0)
_READ_ONLY, _IS_COPIED = 1, 2
# The codes of dtypes: those whose names end in their width, and the others.
_KINDS = {0: "int", 1: "uint", 2: "float", 5: "complex"}
_NAMES = {4: "bfloat16", 6: "bool", 10: "float8_e4m3fn", 12: "float8_e5m2"}


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Export:
    """An array, as its producer describes it."""

    # Keeps the memory alive.
    capsule: Any
    address: int
    shape: Shape
    # In bytes. None if the array is dense.
    strides: Shape | None
    # As NumPy names it.
    dtype: str
    # None if the producer has a way to say so and did not use it.
    read_only: bool | None
    # The memory is not the producer's own, so it would never see a write.
    is_copy: bool


def export_of(producer: Any, stream: int | None) -> Export:
    """The producer makes `stream` wait until the values are ready. On the host, it waits itself."""
    read_only: bool | None = None
    try:
        capsule = producer.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:
        # Before DLPack 1.0 every array was writable.
        capsule, read_only = producer.__dlpack__(**({} if stream is None else {"stream": stream})), False
    tensor, versioned = _contents(capsule)
    is_copy = versioned is not None and bool(versioned.flags & _IS_COPIED)
    if versioned is not None:
        read_only = bool(versioned.flags & _READ_ONLY)
    if tensor.lanes != 1 or tensor.code not in (*_NAMES, *_KINDS):
        raise TypeError(f"kernels do not have its dtype (DLPack code {tensor.code}, {tensor.bits} bits)")
    dtype = _NAMES.get(tensor.code) or f"{_KINDS[tensor.code]}{tensor.bits}"
    shape, strides = tuple(tensor.shape[: tensor.ndim]), None
    if tensor.strides:
        strides = tuple(stride * tensor.bits // 8 for stride in tensor.strides[: tensor.ndim])
    return Export(capsule, tensor.data + tensor.byte_offset, shape, strides, dtype, read_only, is_copy)


def relabel(capsule: Any, dtype: str) -> None:
    """For a capsule of unsigned integers, since neither NumPy nor CuPy 13 can export bf16 or 8-bit floats."""
    _contents(capsule)[0].code = next(code for code, name in _NAMES.items() if name == dtype)


def mark_read_only(capsule: Any) -> None:
    """CuPy has no read-only arrays, so its capsules never have the flag."""
    if (versioned := _contents(capsule)[1]) is None:
        raise BufferError("this tensor is read-only, which DLPack cannot say before version 1.0. Pass a copy")
    if not versioned.flags & _IS_COPIED:
        versioned.flags |= _READ_ONLY


def _contents(capsule: Any) -> tuple[_DLTensor, _Versioned | None]:
    name = _name_of(capsule)
    if name == b"dltensor":
        return _DLTensor.from_address(_pointer_in(capsule, name)), None
    versioned = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
    if versioned.major > _VERSION[0]:
        raise BufferError(f"it uses DLPack {versioned.major}, and only version {_VERSION[0]} can be read")
    return versioned.tensor, versioned
