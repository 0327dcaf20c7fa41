"""The words for a collision that the checks of a checked launch have found."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from playground.diagnostics import Label, RaceError

from . import ops
from .faults import Geometry, Lookup, fields_of, name_in_shape
from .program import Program
from .shadow import Shadow
from .types import WARP_SIZE, Buffer, Shape
from .walk import view_of, writes


class _Claimant(NamedTuple):
    access: ops.Op
    block: int
    thread: int


def _claimant(shadow: Shadow, key: int, lookup: Lookup) -> _Claimant:
    held = {}
    for name, bits in shadow.fields.items():
        key, held[name] = divmod(key, 1 << (bits if isinstance(bits, int) else int(lookup(bits))))
    thread = held.get("warp", 0) * WARP_SIZE + held.get("lane", 0)
    return _Claimant(shadow.accesses[held["site"]], held["block"], thread)


def verb_of(op: ops.Op) -> str:
    if isinstance(op, ops.Atomic):
        return f"{'updates' if writes(op) else 'reads'} it atomically"
    return "writes it" if writes(op) else "reads it"


def describe_collision(
    program: Program, check: ops.Check, lookup: Lookup, geometry: Geometry, shapes: Mapping[Buffer, Shape]
) -> RaceError:
    """The check's message holds the key that a thread found, its own key, and its indices."""
    assert program.shadow is not None
    found, own, *indices = (int(lookup(value)) for value in fields_of(check.message))
    first, second = (_claimant(program.shadow, key, lookup) for key in (found, own))
    view, language = view_of(second.access), check.span.language
    assert view is not None
    element = f"{view.name}[{language.between_indices.join(map(str, indices)) or '()'}]"
    if check.array and (shape := shapes.get(check.array)):
        element = name_in_shape(view.name, check.array, indices[0], shape)
    labels = []
    for op, block, thread in (first, second):
        who = geometry.name_thread(block * geometry.block_threads + thread, program.track)
        labels.append(Label(op.span, f"{who} {verb_of(op)}"))
    parties = f"{geometry.block_word}s" if program.track == "tile" else "threads"
    if first == second:
        message, labels = f"two elements of one tile are stored to {element}", labels[:1]
        advice = "Make the indices distinct, or mask all but one."
    elif first.access is second.access:
        message = f"two {parties} write {element}"
        advice = "If each should have an element of its own, look for a repeated value in the indices."
    elif first.block != second.block:
        message = f"two {geometry.block_word}s use {element}, and nothing orders one before the other"
        advice = "Write to a separate array, or split the work into two launches."
        if program.track == "simt":
            advice += (
                f"\nOr call {language.grid_barrier}: {language.block_barrier} waits only for its own block."
            )
    else:
        message = f"two threads use {element} with no barrier between them"
        advice = f"If that is meant, call {language.block_barrier} between the two accesses."
    ending = f"The launch was checked as it ran, and the outputs of {program.name} are unspecified."
    return RaceError(message, *labels, hint=f"{advice}\n{ending} trace() shows more.")
