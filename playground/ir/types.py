"""Element types, and the types of values."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Number = bool | int | float
Shape = tuple[int, ...]
Dim3 = tuple[int, int, int]
Space = Literal["global", "shared", "local", "constant"]
Role = Literal["Tensor", "Partition", "Disjoint", "Mut"]

WARP_SIZE = 32
ALL_LANES = 0xFFFFFFFF

_serials = itertools.count()


def next_serial() -> int:
    """Values and buffers made after this call have higher serials, which tells what a region defined."""
    return next(_serials)


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    kind: Literal["bool", "signed", "unsigned", "float", "complex", "record"]
    numpy: np.dtype[Any]

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def itemsize(self) -> int:
        return self.numpy.itemsize

    @cached_property
    def bits(self) -> int:
        return 1 if self.kind == "bool" else 8 * self.itemsize

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @cached_property
    def is_half(self) -> bool:
        return self.is_float and self.bits == 16

    @cached_property
    def is_fp8(self) -> bool:
        """These floats are only moved, converted and given to `mma`. Arithmetic on them is done in f32."""
        return self.is_float and self.bits == 8

    @cached_property
    def is_narrow_float(self) -> bool:
        return self.is_half or self.is_fp8

    @cached_property
    def lowest(self) -> Number:
        if self.is_float:
            return -self.highest
        return -(1 << (self.bits - 1)) if self.kind == "signed" else 0

    @cached_property
    def highest(self) -> Number:
        """The highest number that a conversion can give."""
        if self.is_fp8:
            return float(ml_dtypes.finfo(self.numpy).max)  # type: ignore[no-untyped-call]
        return math.inf if self.is_float else (1 << (self.bits - (self.kind == "signed"))) - 1

    def holds(self, number: Number) -> bool:
        """Whether `number` is in range. A float may be rounded, but not to infinity."""
        if not self.is_float:
            return self.lowest <= number <= self.highest
        if isinstance(number, float) and not math.isfinite(number):
            return math.isnan(number) or not self.is_fp8
        return abs(number) <= self._overflows_above

    @cached_property
    def _overflows_above(self) -> float:
        limits = ml_dtypes.finfo(self.numpy)  # type: ignore[no-untyped-call]
        return float(limits.max) * (1 + float(limits.eps) / 4)


boolean = DType("bool", "bool", np.dtype(np.bool_))
i8, i16, i32, i64 = (DType(f"i{bits}", "signed", np.dtype(f"int{bits}")) for bits in (8, 16, 32, 64))
u8, u16, u32, u64 = (DType(f"u{bits}", "unsigned", np.dtype(f"uint{bits}")) for bits in (8, 16, 32, 64))
f16, f32, f64 = (DType(f"f{bits}", "float", np.dtype(f"float{bits}")) for bits in (16, 32, 64))
bf16 = DType("bf16", "float", np.dtype(ml_dtypes.bfloat16))
f8e4m3 = DType("f8e4m3", "float", np.dtype(ml_dtypes.float8_e4m3fn))
f8e5m2 = DType("f8e5m2", "float", np.dtype(ml_dtypes.float8_e5m2))
# Only an operand of mma: an f32 that has been rounded to ten bits of fraction.
tf32 = DType("tf32", "float", np.dtype(np.float32))


@dataclass(frozen=True, eq=False, repr=False)
class CompoundDType(DType):
    """An element of two parts. Arrays may have such a dtype, but the IR sees only the parts."""

    part: DType


complex64 = CompoundDType("complex64", "complex", np.dtype(np.complex64), f32)
complex128 = CompoundDType("complex128", "complex", np.dtype(np.complex128), f64)
xoroshiro_state = CompoundDType("xoroshiro128p", "record", np.dtype([("s0", "u8"), ("s1", "u8")]), u64)

COMPOUND_DTYPES = (complex64, complex128, xoroshiro_state)
DTYPES = (boolean, i8, i16, i32, i64, u8, u16, u32, u64, f8e4m3, f8e5m2, f16, bf16, f32, f64)
# The dtypes that NumPy has only through ml_dtypes.
EXTENSION_DTYPES = (f8e4m3, f8e5m2, bf16)
UNSIGNED = {dtype.itemsize: dtype for dtype in (u8, u16, u32, u64)}
_FROM_NUMPY = {dtype.numpy: dtype for dtype in (*DTYPES, *COMPOUND_DTYPES)}


def from_numpy(dtype: np.dtype[Any]) -> DType | None:
    return _FROM_NUMPY.get(dtype)


@dataclass(eq=False)
class Ring:
    """A declared pipeline: stages that are filled, waited for and released in turn."""

    name: str
    stages: int
    # One for each array, with room for its tile in every stage.
    buffers: list[Buffer] = field(default_factory=list)

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False)
class DeviceVariable:
    """A `__constant__` or `__device__` variable of C++. A kernel that uses one takes it as one more array."""

    name: str
    kind: Literal["constant", "device"]
    dtype: DType
    shape: Shape
    initial: Array | None = None
    # The `pg.Tensor` that holds its values.
    tensor: Any = None


@dataclass(eq=False)
class Buffer:
    """An allocation: an array argument, or an array that the kernel declares."""

    name: str
    space: Space
    dtype: DType
    # None for an unannotated argument, and for what the kernel declares.
    role: Role | None = None
    # The shape of a declared array. Dynamic shared memory has none: its views all start at byte 0.
    shape: Shape | None = None
    # The shape of a Partition's pieces.
    piece: Shape | None = None
    # An argument's address is a multiple of this many bytes, which are at most 16.
    alignment: int = 1
    # Where a buffer of the compiler's own lies in dynamic shared memory, in bytes.
    scratch_offset: int | None = None
    scratch_alignment: int = 16
    # Global memory of the compiler's own, for split-K.
    is_workspace: bool = False
    # The pipeline whose stages this buffer holds.
    ring: Ring | None = None
    # The bytes from a multiple of 16 to its start, for a pointer of C++.
    misalignment: int = 0
    # For an array of C++ structs: the field that each of a struct's elements belongs to, such as ".at[1]".
    fields: tuple[str, ...] = ()
    # The elements of a constant array.
    contents: Array | None = None
    # What it stands for, if it is no argument of the user's.
    variable: DeviceVariable | None = None
    serial: int = field(default_factory=next_serial)

    def __repr__(self) -> str:
        return self.name

    @property
    def served_from(self) -> Space:
        """A `__constant__` variable is passed as a global array, but a GPU reads it from constant memory."""
        return "constant" if self.variable and self.variable.kind == "constant" else self.space

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape or (0,)) * self.dtype.itemsize

    @property
    def stage_elements(self) -> int:
        assert self.ring is not None
        return math.prod(self.shape or (0,)) // self.ring.stages


def storage_of(buffer: Buffer) -> Buffer | None:
    """All arrays in dynamic shared memory lie in the same bytes."""
    return None if buffer.space == "shared" and buffer.shape is None else buffer


@dataclass(frozen=True)
class Type:
    """A scalar, a tile, or (with `points_to`) the address of one of several buffers."""

    dtype: DType
    shape: Shape = ()
    # Nobody has stated this dtype: the number is an index, a size or one of Python's own. What that means
    # is up to each dialect.
    weak: bool = False
    # A weak float that does not yield to a 16-bit one, because it may be a running sum.
    at_least_f32: bool = False
    # Only the thread's own index carries this mark, and arithmetic removes it.
    witness: Literal["index_1d", "row", "column"] | None = None
    points_to: tuple[Buffer, ...] = ()

    def reshaped(self, shape: Shape) -> Type:
        return Type(self.dtype, shape, self.weak, self.at_least_f32)

    def __str__(self) -> str:
        if self.points_to:
            return f"&{self.dtype}"
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]" if self.shape else str(self.dtype)


def is_power_of_two(number: int) -> bool:
    return number > 0 and number & (number - 1) == 0


def next_power_of_two(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()


def as_int(number: Number) -> int:
    """`int(number)`, but it does not pin a number that is being recorded."""
    return number + 0 if isinstance(number, int) else int(number)


def common_divisor(power_of_two: int, *numbers: int) -> int:
    """As `math.gcd`, but it asks of the numbers only what divides them."""
    divisor = 1
    while divisor < power_of_two and not any(number % (2 * divisor) for number in numbers):
        divisor *= 2
    return divisor


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
