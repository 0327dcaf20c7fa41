"""Describes an array argument of any library: its dtype, and where its elements lie."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from playground.cuda import toolchain
from playground.diagnostics import LaunchError, Span, listing
from playground.frontend.lookup import host_dtype
from playground.ir.signature import ArrayFacts
from playground.ir.types import DTYPES, Array, DType, Shape, bf16, from_numpy
from playground.safety.overlap import Footprint
from playground.safety.ownership import Placement

# Kernels are specialised on whether arrays are aligned to this many bytes.
ALIGNMENT = 16
_DLPACK_HOST_DEVICES = (1, 3)
# A host view keeps its strides on the GPU, since they are what a learner studies, unless it is this sparse.
_MOST_WASTED_BYTES = 1 << 26


@dataclass(frozen=True, eq=False)
class ArrayArgument:
    dtype: DType
    placement: Placement
    # Keeps the memory alive. For an array on the host, it is the NumPy array.
    owner: Any
    # The stream whose work on the array must finish first.
    stream: int | None = None

    @property
    def shape(self) -> Shape:
        return self.placement.footprint.shape

    @property
    def on_host(self) -> bool:
        return self.placement.device is None

    @cached_property
    def is_repacked(self) -> bool:
        """Whether the kernel works on a dense copy, because it could not use the host array as it lies."""
        if not self.on_host:
            return False
        low, high = self.placement.footprint.bounds
        awkward = not (self.owner.dtype.isnative and self.owner.flags.aligned)
        return bool(awkward or high - low > 4 * self.owner.nbytes + _MOST_WASTED_BYTES)

    @cached_property
    def strides(self) -> Shape:
        """In elements, as the kernel sees them."""
        shape, itemsize = self.shape, self.dtype.itemsize
        if self.is_repacked or 0 in shape:
            strides = list(dense_strides(shape, 1))
        else:
            strides = [stride // itemsize for stride in self.placement.footprint.strides]
        # The stride of an axis of length one is arbitrary, and must not cause a recompile.
        strides = [stride if extent > 1 else 0 for stride, extent in zip(strides, shape, strict=True)]
        if shape and shape[-1] <= 1 and 1 not in strides:
            strides[-1] = 1
        return tuple(strides)

    @cached_property
    def origin(self) -> int:
        """How many elements lie below the one whose indices are all zero."""
        return -sum(
            min(stride, 0) * (extent - 1) for stride, extent in zip(self.strides, self.shape, strict=True)
        )

    @cached_property
    def span(self) -> int:
        """The number of elements from the lowest address to the highest."""
        reach = sum(
            abs(stride) * (extent - 1) for stride, extent in zip(self.strides, self.shape, strict=True)
        )
        return 0 if 0 in self.shape else reach + 1

    @property
    def span_bytes(self) -> int:
        return self.span * self.dtype.itemsize

    @property
    def device_address(self) -> int:
        """Of the lowest element. A host array's copy starts an allocation of its own."""
        return 0 if self.on_host else self.placement.footprint.address - self.origin * self.dtype.itemsize

    def facts(self, piece: Shape | None) -> ArrayFacts:
        itemsize = self.dtype.itemsize
        offsets = [
            self.device_address + self.origin * itemsize,
            *(s * itemsize for s in self.strides if s != 1),
        ]
        aligned = self.strides.count(1) <= 1 and all(
            offset >= 0 and offset % ALIGNMENT == 0 for offset in offsets
        )
        units = tuple(stride == 1 for stride in self.strides)
        ends = (
            aligned
            and len(units) > 1
            and any(units)
            and self.shape[units.index(True)] * itemsize % ALIGNMENT == 0
        )
        return ArrayFacts(self.dtype, units, aligned, piece, ends_aligned=ends)

    def host_span(self) -> Array:
        """A host array's flat run of elements: its own memory, unless it is repacked."""
        if self.is_repacked or not self.span:
            return np.array(self.owner, self.dtype.numpy, order="C").reshape(-1)
        lowest = self.owner[
            (*(slice(-1, None) if stride < 0 else slice(0, 1) for stride in self.strides), None)
        ]
        return strided(lowest, (self.span,), (1,))

    def shaped(self, flat: Array) -> Array:
        """The array's own elements within a flat run."""
        return strided(flat[self.origin :], self.shape, self.strides)


class OurArray:
    """The base of `pg.Tensor`."""

    def _for_launch(self) -> ArrayArgument:
        raise NotImplementedError


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def strided(first: Array, shape: Shape, strides: Shape) -> Array:
    # as_strided goes through the array interface, which cannot name bf16.
    raw = first.view(f"u{first.itemsize}")
    return as_strided(raw, shape, [stride * first.itemsize for stride in strides]).view(first.dtype)


def is_array(thing: object) -> bool:
    if isinstance(thing, np.generic | type):
        return False
    names = ("__cuda_array_interface__", "__dlpack__", "__array_interface__")
    return isinstance(thing, np.ndarray | OurArray) or any(
        hasattr(type(thing), name) or name in getattr(thing, "__dict__", ()) for name in names
    )


def is_cupy(thing: object) -> bool:
    return type(thing).__module__ == "cupy"


def is_op(thing: object) -> bool:
    """Whether it is a lazy op, which is easily mistaken for the array that it will yield."""
    return hasattr(type(thing), "sync_on")


def shape_of(thing: Any) -> Shape:
    """Empty for what is no array. One that only has a protocol may have no `shape`."""
    if not is_array(thing):
        return ()
    return tuple(thing.shape) if hasattr(thing, "shape") else describe("an argument", None, thing).shape


def describe(name: str, span: Span | None, thing: Any) -> ArrayArgument:
    try:
        argument = _describe(thing)
    except (BufferError, RuntimeError, TypeError, ValueError, KeyError, toolchain.Unavailable) as error:
        raise LaunchError(f"{name} cannot be used as an array: {error}", span) from None
    footprint = argument.placement.footprint
    if not argument.on_host and any(n % footprint.itemsize for n in (footprint.address, *footprint.strides)):
        raise LaunchError(
            f"{name} is not aligned to its {footprint.itemsize}-byte elements", span, hint="Pass a copy."
        )
    return argument


def _describe(thing: Any) -> ArrayArgument:
    if isinstance(thing, np.ndarray):
        return _from_numpy(thing)
    if isinstance(thing, OurArray):
        return thing._for_launch()
    if "torch" in sys.modules and isinstance(thing, sys.modules["torch"].Tensor):
        return _from_torch(thing)
    if is_cupy(thing):
        return _on_device(thing, _dtype(thing.dtype), thing.data.ptr, thing.strides, thing.device.id)
    if (interface := getattr(thing, "__cuda_array_interface__", None)) is not None:
        return _from_interface(thing, interface)
    if not hasattr(thing, "__dlpack__"):
        return _from_numpy(np.asarray(thing))
    if thing.__dlpack_device__()[0] in _DLPACK_HOST_DEVICES:
        return _from_numpy(_from_host_dlpack(thing))
    return _describe(toolchain.cupy().from_dlpack(thing))


def _from_host_dlpack(thing: Any) -> Array:
    try:
        array = np.from_dlpack(thing)
        return _writable(array) if not array.flags.writeable and _predates_read_only(thing) else array
    except (BufferError, RuntimeError):
        if not hasattr(thing, "__array__"):
            raise
    # NumPy takes no bf16 through DLPack. What it gets this way may be a copy, so it is only an input.
    array = np.asarray(thing).view()
    array.flags.writeable = False
    return array


def _predates_read_only(producer: Any) -> bool:
    """Before DLPack 1.0 all was writable, which is how CuPy and PyTorch take it. NumPy takes the opposite."""
    try:
        producer.__dlpack__(max_version=(1, 0))
    except TypeError:
        return True
    return False


def _writable(array: Array) -> Array:
    interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


def _unsupported(dtype: object) -> TypeError:
    return TypeError(f"kernels do not have the dtype {dtype}. Convert it to one of {listing(DTYPES, 'or')}")


def _dtype(dtype: np.dtype[Any]) -> DType:
    if (found := from_numpy(dtype)) is None:
        raise _unsupported(dtype)
    return found


def _from_numpy(array: Array) -> ArrayArgument:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError("a kernel would ignore its mask. Pass .filled(value) or .data")
    array = np.asarray(array)
    dtype = _dtype(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())
    footprint = Footprint(array.ctypes.data, array.shape, array.strides, array.itemsize)
    return ArrayArgument(dtype, Placement(footprint, None, not array.flags.writeable), array)


def _on_device(
    owner: Any, dtype: DType, address: int, strides: Shape, device: int, stream: int | None = None
) -> ArrayArgument:
    footprint = Footprint(address, tuple(owner.shape), tuple(strides), dtype.itemsize)
    return ArrayArgument(dtype, Placement(footprint, device, False), owner, stream)


def _from_torch(tensor: Any) -> ArrayArgument:
    torch = sys.modules["torch"]
    if (dtype := host_dtype(tensor.dtype)) is None:
        raise _unsupported(tensor.dtype)
    if tensor.layout is not torch.strided or tensor.is_neg():
        raise TypeError("it is sparse or lazily negated. Pass .to_dense() or .resolve_neg()")
    if not tensor.is_cuda:
        plain = tensor.detach()
        return _from_numpy(
            plain.view(torch.int16).numpy().view(bf16.numpy) if dtype is bf16 else plain.numpy()
        )
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    return _on_device(tensor, dtype, tensor.data_ptr(), strides, tensor.device.index, stream)


def _from_interface(owner: Any, interface: dict[str, Any]) -> ArrayArgument:
    if interface.get("mask") is not None:
        raise TypeError("a kernel would ignore its mask")
    dtype, shape = _dtype(np.dtype(interface["typestr"])), tuple(interface["shape"])
    address, read_only = interface["data"]
    dense = dense_strides(shape, dtype.itemsize)
    runtime = toolchain.cupy().cuda.runtime
    device = runtime.pointerGetAttributes(address).device if address else runtime.getDevice()
    if device < 0:
        raise TypeError("its __cuda_array_interface__ does not point to GPU memory")
    footprint = Footprint(address or 0, shape, tuple(interface.get("strides") or dense), dtype.itemsize)
    return ArrayArgument(dtype, Placement(footprint, device, read_only), owner, interface.get("stream"))
