"""One warp's request: its lanes over the 32-byte sectors that it fetches, or its words on the banks."""

from __future__ import annotations

from itertools import islice

import numpy as np

from playground.diagnostics import count_of
from playground.ir.types import WARP_SIZE, ceil_div
from playground.simulator.journal import AccessRecord
from playground.simulator.recorder import Site, by_request
from playground.simulator.traffic import SECTOR_BYTES, costs, count_sectors
from playground.tracing.recording import Placed
from playground.widgets.inspector import usage as usages
from playground.widgets.inspector.banks import draw_banks, suggest_padding
from playground.widgets.inspector.drawing import LEFT, OUTLINE, PLOT_WIDTH, ROW_TICK, UNWANTED, Pen, colour_of
from playground.widgets.inspector.frame import (
    Choice,
    Control,
    NumberControl,
    Option,
    OptionGroup,
    ViewFrame,
    stepper,
    within,
)
from playground.widgets.inspector.lanes import WarpRequest, draw_lanes
from playground.widgets.inspector.sectors import draw_sectors
from playground.widgets.inspector.source_rows import draw_accesses, waste_of
from playground.widgets.inspector.subject import Subject
from playground.widgets.wording import subscript, transactions

_MOST_USES = 512
_HINT = "Point at a lane to see its element and where that lies."


def memory_frame(subject: Subject, choice: Choice) -> ViewFrame:
    sites, recording = subject.sites, subject.recording
    number = _chosen_site(subject, choice)
    site, cost = sites[number]
    journal = recording.journal(subject.block_of(choice, cost.worst_block))
    uses = list(islice((use for use in journal.uses if use.site == site), _MOST_USES))
    frame = ViewFrame(
        "", controls=[_site_menu(subject, number), *subject.block_control(journal.block)], hint=_HINT
    )
    if uses and uses[0].by_tma:
        frame.caption = f"{subject.name_site(site)}: {_draw_box(frame, subject, choice, uses)}"
    else:
        summary = _draw_warp(frame, subject, choice, site, uses)
        frame.caption = f"{subject.name_site(site)}, {subject.name_block(journal.block)}, {summary}"
    frame.controls += subject.chip_control_if_it_matters()
    draw_accesses(frame.drawing, subject, number)
    frame.notes += subject.replay_notes(journal)
    return frame


def _chosen_site(subject: Subject, choice: Choice) -> int:
    """The chosen access if it is on the chosen line, or else the most wasteful, on that line if it has
    any."""

    def interest(number: int) -> tuple[bool, bool, float, bool]:
        site, cost = subject.sites[number]
        is_on_line = choice.line in (None, subject.line_key(site.span))
        return is_on_line, is_on_line and number == choice.site, waste_of(cost), cost.requests > 0

    return max(range(len(subject.sites)), key=interest)


def _site_menu(subject: Subject, chosen: int) -> Control:
    return OptionGroup(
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


def _requests(subject: Subject, site: Site, uses: list[AccessRecord]) -> list[list[WarpRequest]]:
    """For each warp, its requests in order."""
    placed, start = _place(subject, site)
    warps: list[list[WarpRequest]] = [
        [] for _ in range(ceil_div(subject.recording.geometry.block_threads, WARP_SIZE))
    ]
    for use in uses:
        addresses = np.where(use.positions >= 0, start + use.positions * site.buffer.dtype.itemsize, -1)
        grouped = by_request(addresses[None], use.vector)[0]
        for warp, instruction in np.argwhere(grouped.max(axis=2) >= 0).tolist():
            warps[warp].append(
                WarpRequest(site, placed, start, warp, grouped[warp, instruction].reshape(WARP_SIZE, -1))
            )
    return warps


def _worst(requests: list[WarpRequest]) -> int:
    """The index of the most wasteful request. One access may make both vector and scalar requests."""
    waste = np.zeros(len(requests))
    sizes, first = np.array([request.addresses.size for request in requests]), requests[0]
    for size in np.unique(sizes):
        rows = np.array([request.addresses.ravel() for request in requests if request.addresses.size == size])
        waste[sizes == size] = np.divide(
            *costs(rows, first.itemsize, first.site.buffer.served_from, first.site.kind)
        )
    return int(waste.argmax())


def _draw_warp(
    frame: ViewFrame, subject: Subject, choice: Choice, site: Site, uses: list[AccessRecord]
) -> str:
    warps = _requests(subject, site, uses)
    all_requests = [request for requests in warps for request in requests]
    if not all_requests:
        return "makes no such request."
    if choice.thread is None:
        warp = all_requests[_worst(all_requests)].warp
    else:
        warp = within(choice.thread // WARP_SIZE, len(warps))
    if len(warps) > 1:
        afresh = {"request": None, "element": None}
        frame.controls.append(NumberControl("Warp", "thread", warp, len(warps) - 1, afresh, scale=WARP_SIZE))
    if not (requests := warps[warp]):
        return f"warp {warp}: no lane of this warp takes part."
    number = within(choice.request, len(requests), _first_request(subject, choice, requests))
    frame.controls += stepper("Request", "request", number, len(requests))
    request = requests[number]
    service, region = request.service(), frame.drawing.region("Lanes")
    draw_lanes(frame.drawing, region, request, service, choice.thread)
    count = transactions(site.buffer.served_from, service.count)
    verdict = "which is the ideal" if service.count <= service.ideal else f"where {service.ideal} would do"
    lanes = count_of(len(request.lanes), "lane")
    if site.buffer.space == "shared":
        draw_banks(frame.drawing, region, request, service)
        suggest_padding(frame.drawing, request, service)
        return f"warp {warp}: {count} over the banks for {lanes}, {verdict}."
    if site.buffer.served_from == "constant":
        return (
            f"warp {warp}: {count} for {lanes}, {verdict}. Constant memory serves one address in each pass."
        )
    draw_sectors(frame.drawing, region, request, service)
    if site.kind == "atomic":
        return f"warp {warp}: {count} for {lanes}, {verdict}. Atomics on the same element are serialised."
    used = np.unique(request.addresses[request.addresses >= 0]).size * request.itemsize
    moved = service.count * SECTOR_BYTES
    return f"warp {warp}: {count} for {lanes}, {verdict}. Of the {moved:,} bytes moved, {used:,} are wanted."


def _first_request(subject: Subject, choice: Choice, requests: list[WarpRequest]) -> int:
    """The one for the chosen element, or else the most wasteful."""
    placed, site = requests[0].placed, requests[0].site
    key = site.buffer.name if site.buffer.space == "global" else usages.shared_key(subject, site.buffer)
    if choice.array == key and (position := choice.position_in(placed)) is not None:
        address = requests[0].start + position * requests[0].itemsize
        for number, request in enumerate(requests):
            if address in request.addresses:
                return number
    return _worst(requests)


def _draw_box(frame: ViewFrame, subject: Subject, choice: Choice, uses: list[AccessRecord]) -> str:
    """A TMA copy uses no lanes, so its box is drawn as rows of sectors."""
    number, drawing = within(choice.request, len(uses)), frame.drawing
    frame.controls += stepper("Request", "request", number, len(uses))
    use = uses[number]
    placed, start = _place(subject, use.site)
    positions, itemsize = use.positions[use.positions >= 0], use.site.buffer.dtype.itemsize
    if not positions.size:
        return "this TMA copy's box lies outside the array, so nothing is moved."
    addresses = start + positions * itemsize
    count = count_sectors(addresses[None])
    used = np.unique(addresses // SECTOR_BYTES, return_counts=True)[1] * itemsize / SECTOR_BYTES
    across = 32 if count <= 256 else 64
    width, top = PLOT_WIDTH / across, 6
    corners = ((LEFT + at % across * width, top + at // across * 12) for at in range(count))
    boxes = [(x, y, x + width - 2, y + 10) for x, y in corners]
    drawing.boxes(UNWANTED, boxes)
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
        f"one thread starts a TMA copy of {use.site.buffer.name}{box}. It moves "
        f"{transactions('global', count)}, and {used.mean():.0%} of their bytes are wanted."
    )
