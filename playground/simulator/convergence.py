"""Checks the ops that must be fully convergent: pipelines, arrive-and-wait barriers and fragments.

Unlike at a barrier, no thread of the group may have returned, and all must give the same operands.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from playground.diagnostics import Label, RaceError
from playground.ir import ops
from playground.ir.types import WARP_SIZE

from .lanes import first_true
from .machine import Machine, StopLaunchError


def _need(op: ops.Convergent) -> str:
    return "all 32 lanes of a warp" if op.group == "warp" else "all the threads of a block"


def reworded(op: ops.Convergent, divergence: RaceError) -> RaceError:
    return RaceError(
        f"{_need(op)} must make this call together, but only some do",
        *divergence.labels,
        hint=f"Let every thread of the {op.group} come here as often as the others, and guard only the work "
        "around the call.",
    )


def require_convergence(m: Machine, op: ops.Convergent) -> None:
    chunk = m.chunk
    if op.group == "warp" and (short := chunk.block_threads % WARP_SIZE) and m.active[:, -short:].any():
        m.refuse(op, lambda: _short_warp(op, chunk.block_threads))
        raise StopLaunchError
    if m.live.shape[1] > 1:
        size = WARP_SIZE if op.group == "warp" else chunk.block_threads
        needed = np.logical_or.reduceat(
            chunk.across(m.active), np.arange(0, chunk.block_threads, size), axis=1
        )
        if (gone := needed[:, chunk.thread[0] // size] & ~m.live).any():
            m.refuse(op, lambda: _returned(op, m.who(first_true(gone))))
            return
    leaders = chunk.thread[0] - chunk.lane[0] if op.group == "warp" else np.zeros(chunk.block_threads, int)
    for value in op.agreed:
        if (given := m[value]).shape[1] > 1:
            comparable = m.active & chunk.across(m.active)[:, leaders]
            if (differs := comparable & (given != given[:, leaders])).any():
                block, thread = first_true(differs)
                names = m.who((block, int(leaders[thread]))), m.who((block, thread))
                m.refuse(op, partial(_disagreement, op, *names))
                return


def _short_warp(op: ops.Convergent, threads: int) -> RaceError:
    return RaceError(
        f"{_need(op)} must make this call together, but the block's last warp is short",
        Label(op.span, f"of a block of {threads} threads, only {threads % WARP_SIZE} are in that warp"),
        hint="Launch blocks of a multiple of 32 threads.",
    )


def _returned(op: ops.Convergent, who: str) -> RaceError:
    return RaceError(
        f"{_need(op)} must make this call together, but some have returned",
        Label(op.span, f"{who} has ended before this"),
        hint="Keep the idle threads going, and guard their work with an `if` in place of the `return`.",
    )


def _disagreement(op: ops.Convergent, first: str, second: str) -> RaceError:
    source = op.span.language.warp_index if op.group == "warp" else "blockIdx"
    return RaceError(
        f"{_need(op)} must name the same tile here",
        Label(op.span, f"{first} and {second} name different ones"),
        hint=f"They move one tile together. Compute its index from {source}, and not from the thread's own.",
    )
