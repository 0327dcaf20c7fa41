"""Draws a warp's request to shared memory: each word is stacked on its bank, one row for each pass."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from playground.ir.types import WARP_SIZE, ceil_div
from playground.simulator.traffic import BANKS, WORD_BYTES, Service
from playground.widgets.wording import transactions

from . import usage as usages
from .drawing import (
    EMPTY,
    LEFT,
    ON_CELL,
    PLOT_WIDTH,
    ROW_TICK,
    TICK,
    Drawing,
    FocusRegion,
    Font,
    Pen,
    Spot,
    colour_of,
)
from .lanes import LANE_WIDTH, SMALL, WarpRequest, draw_tally, lane_box, list_lanes, name_lanes


def draw_banks(drawing: Drawing, region: FocusRegion, request: WarpRequest, service: Service) -> None:
    drawing.label(ROW_TICK, LEFT - 6, 35, "its bank")
    for lane in request.lanes:
        drawing.centred(TICK, lane_box(lane, 24), str(request.addresses[lane, 0] // WORD_BYTES % BANKS))
    drawing.bottom = 52
    _draw_stacks(drawing, region, request, service)
    draw_tally(drawing, request.site, service)
    sharing = "to one lane of an atomic" if request.site.kind == "atomic" else "to all the lanes that want it"
    text = f"A bank serves one word in each pass, {sharing}. "
    text += "Each box is a word, labelled with its lanes and coloured by pass."
    if service.group_lanes < WARP_SIZE:
        text += f" Words this wide are served {service.group_lanes} lanes at a time."
    drawing.paragraph(text)


def _draw_stacks(drawing: Drawing, region: FocusRegion, request: WarpRequest, service: Service) -> None:
    passes = max(service.served_in) + 1
    height = min(22, max(10, 200 / passes))
    floor = drawing.bottom + passes * height
    columns = [
        (LEFT + bank * LANE_WIDTH, drawing.bottom, LEFT + (bank + 1) * LANE_WIDTH - 1, floor)
        for bank in range(BANKS)
    ]
    drawing.boxes(EMPTY, columns)
    lanes_of: dict[tuple[int, int], list[int]] = {}
    for lane in request.lanes:
        word = int(request.addresses[lane, 0]) // WORD_BYTES
        lanes_of.setdefault((service.served_in[lane], word), []).append(lane)
    banks = ceil_div(request.addresses.shape[1] * request.itemsize, WORD_BYTES)
    for (nth_pass, word), lanes in lanes_of.items():
        left, bottom = LEFT + word % BANKS * LANE_WIDTH, floor - nth_pass * height
        box = left, bottom - height + 0.7, left + banks * LANE_WIDTH - 1, bottom
        drawing.box(Pen(colour_of(nth_pass)), box)
        spellings = name_lanes(lanes), f"\N{MULTIPLICATION SIGN}{len(lanes)}"
        drawing.centred(ON_CELL if height > 14 and len(lanes) == 1 else SMALL, box, *spellings)
        element = request.name_elements(lanes[0])
        text = f"Pass {nth_pass + 1}: bank {word % BANKS} serves {element} for {list_lanes(lanes)}."
        keys = [f"lane:{lane}" for lane in lanes]
        region.spots.append(Spot(box, text, keys, keys))
    for nth_pass in range(passes):
        if passes <= 16 or nth_pass % 4 == 3 or nth_pass == 0:
            drawing.label(ROW_TICK, LEFT - 6, floor - (nth_pass + 0.5) * height, f"pass {nth_pass + 1}")
    drawing.lines(Pen(stroke="ink", width=1.5), [(LEFT, floor, LEFT + PLOT_WIDTH, floor)])
    drawing.label(ROW_TICK, LEFT - 6, floor + 10, "bank")
    for bank in range(BANKS):
        drawing.centred(TICK, lane_box(bank, floor - 1), str(bank))
    drawing.bottom = floor + 24


def suggest_padding(drawing: Drawing, request: WarpRequest, service: Service) -> None:
    """Draws the same request again, if padding the array's rows removes its bank conflicts."""
    shape = request.placed.shape
    if len(shape) < 2 or request.site.buffer.ring or service.count <= service.ideal:
        return
    rows = request.addresses // (shape[-1] * request.itemsize)
    for more in (1, 2, 4, 8):
        if more % request.addresses.shape[1]:
            continue
        addresses = np.where(request.addresses >= 0, request.addresses + rows * more * request.itemsize, -1)
        placed = usages.dense(request.placed.buffer, (*shape[:-1], shape[-1] + more))
        padded = replace(request, addresses=addresses, placed=placed)
        if (better := padded.service()).count <= service.ideal:
            drawing.paragraph(
                f"With the shape {placed.shape} in place of {shape}, this request would take "
                f"{transactions('shared', better.count)}:",
                Font(12),
                gap=8,
            )
            drawing.bottom += 4
            _draw_stacks(drawing, drawing.region("With padding"), padded, better)
            return
