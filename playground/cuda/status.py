"""The host's side of `pg::Status`: reads what a kernel has reported."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from playground.diagnostics import KernelError, Label, RaceError
from playground.ir import ops
from playground.ir.faults import (
    MOST_PRINTED_LINES,
    Geometry,
    describe_fault,
    fault_message,
    fields_of,
    format_message,
    printed_text,
    summarise,
)
from playground.ir.program import Program
from playground.ir.types import UNSIGNED, Array, Number
from playground.ir.values import Message, Value

MOST_DETAILS = 64
PRINT_WORDS = 1 << 20
SPLIT_WARP: Message = (
    "a divergent barrier or warp operation: the lanes of one warp wait in different places",
)

_COUNTERS = (
    "stop stopped_in lock faulting_threads inverted_lowest_thread fault_site "
    "grid_arrivals grid_generation printed_lines reserved_words printed_words"
)
# The part of the status that is cleared after a report. The address of the host's flag follows it.
HEAD = np.dtype([*((name, "u8") for name in _COUNTERS.split()), ("fault_details", "u8", MOST_DETAILS)])
PRINT_OFFSET = HEAD.itemsize + 8
STATUS_BYTES = PRINT_OFFSET + 8 * PRINT_WORDS


@dataclass
class Sites:
    """The ops that a kernel can report from. They are numbered from 1."""

    program: Program
    numbered: list[ops.Op] = field(default_factory=list)

    def number(self, op: ops.Op) -> int:
        self.numbered.append(op)
        return len(self.numbered)

    def sent(self, message: Message) -> list[Value]:
        """The values of a message that only the running thread knows."""
        fields = dict.fromkeys(fields_of(message))
        return [value for value in fields if value.constant is None and value not in self.program.inputs]

    def _lookup(
        self, message: Message, words: Iterable[int], inputs: Mapping[Value, Number]
    ) -> Callable[[Value], Number]:
        known = dict(inputs)
        for value, word in zip(self.sent(message), words, strict=False):
            raw = np.array([word], np.uint64).astype(UNSIGNED[value.dtype.itemsize].numpy)
            known[value] = raw.view(value.dtype.numpy).item()
        return lambda value: known[value] if value.constant is None else value.constant

    def fault(self, head: np.void, geometry: Geometry, inputs: Mapping[Value, Number]) -> KernelError | None:
        if not head["faulting_threads"]:
            return None
        op, program = self.numbered[int(head["fault_site"]) - 1], self.program
        assert isinstance(op, ops.Check | ops.MemoryOp)
        lookup = self._lookup(fault_message(op), head["fault_details"].tolist(), inputs)
        geometry = replace(geometry, block=program.launched_block(geometry.block))
        who = geometry.name_thread(int(~head["inverted_lowest_thread"]), program.track)
        if isinstance(op, ops.Check) and op.message is SPLIT_WARP:
            return RaceError(
                format_message(SPLIT_WARP, lookup),
                Label(op.span, f"{who} came here while others of its warp waited elsewhere"),
                hint=f"{program.name}.trace() shows where they parted. Its outputs are unspecified.",
            )
        return summarise(
            describe_fault(op, lookup, who), program.name, program.track, int(head["faulting_threads"])
        )

    def printed(self, head: np.void, buffer: Array, inputs: Mapping[Value, Number]) -> str:
        messages = {n: op.message for n, op in enumerate(self.numbered, 1) if isinstance(op, ops.Print)}
        lengths = {site: 2 + len(self.sent(message)) for site, message in messages.items()}
        words, starts, start = buffer.tolist(), [], 0
        while start < len(words):
            starts.append(start)
            start += lengths[words[start]]
        lines = []
        # A thread reserves its records in the order in which it prints them, and the sort is stable.
        for start in sorted(starts, key=lambda at: words[at + 1])[:MOST_PRINTED_LINES]:
            message, values = messages[words[start]], words[start + 2 : start + lengths[words[start]]]
            lines.append(format_message(message, self._lookup(message, values, inputs)))
        return printed_text(lines, int(head["printed_lines"]))
