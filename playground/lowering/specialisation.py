"""Warp specialisation: moves a kernel's TMA copies to producer warps that are added to the block.

A thread that starts copies between two matmuls holds up its whole warpgroup. So the body is split in two:

    for piece in pieces:                producer                    consumer
        for k in steps:                 for piece in pieces:        for piece in pieces:
            if elected:                     for k in steps:             for k in steps:
                wait(empty); copy               wait(empty); copy           wait(full); mma
            wait(full); mma                                                 arrive(empty)
            arrive(empty)                                               store
        store

Both sides keep every loop and block barrier, and each computes for itself the values that it needs. The
producer starts a copy as soon as its stage is empty, so it fetches the next piece while this one is stored.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.pressure import live_after
from playground.analysis.slices import Node, backward_slice
from playground.ir import hardware, ops
from playground.ir.builder import IRBuilder
from playground.ir.control import when
from playground.ir.hardware import WARPGROUP_THREADS
from playground.ir.program import Program
from playground.ir.rewriting import Copier, only
from playground.ir.targets import Target
from playground.ir.types import WARP_SIZE, i32
from playground.ir.values import FALSE, Value, Variable
from playground.ir.walk import operands, walk

from .registers import Owners

_CONTROL = (ops.For, ops.Loop, ops.Barrier, ops.BarrierVote, *ops.JUMPS)
# Running one of these on both sides changes nothing.
_REPEATABLE = (ops.Pure, ops.Declare, ops.Assign, ops.Shuffle, hardware.Butterfly, hardware.Elect)
# Limits on the registers in a thread's variables. Under the first, two blocks of two warpgroups fit a
# multiprocessor. Under the second, their producer warps fit too.
_ROOM_FOR_TWO_BLOCKS, _ROOM_FOR_PRODUCERS = 120, 72
# Two blocks of one warpgroup and a producer may have 168 registers a thread. One matmul needs few others.
_ROOM_IN_A_LONE_MATMUL = 128
# Three warpgroups start with 168 registers a thread, and then share them out like this between the producer
# and each consumer. A producer that copies from three arrays keeps more, if the consumers can spare them.
_SHARES, _BUSY_SHARES, _ROOM_FOR_A_BUSY_PRODUCER = (40, 232), (56, 224), 170


def specialise_warps(program: Program, owners: Owners, target: Target, planned: int | None) -> Program:
    """Unchanged if a producer would not pay, or could not follow the control flow without the tiles.

    The producer has the `planned` number of threads, if that is given.
    """
    fetching: ops.Region = [
        op
        for op in program.all_ops
        if isinstance(op, ops.If)
        and (op, None) in owners
        and any(isinstance(inner, hardware.TmaCopy) for inner in walk([op]))
    ]
    if not fetching or not (threads := planned or _producer_threads(program, target)):
        return program
    fetches = set(walk(fetching))
    for_some_threads = set(
        walk([op for op in program.all_ops if isinstance(op, ops.If) and (op, None) in owners])
    )
    control = (op for op in program.all_ops if isinstance(op, _CONTROL) and op not in for_some_threads)
    producing = backward_slice(program.dependence, [*fetches, *control], _needed_by_producer).kept
    if not all(_can_be_repeated(op, program) for op in producing - fetches):
        return program
    checks = _checks_for_producer(program, fetching[0])
    # A fault names the piece that its thread entered last.
    entries = [op for op in program.all_ops if checks and isinstance(op, ops.EnterPiece)]
    producing |= backward_slice(program.dependence, [*checks, *entries], _needed_by_producer).kept
    moved = fetches.union(checks)
    effects = [op for op in program.all_ops if op not in moved and not isinstance(op, _REPEATABLE)]
    consuming = backward_slice(program.dependence, (op for op in effects if not isinstance(op, ops.If))).kept

    assert program.threads is not None
    producer = _Producer(program, program.threads).rewritten(only(program.body, producing))
    consumer = only(program.body, consuming)
    if threads == WARPGROUP_THREADS:
        producer[:0] = _ending_spare_warps(program)
        is_busy = len(program.tensor_maps) > 2 and _held_during_matmuls(program) <= _ROOM_FOR_A_BUSY_PRODUCER
        kept, taken = _BUSY_SHARES if is_busy else _SHARES
        producer.insert(0, hardware.SetRegisters(kept, False, span=program.span))
        consumer.insert(0, hardware.SetRegisters(taken, True, span=program.span))
    split = hardware.WarpSpecialise(threads, program.threads, producer, consumer, span=program.span)
    return replace(program, body=[split])


def _ending_spare_warps(program: Program) -> ops.Region:
    """A producer warpgroup's other three warps are there only to hand over their registers."""
    assert program.threads is not None
    b = IRBuilder(program.span, "thread", program.index_dtype)
    with when(b, b.apply("ge", b.special("threadIdx.x", i32), program.threads + WARP_SIZE)):
        b.emit(ops.Return)
    return b.region


def _producer_threads(program: Program, target: Target) -> int:
    """Zero where a second block, which hides the copies as well, would no longer fit."""
    if program.threads not in (WARPGROUP_THREADS, 2 * WARPGROUP_THREADS):
        return 0
    held, is_one_group = _held_during_matmuls(program), program.threads == WARPGROUP_THREADS
    if 2 * program.scratch_bytes < target.shared_bytes and (is_one_group or held <= _ROOM_FOR_TWO_BLOCKS):
        is_one_matmul = len({op.span for op in program.all_ops if isinstance(op, hardware.Wgmma)}) == 1
        room = _ROOM_IN_A_LONE_MATMUL if is_one_group and is_one_matmul else _ROOM_FOR_PRODUCERS
        return WARP_SIZE if held <= room else 0
    # Only a whole warpgroup can hand its registers to the others.
    return WARP_SIZE if is_one_group else WARPGROUP_THREADS


def _held_during_matmuls(program: Program) -> int:
    """The registers in a thread's live variables. Other code takes over those that the loop has freed."""
    homes = {op.result: op.variable for op in program.all_ops if isinstance(op, ops.Read)}

    def variables_in(op: ops.Op) -> set[Value]:
        mentioned = (homes.get(value, value) for value in operands(op))
        return {value for value in mentioned if isinstance(value, Variable) and value.shape}

    live = live_after(program.body, variables_in)
    during = [variables for op, variables in live.items() if isinstance(op, hardware.Wgmma)] or live.values()
    return max((sum(variable.shape[0] for variable in variables) for variables in during), default=0)


def _needed_by_producer(node: Node) -> tuple[Value, ...]:
    """It learns the result of a vote, but casts none."""
    return () if isinstance(node, ops.BarrierVote) else operands(node)


def _checks_for_producer(program: Program, first_fetch: ops.Op) -> list[ops.Op]:
    """The checks on scalars after the first copy, which would hold the matmuls up.

    A consumer's fault is reported rather than the producer's, so none moves if a consumer may fault after it.
    """
    moved: list[ops.Op] = []
    for op in reversed(program.all_ops[program.all_ops.index(first_fetch) :]):
        if isinstance(op, ops.Check):
            needed = backward_slice(program.dependence, [op]).kept - {op}
            is_scalar = not any(value.shape for each in (op, *needed) for value in operands(each))
            if not (is_scalar and all(_can_be_repeated(each, program) for each in needed)):
                break
            moved.append(op)
        elif isinstance(op, ops.CallCpp) or (isinstance(op, ops.MemoryOp) and op.access.checked):
            break
    return moved


def _can_be_repeated(op: ops.Op, program: Program) -> bool:
    if isinstance(op, ops.Load):
        buffers = op.access.view.buffers
        return all(buffer.space == "global" and buffer not in program.written for buffer in buffers)
    return isinstance(op, (*_REPEATABLE, *_CONTROL, ops.If, ops.Block))


class _Producer(Copier):
    def __init__(self, program: Program, first_thread: int) -> None:
        super().__init__(IRBuilder(program.span, "thread", program.index_dtype))
        self.first_thread = first_thread

    def visit(self, op: ops.Op) -> None:
        super().visit(replace(op, predicate=FALSE) if isinstance(op, ops.BarrierVote) else op)
        if isinstance(op, ops.Special) and op.name == "threadIdx.x":
            # The producer's first warp takes over what the block's first warp did.
            own = self.values[op.result] = self.b.apply("sub", self.values[op.result], self.first_thread)
            own.name = "producer_thread"
