"""What an expression can stand for at compile time, besides values, views, literals and tuples."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from playground.ir.targets import CONSTANT_BYTES
from playground.ir.types import Array, DType, Role, boolean, from_numpy
from playground.ir.values import Message, Operand, Value, View


@dataclass(frozen=True)
class Unknown:
    """Stands for anything that depends on arguments not given yet, and absorbs what it meets."""

    # It may turn out to be a compile-time constant.
    maybe_constant: bool = False


def absorb(items: Iterable[object]) -> Unknown:
    """The result of an operation on items of which some are unknown."""
    return Unknown(
        all(
            item.maybe_constant if isinstance(item, Unknown) else not isinstance(item, Value)
            for item in items
        )
    )


@dataclass(frozen=True)
class Conflict:
    """A name whose paths disagree. That is an error only if the name is used."""

    first: str
    second: str


class _Absent:
    def __str__(self) -> str:
        return "nothing"


# A part that is never used on this path, such as the payload of a `None`. It yields to any other.
ABSENT: Any = _Absent()


@dataclass(frozen=True)
class Composite:
    """An item of a front end's own. Its `varying` fields may differ between paths, and the rest may not."""

    varying: ClassVar[tuple[str, ...]] = ()

    def parts(self) -> tuple[Any, ...]:
        return tuple(getattr(self, name) for name in self.varying)

    def with_parts(self, parts: Iterable[Any]) -> Self:
        return replace(self, **dict(zip(self.varying, parts, strict=True)))

    def adopt(self, item: Any) -> Any:
        """What another kind of item becomes where it joins this one, as a real number does a complex one."""
        return item

    def is_like(self, other: object) -> bool:
        fixed = (part.name for part in fields(self) if part.name not in self.varying)
        return type(other) is type(self) and all(getattr(self, n) == getattr(other, n) for n in fixed)


def describe(item: object) -> str:
    """What an item is, in words for a message."""
    if isinstance(item, Value):
        return f"a tile of {item.dtype} with shape {item.shape}" if item.shape else f"a scalar {item.dtype}"
    if isinstance(item, View):
        return f"a {item.rank}-D {item.space} array of {item.dtype}"
    if isinstance(item, tuple):
        return f"a tuple of {len(item)}"
    if isinstance(item, bool | int | float):
        return f"the number {item!r}" if abs(item) < 1e30 else "a number"
    return "a string" if isinstance(item, str) else str(item)


def same_kind_of_tuple(model: tuple[Any, ...], parts: Iterable[Any]) -> tuple[Any, ...]:
    make: Callable[[Iterable[Any]], tuple[Any, ...]] = getattr(model, "_make", tuple)
    return make(parts)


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

    # The step is never negative, as in Rust, where the counter may be unsigned.
    only_counts_up: ClassVar[bool] = False

    start: Operand
    stop: Operand
    step: Operand
    element: Callable[[Value], Any] = _itself
    # What is built before and after the loop. With any, the elements come only once each and in order.
    around: tuple[Callable[[], AbstractContextManager[None]], ...] = ()
    # The arguments of `range`, without those that it fills in itself.
    written: tuple[Operand, ...] = ()
    # `element` may skip an iteration or end the loop, through the innermost loop's exits.
    is_filtered: bool = False
    # The elements are known only while compiling, so the loop is unrolled.
    is_unrolled: bool = False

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
