"""Rust kernels as Python."""

from __future__ import annotations

from playground.ir import ops
from playground.ir.walk import walk

from ..decompile.generics import Generics, most_general
from ..decompile.idioms import recognise
from ..decompile.nodes import use_counts
from ..decompile.outlining import outline
from ..decompile.recording import RecordedKernel
from ..subject import Original, Output
from .mma import MmaByShuffles
from .rules import PythonRules
from .statements import PythonUnit
from .threads import PythonThreadWriter
from .tiles import PythonTileWriter


def write(subject: Original) -> Output:
    return most_general(subject, _write)


def _name_own_indices(body: ops.Region) -> None:
    uses = use_counts(body)
    for op in walk(body):
        if isinstance(op, ops.Special) and (witness := op.result.type.witness) and uses[op.result] > 1:
            op.result.name = (
                op.result.name or {"index_1d": "i", "row": "own_row", "column": "own_col"}[witness]
            )


def _write(recording: RecordedKernel, generics: Generics) -> Output:
    if recording.subject.header.loops_over_pieces:
        # Python has no loop over a partition's pieces, so the kernel computes which tiles to write.
        for buffer in (view.buffers[0] for view in recording.program.arrays.values()):
            if piece := buffer.piece:
                recording.note(f"It is written for tiles of {buffer.name} of shape {piece}, and for one map.")
                buffer.role, buffer.piece = "Mut", None
    body = MmaByShuffles(recording).run(recognise(recording))
    _name_own_indices(body)
    rules = PythonRules(recording, body)
    body = rules.settle(body)
    unit = PythonUnit(recording, generics, body, rules.flattened)
    writer = PythonTileWriter if recording.program.track == "tile" else PythonThreadWriter
    kernel = writer(unit, outline(recording, body))
    return unit.output(unit.module(kernel.text()), "python", kernel.passed)
