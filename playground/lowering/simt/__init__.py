"""Lowers a SIMT kernel's pipelines, arrive-and-wait barriers and fragments to one chip's instructions."""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.loops import innermost_loop
from playground.analysis.shared_memory import block_bytes, with_room_for_the_prelude
from playground.analysis.slices import remove_dead_code
from playground.diagnostics import CompileError
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import Rewriter
from playground.ir.targets import Target
from playground.ir.types import Dim3, Ring
from playground.ir.verify import verify

from .block import SimtBlock
from .fragments import FragmentLowering
from .rings import LoweredRing, LoweredSplitBarrier, lowered_ring
from .stage_layouts import StageLayouts

# The source's ops that no printer knows.
LOWERED_AWAY = (ops.PipelineOp, ops.PipelineRead, ops.FragmentOp, ops.BarrierArrive, ops.BarrierWait)


def lower_threads(program: Program, target: Target, shape: Dim3 | None, stages: int | None = None) -> Program:
    if not program.has(*LOWERED_AWAY):
        return with_room_for_the_prelude(program)
    if stages and (declared_at := [op.span for op in program.all_ops if isinstance(op, ops.PipelineDrain)]):
        raise CompileError(
            "the option stages is for tile kernels: a pipeline declares its own",
            declared_at[0],
            hint="To vary them, write pipeline(..., stages=n) with a parameter n: Const[int].",
        )
    block = SimtBlock(program, target, shape)
    if shape is None and program.has(ops.PipelineCopy, ops.BarrierArrive):
        block.notes.append(f"no block size is known yet, so this code is for {block.threads} threads")
    lowering = _Lowering(block)
    with block.b.inside([]) as body:
        lowering.visit_all(program.body)
        if not (body and isinstance(body[-1], ops.Return)):
            block.end_thread()
    body = [*block.opening(), *body]
    remove_dead_code(body)
    declared, notes = (*program.declared, *block.b.declared), tuple(dict.fromkeys(block.notes))
    lowered = with_room_for_the_prelude(replace(program, body=body, declared=declared, notes=notes))
    _require_room(lowered, target)
    return verify(lowered)


def with_lowered_loads(chosen: frozenset[ops.Op], lowered: Program) -> frozenset[ops.Op]:
    """Adds, to ops of the source, the loads that stand for them. One from a stage keeps its indices."""
    results = {op.result for op in chosen if isinstance(op, ops.Load)}
    return chosen | {op for op in lowered.all_ops if isinstance(op, ops.Load) and op.result in results}


def _require_room(program: Program, target: Target) -> None:
    needed = block_bytes(program)
    if needed > target.shared_bytes:
        raise CompileError(
            f"{program.name} needs {needed:,} bytes of shared memory a block, "
            f"but {target.arch} has {target.shared_bytes:,}",
            program.span,
            hint="Give its pipelines smaller tiles or fewer stages.",
        )


class _Lowering(Rewriter):
    def __init__(self, block: SimtBlock) -> None:
        super().__init__(block.b)
        self.block = block
        self.layouts = StageLayouts(block)
        self.fragments = FragmentLowering(block, self.layouts)
        self.rings: dict[Ring, LoweredRing] = {}
        self.barriers: dict[ops.SplitBarrier, LoweredSplitBarrier] = {}
        for op in block.program.all_ops:
            with self.b.at(op.span):
                if isinstance(op, ops.PipelineOp) and op.pipeline not in self.rings:
                    self.rings[op.pipeline] = lowered_ring(block, self.layouts, op.pipeline)
                elif isinstance(op, ops.BarrierArrive | ops.BarrierWait) and op.barrier not in self.barriers:
                    self.barriers[op.barrier] = LoweredSplitBarrier(block, op.barrier)

    def visit(self, op: ops.Op) -> None:
        block, keep = self.block, self.b.region.append
        match op:
            case ops.If(_, then, otherwise):
                before = block.unsynced_releases
                then, after = self.rewritten(then), block.unsynced_releases
                block.unsynced_releases = before
                keep(replace(op, then=then, otherwise=self.rewritten(otherwise)))
                block.unsynced_releases |= after
            case ops.For() | ops.Loop() | ops.Block():
                # Control may come to the body's start or its end from any release inside it.
                block.note_releases(op.body)
                before = block.unsynced_releases
                super().visit(op)
                block.unsynced_releases = before
            case ops.Return():
                block.end_thread()
                keep(op)
            case ops.Barrier():
                block.unsynced_releases = frozenset()
                keep(op)
            case ops.Check(condition) if block.is_sure(condition):
                pass
            case ops.PipelineCopy():
                self.rings[op.pipeline].copy(op)
            case ops.PipelineWait():
                self.rings[op.pipeline].wait(op.result)
            case ops.PipelineRelease():
                self.rings[op.pipeline].release()
            case ops.PipelineDrain() if op.automatic or innermost_loop(block.program, op):
                self.rings[op.pipeline].drain()
            case ops.BarrierArrive():
                self.barriers[op.barrier].arrive()
            case ops.BarrierWait():
                self.barriers[op.barrier].wait()
            case ops.FragmentPlace():
                self.fragments.place = op
            case ops.FragmentMma():
                self.fragments.multiply(op)
            case ops.Load() | ops.Store() if self.fragments.place is not None:
                self.fragments.move(op)
            case ops.Load() if op.access.view.buffers[0].ring is not None:
                keep(replace(op, access=self.layouts.element(op.access)))
            case ops.PipelineDrain() | ops.PipelineHandOver() | ops.PipelineRead() | ops.FragmentSync():
                pass
            case _:
                keep(op)
