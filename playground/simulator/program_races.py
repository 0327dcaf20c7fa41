"""The words for a race in a Triton kernel: between two programs, or between two elements of one store."""

from __future__ import annotations

from playground.analysis.slices import backward_slice
from playground.diagnostics import listing
from playground.ir import ops
from playground.ir.faults import Geometry, coordinates
from playground.ir.program import Program
from playground.ir.walk import operands, place_of, writes

from .races import Race


def describe(race: Race, program: Program, geometry: Geometry, mistake: str | None) -> tuple[str, str]:
    """A message and a hint. `mistake` is what is wrong with the pointers, if that is known."""
    element, language = race.touch.name_element(race.unit), program.span.language
    atomics = [op for op in race.accesses if isinstance(op, ops.Atomic)]
    if race.threads[0] == race.threads[1]:
        return (
            f"one tl.store writes {element} twice, and which value stays is not defined",
            mistake
            or "Two of its pointers are equal. Check the strides, and mask the offsets that wrap round or "
            f"repeat.\nTo add the values up, use {language.atomic_add_example}.",
        )
    if len(atomics) == 2:
        return (
            f"two programs use {element} with an atomic whose scope is only one program",
            f"Use {language.device_scope}.",
        )
    if atomics:
        return (
            f"two programs use {element} at once, one atomically and one not",
            mistake or "Make both accesses atomic, or separate them into two launches.",
        )
    if all(map(writes, race.accesses)):
        return f"two programs store to {element}", mistake or _advice_on_stores(race, program, geometry)
    if race.both_write and not mistake:
        return (
            f"two programs update {element} at once, so one update can be lost",
            f"Loading, changing and storing are three steps. Use {language.atomic_add_example}.",
        )
    return (
        f"one program stores to {element} while another loads it",
        mistake
        or "Programs run in any order, and tl.debug_barrier() waits only within one.\n"
        "Store to a separate array, or split the work into two launches.",
    )


def _advice_on_stores(race: Race, program: Program, geometry: Geometry) -> str:
    part = backward_slice(
        program.dependence,
        race.accesses,
        lambda node: operands(place_of(node) or node) if isinstance(node, ops.Op) else (),
    )
    read = {"xyz".index(op.name[-1]) for op in part.kept if isinstance(op, ops.Special) and "Idx" in op.name}
    first, second = (coordinates(each, geometry.grid) for each in race.threads)
    differing = [axis for axis in range(3) if first[axis] != second[axis]]
    atomic = program.span.language.atomic_add_example
    if read.isdisjoint(differing):
        ids = [f"tl.program_id({axis})" for axis in differing]
        return (
            f"These two differ only in {listing(ids)}, which the offsets do not depend on.\n"
            f"Work that into the offsets, or store only `if {ids[0]} == 0`.\n"
            f"If the programs' values should be added up, use {atomic}."
        )
    return (
        "That is a race even if they store the same value.\n"
        "If each should have an element of its own, check the mask and the strides.\n"
        f"If their values should be added up, use {atomic}."
    )
