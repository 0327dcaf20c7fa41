"""The tensor: a view of a storage, which asks who holds its elements before it gives them out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from playground.cuda import toolchain
from playground.diagnostics import LaunchError, a_or_an
from playground.ir.types import Array, Shape, bf16
from playground.safety.overlap import Footprint, overlaps

from .. import dlpack, sites
from ..arrays import ArrayArgument, OurArray, bump_versions, describe, is_array
from ..gpu import gpu_holding
from ..partition import Partitioned, partition, whole
from ..snapshots import host_copy
from . import loans, views
from .storage import ForeignStorage, Region, Storage, Unallocated, out_of_memory, region_of


class Tensor(OurArray):
    """An array whose owner is known. `pg.zeros` and its kin make one; `pg.Tensor(array)` wraps a NumPy,
    CuPy or PyTorch array, and shares its memory."""

    _storage: Storage
    _footprint: Footprint

    def __init__(self, array: Any) -> None:
        if isinstance(array, Tensor):
            self._storage, self._footprint = array._storage, array._footprint
            return
        if not is_array(array):
            raise LaunchError(
                f"Tensor() wraps an array, but is given {a_or_an(type(array).__name__)}",
                hint="pg.to_device makes a tensor of a list, and pg.zeros one of a shape.",
            )
        described = describe("what Tensor() is given", None, array)
        self._storage, self._footprint = ForeignStorage(described), described.placement.footprint

    @classmethod
    def _of(cls, storage: Storage, footprint: Footprint) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._storage, tensor._footprint = storage, footprint
        return tensor

    @property
    def shape(self) -> Shape:
        return self._footprint.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._storage.dtype.numpy

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self._footprint.size

    @property
    def nbytes(self) -> int:
        return self.size * self._footprint.itemsize

    @property
    def device(self) -> str | None:
        """Where it is: "cpu", or "cuda:0" and so on. None until it is allocated."""
        if not self._storage.is_allocated:
            return None
        return "cpu" if self._storage.device is None else f"cuda:{self._storage.device}"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor with no dimensions has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Tensor({self._storage.dtype}, shape={self.shape})"

    # Views

    def __getitem__(self, key: Any) -> Tensor:
        return Tensor._of(self._storage, views.indexed(self._footprint, key))

    def reshape(self, *shape: int | Sequence[int]) -> Tensor:
        """A view, never a copy. One length may be -1."""
        return Tensor._of(self._storage, views.reshaped(self._footprint, _spread(shape)))

    def transpose(self, *axes: int | Sequence[int]) -> Tensor:
        """A view with its axes in this order, or else reversed."""
        return Tensor._of(self._storage, views.transposed(self._footprint, _spread(axes)))

    @property
    def T(self) -> Tensor:  # noqa: N802
        return self.transpose()

    def partition(self, tile_shape: int | Sequence[int]) -> Partitioned:
        """As `pg.partition`."""
        return partition(self, tile_shape)

    # Values

    def to_host(self) -> Array:
        """A copy of the values, as a NumPy array."""
        self._require_free(writes=False)
        return self._host_copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a tensor's values reach NumPy only as a copy. np.from_dlpack shares memory.")
        return np.asarray(self.to_host(), dtype)

    def __float__(self) -> float:
        return float(self.to_host().item())

    def __int__(self) -> int:
        return int(self.to_host().item())

    def __bool__(self) -> bool:
        return bool(self.to_host())

    def __eq__(self, other: object) -> Any:
        """By element, as in NumPy. Otherwise `z[0] == 2` would be False whatever z holds."""
        return self.to_host() == other

    def __ne__(self, other: object) -> Any:
        return self.to_host() != other

    __hash__ = object.__hash__

    def _no_arithmetic(self, *_: object) -> NoReturn:
        raise TypeError(
            "a tensor has no arithmetic: kernels do that. "
            "Its to_host() is a NumPy copy, and torch.from_dlpack or cupy.asarray shares its memory."
        )

    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = __pow__ = __neg__ = _no_arithmetic
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _no_arithmetic

    def __setitem__(self, key: Any, values: Any) -> None:
        """Copies a number or any array in, with NumPy's broadcasting and casts."""
        view = self[key]
        view._require_free(writes=True)
        source = None
        if is_array(values):
            loans.require_free([use_of(values, "the array", writes=False)])
            source = describe("the new values", None, values)
        target = view._for_launch()
        if target.placement.read_only:
            raise LaunchError("this tensor wraps a read-only array", hint="Copy it with pg.to_device.")
        if target.torch_tensor is not None:
            bump_versions([target.torch_tensor])
        if source is not None and _copies_directly(target, source):
            with (gpu := gpu_holding(target)).in_use():
                gpu.wait_for_streams([target.stream, source.stream])
                gpu.copy(target.device_address, source.device_address, target.span_bytes)
                gpu.wait()
            return
        values = values if source is None else host_copy(source)
        flat = np.empty(0 if target.on_host else target.span, self.dtype)
        try:
            (target.owner if target.on_host else target.shaped(flat))[...] = values
        except (TypeError, ValueError, OverflowError) as error:
            raise LaunchError(f"these values do not fit {view!r}: {error}", sites.here().span) from None
        if not target.on_host:
            gpu_holding(target).update(target, flat)

    # Sharing with other libraries

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.__dlpack_device__()[0] != dlpack.CUDA:
            raise AttributeError("this tensor is not on a GPU")
        array = self._export()
        return {
            "version": 3,
            "data": (array.placement.footprint.address if self.size else 0, array.placement.read_only),
            "shape": self.shape,
            "strides": self._footprint.strides,
            "typestr": self.dtype.str,
            "stream": None if array.stream is None else array.stream or dlpack.DEFAULT_STREAM,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        self._storage.settle()
        return (dlpack.HOST, 0) if self._storage.device is None else (dlpack.CUDA, self._storage.device)

    def __dlpack__(self, **options: Any) -> Any:
        is_bf16 = self._storage.dtype is bf16
        capsule = self._capsule(np.dtype(np.uint16) if is_bf16 else None, options)
        if is_bf16:
            dlpack.mark_bf16(capsule)
        if self._storage.read_only and self._storage.device is not None:
            dlpack.mark_read_only(capsule)
        return capsule

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles take the values, since the address is no use to them."""
        from .creation import to_device

        return to_device, (self.to_host(),)

    # Internal

    def _capsule(self, disguise: np.dtype[Any] | None, options: dict[str, Any]) -> Any:
        array = self._export()
        if array.on_host:
            return array.owner.view(array.owner.dtype if disguise is None else disguise).__dlpack__(**options)
        cupy, footprint = toolchain.cupy(), array.placement.footprint
        with (gpu := gpu_holding(array)).in_use():
            gpu.wait_for_streams([array.stream])
            memory = gpu.cuda.UnownedMemory(array.device_address, array.span_bytes, array, gpu.number)
            pointer = gpu.cuda.MemoryPointer(memory, footprint.address - array.device_address)
            dtype = self.dtype if disguise is None else disguise
            return cupy.ndarray(self.shape, dtype, pointer, footprint.strides).__dlpack__(**options)

    def _for_launch(self) -> ArrayArgument:
        self._storage.settle()
        return self._storage.as_it_lies(self._footprint)

    def _export(self) -> ArrayArgument:
        self._require_free(writes=False)
        self._storage.share()
        return self._for_launch()

    def _require_free(self, writes: bool) -> None:
        loans.require_free([use_of(self, "this tensor", writes)])

    def _host_copy(self) -> Array:
        array = self._storage.as_it_lies(self._footprint)
        try:
            values = array.shaped(array.host_span()) if isinstance(array, Unallocated) else host_copy(array)
            return np.asarray(values, order="C")
        except MemoryError:
            raise out_of_memory(self.nbytes) from None


class Sketch(OurArray):
    """Stands for a tensor in a launch that is only checked or compiled, and so must allocate nothing."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def _for_launch(self) -> ArrayArgument:
        return self.tensor._storage.as_it_lies(self.tensor._footprint)


def sketched(argument: Any) -> Any:
    if isinstance(argument, Partitioned):
        return replace(argument, array=sketched(argument.array))
    return Sketch(argument) if isinstance(argument, Tensor) else argument


def sketched_call(args: Iterable[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    return list(map(sketched, args)), {name: sketched(each) for name, each in kwargs.items()}


def use_of(array: Any, name: str, writes: bool) -> loans.Use:
    """`array` is a tensor or another library's array, whole or partitioned."""
    array = whole(array)
    return loans.Use(name, _region(array), writes)


def _region(array: Any) -> Region:
    array = array.tensor if isinstance(array, Sketch) else array
    if isinstance(array, Tensor):
        return array._storage.region(array._footprint)
    return region_of(describe("an argument", None, array))


def _spread(numbers: tuple[Any, ...]) -> tuple[int, ...]:
    """Reads `f(2, 3)` and `f((2, 3))` alike."""
    return tuple(numbers[0]) if len(numbers) == 1 and isinstance(numbers[0], Sequence) else numbers


def _copies_directly(target: ArrayArgument, source: ArrayArgument) -> bool:
    """Whether two arrays on one GPU lie alike, with no gaps."""
    a, b = target.placement.footprint, source.placement.footprint
    return (
        not target.on_host
        and target.placement.device == source.placement.device
        and not overlaps(a, b)
        and (target.dtype, target.shape, target.strides) == (source.dtype, source.shape, source.strides)
        and target.span == a.size
    )
