"""A race or a divergent barrier that the proof must rule out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from playground.ir import ops
from playground.ir.types import Buffer

from .terms import Term

# "duplicate" is a tile that stores two of its elements at one address. "overlay" is two arrays in dynamic
# shared memory that cover the same bytes, which is a mistake only if a value is lost.
Kind = Literal["race", "duplicate", "overlay", "divergence", "disagreement", "short warp"]


@dataclass(frozen=True)
class CandidateRace:
    kind: Kind
    ops: tuple[ops.Op, ...]
    # Holds for any two threads that go wrong in this way, and perhaps for others.
    formula: Term
    # The two threads' flat block numbers.
    blocks: tuple[Term, Term]
    buffer: Buffer | None = None
    # The two addresses, for saying what could not be followed.
    addresses: tuple[Term, ...] = ()
    # Whether the launch is refused even if no witness is found.
    needs_proof: bool = True
