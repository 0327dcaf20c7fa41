"""Encodes the tensor map that describes an array to TMA."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from playground.diagnostics import LaunchError
from playground.ir.formulas import Formula, evaluate
from playground.ir.hardware import TensorMap
from playground.ir.types import Array, Number, Shape
from playground.ir.values import Value

MAP_BYTES = 128


def encode(tensor: TensorMap, address: int, inputs: Mapping[Value, Number], spare_address: int) -> Array:
    """The map as a one-element array, which CuPy passes by value."""
    view = tensor.view

    def number(value: Formula | Value) -> int:
        if isinstance(value, Formula):
            return int(evaluate(value, inputs.__getitem__).item())
        return int(inputs[value] if value.constant is None else value.constant)

    extents = tuple(number(tensor.extents[axis]) for axis in tensor.axes)
    strides = tuple(number(view.strides[axis]) * view.dtype.itemsize for axis in tensor.axes[1:])
    if min(extents) <= 0:
        # TMA needs something to read. The status starts with a zero, unless there is a fault.
        address, extents = spare_address, (1,) * len(extents)
    kind = "TFLOAT32" if tensor.rounds_to_tf32 else f"UINT{8 * view.dtype.itemsize}"
    return _encoded(address, extents, strides, tensor.box, tensor.swizzle_bytes, kind)


@lru_cache(maxsize=256)
def _encoded(
    address: int, extents: Shape, strides: Shape, box: Shape, swizzle_bytes: int, kind: str
) -> Array:
    driver = importlib.import_module("cuda.bindings.driver")
    swizzle = f"{swizzle_bytes}B" if swizzle_bytes > 16 else "NONE"
    status, handle = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{kind}"),
        len(extents),
        address,
        [driver.cuuint64_t(extent) for extent in extents],
        # One dimension has no stride, but the driver wants a list all the same.
        [driver.cuuint64_t(stride) for stride in strides or (0,)],
        [driver.cuuint32_t(length) for length in box],
        [driver.cuuint32_t(1) for _ in box],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status != driver.CUresult.CUDA_SUCCESS:
        raise LaunchError(
            f"TMA refuses an array with extents {extents} and byte strides {strides}: {status.name}",
            hint="Pass a contiguous copy.",
        )
    return np.frombuffer(ctypes.string_at(handle.getPtr(), MAP_BYTES), [("words", "u8", MAP_BYTES // 8)])
