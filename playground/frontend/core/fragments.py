"""Builds fragments: matrices that the lanes of a warp hold in the layouts that mma.sync wants.

`matrix_instructions` gives one instruction's share of each. Further register bits repeat it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from playground.ir import arrays, ops
from playground.ir.builder import IRBuilder
from playground.ir.layout import Bit, Layout, log2
from playground.ir.matrix_instructions import (
    FRAGMENT_COLUMNS,
    FRAGMENT_ROWS,
    accumulator_fragment,
    find_instruction,
    fragment_depth,
    operand_fragment,
)
from playground.ir.types import DType, Shape, Type, bf16, f8e4m3, f8e5m2, f16, f64, i8, i32, tf32, u8, u32
from playground.ir.values import Access, Field, Fragment, Operand, Value, View

from . import ownership, tiles
from .pipelines import padded_window, require_tile_of

ACCUMULATOR, LEFT, RIGHT = "an accumulator", "a left operand", "a right operand"
_OPERAND_DTYPES = (f16, bf16, tf32, f8e4m3, f8e5m2, i8, u8)
_MOST_REGISTERS = 256


def _layout(b: IRBuilder, kind: str, shape: Shape, dtype: DType) -> Layout:
    depth = fragment_depth(dtype)
    least = {
        ACCUMULATOR: (FRAGMENT_ROWS, FRAGMENT_COLUMNS),
        LEFT: (FRAGMENT_ROWS, depth),
        RIGHT: (depth, FRAGMENT_COLUMNS),
    }[kind]
    if len(shape) != 2 or shape[0] < least[0] or shape[1] < least[1]:
        raise b.error(f"{kind} of {dtype} is a matrix of at least {least}, but this has shape {shape}")
    rows, columns = (
        [Bit(axis, position) for position in range(log2(extent))]
        for axis, extent in enumerate(tiles.require_powers_of_two(b, shape))
    )
    if shape[0] * shape[1] > 32 * _MOST_REGISTERS:
        raise b.error(
            f"a fragment of shape {shape} does not fit in a warp's registers",
            "Give each warp a smaller part, such as (64, 64).",
        )
    # After one fragment come its repeats along m or n, and last those along k.
    if kind == ACCUMULATOR:
        one, order = accumulator_fragment(rows, columns), columns + rows
    elif kind == LEFT:
        one, order = operand_fragment(dtype, rows, columns, left=True), rows + columns
    else:
        one, order = operand_fragment(dtype, columns, rows, left=False), columns + rows
    repeats = (bit for bit in order if bit not in one.registers + one.lanes)
    return Layout(shape, (*one.registers, *repeats), one.lanes)


def full(b: IRBuilder, shape: Shape, value: Operand, dtype: DType) -> Fragment:
    layout = _layout(b, ACCUMULATOR, shape, dtype)
    scalar, count = b.cast(value, dtype), layout.register_count
    return Fragment(layout, b.make(ops.Pick, Type(scalar.dtype, (count,)), scalar, (0,) * count), ACCUMULATOR)


def coordinates(b: IRBuilder, layout: Layout, axis: int, origin: Operand = 0) -> Value:
    """The index along `axis` of the element in each register."""
    lowest, quads = layout.threads[0], layout.threads[2]
    assert lowest is not None
    assert quads is not None
    lane = b.index(b.special("lane", i32))
    if axis == quads.axis:
        own = b.apply("floor_div", lane, 4)
    else:
        own = b.times(b.apply("floor_mod", lane, 4), 1 << lowest.position)
    offsets = layout.register_offsets(axis)
    return b.apply(
        "add", b.plus(origin, own), b.make(ops.Table, Type(b.index_dtype, (len(offsets),)), offsets)
    )


def _access(b: IRBuilder, array: View, index: Sequence[Operand], layout: Layout, write: bool) -> Access:
    if array.space == "local":
        raise b.error(
            f"{array.name} is local to one thread, but a fragment belongs to the whole warp",
            "Use a shared.array.",
        )
    ownership.require_whole_array(b, array, write)
    require_tile_of(b, array, layout.shape)
    window = padded_window(b, array, index, layout.shape)
    if array.space != "global":
        # Here nothing is ragged by nature, and the usual cause is an index that counts elements.
        for operand, start, extent, length in zip(
            index, window.origin, array.shape, window.shape, strict=True
        ):
            message = (
                "fragment ",
                Field(b.value(operand)),
                f" is out of range: the fragments are {length} long, and that axis of {array.name} is ",
                Field(extent),
            )
            b.check(b.apply("lt", start, extent), "tile", message)
    b.emit(ops.FragmentPlace, window, layout)
    *leading, top, left = window.origin
    indices = (*leading, coordinates(b, layout, 0, top), coordinates(b, layout, 1, left))
    inside = reduce(b.both, [b.apply("lt", *pair) for pair in zip(indices, array.shape, strict=True)])
    return Access(array, indices, inside, checked=False, unsafe=b.unsafe)


def load(
    b: IRBuilder, kind: str, array: View, index: Sequence[Operand], shape: Shape, dtype: DType | None
) -> Fragment:
    dtype = dtype or array.dtype
    if kind != ACCUMULATOR and dtype not in _OPERAND_DTYPES:
        raise b.error(
            f"tensor cores multiply f16, bf16, tf32, 8-bit floats, i8 and u8, but this is {dtype}",
            "Convert it as it is loaded, with dtype=f16 or dtype=tf32.",
        )
    layout = _layout(b, kind, shape, dtype)
    loaded = arrays.load(b, _access(b, array, index, layout, write=False))
    return Fragment(layout, b.cast(loaded, dtype), kind)


def store(b: IRBuilder, array: View, index: Sequence[Operand], fragment: Fragment) -> None:
    arrays.store(b, _access(b, array, index, fragment.layout, write=True), fragment.registers)


def _in_layout(b: IRBuilder, fragment: Fragment, layout: Layout) -> Value | None:
    """The registers in another order; None if elements would have to change lanes."""
    registers = fragment.registers
    if fragment.shape != layout.shape or (moves := layout.registers_in(fragment.layout)) is None:
        return None
    return registers if layout == fragment.layout else b.make(ops.Pick, registers.type, registers, moves)


def elementwise(b: IRBuilder, items: Sequence[Any], compute: Callable[[list[Any]], Any]) -> Any:
    """Computes with each fragment's registers in its place."""
    first = next(item for item in items if isinstance(item, Fragment))
    unwrapped = []
    for item in items:
        unwrapped.append(_in_layout(b, item, first.layout) if isinstance(item, Fragment) else item)
        if isinstance(item, Fragment) and unwrapped[-1] is None:
            raise b.error(
                f"{first} cannot be combined with {item}",
                "Element by element, fragments must have one shape and be loaded in the same way.",
            )

    def wrapped(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(wrapped, result))
        return replace(first, registers=result) if isinstance(result, Value) and result.shape else result

    return wrapped(compute(unwrapped))


def mma(b: IRBuilder, left: Fragment, right: Fragment, accumulator: Fragment) -> Fragment:
    (rows, depth), (other_depth, columns) = left.shape, right.shape
    if depth != other_depth or accumulator.shape != (rows, columns):
        raise b.error(
            f"a matmul of {left.shape} and {right.shape} cannot be added to {accumulator.shape}",
            "The shapes must be (m, k), (k, n) and (m, n).",
        )
    if (instruction := find_instruction("mma.sync", left.dtype, right.dtype)) is None or left.dtype is f64:
        raise b.error(
            f"tensor cores cannot multiply {left.dtype} by {right.dtype}",
            "Both must be f16, bf16, tf32, 8-bit floats or 8-bit integers. Convert them with .astype().",
        )
    total = instruction.accumulator
    if accumulator.dtype is not total:
        raise b.error(
            f"products of {left.dtype} add up in {total}, but the accumulator holds {accumulator.dtype}",
            f"Start it as fragment.zeros({accumulator.shape}, {total}).",
        )
    registers = []
    for fragment, kind, loader in (
        (left, LEFT, "load_a"),
        (right, RIGHT, "load_b"),
        (accumulator, ACCUMULATOR, "load"),
    ):
        registers.append(_in_layout(b, fragment, _layout(b, kind, fragment.shape, fragment.dtype)))
        if registers[-1] is None:
            raise b.error(
                f"mma() needs {kind} here, but this is {fragment}, whose elements lie in other lanes",
                f"Load it with fragment.{loader}(), in the dtype that it is used in. "
                "Only in f16 and bf16 can an accumulator be a left operand.",
            )
    counts = rows // FRAGMENT_ROWS, columns // FRAGMENT_COLUMNS, depth // fragment_depth(left.dtype)
    result = b.make(ops.FragmentMma, Type(total, accumulator.registers.shape), *registers, counts)
    return Fragment(_layout(b, ACCUMULATOR, accumulator.shape, total), result, ACCUMULATOR)


def reduced(b: IRBuilder, fragment: Fragment, axis: int, combine: str) -> Fragment:
    """Each element becomes the result for its whole row or column."""
    layout, registers = fragment.layout, fragment.registers
    b.emit(ops.FragmentSync)
    along = sum(1 << position for position, bit in enumerate(layout.registers) if bit.axis == axis)
    groups: dict[int, list[int]] = {}
    for register in range(layout.register_count):
        groups.setdefault(register & ~along, []).append(register)
    numbers = range(layout.register_count)
    owners = b.make(ops.Table, Type(i32, registers.shape), tuple(register & ~along for register in numbers))
    result: Value | None = None
    for owner, members in groups.items():
        picked = [b.make(ops.Pick, Type(fragment.dtype), registers, (register,)) for register in members]
        total = reduce(lambda first, second: b.apply(combine, first, second), picked)
        for position, bit in enumerate(layout.threads):
            if bit is not None and bit.axis == axis:
                lanes, distance = b.cast(-1, u32), b.value(1 << position)
                total = b.apply(
                    combine, total, b.make(ops.Shuffle, total.type, "xor", lanes, total, distance)
                )
        result = b.select(b.apply("eq", owners, owner), total, total if result is None else result)
    assert result is not None
    return replace(fragment, registers=result)


def gathered(b: IRBuilder, elements: Sequence[Value]) -> Value:
    """Scalars of one dtype, as the registers of one value."""
    numbers = b.make(ops.Table, Type(i32, (len(elements),)), tuple(range(len(elements))))
    registers = elements[0]
    for number, element in enumerate(elements[1:], 1):
        registers = b.select(b.apply("eq", numbers, number), element, registers)
    return registers


def multiply_elements(
    b: IRBuilder, left: Sequence[Value], right: Sequence[Value], sums: Sequence[Value]
) -> tuple[Value, ...]:
    """One mma.sync instruction, given the elements that this lane holds of each matrix."""
    total = Type(sums[0].dtype, (len(sums),))
    result = b.make(ops.FragmentMma, total, *(gathered(b, each) for each in (left, right, sums)), (1, 1, 1))
    return tuple(b.make(ops.Pick, Type(total.dtype), result, (at,)) for at in range(len(sums)))
