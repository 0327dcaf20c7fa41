"""Wraps a tile kernel's body in a schedule. With all of its choices, the result is

    for slot in range(blockIdx.x, slots, blocks):
        item, rank = divmod(slot, cluster)
        unit, part = ...
        for each of this block's pieces of the unit: the kernel up to its main loop
        this part's steps of the main loop, for all those pieces at once
        if the unit is split:
            if this is part 0, and the others have all arrived: add theirs to the accumulators
            else:
                store the accumulators, and count this part's arrival
                if it was the last to arrive: accumulators = the sum of all the parts
        for each piece that exists, if this block has the whole sum: the rest of the kernel

Part 0 has a few more steps than the others, so it usually finds that they have arrived. But no block depends
on another to go on, so the blocks may run in any order. The parts are added in their own order either way.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from playground.analysis.addresses import VECTOR_BYTES
from playground.analysis.slices import remove_dead_code
from playground.ir import arrays, ops, tile_indices
from playground.ir.builder import IRBuilder
from playground.ir.control import counting, trip_count, when
from playground.ir.layout import log2
from playground.ir.padding import padded
from playground.ir.program import Program
from playground.ir.rewriting import Copier, rewrite, with_regions
from playground.ir.scheduler import TileScheduler
from playground.ir.types import Buffer, Type, boolean, i32, u32
from playground.ir.values import TRUE, Access, Value, View, constant
from playground.ir.verify import verify
from playground.ir.walk import operands, walk

from ..emitter import Emitter
from ..mapping import as_one_piece
from .numbers import LaunchNumbers
from .schedule import Variant
from .survey import MainLoop, bookkeeping


def accumulator_words(main: MainLoop) -> int:
    """The room that a piece's accumulators take, in registers and in the workspace."""
    return sum(map(_words_of, main.accumulators))


def _words_of(total: Value) -> int:
    return math.prod(padded(total.shape))


def schedule_blocks(main: MainLoop, variant: Variant) -> Program:
    program = main.program
    if variant.order is not None:
        program = _Scheduler(main, variant).scheduled()
    if variant.is_brief:
        body = rewrite(
            program.body, lambda op: [replace(op, stoppable=False) if isinstance(op, ops.For) else op]
        )
        program = replace(program, body=body)
    return verify(program)


class _Piece(NamedTuple):
    """The kernel's body, for one block of its own grid."""

    number: Value
    exists: Value
    body: ops.Region
    # What a `return` leaves.
    end: ops.JumpTarget
    accumulators: Sequence[Value]

    def run(self, b: Emitter, last_ops: ops.Region) -> None:
        b.emit(ops.EnterPiece, self.number)
        b.emit(ops.Block, self.end, last_ops)


class _SecondPiece(Copier):
    """Its main loop uses the first piece's index, and those of its tiles that are the same along an axis."""

    def __init__(self, main: MainLoop, axis: int) -> None:
        super().__init__(IRBuilder(main.program.span, "tile", main.program.index_dtype))
        self.loop = main.loop
        self.shared = {load.op for load in main.loads if axis not in load.axes and load.op in main.loop.body}

    def visit(self, op: ops.Op) -> None:
        if op is self.loop:
            self.keep(with_regions(op, self.rewritten))
        elif op not in self.shared:
            super().visit(op)


def _fused_loop(pieces: list[_Piece], position: int) -> ops.For:
    loops = [loop for piece in pieces if isinstance(loop := piece.body[position], ops.For)]
    if len(loops) == 1:
        return loops[0]
    pairs = zip(pieces, loops, strict=True)
    body = [op for piece, loop in pairs for op in (ops.EnterPiece(piece.number, span=loop.span), *loop.body)]
    return replace(loops[0], body=body)


class _Scheduler:
    def __init__(self, main: MainLoop, variant: Variant) -> None:
        self.main, self.variant, self.program = main, variant, main.program
        self.b = Emitter(self.program.span, "tile", self.program.index_dtype)
        self.numbers = LaunchNumbers()
        self.workspace: tuple[View, ...] = ()
        self.rank: Value | None = None

    def scheduled(self) -> Program:
        b = self.b
        if self.variant.is_persistent:
            first, blocks = b.special("blockIdx.x", i32), self.numbers["blocks"]
            later, _ = self.numbers.divide(
                self.b, b.apply("sub", b.apply("sub", self.numbers["slots"], 1), first), "blocks"
            )
            with counting(b, tile_indices.PIECE_NUMBER, b.apply("add", later, 1)) as done:
                self.run_item(b.named("slot", b.apply("add", first, b.apply("mul", done, blocks))))
        else:
            self.run_item(b.special("blockIdx.x", i32))
        remove_dead_code(b.region)
        used = {self.numbers["blocks"], *(value for op in walk(b.region) for value in operands(op))}
        numbers = {name: value for name, value in self.numbers.items() if value in used}
        scheduler = TileScheduler(numbers, self.variant.cluster, self.rank, self.workspace)
        return replace(self.program, body=b.region, scheduler=scheduler, resident=self.variant.resident)

    def run_item(self, slot: Value) -> None:
        b, variant, unit = self.b, self.variant, slot
        if variant.cluster > 1:
            # The grid is a multiple of the cluster, so all of a cluster's blocks take the same items.
            unit = b.apply("shr", slot, log2(variant.cluster))
            self.rank = b.named("rank", b.apply("and", slot, variant.cluster - 1))
        if variant.splits:
            beyond = b.apply("sub", unit, self.numbers["whole_units"])
            is_split = b.named("is_split", b.apply("ge", beyond, 0))
            later_parts, split_unit = self.numbers.divide(self.b, b.apply("max", beyond, 0), "split_units")
            part = b.select(
                is_split, b.apply("sub", b.apply("sub", self.numbers["parts"], 1), later_parts), 0
            )
            unit = b.select(is_split, b.apply("add", self.numbers["whole_units"], split_unit), unit)
        pieces = self.pieces(unit)
        if not variant.splits and variant.cluster == variant.fused == 1:
            pieces[0].run(b, pieces[0].body)
            return
        position = self.program.body.index(self.main.loop)
        for piece in pieces:
            b.emit(ops.EnterPiece, piece.number)
            b.region += piece.body[:position]
        loop, has_sum = _fused_loop(pieces, position), TRUE
        if variant.splits:
            totals = [total for piece in pieces for total in piece.accumulators]
            has_sum = self.run_part(loop, totals, is_split, b.named("part", part), self.piece_of(split_unit))
        else:
            b.keep(loop)
        for piece in pieces:
            with when(b, b.named("finishes_piece", b.both(piece.exists, has_sum))):
                piece.run(b, piece.body[position + 1 :])

    def piece_of(self, unit: Value) -> Value:
        """The number of this block's piece, if each unit before this one has one for each rank."""
        b = self.b
        return (
            unit
            if self.rank is None
            else b.apply("add", b.apply("mul", unit, self.variant.cluster), self.rank)
        )

    def pieces(self, unit: Value) -> list[_Piece]:
        """This block's pieces of a unit. One that lies outside the grid loads what its neighbour does."""
        b, order, fused = self.b, self.variant.order, self.variant.fused
        assert order is not None
        counts = [self.numbers[f"pieces_{letter}"] for letter in "xyz"]
        rows, columns, _ = (counts[axis] for axis in order)
        layer, in_layer = self.numbers.divide(self.b, unit, "layer_units")
        band, in_band = self.numbers.divide(self.b, in_layer, "band_units")
        is_full = b.apply("lt", band, self.numbers["full_bands"])
        either = zip(
            self.numbers.divide(self.b, in_band, "band_rows"),
            self.numbers.divide(self.b, in_band, "last_band_rows"),
            strict=True,
        )
        across, down = (b.select(is_full, *pair) for pair in either)
        if self.variant.is_reversed:
            across = b.apply("sub", b.apply("sub", columns, 1), across)

        def within(index: Value, count: Value, may_be_outside: bool) -> tuple[Value, Value]:
            if not may_be_outside:
                return index, TRUE
            return b.apply("min", index, b.apply("sub", count, 1)), b.apply("lt", index, count)

        row = self.piece_of(b.apply("add", b.apply("mul", band, self.numbers["band_rows"]), down))
        (row, has_row), found = within(row, rows, self.rank is not None), []
        for place in range(fused):
            column = b.apply("add", b.apply("mul", across, fused), place) if fused > 1 else across
            column, has_column = within(column, columns, place > 0)
            along = dict(zip(order, (row, column, layer), strict=True))
            x, y, z = at = [b.named(f"bid_{axis}", along[axis]) for axis in range(3)]
            number = b.apply(
                "add", b.apply("mul", b.apply("add", b.apply("mul", z, counts[1]), y), counts[0]), x
            )
            body, totals = (
                self.second_body(order[1]) if place else (self.program.body, self.main.accumulators)
            )
            done = ops.JumpTarget()
            found.append(
                _Piece(
                    number, b.both(has_row, has_column), as_one_piece(body, at, counts, done), done, totals
                )
            )
        return found

    def second_body(self, axis: int) -> tuple[ops.Region, Sequence[Value]]:
        """A copy of the kernel and of its accumulators, for the neighbouring piece along an axis."""
        copier = _SecondPiece(self.main, axis)
        body = copier.rewritten(self.program.body)
        return body, [copier.values[total] for total in self.main.accumulators]

    def run_part(
        self, loop: ops.For, totals: list[Value], is_split: Value, part: Value, piece: Value
    ) -> Value:
        """Runs this block's steps of the main loop. Returns whether it then holds the whole sums."""
        b, parts, words = self.b, self.numbers["parts"], [_words_of(total) for total in totals]
        arrivals, sums = self.workspace = (
            self.global_words("arrivals", "split_pieces"),
            self.global_words("partial_sums", "partial_words"),
        )
        count = Access(arrivals, (piece,), checked=False)

        def clear() -> None:
            for total in totals:
                b.emit(ops.Assign, total, constant(0, total.dtype, total.shape))

        def stored(number: Value | int) -> Iterator[tuple[Value, Access]]:
            first = b.times(b.plus(b.times(piece, parts), number), sum(words))
            for total, offset in zip(totals, accumulate(words, initial=0), strict=False):
                yield total, Access(sums, (b.plus(first, offset),), checked=False)

        with b.at(loop.span):
            with when(b, b.apply("gt", part, 0)):
                clear()
            b.keep(self.part_of_loop(self.without_bookkeeping(loop), is_split, part))
            has_sum = b.variable("has_sum", b.apply("not", is_split))
            with when(b, is_split):
                with when(b, b.apply("eq", part, 0)):
                    b.emit(ops.Assign, has_sum, b.make(ops.FindOtherParts, Type(boolean), count, parts))
                holds_its_own = b.named("holds_its_own", b.read(has_sum))
                with when(b, b.apply("not", holds_its_own)):
                    for total, start in stored(part):
                        b.emit(ops.StorePart, start, b.read(total))
                    b.emit(ops.Assign, has_sum, b.make(ops.CountPart, Type(boolean), count, parts))
                    clear()
                with when(b, b.read(has_sum)):
                    first = b.cast(holds_its_own, i32)
                    for total, start in stored(first):
                        left = b.apply("sub", parts, first)
                        b.emit(
                            ops.Assign,
                            total,
                            b.make(ops.SumParts, total.type, b.read(total), start, left, sum(words)),
                        )
            return b.read(has_sum)

    def without_bookkeeping(self, loop: ops.For) -> ops.For:
        """Any part may finish the piece, so each first works out those scalars for all the steps."""
        if not (apart := bookkeeping(loop)):
            return loop
        self.b.region += Copier(self.b).rewritten([replace(loop, body=apart)])
        return replace(
            loop, body=[op for op in loop.body if not (op in apart and isinstance(op, ops.Assign))]
        )

    def part_of_loop(self, loop: ops.For, is_split: Value, part: Value) -> ops.For:
        """Part 0 takes some extra steps. The rest are shared out, with any left over for the first parts."""
        b = self.b
        steps = b.cast(trip_count(b, loop), i32)
        extra = b.apply("min", self.numbers["extra_steps"], steps)
        each, left_over = self.numbers.divide(self.b, b.apply("sub", steps, extra), "parts")

        def start_of(number: Value) -> Value:
            skipped = b.apply("add", b.apply("mul", number, each), b.apply("min", number, left_over))
            skipped = b.cast(b.apply("add", skipped, extra), loop.index.dtype)
            return b.apply("add", loop.start, b.apply("mul", skipped, loop.step))

        following = b.apply("add", part, 1)
        ends_early = b.both(is_split, b.apply("lt", following, self.numbers["parts"]))
        start = b.select(b.apply("gt", part, 0), start_of(part), loop.start)
        stop = b.select(ends_early, start_of(following), loop.stop)
        return replace(loop, start=b.named("first_step", start), stop=b.named("end_step", stop))

    def global_words(self, name: str, length: str) -> View:
        buffer = Buffer(name, "global", u32, role="Mut", alignment=VECTOR_BYTES, is_workspace=True)
        return View(
            name, arrays.address_of(buffer), self.b.index(0), (self.numbers[length],), (self.b.index(1),)
        )
