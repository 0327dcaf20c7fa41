"""Lets the host stop a loop that may run for long, and lets a fault stop it too.

Reading the stop word is slow, and a poll inside a hot loop can double its time. So a `for` loop is
strip-mined, and the poll stands between the strips:

    for i in range(start, stop):            while left > 0:
        body                                    length = min(left, 1024); left -= length
                                                steps += length
                                                if steps >= 4096: steps = 0; return if a stop is requested
                                                for i in the next `length` indices: body

A step is one iteration of an innermost loop. A `while` loop counts its steps at every iteration. In C++, one
that is alone in its nest is cut into strips instead, so that it can be unrolled.

A nest of loops that is proved to end soon is left as it is. In a long launch, the thread polls once, when
it starts, so that a stopped launch skips the blocks that have not begun.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace

from playground.ir import ops, reports
from playground.ir.control import counting, when
from playground.ir.guarantees import Guarantees
from playground.ir.program import Program
from playground.ir.types import Type, boolean, i32, u32, u64
from playground.ir.values import Value, Variable, constant
from playground.ir.walk import regions, walk

from ..emitter import Emitter
from .expanding import expand

# A nest of loops with constant bounds and at most this many steps counts as straight-line code.
_STEPS_BETWEEN_POLLS = 4096
_STEPS_OF_AN_UNSTOPPABLE_LOOP = 256
_LONGEST_STRIP = 1024
_MOST_STEPS_IN_A_STRIP = 16384
_MOST_OPS_TO_UNROLL, _UNROLLED_WHILE = 48, 4
# A thread's work counts one for each op, and much more for one that waits for global memory. On a busy GPU,
# the longest nest takes about a second.
_WORK_OF_A_GLOBAL_ACCESS = 64
_WORK_OF_A_SHORT_NEST = 1 << 18
_WORK_OF_THE_LONGEST_NEST = 1 << 25
_WORK_OF_A_SHORT_LAUNCH = 1 << 39


def poll_long_loops(program: Program, proved: Guarantees) -> Program:
    iterations = proved.iterations
    loops = _stoppable_loops(program.body)
    # The two sides of a specialised block poll at one barrier, so both count steps as the producer does.
    models = _stoppable_loops(program.warp_split.producer) * 2 if program.warp_split else loops
    pairs = zip(loops, models, strict=True)
    work = {loop: _work(loop, iterations) for loop in loops if loop.target in iterations}
    bounded = {
        loop.target: iterations[loop.target] for loop in work if work[loop] <= _WORK_OF_THE_LONGEST_NEST
    }
    weights = {
        loop.target: _weight(model, bounded)
        for loop, model in pairs
        if _unpolled_steps(model, bounded) is None
    }
    short = max(_WORK_OF_A_SHORT_NEST, _WORK_OF_A_SHORT_LAUNCH // max(proved.threads, 1))
    long_nests = [loop for loop in work if loop.target in bounded and work[loop] > short]
    if not weights and not bounded:
        return program
    # In a strip-mined loop, a Break leaves the new outer loop. A Continue leaves a Block around the body,
    # which takes over the loop's own target.
    outer = {op.target: ops.JumpTarget() for op in loops if isinstance(op, ops.For) and op.target in weights}
    lone = _lone_while_loops(program, weights.keys()) if program.is_cpp else []
    outer |= {loop.target: ops.JumpTarget() for loop in lone}
    continued = {op.target for op in program.all_ops if isinstance(op, ops.Continue)}
    start = Emitter(program.span, "thread")
    steps = start.zeroed("unpolled_steps")

    def stop_if_asked(b: Emitter) -> None:
        should_stop = b.named("should_stop", b.make(reports.StopRequested, Type(boolean)))
        if program.track == "tile":
            # The whole block must agree, since its warps wait for each other.
            should_stop = b.truth(b.make(ops.BarrierVote, Type(i32), "or", should_stop))
        with when(b, should_stop):
            b.emit(reports.ReportStop)
            b.emit(ops.Return)

    def poll(b: Emitter, taken: Value) -> None:
        b.emit(ops.Assign, steps, b.apply("add", b.read(steps), taken))
        with when(b, b.apply("ge", b.read(steps), _STEPS_BETWEEN_POLLS)):
            b.emit(ops.Assign, steps, constant(0, u32))
            stop_if_asked(b)

    def strip_mine(b: Emitter, loop: ops.For, weight: int) -> None:
        left, first = b.variable("left", _trip_count(b, loop)), b.variable("strip_start", loop.start)
        longest = max(1, min(_LONGEST_STRIP, _MOST_STEPS_IN_A_STRIP // weight))
        with b.inside([]) as strip:
            length = b.named("length", b.cast(b.apply("min", b.read(left), longest), u32))
            b.emit(ops.Assign, left, b.apply("sub", b.read(left), length))
            with when(b, b.apply("eq", length, 0)):
                b.emit(ops.Break, outer[loop.target])
            poll(b, length if weight == 1 else b.apply("mul", length, weight))
            if loop.target in continued:
                loop = replace(loop, body=[ops.Block(loop.target, loop.body, span=loop.span)])
            _run_strip(b, loop, first, length)
        b.emit(ops.Loop, outer[loop.target], strip)

    def cut_into_strips(b: Emitter, loop: ops.Loop, weight: int) -> None:
        is_short = sum(1 for _ in walk(loop.body)) <= _MOST_OPS_TO_UNROLL and weight == 1
        with b.inside([]) as strip:
            length = b.value(max(1, _STEPS_BETWEEN_POLLS // weight))
            with counting(b, "iteration", length, unroll_count=_UNROLLED_WHILE if is_short else None):
                b.emit(ops.Block, loop.target, loop.body)
            stop_if_asked(b)
        b.emit(ops.Loop, outer[loop.target], strip)

    def add_poll(b: Emitter, op: ops.For | ops.Loop | ops.Break | ops.Continue) -> None:
        if op.target in outer and isinstance(op, ops.Break | ops.Continue):
            b.emit(ops.Break, outer[op.target] if isinstance(op, ops.Break) else op.target)
        elif op.target in weights and isinstance(op, ops.For):
            strip_mine(b, op, weights[op.target])
        elif op.target in outer and isinstance(op, ops.Loop):
            cut_into_strips(b, op, weights[op.target])
        elif op.target in weights and isinstance(op, ops.Loop):
            with b.inside([]) as polling:
                poll(b, constant(weights[op.target], u32))
            b.keep(replace(op, body=polling + op.body))
        elif op.target in bounded and isinstance(op, ops.For):
            b.keep(replace(op, stoppable=False))
        else:
            b.keep(op)

    if long_nests:
        with start.at(long_nests[0].span):
            stop_if_asked(start)
    polled = expand(program, ops.For | ops.Loop | ops.Break | ops.Continue, add_poll)
    return replace(polled, body=start.region + polled.body)


def _stoppable_loops(region: ops.Region) -> list[ops.For | ops.Loop]:
    loops = (op for op in walk(region) if isinstance(op, ops.For | ops.Loop))
    return [loop for loop in loops if isinstance(loop, ops.Loop) or loop.stoppable]


def _lone_while_loops(program: Program, polled: Container[ops.JumpTarget]) -> list[ops.Loop]:
    """The polled `while` loops with no other polled loop inside or around them."""
    loops = [loop for loop in _stoppable_loops(program.body) if loop.target in polled]
    nests = [[each for each in program.dependence.around(loop) if each in loops] for loop in loops]
    around = {each for nest in nests for each in nest}
    alone = (loop for loop, nest in zip(loops, nests, strict=True) if not nest and loop not in around)
    return [loop for loop in alone if isinstance(loop, ops.Loop)]


def _run_strip(b: Emitter, loop: ops.For, first: Variable, length: Value) -> None:
    """Moves `first` on to the next strip, and runs `length` iterations from where it stood.

    The index is a copy of `first`, so that the compiler can drop it from a loop that needs only addresses.
    If `first` moved after the loop, NVRTC would step through strided arrays with two adds in place of one.
    """
    index = b.variable(loop.index.name, b.read(first))
    covered = b.cast(length, first.dtype)
    if loop.step.constant != 1:
        covered = b.apply("mul", covered, loop.step)
    b.emit(ops.Assign, first, b.apply("add", b.read(first), covered))
    with counting(b, "iteration", length, unroll_count=loop.unroll_count):
        b.emit(ops.Read, loop.index, index)
        b.region += loop.body
        if not isinstance(b.region[-1], ops.JUMPS):
            b.emit(ops.Assign, index, b.apply("add", loop.index, loop.step))


def _trip_count(b: Emitter, loop: ops.For) -> Value:
    """len(range(start, stop, step)). It is unsigned, so that it cannot overflow."""
    word = u64 if loop.index.dtype.bits == 64 else u32

    def count(low: Value, high: Value, stride: Value) -> Value:
        distance = b.cast(high, word)
        if low.constant != 0:
            distance = b.apply("sub", distance, b.cast(low, word))
        if stride.constant != 1:
            distance = b.apply("add", b.raw("trunc_div", Type(word), b.apply("sub", distance, 1), stride), 1)
        return b.select(b.apply("lt", low, high), distance, 0)

    stride = b.cast(loop.step, word)
    upward = count(loop.start, loop.stop, stride)
    downward = count(loop.stop, loop.start, b.apply("neg", stride))
    if loop.step.constant:
        return upward if loop.step.constant > 0 else downward
    return b.select(b.apply("gt", loop.step, 0), upward, b.select(b.apply("ne", loop.step, 0), downward, 0))


def _work(op: ops.Op, iterations: Mapping[ops.JumpTarget, int]) -> int:
    """At most how much one thread does in an op. A loop with no known bound counts as too long."""
    if isinstance(op, ops.MemoryOp) and op.access.view.space == "global":
        return _WORK_OF_A_GLOBAL_ACCESS
    once = 1 + sum(_work(inner, iterations) for region in regions(op) for inner in region)
    if isinstance(op, ops.For | ops.Loop):
        return once * iterations.get(op.target, _WORK_OF_THE_LONGEST_NEST + 1)
    return once


def _unpolled_steps(loop: ops.For | ops.Loop, bounded: Mapping[ops.JumpTarget, int]) -> int | None:
    """The steps of a nest of loops that is short enough to need no poll."""
    if loop.target in bounded:
        return bounded[loop.target] * _weight(loop, bounded)
    if isinstance(loop, ops.Loop):
        return None
    if not loop.stoppable:
        return _STEPS_OF_AN_UNSTOPPABLE_LOOP
    start, stop, step = (bound.constant for bound in (loop.start, loop.stop, loop.step))
    if not (isinstance(start, int) and isinstance(stop, int) and isinstance(step, int) and step):
        return None
    indices = range(start, stop, step)
    if indices[_STEPS_BETWEEN_POLLS:] or not loop.index.dtype.holds(stop + step):
        return None
    steps = len(indices) * _weight(loop, bounded)
    return steps if steps <= _STEPS_BETWEEN_POLLS else None


def _weight(op: ops.Op, bounded: Mapping[ops.JumpTarget, int]) -> int:
    """The steps that unpolled loops take in one pass through an op's regions, and at least 1."""
    steps = 0
    for inner in (inner for region in regions(op) for inner in region if regions(inner)):
        if isinstance(inner, ops.For | ops.Loop):
            steps += _unpolled_steps(inner, bounded) or 0
        else:
            steps += _weight(inner, bounded) - 1
    return max(1, steps)
