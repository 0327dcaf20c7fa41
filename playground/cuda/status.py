"""The host's side of `pg::Status`: reads what a kernel has reported."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from playground.diagnostics import KernelError, Label, RaceError
from playground.ir import ops
from playground.ir.collisions import describe_collision
from playground.ir.faults import (
    MOST_PRINTED_LINES,
    Geometry,
    describe_fault,
    format_message,
    printed_text,
    summarise,
)
from playground.ir.program import Program
from playground.ir.reports import MOST_DETAILS, SPLIT_WARP, received_values, sent_values
from playground.ir.types import Array, Buffer, Number, Shape
from playground.ir.values import Value

PRINT_WORDS = 1 << 20

_COUNTERS = (
    "stop stopped_in lock faulting_threads inverted_lowest_thread fault_site "
    "grid_arrivals grid_generation printed_lines reserved_words printed_words"
)
# The part of the status that is cleared after a report. The address of the host's flag follows it.
HEAD = np.dtype([*((name, "u8") for name in _COUNTERS.split()), ("fault_details", "u8", MOST_DETAILS)])
PRINT_OFFSET = HEAD.itemsize + 8
STATUS_BYTES = PRINT_OFFSET + 8 * PRINT_WORDS


def faulting_thread(head: np.void) -> int:
    return int(~head["inverted_lowest_thread"])


def read_fault(
    program: Program,
    head: np.void,
    geometry: Geometry,
    inputs: Mapping[Value, Number],
    shapes: Mapping[Buffer, Shape],
) -> KernelError | None:
    if not head["faulting_threads"]:
        return None
    check = program.sites[int(head["fault_site"]) - 1]
    assert isinstance(check, ops.Check)
    lookup = received_values(program, check.message, head["fault_details"].tolist(), inputs)
    if check.kind == "race":
        return describe_collision(program, check, lookup, geometry, shapes)
    if program.warp_split:
        geometry = replace(geometry, block=program.launched_block(geometry.block))
    who = geometry.name_thread(faulting_thread(head), program.track)
    if check.message is SPLIT_WARP:
        return RaceError(
            format_message(SPLIT_WARP, lookup),
            Label(check.span, f"{who} came here while others of its warp waited elsewhere"),
            hint=f"{program.name}.trace() shows where they parted. Its outputs are unspecified.",
        )
    fault = describe_fault(check, lookup, who, shapes)
    return summarise(fault, program.name, program.track, int(head["faulting_threads"]))


def read_printed(program: Program, head: np.void, buffer: Array, inputs: Mapping[Value, Number]) -> str:
    """Each line in the buffer is its site, its thread and its values."""
    prints = {site: op for site, op in enumerate(program.sites, 1) if isinstance(op, ops.Print)}
    messages = {site: (*op.message, op.end) for site, op in prints.items()}
    lengths = {site: 2 + len(sent_values(program, message)) for site, message in messages.items()}
    words, starts, start = buffer.tolist(), [], 0
    while start < len(words):
        starts.append(start)
        start += lengths[words[start]]
    lines = []
    # A thread reserves its records in the order in which it prints them, and the sort is stable.
    for start in sorted(starts, key=lambda at: words[at + 1])[:MOST_PRINTED_LINES]:
        message, values = messages[words[start]], words[start + 2 : start + lengths[words[start]]]
        lines.append(format_message(message, received_values(program, message, values, inputs)))
    return printed_text(lines, int(head["printed_lines"]))
