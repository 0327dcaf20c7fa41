"""Keeps the overhang of a tile, which holds no data, out of a kernel's results.

A load with no `padding_mode=` fills its overhang with zeros, like any other. This pass follows which elements
those are through the finished IR, and adds the masks that a careful programmer would have written:

    x = load(a, j, 128)             x = load(a, j, 128)
    top = max(x)             =>     top = max(where(arange(128) < a.shape[0] - j * 128, x, -inf))

    edges       what is known of a tile's overhang: a few scalars for each axis, and never a tile of flags
    scalars     the arithmetic on those scalars, and which conditions hide an overhang by hand
    totals      the ops that update a running total, which an element with no data leaves as it is
    masks       the tiles of flags and the checks, built only where an op needs them
    tracking, arithmetic, algebra, follow
                the rule for each op; each of these builds on the one before
    divisors    why dividing by a zero that comes from padding is not a fault
    launches    what a launch's shapes settle: that no tile overhangs, or that an input is too short
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.slices import remove_dead_code
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.program import Program
from playground.ir.verify import verify

from .follow import Follower
from .launches import unpadded_windows
from .tracking import Mode, Variables


def _follow(b: IRBuilder, program: Program, mode: Mode) -> Follower:
    """Rewrites the program again until what is assumed of its variables stops changing."""
    assumed: Variables = {}
    while True:
        follower = Follower(b, program, mode, assumed)
        if follower.assigned == assumed:
            remove_dead_code(follower.body)
            return follower
        assumed = follower.assigned


def _for_running(program: Program, mode: Mode) -> Follower:
    return _follow(IRBuilder(program.span, "tile", program.index_dtype), program, mode)


def resolve(program: Program) -> tuple[Program, Program]:
    """The program for any launch, and the one for launches in which no tile overhangs. They are one and the
    same unless the first needs masks."""
    whole = program
    if program.has(ops.Combined):
        whole = verify(replace(program, body=_for_running(program, "whole").body))
    if not unpadded_windows(program):
        return whole, whole
    follower = _for_running(program, "ragged")
    if not (follower.masks.are_used or follower.masks.checks):
        return whole, whole
    speculations = {follower.renamed.get(value, value): each for value, each in program.speculations.items()}
    ragged = verify(replace(program, body=follower.body, speculations=speculations))
    return ragged, whole if follower.masks.are_used else ragged


def written_out(b: IRBuilder, program: Program) -> Program:
    """For translation: the masks as plain `where`s, with no checks."""
    if not (unpadded_windows(program) or program.has(ops.Combined)):
        return program
    return replace(program, body=_follow(b, program, "written").body)


def needs_padding_mode(program: Program) -> bool:
    """Whether the program would mean something else if its zero padding held no data."""
    follower = _for_running(program, "unpadded")
    return follower.masks.are_used or follower.masks.checks
