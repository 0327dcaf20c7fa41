"""What one symbolic thread did: its accesses, the sync points that it reached, and how it can skip them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

from playground.analysis.barriers import Clock
from playground.ir import ops
from playground.ir.types import WARP_SIZE, Buffer
from playground.ir.values import Value

from .assumptions import Assumptions
from .logic import all_equal, all_of, lt, negate
from .rewriting import Substitution, twin
from .terms import Term, TermSymbol, combine, subterms, unknown

# The lane of the thread that this one is compared with.
PEER = unknown(TermSymbol("thread", "peer"), (0, WARP_SIZE - 1))


@dataclass(frozen=True)
class ThreadPlace:
    """Where the thread is in the launch."""

    assumptions: Assumptions

    @cached_property
    def threads(self) -> list[Term]:
        extents = zip("xyz", self.assumptions.block, strict=True)
        return [unknown(TermSymbol("thread", axis), (0, extent - 1)) for axis, extent in extents]

    @cached_property
    def blocks(self) -> list[Term]:
        extents = zip("xyz", self.assumptions.grid, strict=True)
        return [unknown(TermSymbol("block", axis), (0, max(extent.high, 1) - 1)) for axis, extent in extents]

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
    """Rewrites a term about the thread as the same term about a second thread, in its block or another."""

    def __init__(self, place: ThreadPlace, same_block: bool) -> None:
        self.same_block = same_block
        self._kinds = ["thread", "position", "iteration"]
        if not same_block:
            self._kinds.append("block")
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
class SymbolicAccess:
    """An access to one buffer."""

    op: ops.Op
    buffer: Buffer
    # `wanted` holds if the thread gets here and its mask is true, and `inside` if the index is in range.
    wanted: Term
    inside: Term
    # The offset counts elements from the buffer's start. Indices are given if the view is the whole array.
    offset: Term
    indices: tuple[Term, ...] | None
    clocks: dict[Clock, Term]
    # The position in a tile or the register's number, and the iteration of each enclosing loop.
    positions: tuple[Term, ...]
    iterations: tuple[Term, ...]
    # For an addition to a counter: the number that it gets, and how much it adds.
    ticket: tuple[Term, Term] | None = None


@dataclass(frozen=True)
class SyncPoint:
    """A barrier or a warp operation."""

    op: ops.Op
    reached: Term
    iterations: tuple[Term, ...]
    # The mask as the kernel gave it, and whether that names the thread itself. If not, it waits for nobody.
    lanes: Term | None
    waits: Term
    agreed: tuple[Term, ...]


@dataclass(frozen=True)
class Bypass:
    """A path that skips some sync points, in these iterations of the enclosing loops."""

    taken: Term
    iterations: tuple[Term, ...]
    sync_points: range
    by_returning: bool = False
    # If given, the path leaves the innermost loop, and so skips the sync points of its later iterations.
    # This is the condition under which a thread goes on to the next iteration.
    repeats: Term | None = None


@dataclass
class Summary:
    place: ThreadPlace
    uses: list[SymbolicAccess] = field(default_factory=list)
    # Each check, and where it fails.
    checks: list[tuple[ops.Op, Term]] = field(default_factory=list)
    # If asked for: each result of integer arithmetic, and whether it is sure to be in range.
    arithmetic: list[tuple[Value, bool]] = field(default_factory=list)
    # Each loop, and the most iterations that it starts. None if its counter may overflow.
    iterations: list[tuple[ops.JumpTarget, int | None]] = field(default_factory=list)
    sync_points: list[SyncPoint] = field(default_factory=list)
    bypasses: list[Bypass] = field(default_factory=list)
    # For each vote, by the label of its mask: the enclosing loops' iterations, and what holds in every
    # lane that the mask names.
    voters: dict[str, tuple[tuple[Term, ...], Term]] = field(default_factory=dict)
    # For each unknown of the kinds "data" and "guess", the op and the variable that it stands for.
    origins: dict[str, tuple[ops.Op, str]] = field(default_factory=dict)
