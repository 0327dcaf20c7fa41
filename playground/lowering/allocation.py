"""Places the compiler's buffers in dynamic shared memory. Those that are never live together share bytes."""

from __future__ import annotations

from dataclasses import replace

from playground.ir import hardware, ops
from playground.ir.program import Program
from playground.ir.types import Buffer, ceil_div
from playground.ir.walk import operands, walk


def scratch_buffers(op: ops.Op) -> list[Buffer]:
    return [
        buffer
        for value in operands(op)
        for buffer in value.type.points_to
        if buffer.scratch_offset is not None
    ]


def mbarriers_of(body: ops.Region) -> set[Buffer]:
    return {op.barrier.view.buffers[0] for op in walk(body) if isinstance(op, hardware.InitBarrier)}


def allocate(program: Program) -> Program:
    lifetimes: dict[Buffer, range] = {}
    mbarriers, loops = mbarriers_of(program.body), []
    for position, op in enumerate(program.all_ops):
        for buffer in scratch_buffers(op):
            lifetimes[buffer] = range(
                lifetimes[buffer].start if buffer in lifetimes else position, position + 1
            )
        if isinstance(op, ops.For | ops.Loop):
            loops.append(range(position, position + 1 + sum(1 for _ in walk(op.body))))
    for buffer, life in lifetimes.items():
        # What was filled before a loop is needed again in its next iteration.
        ends = [loop.stop for loop in loops if life.start < loop.start < life.stop]
        if buffer in mbarriers:
            # A slow warp may arrive at an mbarrier long after the others have moved on.
            ends.append(len(program.all_ops))
        lifetimes[buffer] = range(life.start, max([life.stop, *ends]))
    for op in program.all_ops:
        if isinstance(op, hardware.TmaCopy) and op.blocks > 1:
            # Another block of the cluster may start its copy while this one is anywhere in the kernel.
            lifetimes[op.target.view.buffers[0]] = range(len(program.all_ops))

    placed: list[tuple[range, int, int]] = []
    for buffer in sorted(lifetimes, key=lambda buffer: (-buffer.scratch_alignment, -buffer.nbytes)):
        life, offset = lifetimes[buffer], 0
        for other, start, end in sorted(placed, key=lambda entry: entry[1]):
            if (
                other.start < life.stop
                and life.start < other.stop
                and start < offset + buffer.nbytes
                and offset < end
            ):
                offset = ceil_div(end, buffer.scratch_alignment) * buffer.scratch_alignment
        buffer.scratch_offset = offset
        placed.append((life, offset, offset + buffer.nbytes))
    pairs = zip(program.declared, program.declared_buffers, strict=True)
    used = tuple(address for address, buffer in pairs if buffer in lifetimes or buffer.space == "constant")
    return replace(program, declared=used)
