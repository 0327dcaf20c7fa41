"""Describes an array argument of any library: its dtype, and where its elements lie."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided

from playground.cuda import toolchain
from playground.diagnostics import LaunchError, Span, listing
from playground.frontend.core.lookup import host_dtype
from playground.ir.program import Track
from playground.ir.signature import ArrayFacts
from playground.ir.types import DTYPES, EXTENSION_DTYPES, Array, DType, Shape, common_divisor, from_numpy
from playground.safety.overlap import Footprint
from playground.safety.ownership import Placement

from . import dlpack

# Kernels are specialised on whether arrays are aligned to this many bytes.
ALIGNMENT = 16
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
    # The library's own object, if it must be asked again before each use: it may have been given other
    # memory, or be at work on another stream.
    producer: Any = None
    # Keeps the memory alive, if the array came through DLPack.
    capsule: Any = None
    # The PyTorch tensor whose version counts the writes to this memory.
    torch_tensor: Any = None
    # The shape that the user's array has, if the kernel sees it through a pointer.
    given_shape: Shape | None = None
    # The kernel sees the flat run of `span` elements, and steps through it by the array's own strides.
    is_pointer: bool = False
    # It only stands for arrays of some shape, and nothing lies at its address.
    is_stand_in: bool = False

    @property
    def shape(self) -> Shape:
        return self.placement.footprint.shape

    @property
    def on_host(self) -> bool:
        return self.placement.device is None

    @cached_property
    def is_repacked(self) -> bool:
        """Whether the kernel works on a dense copy, because it could not use the host array's own layout."""
        if not self.on_host:
            return False
        low, high = self.placement.footprint.bounds
        awkward = not (self.owner.dtype.isnative and self.owner.flags.aligned)
        is_sparse = high - low > 4 * self.owner.nbytes + _MOST_WASTED_BYTES
        return bool(awkward or (is_sparse and not self.is_pointer))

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
        """The lowest element's address. 0 for a host array, whose copy will start an aligned allocation."""
        return 0 if self.on_host else self.placement.footprint.address - self.origin * self.dtype.itemsize

    def facts(self, piece: Shape | None, track: Track = "simt") -> ArrayFacts:
        """Only tile kernels choose among vector widths, so the others are not compiled again for each."""
        itemsize, units = self.dtype.itemsize, tuple(stride == 1 for stride in self.strides)
        start = common_divisor(ALIGNMENT, self.device_address + self.origin * itemsize)
        strides = common_divisor(ALIGNMENT, *(stride * itemsize for stride in self.strides if stride != 1))
        if min(self.strides, default=0) < 0:
            start = strides = 1
        aligned = start == strides == ALIGNMENT and sum(units) <= 1
        if track != "tile" and not (aligned and len(units) > 1):
            return ArrayFacts(self.dtype, units, aligned, piece)
        row_bytes, vector_bytes = (
            self.shape[units.index(True)] * itemsize if any(units) else 0,
            min(start, strides),
        )
        ends = row_bytes > 0 and vector_bytes > itemsize and row_bytes % vector_bytes == 0
        partly = (1, 1) if aligned else (start, strides)
        return ArrayFacts(self.dtype, units, aligned, piece, ends_aligned=ends, partly_aligned=partly)

    def viewed(self, footprint: Footprint, **changes: Any) -> Self:
        """Other elements of the same memory, or the same ones in another shape."""
        return replace(self, placement=replace(self.placement, footprint=footprint), **changes)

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


class StreamHandle(int):
    """CuPy destroys a stream with its last reference, and an op or a graph may need it after that."""

    owner: object

    def __new__(cls, handle: int, owner: object) -> Self:
        made = super().__new__(cls, handle)
        made.owner = owner
        return made


class OurArray:
    """An array that describes itself to a launch, as `pg.Tensor` does."""

    def _for_launch(self) -> ArrayArgument:
        raise NotImplementedError


def dense_strides(shape: Shape, itemsize: int) -> Shape:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_row_major(shape: Shape, strides: Shape, itemsize: int) -> bool:
    """The stride of an axis of length one does not matter."""
    dense = dense_strides(shape, itemsize)
    return all(n <= 1 or have == need for n, have, need in zip(shape, strides, dense, strict=True))


def strided(first: Array, shape: Shape, strides: Shape) -> Array:
    # as_strided goes through the array interface, which cannot name bf16.
    raw = first.view(f"V{first.itemsize}")
    return as_strided(raw, shape, [stride * first.itemsize for stride in strides]).view(first.dtype)


def host_view(footprint: Footprint, dtype: np.dtype[Any], owner: object, read_only: bool) -> Array:
    """A NumPy array over host memory that `owner` keeps alive."""
    if not footprint.size:
        return np.empty(footprint.shape, dtype)
    interface = {
        "version": 3,
        "data": (footprint.address, read_only),
        "shape": footprint.shape,
        "strides": footprint.strides,
        # The array interface cannot name bf16.
        "typestr": f"|V{footprint.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


def bump_versions(torch_tensors: Iterable[Any]) -> None:
    """Tells autograd that they were written, so that it refuses a backward pass that needs the old values."""
    for tensor in torch_tensors:
        sys.modules["torch"].autograd.graph.increment_version(tensor)


# True while our custom operator looks at a kernel, for which it needs the real one.
is_in_the_operator = ContextVar("is_in_the_operator", default=False)


def _has_torch() -> bool:
    return sys.modules.get("torch") is not None


# The mark of `torch.compiler.assume_constant_result`. PyTorch's tracer would otherwise go through all of
# `sys.modules`, and fail if that imports something.
vars(_has_torch)["_dynamo_marked_constant"] = True


def is_tracing() -> bool:
    """Whether `torch.compile` or `torch.export` is reading this call, and not running it."""
    if not _has_torch():
        return False
    import torch

    if torch.compiler.is_dynamo_compiling():
        return True
    # Launches also work with a PyTorch that is too old to have this function.
    return getattr(torch.compiler, "is_exporting", bool)() and not is_in_the_operator.get()


def require_unambiguous_dtype(given: object) -> None:
    if isinstance(given, str) and given in ("i8", "u8"):
        kind = "int" if given == "i8" else "uint"
        raise LaunchError(
            f'the dtype "{given}" is ambiguous: it is one byte in a kernel, but eight bytes in NumPy',
            hint=f'Write "{kind}8" for one byte, or "{kind}64" for eight.',
        )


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
    if _is_torch(thing):
        return replace(_from_torch(thing), producer=thing, torch_tensor=thing)
    if is_cupy(thing):
        return _on_device(thing, _dtype(thing.dtype), thing.data.ptr, thing.strides, thing.device.id)
    interface = getattr(thing, "__cuda_array_interface__", None)
    if interface is not None and interface.get("mask") is not None:
        raise TypeError("a kernel would ignore its mask")
    has_dlpack = hasattr(thing, "__dlpack__") and hasattr(thing, "__dlpack_device__")
    if interface is None:
        return _from_dlpack(thing, None) if has_dlpack else _from_numpy(np.asarray(thing))
    # An interface that names no stream, as JAX's, does not say when the values are ready. DLPack does.
    if has_dlpack and interface.get("stream") is None:
        with suppress(BufferError):
            return _from_dlpack(thing, interface)
    return _from_interface(thing, interface)


def _from_dlpack(producer: Any, interface: dict[str, Any] | None) -> ArrayArgument:
    kind, number = producer.__dlpack_device__()
    if kind in (dlpack.HOST, dlpack.PINNED_HOST):
        return _from_host_dlpack(producer)
    if kind not in (dlpack.CUDA, dlpack.MANAGED):
        raise TypeError("it is neither on the host nor on an NVIDIA GPU")
    stream = toolchain.cupy().cuda.get_current_stream(number)
    export = dlpack.export_of(producer, stream.ptr or dlpack.DEFAULT_STREAM)
    dtype, footprint = _layout(export)
    placement = Placement(footprint, _device_at(export.address), _is_read_only(export, interface))
    return ArrayArgument(
        dtype, placement, producer, StreamHandle(stream.ptr, stream), producer, export.capsule
    )


def _from_host_dlpack(producer: Any) -> ArrayArgument:
    try:
        export = dlpack.export_of(producer, None)
    except (BufferError, RuntimeError):
        if not hasattr(producer, "__array__"):
            raise
        # What NumPy gets this way may be a copy, so it is only an input.
        array = np.asarray(producer).view()
        array.flags.writeable = False
        return _from_numpy(array)
    dtype, footprint = _layout(export)
    view = host_view(footprint, dtype.numpy, export.capsule, _is_read_only(export, None))
    is_shared = footprint.size and not export.is_copy
    return replace(_from_numpy(view), producer=producer if is_shared else None, capsule=export.capsule)


def _layout(export: dlpack.Export) -> tuple[DType, Footprint]:
    dtype = _dtype(np.dtype(export.dtype))
    strides = export.strides or dense_strides(export.shape, dtype.itemsize)
    return dtype, Footprint(export.address, export.shape, strides, dtype.itemsize)


def _is_read_only(export: dlpack.Export, interface: dict[str, Any] | None) -> bool:
    """An array of which neither protocol says anything is read-only, as in NumPy. JAX's bf16 is one."""
    claims = {export.read_only, None if interface is None else bool(interface["data"][1])}
    return export.is_copy or True in claims or False not in claims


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
    placement = Placement(footprint, None, not array.flags.writeable)
    return ArrayArgument(dtype, placement, array, torch_tensor=_torch_tensor_behind(array))


def _is_torch(thing: object) -> bool:
    return sys.modules.get("torch") is not None and isinstance(thing, sys.modules["torch"].Tensor)


def _torch_tensor_behind(array: Array) -> Any:
    """What `tensor.numpy()` gives has a base that shares the tensor's version."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    return base if _is_torch(base) else None


def _on_device(
    owner: Any, dtype: DType, address: int, strides: Shape, device: int, stream: int | None = None
) -> ArrayArgument:
    footprint = Footprint(address, tuple(owner.shape), tuple(strides), dtype.itemsize)
    return ArrayArgument(dtype, Placement(footprint, device, False), owner, stream)


def _from_torch(tensor: Any) -> ArrayArgument:
    torch = sys.modules["torch"]
    if (dtype := host_dtype(tensor.dtype)) is None:
        raise _unsupported(tensor.dtype)
    if tensor.layout is not torch.strided or tensor.is_neg() or tensor.is_conj():
        raise TypeError(
            "it is sparse, or lazily negated or conjugated. "
            "Pass .to_dense(), .resolve_neg() or .resolve_conj()"
        )
    if not tensor.is_cuda:
        plain = tensor.detach()
        if dtype in EXTENSION_DTYPES:
            plain = plain.view(getattr(torch, f"int{dtype.bits}"))
        return _from_numpy(plain.numpy().view(dtype.numpy))
    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
    stream = torch.cuda.current_stream(tensor.device).cuda_stream
    return _on_device(tensor, dtype, tensor.data_ptr(), strides, tensor.device.index, stream)


def _from_interface(producer: Any, interface: dict[str, Any]) -> ArrayArgument:
    # The typestr of a record gives only its size.
    is_record = getattr(getattr(producer, "dtype", None), "names", None)
    dtype = _dtype(producer.dtype if is_record else np.dtype(interface["typestr"]))
    shape = tuple(interface["shape"])
    address, read_only = interface["data"]
    strides = tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize))
    placement = Placement(
        Footprint(address or 0, shape, strides, dtype.itemsize), _device_at(address), read_only
    )
    # Numba names no stream when its work is on the default one.
    return ArrayArgument(dtype, placement, producer, interface.get("stream") or 0, producer)


def _device_at(address: int) -> int:
    runtime = toolchain.cupy().cuda.runtime
    device: int = runtime.pointerGetAttributes(address).device if address else runtime.getDevice()
    if device < 0:
        raise TypeError("it says that it is on a GPU, but does not point to GPU memory")
    return device
