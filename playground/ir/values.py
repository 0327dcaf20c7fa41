"""What ops compute with: values, variables, and views of arrays."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

import numpy as np

from playground.diagnostics import Span

from .layout import Layout
from .numerics import convert
from .types import Buffer, DType, Number, Shape, Space, Type, boolean, next_serial, u32


@dataclass(eq=False)
class Value:
    """The result of an op, a parameter, or a constant (which, with a shape, fills that shape)."""

    type: Type
    name: str = ""
    constant: Number | None = None
    serial: int = field(default_factory=next_serial, repr=False)
    # For an input of the kernel: a power of two that divides it at every launch. Over 1, it also says that
    # the input is positive, or for an array's stride that it is not negative.
    multiple_of: int = field(default=1, kw_only=True, repr=False)

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape


class Variable(Value):
    """Mutable storage, made only where paths meet. Only Declare, Assign and Read mention one."""


class Address(Value):
    """Where one buffer starts. It is valid everywhere in the kernel."""


Operand = Value | Number


def as_written(name: str) -> str:
    """A variable that hides another of its name is told from it by a suffix, as in `i'2`."""
    return re.sub(r"'\d+", "", name)


def constant(number: Number, dtype: DType, shape: Shape = ()) -> Value:
    """A constant that `dtype` holds, rounded as `dtype` rounds it."""
    with np.errstate(all="ignore"):
        if dtype.is_fp8:
            return Value(Type(dtype, shape), constant=convert(np.array([number], np.float64), dtype).item())
        rounded = np.asarray(number, dtype.numpy) if not dtype.is_float else np.float64(number)
        return Value(Type(dtype, shape), constant=rounded.astype(dtype.numpy).item())


TRUE = constant(True, boolean)
FALSE = constant(False, boolean)
NO_TICKET = constant(0, u32)


@dataclass(frozen=True, eq=False)
class View:
    """An array or a part of one. The offset and the strides count elements."""

    name: str
    base: Value
    offset: Value
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    # False where the view was cut with a bad index: that is a fault, and accesses are skipped.
    valid: Value = TRUE
    # For a pipeline's tile: the result of the wait that gave it. The offset counts from that stage's start.
    ticket: Value = NO_TICKET

    @property
    def dtype(self) -> DType:
        return self.base.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return self.base.type.points_to

    @property
    def space(self) -> Space:
        return self.buffers[0].space


@dataclass(frozen=True, eq=False)
class Access:
    """An element of a view. With shaped indices, one element for each of theirs."""

    view: View
    indices: tuple[Value, ...]
    # Nothing happens where this is false.
    mask: Value = TRUE
    # Whether an index out of range is a fault. If not, the mask keeps the indices in range.
    checked: bool = True
    # The opt-out under which the access was written.
    unsafe: Span | None = None
    # This many consecutive registers are consecutive, and aligned, in memory.
    vector: int = 1
    # The compiler may not drop it, merge it with another, or keep its element in a register.
    volatile: bool = False
    # A hint for the caches, such as "cs" for data that is used once. It changes no result.
    cache: str = ""


@dataclass(frozen=True, eq=False)
class Fragment:
    """A matrix that the lanes of a warp hold together."""

    layout: Layout
    registers: Value
    # What the layout suits, for messages.
    kind: str

    @property
    def dtype(self) -> DType:
        return self.registers.dtype

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    def __str__(self) -> str:
        return f"{self.kind} of {self.dtype} with shape {self.shape}"


@dataclass(frozen=True, eq=False)
class Field:
    """A run-time value inside a message, with its format specification."""

    value: Value
    spec: str = ""


Message = tuple[str | Field, ...]
