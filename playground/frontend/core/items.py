"""What a Python expression can stand for at compile time, besides values, views, literals and tuples."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from playground.ir.targets import CONSTANT_BYTES
from playground.ir.types import Array, DType, Role, boolean, from_numpy
from playground.ir.values import Message, Operand, Value

from .flow import Unknown


@dataclass(frozen=True, eq=False)
class Helper:
    """A function given to a built-in, with the means to inline it."""

    description: str
    call: Callable[[list[Any]], Any]

    def __str__(self) -> str:
        return self.description


@dataclass(frozen=True)
class Namespace:
    """A module or a group of built-ins, such as `cuda` or `cuda.atomic`."""

    # The prefix of its members in the table of built-ins.
    prefix: str
    spelling: str = field(compare=False)
    # Such as "math" or "numpy", whose functions have that library's meaning.
    library: str = field(default="", kw_only=True)

    def __str__(self) -> str:
        return f"the namespace {self.spelling}"


@dataclass(frozen=True)
class Foreign:
    """An imported name that means nothing in a kernel. Only using it is an error."""

    spelling: str


@dataclass(frozen=True, eq=False)
class ConstantArray:
    """A copy of a small NumPy array of the notebook."""

    values: Array
    dtype: DType

    @classmethod
    def of(cls, array: Array) -> ConstantArray:
        """Raises a ValueError that says why an array cannot be a constant."""
        if (dtype := from_numpy(array.dtype.newbyteorder("="))) is None:
            raise ValueError(f"kernels do not have the dtype {array.dtype}")
        if not 0 < array.nbytes <= CONSTANT_BYTES:
            raise ValueError(
                f"it has {array.nbytes:,} bytes, and a constant has from 1 to {CONSTANT_BYTES:,}"
            )
        values = np.array(array, dtype.numpy, order="C")
        return cls(np.asarray(values.view(np.uint8) != 0) if dtype is boolean else values, dtype)


@dataclass(frozen=True)
class UnknownArray(Unknown):
    """An array parameter before its argument is known. Its role can already be enforced."""

    name: str = ""
    role: Role | None = None


@dataclass(frozen=True, eq=False)
class Text:
    """An f-string."""

    message: Message

    def __str__(self) -> str:
        return "a string"


def _itself(index: Value) -> Value:
    return index


@dataclass(frozen=True, eq=False)
class Counted:
    """Something that a run-time loop goes through: a range, and what each of its numbers stands for."""

    start: Operand
    stop: Operand
    step: Operand
    element: Callable[[Value], Any] = _itself
    # What is built before and after the loop. With any, the elements come only once each and in order.
    around: tuple[Callable[[], AbstractContextManager[None]], ...] = ()
    # The arguments of `range`, without those that it fills in itself.
    written: tuple[Operand, ...] = ()

    @property
    def is_range(self) -> bool:
        return self.element is _itself

    def __str__(self) -> str:
        return "a pipeline's tiles()" if self.around else "a range"


class Index2D(NamedTuple):
    row: Value
    col: Value


@dataclass(frozen=True)
class UnsafeMark:
    def __str__(self) -> str:
        return "unsafe()"
