"""Finds the speculations of a program that a launch could break.

A front end builds a kernel as cheaply as it can, and notes what it has taken for granted: that `i * i` fits
in 32 bits, say. If the ranges of a launch do not bear that out, the kernel is built again without it. So a
kernel's meaning has 64-bit integers, and its code has them only where they may be needed.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from playground.ir.program import Program
from playground.ir.signature import Speculation
from playground.ir.targets import LARGEST_NARROW_INDEX
from playground.ir.types import Dim3, Number, as_int, i32, next_power_of_two
from playground.ir.values import Value
from playground.ir.walk import operands

from .intervals import Interval, whole
from .ranges import Ranges
from .slices import data_slice


def size_class(number: int) -> Interval:
    """The numbers analysed together with this one: those of its sign, up to the next power of two."""
    cap = next_power_of_two(abs(number))
    return Interval(0, 0) if number == 0 else Interval(1, cap) if number > 0 else Interval(-cap, -1)


def refuted(
    program: Program, grid: Dim3, block: Dim3 | None, scalars: Mapping[Value, Number]
) -> frozenset[Speculation]:
    if not program.speculations:
        return frozenset()
    exact = exact_inputs(program)
    numbers = [(blocks, program.is_triton) for blocks in grid]
    numbers += [(as_int(scalars.get(value, 0)), value in exact) for value in _integer_inputs(program)]
    # What holds for the whole class holds for the numbers themselves, and serves other launches too.
    if (
        not (broken := _refuted(program, block, tuple(size_class(n) for n, _ in numbers)))
        or not program.is_triton
    ):
        return broken
    return _refuted(
        program, block, tuple(Interval(n, n) if is_exact else size_class(n) for n, is_exact in numbers)
    )


@lru_cache(maxsize=256)
def exact_inputs(program: Program) -> frozenset[Value]:
    """The inputs that are analysed as the very numbers that they are. A Triton kernel works out its tile from
    its sizes, and only those numbers show that `blocks - first_block`, say, is not negative."""
    return data_slice(program.dependence, program.speculations).needed if program.is_triton else frozenset()


def _integer_inputs(program: Program) -> list[Value]:
    return [value for value in program.inputs if value.dtype.is_integer and not value.type.points_to]


@lru_cache(maxsize=1024)
def _refuted(program: Program, block: Dim3 | None, classes: tuple[Interval, ...]) -> frozenset[Speculation]:
    inputs: dict[Value | str, Interval] = {
        f"gridDim.{axis}": Interval(1, max(blocks, 1))
        for axis, (_, blocks) in zip("xyz", classes, strict=False)
    }
    sizes = set(operands(tuple(program.arrays.values()))) if program.index_dtype is i32 else set()
    for value, known in zip(_integer_inputs(program), classes[3:], strict=True):
        limits = (
            Interval(-LARGEST_NARROW_INDEX, LARGEST_NARROW_INDEX) if value in sizes else whole(value.dtype)
        )
        inputs[value] = limits.intersect(known)
    ranges = Ranges(program, block, inputs)

    def holds(value: Value, speculation: Speculation) -> bool:
        if speculation.claim == "fits in 32 bits":
            return value not in ranges.may_wrap
        return speculation.claim == "is not negative" and ranges.of(value).low >= 0

    return frozenset(each for value, each in program.speculations.items() if not holds(value, each))
