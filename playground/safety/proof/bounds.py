"""Finds the checks that no launch of a whole class can fail, so that a GPU need not make them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.types import Number
from playground.ir.values import Value

from .assumptions import Assumptions, roughly
from .budget import TooLargeError, limited_to
from .deciding import Decider
from .execution import summarise
from .logic import all_of, negate
from .slicing import ProofSlice, slice_for
from .terms import Term

_STEPS = 400_000
_WORK = 100_000


def _is_checked(op: ops.Op) -> bool:
    if isinstance(op, ops.Check):
        return op.kind in ("index", "slice", "division", "step")
    return isinstance(op, ops.MemoryOp) and op.access.checked


@lru_cache(maxsize=256)
def _checked_part(program: Program) -> tuple[ProofSlice, tuple[Value, ...]]:
    part = slice_for(program, filter(_is_checked, program.all_ops))
    return part, part.inputs


def class_of_launch(program: Program, geometry: Geometry, scalars: Mapping[Value, Number]) -> Assumptions:
    return roughly(program, _checked_part(program)[1], geometry, scalars)


@lru_cache(maxsize=256)
def needless_checks(program: Program, assumptions: Assumptions) -> frozenset[ops.Op]:
    proved = []
    with suppress(TooLargeError), limited_to(_WORK):
        summary = summarise(_checked_part(program)[0], assumptions, ordered=False)
        failures: dict[ops.Op, list[Term]] = defaultdict(list)
        for use in summary.uses:
            failures[use.op].append(all_of([use.wanted, negate(use.inside)]))
        for op, failure in summary.checks:
            failures[op].append(failure)
        decider = Decider(_STEPS)
        for op, formulas in failures.items():
            if all(map(decider.rules_out, formulas)):
                proved.append(op)
    return frozenset(proved)
