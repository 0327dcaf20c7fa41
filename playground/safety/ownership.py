"""Every output has one owner: it shares no element with another argument, nor with itself."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

from playground.diagnostics import Label, OwnershipError
from playground.ir.program import Program
from playground.ir.signature import Header

from .overlap import Footprint, overlaps, overlaps_itself


@dataclass(frozen=True)
class Placement:
    footprint: Footprint
    # The number of the GPU that holds the array; None for the host.
    device: int | None
    read_only: bool


def outputs_of(program: Program) -> frozenset[str]:
    """The parameters that may be written, whether or not this specialisation does."""
    return frozenset(
        name for name, view in program.arrays.items() if program.role(view.buffers[0]) != "Tensor"
    )


def require_single_owners(header: Header, program: Program, arrays: Mapping[str, Placement]) -> None:
    outputs = outputs_of(program)

    def label(name: str, note: str) -> Label:
        return Label(next((p.span for p in header.parameters if p.name == name), header.span), note)

    for name, placement in arrays.items():
        if placement.read_only and program.arrays[name].buffers[0] in program.written:
            raise OwnershipError(
                f"{name} is written by {header.name}, but the array is read-only",
                label(name, "the output"),
                hint="Pass a writable array, such as a copy. Nothing was launched.",
            )
        if name in outputs and overlaps_itself(placement.footprint):
            raise OwnershipError(
                f"the output {name} overlaps itself: several of its indices name one element",
                label(name, "the output"),
                hint="It is a broadcast or a sliding view. Pass a copy. Nothing was launched.",
            )
    for first, second in combinations(arrays, 2):
        if first not in outputs and second not in outputs:
            continue
        a, b = arrays[first], arrays[second]
        if a.device != b.device or program.arrays[first] is program.arrays[second]:
            continue
        if overlaps(a.footprint, b.footprint):
            output, other = (first, second) if first in outputs else (second, first)
            what = "another output" if other in outputs else "an input"
            relation = "the same array" if a.footprint == b.footprint else "arrays that share elements"
            in_place = f"{output}.load()" if program.track == "tile" else f"{output} itself"
            if program.is_triton:
                in_place = f"through {output}, or pass the array that holds both"
            raise OwnershipError(
                f"{output} is both the output and {what}: {output} and {other} are given {relation}",
                label(output, "owns the elements, and writes them"),
                label(other, f"{'writes' if other in outputs else 'reads'} them at the same time"),
                hint="Pass a separate array or a copy. To work in place, read "
                f"{in_place}.\nNothing was launched.",
            )
