"""One warp's request: its lanes over the 32-byte sectors that it fetches, or its words on the banks."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from playground.diagnostics import count_of
from playground.ir.types import WARP_SIZE, Array, ceil_div
from playground.runtime.recording import Placed
from playground.simulator.journal import Use
from playground.simulator.recorder import Site, by_request
from playground.simulator.traffic import BANKS, SECTOR_BYTES, WORD_BYTES, Service, costs, count_sectors, serve
from playground.widgets.inspector import usage as usages
from playground.widgets.inspector.drawing import (
    CHOSEN,
    EMPTY,
    LEFT,
    NEVER,
    ON_CELL,
    OUTLINE,
    PLOT_WIDTH,
    ROW_TICK,
    TICK,
    Box,
    Drawing,
    Font,
    Pen,
    Region,
    Spot,
    colour_of,
    text_width,
)
from playground.widgets.inspector.frame import Choice, Control, Frame, Option, Options, Range, within
from playground.widgets.inspector.source_rows import draw_accesses, unit_of, waste_of
from playground.widgets.inspector.subject import Subject
from playground.widgets.wording import subscript

_LANE_WIDTH = PLOT_WIDTH / WARP_SIZE
_MOST_USES = 512
_SMALL = replace(ON_CELL, size=9)
_HINT = "Point at a lane to see its element and where that lies."


@dataclass(frozen=True)
class _Request:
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
        return serve(self.addresses.ravel(), self.itemsize, self.site.buffer.space, self.site.kind)

    def name_elements(self, lane: int) -> str:
        row = self.addresses[lane]
        indices = self.placed.indices((row[row >= 0] - self.start) // self.itemsize)
        return f"{self.site.buffer.name}{subscript([range(axis.min(), axis.max() + 1) for axis in indices])}"


def memory_frame(subject: Subject, choice: Choice) -> Frame:
    sites, recording = subject.sites, subject.recording
    number = _chosen_site(subject, choice)
    site, cost = sites[number]
    journal = recording.journal(subject.block_of(choice, cost.worst_block))
    uses = list(islice((use for use in journal.uses if use.site == site), _MOST_USES))
    frame = Frame(
        "", controls=[_site_menu(subject, number), *subject.block_control(journal.block)], hint=_HINT
    )
    where = f"{subject.name_line(site.span).capitalize()}, {site.kind} {site.buffer.name}"
    if uses and uses[0].engine_thread is not None:
        frame.caption = f"{where}: {_draw_box(frame, subject, choice, uses)}"
    else:
        frame.caption = (
            f"{where}, {subject.name_block(journal.block)}, {_draw_warp(frame, subject, choice, site, uses)}"
        )
    frame.controls += [subject.chip_control()] * subject.depends_on_chip
    draw_accesses(frame.drawing, subject, number)
    frame.notes += subject.replay_notes(journal)
    return frame


def _chosen_site(subject: Subject, choice: Choice) -> int:
    """The chosen one, unless another line has been chosen since. Else that line's most wasteful, or any's."""

    def interest(number: int) -> tuple[bool, bool, float, bool]:
        site, cost = subject.sites[number]
        is_on_line = choice.line in (None, subject.line_key(site.span))
        return is_on_line, is_on_line and number == choice.site, waste_of(cost), cost.requests > 0

    return max(range(len(subject.sites)), key=interest)


def _site_menu(subject: Subject, chosen: int) -> Control:
    return Options(
        "Access",
        [
            Option(
                f"{site.span.line}: {site.kind} {site.buffer.name}",
                {"site": number, "line": subject.line_key(site.span), "request": None},
                number == chosen,
            )
            for number, (site, _) in enumerate(subject.sites)
        ],
    )


def _place(subject: Subject, site: Site) -> tuple[Placed, int]:
    inputs = subject.recording.inputs
    if site.buffer.space == "shared":
        return usages.place_shared(subject, site.buffer), 0
    placed = next(placed for placed in inputs.arrays.values() if placed.buffer is site.buffer)
    return placed, inputs.contents[site.buffer].address


def _requests(subject: Subject, site: Site, uses: list[Use]) -> list[list[_Request]]:
    """Each warp's, in order."""
    placed, start = _place(subject, site)
    warps: list[list[_Request]] = [
        [] for _ in range(ceil_div(subject.recording.geometry.block_threads, WARP_SIZE))
    ]
    for use in uses:
        addresses = np.where(use.positions >= 0, start + use.positions * site.buffer.dtype.itemsize, -1)
        grouped = by_request(addresses[None], use.vector)[0]
        for warp, turn in np.argwhere(grouped.max(axis=2) >= 0).tolist():
            warps[warp].append(
                _Request(site, placed, start, warp, grouped[warp, turn].reshape(WARP_SIZE, -1))
            )
    return warps


def _worst(requests: list[_Request]) -> int:
    """The position of the first of the most wasteful. One access may move vectors and single elements."""
    waste = np.zeros(len(requests))
    sizes, first = np.array([request.addresses.size for request in requests]), requests[0]
    for size in np.unique(sizes):
        rows = np.array([request.addresses.ravel() for request in requests if request.addresses.size == size])
        waste[sizes == size] = np.divide(
            *costs(rows, first.itemsize, first.site.buffer.space, first.site.kind)
        )
    return int(waste.argmax())


def _draw_warp(frame: Frame, subject: Subject, choice: Choice, site: Site, uses: list[Use]) -> str:
    warps = _requests(subject, site, uses)
    everyones = [request for requests in warps for request in requests]
    if not everyones:
        return "makes no such request."
    warp = (
        everyones[_worst(everyones)].warp
        if choice.thread is None
        else within(choice.thread // WARP_SIZE, len(warps))
    )
    if len(warps) > 1:
        afresh = {"request": None, "element": None}
        frame.controls.append(Range("Warp", "thread", warp, len(warps) - 1, afresh, scale=WARP_SIZE))
    if not (requests := warps[warp]):
        return f"warp {warp}: no lane of this warp takes part."
    number = within(choice.request, len(requests), _first_request(subject, choice, requests))
    if len(requests) > 1:
        reading = f"{number + 1} of {len(requests)}"
        frame.controls.append(Range("Request", "request", number, len(requests) - 1, reading=reading))
    request = requests[number]
    service, region = request.service(), frame.drawing.region("Lanes")
    _draw_lanes(frame.drawing, region, request, service, choice.thread)
    count = unit_of(site, service.count)
    verdict = "which is the ideal" if service.count <= service.ideal else f"where {service.ideal} would do"
    lanes = count_of(len(request.lanes), "lane")
    if site.buffer.space == "shared":
        _draw_banks(frame.drawing, region, request, service)
        _suggest_padding(frame.drawing, request, service)
        return f"warp {warp}: {count} over the banks for {lanes}, {verdict}."
    _draw_sectors(frame.drawing, region, request, service)
    used = np.unique(request.addresses[request.addresses >= 0]).size * request.itemsize
    moved = service.count * SECTOR_BYTES
    return f"warp {warp}: {count} for {lanes}, {verdict}. Of the {moved:,} bytes moved, {used:,} are wanted."


def _first_request(subject: Subject, choice: Choice, requests: list[_Request]) -> int:
    """The one for the chosen element, or else the most wasteful."""
    placed, site = requests[0].placed, requests[0].site
    key = site.buffer.name if site.buffer.space == "global" else usages.shared_key(subject, site.buffer)
    if choice.array == key and choice.element is not None and len(choice.element) == len(placed.shape):
        address = requests[0].start + placed.position(choice.element) * requests[0].itemsize
        for number, request in enumerate(requests):
            if address in request.addresses:
                return number
    return _worst(requests)


def _lane_box(lane: int, top: float = 4) -> Box:
    return LEFT + lane * _LANE_WIDTH + 1, top, LEFT + (lane + 1) * _LANE_WIDTH - 1, top + 22


def _draw_lanes(
    drawing: Drawing, region: Region, request: _Request, service: Service, chosen: int | None
) -> None:
    drawing.label(ROW_TICK, LEFT - 6, 15, "lane")
    verb = {"load": "reads", "store": "writes"}.get(request.site.kind, "updates")
    for lane, place in enumerate(service.served_in):
        box, thread = _lane_box(lane), request.warp * WARP_SIZE + lane
        text, lights = f"Lane {lane} (thread {thread}) takes no part.", []
        drawing.box(NEVER if place < 0 else Pen(colour_of(place)), box)
        drawing.centred(replace(ON_CELL, tone="muted" if place < 0 else "dark"), box, str(lane))
        if place >= 0:
            address = int(
                request.addresses[lane].max(initial=0, where=np.arange(request.addresses.shape[1]) == 0)
            )
            if request.site.buffer.space == "shared":
                where = f"bank {address // WORD_BYTES % BANKS}, in pass {place + 1}"
            else:
                where = f"byte {address - request.start:,}, in sector {place + 1} of {service.count}"
            text = f"Lane {lane} (thread {thread}) {verb} {request.name_elements(lane)}: {where}."
            lights = [f"lane:{lane}"]
        if thread == chosen:
            drawing.box(CHOSEN, box)
        region.spots.append(Spot(box, text, [f"lane:{lane}"], lights, {"thread": thread, "element": None}))
    drawing.bottom = 30


def _draw_sectors(drawing: Drawing, region: Region, request: _Request, service: Service) -> None:
    addresses, top, bottom = request.addresses, 104, 132
    sectors = np.unique(addresses[addresses >= 0] // SECTOR_BYTES).tolist()
    jumps = [later - earlier > 1 for earlier, later in pairwise(sectors)]
    gap = 16 if len(sectors) <= 16 else 3
    width = min(PLOT_WIDTH / 4, (PLOT_WIDTH - gap * sum(jumps)) / len(sectors))
    length = width * len(sectors) + gap * sum(jumps)
    first = LEFT + min(max((np.mean(request.lanes) + 0.5) * _LANE_WIDTH - length / 2, 0), PLOT_WIDTH - length)
    lefts = {sector: first + at * width + gap * sum(jumps[:at]) for at, sector in enumerate(sectors)}
    drawing.boxes(Pen("muted", opacity=0.25), [(x, top, x + width, bottom) for x in lefts.values()])
    drawing.label(ROW_TICK, LEFT - 6, (top + bottom) / 2, "sectors")
    drawing.label(ROW_TICK, LEFT - 6, bottom + 9, "byte")
    sharers: dict[int, list[int]] = {}
    for lane in request.lanes:
        sharers.setdefault(int(addresses[lane][addresses[lane] >= 0].min()), []).append(lane)
    for address, lanes in sharers.items():
        place, moved = (
            service.served_in[lanes[0]],
            np.count_nonzero(addresses[lanes[0]] >= 0) * request.itemsize,
        )
        x = lefts[address // SECTOR_BYTES] + address % SECTOR_BYTES * width / SECTOR_BYTES
        box = x, top, x + max(moved * width / SECTOR_BYTES, 1.5), bottom
        drawing.box(Pen(colour_of(place), stroke="paper", width=0.6 * (box[2] - x > 5)), box)
        threads = [(LEFT + (lane + 0.5) * _LANE_WIDTH, 26, (x + box[2]) / 2, top) for lane in lanes]
        drawing.lines(Pen(stroke=colour_of(place), width=1.4), threads)
        if box[2] - x >= text_width(str(WARP_SIZE), _SMALL):
            drawing.centred(_SMALL, box, _name_lanes(lanes), f"\N{MULTIPLICATION SIGN}{len(lanes)}")
        keys = [f"lane:{lane}" for lane in lanes]
        region.spots.append(
            Spot(box, f"{request.name_elements(lanes[0])} goes with {_list_lanes(lanes)}.", keys, keys)
        )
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
    _draw_tally(drawing, request.site, service)
    key = [([Pen(colour_of(n)) for n in range(3)], "bytes that a lane wants, coloured by sector")]
    key += [([Pen("muted", opacity=0.25)], "moved but not wanted")]
    drawing.key(key + [([NEVER], "idle lane")] * (len(request.lanes) < WARP_SIZE))
    if any(jumps):
        drawing.paragraph("Gaps stand for the memory between sectors, which is not moved.")


def _name_lanes(lanes: list[int]) -> str:
    is_run = len(lanes) > 2 and lanes[-1] - lanes[0] == len(lanes) - 1
    return f"{lanes[0]}\N{EN DASH}{lanes[-1]}" if is_run else ",".join(map(str, lanes))


def _list_lanes(lanes: list[int]) -> str:
    return f"lane{'s' * (len(lanes) > 1)} {_name_lanes(lanes).replace(',', ', ')}"


def _draw_tally(drawing: Drawing, site: Site, service: Service) -> None:
    tone = "warning" if service.count > service.ideal else "accent"
    pitch = min(16, 560 / max(service.count, 1))
    for name, count, pen in (("takes", service.count, Pen(tone)), ("ideal", service.ideal, Pen("accent"))):
        y = drawing.bottom + 8
        drawing.label(ROW_TICK, LEFT - 6, y, name)
        drawing.boxes(
            pen, [(LEFT + n * pitch, y - 5, LEFT + (n + 0.85) * pitch, y + 5) for n in range(count)]
        )
        drawing.label(Font(12, pen.fill, bold=True), LEFT + count * pitch + 6, y, unit_of(site, count))
        drawing.bottom += 17
    drawing.bottom += 4


def _draw_banks(drawing: Drawing, region: Region, request: _Request, service: Service) -> None:
    drawing.label(ROW_TICK, LEFT - 6, 35, "its bank")
    for lane in request.lanes:
        drawing.centred(TICK, _lane_box(lane, 24), str(request.addresses[lane, 0] // WORD_BYTES % BANKS))
    drawing.bottom = 52
    _draw_stacks(drawing, region, request, service)
    _draw_tally(drawing, request.site, service)
    drawing.paragraph(
        "A bank serves one word in each pass, to however many lanes want it. Each brick is a word, "
        "labelled with its lanes and coloured by pass."
        + f" Words this wide go {service.group_lanes} lanes at a time."
        * (service.group_lanes < WARP_SIZE)
    )


def _draw_stacks(drawing: Drawing, region: Region, request: _Request, service: Service) -> None:
    passes = max(service.served_in) + 1
    height = min(22, max(10, 200 / passes))
    floor = drawing.bottom + passes * height
    columns = [
        (LEFT + bank * _LANE_WIDTH, drawing.bottom, LEFT + (bank + 1) * _LANE_WIDTH - 1, floor)
        for bank in range(BANKS)
    ]
    drawing.boxes(EMPTY, columns)
    bricks: dict[tuple[int, int], list[int]] = {}
    for lane in request.lanes:
        bricks.setdefault(
            (service.served_in[lane], int(request.addresses[lane, 0]) // WORD_BYTES), []
        ).append(lane)
    banks = ceil_div(request.addresses.shape[1] * request.itemsize, WORD_BYTES)
    for (turn, word), lanes in bricks.items():
        left, bottom = LEFT + word % BANKS * _LANE_WIDTH, floor - turn * height
        box = left, bottom - height + 0.7, left + banks * _LANE_WIDTH - 1, bottom
        drawing.box(Pen(colour_of(turn)), box)
        spellings = _name_lanes(lanes), f"\N{MULTIPLICATION SIGN}{len(lanes)}"
        drawing.centred(ON_CELL if height > 14 and len(lanes) == 1 else _SMALL, box, *spellings)
        element = request.name_elements(lanes[0])
        text = f"Pass {turn + 1}: bank {word % BANKS} serves {element} for {_list_lanes(lanes)}."
        keys = [f"lane:{lane}" for lane in lanes]
        region.spots.append(Spot(box, text, keys, keys))
    for turn in range(passes):
        if passes <= 16 or turn % 4 == 3 or turn == 0:
            drawing.label(ROW_TICK, LEFT - 6, floor - (turn + 0.5) * height, f"pass {turn + 1}")
    drawing.lines(Pen(stroke="ink", width=1.5), [(LEFT, floor, LEFT + PLOT_WIDTH, floor)])
    drawing.label(ROW_TICK, LEFT - 6, floor + 10, "bank")
    for bank in range(BANKS):
        drawing.centred(TICK, _lane_box(bank, floor - 1), str(bank))
    drawing.bottom = floor + 24


def _suggest_padding(drawing: Drawing, request: _Request, service: Service) -> None:
    """The same request, were the rows of the array a little longer."""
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
                f"{unit_of(request.site, better.count)}:",
                Font(12),
                gap=8,
            )
            drawing.bottom += 4
            _draw_stacks(drawing, drawing.region("With padding"), padded, better)
            return


def _draw_box(frame: Frame, subject: Subject, choice: Choice, uses: list[Use]) -> str:
    """The copy engine has no lanes, so its box is drawn as rows of sectors."""
    number, drawing = within(choice.request, len(uses)), frame.drawing
    if len(uses) > 1:
        frame.controls.append(
            Range("Request", "request", number, len(uses) - 1, reading=f"{number + 1} of {len(uses)}")
        )
    use = uses[number]
    placed, start = _place(subject, use.site)
    positions, itemsize = use.positions[use.positions >= 0], use.site.buffer.dtype.itemsize
    if not positions.size:
        return "this box of the copy engine (TMA) lies outside the array, so nothing is moved."
    addresses = start + positions * itemsize
    count = count_sectors(addresses[None])
    used = np.unique(addresses // SECTOR_BYTES, return_counts=True)[1] * itemsize / SECTOR_BYTES
    across = 32 if count <= 256 else 64
    width, top = PLOT_WIDTH / across, 6
    boxes = [
        (
            LEFT + at % across * width,
            top + at // across * 12,
            LEFT + (at % across + 1) * width - 2,
            top + at // across * 12 + 10,
        )
        for at in range(count)
    ]
    drawing.boxes(Pen("muted", opacity=0.25), boxes)
    drawing.boxes(
        Pen(colour_of(0)),
        [(b[0], b[1], b[0] + (b[2] - b[0]) * share, b[3]) for b, share in zip(boxes, used, strict=True)],
    )
    drawing.boxes(OUTLINE, boxes)
    drawing.label(ROW_TICK, LEFT - 6, top + 5, "sectors")
    drawing.bottom = boxes[-1][3] + 6
    drawing.paragraph("No lane takes part. Choose an older chip to see the same tile fetched by warps.")
    frame.hint = ""
    box = subscript([range(axis.min(), axis.max() + 1) for axis in placed.indices(positions)])
    return (
        f"thread {use.engine_thread} asks the copy engine (TMA) for {use.site.buffer.name}{box}. It moves "
        f"{unit_of(use.site, count)}, and {used.mean():.0%} of their bytes are wanted."
    )
