"""Explains a Triton kernel's fault on a GPU, by running the faulting program's offsets on the simulator."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from playground.diagnostics import KernelError, KernelFault, LaunchError
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.types import Buffer, Number
from playground.ir.values import Value
from playground.safety.proof.replays import slice_of_line
from playground.simulator import GlobalArray, Limits, simulate

from .on_simulator import simulated
from .plan import Plan

_WORK = 3e8


def outlines(plan: Plan) -> dict[Buffer, GlobalArray]:
    """The arguments without their contents, so that a launch may keep them."""
    return {
        buffer: simulated(array, np.broadcast_to(np.zeros((), array.dtype.numpy), array.span))
        for buffer, array in plan.arrays.items()
    }


def with_its_cause(
    fault: KernelError,
    source: Program,
    geometry: Geometry,
    block: int,
    arrays: Mapping[Buffer, GlobalArray],
    scalars: Mapping[Value, Number],
) -> KernelError:
    """The fault as it is, if its offsets depend on data. The `arrays` need no contents."""
    part = slice_of_line(source, fault.labels[0].span) if isinstance(fault, KernelFault) else None
    if part is None:
        return fault
    with suppress(LaunchError, MemoryError):
        blank = {
            buffer: replace(array, flat=np.zeros(array.flat.size, array.flat.dtype))
            for buffer, array in arrays.items()
        }
        blocks = [range(block, block + 1)]
        return (
            simulate(part, geometry, blank, scalars, limits=Limits(work=_WORK), blocks=blocks).fault or fault
        )
    return fault
