"""Sets the proof's verdict on a launch beside what the simulator sees in the whole of it."""

import re
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import playground as pg
from playground.analysis.ranges import Ranges
from playground.ir import ops
from playground.runtime.on_simulator import stage
from playground.safety.proof.bounds import guarantees_of
from playground.simulator import Limits, simulate
from playground.simulator.lanes import both
from playground.simulator.machine import Machine

LIMITS = Limits(loop_iterations=2000, work=3e8)


@dataclass(frozen=True)
class Judgement:
    # "proved", "witness", or "unproved" for a launch that is checked or refused.
    verdict: str
    # "racy", "safe", or "endless" if the simulator saw no race but did not finish.
    seen: str
    # The code for which a check that the GPU would not make failed, or a value left its range.
    overruns: frozenset = frozenset()

    @property
    def is_unsound(self):
        return bool(self.overruns) or (self.verdict == "proved" and self.seen == "racy")


def judge(kernel, args):
    """The simulator's results are left in `args`. Raises any other error that the launch has."""
    with pg.use("sim"):
        try:
            verdict = "unproved" if kernel.check(*args).checked_lines else "proved"
        except pg.RaceError:
            verdict = "witness"
        except pg.UnprovedError:
            verdict = "unproved"
        plan, _ = kernel._plan(args, {})
    try:
        with watching_ranges(plan) as overruns:
            arrays = stage(plan, copy_outputs=False)
            outcome = simulate(plan.build.source, plan.geometry, arrays, plan.scalars, limits=LIMITS)
    except pg.RaceError:
        return Judgement(verdict, "racy")
    finished = outcome.finished_blocks == plan.geometry.blocks
    seen = "racy" if outcome.races else "safe" if finished else "endless"
    return Judgement(verdict, seen, frozenset(overruns | failed_needless_checks(plan.build, outcome)))


def failed_needless_checks(build, outcome):
    program = build.source
    faults = {f.labels[0].span for f in outcome.findings if re.search("out of range|by zero", f.message)}
    needless = guarantees_of(program, build.assumptions).needless if faults and build.assumptions else ()
    made = {
        op.span for op in program.all_ops if isinstance(op, ops.Check | ops.MemoryOp) and op not in needless
    }
    return {span.text for span in faults - made} if needless else set()


@contextmanager
def watching_ranges(plan):
    """The range analysis drops checks too, both for any launch and for the numbers of this one."""
    program, overruns, limits = plan.build.source, set(), {}
    inputs = {value: (number, number) for value, number in plan.scalars.items() if value.dtype.is_integer}
    inputs |= {f"gridDim.{axis}": (1, blocks) for axis, blocks in zip("xyz", plan.geometry.grid, strict=True)}
    analyses = [Ranges(program, plan.geometry.block, known) for known in (None, inputs)]
    for op in program.all_ops:
        if isinstance(op, ops.Pure | ops.Collective | ops.BarrierVote) and op.result.dtype.is_integer:
            lows, highs = zip(*(ranges.of(op.result) for ranges in analyses), strict=True)
            limits[op.result] = max(lows), min(highs), op.span.text
    store = Machine.__setitem__

    def watch(machine, value, array):
        if value in limits:
            low, high, text = limits[value]
            if both(machine.active, (array < low) | (array > high)).any():
                overruns.add(text)
        store(machine, value, array)

    with mock.patch.object(Machine, "__setitem__", watch):
        yield overruns
