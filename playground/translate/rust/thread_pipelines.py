"""Pipelines and arrive-and-wait barriers, as plain copies and barriers."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial, reduce

from playground.frontend.core import indexing
from playground.ir import arrays, ops
from playground.ir.types import Ring, Shape, Type, i32
from playground.ir.values import NO_TICKET, TRUE, Value, Variable, View

from ..decompile.recording import RecordedKernel
from .thread_groups import BlockRewriter

_SYNCHRONOUS = (
    "A pipeline's copies are made at once, between barriers: the results are the same, the speed is not."
)
_JOINED = "An arrive-and-wait barrier is a plain one, at the place of its wait."


class Pipelines(BlockRewriter):
    def __init__(self, recording: RecordedKernel) -> None:
        super().__init__(recording)
        # The stage that each pipeline fills next, and the one that it waits for next.
        self.counts: dict[Ring, tuple[Variable, Variable]] = {}

    def run(self, body: ops.Region) -> ops.Region:
        steps = (op for op in self.recording.program.all_ops if isinstance(op, ops.PipelineOp))
        zero = self.b.index(0)
        with self.b.inside([]) as opening:
            for ring in dict.fromkeys(op.pipeline for op in steps):
                self.counts[ring] = (
                    self.variable(f"{ring}_filling", zero),
                    self.variable(f"{ring}_reading", zero),
                )
        return super().run(opening + body)

    def rewrite(self, op: ops.Op) -> Value | None:
        b = self.b
        match op:
            case ops.PipelineOp():
                return self._step(op)
            case ops.PipelineRead() | ops.BarrierArrive():
                return None
            case ops.BarrierWait():
                self.note(_JOINED)
                b.emit(ops.Barrier)
                return None
            case ops.Load(access=access) if access.view.buffers[0].ring is not None:
                view = access.view
                start = b.times(view.ticket, view.buffers[0].stage_elements)
                view = replace(view, offset=b.plus(start, view.offset), ticket=NO_TICKET)
                return self.keep(replace(op, access=replace(access, view=view)))
        return self.keep(op)

    def _step(self, op: ops.PipelineOp) -> Value | None:
        b, ring = self.b, op.pipeline
        started, waited = self.counts[ring]
        self.note(_SYNCHRONOUS)
        if isinstance(op, ops.PipelineDrain):
            b.emit(ops.Assign, waited, self.read(started))
        if not isinstance(op, ops.PipelineCopy | ops.PipelineWait):
            return None
        count = started if isinstance(op, ops.PipelineCopy) else waited
        stage = self.named("stage", self.read(count))
        b.emit(ops.Assign, count, self.calc("floor_mod", self.calc("add", stage, 1), ring.stages))
        if isinstance(op, ops.PipelineWait):
            return stage
        b.emit(ops.Barrier)
        for window, target in zip(op.windows, op.targets, strict=True):
            place = replace(target, offset=b.times(stage, target.buffers[0].stage_elements))
            purpose = "The block copies a tile. What overhangs the array is zero."
            copy = partial(self._copy, window.shape)
            self.as_function(
                "copy_tile", purpose, copy, array=window.view, stages=place, corner=window.origin
            )
        b.emit(ops.Barrier)
        return None

    def _copy(self, shape: Shape, array: View, target: View, corner: tuple[Value, ...]) -> None:
        b, at = self.b, Value(Type(i32), "element")
        with b.inside([]) as body:
            inner = []
            for axis, length in enumerate(shape):
                later = math.prod(shape[axis + 1 :])
                along = self.calc("floor_div", at, later) if later > 1 else at
                inner.append(
                    b.index(0) if length == 1 else self.calc("floor_mod", along, length) if axis else along
                )
            outer = list(map(b.plus, corner, inner))
            self.name_indices(inner, "tile")
            self.name_indices(outer, "array")
            inside = reduce(
                b.both, (self.calc("lt", *pair) for pair in zip(outer, array.shape, strict=True)), TRUE
            )
            place = replace(indexing.element(b, target, inner, write=False), checked=False)
            with b.inside([]) as copied:
                arrays.store(b, place, arrays.load(b, indexing.element(b, array, outer, write=False)))
            with b.inside([]) as padded:
                arrays.store(b, place, 0)
            b.emit(ops.If, inside, copied, padded)
        b.emit(ops.For, ops.JumpTarget(), at, self.thread(), b.index(math.prod(shape)), self.threads(), body)
