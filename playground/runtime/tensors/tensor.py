"""The tensor: a view of a storage, which asks who holds its elements before it gives them out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from playground.cuda import toolchain
from playground.diagnostics import LaunchError, a_or_an, listing
from playground.frontend.core.lookup import host_dtype
from playground.ir.types import (
    DTYPES,
    EXTENSION_DTYPES,
    Array,
    DType,
    Shape,
    complex64,
    complex128,
    f32,
    from_numpy,
)
from playground.safety.overlap import Footprint, overlaps

from .. import access, dlpack, sites
from ..arrays import (
    ArrayArgument,
    bump_versions,
    dense_strides,
    describe,
    is_array,
    require_unambiguous_dtype,
)
from ..gpu import gpu_holding
from ..partition import Partitioned, partition
from ..snapshots import host_copy
from ..storage import (
    MOST_BYTES,
    ForeignStorage,
    OwnStorage,
    Recipe,
    TensorStorage,
)
from . import views


class Tensor(access.StorageView):
    """An array whose owner is known. `pg.zeros` and its kin make one; `pg.Tensor(array)` wraps a NumPy,
    CuPy or PyTorch array, and shares its memory."""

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
    def _of(cls, storage: TensorStorage, footprint: Footprint) -> Tensor:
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
        return access.to_host(self)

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
        access.require_free(view, writes=True)
        source = None
        if is_array(values):
            access.require_free(values, writes=False, name="the array")
            source = describe("the new values", None, values)
        target = view._for_launch()
        if target.placement.read_only:
            raise LaunchError("this tensor wraps a read-only array", hint="Copy it with pg.to_device.")
        if target.torch_tensor is not None:
            bump_versions([target.torch_tensor])
        if source is not None and _copies_directly(target, source):
            gpu, streams = gpu_holding(target), [target.stream, source.stream]
            gpu.copy_and_wait(target.device_address, source.device_address, target.span_bytes, streams)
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
        self._storage.allocate()
        return (dlpack.HOST, 0) if self._storage.device is None else (dlpack.CUDA, self._storage.device)

    def __dlpack__(self, **options: Any) -> Any:
        if self._storage.dtype in EXTENSION_DTYPES:
            capsule = self._capsule(np.dtype(f"u{self.dtype.itemsize}"), options)
            dlpack.relabel(capsule, self.dtype.name)
        else:
            capsule = self._capsule(None, options)
        if self._storage.read_only and self._storage.device is not None:
            dlpack.mark_read_only(capsule)
        return capsule

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles take the values, since the address is no use to them."""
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

    def _export(self) -> ArrayArgument:
        access.require_free(self, writes=False)
        self._storage.share()
        return self._for_launch()


def to_device(array: Any, dtype: Any = None) -> Tensor:
    """A copy of any array or list, made now, where kernels run. It keeps an array's dtype."""
    if is_array(array):
        values = Tensor(array).to_host()
    else:
        try:
            values = np.array(array)
        except ValueError as error:
            raise LaunchError(f"to_device cannot make an array of this: {error}") from None
    own = describe("what to_device is given", None, values).dtype
    kind = own if dtype is None else tensor_dtype(dtype)
    tensor = new_tensor(values.shape, kind, Recipe(lambda: values.astype(kind.numpy, copy=False).reshape(-1)))
    tensor._storage.allocate()
    return tensor


# Pickles name this function, so they should use its public name, which never moves.
to_device.__module__ = "playground"


def new_tensor(shape: Shape, dtype: DType, recipe: Recipe) -> Tensor:
    if math.prod(filter(None, shape)) * dtype.itemsize > MOST_BYTES:
        raise LaunchError(f"a tensor of shape {shape} is larger than any GPU's memory")
    storage = OwnStorage(dtype, math.prod(shape), recipe)
    return Tensor._of(
        storage, Footprint(storage.origin, shape, dense_strides(shape, dtype.itemsize), dtype.itemsize)
    )


def tensor_dtype(given: Any) -> DType:
    """Takes our names, NumPy's and PyTorch's."""
    if given is None:
        return f32
    require_unambiguous_dtype(given)
    ours = {dtype.name: dtype for dtype in DTYPES}
    is_pythons = given is int or given is float
    found = ours.get(given) if isinstance(given, str) else None if is_pythons else host_dtype(given)
    if found is None:
        try:
            found = from_numpy(np.dtype(given))
        except (TypeError, ValueError):
            found = None
    if found not in (*DTYPES, complex64, complex128):
        several = " A shape is one argument, as in (4, 4)." if isinstance(given, int) else ""
        names = listing((dtype.numpy.name for dtype in DTYPES), "or")
        raise LaunchError(f"{given!r} is not a dtype that tensors have", hint=f"Choose {names}.{several}")
    assert found is not None
    return found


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
