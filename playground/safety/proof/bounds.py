"""Finds the checks that no launch of a whole class can fail, so that a GPU need not make them.

In C++ it also finds the arithmetic that cannot overflow, and how long the loops can be.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.guarantees import Guarantees
from playground.ir.program import Program
from playground.ir.types import Number
from playground.ir.values import Value

from .assumptions import Assumptions, exactly, roughly
from .budget import TooLargeError, limited_to
from .deciding import Decider
from .execution import summarise
from .logic import all_of, negate
from .slicing import ProofSlice, slice_for
from .summary import Summary
from .terms import Term

_STEPS = 400_000
_WORK = 100_000
# C++ is often unrolled by hand, and all of its arithmetic is looked at.
_WORK_IN_CPP = 400_000


def _is_checked(op: ops.Op) -> bool:
    if isinstance(op, ops.Check):
        return op.kind in ("index", "slice", "division", "step")
    return isinstance(op, ops.MemoryOp) and op.access.checked


@lru_cache(maxsize=256)
def _checked_part(program: Program) -> tuple[ProofSlice, tuple[Value, ...]]:
    chosen = [op for op in program.all_ops if _is_checked(op)]
    if program.is_cpp:
        # An assertion here may be that a vector is aligned.
        chosen += [op for op in program.all_ops if isinstance(op, ops.Check | ops.For | ops.Loop)]
    part = slice_for(program, chosen)
    return part, part.inputs


def deciding_inputs(program: Program) -> tuple[Value, ...]:
    """The sizes and the scalars on which it depends whether a check fails."""
    return _checked_part(program)[1]


def class_of_launch(
    program: Program, geometry: Geometry, scalars: Mapping[Value, Number], is_exact: bool = False
) -> Assumptions:
    """With `is_exact`, the class holds only the launches with these very sizes."""
    return (exactly if is_exact else roughly)(program, deciding_inputs(program), geometry, scalars)


@lru_cache(maxsize=256)
def guarantees_of(program: Program, assumptions: Assumptions) -> Guarantees:
    proved: list[ops.Op] = []
    found = Guarantees()
    with suppress(TooLargeError), limited_to(_WORK_IN_CPP if program.is_cpp else _WORK):
        summary = summarise(_checked_part(program)[0], assumptions, ordered=False)
        if program.is_cpp:
            threads = math.prod(assumptions.block) * math.prod(extent.high for extent in assumptions.grid)
            found = Guarantees(frozenset(), _always_in_range(summary), _most_iterations(summary), threads)
        failures: dict[ops.Op, list[Term]] = defaultdict(list)
        if program.stage == "tile":
            # An access that is never reached cannot fail either.
            failures |= {op: [] for op in program.all_ops if _is_checked(op)}
        for use in summary.uses:
            failures[use.op].append(all_of([use.wanted, negate(use.inside)]))
        for op, failure in summary.checks:
            failures[op].append(failure)
        decider = Decider(_STEPS)
        for op, formulas in failures.items():
            if all(map(decider.rules_out, formulas)):
                proved.append(op)
    return replace(found, needless=frozenset(proved))


def _always_in_range(summary: Summary) -> frozenset[Value]:
    doubtful = {result for result, fits in summary.arithmetic if not fits}
    return frozenset(result for result, _ in summary.arithmetic) - doubtful


def _most_iterations(summary: Summary) -> dict[ops.JumpTarget, int]:
    doubtful = {loop for loop, count in summary.iterations if count is None}
    most: dict[ops.JumpTarget, int] = {}
    for loop, count in summary.iterations:
        if loop not in doubtful:
            most[loop] = max(most.get(loop, 0), count or 0)
    return most
