"""Every array of a tile kernel, cut into tiles, with one block's reads and writes highlighted."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnostics import count_of
from playground.ir import ops
from playground.ir.tile_indices import PIECE_NUMBER, axes_fastest_first
from playground.ir.types import Array, Buffer, Shape, ceil_div
from playground.simulator.journal import AccessRecord
from playground.tracing.trace import TracedArray
from playground.widgets.inspector import masked
from playground.widgets.inspector import usage as usages
from playground.widgets.inspector.arrangement import arrange
from playground.widgets.inspector.drawing import (
    CHOSEN,
    HEADING,
    NEVER,
    ON_CELL,
    QUIET,
    WIDTH,
    Box,
    Drawing,
    Pen,
    colour_of,
    shortened,
    text_width,
)
from playground.widgets.inspector.frame import Choice, ViewFrame, stepper, within
from playground.widgets.inspector.panels import BORDER, PADDING, REPEATED, TILE_BORDER, Panel, Spelling
from playground.widgets.inspector.sheet import NOBODY, Cells, Mask, Sheet, whole
from playground.widgets.inspector.source_rows import draw_accesses
from playground.widgets.inspector.subject import Subject
from playground.widgets.inspector.usage import Owned, Usage
from playground.widgets.wording import dimensions, subscript

_MOST_ARRAYS = 9
_PALE = 0.42
_MARKS = ((NEVER, (0, 0), "never written"), (REPEATED, (2, math.inf), "written more than once"))
_FADED = Pen("paper", opacity=0.75)
_SKIPPED = (
    (Pen("muted", opacity=0.45), "masked off: its pointers go there, but nothing is moved", False),
    (Pen("error"), "outside the array, and not masked", True),
)
_ON_PAPER = replace(ON_CELL, tone="muted")


@dataclass(frozen=True)
class _BlockAccesses:
    """The chosen block's accesses for one piece: `now` in the chosen step or outside loops, `ever` in all."""

    block: int
    now: list[AccessRecord]
    ever: list[AccessRecord]
    step: int
    steps: list[tuple[tuple[ops.Op, int], ...]]


def partition_frame(subject: Subject, choice: Choice) -> ViewFrame:
    arrays = sorted(
        (a for a in subject.trace.arrays if 0 not in a.shape), key=lambda array: not array.written
    )
    shown, drawing = arrays[:_MOST_ARRAYS], Drawing()
    journal = subject.recording.journal(_chosen_block(subject, choice, arrays[0]), as_written=True)
    work = _work(subject, choice, journal.block, journal.uses)
    marks: dict[Pen, str] = {}
    laid_out = [_with_room_for_masks(subject, array, work) for array in shown]
    for array, (sheet, room) in zip(shown, arrange(laid_out), strict=True):
        marks |= _draw_array(drawing, subject, array, sheet, room, work)
    colour, block = colour_of(work.block), subject.name_block(work.block)
    key = [([Pen(colour)], f"read by {block} in this step" if work.steps else f"read by {block}")]
    if len(work.steps) > 1:
        key.append(([Pen(colour, opacity=_PALE)], "in its other steps"))
    key += [([replace(CHOSEN, width=2)], "written by it")]
    if any(map(_padded_share, shown)):
        key.append(([PADDING], "padding: outside the array, so never read or written"))
    key += [([pen], meaning) for pen, meaning in marks.items()]
    drawing.key(key)
    draw_accesses(drawing, subject)
    controls = subject.block_control(work.block) + stepper("Loop step", "step", work.step, len(work.steps))
    notes = subject.replay_notes(journal)
    if shown != arrays:
        notes.append(f"{count_of(len(arrays) - len(shown), 'more array')} in the Ownership view.")
    hint = "Click a tile of the output to highlight the tiles that its block reads."
    if subject.recording.build.source.is_triton:
        hint = "Click an element to see all that its program loads and stores."
    return ViewFrame(_caption(subject, arrays[0]), drawing, controls, hint, notes=notes)


def _with_room_for_masks(subject: Subject, array: TracedArray, work: _BlockAccesses) -> TracedArray:
    """For laying out: the array as one tile that also covers the pointers beyond its edges."""
    if not subject.recording.build.source.is_triton:
        return array
    placed = subject.recording.inputs.arrays[array.name]
    beyond = [masked.skipped(work.ever, placed, is_fault) for is_fault in (False, True)]
    return replace(array, tile=masked.extents_with(array.shape, np.concatenate(beyond, axis=1)))


def _counts(array: TracedArray) -> Shape:
    return tuple(map(ceil_div, array.shape, array.tile or array.shape))


def _block_of(tile: list[Array], partition: TracedArray) -> Array:
    """The number of the block that owns the piece at these coordinates."""
    axes, counts = axes_fastest_first(len(tile)), _counts(partition)
    along, lengths = [tile[axis] for axis in axes], [counts[axis] for axis in axes]
    return np.asarray(np.ravel_multi_index(along, lengths, mode="clip", order="F"))


def _padded_share(array: TracedArray) -> float:
    return 1 - math.prod(array.shape) / math.prod(map(len, whole(array.shape, array.tile)))


def _piece_loop(subject: Subject) -> ops.Op | None:
    """The loop in which a block of a mapped partition goes through its pieces."""
    program = subject.recording.build.source
    strides = [op.result for op in program.body if isinstance(op, ops.Special) and op.name == "gridDim.x"]
    loops = (op for op in program.body if isinstance(op, ops.For))
    return next(
        (op for op in loops if op.index.name == PIECE_NUMBER and (op.step in strides or program.scheduler)),
        None,
    )


def _has_a_block_for_each_tile(subject: Subject, array: TracedArray) -> bool:
    is_scheduled = subject.recording.build.source.scheduler is not None
    return array.role == "Partition" and _piece_loop(subject) is None and not is_scheduled


def _caption(subject: Subject, array: TracedArray) -> str:
    name = str(usages.of_global(subject, array, array.written))
    if subject.recording.build.source.is_triton:
        verb = "stores to" if array.written else "loads"
        return f"Each element of {name} has the colour of the program that {verb} it."
    if array.tile is None:
        return f"{name} is not cut into tiles: blocks use it element by element."
    counts = _counts(array)
    tiles = f"{dimensions(counts)} tiles" if len(counts) > 1 else count_of(counts[0], "tile")
    share = _padded_share(array)
    padding = f" {share:.0%} of the tiles' area lies outside the array." if share >= 0.005 else ""
    if array.role != "Partition":
        return f"{name} is seen as {tiles} of {dimensions(array.tile)}. Any block may use any tile.{padding}"
    owner = "Each tile is owned by one block."
    if (blocks := subject.recording.geometry.blocks) < math.prod(counts):
        owner = f"Each tile has one owner among {count_of(blocks, 'block')}."
    return f"{name} is cut into {tiles} of {dimensions(array.tile)}. {owner}{padding}"


def _chosen_block(subject: Subject, choice: Choice, output: TracedArray) -> int:
    """The default is a block off the diagonal, because there a mix-up of the axes is visible."""
    grid = subject.trace.grid
    clicked = next((array for array in subject.trace.arrays if array.name == choice.array), output)
    if choice.element and clicked.name == choice.array and _has_a_block_for_each_tile(subject, clicked):
        tile = np.floor_divide(choice.element, clicked.tile or 1)
        return int(_block_of(list(tile), clicked))
    if subject.recording.build.source.is_triton:
        # The last program is the one that most needs its mask.
        return subject.block_of(choice, subject.recording.geometry.blocks - 1)
    return subject.block_of(
        choice, max(grid[0] // 4, 1) + grid[0] * (grid[1] // 2 if grid[1] > 3 and grid[0] > 1 else 0)
    )


def _work(subject: Subject, choice: Choice, block: int, uses: list[AccessRecord]) -> _BlockAccesses:
    if (loop := _piece_loop(subject)) is not None and uses:
        placed = subject.recording.inputs.arrays.get(choice.array or "")
        position = choice.position_in(placed)
        on_array = (use for use in uses if placed and use.site.buffer is placed.buffer)
        covering = (use for use in on_array if position is not None and position in use.positions)
        piece = next(covering, uses[0]).iterations[:1]
        uses = [
            replace(use, iterations=use.iterations[1:])
            for use in uses
            if use.iterations[:1] == piece and piece[0][0] is loop
        ]
    iterations = list(dict.fromkeys(use.iterations for use in uses if use.iterations))
    outer = {each[:depth] for each in iterations for depth in range(len(each))}
    steps = [each for each in iterations if each not in outer]
    step = within(choice.step, len(steps))
    now = [use for use in uses if not steps or use.iterations == steps[step][: len(use.iterations)]]
    return _BlockAccesses(block, now, uses, step, steps)


def _elements(usage: Usage, uses: list[AccessRecord], buffer: Buffer | None, writes: bool) -> Array:
    """The indices that are written, or read, as one row for each axis."""
    own = [use.positions for use in uses if use.site.buffer is buffer and (use.site.kind != "load") == writes]
    positions = np.concatenate([each[each >= 0] for each in own]) if own else np.zeros(0, int)
    return usage.placed.indices(positions)


def _draw_array(
    drawing: Drawing, subject: Subject, array: TracedArray, sheet: Sheet, room: Box, work: _BlockAccesses
) -> dict[Pen, str]:
    """Returns the meaning of each mark that it makes."""
    usage = usages.of_global(subject, array, array.written)
    panel, owned, buffer = Panel(drawing, sheet, array.tile), usage.on(sheet), usage.placed.buffer
    read, written = (_elements(usage, work.now, buffer, writes) for writes in (False, True))
    panel.blank()
    marks, is_triton = {}, subject.recording.build.source.is_triton
    if array.written:
        blocks = _owners(subject, array, sheet, owned, panel.inside)
        panel.colour(blocks)
        for pen, counts, meaning in () if usage.is_partial else _MARKS:
            if (marked := sheet.anywhere(usage.counts, *counts)).any():
                panel.fill(pen, marked, least=5)
                marks[pen] = meaning
        coloured = blocks >= 0
    else:
        blocks, coloured = None, sheet.holding(read)
        if is_triton and usage.counts.max() == 1:
            panel.colour(owned.block)
            panel.fill(_FADED, (owned.block >= 0) & (owned.block != work.block))
            marks[Pen(colour_of(work.block + 1), opacity=1 - _FADED.opacity)] = "read by another program"
        if len(work.steps) > 1:
            ever = sheet.holding(_elements(usage, work.ever, buffer, False))
            panel.fill(Pen(colour_of(work.block), opacity=_PALE), ever, least=3)
        panel.fill(Pen(colour_of(work.block)), coloured, least=7)
    for pen, meaning, is_fault in _SKIPPED if is_triton else ():
        uses = work.ever if is_fault else work.now
        if (marked := sheet.holding(masked.skipped(uses, usage.placed, is_fault))).any():
            panel.fill(pen, marked, least=3)
            marks[pen] = meaning
    panel.grid()
    if is_triton and array.written and panel.divide(BORDER, owned.block):
        highest = subject.recording.geometry.blocks - 1
        panel.name_regions(owned.block, [lambda block: f"program {block}", str], longest=highest)
    if array.tile:
        panel.divide(BORDER if array.written else TILE_BORDER, sheet.tile_ids(array.tile))
        _name_tiles(panel, array, blocks, coloured)
    panel.edge()
    if array.written:
        panel.outline(
            Pen(stroke="paper", width=5), mine := sheet.holding(_elements(usage, work.ever, buffer, True))
        )
        panel.outline(CHOSEN, mine)
    elif len(work.steps) > 1 and array.tile:
        panel.fill(Pen(stroke="ink", width=1.2), coloured, least=7)
    actions = [
        f"{verb} {_describe(array, found)}"
        for verb, found in (("reads", read), ("writes", written))
        if found.size
    ]
    block = f"{subject.block_word} {work.block}"
    action = f"{block} {' and '.join(actions)}" if actions else f"not used by {block} here"
    if is_triton and (count := masked.skipped(work.now, usage.placed).shape[1]):
        action += f"; {count:,} masked"
    reuse = usage.users.total / math.prod(array.shape)
    if not array.written and not usage.is_partial and reuse >= 1.5:
        action += f"; reuse {round(reuse, 1):g}\N{MULTIPLICATION SIGN}"
    _draw_title(drawing, usage, action, room)
    usage.make_pointable(
        drawing, f"Tiles of {array.name}", sheet, owned, "block", block=work.block, lights=False
    )
    return marks


def _draw_title(drawing: Drawing, usage: Usage, action: str, room: Box) -> None:
    left, top, right, _ = room
    title = shortened(str(usage), HEADING, right - left)
    if len(usage.shape) > 1:
        drawing.label(HEADING, left, top - 26, title)
        width = min(right + 30, WIDTH) - left
        # If the text is too long, the block's name is dropped first, since the legend has it too.
        action = action if text_width(action, QUIET) <= width else re.sub(r"^\w+ \d+ ", "", action)
        drawing.label(QUIET, left, top - 10, shortened(action, QUIET, width))
    else:
        drawing.label(HEADING, left, top - 10, title)
        drawing.label(replace(QUIET, anchor="end"), right, top - 10, action)


def _owners(subject: Subject, array: TracedArray, sheet: Sheet, owned: Owned, inside: Mask) -> Cells:
    if not (array.tile and _has_a_block_for_each_tile(subject, array)) or subject.recording.is_complete:
        return owned.block
    # The grid alone says who owns a tile, even where its block was not among those sampled.
    blocks = _block_of(sheet.tile_coordinates(array.tile), array)
    return np.where(inside, sheet.fold(blocks), np.int32(NOBODY))


def _coordinates(index: Shape | Array) -> str:
    return str(index[0]) if len(index) == 1 else f"({', '.join(map(str, index))})"


def _describe(array: TracedArray, indices: Array) -> str:
    if not array.shape:
        return "it"
    lowest, highest = indices.min(axis=1), indices.max(axis=1)
    if array.tile and (lowest // array.tile == highest // array.tile).all():
        return f"tile {_coordinates(lowest // array.tile)}"
    box = tuple(range(low, high + 1) for low, high in zip(lowest, highest, strict=True))
    distinct = np.unique(np.ravel_multi_index(tuple(indices), array.shape)).size
    is_full = distinct == math.prod(map(len, box))
    return f"{array.name}{subscript(box)}" if is_full else count_of(distinct, "element")


def _name_tiles(panel: Panel, array: TracedArray, blocks: Cells | None, coloured: Mask) -> None:
    assert array.tile is not None
    counts, ids = _counts(array), panel.sheet.tile_ids(array.tile)

    def place(tile: int) -> str:
        return _coordinates(tuple(map(int, np.unravel_index(tile, counts))))

    plain: list[Spelling] = [lambda tile: f"tile {place(tile)}", lambda tile: place(tile).replace(" ", "")]
    spellings = plain
    if blocks is not None:
        owner = dict(zip(ids[coloured].tolist(), blocks[coloured].tolist(), strict=True))
        highest = int(blocks.max())
        spellings = [
            lambda tile: f"tile {place(tile)} · block {owner.get(tile, highest)}",
            lambda tile: f"tile {place(tile)}\nblock {owner.get(tile, highest)}",
            lambda tile: f"{plain[1](tile)}\nblock {owner.get(tile, highest)}",
            *plain,
        ]
    last = math.prod(counts) - 1
    panel.name_regions(np.where(coloured, ids, np.int32(NOBODY)), spellings, longest=last)
    untouched = panel.inside & ~np.isin(ids, np.unique(ids[coloured]))
    panel.name_regions(np.where(untouched, ids, np.int32(NOBODY)), plain, _ON_PAPER, longest=last)
    panel.name_regions(
        np.where(panel.padding, ids, np.int32(NOBODY)), [lambda _: "padding"], replace(_ON_PAPER, size=10)
    )
