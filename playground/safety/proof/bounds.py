"""Finds the checks that no launch of a whole class can fail, so that a GPU need not make them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache

from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.types import Number
from playground.ir.values import Value

from .assumptions import Assumptions, roughly
from .deciding import Decider
from .execution import summarise
from .logic import all_of, negate
from .slicing import Slice, slice_for
from .summary import TooLargeError
from .terms import Term

_STEPS = 400_000
_MOST_QUERIES = 200


def _is_checked(op: ops.Op) -> bool:
    if isinstance(op, ops.Check):
        return op.kind in ("index", "slice", "division", "step")
    return isinstance(op, ops.MemoryOp) and op.access.checked


@lru_cache(maxsize=256)
def _checked_part(program: Program) -> tuple[Slice, tuple[Value, ...]]:
    part = slice_for(program, filter(_is_checked, program.all_ops))
    return part, part.inputs


def class_of_launch(program: Program, geometry: Geometry, scalars: Mapping[Value, Number]) -> Assumptions:
    return roughly(program, _checked_part(program)[1], geometry, scalars)


@lru_cache(maxsize=256)
def needless_checks(program: Program, assumptions: Assumptions) -> frozenset[ops.Op]:
    try:
        summary = summarise(_checked_part(program)[0], assumptions, ordered=False)
    except TooLargeError:
        return frozenset()
    failures: dict[ops.Op, list[Term]] = defaultdict(list)
    for use in summary.uses:
        failures[use.op].append(all_of([use.wanted, negate(use.inside)]))
    for op, failure in summary.checks:
        failures[op].append(failure)
    decider, queries, proved = Decider(_STEPS), 0, set()
    for op, formulas in failures.items():
        if (queries := queries + len(formulas)) > _MOST_QUERIES:
            break
        if all(map(decider.rules_out, formulas)):
            proved.add(op)
    return frozenset(proved)
