"""Compiles a tile kernel for what a launch's numbers are multiples of, where its vectors depend on that.

    gather(x, bid(0) * n + arange(1024))            the rows are aligned only if the argument `n` is
    load(x[:, x.shape[1] // 2 :], index, shape)     the second half is aligned only if that quotient is

Other numbers cause no second compilation.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from playground.analysis.addresses import VECTOR_BYTES, Addresses
from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.signature import Facts, ScalarFacts
from playground.ir.types import Number, as_int, common_divisor
from playground.ir.values import Value, constant
from playground.ir.walk import place_of
from playground.lowering.padding import pad_tiles

# Into how many parts a row may be cut, as for a gate and its values, or for queries, keys and values.
_PARTS = range(2, 9)

# Some divisions, each with a power of two that divides its result.
AlignedQuotients = frozenset[tuple[ops.Op, int]]


@dataclass(frozen=True)
class AligningNumbers:
    """Those that go into the addresses of an access whose vectors are narrow, or may be cut short."""

    parameters: tuple[str, ...] = ()
    # Of an array's extent by a constant.
    divisions: tuple[ops.Elementwise, ...] = ()

    def add_facts(self, facts: dict[str, Facts], numbers: Mapping[str, Any]) -> None:
        for name in self.parameters:
            if isinstance(known := facts.get(name), ScalarFacts):
                facts[name] = replace(known, multiple_of=_divisor(as_int(numbers[name])))

    def aligned_quotients(self, scalars: Mapping[Value, Number]) -> AlignedQuotients:
        quotients = {op: scalars[op.operands[0]] // (op.operands[1].constant or 1) for op in self.divisions}
        divisors = {op: _divisor(as_int(quotient)) for op, quotient in quotients.items()}
        return frozenset((op, divisor) for op, divisor in divisors.items() if divisor > 1)


def _divisor(number: int) -> int:
    """A multiple of 2 gains too little to be worth compiling for."""
    divisor = common_divisor(VECTOR_BYTES, number)
    return divisor if number > 0 and divisor > 2 else 1


def aligning_numbers(program: Program) -> AligningNumbers:
    if program.stage != "tile" or program.is_triton:
        return AligningNumbers()
    integers = {
        name: value
        for name, value in program.parameters.items()
        if isinstance(value, Value) and value.dtype.is_integer
    }
    extents = {extent for view in program.arrays.values() for extent in view.shape}
    divisions = [
        op
        for op in program.all_ops
        if isinstance(op, ops.Elementwise) and op.name in ("floor_div", "trunc_div")
        if op.operands[0] in extents and op.operands[1].constant in _PARTS and not op.result.shape
    ]
    needed = _deciding_values(pad_tiles(program)[0]) if integers or divisions else frozenset()
    return AligningNumbers(
        tuple(name for name, value in integers.items() if value in needed),
        tuple(op for op in divisions if op.result in needed),
    )


def _deciding_values(program: Program) -> frozenset[Value]:
    addresses, deciding = Addresses(program), list[Value]()
    for place in filter(None, map(place_of, program.all_ops)):
        if not (isinstance(place, ops.Window) or access_shape(place)):
            continue
        access, view = addresses.of(place), place.view
        indices, masks = (
            (place.origin, []) if isinstance(place, ops.Window) else (place.indices, [place.mask])
        )
        if access.why_narrow or (masks and access.unbroken < access.vector):
            along = (
                index for index, stride in zip(indices, view.strides, strict=True) if stride.constant == 1
            )
            deciding += [view.offset, *along, *masks]
    return data_slice(program.dependence, deciding).needed


def with_aligned_quotients(program: Program, aligned: AlignedQuotients) -> Program:
    """Clears the low bits of each, which are zero already, so that the address analysis sees that."""
    divisors = dict(aligned)

    def rule(op: ops.Op) -> ops.Region:
        if not (isinstance(op, ops.Elementwise) and op in divisors):
            return [op]
        quotient, high_bits = Value(op.result.type), constant(-divisors[op], op.result.dtype)
        return [replace(op, result=quotient), replace(op, name="and", operands=(quotient, high_bits))]

    return replace(program, body=rewrite(program.body, rule))
