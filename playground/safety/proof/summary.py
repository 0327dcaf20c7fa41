"""What one symbolic thread did: its accesses, the barriers that it reached, and its ways around them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from playground.ir import ops
from playground.ir.types import WARP_SIZE, Buffer

from .assumptions import Assumptions
from .logic import all_equal, all_of, lt, negate
from .rewriting import Substitution, twin
from .terms import Symbol, Term, combine, subterms, unknown

# Each counts the barriers of one kind that a thread has passed. Two threads are at the same stage of their
# work where the counts are equal, provided that no barrier diverges. "warp" counts those shared with `PEER`.
Clock = Literal["grid", "block", "warp"] | tuple[type[ops.Op], ops.SplitBarrier]

# The lane of the thread that this one is compared with.
PEER = unknown(Symbol("thread", "peer"), (0, WARP_SIZE - 1))


@dataclass(frozen=True)
class Place:
    """Where the thread is in the launch."""

    assumptions: Assumptions

    @cached_property
    def threads(self) -> list[Term]:
        extents = zip("xyz", self.assumptions.block, strict=True)
        return [unknown(Symbol("thread", axis), (0, extent - 1)) for axis, extent in extents]

    @cached_property
    def blocks(self) -> list[Term]:
        extents = zip("xyz", self.assumptions.grid, strict=True)
        return [unknown(Symbol("block", axis), (0, max(extent.high, 1) - 1)) for axis, extent in extents]

    @cached_property
    def exists(self) -> Term:
        return all_of(map(lt, self.blocks, self.assumptions.grid))

    @cached_property
    def flat_thread(self) -> Term:
        extents = self.assumptions.block
        return combine((math.prod(extents[:axis]), term) for axis, term in enumerate(self.threads))

    @cached_property
    def flat_block(self) -> Term:
        (x, y, z), (width, height, _) = self.blocks, self.assumptions.grid
        return x + (y + z * height) * width

    @cached_property
    def lane(self) -> Term:
        return self.flat_thread % WARP_SIZE

    @cached_property
    def warp(self) -> Term:
        return self.flat_thread // WARP_SIZE

    def moved_to(self, flat_thread: Term) -> Substitution:
        extents = self.assumptions.block
        places = (flat_thread // math.prod(extents[:axis]) % extents[axis] for axis in range(3))
        return Substitution(dict(zip(self.threads, places, strict=True)))


class Other:
    """Turns a term about the thread into the same about a second one, in the same block or in another."""

    def __init__(self, place: Place, same_block: bool) -> None:
        self.same_block = same_block
        self._kinds = ("thread", "position", "turn") + ("block",) * (not same_block)
        self._renaming = Substitution({})
        self._seen: set[Term] = set()
        ids = place.threads if same_block else place.blocks
        self.is_distinct = negate(all_equal(ids, [self(term) for term in ids]))

    def __call__(self, root: Term) -> Term:
        for term in list(subterms(root, self._seen)):
            self._seen.add(term)
            if term.op == "unknown" and term.data[0].kind in self._kinds:
                self._renaming.add(term, twin(term))
        return self._renaming(root)


@dataclass(frozen=True)
class Use:
    """An access to one buffer."""

    op: ops.Op
    buffer: Buffer
    # The thread gets here and wants the element, and the element is in range.
    wanted: Term
    inside: Term
    # In elements from the buffer's first; and as indices, if they are those of the whole array.
    offset: Term
    indices: tuple[Term, ...] | None
    clocks: dict[Clock, Term]
    # The place in a tile, or the register, and the turns of the loops around.
    positions: tuple[Term, ...]
    turns: tuple[Term, ...]
    # For an addition to a counter: the number that it gets, and how much it adds.
    ticket: tuple[Term, Term] | None = None


@dataclass(frozen=True)
class Meeting:
    """A barrier or a warp operation."""

    op: ops.Op
    reached: Term
    turns: tuple[Term, ...]
    # The mask as the kernel gave it, and whether that names the thread itself. If not, it waits for nobody.
    lanes: Term | None
    waits: Term
    agreed: tuple[Term, ...]


@dataclass(frozen=True)
class Bypass:
    """A way to miss some of the meetings, in the same `turns` of the loops around."""

    taken: Term
    turns: tuple[Term, ...]
    meetings: range
    by_returning: bool = False
    # If given, the meetings are those of later turns of the last loop, which goes on where this holds.
    repeats: Term | None = None


@dataclass
class Summary:
    place: Place
    uses: list[Use] = field(default_factory=list)
    # Each check, and where it fails.
    checks: list[tuple[ops.Op, Term]] = field(default_factory=list)
    meetings: list[Meeting] = field(default_factory=list)
    bypasses: list[Bypass] = field(default_factory=list)
    # For each vote, by the label of its mask: the turns around, and what holds in every lane that it names.
    voters: dict[str, tuple[tuple[Term, ...], Term]] = field(default_factory=dict)
    # For each unknown of the kinds "data" and "guess", the op and the variable that it stands for.
    origins: dict[str, tuple[ops.Op, str]] = field(default_factory=dict)
