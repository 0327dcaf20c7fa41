"""What a C++ pointer is while a kernel is built: one of a few known objects, and an offset into it.

    float* p = flag ? a : b + 4;        Pointer({a, b}, which=select(flag, 1, 2), offset=select(flag, 0, 4))

So each access is to an array that the IR knows, and is checked and proved like any other. An object is
`Memory`, or `Registers`: a variable whose numbers and pointers are each a name of the core.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.items import Composite
from playground.ir import ops
from playground.ir.types import DTYPES, UNSIGNED, DType, Type, i32, i64, u64
from playground.ir.values import TRUE, Value, View, constant

from .. import nodes

WIDEST_VECTOR_BYTES = 16
_DTYPES = {dtype.name: dtype for dtype in DTYPES}
# How many ops back `is_multiple` looks.
_DEEPEST_SEARCH = 12


@dataclass(eq=False)
class Memory:
    name: str
    # With one axis. Dynamic shared memory has none, since it takes the dtype of each access.
    flat: View | None
    # In the shape that it is declared with, and the axes of that which are C++'s own.
    shaped: View | None = None
    rank: int = 0
    # The declaration or the temporary, if the reader chose its dtype.
    origin: object = None
    # What a string literal holds.
    text: bytes | None = None
    dynamic: dict[DType, Value] = field(default_factory=dict)


@dataclass(frozen=True)
class Registers:
    name: str
    origin: object
    size: int
    cells: tuple[nodes.Leaf, ...] = field(compare=False)

    def key(self, cell: nodes.Leaf) -> str:
        return self.name + cell.path


# None is where a null pointer points.
Target = Memory | Registers | nodes.Function | None


@dataclass(frozen=True)
class Pointer(Composite):
    varying = ("targets", "which", "offset")
    # It only grows where paths join.
    targets: frozenset[Target]
    # The number of the target, which is 0 for a null pointer.
    which: Value
    offset: Value
    # The bytes that the offset counts. It depends only on the pointee's type.
    unit: int

    def __str__(self) -> str:
        return "a pointer"


@dataclass(frozen=True)
class Place:
    """An object, or a part of one."""

    pointer: Pointer
    type: nodes.Type
    # While it is only a declared array with subscripts, as `s[i][j].y` is: those, and the bytes after them.
    subscripts: tuple[Value, ...] | None = None
    inner: int = 0
    is_volatile: bool = False


def dtype_of(scalar: nodes.Type) -> DType:
    """A pointer in memory is a u64."""
    return _DTYPES[scalar.dtype] if isinstance(scalar, nodes.Scalar) else u64


def element_of(type_: nodes.Type) -> nodes.Type:
    return element_of(type_.element) if isinstance(type_, nodes.ArrayType) else type_


def kinds_in(type_: nodes.Type) -> set[nodes.Type]:
    """The types of its leaves, which this does not list, since an array may be huge."""
    type_ = element_of(type_)
    if isinstance(type_, nodes.Record) and not type_.is_union:
        return {kind for part in type_.fields for kind in kinds_in(part.type)}
    return {leaf.type for leaf in type_.leaves}


def carrier(type_: nodes.Type) -> DType:
    """The dtype of an array that holds objects of this type: their own, or words if they have several."""
    dtypes = {dtype_of(kind) for kind in kinds_in(type_)}
    if len(dtypes) == 1 and next(iter(dtypes)).itemsize <= type_.alignment:
        return dtypes.pop()
    return UNSIGNED[min(type_.alignment, *(dtype.itemsize for dtype in dtypes)) if dtypes else 1]


def field_of_each_element(type_: nodes.Type, dtype: DType) -> tuple[str, ...]:
    """For a struct that is held in several elements. Padding counts as part of the field before it."""
    if not isinstance(type_, nodes.Record) or not (leaves := type_.leaves):
        return ()
    starts = [leaf.offset for leaf in leaves]
    return tuple(leaves[bisect_right(starts, at) - 1].path for at in range(0, type_.size, dtype.itemsize))


def unit_of(pointee: nodes.Type) -> int:
    """The size of its largest number. So a `float4*` counts floats, and may be misaligned until its use."""
    if isinstance(pointee, nodes.Scalar | nodes.PointerType):
        return pointee.size
    return min(pointee.alignment, max((kind.size for kind in kinds_in(pointee)), default=1))


def alignment_of(view: View) -> int:
    """The bytes, up to 16, that its start is known to be a multiple of."""
    if view.offset.constant != 0 or view.strides[-1].constant != 1:
        return view.dtype.itemsize
    known = (each.alignment if each.space == "global" else WIDEST_VECTOR_BYTES for each in view.buffers)
    return max(min(known), view.dtype.itemsize)


def null(pointee: nodes.Type) -> Pointer:
    return Pointer(frozenset([None]), constant(0, i32), constant(0, i64), unit_of(pointee))


# Arithmetic on offsets. It is in 64 bits, as a pointer's is, but a lone index keeps its own dtype.


def plus(b: Builder, first: Value, second: Value) -> Value:
    if first.constant == 0 or second.constant == 0:
        return second if first.constant == 0 else first
    return b.compute("add", Type(i64), [first, second])


def times(b: Builder, value: Value, factor: int) -> Value:
    return value if factor == 1 else b.compute("mul", Type(i64), [value, factor])


def moved(b: Builder, pointer: Pointer, count: Value, nbytes: int) -> Pointer:
    """By `count` times `nbytes`, which is a multiple of the pointer's unit."""
    count = b.cast(count, i32) if count.dtype.bits < 32 else count
    return replace(pointer, offset=plus(b, pointer.offset, times(b, count, nbytes // pointer.unit)))


def in_units(b: Builder, pointer: Pointer, unit: int, nbytes: int = 0) -> Pointer:
    """The address `nbytes` further on, counted in another unit. It is a fault if that is not whole."""
    if nbytes % unit:
        return in_units(b, in_units(b, pointer, 1, nbytes), unit)
    offset = pointer.offset
    if pointer.unit >= unit:
        offset = times(b, offset, pointer.unit // unit)
    else:
        is_aligned = divides(b, unit // pointer.unit, offset)
        b.check(
            is_aligned, "assert", (f"misaligned address: this pointer is not a multiple of {unit} bytes",)
        )
        offset = quotient(b, offset, unit // pointer.unit)
    return replace(pointer, offset=plus(b, offset, constant(nbytes // unit, i64)), unit=unit)


def quotient(b: Builder, value: Value, power_of_two: int) -> Value:
    match b.makers.get(value):
        case ops.Elementwise(_, "mul", (other, Value(constant=int(factor))), may_not_overflow=False) if (
            value.dtype is i64 and factor % power_of_two == 0
        ):
            return times(b, other, factor // power_of_two)
    return b.compute("shr", Type(i64), [value, power_of_two.bit_length() - 1])


def divides(b: Builder, power_of_two: int, value: Value) -> Value:
    if _known_factor(b, value, power_of_two, _DEEPEST_SEARCH) == power_of_two:
        return TRUE
    kind = Type(value.dtype)
    return b.compute("eq", kind, [b.compute("and", kind, [value, power_of_two - 1]), 0])


def _known_factor(b: Builder, value: Value, most: int, depth: int) -> int:
    """A power of two, up to `most`, that is sure to divide the value."""
    if value.constant is not None:
        return min(most, int(value.constant) & -int(value.constant) or most)
    op = b.makers.get(value)
    if not depth or not isinstance(op, ops.Elementwise) or not op.operands[0].dtype.is_integer:
        return 1
    if op.name == "shl" and 0 <= (count := op.operands[1].constant or 0) < 64:
        return min(most, _known_factor(b, op.operands[0], most, depth - 1) << int(count))
    if op.name not in ("add", "sub", "mul", "cast"):
        return 1
    factors = [_known_factor(b, operand, most, depth - 1) for operand in op.operands]
    return min(most, factors[0] * factors[1] if op.name == "mul" else min(factors))


def narrowed(b: Builder, index: Value) -> Value:
    """An index that was only widened, as it was."""
    match b.makers.get(index):
        case ops.Elementwise(_, "cast", (source,)) if source.dtype.is_integer and index.dtype is i64:
            return source
    return b.cast(index, i32) if index.constant is not None and i32.holds(index.constant) else index


def for_joining(b: Builder, item: Any) -> Any:
    """A value as it is where paths may join: a pointer's offset has one dtype on all of them."""
    if isinstance(item, tuple):
        return tuple(for_joining(b, part) for part in item)
    return replace(item, offset=b.cast(item.offset, i64)) if isinstance(item, Pointer) else item


def selected(b: Builder, test: Value, then: Any, otherwise: Any) -> Any:
    """One of two numbers, or one of two pointers."""
    if test.constant is not None:
        return then if test.constant else otherwise
    if not isinstance(then, Pointer):
        return b.select(test, then, otherwise, Type(then.dtype))
    which = b.select(test, then.which, otherwise.which)
    offset = b.select(test, then.offset, otherwise.offset, Type(i64))
    return Pointer(then.targets | otherwise.targets, which, offset, then.unit)
