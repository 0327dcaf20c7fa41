"""The memory that a tensor and its views share."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from weakref import WeakSet

import numpy as np

from playground.diagnostics import LaunchError
from playground.ir.types import Array, DType
from playground.safety.overlap import Footprint
from playground.safety.ownership import Placement

from . import backend
from .arrays import ArrayArgument, describe, host_view
from .gpu import Gpu

# Views are laid out before there is memory, so each storage has addresses of its own, above all real ones.
MOST_BYTES = 1 << 42
_FIRST_ADDRESS = 1 << 62
_ADDRESS_RANGES = 1 << 19
_PATTERN_ELEMENTS = 1 << 16

_numbers = itertools.count()
_allocating = threading.Lock()
# The storages whose memory another library has been given.
_exported: WeakSet[OwnStorage] = WeakSet()


@dataclass(frozen=True)
class MemoryRegion:
    """Some elements of one memory. Regions of different memories share none."""

    # A storage's number, or the device of another library's array.
    memory: tuple[str, int | None]
    footprint: Footprint


def region_of(array: ArrayArgument) -> MemoryRegion:
    """Where another library's array lies, which may be within one of our tensors."""
    footprint, device = array.placement.footprint, array.placement.device
    for storage in list(_exported):
        if storage.device == device and 0 <= footprint.address - storage.address < storage.nbytes:
            return storage.region(_moved(footprint, storage.origin - storage.address))
    return MemoryRegion(("device", device), footprint)


def out_of_memory(nbytes: int) -> LaunchError:
    return LaunchError(
        f"there is not enough memory for a tensor of {nbytes:,} bytes", hint="Use a smaller one."
    )


def _moved(footprint: Footprint, by: int) -> Footprint:
    return Footprint(footprint.address + by, footprint.shape, footprint.strides, footprint.itemsize)


class TensorStorage:
    dtype: DType
    # The number of the GPU that holds it; None for the host, and before it is allocated.
    device: int | None = None
    is_allocated = True
    # Its address is known to a graph or to another library, so it may not move from the host to a GPU.
    stays = False
    # Another library can reach it.
    is_shared = True
    read_only = False
    # The PyTorch tensor whose version counts the writes to it.
    torch_tensor: Any = None

    def region(self, footprint: Footprint) -> MemoryRegion:
        raise NotImplementedError

    def address_of(self, footprint: Footprint) -> int:
        return footprint.address

    def in_place(self, footprint: Footprint) -> ArrayArgument:
        """Describes these elements where they are now. It allocates and moves nothing."""
        raise NotImplementedError

    def allocate(self) -> None:
        """Gives it memory where kernels now run, or moves it there."""

    def share(self) -> None:
        """Is called before another library is given its address."""


class ForeignStorage(TensorStorage):
    """Another library's array, used in place."""

    def __init__(self, array: ArrayArgument) -> None:
        self._array, self.torch_tensor = array, array.torch_tensor
        self.dtype, self.device = array.dtype, array.placement.device
        self.read_only = array.placement.read_only

    def region(self, footprint: Footprint) -> MemoryRegion:
        return region_of(self._array.viewed(footprint))

    def in_place(self, footprint: Footprint) -> ArrayArgument:
        now = self._array
        if now.producer is not None:
            now = describe("a tensor's array", None, now.producer)
        if now.placement != self._array.placement:
            raise LaunchError(
                "the array that this tensor wraps has since been resized or moved",
                hint="Wrap it again, with pg.Tensor(array).",
            )
        owner = now.owner
        if now.on_host:
            owner = host_view(footprint, owner.dtype, owner, self.read_only)
        return now.viewed(footprint, owner=owner)


@dataclass(frozen=True)
class Recipe:
    """The first values of a tensor: the same each time, and on both backends."""

    values: Callable[[], Array]
    # The one element, if they are all alike.
    fill: Array | None = None


@dataclass(frozen=True, eq=False)
class Unallocated(ArrayArgument):
    """A tensor with no memory yet, which is enough to check or compile a launch. `owner` is its storage."""

    @cached_property
    def is_repacked(self) -> bool:
        return False

    @property
    def device_address(self) -> int:
        return self.placement.footprint.bounds[0]

    def host_span(self) -> Array:
        storage: OwnStorage = self.owner
        assert storage.recipe is not None
        if storage.recipe.fill is not None:
            return np.full(self.span, storage.recipe.fill)
        first = (self.device_address - storage.origin) // self.dtype.itemsize
        return storage.recipe.values()[first : first + self.span]


class OwnStorage(TensorStorage):
    def __init__(self, dtype: DType, size: int, recipe: Recipe) -> None:
        self.dtype, self.nbytes = dtype, size * dtype.itemsize
        self.recipe: Recipe | None = recipe
        self._number = next(_numbers)
        # Where its views' footprints start, and where its memory does.
        self.origin = _FIRST_ADDRESS + self._number % _ADDRESS_RANGES * MOST_BYTES
        self.address = 0
        self.is_allocated = self.is_shared = False
        self._memory: Any = None

    def region(self, footprint: Footprint) -> MemoryRegion:
        return MemoryRegion(("tensor", self._number), footprint)

    def address_of(self, footprint: Footprint) -> int:
        return footprint.address - self.origin + self.address

    def in_place(self, footprint: Footprint) -> ArrayArgument:
        if not self.is_allocated:
            return Unallocated(self.dtype, Placement(footprint, None, False), self)
        placement = Placement(_moved(footprint, self.address - self.origin), self.device, False)
        if self.device is None:
            view = host_view(placement.footprint, self.dtype.numpy, self._memory, False)
            return ArrayArgument(self.dtype, placement, view)
        return ArrayArgument(self.dtype, placement, self._memory, self._sharers_stream())

    def _sharers_stream(self) -> int | None:
        """A library that shares the memory may be at work on it, on PyTorch's stream or the default one."""
        if not self.is_shared:
            return None
        torch = sys.modules.get("torch")
        if torch is None or not torch.cuda.is_initialized():
            return 0
        return int(torch.cuda.current_stream(self.device).cuda_stream)

    def allocate(self) -> None:
        if self.device is not None or self.stays:
            return
        gpu = backend.select_gpu()
        with _allocating:
            try:
                if gpu is not None and self.device is None:
                    self._put_on(gpu)
                elif self.recipe is not None:
                    self._memory = self.recipe.values()
                    self.address = self._memory.ctypes.data
            except MemoryError:
                raise out_of_memory(self.nbytes) from None
            self.is_allocated, self.recipe = True, None

    def share(self) -> None:
        self.allocate()
        self.stays = self.is_shared = True
        _exported.add(self)

    def _put_on(self, gpu: Gpu) -> None:
        with gpu.in_use():
            memory = gpu.cuda.alloc(self.nbytes)
            if self.recipe is None or self.recipe.fill is None:
                gpu.copy_in(memory.ptr, self._memory if self.recipe is None else self.recipe.values())
            else:
                _fill(gpu, memory.ptr, self.nbytes, self.recipe.fill)
        self._memory, self.address, self.device = memory, memory.ptr, gpu.number


def _fill(gpu: Gpu, address: int, nbytes: int, element: Array) -> None:
    """A short run is copied in and then doubled, so the host never holds the whole."""
    pattern = np.full(min(_PATTERN_ELEMENTS, nbytes // element.itemsize), element)
    gpu.copy_in(address, pattern)
    filled = pattern.nbytes
    while filled < nbytes:
        gpu.copy(address + filled, address, min(filled, nbytes - filled))
        filled *= 2
    gpu.wait()
