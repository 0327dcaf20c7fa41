"""Dtypes and annotations, as editors and Python itself see them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NoReturn, TypeVar, TypeVarTuple

import numpy as np

from playground.diagnostics import CompileError
from playground.ir import types

_F = TypeVar("_F")
_Items = TypeVarTuple("_Items")

# A scalar or a tile: which, and of what dtype, is known only once a kernel has its arguments.
Value = Any


def kernel_only() -> NoReturn:
    raise CompileError(
        "a built-in of the kernel language was called from ordinary Python",
        hint="Use it inside a %%tile or %%simt cell, or in a function decorated with @pg.tile or @pg.simt.",
    )


class _DType:
    """Annotates a scalar, converts a value when called in a kernel, and is a dtype to NumPy."""

    dtype: ClassVar[np.dtype[Any]]

    def __new__(cls, x: Value) -> Any:
        kernel_only()

    def __class_getitem__(cls, _: object) -> Any:
        return cls


class boolean(_DType):  # noqa: N801
    """True or False. Python's own `bool` means the same."""

    dtype = types.boolean.numpy


class i8(_DType):  # noqa: N801
    """A signed 8-bit integer, which wraps."""

    dtype = types.i8.numpy


class i16(_DType):  # noqa: N801
    """A signed 16-bit integer, which wraps."""

    dtype = types.i16.numpy


class i32(_DType):  # noqa: N801
    """A signed 32-bit integer, which wraps."""

    dtype = types.i32.numpy


class i64(_DType):  # noqa: N801
    """A signed 64-bit integer, which wraps."""

    dtype = types.i64.numpy


class u8(_DType):  # noqa: N801
    """An unsigned 8-bit integer, which wraps."""

    dtype = types.u8.numpy


class u16(_DType):  # noqa: N801
    """An unsigned 16-bit integer, which wraps."""

    dtype = types.u16.numpy


class u32(_DType):  # noqa: N801
    """An unsigned 32-bit integer, which wraps."""

    dtype = types.u32.numpy


class u64(_DType):  # noqa: N801
    """An unsigned 64-bit integer, which wraps."""

    dtype = types.u64.numpy


class f16(_DType):  # noqa: N801
    """A 16-bit IEEE float."""

    dtype = types.f16.numpy


class bf16(_DType):  # noqa: N801
    """A 16-bit float with the range of f32."""

    dtype = types.bf16.numpy


class f32(_DType):  # noqa: N801
    """A 32-bit float."""

    dtype = types.f32.numpy


class f64(_DType):  # noqa: N801
    """A 64-bit float."""

    dtype = types.f64.numpy


class complex64(_DType):  # noqa: N801
    """A complex number of two f32, in SIMT kernels."""

    dtype = types.complex64.numpy


class complex128(_DType):  # noqa: N801
    """A complex number of two f64, in SIMT kernels."""

    dtype = types.complex128.numpy


class tf32(_DType):  # noqa: N801
    """An f32 rounded to ten bits of fraction, which lets mma use the tensor cores. No array holds it."""


class _Annotation(Generic[*_Items]):
    def __class_getitem__(cls, _: object) -> Any:
        return cls


class _Array(_Annotation[*_Items]):
    shape: tuple[Value, ...]
    size: Value
    ndim: int
    dtype: Any

    def __getitem__(self, index: Any) -> Value:
        kernel_only()


class Tensor(_Array[*_Items]):
    """A whole array, read-only: `Tensor`, `Tensor[f32]`, `Tensor[f32, 2]` or `Tensor[f32, (-1, 64)]`."""


class Mut(_Array[*_Items]):
    """A whole array, writable anywhere."""

    def __setitem__(self, index: Any, value: Value) -> None:
        kernel_only()


class Disjoint(_Array[*_Items]):
    """An output of a SIMT kernel, indexed only by the thread's `index_1d()` or `index_2d()`."""

    def __setitem__(self, index: Any, value: Value) -> None:
        kernel_only()


class Partition(_Annotation[*_Items]):
    """This block's own piece of an output of a tile kernel. `shape` is the piece's."""

    shape: tuple[int, ...]
    dtype: Any

    def load(self, index: Value = None, shape: Any = None, *, padding_mode: str | None = None) -> Value:
        """The piece's present contents; or, with an index that counts tiles of `shape`, a part of it."""
        kernel_only()

    def store(self, tile: Value, index: Value = None) -> None:
        """Writes the piece, or with an index a part of it. What overhangs is dropped."""
        kernel_only()


class Const(_Annotation[*_Items]):
    """A compile-time value, as in `Const[int]`. Each value is a specialisation."""


def contract(
    *, block: int | Sequence[int] | None = None, domain: int | None = None, requires: str | Sequence[str] = ()
) -> Callable[[_F], _F]:
    """Declares the block shape, the rank of the launch, and facts such as "a.size == b.size".

    Every launch is checked against them. Put it below @pg.simt or @pg.tile.
    """
    # The compiler reads the decorator from the source.
    return lambda function: function
