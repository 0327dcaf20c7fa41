"""Checks the order of a launch's pipelines and arrive-and-wait barriers."""

from __future__ import annotations

from dataclasses import replace

from playground.diagnostics import OwnershipError, RaceError, UnprovedError
from playground.safety import pipelines

from . import proofs
from .plan import Plan


def require_order(plan: Plan) -> None:
    if plan.build.lowered is not plan.build.source:
        pipelines.require_order(plan.build.source, plan.geometry, plan.scalars)


def traceable(plan: Plan) -> Plan:
    """The chip's instructions are made for a safe launch, and their barriers could hide a race. So of any
    other launch the source is traced, which shows what is wrong."""
    try:
        if plan.build.source.track == "simt" and plan.build.lowered is not plan.build.source:
            proofs.require_safe(plan)
            require_order(plan)
    except (OwnershipError, RaceError, UnprovedError):
        return replace(plan, build=replace(plan.build, is_traced_as_written=True))
    return plan
