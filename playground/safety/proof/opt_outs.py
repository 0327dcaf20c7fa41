"""Proves what Rust had to write as `unsafe`, to tell which of those opt-outs a launch does not need."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from playground.diagnostics import Span
from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.types import Number
from playground.ir.values import Value
from playground.ir.walk import opt_out_of, place_of

from .prover import Attempt, prover_of


@lru_cache(maxsize=64)
def _without(program: Program, lifted: frozenset[Span]) -> tuple[Program, dict[ops.Op, Span]]:
    """The program without these opt-outs, and which of them each of its ops was written under."""
    origins: dict[ops.Op, Span] = {}

    def lift(op: ops.Op) -> ops.Region:
        if (span := opt_out_of(op)) is None or span not in lifted:
            return [op]
        if (place := place_of(op)) is None:
            changes: dict[str, Any] = {"unsafe": None}
        else:
            changes = {"window" if isinstance(place, ops.Window) else "access": replace(place, unsafe=None)}
        origins[op := replace(op, **changes)] = span
        return [op]

    kept = tuple(span for span in program.opt_outs if span not in lifted)
    return replace(program, body=rewrite(program.body, lift), opt_outs=kept), origins


def with_fewest_opt_outs(
    program: Program, geometry: Geometry, scalars: Mapping[Value, Number]
) -> tuple[Program, Attempt | None] | None:
    """The program with only the opt-outs that it needs, and its proof. None if it needs them all."""
    lifted = frozenset(span for span in program.opt_outs if span.language.forces_opt_outs)
    while lifted:
        stricter, origins = _without(program, lifted)
        if not (prover := prover_of(stricter)).has_work:
            return stricter, None
        if (attempt := prover.attempt(geometry, scalars)).is_proved:
            return stricter, attempt
        suspected = {origins.get(op) for each in attempt.open_candidates for op in each.candidate.ops}
        lifted = lifted - suspected if lifted & suspected else frozenset()
    return None
