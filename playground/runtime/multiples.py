"""Compiles a tile kernel for what its integer arguments are multiples of, where its vectors depend on that.

In `gather(x, bid(0) * n + arange(1024))`, the rows are aligned only if `n` is. Other scalars cause no second
compilation.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from playground.analysis.addresses import VECTOR_BYTES, Addresses
from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.arrays import access_shape
from playground.ir.program import Program
from playground.ir.signature import Facts, ScalarFacts
from playground.ir.values import Value
from playground.ir.walk import place_of
from playground.lowering.padding import pad_tiles


def aligning_scalars(program: Program) -> frozenset[str]:
    """The integer parameters that go into the addresses of an access with narrow or broken vectors."""
    integers = {
        name: value
        for name, value in program.parameters.items()
        if isinstance(value, Value) and value.dtype.is_integer
    }
    if program.stage != "tile" or program.is_triton or not integers:
        return frozenset()
    program, _ = pad_tiles(program)
    addresses, deciding = Addresses(program), list[Value]()
    for place in filter(None, map(place_of, program.all_ops)):
        is_window = isinstance(place, ops.Window)
        if not (isinstance(place, ops.Window) or access_shape(place)):
            continue
        access, view = addresses.of(place), place.view
        if access.why_narrow or (not is_window and access.unbroken < access.vector):
            indices = place.origin if isinstance(place, ops.Window) else place.indices
            pairs = zip(indices, view.strides, strict=True)
            deciding += [view.offset, *(index for index, stride in pairs if stride.constant == 1)]
            deciding += [] if isinstance(place, ops.Window) else [place.mask]
    needed = data_slice(program.dependence, deciding).needed
    return frozenset(name for name, value in integers.items() if value in needed)


def note_multiples(facts: dict[str, Facts], numbers: dict[str, Any], names: frozenset[str]) -> None:
    """A multiple of 2 gains too little to be worth compiling for."""
    for name in names:
        if isinstance(known := facts.get(name), ScalarFacts) and (number := int(numbers[name])) > 0:
            divisor = math.gcd(number, VECTOR_BYTES)
            facts[name] = replace(known, multiple_of=divisor if divisor > 2 else 1)
