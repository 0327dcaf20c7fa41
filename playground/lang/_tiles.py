"""Built-ins of %%tile kernels."""

from __future__ import annotations

from typing import Any

from ._types import Value, f32, kernel_only

Shape = int | tuple[int, ...]


def bid(axis: int) -> Value:
    """This block's index along an axis of the grid."""
    kernel_only()


def num_blocks(axis: int) -> Value:
    """The grid's length along an axis."""
    kernel_only()


def num_tiles(array: Any, axis: int, shape: Shape, order: str | Shape = "C") -> Value:
    """How many tiles of `shape` cover the array along an axis, the last perhaps in part."""
    kernel_only()


def load_tile_like(array: Any, like: Any, *, padding_mode: str | None = None) -> Value:
    """The tile of `array` that lies where this block's piece of the Partition `like` does.

    An array that is shorter than `like` needs a `padding_mode`.
    """
    kernel_only()


def load(
    array: Any, index: Value, shape: Shape, *, order: str | Shape = "C", padding_mode: str | None = None
) -> Value:
    """The tile at `index`, which counts tiles. A tile wholly outside the array is a fault.

    What overhangs holds no data, unless `padding_mode` fills it: zero, neg_zero, nan, pos_inf or neg_inf.
    `order` permutes the array's axes first.
    """
    kernel_only()


def store(array: Any, index: Value, tile: Value, *, order: str | Shape = "C") -> None:
    """Writes a tile of a Mut array at `index`, which counts tiles. What overhangs is dropped."""
    kernel_only()


def full(shape: Shape, fill_value: Value, dtype: Any = None) -> Value:
    """A tile whose elements are all `fill_value`."""
    kernel_only()


def zeros(shape: Shape, dtype: Any = f32) -> Value:
    """A tile of zeros."""
    kernel_only()


def ones(shape: Shape, dtype: Any = f32) -> Value:
    """A tile of ones."""
    kernel_only()


def arange(size: int, dtype: Any = None, *, start: Value = 0, step: Value = 1) -> Value:
    """The tile start, start + step, and so on, of `size` elements."""
    kernel_only()


def reshape(x: Value, shape: Shape) -> Value:
    """The same elements, in row-major order, in another shape. One length may be -1."""
    kernel_only()


def expand_dims(x: Value, axis: int) -> Value:
    """Adds an axis of length one, as x[:, None] does."""
    kernel_only()


def broadcast_to(x: Value, shape: Shape) -> Value:
    """Repeats a tile along its axes of length one."""
    kernel_only()


def permute(x: Value, axes: Shape) -> Value:
    """Reorders a tile's axes."""
    kernel_only()


def transpose(x: Value, axis0: int | None = None, axis1: int | None = None) -> Value:
    """Swaps two axes, which must be named unless the tile has just two."""
    kernel_only()


def load_at(array: Any, offset: Value, shape: Shape, *, padding_mode: str = "zero") -> Value:
    """The tile whose corner is at an element offset. Whatever lies outside the array, on any side, is
    padded."""
    kernel_only()


def store_at(array: Any, offset: Value, tile: Value) -> None:
    """Writes a tile of a Mut array at an element offset. Whatever lies outside is dropped."""
    kernel_only()


def gather(array: Any, indices: Value, *, mask: Value = None, padding_value: Value = 0) -> Value:
    """Elements by tiles of indices, one for each axis. Those out of range or masked off give the padding."""
    kernel_only()


def scatter(array: Any, indices: Value, value: Value, *, mask: Value = None) -> None:
    """Writes elements of a Mut array by tiles of indices. Those out of range or masked off are skipped."""
    kernel_only()


def extract(x: Value, index: Value, shape: Shape) -> Value:
    """A part of a tile. The index counts parts."""
    kernel_only()


def insert(x: Value, index: Value, value: Value) -> Value:
    """A copy of a tile with one part replaced. The index counts parts."""
    kernel_only()


def cat(tiles: tuple[Value, ...], axis: int = 0) -> Value:
    """Joins 2, 4, 8... tiles of one shape."""
    kernel_only()


def prod(x: Value, axis: Shape | None = None, *, keepdims: bool = False) -> Value:
    """The product along some axes, or all. `sum`, `min`, `max`, `any` and `all` take the same arguments."""
    kernel_only()


def amax(
    x: Value, axis: Shape | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Value:
    """The largest along some axes, by default ignoring NaNs, as `max(x, axis=...)` does."""
    kernel_only()


def amin(
    x: Value, axis: Shape | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Value:
    """The smallest along some axes, by default ignoring NaNs, as `min(x, axis=...)` does."""
    kernel_only()


def argmax(
    x: Value, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Value:
    """The first position of the largest element along an axis, or in the flat tile."""
    kernel_only()


def argmin(
    x: Value, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
) -> Value:
    """The first position of the smallest element along an axis, or in the flat tile."""
    kernel_only()


def cumsum(x: Value, axis: int = 0, *, reverse: bool = False) -> Value:
    """Running sums along an axis."""
    kernel_only()


def cumprod(x: Value, axis: int = 0, *, reverse: bool = False) -> Value:
    """Running products along an axis."""
    kernel_only()


def reduce(x: Value, axis: int, func: Any, identity: Value = None, *, keepdims: bool = False) -> Value:
    """Reduces by an associative function of two tiles. For a tuple of n tiles, it takes 2n and returns n."""
    kernel_only()


def scan(x: Value, axis: int, func: Any, identity: Value = None, *, reverse: bool = False) -> Value:
    """The running results of a function such as `reduce` takes. What came earlier is its first argument."""
    kernel_only()


def mma(x: Value, y: Value, acc: Value) -> Value:
    """acc + x @ y, in the dtype of acc. f16, bf16, tf32 and 8-bit integers use the tensor cores."""
    kernel_only()


def matmul(x: Value, y: Value) -> Value:
    """x @ y, as in NumPy. Sums are kept in 32 bits or more, and the result has the operands' dtype."""
    kernel_only()


def atomic_add(
    array: Any,
    indices: Value,
    update: Value,
    *,
    mask: Value = None,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """Adds to each element atomically, skipping those out of range, and gives the old values."""
    kernel_only()


def atomic_min(
    array: Any,
    indices: Value,
    update: Value,
    *,
    mask: Value = None,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """Lowers each element atomically, skipping those out of range, and gives the old values."""
    kernel_only()


def atomic_max(
    array: Any,
    indices: Value,
    update: Value,
    *,
    mask: Value = None,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """Raises each element atomically, skipping those out of range, and gives the old values."""
    kernel_only()


def atomic_xchg(
    array: Any,
    indices: Value,
    update: Value,
    *,
    mask: Value = None,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """Replaces each element atomically, skipping those out of range, and gives the old values."""
    kernel_only()


def atomic_xor(
    array: Any,
    indices: Value,
    update: Value,
    *,
    mask: Value = None,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """XORs into each element atomically, skipping those out of range, and gives the old values."""
    kernel_only()


def atomic_and(
    array: Any,
    indices: Value,
    update: Value,
    *,
    mask: Value = None,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """ANDs into each element atomically, skipping those out of range, and gives the old values."""
    kernel_only()


def atomic_or(
    array: Any,
    indices: Value,
    update: Value,
    *,
    mask: Value = None,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """ORs into each element atomically, skipping those out of range, and gives the old values."""
    kernel_only()


def atomic_cas(
    array: Any,
    indices: Value,
    expected: Value,
    desired: Value,
    *,
    memory_order: str = "acq_rel",
    memory_scope: str = "device",
) -> Value:
    """Replaces each element that equals `expected` atomically, and gives the old values."""
    kernel_only()
