"""Mapped partitions: a block loops over the pieces that are assigned to it, and may store only to those."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import NoReturn

from playground.diagnostics import OwnershipError
from playground.frontend.core import tiles
from playground.frontend.rust import syntax
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.control import RustControl
from playground.frontend.rust.loops import Steps
from playground.frontend.rust.places import value_of
from playground.frontend.rust.types import ArrayOf, Named, TupleOf
from playground.frontend.rust.values import UNIT, Array, Marker
from playground.ir import ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.types import i32
from playground.ir.values import TRUE, Value, Variable
from playground.ir.walk import operands

from .hooks import DIALECT
from .items import TOKEN, Mapped, PartitionIndex
from .operands import tile_type
from .tensors import tile_counts

_LOOPS = ("iter_indices", "iter_indices_with", "iter_indices_within", "iter_indices_within_with")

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


def _is_same_in_all_blocks(b: IRBuilder, value: Value) -> bool:
    maker = b.makers.get(value)
    if maker is None:
        # Outside loops, only constants, parameters and variables are not the result of an op.
        return not isinstance(value, Variable)
    if isinstance(maker, ops.Special):
        return not maker.name.startswith("blockIdx")
    reads_input = isinstance(maker, ops.LoadTile) and maker.window.view.buffers[0].role == "Tensor"
    is_fixed = reads_input or isinstance(maker, ops.Pure)
    return is_fixed and all(_is_same_in_all_blocks(b, each) for each in operands(maker))


def _is_one_schedule(call: Call, ranges: Sequence[tuple[Value, Value]]) -> bool:
    """Whether the kernel numbers its pieces once, and in the same way in every block.

    Otherwise upstream's numbering could give one piece to two blocks. Then all the pieces are numbered, and
    those outside the ranges are skipped. A kernel that could tell the two apart is refused.
    """
    frame = call.frame
    items = (part for item in frame.scope.crate.items for part in syntax.walk(item))
    functions = [
        each
        for each in items
        if isinstance(each, syntax.Function)
        and (not DIALECT.is_kernel(each) or any(part is frame.node for part in syntax.walk(each)))
    ]
    names = [getattr(part, "name", "") for each in functions for part in syntax.walk(each)]
    is_only_loop = sum(name in _LOOPS for name in names) == 1 and not (
        frame.labels or frame.compilation.calls[1:]
    )
    if is_only_loop and all(_is_same_in_all_blocks(call.b, end) for pair in ranges for end in pair):
        return True
    if {"program_id", "get_tile_block_id"} & set(names):
        raise frame.lacks(
            f"{call.name} together with the block's own index, if the ranges vary or there are several loops",
            "Use one such loop, directly in the kernel, with the same ranges in every block.",
        )
    return False


@DIALECT.method(Mapped, *_LOOPS)
def _indices(call: Call) -> Steps:
    b, mapped = call.b, call.receiver
    is_limited, is_shared = "_within" in call.name, call.name.endswith("_with")
    call.require_count(is_limited + is_shared)
    twin = Named("MappedPartitionMut", (None, mapped.shape, mapped.groups))
    outputs = [mapped, *([call.argument(is_limited, twin)] if is_shared else [])]
    counts = tile_counts(call, mapped)
    ranges = _ranges(call, counts) if is_limited else []
    starts = [b.index(0)] * len(counts)
    if ranges and _is_one_schedule(call, ranges):
        # As upstream, only the pieces within the ranges are numbered.
        starts = [
            b.index(start if group else 0) for (start, _), group in zip(ranges, mapped.groups, strict=True)
        ]
        counts, ranges = [b.index(b.apply("sub", end, start)) for start, end in ranges], []
    assigned = [count if group else b.index(1) for count, group in zip(counts, mapped.groups, strict=True)]
    layers, rows, columns = [*[b.index(1)] * (3 - len(assigned)), *assigned]
    band = max(mapped.groups[-2], 1) if len(assigned) > 1 else 1

    def index(number: Value) -> PartitionIndex:
        number.name = tile_indices.PIECE_NUMBER
        row, column, layer = tile_indices.piece_coordinates(b, number, [rows, columns, layers], band)
        places = zip(starts, (layer, row, column)[-len(assigned) :], strict=True)
        coordinates = tuple(b.coerce(b.plus(start, at), i32) for start, at in places)
        wanted = TRUE
        for at, group, (start, end) in zip(coordinates, mapped.groups, ranges, strict=False):
            if group:
                wanted = b.both(wanted, b.both(b.apply("ge", at, start), b.apply("lt", at, end)))
        control = RustControl(call.frame)
        control.branch(wanted, lambda: UNIT, lambda: control.leave(control.state.loops[-1].continue_))
        for output in outputs:
            value_of(call.frame, output).minted.append(coordinates)
        return PartitionIndex(coordinates)

    first, stride = b.special("blockIdx.x"), b.special("gridDim.x")
    return Steps(first, reduce(b.times, assigned), stride, index, is_filtered=bool(ranges))


@DIALECT.method(Mapped, "store", takes=2)
def _store(call: Call) -> Marker:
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
            f"a block may store only to the pieces of {name} that are assigned to it, and this is not one",
            call.frame.span(call.nodes[1]),
            hint=f"Use the unchanged index of `for index in {name}.iter_indices()`.\n"
            "Only on an axis that is mapped as 0 (OWNED) may coord((...)) give another.",
        )
        call.frame.session.depends_on_generics.append(error)
        raise error
    tiles.store(call.b, tiles.assigned_window(call.b, mapped.view, at), tile)
    return TOKEN
