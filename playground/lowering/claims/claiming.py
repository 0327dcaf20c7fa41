"""Puts a claim after each access in doubt, and keeps the clocks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from playground.ir import arrays, ops
from playground.ir.conflicts import WRITE, AccessKind, conflict, kind_of
from playground.ir.control import when
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.shadow import Shadow, ShadowPart
from playground.ir.types import Buffer, Dim3, Type, storage_of, u32, u64
from playground.ir.values import Access, Field, Value, View
from playground.ir.verify import verify
from playground.ir.walk import place_of, view_of

from ..emitter import Emitter
from .cells import Cells, cells_of, part_for
from .keys import Keys, may_store_twice


@dataclass(frozen=True)
class _Watched:
    part: ShadowPart
    # For each kind of access, the positions of its words within a cell's. The second is for inverted keys.
    words: dict[AccessKind, range]


def with_claims(program: Program, doubted: Collection[ops.Op], block: Dim3, wide_keys: bool) -> Program:
    return verify(_Claimer(program, doubted, block, wide_keys).claimed())


def _watched(program: Program, block: Dim3, accesses: list[ops.Op]) -> Iterator[_Watched]:
    by_storage: dict[Buffer | None, list[tuple[Buffer, ops.Op]]] = defaultdict(list)
    for op in accesses:
        for buffer in view.buffers if (view := view_of(op)) else ():
            by_storage[storage_of(buffer)].append((buffer, op))
    for uses in by_storage.values():
        kinds = dict.fromkeys(kind_of(program, op, buffer) for buffer, op in uses)
        words, count = {}, 0
        for kind in kinds:
            if any(conflict(kind, other) for other in kinds):
                words[kind] = range(count, count := count + (1 if kind == WRITE else 2))
        if words:
            yield _Watched(
                part_for(program, block, [use[0] for use in uses], [use[1] for use in uses], count), words
            )


class _Claimer:
    def __init__(self, program: Program, doubted: Collection[ops.Op], block: Dim3, wide_keys: bool) -> None:
        self._program = program
        b = self._b = Emitter(program.span, program.stage, program.index_dtype)
        self._sites = {op: site for site, op in enumerate(op for op in program.all_ops if op in doubted)}
        self._watched = list(_watched(program, block, list(self._sites)))
        word = u64 if wide_keys else u32
        self._keys = Keys(b, program, self._sites, block, word)
        address = arrays.address_of(Buffer("shadow", "global", word, "Mut"))
        length = Value(Type(program.index_dtype), "shadow_words")
        self._words = View("shadow", address, b.index(0), (length,), (b.index(1),))

    def claimed(self) -> Program:
        parts, keys = tuple(each.part for each in self._watched), self._keys
        shadow = Shadow(self._words, parts, tuple(self._sites), keys.fields, keys.first_key)
        return replace(
            self._program, body=[*self._b.region, *rewrite(self._program.body, self._rule)], shadow=shadow
        )

    def _rule(self, op: ops.Op) -> ops.Region:
        b = self._b
        with b.inside([op]) as region, b.at(op.span):
            if clock := self._keys.ticking.get(op):
                self._keys.tick(clock)
            if op in self._sites and (place := place_of(op)):
                storages = set(map(storage_of, place.view.buffers))
                for watched in self._watched:
                    part = watched.part
                    if (
                        storage_of(part.buffer) in storages
                        and kind_of(self._program, op, part.buffer) in watched.words
                    ):
                        for cells in cells_of(b, self._program, part, place):
                            self._claim(op, watched, cells)
        return region

    def _claim(self, op: ops.Op, watched: _Watched, cells: Cells) -> None:
        b, keys, part = self._b, self._keys, watched.part
        kind, key = kind_of(self._program, op, part.buffer), keys.own(self._sites[op])
        first = b.plus(part.start, b.times(cells.numbers, part.words_per_cell))
        scope: ops.Scope = "device"
        if part.buffer.space == "shared":
            first, scope = b.plus(first, b.times(keys.block, part.block_words)), "block"

        def word_at(position: int) -> Access:
            _, (index, mask) = b.broadcast_together([b.plus(first, position), cells.mask])
            index = b.broadcast(index, mask.shape or index.shape)
            return Access(self._words, (index,), mask, checked=False)

        found = []
        for is_inverted, position in zip((False, True), watched.words[kind], strict=False):
            before = arrays.atomic(
                b, "max", word_at(position), [keys.as_word(key, is_inverted)], scope, "relaxed"
            )
            found.append((kind, before, is_inverted))
        # A tile kernel has no fence of its own, but gets one before an atomic of this order.
        order: ops.Order = "seq_cst" if b.stage == "tile" else "relaxed"
        if b.stage == "thread" and any(other != kind and conflict(kind, other) for other in watched.words):
            with when(b, b.value(True) if cells.mask.shape else cells.mask):
                b.emit(ops.Fence, scope)
        for other, positions in watched.words.items():
            for is_inverted, position in zip((False, True), positions, strict=False):
                if other != kind and conflict(kind, other):
                    found.append(
                        (other, arrays.atomic(b, "load", word_at(position), [], scope, order), is_inverted)
                    )
                    order = "relaxed"
        for other, word, is_inverted in found:
            if conflict(kind, other):
                is_claimed, theirs = keys.in_word(word, is_inverted)
                racing = keys.race(key, theirs, conflict(kind, other, same_block=True))
                if other == kind and may_store_twice(self._program, op):
                    racing = b.either(racing, b.apply("eq", key, theirs))
                # An atomic that its mask skips gives zero, which is below every first key.
                self._report(op, b.both(is_claimed, racing), (theirs, key, *cells.indices))

    def _report(self, op: ops.Op, racing: Value, details: tuple[Value, ...]) -> None:
        b, view = self._b, view_of(op)
        assert view is not None
        is_whole = view.rank == len(view.buffers) == 1 and view.offset.constant == 0
        message = tuple(Field(b.broadcast(each, racing.shape) if each.shape else each) for each in details)
        b.emit(
            ops.Check, b.apply("not", racing), "race", message, array=view.buffers[0] if is_whole else None
        )
