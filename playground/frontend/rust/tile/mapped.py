"""Mapped partitions: a block loops over the pieces that are dealt to it, and may store only to those."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NoReturn

from playground.diagnostics import OwnershipError
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.control import branch, leave
from playground.frontend.rust.loops import Steps, Turn
from playground.frontend.rust.places import value_of
from playground.frontend.rust.types import ArrayOf, Named, TupleOf
from playground.frontend.rust.values import UNIT, Array, Marker
from playground.ir import tiles
from playground.ir.types import i32
from playground.ir.values import TRUE, Value

from .hooks import DIALECT
from .items import TOKEN, Mapped, PartitionIndex
from .operands import tile_type
from .tensors import tile_counts

DIALECT.constant("OWNED")(lambda call: call.b.cast(0, i32))
DIALECT.method(PartitionIndex, "coords")(lambda call: Array(call.receiver.coordinates))
DIALECT.method(PartitionIndex, "components")(lambda call: call.receiver.coordinates)


@DIALECT.method(Mapped, "index")
def _forged_index(call: Call) -> NoReturn:
    raise call.frame.lacks(DIALECT.lacking["swizzle_partition_index_2d"])


def _ranges(call: Call, counts: Sequence[Value]) -> list[tuple[Value, Value]]:
    """The first tile and the end on each axis. A literal length of -1 is the rest of the axis."""
    b, found = call.b, []
    given = value_of(call.frame, call.argument(0, ArrayOf(TupleOf((i32, i32)), len(counts))))
    for axis, ((start, length), count) in enumerate(zip(given, counts, strict=True)):
        end = count if length.constant == -1 else b.plus(start, length)
        in_order = (b.apply("le", *pair) for pair in ((0, start), (start, end), (end, count)))
        words = f"the range on axis {axis} is not within the tiles of {call.receiver.view.name}"
        b.check(reduce(b.both, in_order), "tile", (words,))
        found.append((start, end))
    return found


@DIALECT.method(
    Mapped, "iter_indices", "iter_indices_with", "iter_indices_within", "iter_indices_within_with"
)
def _indices(call: Call) -> Steps:
    """A range only skips pieces, so that each keeps one owner however many loops there are."""
    b, mapped = call.b, call.receiver
    is_limited, is_shared = "_within" in call.name, call.name.endswith("_with")
    call.require_count(is_limited + is_shared)
    twin = Named("MappedPartitionMut", (None, mapped.shape, mapped.groups))
    outputs = [mapped, *([call.argument(is_limited, twin)] if is_shared else [])]
    counts = tile_counts(call, mapped)
    ranges = _ranges(call, counts) if is_limited else []
    dealt = [count if group else b.index(1) for count, group in zip(counts, mapped.groups, strict=True)]
    layers, rows, columns = [*[b.index(1)] * (3 - len(dealt)), *dealt]
    band = max(mapped.groups[-2], 1) if len(dealt) > 1 else 1

    def index(number: Value, turn: Turn) -> PartitionIndex:
        number.name = tiles.PIECE_NUMBER
        row, column, layer = tiles.piece_coordinates(b, number, [rows, columns, layers], band)
        coordinates = tuple(b.coerce(at, i32) for at in (layer, row, column)[-len(dealt) :])
        wanted = TRUE
        for at, group, (start, end) in zip(coordinates, mapped.groups, ranges, strict=False):
            wanted = (
                b.both(wanted, b.both(b.apply("ge", at, start), b.apply("lt", at, end))) if group else wanted
            )
        branch(call.frame, wanted, lambda: UNIT, lambda: leave(call.frame, turn.repeats))
        for output in outputs:
            value_of(call.frame, output).minted.append(coordinates)
        return PartitionIndex(coordinates)

    first, stride = b.special("blockIdx.x"), b.special("gridDim.x")
    return Steps(first, reduce(b.times, dealt), stride, index, is_filtered=is_limited)


@DIALECT.method(Mapped, "store")
def _store(call: Call) -> Marker:
    call.require_count(2)
    mapped, name = call.receiver, call.receiver.view.name
    tile = call.argument(0, tile_type(mapped.view.dtype, mapped.shape))
    given = call.instance(1, (PartitionIndex, Array), "an index from iter_indices()")
    at = given.coordinates if isinstance(given, PartitionIndex) else given
    if len(at) != len(mapped.shape) or not any(
        all(
            mine is theirs or not group for mine, theirs, group in zip(at, minted, mapped.groups, strict=True)
        )
        for minted in mapped.minted
    ):
        error = OwnershipError(
            f"a block may store only to the pieces of {name} that are dealt to it, and this is not one",
            call.frame.span(call.nodes[1]),
            hint=f"Use the unchanged index of `for index in {name}.iter_indices()`.\n"
            "Only on an axis that is mapped as 0 (OWNED) may coord((...)) give another.",
        )
        call.frame.session.doubtful.append(error)
        raise error
    tiles.store(call.b, tiles.dealt_window(call.b, mapped.view, at), tile)
    return TOKEN
