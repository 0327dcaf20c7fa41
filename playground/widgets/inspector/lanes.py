"""One warp's request, and the parts that its pictures in global and in shared memory have in common."""

from __future__ import annotations

from dataclasses import dataclass, replace

from playground.ir.types import WARP_SIZE, Array
from playground.simulator.recorder import Site
from playground.simulator.traffic import BANKS, WORD_BYTES, Service, serve
from playground.tracing.recording import Placed
from playground.widgets.wording import subscript, transactions

from .drawing import (
    CHOSEN,
    LEFT,
    NEVER,
    ON_CELL,
    PLOT_WIDTH,
    ROW_TICK,
    Box,
    Drawing,
    FocusRegion,
    Font,
    Pen,
    Spot,
    colour_of,
)

LANE_WIDTH = PLOT_WIDTH / WARP_SIZE
SMALL = replace(ON_CELL, size=9)


@dataclass(frozen=True)
class WarpRequest:
    site: Site
    placed: Placed
    # The address of the array's lowest element.
    start: int
    warp: int
    # A row for each lane, with the address of each element that it moves, or -1.
    addresses: Array

    @property
    def itemsize(self) -> int:
        return self.site.buffer.dtype.itemsize

    @property
    def lanes(self) -> list[int]:
        return [lane for lane in range(WARP_SIZE) if self.addresses[lane].max() >= 0]

    def service(self) -> Service:
        return serve(self.addresses.ravel(), self.itemsize, self.site.buffer.served_from, self.site.kind)

    def name_elements(self, lane: int) -> str:
        row = self.addresses[lane]
        indices = self.placed.indices((row[row >= 0] - self.start) // self.itemsize)
        return f"{self.site.buffer.name}{subscript([range(axis.min(), axis.max() + 1) for axis in indices])}"


def lane_box(lane: int, top: float = 4) -> Box:
    return LEFT + lane * LANE_WIDTH + 1, top, LEFT + (lane + 1) * LANE_WIDTH - 1, top + 22


def draw_lanes(
    drawing: Drawing, region: FocusRegion, request: WarpRequest, service: Service, chosen: int | None
) -> None:
    drawing.label(ROW_TICK, LEFT - 6, 15, "lane")
    verb = {"load": "reads", "store": "writes"}.get(request.site.kind, "updates")
    for lane, place in enumerate(service.served_in):
        box, thread = lane_box(lane), request.warp * WARP_SIZE + lane
        text, lights = f"Lane {lane} (thread {thread}) takes no part.", []
        drawing.box(NEVER if place < 0 else Pen(colour_of(place)), box)
        drawing.centred(replace(ON_CELL, tone="muted" if place < 0 else "dark"), box, str(lane))
        if place >= 0:
            address = max(int(request.addresses[lane, 0]), 0)
            if request.site.buffer.space == "shared":
                where = f"bank {address // WORD_BYTES % BANKS}, in pass {place + 1}"
            elif request.site.buffer.served_from == "constant":
                where = f"in pass {place + 1} of {service.count}"
            else:
                where = f"byte {address - request.start:,}, in sector {place + 1} of {service.count}"
            text = f"Lane {lane} (thread {thread}) {verb} {request.name_elements(lane)}: {where}."
            lights = [f"lane:{lane}"]
        if thread == chosen:
            drawing.box(CHOSEN, box)
        region.spots.append(Spot(box, text, [f"lane:{lane}"], lights, {"thread": thread, "element": None}))
    drawing.bottom = 30


def name_lanes(lanes: list[int]) -> str:
    is_run = len(lanes) > 2 and lanes[-1] - lanes[0] == len(lanes) - 1
    return f"{lanes[0]}\N{EN DASH}{lanes[-1]}" if is_run else ",".join(map(str, lanes))


def list_lanes(lanes: list[int]) -> str:
    return f"{'lanes' if len(lanes) > 1 else 'lane'} {name_lanes(lanes).replace(',', ', ')}"


def draw_tally(drawing: Drawing, site: Site, service: Service) -> None:
    tone = "warning" if service.count > service.ideal else "accent"
    pitch = min(16, 560 / max(service.count, 1))
    for name, count, pen in (("takes", service.count, Pen(tone)), ("ideal", service.ideal, Pen("accent"))):
        y = drawing.bottom + 8
        drawing.label(ROW_TICK, LEFT - 6, y, name)
        drawing.boxes(
            pen, [(LEFT + n * pitch, y - 5, LEFT + (n + 0.85) * pitch, y + 5) for n in range(count)]
        )
        text = transactions(site.buffer.served_from, count)
        drawing.label(Font(12, pen.fill, bold=True), LEFT + count * pitch + 6, y, text)
        drawing.bottom += 17
    drawing.bottom += 4
