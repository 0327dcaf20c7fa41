"""Which op owns or borrows which elements: the borrow checker of lazy launches.

Each op has a ticket, and each ticket comes after those of the op's inputs. Two uses of an element, one of
them a write, are allowed only if one ticket comes after the other. A ticket keeps no op and no array alive,
so dropping an op frees both, even while an error about it is still in hand.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Literal, TypeVar
from weakref import WeakMethod, WeakSet

from playground.diagnostics import KernelError, Label, LaunchError, OwnershipError
from playground.safety.overlap import overlaps

from . import sites
from .storage import MemoryRegion

# Guards the record of holders and the scheduler alike.
lock = threading.RLock()

Node = TypeVar("Node")
State = Literal["recorded", "running", "finished", "failed", "cancelled", "taken over", "captured"]


@dataclass(frozen=True)
class ArrayUse:
    name: str
    region: MemoryRegion
    writes: bool


@dataclass(frozen=True)
class _Replaced:
    """An op that lost an array to a newer one, with the ops that followed from it."""

    holder: Ticket
    array_name: str
    chain: set[Ticket]


@dataclass(eq=False)
class Ticket:
    # The name of the kernel or the method. Empty if the op only picks from its inputs' results.
    name: str
    site: sites.CallSite
    on_end: WeakMethod[Callable[[], None]]
    after: list[Ticket] = field(default_factory=list)
    uses: Sequence[ArrayUse] = ()
    state: State = "recorded"
    # What driving the op raises.
    error: BaseException | None = None
    followers: WeakSet[Ticket] = field(default_factory=WeakSet)
    # The chains that it took over in one run of a cell, and those that they had taken over.
    replaced: list[_Replaced] = field(default_factory=list)
    # Whether it has been asked to run. If it could not start, the user has already seen an error.
    was_driven: bool = False
    # A cache of tickets that it is known to come after, which shortens later searches.
    _behind: set[Ticket] = field(default_factory=set)

    @property
    def has_ended(self) -> bool:
        return self.state not in ("recorded", "running")

    def raise_any_error(self) -> None:
        """Raises a copy: a traceback on the kept one would keep the caller's other ops alive."""
        if self.error is not None:
            raise copy.copy(self.error) if isinstance(self.error, KernelError) else self.error

    def follow(self, earlier: Ticket) -> None:
        self.after.append(earlier)
        earlier.followers.add(self)

    def comes_after(self, earlier: Ticket) -> bool:
        if any(earlier is each or earlier in each._behind for each in _reached(self, lambda t: t.after)):
            self._behind.add(earlier)
            return True
        return False

    def with_followers(self) -> set[Ticket]:
        return set(_reached(self, lambda ticket: list(ticket.followers)))

    def end(self, state: State, error: BaseException | None = None) -> None:
        """Gives its arrays back. Those that follow a ticket with an error, and have not started, end too."""
        for ticket in self.with_followers() if error else (self,):
            if ticket is self or ticket.state == "recorded":
                # In this order, an interrupt in between cannot leave an array held for ever.
                _release(ticket)
                ticket.state, ticket.error = state, error
                if (tell := ticket.on_end()) is not None:
                    tell()

    def history(self) -> list[Ticket]:
        """The tickets that do some work, up to this one, each after those that it follows."""
        tickets = in_order(self, lambda ticket: ticket.after)
        named = (
            t for t in tickets if t.name and not (t.name == "then" and t.state in ("finished", "captured"))
        )
        # A launch that waited for a `then` has a second ticket, from the same call.
        return list({id(ticket.site): ticket for ticket in reversed(list(named))}.values())[::-1]


def in_order(last: Node, inputs: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """All that lead up to `last`, each after its inputs."""
    order, seen, stack = [], {last}, [(last, iter(inputs(last)))]
    while stack:
        if (found := next((each for each in stack[-1][1] if each not in seen), None)) is None:
            order.append(stack.pop()[0])
        else:
            seen.add(found)
            stack.append((found, iter(inputs(found))))
    return order


def _reached(start: Ticket, neighbours: Callable[[Ticket], Iterable[Ticket]]) -> Iterator[Ticket]:
    """`start` and the tickets beyond it that have not ended. A chain can be too long for recursion."""
    seen, queue = {start}, [start]
    for ticket in queue:
        yield ticket
        for other in neighbours(ticket):
            if other not in seen and not other.has_ended:
                seen.add(other)
                queue.append(other)


@dataclass(frozen=True)
class _ThenCall:
    """A call of the user's function by `then`, which is in progress."""

    ticket: Ticket
    # Nothing has run, so no values can be read or written.
    is_capturing: bool
    # What is recorded meanwhile, on arrays that are promised to the rest of the chain.
    recorded: list[Ticket] = field(default_factory=list)


_then_call: ContextVar[_ThenCall | None] = ContextVar("then", default=None)
_holder_checks: ContextVar[bool] = ContextVar("holder_checks", default=False)

# For each memory, and for its writers and its readers: the tickets that hold some of it, oldest first.
# A value says whether the ticket was recorded in the order in which it will run.
_holders: dict[tuple[object, bool], dict[Ticket, bool]] = {}


def _release(ticket: Ticket) -> None:
    for use in ticket.uses:
        holders = _holders.get(key := (use.region.memory, use.writes), {})
        if holders.pop(ticket, None) is not None and not holders:
            _holders.pop(key, None)


def anything_to_ask() -> bool:
    return not _holder_checks.get() and bool(_holders or _then_call.get())


def _conflicts(use: ArrayUse, asker: Ticket | None, later: set[Ticket]) -> Iterator[tuple[Ticket, ArrayUse]]:
    """The holders that nothing orders with `asker`, newest first."""
    for writes in (True, False) if use.writes else (True,):
        holders = _holders.get((use.region.memory, writes), {})
        # A copy, since the garbage collector may end a ticket at any moment.
        for ticket in reversed(list(holders)):
            for held in ticket.uses if ticket not in later else ():
                if (held.region.memory, held.writes) != (use.region.memory, writes):
                    continue
                is_same = held.region == use.region and use.region.footprint.size > 0
                if not is_same and not overlaps(held.region.footprint, use.region.footprint):
                    continue
                if not (ticket.has_ended or (asker is not None and asker.comes_after(ticket))):
                    yield ticket, held
                elif writes and is_same and holders.get(ticket) and not later:
                    break
            else:
                continue
            # Every older writer of these elements comes before this one.
            break


def _refusal(use: ArrayUse, holder: Ticket, held: ArrayUse, who: str) -> OwnershipError:
    name, verb = held.name, "write" if use.writes else "read"
    progress = "is still running" if holder.state == "running" else "has not run yet"
    hint = (
        f"Call the op's sync() first, or its cancel(). To {verb} {name} afterwards in the same chain,\n"
        "pass the op on, as in op.first(), or use op.then(...)."
    )
    return OwnershipError(
        f"{name} is {'owned' if held.writes else 'borrowed'} by {holder.name}, a lazy op that {progress}",
        Label(holder.site.span, f"{'owns' if held.writes else 'borrows'} {name}"),
        Label(sites.here().span, f"{who}would {verb} it"),
        hint=hint,
    )


def _later_in_this_chain() -> set[Ticket]:
    """Inside a `then`, the rest of the chain has not begun, and waits for whatever is done here."""
    then = _then_call.get()
    return set() if then is None else then.ticket.with_followers()


def require_free(uses: Iterable[ArrayUse], who: str = "") -> None:
    """For a read, a write or a launch that is about to happen."""
    if not anything_to_ask():
        return
    if (then := _then_call.get()) is not None and then.is_capturing:
        raise LaunchError(
            "nothing runs while a graph is captured, so no values can be read or written here",
            sites.here().span,
            hint="Let the function of then() only record more launches.",
        )
    with lock:
        later = _later_in_this_chain()
        for use in uses:
            for holder, held in _conflicts(use, None, later):
                raise _refusal(use, holder, held, f"{who} " if who else "")


def lend(ticket: Ticket, uses: Sequence[ArrayUse]) -> None:
    """A new op takes its outputs from ops that have not started, unless that would lose a step of a loop.

    A refusal changes nothing.
    """
    with lock:
        later = _later_in_this_chain()
        conflicts = [(use, *conflict) for use in uses for conflict in _conflicts(use, ticket, later)]
        losers: dict[Ticket, ArrayUse] = {}
        ended: set[Ticket] = set()
        for use, holder, held in sorted(conflicts, key=lambda conflict: not conflict[2].writes):
            if use.writes and holder.state == "recorded" and holder not in ended:
                losers[holder] = held
                ended |= holder.with_followers()
        for use, holder, held in conflicts:
            if holder not in ended:
                raise _refusal(use, holder, held, f"{ticket.name} ")
        replaced = [
            each
            for holder, held in losers.items()
            if holder.site.is_in_same_run(ticket.site) and not holder.was_driven
            for each in (_Replaced(holder, held.name, holder.with_followers()), *holder.replaced)
        ]
        for each in replaced:
            if any(older.site == ticket.site for older in each.chain):
                raise _lost_step(each, ticket)
        ticket.replaced = replaced
        for holder, held in losers.items():
            holder.end("taken over", _takeover(holder, held, ticket))
        ticket.uses = uses
        for use in uses:
            _holders.setdefault((use.region.memory, use.writes), {})[ticket] = not later
        if (then := _then_call.get()) is not None and any(
            any(_conflicts(use, ticket, set())) for use in uses
        ):
            then.recorded.append(ticket)


def require_no_lost_steps(ticket: Ticket) -> None:
    """An op that was taken over says so when it is driven. One that has also been dropped never will."""
    for each in ticket.replaced:
        if all(older.on_end() is None for older in each.chain):
            ticket.end("failed", _lost_step(each, ticket))
            ticket.raise_any_error()


def _lost_step(lost: _Replaced, newer: Ticket) -> OwnershipError:
    older, name = lost.holder, lost.array_name
    labels = [Label(newer.site.span, f"each op that is recorded here takes {name} from the one before")]
    if older.site != newer.site:
        labels = [
            Label(newer.site.span, "the later step"),
            Label(older.site.span, f"the earlier step, which loses {name} before it has run"),
        ]
    return OwnershipError(
        f"an earlier step of {older.name} would never run, because a later op takes {name} over",
        *labels,
        hint="To run every step, chain them by passing each op's result to the next:\n"
        f"    step = {name}  # or its partition\n"
        "    for ...:\n"
        f"        step = {newer.name}.lazy(step, ...).first()  # or [i], if it is not the first argument\n"
        "    step.sync()\n"
        "Or sync() each op before you record the next. To discard an op, cancel() it first.",
    )


def _takeover(older: Ticket, held: ArrayUse, newer: Ticket) -> OwnershipError:
    return OwnershipError(
        f"this op of {older.name} can no longer run: a newer one of {newer.name} has taken {held.name} over",
        Label(newer.site.span, f"the newer op, which writes {held.name}"),
        Label(older.site.span, f"the older, which {'owned' if held.writes else 'borrowed'} it"),
        hint="Drive the newer op. To run both, sync the older before you record the newer,\n"
        "or chain them: pass on the older's result, as in op.first(), or use op.then(...).",
    )


@contextmanager
def inside_then(ticket: Ticket, is_capturing: bool) -> Iterator[list[Ticket]]:
    """Surrounds the function of a `then`. Gives the tickets that must join the chain, or else end."""
    then = _ThenCall(ticket, is_capturing)
    token = _then_call.set(then)
    try:
        yield then.recorded
    finally:
        _then_call.reset(token)


@contextmanager
def as_the_holder() -> Iterator[None]:
    """Inside, launches do not ask who holds their arrays, because the caller checks that itself."""
    token = _holder_checks.set(True)
    try:
        yield
    finally:
        _holder_checks.reset(token)
