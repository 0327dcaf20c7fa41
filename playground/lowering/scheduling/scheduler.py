"""Wraps a tile kernel's body in a schedule. With all of its choices, the result is

    for slot in range(blockIdx.x, slots, gridDim.x):
        item, rank = divmod(slot, cluster)
        unit, part, parts = ...
        bid = the coordinates of the unit's piece with this rank
        the kernel, up to the end of its main loop, which runs only this part's steps
        if parts > 1:
            store the accumulators, and count this part's arrival
            if it was the last to arrive: accumulators = the sum of all the parts, in their order
        if it has the whole sum, and its piece exists:
            the rest of the kernel

No block waits for another part, so the blocks may run in any order, and the sum is the same in all of them.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import accumulate

from playground.analysis.addresses import VECTOR_BYTES
from playground.analysis.slices import remove_dead_code
from playground.ir import arrays, ops, tile_indices
from playground.ir.control import counting, trip_count, when
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.scheduler import TileScheduler
from playground.ir.types import Buffer, Type, boolean, i32, next_power_of_two, u32
from playground.ir.values import TRUE, Access, Value, View, constant
from playground.ir.verify import verify
from playground.ir.walk import operands, walk

from ..emitter import Emitter
from ..mapping import as_one_piece
from .schedule import Variant
from .survey import MainLoop


def accumulator_words(main: MainLoop) -> list[int]:
    """The room that each of a piece's accumulators takes in the workspace."""
    return [math.prod(map(next_power_of_two, total.shape)) for total in main.accumulators]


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


class _Scheduler:
    def __init__(self, main: MainLoop, variant: Variant) -> None:
        self.main, self.variant, self.program = main, variant, main.program
        self.b = Emitter(self.program.span, "tile", self.program.index_dtype)
        self.numbers: dict[str, Value] = {}
        self.workspace: tuple[View, ...] = ()
        self.rank: Value | None = None

    def scheduled(self) -> Program:
        b = self.b
        if self.variant.is_persistent:
            first, blocks = b.special("blockIdx.x", i32), self.number("blocks")
            later, _ = self.divide(b.apply("sub", b.apply("sub", self.number("slots"), 1), first), "blocks")
            with counting(b, tile_indices.PIECE_NUMBER, b.apply("add", later, 1)) as done:
                self.run_item(b.named("slot", b.apply("add", first, b.apply("mul", done, blocks))))
        else:
            self.run_item(b.special("blockIdx.x", i32))
        remove_dead_code(b.region)
        used = {self.number("blocks"), *(value for op in walk(b.region) for value in operands(op))}
        numbers = {name: value for name, value in self.numbers.items() if value in used}
        scheduler = TileScheduler(numbers, self.variant.cluster, self.rank, self.workspace)
        return replace(self.program, body=b.region, scheduler=scheduler, resident=self.variant.resident)

    def number(self, name: str) -> Value:
        """One of `Schedule.numbers`."""
        dtype = u32 if name.endswith("multiplier") else i32
        return self.numbers.setdefault(name, Value(Type(dtype), name))

    def divide(self, dividend: Value, name: str) -> tuple[Value, Value]:
        """By a number for which the host gives a reciprocal, since a division takes ten times as long."""
        b = self.b
        high = b.apply("mulhi", b.apply("shl", b.cast(dividend, u32), 1), self.number(f"{name}_multiplier"))
        quotient = b.cast(
            b.apply("shr", high, b.apply("and", b.cast(self.number(f"{name}_shift"), u32), 31)), i32
        )
        return quotient, b.apply("sub", dividend, b.apply("mul", quotient, self.number(name)))

    def run_item(self, slot: Value) -> None:
        b, cluster, body = self.b, self.variant.cluster, self.program.body
        unit = slot
        if cluster > 1:
            # The grid is a multiple of the cluster, so all of a cluster's blocks take the same items.
            unit = b.apply("shr", slot, cluster.bit_length() - 1)
            self.rank = b.named("rank", b.apply("and", slot, cluster - 1))
        if self.variant.splits:
            beyond = b.apply("sub", unit, self.number("whole_units"))
            is_split = b.named("is_split", b.apply("ge", beyond, 0))
            part, split_unit = self.divide(b.apply("max", beyond, 0), "split_units")
            unit = b.select(is_split, b.apply("add", self.number("whole_units"), split_unit), unit)
        counts = [self.number(f"pieces_{letter}") for letter in "xyz"]
        at, finishes = self.coordinates(unit, counts)
        in_plane = b.apply("add", b.apply("mul", at[2], counts[1]), at[1])
        b.emit(ops.EnterPiece, b.apply("add", b.apply("mul", in_plane, counts[0]), at[0]))
        if self.variant.splits or cluster > 1:
            position = body.index(self.main.loop)
            with b.inside(body[:position]) as divided:
                if self.variant.splits:
                    has_sum = self.run_part(is_split, b.named("part", part), self.piece_of(split_unit))
                    finishes = b.both(finishes, has_sum)
                else:
                    b.keep(self.main.loop)
                with when(b, b.named("finishes_piece", finishes)):
                    b.region += body[position + 1 :]
            body = divided
        as_one_piece(b, body, at, counts)

    def piece_of(self, unit: Value) -> Value:
        """The number of this block's piece, if each unit before this one has one for each rank."""
        b = self.b
        return (
            unit
            if self.rank is None
            else b.apply("add", b.apply("mul", unit, self.variant.cluster), self.rank)
        )

    def coordinates(self, unit: Value, counts: list[Value]) -> tuple[list[Value], Value]:
        """The piece's index along each axis of the kernel's grid, and whether there is such a piece.

        A block for which there is none still loads its share of its cluster's tiles, as the last row does.
        """
        b, order = self.b, self.variant.order
        assert order is not None
        layer, in_layer = self.divide(unit, "layer_units")
        band, in_band = self.divide(in_layer, "band_units")
        is_full = b.apply("lt", band, self.number("full_bands"))
        either = zip(self.divide(in_band, "band_rows"), self.divide(in_band, "last_band_rows"), strict=True)
        column, down = (b.select(is_full, *pair) for pair in either)
        row = self.piece_of(b.apply("add", b.apply("mul", band, self.number("band_rows")), down))
        exists = TRUE
        if self.rank is not None:
            exists = b.apply("lt", row, counts[order[0]])
            row = b.apply("min", row, b.apply("sub", counts[order[0]], 1))
        if self.variant.is_reversed:
            column = b.apply("sub", b.apply("sub", counts[order[1]], 1), column)
        found = dict(zip(order, (row, column, layer), strict=True))
        return [b.named(f"bid_{axis}", found[axis]) for axis in range(3)], exists

    def run_part(self, is_split: Value, part: Value, piece: Value) -> Value:
        """Runs this block's steps of the main loop. Returns whether it then holds the piece's whole sum."""
        b, loop, totals = self.b, self.main.loop, self.main.accumulators
        with b.at(loop.span):
            with when(b, b.apply("gt", part, 0)):
                for total in totals:
                    b.emit(ops.Assign, total, constant(0, total.dtype, total.shape))
            b.keep(self.part_of_loop(is_split, part))

            parts, words = self.number("parts"), accumulator_words(self.main)
            arrivals, sums = self.workspace = (
                self.global_words("arrivals", "split_pieces"),
                self.global_words("partial_sums", "partial_words"),
            )
            has_sum = b.variable("has_sum", TRUE)
            with when(b, is_split):
                first = b.times(b.times(piece, parts), sum(words))
                starts = [b.plus(first, offset) for offset in accumulate(words[:-1], initial=0)]
                for total, start in zip(totals, starts, strict=True):
                    own = b.plus(start, b.times(part, sum(words)))
                    b.emit(ops.StorePart, Access(sums, (own,), checked=False), b.read(total))
                is_last = b.make(
                    ops.CountPart, Type(boolean), Access(arrivals, (piece,), checked=False), parts
                )
                b.emit(ops.Assign, has_sum, is_last)
                with when(b, is_last):
                    for total, start in zip(totals, starts, strict=True):
                        stored = Access(sums, (start,), checked=False)
                        b.emit(ops.Assign, total, b.make(ops.SumParts, total.type, stored, parts, sum(words)))
            return b.read(has_sum)

    def part_of_loop(self, is_split: Value, part: Value) -> ops.For:
        """The steps are shared out evenly, and the first parts take those that are left over."""
        b, loop = self.b, self.main.loop
        each, left_over = self.divide(b.cast(trip_count(b, loop), i32), "parts")

        def start_of(number: Value) -> Value:
            skipped = b.apply("add", b.apply("mul", number, each), b.apply("min", number, left_over))
            return b.apply("add", loop.start, b.apply("mul", b.cast(skipped, loop.index.dtype), loop.step))

        following = b.apply("add", part, 1)
        ends_early = b.both(is_split, b.apply("lt", following, self.number("parts")))
        start, stop = start_of(part), b.select(ends_early, start_of(following), loop.stop)
        return replace(loop, start=b.named("first_step", start), stop=b.named("end_step", stop))

    def global_words(self, name: str, length: str) -> View:
        buffer = Buffer(name, "global", u32, role="Mut", alignment=VECTOR_BYTES, is_workspace=True)
        return View(
            name, arrays.address_of(buffer), self.b.index(0), (self.number(length),), (self.b.index(1),)
        )
