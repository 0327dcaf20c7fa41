"""Who uses each element of a global array, a shared array, or a tile in registers."""

from __future__ import annotations

import base64
import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from playground.ir.layout import Layout
from playground.ir.types import WARP_SIZE, Array, Buffer, Shape
from playground.simulator.journal import Journal
from playground.simulator.recorder import Users, lowest_users
from playground.tracing.recording import Placed
from playground.tracing.trace import TracedArray
from playground.widgets.wording import dimensions

from .drawing import Changes, Drawing
from .sheet import NOBODY, Cells, Sheet
from .subject import RESTART, Subject


@dataclass(frozen=True)
class Owned:
    """For each cell of a sheet: the lowest block and thread that use it, and how often it is used."""

    block: Cells
    thread: Cells
    count: Cells
    # The marks of the sites that use each cell; or for a tile in registers, the register.
    detail: Cells

    def ids(self, colouring: str) -> Cells:
        if colouring == "block":
            return self.block
        ids = self.thread // WARP_SIZE if colouring == "warp" else self.thread % WARP_SIZE
        return np.where(self.thread < 0, np.int32(NOBODY), ids)


@dataclass(frozen=True)
class Usage:
    key: str
    name: str
    dtype: str
    placed: Placed
    users: Users
    block_threads: int
    # "written", "read" or "held".
    verb: str
    tile: Shape | None = None
    # Whether blocks that were not traced may use more of it.
    is_partial: bool = False
    # Each site's mark, its number, and the words for its line.
    sites: list[tuple[int, int, str, str]] = field(default_factory=list)
    # For a tile in registers, how many threads hold each element.
    copies: int = 1

    @property
    def shape(self) -> Shape:
        return self.placed.shape

    @property
    def is_global(self) -> bool:
        return self.placed.buffer is not None and self.placed.buffer.space == "global"

    @property
    def counts(self) -> Array:
        return self.placed.shaped(self.users.count)

    def __str__(self) -> str:
        return f"{self.name} ({dimensions(self.shape) if self.shape else 'one'} {self.dtype})"

    def on(self, sheet: Sheet) -> Owned:
        fields = self.users.inverted_lowest, self.users.count, self.users.sites
        inverted_lowest, count, detail = (sheet.sample(self.placed.shaped(each)) for each in fields)
        return Owned(*map(sheet.fold, (*lowest_users(inverted_lowest, self.block_threads), count, detail)))

    def make_pointable(
        self, drawing: Drawing, name: str, sheet: Sheet, owned: Owned, colouring: str, **more: Any
    ) -> None:
        """Sends the browser what it needs to say who uses each cell. See static/cells.js."""
        sets: Changes = {"array": self.key} | RESTART
        drawing.region(name).cells = {
            "name": self.name,
            "verb": self.verb,
            "tile": self.tile,
            "is_partial": self.is_partial,
            "sites": self.sites,
            "copies": self.copies,
            "sheet": sheet,
            "colouring": colouring,
            "fields": {key: _packed(cells) for key, cells in vars(owned).items()},
            "sets": sets,
        } | more


def _packed(cells: Cells) -> str:
    # Neighbours' ids differ by a regular amount, so their differences deflate a hundredfold.
    differences = np.diff(cells.ravel(), prepend=np.int32(0)).astype("<i4", copy=False)
    return base64.b64encode(zlib.compress(differences.tobytes(), level=1)).decode()


def dense(buffer: Buffer | None, shape: Shape) -> Placed:
    return Placed(buffer, shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


def _sites(subject: Subject, buffer: Buffer, is_write: bool) -> list[tuple[int, int, str, str]]:
    return [
        (cost.mark, number, subject.line_key(site.span), subject.name_line(site.span))
        for number, (site, cost) in enumerate(subject.sites)
        if site.buffer is buffer and site.does(is_write)
    ]


def of_global(subject: Subject, array: TracedArray, is_write: bool) -> Usage:
    recording = subject.recording
    placed = recording.inputs.arrays[array.name]
    assert placed.buffer is not None
    users = recording.recorder.users.get((placed.buffer, is_write))
    return Usage(
        array.name,
        array.name,
        array.dtype,
        placed,
        users or Users.none(recording.inputs.contents[placed.buffer].flat.size),
        recording.geometry.block_threads,
        "written" if is_write else "read",
        array.tile,
        not recording.is_complete,
        _sites(subject, placed.buffer, is_write),
    )


def shared_key(subject: Subject, buffer: Buffer) -> str:
    return f"shared:{subject.recording.build.source.declared_buffers.index(buffer)}"


def place_shared(subject: Subject, buffer: Buffer) -> Placed:
    if buffer.ring is not None:
        return dense(buffer, (buffer.ring.stages, buffer.stage_elements))
    length = subject.recording.geometry.shared_bytes // buffer.dtype.itemsize
    return dense(buffer, (length,) if buffer.shape is None else buffer.shape)


def of_shared(subject: Subject, journal: Journal, buffer: Buffer, is_write: bool) -> Usage:
    placed, threads = place_shared(subject, buffer), subject.recording.geometry.block_threads
    users, marks = Users.none(math.prod(placed.shape)), {site: cost.mark for site, cost in subject.sites}
    for use in journal.uses:
        if use.site.buffer is buffer and use.site.does(is_write):
            made = (use.positions >= 0) & (use.positions < users.count.size)
            users.note(
                use.positions[made], journal.block * threads + np.nonzero(made)[0], marks.get(use.site, 0)
            )
    verb, sites = "written" if is_write else "read", _sites(subject, buffer, is_write)
    key, is_partial = shared_key(subject, buffer), not journal.reached_end
    return Usage(key, buffer.name, buffer.dtype.name, placed, users, threads, verb, None, is_partial, sites)


def of_layout(key: str, name: str, dtype: str, layout: Layout) -> Usage:
    placed, threads = dense(None, layout.shape), 1 << len(layout.threads)
    by_thread = np.array([placed.position(layout.element(thread, 0)) for thread in range(threads)])
    by_register = np.array([placed.position(layout.element(0, r)) for r in range(layout.register_count)])
    primary = np.flatnonzero(np.arange(threads) & layout.replica_mask == 0)
    positions = by_thread[primary, None] + by_register
    users = Users.none(math.prod(layout.shape))
    users.note(positions.ravel(), primary.repeat(len(by_register)), 0)
    users.sites[positions] = np.arange(len(by_register))
    return Usage(key, name, dtype, placed, users, threads, "held", copies=threads // len(primary))
