"""Which block, warp and lane uses each element: of a global array, a shared one, or a tile in registers."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from playground.diagnostics import count_of
from playground.ir.layout import LANE_BITS, Bit
from playground.ir.types import WARP_SIZE, Buffer, Shape
from playground.simulator.recorder import is_users_own
from playground.tracing.held_tiles import HeldTile, held_tiles
from playground.widgets.inspector import usage as usages
from playground.widgets.inspector.drawing import NEVER, Drawing, Pen, colour_of
from playground.widgets.inspector.frame import Choice, Control, Option, OptionGroup, ViewFrame, options
from playground.widgets.inspector.scales import draw_scales
from playground.widgets.inspector.source_rows import draw_accesses
from playground.widgets.inspector.strips import ACTIVE, IDLE, draw_block_threads, states_of
from playground.widgets.inspector.subject import RESTART, Subject
from playground.widgets.inspector.usage import Usage
from playground.widgets.wording import dimensions

_RESET = {"element": None, "zoom": None, "access": None, "colouring": None}
_HINT = (
    "Point at an element to see its owner. Click it to look closer, and to follow its thread in other views."
)


@dataclass(frozen=True)
class _ArrayEntry:
    key: str
    label: str
    buffer: Buffer


def ownership_frame(subject: Subject, choice: Choice) -> ViewFrame:
    recording = subject.recording
    arrays, tiles = _arrays(subject), {f"tile:{tile.name}": tile for tile in held_tiles(recording.build)}
    keys = [*(key for key, tile in tiles.items() if tile.fragment and tile.layout), *arrays, *tiles]
    if not keys:
        return ViewFrame(_nothing_to_draw(subject))
    key = choice.array if choice.array in keys else keys[0]
    if key != choice.array:
        choice = replace(choice, element=None)
    frame = (
        _tile_frame(subject, choice, key, tiles[key])
        if key in tiles
        else _array_frame(subject, choice, arrays[key])
    )
    menus = {
        "Array": [(each.key, each.label) for each in arrays.values()],
        "In registers": [(key, tile.name) for key, tile in tiles.items()],
    }
    frame.controls[:0] = [
        OptionGroup(name, [Option(label, {"array": own} | _RESET, own == key) for own, label in entries])
        for name, entries in menus.items()
        if entries
    ]
    frame.controls += subject.chip_control_if_it_matters()
    frame.notes += [f"{array.name} is empty." for array in subject.trace.arrays if 0 in array.shape]
    return frame


def _nothing_to_draw(subject: Subject) -> str:
    empty = " ".join(f"{array.name} is empty." for array in subject.trace.arrays)
    return empty or "This kernel takes no arrays, so there are no elements to draw."


def _arrays(subject: Subject) -> dict[str, _ArrayEntry]:
    """Outputs come first."""
    source = subject.recording.build.source
    found = [
        _ArrayEntry(array.name, array.name, source.arrays[array.name].buffers[0])
        for array in sorted(subject.trace.arrays, key=lambda array: not array.written)
        if 0 not in array.shape
    ]
    found += [
        _ArrayEntry(usages.shared_key(subject, buffer), f"{buffer.name} (shared)", buffer)
        for buffer in source.declared_buffers
        if is_users_own(buffer)
        and buffer.ring is None
        and 0 not in usages.place_shared(subject, buffer).shape
    ]
    return {each.key: each for each in found}


def _array_frame(subject: Subject, choice: Choice, array: _ArrayEntry) -> ViewFrame:
    source, buffer, drawing = subject.recording.build.source, array.buffer, Drawing()
    used = {site.kind for site, _ in subject.sites if site.buffer is buffer}
    accesses = [who for who, kinds in (("writers", used - {"load"}), ("readers", used - {"store"})) if kinds]
    accesses = accesses or ["readers" if source.role(buffer) == "Tensor" else "writers"]
    access = choice.access if choice.access in accesses else accesses[0]
    controls: list[Control] = [options("Show", "access", accesses, access)] if len(accesses) > 1 else []
    notes, where = [], ""
    if buffer.space == "shared":
        journal = subject.recording.journal(subject.block_of(choice))
        usage = usages.of_shared(subject, journal, buffer, access == "writers")
        controls += subject.block_control(journal.block)
        notes = subject.replay_notes(journal)
        where = f" in the shared memory of {subject.name_block(journal.block)}"
    else:
        traced = next(each for each in subject.trace.arrays if each.name == array.key)
        usage = usages.of_global(subject, traced, access == "writers")
    idle = _idle_threads(subject, choice, usage) if buffer.space == "global" else None
    block = subject.block_of(choice) if idle is None else idle.block
    more_controls, colouring = draw_scales(drawing, subject, choice, usage, block)
    controls += more_controls
    caption = _tally(usage, where)
    if idle is not None:
        verb = "write" if access == "writers" else "read"
        caption += f" {count_of(idle.total, 'thread')} {verb + 's' if idle.total == 1 else verb} none of it."
        _draw_idle_threads(drawing, subject, idle, verb, usage.name, colouring)
    draw_accesses(drawing, subject)
    return ViewFrame(caption, drawing, controls, _HINT, notes=notes)


def _tally(usage: Usage, where: str) -> str:
    name, verb, total = f"{usage}{where}", usage.verb, math.prod(usage.shape)
    if usage.is_partial:
        return f"{name}: the elements {verb} by the blocks that were traced."
    counts = usage.counts
    never, repeatedly = total - int(np.count_nonzero(counts)), int(np.count_nonzero(counts > 1))
    if never == total:
        return f"{name} is never {verb}."
    most = int(counts.max())
    often = "twice" if most == 2 else f"{most:,} times"
    often = often if repeatedly == np.count_nonzero(counts == most) else f"up to {often}"
    if total == 1:
        return f"{name} is {verb} {often if repeatedly else 'once'}."
    tallies = {"exactly once": total - never - repeatedly, often: repeatedly, "never": never}
    (how, count), *rest = ((how, count) for how, count in tallies.items() if count)
    elements = "every element" if count == total else count_of(count, "element")
    sentence = f"{name}: {elements} {'is' if count in (1, total) else 'are'} {verb} {how}"
    # Without a word between them, "1" and "3 times" would read as one number.
    others = (
        f", {count:,} {verb} {how}" if how[0].isdigit() else f", {count:,} {how}" for how, count in rest
    )
    return f"{sentence}{''.join(others)}."


@dataclass(frozen=True)
class _IdleThreads:
    total: int
    block: int
    states: str


def _idle_threads(subject: Subject, choice: Choice, usage: Usage) -> _IdleThreads | None:
    """The threads that use none of the array. The default block is the idlest that does any work."""
    recording = subject.recording
    if subject.trace.track != "simt" or not recording.is_complete or usage.placed.buffer is None:
        return None
    masks = recording.recorder.busy_threads.get((usage.placed.buffer, usage.verb == "written"), {})
    busy = np.zeros((recording.geometry.blocks, usage.block_threads), bool)
    for chunk, mask in masks.items():
        busy[chunk.first_block : chunk.first_block + chunk.blocks] = mask
    if busy.all() or not masks:
        return None
    # The order of interest is: partly idle blocks, then wholly idle ones, then wholly busy ones.
    interest = np.where(busy.any(axis=1), np.count_nonzero(~busy, axis=1), 0.5)
    block = subject.block_of(choice, int(interest.argmax()))
    return _IdleThreads(busy.size - int(np.count_nonzero(busy)), block, states_of(busy[block]))


def _draw_idle_threads(
    drawing: Drawing, subject: Subject, idle: _IdleThreads, verb: str, name: str, colouring: str
) -> None:
    states, block = idle.states, subject.name_block(idle.block)
    hatched = f"Hatched: the {states.count(IDLE):,} that {verb} none of {name}."
    drawing.paragraph(f"The threads of {block}. {hatched}", gap=6)
    texts = {ACTIVE: f"In {block}, # {verb}s {name}.", IDLE: f"In {block}, # {verb}s none of {name}."}
    active = Pen(colour_of(idle.block)) if colouring == "block" else None
    draw_block_threads(drawing, states, texts, NEVER, active, {"block": idle.block} | RESTART)


def _tile_frame(subject: Subject, choice: Choice, key: str, tile: HeldTile) -> ViewFrame:
    drawing, layout = Drawing(), tile.layout
    name = f"{tile.name} ({dimensions(tile.shape)} {tile.dtype}, {subject.name_line(tile.span)})"
    if layout is None:
        return ViewFrame(f"{name} is in no thread's registers: {tile.remark}")
    usage = usages.of_layout(key, tile.name, tile.dtype.name, layout)
    controls, _ = draw_scales(drawing, subject, choice, usage, 0, tile.fragment)
    parts = {
        "register": layout.registers,
        "lane": layout.threads[:LANE_BITS],
        "warp": layout.threads[LANE_BITS:],
    }
    spelled = (
        f"{part} {' '.join(_name_bit(bit, layout.shape) for bit in bits)}"
        for part, bits in parts.items()
        if bits
    )
    dash = " Threads that differ only in a dashed bit hold copies." if usage.copies > 1 else ""
    rule = "Each bit of the register, lane and warp numbers is one bit of the element's index."
    drawing.paragraph(f"{rule} Lowest first: {'; '.join(spelled)}.{dash}", gap=4)
    warps = count_of(usage.block_threads // WARP_SIZE, "warp")
    copies = f", and {usage.copies} threads hold a copy of each" if usage.copies > 1 else ""
    elements = count_of(layout.register_count, "element")
    caption = f"{name} lies in the registers of {warps}. Each thread holds {elements}{copies}."
    if layout.shape != tile.shape:
        caption += (
            f" It is padded to {dimensions(layout.shape)}, as drawn here, and the padding holds no data."
        )
    return ViewFrame(
        f"{caption} {tile.remark}".strip(), drawing, controls, "Point at an element to see its register."
    )


def _name_bit(bit: Bit | None, shape: Shape) -> str:
    if bit is None:
        return "\N{EN DASH}"
    from_last = len(shape) - 1 - bit.axis
    axis = "i" if len(shape) == 1 else ("col", "row")[from_last] if from_last < 2 else f"axis{bit.axis}."
    return f"{axis}{bit.position}"
