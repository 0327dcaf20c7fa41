"""What a checked launch needs from the host. `lowering.claims` makes it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from . import ops
from .types import Buffer, Shape, ceil_div
from .values import Value, View

# The fields of a key, from its lowest bits up. A clock counts the barriers of one kind that have been passed.
KeyField = Literal["site", "lane", "warp clock", "warp", "block clock", "block", "grid clock"]
CLOCKS: tuple[KeyField, ...] = ("warp clock", "block clock", "grid clock")
_MOST_CLOCK_BITS = 40


def bits_for(count: int) -> int:
    return max(count - 1, 0).bit_length()


@dataclass(frozen=True, eq=False)
class ShadowPart:
    """The words that watch one array, or all of dynamic shared memory."""

    buffer: Buffer
    # A cell is what one claim covers: a tile of this shape, or else this many consecutive bytes.
    tile: Shape | None
    cell_bytes: int
    words_per_cell: int
    # Inputs: the first word of the cell at offset 0, and for shared memory the words of each block.
    start: Value
    block_words: Value

    def cells(self, shape: Shape, nbytes: int) -> int:
        if self.tile is None:
            return ceil_div(nbytes, self.cell_bytes)
        return math.prod(map(ceil_div, shape, self.tile))


@dataclass(frozen=True, eq=False)
class Shadow:
    words: View
    parts: tuple[ShadowPart, ...]
    # The accesses that make claims. A key's site is a position in here.
    accesses: tuple[ops.Op, ...]
    # The fields that its keys have, each with its bits, or with the input that gives them.
    fields: dict[KeyField, int | Value]
    # An input that is added to every key. Whatever an earlier launch left in the words is below it.
    first_key: Value

    @property
    def inputs(self) -> tuple[Value, ...]:
        widths = (bits for bits in self.fields.values() if isinstance(bits, Value))
        places = (value for part in self.parts for value in (part.start, part.block_words))
        return self.words.base, *self.words.shape, *widths, *places, self.first_key

    def widths(self, blocks: int) -> dict[KeyField, int]:
        """The clocks share the bits that the other fields leave."""
        widths = {name: bits if isinstance(bits, int) else 0 for name, bits in self.fields.items()}
        widths["block"] = bits_for(blocks)
        clocks = [name for name in CLOCKS if name in widths]
        spare = self.words.dtype.bits - 1 - sum(widths.values())
        return widths | {name: min(spare // len(clocks), _MOST_CLOCK_BITS) for name in clocks}
