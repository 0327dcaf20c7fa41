"""Describes an array that a Triton kernel takes as a pointer: the flat run that it lies in, and its gaps."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace
from typing import Any

from playground.diagnostics import Label, LaunchError
from playground.ir.signature import ArrayFacts, Facts, Parameter, PointerFacts
from playground.ir.types import common_divisor

from .arrays import ALIGNMENT, ArrayArgument, is_row_major


def gaps_of(array: ArrayArgument) -> list[tuple[int, int]] | None:
    """Pairs (period, used), longest first. An offset from the lowest element is the array's own if
    `offset % period < used`, and the same holds of that remainder with the next pair.

    None if there are no such pairs, which takes strides that both overlap and leave gaps.
    """
    axes = sorted(
        (abs(stride), n) for stride, n in zip(array.strides, array.shape, strict=True) if stride and n > 1
    )
    gaps: list[tuple[int, int]] = []
    reach = 1
    for stride, extent in axes:
        period = gaps[0][0] if gaps else 1
        continues_the_pattern = stride % period == 0 and stride < reach + period
        if not continues_the_pattern:
            if stride < reach:
                return None
            gaps.insert(0, (stride, reach))
        reach += stride * (extent - 1)
    return gaps


def as_pointer(
    parameter: Parameter, given: ArrayArgument
) -> tuple[ArrayArgument, ArrayFacts, dict[str, int]]:
    """The array, what the kernel may assume of its run, and the further numbers that the kernel is given."""
    name, footprint, itemsize = parameter.name, given.placement.footprint, given.dtype.itemsize
    is_dense = is_row_major(footprint.shape, footprint.strides, itemsize)
    array = replace(given, is_pointer=True, given_shape=given.shape if is_dense else None)
    if (gaps := gaps_of(array)) is None or (array.is_repacked and not is_dense):
        raise LaunchError(
            f"{name} cannot be given as a pointer: its elements do not lie at regular, aligned steps",
            Label(parameter.span, "declared here"),
            hint=f"Pass np.ascontiguousarray({name}), with the strides of that copy.",
        )
    numbers = _shift(name, array, -array.origin) if array.origin else {}
    for n, (period, used) in enumerate(gaps):
        numbers |= {f"{name}.period{n}": period, f"{name}.used{n}": used}
    start = 1 if array.origin else common_divisor(ALIGNMENT, array.device_address)
    facts = ArrayFacts(
        array.dtype,
        (True,),
        aligned=start == ALIGNMENT,
        ends_aligned=start > itemsize and array.span > 0 and array.span_bytes % start == 0,
        partly_aligned=(1, 1) if start == ALIGNMENT else (start, ALIGNMENT),
        pointer=PointerFacts(len(gaps), is_shifted=array.origin > 0),
    )
    return array, facts, numbers


def _shift(name: str, array: ArrayArgument, lowest: int) -> dict[str, int]:
    return {f"{name}.lowest": lowest, f"{name}.span": array.span, f"{name}.origin": array.origin}


def nest(
    arrays: dict[str, ArrayArgument],
    facts: dict[str, Facts],
    numbers: dict[str, Any],
    outputs: Container[str],
) -> None:
    """Where an output lies inside another argument, or the reverse, makes the inner one part of the outer.

    The proof then sees one array, and can tell whether the accesses through the two pointers collide."""
    names = sorted((name for name in arrays if arrays[name].is_pointer), key=lambda name: -arrays[name].span)
    for outer in names:
        whole, known = arrays[outer], facts[outer]
        inside = [name for name in names if _lies_inside(arrays[name], whole)]
        for name in inside if any(name in outputs for name in inside) else ():
            if not have_one_run(part := arrays[name], whole):
                own = facts[name]
                assert isinstance(known, ArrayFacts)
                assert isinstance(own, ArrayFacts)
                assert own.pointer is not None
                distance = part.placement.footprint.bounds[0] - whole.placement.footprint.address
                numbers |= _shift(name, part, distance // part.dtype.itemsize)
                arrays[name], facts[name] = (
                    whole,
                    replace(known, pointer=replace(own.pointer, is_shifted=True)),
                )


def _lies_inside(part: ArrayArgument, whole: ArrayArgument) -> bool:
    (low, high), (start, end) = part.placement.footprint.bounds, whole.placement.footprint.bounds
    return (
        start <= low < high <= end
        and (low - start) % part.dtype.itemsize == 0
        and (part.dtype, part.placement.device) == (whole.dtype, whole.placement.device)
        and not (
            gaps_of(whole)
            or whole.origin
            or part.placement.read_only
            or whole.is_repacked
            or part.is_repacked
        )
    )


def agree_on_gaps(facts: dict[str, Facts]) -> None:
    """Tells each pointer how many gaps the others have."""
    found = {
        name: (each, each.pointer)
        for name, each in facts.items()
        if isinstance(each, ArrayFacts) and each.pointer
    }
    if most := max((pointer.gaps for _, pointer in found.values()), default=0):
        for name, (array, pointer) in found.items():
            facts[name] = replace(array, pointer=replace(pointer, most_gaps=most))


def have_one_run(a: ArrayArgument, b: ArrayArgument) -> bool:
    """Whether a kernel sees the same elements through both, as it does through `x` and `x.T`."""

    def run(array: ArrayArgument) -> object:
        place = array.placement
        return place.footprint.bounds, place.device, place.read_only, array.origin, gaps_of(array)

    return run(a) == run(b)
