"""The ops by which a kernel reports to the host, and is kept from hanging. `lowering.final` makes them.

A site is a place that a kernel can report from. Site n is `Program.sites[n - 1]`, and 0 stands for none.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np

from .faults import Lookup, fields_of
from .ops import Op, Stage
from .program import Program
from .types import UNSIGNED, Number
from .values import Message, Value

MOST_DETAILS = 64
SPLIT_WARP: Message = (
    "a divergent barrier or warp operation: the lanes of one warp wait in different places",
)


class FinalOp(Op):
    stages: ClassVar[tuple[Stage, ...]] = ("thread",)


class RecordFault(FinalOp):
    """Where the condition is false, a thread remembers its first fault. It reports that when it ends."""

    condition: Value
    site: int
    details: tuple[Value, ...]


class SendLine(FinalOp):
    """Sends the values of one printed line."""

    site: int
    values: tuple[Value, ...]


class StopRequested(FinalOp):
    """Whether this thread has faulted, another has ended with a fault, or the host has asked for a stop."""

    result: Value


class ReportStop(FinalOp):
    """Tells the host which loop a stop has cut short."""

    site: int = 0


class AnnounceWait(FinalOp):
    """Leaves a note that lanes of this warp wait at `place`. False if it finds the note of another place."""

    result: Value
    place: int


class EndWait(FinalOp):
    """Removes the warp's note."""


class Freeze(FinalOp):
    """Gives each unwritten element of a shared or local array one fixed value, which may be any."""

    array: Value


def sent_values(program: Program, message: Message) -> tuple[Value, ...]:
    """The values of a message that only the running thread knows."""
    fields = dict.fromkeys(fields_of(message))
    return tuple(value for value in fields if value.constant is None and value not in program.inputs)


def received_values(
    program: Program, message: Message, words: Iterable[int], inputs: Mapping[Value, Number]
) -> Lookup:
    """Looks up each value of a message, given the bits of those that were sent, and the launch's inputs."""
    known = dict(inputs)
    for value, word in zip(sent_values(program, message), words, strict=False):
        raw = np.array([word], np.uint64).astype(UNSIGNED[value.dtype.itemsize].numpy)
        known[value] = raw.view(value.dtype.numpy).item()
    return lambda value: known[value] if value.constant is None else value.constant
