"""One array at up to three scales: the whole, the part zoomed in on, and a close-up of its threads."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from playground.ir.types import WARP_SIZE, Shape
from playground.widgets.palette import OWNER_COLOURS
from playground.widgets.wording import dimensions, subscript

from .drawing import CHOSEN, EMPTY, NEVER, ON_CELL, PLOT_WIDTH, ROW_TICK, Drawing, Pen, colour_of
from .frame import Choice, Control, NumberControl, Option, OptionGroup, within
from .panels import BORDER, PADDING, REPEATED, Panel, Spelling
from .sheet import NOBODY, Cells, Sheet, Window, around, lay_out, whole, zoom_sizes
from .subject import Subject
from .usage import Owned, Usage

_MAIN_HEIGHT = 340
_LOCATOR_HEIGHT = 110
_SMALLEST_MARK = 5
_LEGIBLE_BLOCKS = 64
_LEGIBLE_ELEMENTS = 1 << 14
_FRAGMENT = Pen(stroke="dark", width=1.1)
Key = list[tuple[Sequence[Pen], str]]


def draw_scales(
    drawing: Drawing,
    subject: Subject,
    choice: Choice,
    usage: Usage,
    block: int,
    fragment: Shape | None = None,
) -> tuple[list[Control], str]:
    """Returns the controls and the colouring. The rest of the drawing shows the threads of `block`."""
    outer = whole(usage.shape, usage.tile)
    levels, element = zoom_sizes(outer), _focus(usage, choice)
    zoom = within(choice.zoom, len(levels), _first_zoom(subject, usage, levels))
    window = around(outer, element, levels[zoom])
    painter = _ScalePainter(
        drawing, usage, block, fragment, element if choice.element == element else None, subject.block_word
    )
    if zoom:
        painter.locator(outer, window)
    height = _MAIN_HEIGHT - 70 if usage.verb == "held" or zoom > 0 else _MAIN_HEIGHT
    sheet = lay_out(usage.shape, window, drawing.room(height))
    owned = usage.on(sheet)
    colourings = ["block", "warp", "lane"] if usage.is_global else ["warp", "lane"]
    colouring = choice.colouring if choice.colouring in colourings else _first_colouring(usage, sheet, owned)
    panel, names_threads = painter.main(sheet, owned, colouring)
    if not names_threads and usage.users.total:
        painter.close_up(panel, window, element, colouring)
    controls: list[Control] = [
        OptionGroup(
            "Colour by",
            [Option(painter.noun(each), {"colouring": each}, each == colouring) for each in colourings],
        )
    ]
    if len(levels) > 1:
        reading = f"{usage.name}{subscript(window)}" if zoom else "whole"
        controls.append(NumberControl("Zoom", "zoom", zoom, len(levels) - 1, reading=reading))
    return controls, colouring


def _focus(usage: Usage, choice: Choice) -> Shape:
    """The chosen element, or else the first that is used."""
    if choice.element is not None and len(choice.element) == len(usage.shape):
        return tuple(within(at, size) for at, size in zip(choice.element, usage.shape, strict=True))
    first = (0,) * len(usage.shape)
    if usage.users.landmarks and not usage.counts[first]:
        return tuple(usage.placed.indices(usage.users.landmarks[0][:1])[:, 0].tolist())
    return first


def _first_zoom(subject: Subject, usage: Usage, levels: list[Shape]) -> int:
    """Starts zoomed in if the blocks are too few (a sample) or too many to see in the whole array."""
    blocks, size = subject.recording.geometry.blocks, math.prod(usage.shape)
    if not usage.is_global or not usage.users.total:
        return 0
    # A vector's blocks are strips, which need more room each.
    legible = _LEGIBLE_BLOCKS if len(usage.shape) > 1 else _LEGIBLE_BLOCKS // 4
    if usage.is_partial:
        share = usage.users.total / subject.recording.traced_blocks
        enough = share * min(8 * len(subject.recording.runs[0]), legible)
    elif blocks > 4 * _LEGIBLE_BLOCKS and size > _LEGIBLE_ELEMENTS and usage.counts.all():
        enough = max(size / blocks * legible, _LEGIBLE_ELEMENTS / 4)
    else:
        return 0
    return next((at for at, sizes in enumerate(levels) if math.prod(sizes) <= enough), len(levels) - 1)


def _first_colouring(usage: Usage, sheet: Sheet, owned: Owned) -> str:
    """The coarsest owner that varies. A tile kernel prefers warps, as its Partition view shows blocks."""
    used = owned.count > 0
    if not used.any():
        return "warp"
    has_room_for_warps = not sheet.is_overview and min(sheet.cell_width, sheet.cell_height) >= 3
    if np.ptp(owned.block[used]) and not (
        usage.tile and has_room_for_warps and owned.thread.max() >= WARP_SIZE
    ):
        return "block"
    return "warp" if np.ptp(owned.thread[used] // WARP_SIZE) else "lane"


@dataclass
class _ScalePainter:
    drawing: Drawing
    usage: Usage
    block: int
    fragment: Shape | None
    pinned: Shape | None
    block_word: str
    # Whether some cell drawn so far is used more than once.
    _is_shared: bool = False
    _is_dotted: bool = False

    def noun(self, colouring: str) -> str:
        return self.block_word if colouring == "block" else colouring

    def locator(self, outer: Window, window: Window) -> None:
        drawing, usage = self.drawing, self.usage
        sheet = lay_out(usage.shape, outer, drawing.room(_LOCATOR_HEIGHT))
        panel, owned = Panel(drawing, sheet, usage.tile), usage.on(sheet)
        panel.blank()
        colouring = "block" if owned.block.max() > 0 or usage.is_partial else "warp"
        if usage.is_partial and usage.users.landmarks:
            traced = sheet.holding(usage.placed.indices(np.concatenate(usage.users.landmarks)))
            panel.fill(Pen("accent"), traced, least=4)
        else:
            panel.colour(owned.ids(colouring))
        panel.edge()
        panel.outline_window(window)
        usage.make_pointable(drawing, f"All of {usage.name}", sheet, owned, colouring, block=self.block)
        shown = f"Coloured by {self.noun(colouring)}"
        if usage.is_partial:
            shown = f"Blue marks the {self.block_word}s that were traced"
        drawing.paragraph(
            f"All of {usage.name}. {shown}. The dashed box is enlarged below; click to move it."
        )
        drawing.bottom += 4

    def main(self, sheet: Sheet, owned: Owned, colouring: str) -> tuple[Panel, bool]:
        """Returns the panel, and whether each cell had room for its thread's number."""
        drawing, usage = self.drawing, self.usage
        panel, key = self._cells(sheet, owned, colouring)
        has_blocks = np.ptp(owned.block[owned.block >= 0]) > 0 if (owned.block >= 0).any() else False
        divided = has_blocks and panel.divide(BORDER, owned.block)
        names_threads = self._name_threads(panel, owned)
        ids = owned.ids(colouring)
        names_owners = not names_threads and self._name_owners(panel, owned, colouring)
        self._finish(panel, owned, f"Elements of {usage.name}", colouring)
        if names_threads:
            key.append(([], f"each number is {self._numbers()}"))
        if divided and colouring != "block":
            key.append(([], f"dark lines divide {self.block_word}s"))
        if self.fragment:
            key.append(([], f"dark lines divide fragments of {dimensions(self.fragment)}"))
        drawing.key(_colour_key(ids, self.noun(colouring), not names_owners) + key)
        if sheet.is_overview:
            every = ", ".join(f"::{step}" if step > 1 else ":" for step in sheet.steps)
            drawing.paragraph(f"The colours are those of the sample [{every}]; zoom in for the rest.")
        return panel, names_threads

    def close_up(self, above: Panel, outer: Window, element: Shape, colouring: str) -> None:
        drawing, usage = self.drawing, self.usage
        in_registers, rank = usage.verb == "held", len(usage.shape)
        rows, columns = (16 if self.fragment else 4, 16) if in_registers else (4, WARP_SIZE)
        window = around(outer, element, [*[1] * rank, rows, columns][-rank:] if rank else ())
        above.outline_window(window)
        colouring = "lane" if in_registers else colouring
        drawing.paragraph(
            f"The dashed box, coloured by {self.noun(colouring)}. Each number is {self._numbers()}.", gap=4
        )
        room = drawing.room(_MAIN_HEIGHT)
        sheet = lay_out(usage.shape, window, room, (PLOT_WIDTH / columns, 15 if rows > 4 else 19))
        owned = usage.on(sheet)
        panel, _ = self._cells(sheet, owned, colouring)
        panel.divide(BORDER, owned.block)
        self._name_threads(panel, owned)
        self._finish(panel, owned, f"Close-up of {usage.name}", colouring)

    def _numbers(self) -> str:
        verb = self.usage.verb
        if verb == "held":
            return "a thread, then its register"
        lowest = "lowest " if self._is_shared else ""
        return f"the {lowest}thread that {'writes' if verb == 'written' else 'reads'} the element"

    def _cells(self, sheet: Sheet, owned: Owned, colouring: str) -> tuple[Panel, Key]:
        """Draws the cells' colours and marks. Returns the panel, and the legend of the marks."""
        usage = self.usage
        panel = Panel(self.drawing, sheet, usage.tile)
        key: Key = []
        self._is_shared |= bool((owned.count > 1).any())
        if usage.is_partial:
            panel.fill(EMPTY, owned.count == 0)
            never, repeated = np.zeros_like(panel.inside), owned.count > 1
            if (owned.count == 0).any():
                key.append(([EMPTY], "not traced"))
        else:
            never, repeated = sheet.anywhere(usage.counts, 0, 0), sheet.anywhere(usage.counts, 2, math.inf)
        panel.colour(owned.ids(colouring))
        panel.grid()
        if never.any():
            panel.fill(NEVER, never, _SMALLEST_MARK)
            key.append(([NEVER], f"never {usage.verb}"))
        # Where every element is read often, dots would only hide the labels. The caption says so.
        self._is_dotted = bool(repeated.any() and (usage.verb == "written" or (owned.count == 1).any()))
        if self._is_dotted:
            panel.fill(REPEATED, repeated, _SMALLEST_MARK)
            key.append(([REPEATED], f"{usage.verb} more than once"))
        if panel.padding.any():
            key.append(([PADDING], "padding, outside the array"))
        return panel, key

    def _finish(self, panel: Panel, owned: Owned, name: str, colouring: str) -> None:
        sheet = panel.sheet
        if self.fragment:
            panel.divide(_FRAGMENT, sheet.tile_ids((*[1] * (len(sheet.shape) - 2), *self.fragment)))
        panel.edge()
        if self.pinned is not None:
            panel.outline(CHOSEN, sheet.holding(np.array(self.pinned, int).reshape(-1, 1)))
        self.usage.make_pointable(self.drawing, name, sheet, owned, colouring, block=self.block)

    def _name_threads(self, panel: Panel, owned: Owned) -> bool:
        def spell(thread: int, register: int) -> str:
            return f"{thread}:{register}" if self.usage.verb == "held" else str(thread)

        font = panel.cell_font(spell(owned.thread.max(), owned.detail.max()))
        if font is None or panel.sheet.is_overview:
            return False
        if len(panel.sheet.shape) == 1 and panel.sheet.rows == 1:
            left, top, _, bottom = panel.cell_box(0, 0, 0)
            self.drawing.label(ROW_TICK, left - 6, top - 8, "index")
            self.drawing.label(ROW_TICK, left - 6, (top + bottom) / 2, "thread")
        for cell in map(tuple, np.argwhere(owned.thread >= 0).tolist()):
            backed = replace(font, backed=self._is_dotted and bool(owned.count[cell] > 1))
            self.drawing.centred(backed, panel.cell_box(*cell), spell(owned.thread[cell], owned.detail[cell]))
        return True

    def _name_owners(self, panel: Panel, owned: Owned, noun: str) -> bool:
        ids = owned.ids(noun)
        period = max(int(ids.max()) + 1, 1)
        if noun != "block":
            # Warp 0 of one block and warp 0 of the next are two owners, even when they touch. Counting
            # blocks modulo a prime tells neighbours apart and keeps the ids within 32 bits.
            ids = np.where(ids == NOBODY, ids, (owned.block % 65521) * np.int32(period) + ids)
        spellings: list[Spelling] = [
            lambda owner: f"{self.noun(noun)} {owner % period}",
            lambda owner: str(owner % period),
        ]
        font = replace(ON_CELL, backed=bool(self.fragment) or self._is_dotted)
        return panel.name_regions(ids, spellings, font, longest=period - 1)


def _colour_key(ids: Cells, noun: str, names_each: bool) -> Key:
    """Colours that are not named in the picture are named here, if they are few."""
    owners = np.unique(ids[ids >= 0]).tolist()
    if names_each and noun != "lane" and len({colour_of(owner) for owner in owners}) == len(owners):
        return [([Pen(colour_of(owner))], f"{noun} {owner}") for owner in owners]
    repeats = f" ({len(OWNER_COLOURS)} colours repeat)" if len(owners) > len(OWNER_COLOURS) else ""
    return (
        [([Pen(colour_of(owner)) for owner in owners[:3]], f"coloured by {noun}{repeats}")] if owners else []
    )
