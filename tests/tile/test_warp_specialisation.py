"""The simulator runs a specialised kernel's producer and consumer, which only their own waits order."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from deletions import SYNCHRONISATION, races, without

import playground as pg
from benchmarks import tile_kernels
from playground.ir import hardware, ops
from playground.ir.types import Type, boolean, i32
from playground.ir.values import FALSE, TRUE, Value, constant
from playground.ir.verify import MalformedProgramError, verify
from playground.ir.walk import walk
from playground.lowering.pipelines import tma
from playground.runtime import on_simulator
from playground.simulator import Limits, simulate
from playground.widgets.inspector.views import first_choice, frame_of


def halves(*shape):
    return np.ones(shape, "f2")


def gemm(rows=128, columns=32, **schedule):
    pieces = pg.partition(np.zeros((rows, columns), "f4"), (128, columns))
    pieces = pieces.map(**schedule) if schedule else pieces
    return tile_kernels.matmul, pieces, halves(rows, 176), halves(176, columns), 16


def attention(keys=352):
    pieces = pg.partition(np.zeros((2, 128, 32), "f4"), (1, 128, 32)).map(blocks=1)
    k = halves(2, 352, 32)[:, :keys]
    return tile_kernels.attention, pieces, halves(2, 128, 32), k, k, False, 32


def planned(kernel, *args):
    return kernel._plan(args, {})[0]


@pytest.mark.parametrize(
    "launch", [gemm(), gemm(256, 256, blocks=1), attention()], ids=["GEMM", "persistent GEMM", "attention"]
)
def test_deleting_any_wait_or_arrival_from_either_side_is_detected(launch, monkeypatch, sim):
    # The waits that open a run of the loop matter only from its second run, so the runs are made short.
    monkeypatch.setattr(tma, "_STEPS_BETWEEN_DRAINS", 6)
    kernel, *args = launch
    # A kernel of its own, since the original keeps its builds.
    kernel = type(kernel)(kernel._function)
    plans = [planned(kernel, *args)]
    if launch[0] is tile_kernels.attention:
        # Some waits are for a piece whose loop took no step, or one step for each stage.
        plans += [planned(kernel, *attention(keys)[1:]) for keys in (0, 128)]
    lowered = plans[0].build.lowered
    assert all(plan.build.lowered is lowered and races(plan, lowered.body) == [] for plan in plans)
    for side in (lowered.warp_split.producer, lowered.warp_split.consumer):
        victims = [op for op in walk(side) if isinstance(op, SYNCHRONISATION)]
        assert {ops.Barrier, hardware.WaitBarrier, hardware.Arrive} <= set(map(type, victims))
        survivors = [
            op for op in victims if not any(races(p, without(lowered.body, {op}.__contains__)) for p in plans)
        ]
        assert survivors == []


def test_the_producer_runs_as_far_ahead_as_the_stages_allow(sim):
    trace = gemm()[0].options(stages=3).trace(*gemm()[1:])
    copies_before_the_first_wait = 0
    for visit in trace._recording.journal(0).visits:
        if copies_before_the_first_wait and visit.active[0] and not visit.uses:
            break
        copies_before_the_first_wait += sum(use.site.buffer.name == "a" for use in visit.uses)
    assert copies_before_the_first_wait == 3


def test_a_trace_names_the_producer_as_the_reader(sim):
    kernel, *args = gemm()
    trace = kernel.trace(*args)
    assert trace.block == (128, 1, 1)
    assert (trace.readers("a").thread == 128).all()
    assert trace.writers("c").thread.max() == 127


@pytest.mark.parametrize("launch", [gemm(256, 32, blocks=1), attention()], ids=["GEMM", "attention"])
def test_every_view_of_the_trace_is_drawn(launch, sim):
    kernel, *args = launch
    trace = kernel.trace(*args)
    frames = {view: frame_of(trace, replace(first_choice(trace), view=view)) for view in trace.views}
    assert [shown.findings for shown in frames.values()] == [[]] * len(frames)
    assert {"partition", "ownership", "memory", "code"} <= frames.keys()


@pytest.mark.parametrize("voter", ["producer", "consumer"])
def test_a_vote_counts_the_threads_of_both_sides(voter, sim):
    plan = planned(*gemm())
    split = plan.build.lowered.warp_split
    voters = getattr(split, f"{voter}_threads")

    def voting(side):
        count, is_right, span = Value(Type(i32)), Value(Type(boolean)), split.span
        return [
            ops.BarrierVote(count, "count", TRUE if side == voter else FALSE, span=span),
            ops.Elementwise(is_right, "ne", (count, constant(voters, i32)), span=span),
            # After a wrong count this side alone would come to a barrier.
            ops.If(is_right, [ops.Barrier(span=span)] if side == voter else [], [], span=span),
            *getattr(split, side),
        ]

    assert races(plan, [replace(split, producer=voting("producer"), consumer=voting("consumer"))]) == []


def test_both_sides_poll_in_the_same_iterations(sim):
    """They do it at a block barrier, so a GPU would hang otherwise."""
    plan = planned(*gemm(128 * 40, 32, blocks=1))
    arrays = on_simulator.stage(plan, copy_outputs=True)
    run = partial(simulate, plan.build.final, plan.geometry, arrays, plan.scalars)
    finished, stopped = run(), run(limits=Limits(is_stop_requested=True))
    assert (finished.findings, finished.stopped_in, stopped.findings) == ((), None, ())
    assert stopped.stopped_in is not None
    assert 0 < stopped.work < finished.work


def test_the_verifier_checks_the_split(sim):
    lowered = planned(*gemm(128, 256)).build.lowered
    split = lowered.warp_split
    barrier = next(op for op in split.producer if isinstance(op, ops.Barrier))
    greedy = [replace(split.consumer[0], count=248), *split.consumer[1:]]
    for body, rule in [
        ([split, ops.Barrier(span=split.span)], "for the rest of the kernel"),
        (
            [replace(split, producer=[op for op in split.producer if op is not barrier])],
            "the same block barriers",
        ),
        ([replace(split, producer=split.consumer, consumer=split.producer)], "only reads inputs"),
        ([replace(split, consumer=greedy)], "the registers that there are"),
        ([replace(split, consumer=[*split.consumer, split.producer[1]])], "defined twice"),
    ]:
        with pytest.raises(MalformedProgramError, match=rule):
            verify(replace(lowered, body=body))
