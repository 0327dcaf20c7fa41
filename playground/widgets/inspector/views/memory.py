"""One warp's request: its lanes over the 32-byte sectors that it fetches, or its words on the banks."""

from __future__ import annotations

from itertools import islice

import numpy as np

from playground.diagnostics import count_of
from playground.ir.types import WARP_SIZE, ceil_div
from playground.simulator.journal import Use
from playground.simulator.recorder import Site, by_request
from playground.simulator.traffic import SECTOR_BYTES, costs, count_sectors
from playground.tracing.recording import Placed
from playground.widgets.inspector import usage as usages
from playground.widgets.inspector.banks import draw_banks, suggest_padding
from playground.widgets.inspector.drawing import (
    LEFT,
    OUTLINE,
    PLOT_WIDTH,
    ROW_TICK,
    Pen,
    colour_of,
)
from playground.widgets.inspector.frame import Choice, Control, Frame, Option, Options, Range, stepper, within
from playground.widgets.inspector.lanes import (
    Request,
    draw_lanes,
)
from playground.widgets.inspector.sectors import draw_sectors
from playground.widgets.inspector.source_rows import draw_accesses, unit_of, waste_of
from playground.widgets.inspector.subject import Subject
from playground.widgets.wording import subscript

_MOST_USES = 512
_HINT = "Point at a lane to see its element and where that lies."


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
    if uses and uses[0].by_copy_engine:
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


def _requests(subject: Subject, site: Site, uses: list[Use]) -> list[list[Request]]:
    """Each warp's, in order."""
    placed, start = _place(subject, site)
    warps: list[list[Request]] = [
        [] for _ in range(ceil_div(subject.recording.geometry.block_threads, WARP_SIZE))
    ]
    for use in uses:
        addresses = np.where(use.positions >= 0, start + use.positions * site.buffer.dtype.itemsize, -1)
        grouped = by_request(addresses[None], use.vector)[0]
        for warp, turn in np.argwhere(grouped.max(axis=2) >= 0).tolist():
            warps[warp].append(Request(site, placed, start, warp, grouped[warp, turn].reshape(WARP_SIZE, -1)))
    return warps


def _worst(requests: list[Request]) -> int:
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
    frame.controls += stepper("Request", "request", number, len(requests))
    request = requests[number]
    service, region = request.service(), frame.drawing.region("Lanes")
    draw_lanes(frame.drawing, region, request, service, choice.thread)
    count = unit_of(site, service.count)
    verdict = "which is the ideal" if service.count <= service.ideal else f"where {service.ideal} would do"
    lanes = count_of(len(request.lanes), "lane")
    if site.buffer.space == "shared":
        draw_banks(frame.drawing, region, request, service)
        suggest_padding(frame.drawing, request, service)
        return f"warp {warp}: {count} over the banks for {lanes}, {verdict}."
    draw_sectors(frame.drawing, region, request, service)
    if site.kind == "atomic":
        return f"warp {warp}: {count} for {lanes}, {verdict}. Lanes that hit one element take turns."
    used = np.unique(request.addresses[request.addresses >= 0]).size * request.itemsize
    moved = service.count * SECTOR_BYTES
    return f"warp {warp}: {count} for {lanes}, {verdict}. Of the {moved:,} bytes moved, {used:,} are wanted."


def _first_request(subject: Subject, choice: Choice, requests: list[Request]) -> int:
    """The one for the chosen element, or else the most wasteful."""
    placed, site = requests[0].placed, requests[0].site
    key = site.buffer.name if site.buffer.space == "global" else usages.shared_key(subject, site.buffer)
    if choice.array == key and choice.element is not None and len(choice.element) == len(placed.shape):
        address = requests[0].start + placed.position(choice.element) * requests[0].itemsize
        for number, request in enumerate(requests):
            if address in request.addresses:
                return number
    return _worst(requests)


def _draw_box(frame: Frame, subject: Subject, choice: Choice, uses: list[Use]) -> str:
    """The copy engine has no lanes, so its box is drawn as rows of sectors."""
    number, drawing = within(choice.request, len(uses)), frame.drawing
    frame.controls += stepper("Request", "request", number, len(uses))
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
        f"one thread asks the copy engine (TMA) for {use.site.buffer.name}{box}. It moves "
        f"{unit_of(use.site, count)}, and {used.mean():.0%} of their bytes are wanted."
    )
