"""Gives each array that a checked launch watches its place in shadow memory, which is bounded."""

from __future__ import annotations

from collections.abc import Mapping

from playground.diagnostics import Label, LaunchError
from playground.ir.faults import Geometry
from playground.ir.shadow import Shadow, ShadowPart
from playground.ir.types import Buffer, Number
from playground.ir.values import Value
from playground.ir.walk import view_of

from .arrays import ArrayArgument

# For one launch, and for all that a GPU keeps. A word's number then fits in 32 bits.
MOST_SHADOW_BYTES = 1 << 33


def shadow_numbers(
    shadow: Shadow, geometry: Geometry, arrays: Mapping[Buffer, ArrayArgument]
) -> dict[Value, Number]:
    """The shadow's inputs, for words that start at zero."""
    numbers: dict[Value, Number] = {shadow.first_key: 1}
    for name, width in shadow.widths(geometry.blocks).items():
        if isinstance(bits := shadow.fields[name], Value):
            numbers[bits] = width
    total = 0
    for part in shadow.parts:
        if array := arrays.get(part.buffer):
            words, copies = part.cells(array.shape, array.span_bytes) * part.words_per_cell, 1
            origin = 0 if part.tile else array.origin * array.dtype.itemsize // part.cell_bytes
            origin *= part.words_per_cell
        else:
            nbytes = geometry.shared_bytes if part.buffer.shape is None else part.buffer.nbytes
            words, copies, origin = part.cells((), nbytes) * part.words_per_cell, geometry.blocks, 0
        numbers |= {part.start: total + origin, part.block_words: words}
        total += words * copies
        if (needed := total * shadow.words.dtype.itemsize) >= MOST_SHADOW_BYTES:
            raise _too_large(shadow, part, needed)
    return numbers | {shadow.words.shape[0]: total}


def _too_large(shadow: Shadow, part: ShadowPart, needed: int) -> LaunchError:
    name = part.buffer.name
    span = next(op.span for op in shadow.accesses if (view := view_of(op)) and part.buffer in view.buffers)
    smaller = (
        f"Pass only the part of {name} that is used"
        if part.buffer.space == "global"
        else "Launch fewer blocks"
    )
    return LaunchError(
        f"checking {name} needs {needed / 2**30:.1f} GiB of shadow memory, "
        f"but a launch may have less than {MOST_SHADOW_BYTES / 2**30:g} GiB",
        Label(span, "this is not proved free of races, so it is checked as the kernel runs"),
        hint=f"{smaller}. If it surely cannot race, drop the checks with {span.language.opt_out}.",
    )
