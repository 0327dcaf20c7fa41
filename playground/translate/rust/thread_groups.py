"""Writes out what threads do together, where cuda-oxide has no one call for it."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

from playground.ir import arrays, ops
from playground.ir.pipelines import counting, when
from playground.ir.targets import STATIC_SHARED_BYTES
from playground.ir.types import WARP_SIZE, Ring, Type, f32, f64, i32, u32
from playground.ir.values import NO_TICKET, TRUE, Value, Variable, View
from playground.ir.walk import walk

from ..decompile.nodes import Frame
from ..decompile.recording import Recording
from ..decompile.rewriting import Rewriter
from .thread_rules import DIALECT

_VOTES = {"count": "add", "and": "min", "or": "max"}
_WHOLE_GROUP = "Reductions and scans need every thread of the warp or block, and add floats in another order."
_SYNCHRONOUS = (
    "A pipeline's copies are made at once, between barriers: the results are the same, the speed is not."
)


class Groups(Rewriter):
    def __init__(self, recording: Recording) -> None:
        super().__init__(recording)
        # How many copies each pipeline has started, and how many it has waited for.
        self.counts: dict[Ring, tuple[Variable, Variable]] = {}

    def run(self, body: ops.Region) -> ops.Region:
        for op in walk(body):
            if isinstance(op, ops.FragmentOp):
                hint = "Write the product as a %%tile kernel, with mma()."
                with self.b.at(op.span):
                    raise self.refusal(DIALECT, "fragments, only single mma instructions", hint)
        rings = dict.fromkeys(
            op.pipeline for op in self.recording.program.all_ops if isinstance(op, ops.PipelineOp)
        )
        self.b.frame = self.recording.kernel
        with self.b.inside([]) as opening:
            for ring in rings:
                started, waited = (
                    self.variable(f"{ring}_{what}", self.b.index(0)) for what in ("started", "waited")
                )
                self.counts[ring] = started, waited
        return super().run(opening + body)

    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.BarrierVote(result, mode, predicate):
                identity = b.cast(mode == "and", i32)
                vote = b.cast(predicate, i32)
                return self._collective(
                    ops.Collective(result, "block", "reduce", _VOTES[mode], vote, identity, span=op.span)
                )
            case ops.Collective():
                return self._collective(op)
            case ops.PipelineOp():
                return self._step(op)
            case ops.PipelineRead():
                return None
            case ops.Load(access=access) if access.view.buffers[0].ring is not None:
                view = access.view
                start = b.times(b.cast(view.ticket, i32), view.buffers[0].stage_elements)
                view = replace(view, offset=b.plus(start, view.offset), ticket=NO_TICKET)
                return self.keep(replace(op, access=replace(access, view=view)))
        return self.keep(op)

    # Reductions and scans

    def _collective(self, op: ops.Collective) -> Value | None:
        dtype, threads = op.result.dtype, math.prod(self.recording.subject.block or (1,))
        if threads % WARP_SIZE:
            raise self.refusal(
                DIALECT,
                f"{op.group} {'reduction' if op.mode == 'reduce' else 'scan'} over part of a warp",
                "Give the geometry, as in translate(k[grid, block], ...), with a multiple of 32 threads.",
            )
        self.recording.notes[_WHOLE_GROUP] = None
        if op.group == "block":
            self.recording.notes[f"It is written for blocks of {threads} threads."] = None
        has_type = dtype in (i32, u32, f32) or (op.group, op.mode, dtype) == ("warp", "reduce", f64)
        if has_type and op.combine != "mul" and op.mode != "exclusive":
            return self.keep(op)
        build = (
            self._over_warp if op.group == "warp" else partial(self._over_block, warps=threads // WARP_SIZE)
        )
        verb = "reduce" if op.mode == "reduce" else f"{op.mode}_scan"
        purpose = f"Combines a value over the {op.group}, in the order of the threads."
        return self.as_function(
            f"{op.group}_{verb}_{op.combine}", purpose, partial(build, op), value=op.value
        )

    def _from_lane(self, mode: str, value: Value, lane: Value | int) -> Value:
        b = self.b
        return b.make(
            ops.Shuffle, Type(value.dtype), mode, b.cast(u32.highest, u32), value, b.cast(lane, i32)
        )

    def _scanned(self, op: ops.Collective, value: Value) -> Value:
        b, total = self.b, self.variable("total", value)
        with counting(b, "step", b.index(5)) as step:
            distance = self.named("distance", self.calc("shl", 1, step))
            earlier = self.named("earlier", self._from_lane("up", self.read(total), distance))
            with when(b, self.calc("ge", b.special("lane", i32), distance)):
                b.emit(ops.Assign, total, self.calc(op.combine, earlier, self.read(total)))
        return self.read(total)

    def _before(self, op: ops.Collective, scanned: Value) -> Value:
        earlier = self.named("earlier", self._from_lane("up", scanned, 1))
        return self.b.select(self.calc("eq", self.b.special("lane", i32), 0), op.identity, earlier)

    def _over_warp(self, op: ops.Collective, value: Value) -> Value:
        scanned = self._scanned(op, value)
        if op.mode == "reduce":
            return self._from_lane("index", scanned, WARP_SIZE - 1)
        return self._before(op, scanned) if op.mode == "exclusive" else scanned

    def _over_block(self, op: ops.Collective, value: Value, warps: int) -> Value:
        b, scanned = self.b, self._scanned(op, value)
        totals = arrays.declare(b, "warp_totals", "shared", value.dtype, (warps,))
        warp = self.named("own_warp", self.calc("floor_div", self._thread(), WARP_SIZE))
        with when(b, self.calc("eq", b.special("lane", i32), WARP_SIZE - 1)):
            arrays.store(b, arrays.element(b, totals, [warp], write=True), scanned)
        b.emit(ops.Barrier)
        others = self.variable("others", op.identity)
        with counting(b, "other_warp", b.index(warps) if op.mode == "reduce" else warp) as other:
            total = arrays.load(b, arrays.element(b, totals, [other], write=False))
            b.emit(ops.Assign, others, self.calc(op.combine, self.read(others), total))
        b.emit(ops.Barrier)
        if op.mode == "reduce":
            return self.read(others)
        return self.calc(
            op.combine, self.read(others), self._before(op, scanned) if op.mode == "exclusive" else scanned
        )

    def _axes(self) -> str:
        block = self.recording.subject.block
        return "".join(axis for at, axis in enumerate("xyz") if at == 0 or block is None or block[at] > 1)

    def _thread(self) -> Value:
        b, flat = self.b, self.b.index(0)
        for axis in reversed(self._axes()):
            flat = b.plus(b.times(flat, b.special(f"blockDim.{axis}")), b.special(f"threadIdx.{axis}"))
        return flat

    # Pipelines

    def _step(self, op: ops.PipelineOp) -> Value | None:
        b, ring = self.b, op.pipeline
        started, waited = self.counts[ring]
        self.recording.notes[_SYNCHRONOUS] = None
        if (
            sum(
                buffer.nbytes
                for buffer in self.recording.program.declared_buffers
                if buffer.space == "shared"
            )
            > STATIC_SHARED_BYTES
        ):
            raise self.refusal(
                DIALECT,
                f"pipeline, and no static array of over {STATIC_SHARED_BYTES:,} bytes for its stages",
                "Use fewer stages.",
            )
        if isinstance(op, ops.PipelineDrain):
            b.emit(ops.Assign, waited, self.read(started))
        if not isinstance(op, ops.PipelineCopy | ops.PipelineWait):
            return None
        count = started if isinstance(op, ops.PipelineCopy) else waited
        stage = self.named("stage", self.calc("floor_mod", self.read(count), ring.stages))
        b.emit(ops.Assign, count, self.calc("add", self.read(count), 1))
        if isinstance(op, ops.PipelineWait):
            return b.cast(stage, u32)
        b.emit(ops.Barrier)
        for window, target in zip(op.windows, op.targets, strict=True):
            place = replace(target, offset=b.times(stage, target.buffers[0].stage_elements))
            given = [("array", window.view), ("stages", place), ("corner", window.origin)]
            frame = Frame("copy_tile", purpose="The block copies a tile. What overhangs the array is zero.")
            b.call(frame, given, partial(self._copy, window, place))
        b.emit(ops.Barrier)
        return None

    def _copy(self, window: ops.Window, target: View, _: object) -> None:
        b, at = self.b, Value(Type(i32), "element")
        with b.inside([]) as body:
            inner = []
            for axis, length in enumerate(window.shape):
                later = math.prod(window.shape[axis + 1 :])
                along = self.calc("floor_div", at, later) if later > 1 else at
                inner.append(
                    b.index(0) if length == 1 else self.calc("floor_mod", along, length) if axis else along
                )
            outer = list(map(b.plus, window.origin, inner))
            inside = reduce(
                b.both, (self.calc("lt", *pair) for pair in zip(outer, window.view.shape, strict=True)), TRUE
            )
            place = replace(arrays.element(b, target, inner, write=False), checked=False)
            with b.inside([]) as copied:
                arrays.store(b, place, arrays.load(b, arrays.element(b, window.view, outer, write=False)))
            with b.inside([]) as padded:
                arrays.store(b, place, 0)
            b.emit(ops.If, inside, copied, padded)
        threads = reduce(b.times, (b.special(f"blockDim.{axis}") for axis in self._axes()))
        b.emit(ops.For, ops.Target(), at, self._thread(), b.index(math.prod(window.shape)), threads, body)
