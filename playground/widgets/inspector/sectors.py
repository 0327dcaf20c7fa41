"""Draws a warp's request to global memory: the 32-byte sectors that it moves, under its lanes."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from playground.ir.types import WARP_SIZE, ceil_div
from playground.simulator.traffic import SECTOR_BYTES, Service

from .drawing import (
    LEFT,
    NEVER,
    OWNERS,
    PLOT_WIDTH,
    ROW_TICK,
    TICK,
    UNWANTED,
    Drawing,
    FocusRegion,
    Pen,
    Spot,
    colour_of,
    text_width,
)
from .lanes import LANE_WIDTH, SMALL, WarpRequest, draw_tally, list_lanes, name_lanes


def draw_sectors(drawing: Drawing, region: FocusRegion, request: WarpRequest, service: Service) -> None:
    addresses, top, bottom = request.addresses, 104, 132
    sectors = np.unique(addresses[addresses >= 0] // SECTOR_BYTES).tolist()
    jumps = [later - earlier > 1 for earlier, later in pairwise(sectors)]
    gap = 16 if len(sectors) <= 16 else 3
    width = min(PLOT_WIDTH / 4, (PLOT_WIDTH - gap * sum(jumps)) / len(sectors))
    length = width * len(sectors) + gap * sum(jumps)
    first = LEFT + min(max((np.mean(request.lanes) + 0.5) * LANE_WIDTH - length / 2, 0), PLOT_WIDTH - length)
    lefts = {sector: first + at * width + gap * sum(jumps[:at]) for at, sector in enumerate(sectors)}
    drawing.boxes(UNWANTED, [(x, top, x + width, bottom) for x in lefts.values()])
    drawing.label(ROW_TICK, LEFT - 6, (top + bottom) / 2, "sectors")
    drawing.label(ROW_TICK, LEFT - 6, bottom + 9, "byte")
    sharers: dict[int, list[int]] = {}
    for lane in request.lanes:
        sharers.setdefault(int(addresses[lane][addresses[lane] >= 0].min()), []).append(lane)
    for address, lanes in sharers.items():
        place = service.served_in[lanes[0]]
        moved = np.count_nonzero(addresses[lanes[0]] >= 0) * request.itemsize
        x = lefts[address // SECTOR_BYTES] + address % SECTOR_BYTES * width / SECTOR_BYTES
        box = x, top, x + max(moved * width / SECTOR_BYTES, 1.5), bottom
        drawing.box(Pen(colour_of(place), stroke="paper", width=0.6 if box[2] - x > 5 else 0), box)
        threads = [(LEFT + (lane + 0.5) * LANE_WIDTH, 26, (x + box[2]) / 2, top) for lane in lanes]
        drawing.lines(Pen(stroke=colour_of(place), width=1.4), threads)
        if box[2] - x >= text_width(str(WARP_SIZE), SMALL):
            drawing.centred(SMALL, box, name_lanes(lanes), f"\N{MULTIPLICATION SIGN}{len(lanes)}")
        keys = [f"lane:{lane}" for lane in lanes]
        text = f"{request.name_elements(lanes[0])} is accessed by {list_lanes(lanes)}."
        region.spots.append(Spot(box, text, keys, keys))
    drawing.boxes(Pen(stroke="ink", width=1.2), [(x, top, x + width, bottom) for x in lefts.values()])
    spacing = ceil_div(8 + 7 * len(f"{sectors[-1] * SECTOR_BYTES - request.start}"), int(width))
    for at, (sector, x) in enumerate(lefts.items()):
        if at % spacing == 0:
            drawing.label(
                replace(TICK, anchor="start"), x, bottom + 9, str(sector * SECTOR_BYTES - request.start)
            )
        if at and jumps[at - 1] and gap > 8:
            drawing.label(TICK, x - gap / 2, (top + bottom) / 2, "…")
    drawing.bottom = bottom + 22
    draw_tally(drawing, request.site, service)
    key = [(OWNERS, "bytes that a lane wants, coloured by sector"), ([UNWANTED], "moved but not wanted")]
    if len(request.lanes) < WARP_SIZE:
        key.append(([NEVER], "idle lane"))
    drawing.key(key)
    if any(jumps):
        drawing.paragraph("Gaps stand for the memory between sectors, which is not moved.")
