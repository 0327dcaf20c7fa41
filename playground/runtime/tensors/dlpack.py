"""Exports bf16, which DLPack has and neither NumPy nor CuPy 13 can name."""

from __future__ import annotations

import ctypes
from typing import Any

_BFLOAT = 4
# Where the code of the dtype lies in each kind of capsule, by dlpack.h.
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def as_bf16(capsule: Any) -> Any:
    """Relabels a capsule of u16 that nobody has consumed."""
    name = _name_of(capsule)
    ctypes.c_uint8.from_address(_pointer_in(capsule, name) + _CODE_OFFSETS[name]).value = _BFLOAT
    return capsule
