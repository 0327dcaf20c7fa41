"""Handlers for the ops that a tile scheduler adds. Lowering turns those of split-K into plain accesses."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Array, Buffer, Number
from playground.ir.values import Access, Value

from .lanes import element_at
from .machine import Machine, handles
from .memory import GlobalArray

_POISON = 0xFFFFFFFF


def workspace(program: Program, scalars: Mapping[Value, Number]) -> dict[Buffer, GlobalArray]:
    """The counts of arrivals start at zero, and the parts' sums as garbage."""
    views = program.scheduler.workspace if program.scheduler else ()
    return {
        view.buffers[0]: GlobalArray(np.full(int(scalars[view.shape[0]]), word, np.uint32), 0)
        for view, word in zip(views, (0, _POISON), strict=False)
    }


def _words(m: Machine, access: Access) -> list[tuple[int, Array]]:
    """Each active block, and the memory from the word that it names."""
    active, starts = (np.broadcast_to(each, m.chunk.shape)[:, 0] for each in (m.active, m[access.indices[0]]))
    return [
        (int(block), m.memories[access.view.buffers[0]].data[starts[block] :])
        for block in np.flatnonzero(active)
    ]


@handles(ops.EnterPiece)
def _enter_piece(m: Machine, op: ops.EnterPiece) -> None:
    """A trace of a scheduled kernel names the blocks that the GPU has."""


@handles(ops.StorePart)
def _store_part(m: Machine, op: ops.StorePart) -> None:
    tiles = np.broadcast_to(m[op.value], m.chunk.shape + op.value.shape)
    for block, words in _words(m, op.start):
        words[: tiles[block].size] = tiles[block].flatten().view(np.uint32)


@handles(ops.CountPart)
def _count_part(m: Machine, op: ops.CountPart) -> None:
    is_last = np.zeros(m.chunk.shape, bool)
    for block, words in _words(m, op.count):
        words[0] = (words[0] + 1) % m[op.parts].item()
        is_last[block] = words[0] == 0
    m[op.result] = is_last


@handles(ops.FindOtherParts)
def _find_other_parts(m: Machine, op: ops.FindOtherParts) -> None:
    is_last = np.zeros(m.chunk.shape, bool)
    for block, words in _words(m, op.count):
        if words[0] == m[op.parts].item() - 1:
            words[0], is_last[block] = 0, True
    m[op.result] = is_last


@handles(ops.SumParts)
def _sum_parts(m: Machine, op: ops.SumParts) -> None:
    shape = op.result.shape
    totals = np.broadcast_to(m[op.first_term], m.chunk.shape + shape).copy()
    for block, words in _words(m, op.start):
        for part in range(element_at(m[op.parts], (block, 0))):
            totals[block] += words[part * op.stride :][: math.prod(shape)].view(totals.dtype).reshape(shape)
    m[op.result] = totals
