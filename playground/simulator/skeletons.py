"""Runs the control flow around a pipeline's steps, with one thread standing for each block."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from playground.diagnostics import RaceError
from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.protocol import Ending
from playground.ir.types import Number
from playground.ir.values import Value

from .lanes import Chunk
from .machine import StopLaunchError
from .run import Limits, _Launch

_CHUNK_BLOCKS = 1 << 16
# A few seconds, and the same number of steps on every machine.
_LIMITS = Limits(work=2e9)


def run_skeleton(geometry: Geometry, scalars: Mapping[Value, Number], skeleton: Program) -> Ending:
    return _run(skeleton, geometry, tuple((value, scalars[value]) for value in skeleton.inputs))


@lru_cache(maxsize=256)
def _run(skeleton: Program, geometry: Geometry, scalars: tuple[tuple[Value, Number], ...]) -> Ending:
    differ = any(isinstance(op, ops.Special) and op.name.startswith("blockIdx") for op in skeleton.all_ops)
    blocks = geometry.blocks if differ else min(geometry.blocks, 1)
    launch = _Launch(skeleton, geometry, {}, dict(scalars), None, _LIMITS, None)
    try:
        with np.errstate(all="ignore"):
            for first in range(0, blocks, _CHUNK_BLOCKS):
                launch.run_chunk(Chunk(first, min(_CHUNK_BLOCKS, blocks - first), 1))
                launch.keep_watch(None)
    except StopLaunchError:
        return False, None
    except RaceError as error:
        assert launch.machine is not None
        op = launch.simulation.code.steps[launch.machine.position]
        assert isinstance(op, ops.Op)
        return False, (op, error)
    return True, None
