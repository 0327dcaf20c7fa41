"""The ops that compute where a load goes, which a pipeline repeats to fetch the tile of a later step."""

from __future__ import annotations

from collections.abc import Iterator

from playground.analysis.boxes import is_index_arithmetic
from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.dependence import Dependence
from playground.ir.program import Program
from playground.ir.walk import operands, result_of, view_of


def reads_an_input(op: ops.Op, program: Program) -> bool:
    """Whether the op is a load that gives the same result wherever it is moved to."""
    view = view_of(op) if isinstance(op, ops.Load | ops.LoadTile) else None
    return view is not None and view.space == "global" and program.written.isdisjoint(view.buffers)


def _can_be_repeated(op: ops.Op, program: Program) -> bool:
    if isinstance(op, ops.Load) and op.result.shape and op.access.checked:
        # It must stay where it is, to report its faults.
        return False
    return is_index_arithmetic(op) or reads_an_input(op, program)


def recipe_of(load: ops.Op, loop_body: Dependence, program: Program) -> frozenset[ops.Op] | None:
    """The ops of a loop that a load depends on. None unless they are arithmetic and loads from inputs."""
    needed = data_slice(loop_body, operands(load)).kept
    return needed if all(_can_be_repeated(op, program) for op in needed) else None


def index_loads(gather: ops.Op, program: Program) -> Iterator[ops.Op]:
    """The loads of tiles, as from a page table, that lead to a gather's indices by arithmetic alone."""
    pending = [value for value in operands(gather) if value.shape]
    for value in pending:
        for op in program.dependence.sources[value]:
            if result_of(op) is value and _can_be_repeated(op, program):
                pending += [each for each in operands(op) if each.shape and each not in pending]
                if view_of(op):
                    yield op
