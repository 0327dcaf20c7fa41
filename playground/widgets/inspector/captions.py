"""The sentences that go with the inspector's pictures."""

from __future__ import annotations

import math
from typing import Literal

import numpy as np

from playground.diagnostics import count_of
from playground.runtime.results import Owners, Trace, TracedArray
from playground.widgets.inspector.sheet import Sheet, ceil_div
from playground.widgets.palette import OWNER_COLOURS
from playground.widgets.wording import dimensions

Access = Literal["writers", "readers"]
VERB: dict[Access, str] = {"writers": "write", "readers": "read"}
PARTICIPLE: dict[Access, str] = {"writers": "written", "readers": "read"}


def subject(array: TracedArray) -> str:
    size = f"{dimensions(array.shape)} {array.dtype}" if array.shape else f"one {array.dtype}"
    return f"{array.name} ({size})"


def access_caption(trace: Trace, array: TracedArray, access: Access, owners: Owners) -> str:
    total = math.prod(array.shape)
    never = int(np.count_nonzero(owners.count == 0))
    repeatedly = int(np.count_nonzero(owners.count > 1))
    tallies = {"exactly once": total - never - repeatedly, "more than once": repeatedly, "never": never}
    verb = PARTICIPLE[access]
    if never == total:
        return f"{subject(array)} is never {verb}."
    if total == 1:
        return f"{subject(array)} is {verb} {f'{int(owners.count.sum()):,} times' if repeatedly else 'once'}."

    (how, count), *rest = ((how, count) for how, count in tallies.items() if count)
    elements = "every element" if count == total else count_of(count, "element")
    sentence = f"{subject(array)}: {elements} {'is' if count in (1, total) else 'are'} {verb} {how}"
    sentence += "".join(f", {count:,} {how}" for how, count in rest) + "."
    # With several threads on an element the trace keeps one, so idle threads cannot be counted.
    if trace.track == "simt" and not repeatedly and (idle := _idle_threads(trace, owners)):
        action = VERB[access] + ("s" if idle == 1 else "")
        sentence += f" {count_of(idle, 'thread')} {action} none of it."
    return sentence


def _idle_threads(trace: Trace, owners: Owners) -> int:
    block_size = math.prod(trace.block)
    touched = owners.count > 0
    threads = np.sort(owners.block[touched].astype(np.int64) * block_size + owners.thread[touched])
    return math.prod(trace.grid) * block_size - 1 - int(np.count_nonzero(np.diff(threads)))


def partition_caption(array: TracedArray, tile: tuple[int, ...]) -> str:
    counts = tuple(map(ceil_div, array.shape, tile))
    tiles = f"{dimensions(counts)} tiles" if len(counts) > 1 else count_of(math.prod(counts), "tile")
    if array.role == "Partition":
        return (
            f"{subject(array)} is cut into {tiles} of {dimensions(tile)}. Each tile has one owner: a block."
        )
    return f"{subject(array)} is seen as {tiles} of {dimensions(tile)}. Any block may use any of them."


def colour_key(owner: str, highest_id: int, is_labelled: bool) -> str:
    if highest_id < 0:
        return ""
    repeats = f"; the {len(OWNER_COLOURS)} colours repeat" if highest_id >= len(OWNER_COLOURS) else ""
    how = "coloured and numbered" if is_labelled else "coloured"
    return f"{how} by {owner}{'' if owner == 'block' else ' within its block'}{repeats}"


def close_up_caption(access: Access, owners: Owners) -> str:
    thread = "lowest thread" if owners.count.max() > 1 else "thread"
    return f"Close-up of the dashed box. Each number is the {thread} that {VERB[access]}s the element."


def overview_note(sheet: Sheet) -> str:
    if not sheet.is_overview:
        return ""
    sample = ", ".join(f"::{step}" if step > 1 else ":" for step in sheet.steps)
    return f"Overview: the colours are those of the sample [{sample}]. Counts and marks cover every element."
