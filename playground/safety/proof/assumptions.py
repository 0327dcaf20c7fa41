"""What a proof takes for granted about a launch: its exact numbers, or only an interval for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from playground.analysis.intervals import Interval
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.targets import GRID_EXTENTS, LARGEST_NARROW_INDEX
from playground.ir.types import Dim3, Number, as_int, i32
from playground.ir.values import Value

from .calls import bounds_of, from_number
from .terms import Term, TermSymbol, unknown

# Wide enough that few launches need a new proof, and narrow enough that products of sizes do not wrap.
_CAPS = (*(1 << bits for bits in (10, 15, 20, 25, 30, 31, 40)), 1 << 64)
_GRID = ("gridDim.x", "gridDim.y", "gridDim.z")

Quantity = Value | str


@dataclass(frozen=True)
class Assumptions:
    block: Dim3
    shared_bytes: int
    # Each quantity is a multiple of one of the unknowns.
    multiples: tuple[tuple[Quantity, int, int], ...]
    unknowns: tuple[Interval, ...]

    @cached_property
    def terms(self) -> dict[Quantity, Term]:
        unknowns = [unknown(TermSymbol("input", str(n)), bounds) for n, bounds in enumerate(self.unknowns)]
        return {quantity: unknowns[number] * factor for quantity, factor, number in self.multiples}

    @property
    def grid(self) -> list[Term]:
        return [self.terms[name] for name in _GRID]

    def describe(self, program: Program) -> list[str]:
        names: dict[Quantity, str] = {}
        for name, given in reversed(program.parameters.items()):
            if isinstance(given, Value):
                names[given] = name
            else:
                names |= {extent: f"{name}.shape[{axis}]" for axis, extent in enumerate(given.shape)}
                names |= {step: f"{name}'s stride {axis}" for axis, step in enumerate(given.strides)}
        groups, facts = defaultdict(list), []
        for quantity, factor, number in self.multiples:
            name, (low, high) = names.get(quantity, str(quantity)), self.unknowns[number]
            if isinstance(quantity, Value) and quantity.dtype.is_float:
                if low == high:
                    facts.append(f"{name} keeps its value")
            elif low == high:
                facts.append(f"{name} = {low * factor:,}")
            else:
                groups[number].append(name if factor == 1 else f"{name} / {factor}")
        for number, group in groups.items():
            low, high = self.unknowns[number]
            facts.append(f"{low:,} ≤ {' = '.join(group)} ≤ {high:,}")
        return facts


def _numbers(
    inputs: Sequence[Value], geometry: Geometry, scalars: Mapping[Value, Number]
) -> dict[Quantity, int]:
    numbers: dict[Quantity, int] = dict(zip(_GRID, geometry.grid, strict=True))
    for value in inputs:
        number = scalars[value]
        numbers[value] = from_number(number, value.dtype).low if value.dtype.is_float else as_int(number)
    return numbers


def exactly(
    program: Program,
    inputs: Sequence[Value],
    geometry: Geometry,
    scalars: Mapping[Value, Number],
    but_for: Container[Quantity] = (),
) -> Assumptions:
    """Of the integers in `but_for`, it assumes only the signs and magnitudes."""
    numbers = _numbers(inputs, geometry, scalars)
    return Assumptions(
        _block(program, geometry),
        geometry.shared_bytes,
        tuple((quantity, 1, position) for position, quantity in enumerate(numbers)),
        tuple(
            _near(each, number) if each in but_for else Interval(number, number)
            for each, number in numbers.items()
        ),
    )


def roughly(
    program: Program, inputs: Sequence[Value], geometry: Geometry, scalars: Mapping[Value, Number]
) -> Assumptions:
    """Assumes only the numbers' signs and magnitudes, which are equal, and which the block's sides divide."""
    block = _block(program, geometry)
    divisors = sorted({*block, 1}, reverse=True)
    # Lists, since hashing a number that is being recorded would pin it.
    keys: list[object] = []
    unknowns: list[Interval] = []
    multiples = []
    for quantity, number in _numbers(inputs, geometry, scalars).items():
        key: object
        if isinstance(quantity, str):
            axis = _GRID.index(quantity)
            is_narrow = program.index_dtype is i32
            factor, limits = 1, (0, LARGEST_NARROW_INDEX // block[axis] if is_narrow else GRID_EXTENTS[axis])
        else:
            factor = next(divisor for divisor in divisors if number % divisor == 0)
            limits = bounds_of(quantity.dtype)
        if isinstance(quantity, Value) and quantity.dtype.is_float:
            key, factor, (low, high) = quantity, 1, limits
        else:
            key = number = number // factor
            low, high = unknowns[keys.index(key)] if key in keys else _class_of(number)
            low, high = max(low, -(-limits[0] // factor)), max(number, min(high, limits[1] // factor))
        position = keys.index(key) if key in keys else len(keys)
        keys[position : position + 1], unknowns[position : position + 1] = [key], [Interval(low, high)]
        multiples.append((quantity, factor, position))
    return Assumptions(block, geometry.shared_bytes, tuple(multiples), tuple(unknowns))


def _class_of(number: int) -> Interval:
    if number in (0, 1):
        return Interval(number, number)
    cap = next(cap for cap in _CAPS if abs(number) <= cap)
    return Interval(2, cap) if number > 0 else Interval(-cap, -1)


def _near(quantity: Quantity, number: int) -> Interval:
    assert isinstance(quantity, Value)
    (low, high), limits = _class_of(number), bounds_of(quantity.dtype)
    return Interval(max(low, limits.low), min(high, limits.high))


def _block(program: Program, geometry: Geometry) -> Dim3:
    """To the proof, a tile kernel's block is one thread."""
    return (1, 1, 1) if program.stage == "tile" else geometry.block
