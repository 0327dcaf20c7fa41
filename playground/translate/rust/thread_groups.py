"""Writes out the reductions and scans for which cuda-oxide has no one call."""

from __future__ import annotations

import math
from functools import partial, reduce

from playground.analysis.uniformity import Uniformities, Uniformity
from playground.frontend.core import allocation, indexing
from playground.ir import arrays, ops
from playground.ir.control import counting, when
from playground.ir.targets import BLOCK_THREADS
from playground.ir.types import ALL_LANES, WARP_SIZE, DType, f32, f64, i32, u32
from playground.ir.values import Value, View
from playground.ir.walk import walk

from ..decompile.nodes import FramedSpan
from ..decompile.recording import RecordedKernel
from ..decompile.rewriting import TranslationPass

_VOTES = {"count": "add", "and": "min", "or": "max"}
_REORDERED = "Reductions and scans add floats in another order."
_THROUGH_MEMORY = (
    "cuda-oxide's reductions and scans need whole warps of which no thread has returned, so slow ones "
    "through shared memory stand in."
)
_WHOLE_GRID = "cuda-oxide's grid::sync() may hang if a thread has returned or passes it by."


class BlockRewriter(TranslationPass):
    def _axes(self) -> str:
        block = self.recording.subject.block
        return "".join(axis for at, axis in enumerate("xyz") if at == 0 or block is None or block[at] > 1)

    def thread(self) -> Value:
        b, flat = self.b, self.b.index(0)
        for axis in reversed(self._axes()):
            flat = b.plus(b.times(flat, b.special(f"blockDim.{axis}")), b.special(f"threadIdx.{axis}"))
        return flat

    def threads(self) -> Value:
        return reduce(self.b.times, (self.b.special(f"blockDim.{axis}") for axis in self._axes()))


def _may_lack_threads(recording: RecordedKernel) -> bool:
    """Whether some threads of a block may have returned while others reduce or scan."""
    uniformities, body = Uniformities(recording.program), recording.program.body
    has_lost_threads = False
    for statement in body:
        inside = list(walk([statement]))
        exits = (op for op in inside if isinstance(op, ops.Return))
        has_lost_threads |= any(uniformities.control(op) > Uniformity.BLOCK for op in exits)
        if has_lost_threads and any(isinstance(op, ops.Collective | ops.BarrierVote) for op in inside):
            return True
    return False


class Groups(BlockRewriter):
    def __init__(self, recording: RecordedKernel) -> None:
        super().__init__(recording)
        block = recording.subject.block
        self._most_threads = math.prod(block) if block else BLOCK_THREADS
        self._is_whole = (
            bool(block) and self._most_threads % WARP_SIZE == 0 and not _may_lack_threads(recording)
        )
        # For each way of combining, an element for each thread, which is neutral between uses.
        self._shares: dict[tuple[DType, str, object], View] = {}
        self._opening: ops.Region = []

    def run(self, body: ops.Region) -> ops.Region:
        body = super().run(body)
        return self._opening + body

    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.BarrierVote(result, mode, predicate):
                vote, identity = b.cast(predicate, i32), b.cast(mode == "and", i32)
                return self._collective(
                    ops.Collective(result, "block", "reduce", _VOTES[mode], vote, identity, span=op.span)
                )
            case ops.Collective():
                return self._collective(op)
            case ops.GridBarrier():
                self.note(_WHOLE_GRID)
        return self.keep(op)

    def _collective(self, op: ops.Collective) -> Value | None:
        dtype = op.result.dtype
        if dtype.is_float and op.combine in ("add", "mul"):
            self.note(_REORDERED)
        if self.recording.subject.block and (op.group == "block" or not self._is_whole):
            self.note(f"It is written for blocks of {self._most_threads} threads.")
        verb = "reduce" if op.mode == "reduce" else f"{op.mode}_scan"
        name = f"{op.group}_{verb}_{op.combine}"
        purpose = f"Combines a value over the {op.group}, in the order of the threads."
        if not self._is_whole:
            self.note(_THROUGH_MEMORY)
            shares = self._shares_for(op)
            return self.as_function(
                name, purpose, partial(self._through_memory, op), value=op.value, shares=shares
            )
        has_type = dtype in (i32, u32, f32) or (op.group, op.mode, dtype) == ("warp", "reduce", f64)
        if has_type and op.combine != "mul" and op.mode != "exclusive":
            return self.keep(op)
        build = self._over_warp if op.group == "warp" else self._over_block
        return self.as_function(name, purpose, partial(build, op), value=op.value)

    # With any threads

    def _shares_for(self, op: ops.Collective) -> View:
        b, key = self.b, (op.result.dtype, op.combine, op.identity.constant)
        if key not in self._shares:
            name = f"shares_{len(self._shares) + 1}" if self._shares else "shares"
            shares = self._shares[key] = allocation.declare(b, name, "shared", key[0], (self._most_threads,))
            with (
                b.inside(self._opening),
                b.at(FramedSpan.of(self.recording.program.span, self.recording.kernel)),
            ):
                arrays.store(b, indexing.element(b, shares, [self.thread()], write=True), op.identity)
                b.emit(ops.Barrier)
        return self._shares[key]

    def _through_memory(self, op: ops.Collective, value: Value, shares: View) -> Value:
        b, calc, own = self.b, self.calc, self.named("own", self.thread())

        def offer(share: Value) -> None:
            arrays.store(b, indexing.element(b, shares, [own], write=True), share)
            sync()

        def sync() -> None:
            if op.group == "block":
                b.emit(ops.Barrier)
            else:
                b.emit(ops.WarpBarrier, b.cast(ALL_LANES, u32))

        first, end = b.index(0), self.threads()
        if op.group == "warp":
            first = self.named("first", b.times(calc("floor_div", own, WARP_SIZE), WARP_SIZE))
            end = calc("min", b.plus(first, WARP_SIZE), end)
        end = end if op.mode == "reduce" else b.plus(own, int(op.mode == "inclusive"))
        offer(value)
        total, other = self.variable("total", op.identity), Value(own.type, "other")
        with b.inside([]) as body:
            share = arrays.load(b, indexing.element(b, shares, [other], write=False))
            b.emit(ops.Assign, total, calc(op.combine, self.read(total), share))
        b.emit(ops.For, ops.JumpTarget(), other, first, end, b.index(1), body)
        sync()
        offer(op.identity)
        return self.read(total)

    # With whole warps

    def _scanned(self, op: ops.Collective, value: Value) -> Value:
        b, total = self.b, self.variable("total", value)
        with counting(b, "step", b.index(5)) as step:
            distance = self.named("distance", self.calc("shl", 1, step))
            earlier = self.named("earlier", self.from_lane("up", self.read(total), distance))
            with when(b, self.calc("ge", b.special("lane", i32), distance)):
                b.emit(ops.Assign, total, self.calc(op.combine, earlier, self.read(total)))
        return self.read(total)

    def _before(self, op: ops.Collective, scanned: Value) -> Value:
        earlier = self.named("earlier", self.from_lane("up", scanned, 1))
        return self.b.select(self.calc("eq", self.b.special("lane", i32), 0), op.identity, earlier)

    def _over_warp(self, op: ops.Collective, value: Value) -> Value:
        scanned = self._scanned(op, value)
        if op.mode == "reduce":
            return self.from_lane("index", scanned, WARP_SIZE - 1)
        return self._before(op, scanned) if op.mode == "exclusive" else scanned

    def _over_block(self, op: ops.Collective, value: Value) -> Value:
        b, scanned, warps = self.b, self._scanned(op, value), self._most_threads // WARP_SIZE
        totals = allocation.declare(b, "warp_totals", "shared", value.dtype, (warps,))
        warp = self.named("own_warp", self.calc("floor_div", self.thread(), WARP_SIZE))
        with when(b, self.calc("eq", b.special("lane", i32), WARP_SIZE - 1)):
            arrays.store(b, indexing.element(b, totals, [warp], write=True), scanned)
        b.emit(ops.Barrier)
        others = self.variable("others", op.identity)
        with counting(b, "other_warp", b.index(warps) if op.mode == "reduce" else warp) as other:
            total = arrays.load(b, indexing.element(b, totals, [other], write=False))
            b.emit(ops.Assign, others, self.calc(op.combine, self.read(others), total))
        b.emit(ops.Barrier)
        if op.mode == "reduce":
            return self.read(others)
        return self.calc(
            op.combine, self.read(others), self._before(op, scanned) if op.mode == "exclusive" else scanned
        )
