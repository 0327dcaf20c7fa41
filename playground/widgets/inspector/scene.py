"""Everything the inspector can show of one trace, ready to be painted."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from playground.runtime.results import AccessCount, Trace, TracedArray
from playground.widgets.inspector import captions, drawings
from playground.widgets.inspector.captions import PARTICIPLE, Access
from playground.widgets.inspector.drawings import Drawing, ShapeStyle, Spelling
from playground.widgets.inspector.sheet import NOBODY, Cells, Sheet, ceil_div, lay_out
from playground.widgets.wording import geometry

Colouring = Literal["block", "warp", "thread"]
View = Literal["partition", "threads"]
Legend = list[tuple[ShapeStyle, str]]

WARP_SIZE = 32
CLOSE_UP_COLUMNS = 32
CLOSE_UP_ROWS = 4


@dataclass(frozen=True)
class Layer:
    """Who writes an array, or who reads it."""

    access: Access
    block: Cells
    thread: Cells
    count: Cells
    caption: str
    close_up_caption: str
    legend: Legend
    marks: Drawing
    block_borders: Drawing
    labels: dict[Colouring, Drawing]
    colour_keys: dict[Colouring, str]
    names_every_thread: bool
    """Whether thread ids fit in single cells, which leaves nothing for a close-up to add."""

    def colour_ids(self, colouring: Colouring) -> Cells:
        return {"block": self.block, "warp": self.thread // WARP_SIZE, "thread": self.thread}[colouring]


@dataclass(frozen=True)
class Tiling:
    tile: tuple[int, ...]
    caption: str
    colour_key: str
    drawing: Drawing


@dataclass(frozen=True)
class Picture:
    """One array. Its first layer is the one to show first."""

    name: str
    sheet: Sheet
    frame: Drawing
    legend: Legend
    note: str
    tiling: Tiling | None
    layers: tuple[Layer, ...]


@dataclass(frozen=True)
class Scene:
    """The first frame shows the first picture, in `view` and `colouring`."""

    kernel: str
    geometry: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    view: View
    colouring: Colouring
    pictures: tuple[Picture, ...]
    findings: tuple[str, ...]
    accesses: tuple[AccessCount, ...]
    notes: tuple[str, ...]


def build_scene(trace: Trace, most_cells: int) -> Scene:
    """The scene of `trace`, with an overview of any array that has more than `most_cells` elements."""
    outputs_first = sorted(trace.arrays, key=lambda array: not array.written)
    pictures = tuple(_picture(trace, array, most_cells) for array in outputs_first if math.prod(array.shape))
    notes = [f"{captions.subject(array)} is empty." for array in trace.arrays if not math.prod(array.shape)]
    if not trace.arrays:
        notes.append("This kernel takes no arrays, so there are no elements to draw.")
    view: View = "partition" if pictures and pictures[0].tiling else "threads"
    return Scene(
        kernel=trace.kernel,
        geometry=geometry(trace.grid, trace.block),
        grid=tuple(trace.grid),
        block=tuple(trace.block),
        view=view,
        colouring=_first_colouring(trace, view),
        pictures=pictures,
        findings=tuple(map(_finding_text, trace.findings)),
        accesses=tuple(trace.accesses),
        notes=(*notes, *trace.notes),
    )


def _finding_text(finding: Exception) -> str:
    kind, message = type(finding).__name__, str(finding)
    return message if message.startswith(kind) else f"{kind}: {message}"


def _first_colouring(trace: Trace, view: View) -> Colouring:
    """The coarsest that gives more than one colour. A partition has shown the blocks already."""
    if math.prod(trace.grid) > 1 and view == "threads":
        return "block"
    return "warp" if math.prod(trace.block) > WARP_SIZE else "thread"


def _picture(trace: Trace, array: TracedArray, most_cells: int) -> Picture:
    tile = array.tile if array.tile and len(array.tile) == len(array.shape) else None
    sheet = lay_out(array.shape, tile, most_cells)
    accesses: list[Access] = []
    if array.written or (not array.read and array.role != "Tensor"):
        accesses.append("writers")
    if array.read or not accesses:
        accesses.append("readers")
    layers = tuple(_layer(trace, array, sheet, access) for access in accesses)
    legend: Legend = []
    if tile and any(size % piece for size, piece in zip(array.shape, tile, strict=True)):
        legend.append(("padding", "padding: outside the array, filled in on load and dropped on store"))
    return Picture(
        name=array.name,
        sheet=sheet,
        frame=drawings.frame(sheet, tile),
        legend=legend,
        note=captions.overview_note(sheet),
        tiling=_tiling(trace, array, tile, sheet, layers[0]) if tile else None,
        layers=layers,
    )


def _layer(trace: Trace, array: TracedArray, sheet: Sheet, access: Access) -> Layer:
    owners = trace.writers(array.name) if access == "writers" else trace.readers(array.name)
    block, thread = sheet.sample(owners.block), sheet.sample(owners.thread)
    ids: dict[Colouring, Cells] = {"block": block, "warp": thread // WARP_SIZE, "thread": thread}
    labels = {
        colouring: _labels(sheet, colouring, cells, None if colouring == "block" else block)
        for colouring, cells in ids.items()
    }
    block_borders = Drawing(shapes=drawings.owner_borders(sheet, block))
    shows_blocks = block.max() > 0 and any(lines for _, lines in block_borders.shapes)
    colour_keys = {
        colouring: captions.colour_key(colouring, int(cells.max()), bool(labels[colouring].labels))
        + ("; dark lines divide blocks" if shows_blocks and colouring != "block" else "")
        for colouring, cells in ids.items()
    }
    marks = drawings.marks(sheet, owners.count == 0, owners.count > 1)
    meanings = {
        "untouched": f"never {PARTICIPLE[access]}",
        "repeated": f"{PARTICIPLE[access]} more than once: the lowest thread is shown",
    }
    return Layer(
        access=access,
        block=block,
        thread=thread,
        count=sheet.sample(owners.count),
        caption=captions.access_caption(trace, array, access, owners),
        close_up_caption=captions.close_up_caption(access, owners),
        legend=[(style, meanings[style]) for style, _ in marks.shapes],
        marks=marks,
        block_borders=block_borders,
        labels=labels,
        colour_keys=colour_keys,
        names_every_thread=drawings.fits_in_a_cell(sheet, str(thread.max())),
    )


def _labels(sheet: Sheet, noun: str, ids: Cells, block: Cells | None) -> Drawing:
    period = max(int(ids.max()) + 1, 1)
    if block is not None:
        # Warp 0 of one block and warp 0 of the next are two owners, even when they touch. Counting
        # blocks modulo a prime tells neighbours apart and keeps the ids within 32 bits.
        ids = np.where(ids == NOBODY, ids, (block % 65521) * np.int32(period) + ids)
    spellings: list[Spelling] = [lambda owner: f"{noun} {owner % period}", lambda owner: str(owner % period)]
    return Drawing(labels=drawings.region_labels(sheet, ids, spellings, period - 1))


def _tiling(trace: Trace, array: TracedArray, tile: tuple[int, ...], sheet: Sheet, layer: Layer) -> Tiling:
    counts = tuple(map(ceil_div, array.shape, tile))
    ids = sheet.tile_ids(tile)
    in_array = np.where(sheet.inside(), ids, np.int32(NOBODY))

    def coordinates(tile_id: int) -> str:
        index = [str(position) for position in np.unravel_index(tile_id, counts)]
        return index[0] if len(index) == 1 else f"({', '.join(index)})"

    def block(tile_id: int) -> str:
        if tuple(trace.grid) == (*counts, 1, 1)[:3]:
            # Tile (i, j, k) belongs to block (x=i, y=j, z=k), and blocks are numbered x fastest.
            return f"block {np.ravel_multi_index(np.unravel_index(tile_id, counts), counts, order='F')}"
        # A mapped partition deals the tiles out, so only the trace knows their owners.
        owner = layer.block[in_array == tile_id].max(initial=NOBODY)
        return "unused" if owner == NOBODY else f"block {owner}"

    spellings: list[Spelling] = [
        lambda tile_id: f"tile {coordinates(tile_id)}",
        lambda tile_id: coordinates(tile_id).replace(" ", ""),
    ]
    if array.role == "Partition":
        spellings[:0] = [
            lambda tile_id: f"tile {coordinates(tile_id)} · {block(tile_id)}",
            lambda tile_id: f"tile {coordinates(tile_id)}\n{block(tile_id)}",
        ]
    labels = drawings.region_labels(sheet, in_array, spellings, math.prod(counts) - 1)
    overhang = np.where(in_array == NOBODY, ids, np.int32(NOBODY))
    padding: list[Spelling] = [
        lambda tile_id: f"padding of\ntile {coordinates(tile_id)}",
        lambda _: "padding",
    ]
    labels += drawings.region_labels(sheet, overhang, padding, math.prod(counts) - 1, "padding")
    drawing = Drawing(drawings.owner_borders(sheet, ids), labels)
    colour_key = captions.colour_key("block", int(layer.block.max()), is_labelled=False)
    return Tiling(tile, captions.partition_caption(array, tile), colour_key, drawing)
