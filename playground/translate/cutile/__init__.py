"""Tile kernels as cuTile Python, which NVIDIA's Tile IR compiler builds."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from playground.diagnostics import CompileError
from playground.ir import ops
from playground.ir.signature import ArrayFacts
from playground.ir.values import Value
from playground.ir.walk import result_of, walk
from playground.lowering.mapping import mapped_body

from ..decompile.generics import Generics, most_general
from ..decompile.nodes import FLOORING, used
from ..decompile.outlining import outline
from ..decompile.recording import RecordedKernel
from ..decompile.rewriting import TranslationPass
from ..subject import Original, Output
from .accesses import Accesses, Windows
from .module import CuTileUnit, CuTileWriter
from .rules import Rules


def write(subject: Original) -> Output:
    return most_general(_with_any_strides(subject), _write)


def write_for_launch(subject: Original, band: int | None) -> Output:
    """With every constant written in, the partition's map applied, and no asserts, which would trap."""
    subject = _with_any_strides(subject)
    return _write(RecordedKernel(subject, subject.signature, ()), {}, True, band)


def _with_any_strides(subject: Original) -> Original:
    if subject.program.track != "tile":
        raise CompileError(
            f"cuTile has only tile kernels, but {subject.header.name} says what one thread does",
            subject.header.span,
            hint='Write it in a %%tile cell, or translate it to="rust".',
        )
    facts = [
        replace(each, unit_strides=(False,) * len(each.unit_strides), ends_aligned=False)
        if isinstance(each, ArrayFacts)
        else each
        for each in subject.signature.arguments
    ]
    return replace(subject, signature=replace(subject.signature, arguments=tuple(facts)))


class _Mapping(TranslationPass):
    """Applies a partition's map. Its dividends are never negative, so cuTile's `//` and `%` are right."""

    def mapped(self, body: ops.Region, band: int) -> ops.Region:
        self._theirs = set(map(result_of, walk(body)))
        with self.b.inside([]):
            return self.run(mapped_body(self.b, self.recording.program, body, band))

    def rewrite(self, op: ops.Op) -> Value | None:
        if isinstance(op, ops.Elementwise) and op.name in FLOORING and op.result not in self._theirs:
            op = replace(op, name=FLOORING[op.name])
        return self.keep(op)


def _require_no_strides(recording: RecordedKernel, body: ops.Region) -> None:
    for op, (name, view) in product(walk(body), recording.program.arrays.items()):
        if not set(view.strides).isdisjoint(used(op)):
            raise CompileError(
                f"this needs the strides of {name} as numbers, which cannot be translated to cuTile",
                op.span,
                hint=f"Load from {name} itself, and not through a pointer.",
            )


def _write(
    recording: RecordedKernel, generics: Generics, is_launched: bool = False, band: int | None = None
) -> Output:
    body = Accesses(recording, keeps_asserts=not is_launched).settle(
        Windows(recording).run(recording.program.body)
    )
    body = _Mapping(recording).mapped(body, band) if band else body
    body = Rules(recording).settle(body)
    _require_no_strides(recording, body)
    unit = CuTileUnit(recording, generics, body)
    kernel = CuTileWriter(unit, outline(recording, body))
    lines = unit.module(kernel.text())
    if recording.subject.header.contract is not None:
        unit.note("The contract is left out.")
    unit.note("cuTile proves nothing about races, and leaves a tile that lies outside its array undefined.")
    return unit.output(lines if is_launched else [*lines, "", "", *kernel.launch()], "python", kernel.passed)
