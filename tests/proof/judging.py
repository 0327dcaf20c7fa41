"""Sets the proof's verdict on a launch beside what the simulator sees in the whole of it."""

import re
from dataclasses import dataclass

import playground as pg
from playground.ir import ops
from playground.runtime.on_simulator import stage
from playground.safety.proof.bounds import needless_checks
from playground.simulator import Limits, simulate

LIMITS = Limits(loop_turns=2000, work=3e8)


@dataclass(frozen=True)
class Judgement:
    # "proved", "witness" or "unproved".
    verdict: str
    # "racy", "safe", or "endless" if the simulator saw no race but did not finish.
    seen: str
    # Whether a check that the GPU would not make failed.
    overran: bool

    @property
    def is_unsound(self):
        return self.overran or (self.verdict == "proved" and self.seen == "racy")


def judge(kernel, args):
    """The simulator's results are left in `args`. Raises any other error that the launch has."""
    with pg.use("sim"):
        try:
            kernel.check(*args)
            verdict = "proved"
        except pg.RaceError:
            verdict = "witness"
        except pg.UnprovedError:
            verdict = "unproved"
        plan, _ = kernel._plan(args, {})
    program, assumptions = plan.build.source, plan.build.assumptions
    try:
        outcome = simulate(
            program, plan.geometry, stage(plan, copy_outputs=False), plan.scalars, limits=LIMITS
        )
    except pg.RaceError:
        return Judgement(verdict, "racy", overran=False)
    needless = needless_checks(program, assumptions) if assumptions else ()
    checked = [
        op for op in program.all_ops if isinstance(op, ops.Check | ops.MemoryOp) and op not in needless
    ]
    overran = any(
        re.search("out of range|by zero", finding.message)
        and all(op.span != finding.labels[0].span for op in checked)
        for finding in (outcome.findings if needless else ())
    )
    finished = outcome.finished_blocks == plan.geometry.blocks
    return Judgement(verdict, "racy" if outcome.races else "safe" if finished else "endless", overran)
