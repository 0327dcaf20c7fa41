"""Branches, loops, early exits and the bodies of inlined functions, for the reader of any language.

A reader passes in a function that builds each part, and this module runs it with the right variables:

    control.branch(test, lambda: read(node.then), lambda: read(node.otherwise))
    control.loop(assigned, lambda loop: read(node.body))
    control.leave(loop.break_)

A jump raises `Diverged`, so that the reader builds nothing more on that path. Where paths come together,
`joins` turns the names that differ between them into variables of the IR.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import compress, count, repeat
from operator import is_not
from typing import Any, ClassVar, NoReturn

from playground.ir import ops
from playground.ir.program import UnrolledIteration
from playground.ir.types import Type, next_serial
from playground.ir.values import Message, Operand, Value

from . import joins
from .builder import Builder
from .items import Counted
from .joins import JoinEdge, Names

Build = Callable[[], Any]
EmitLoop = Callable[[ops.JumpTarget, ops.Region], ops.Op]

# The name under which paths bring their value to a join. The dot keeps it apart from the user's names.
CHOSEN = "chosen."
# The value of a construct that has none.
NO_VALUE = ()

_MOST_UNROLLED_ITERATIONS = 16384


class Diverged(Exception):
    """Control has jumped away, so the rest of this path is not built."""


@dataclass(frozen=True)
class Exit:
    """Where a `break`, `continue` or `return` goes, and the edges that lead there."""

    jump: type[ops.Break | ops.Continue]
    target: ops.JumpTarget
    # The name of the value that a jump brings, or "" if it brings none.
    result: str = ""
    edges: list[JoinEdge] = field(default_factory=list)


@dataclass(frozen=True)
class LoopExits:
    break_: Exit
    continue_: Exit


Iteration = Callable[[LoopExits], Any]


@dataclass
class PathState:
    """The variables on the path that is being built, and the constructs that are open around it."""

    names: Names = field(default_factory=dict)
    exits: list[Exit] = field(default_factory=list)
    # The innermost is last.
    loops: list[LoopExits] = field(default_factory=list)
    # While a constant is computed, every loop is unrolled.
    is_folding: bool = False

    def checkpoint(self, b: Builder) -> Callable[[], None]:
        """Returns a function that undoes all that is built from now on, except the ops themselves."""
        names = dict(self.names)
        lists: list[list[Any]] = [b.declared, b.opt_outs, *(each.edges for each in self.exits)]
        lengths = list(map(len, lists))

        def roll_back() -> None:
            self.names = dict(names)
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]

        return roll_back


class Control:
    """Builds control flow. A reader overrides the first few methods where its language has more rules."""

    # Whether a variable ends with the block that declares it, as in Rust and C++ but not in Python.
    has_block_scope: ClassVar[bool] = False

    def __init__(self, b: Builder, state: PathState | None = None) -> None:
        self.b, self.state = b, state or PathState()

    def scoped(self) -> AbstractContextManager[None]:
        """Surrounds each path. A language with block scope forgets the path's own variables here."""
        return nullcontext()

    def require_one_type(self, items: Sequence[Any]) -> None:
        """Is given the values that several paths bring to one join."""

    def align_arms(self, edges: Sequence[JoinEdge]) -> None:
        """May convert the values of a branch's arms before they are joined."""

    def select(self, test: Value, items: Sequence[Operand]) -> Value:
        return self.b.where(test, items[0], items[1])

    def resume(self, names: Names | None, result: str) -> Any:
        """Goes on after a join. Returns the value that the paths brought, which may be a Conflict."""
        if names is None:
            raise Diverged
        self.state.names = names
        return names.pop(result, NO_VALUE)

    def _path(self, names: Names, build: Build, result: str = "") -> Names | None:
        """Returns the variables at the end of one path, with its value as `result`; None if it jumps away."""
        # Once a name has been deleted, `dict(names)` is several times slower than this.
        self.state.names = names.copy()
        try:
            with self.scoped():
                item = build()
        except Diverged:
            return None
        if result:
            self.state.names[result] = item
        return self.state.names

    # Branches

    def branch(
        self,
        test: Value,
        then: Build,
        otherwise: Build,
        *,
        assigned: Iterable[str] | None = None,
        result: str = CHOSEN,
    ) -> Any:
        """An `if`, as a statement or an expression. Arms that only compute a number become a select.

        If the reader knows which names the arms may assign, the others need not be compared.
        """
        if test.constant is not None:
            with self.scoped():
                return then() if test.constant else otherwise()
        b, before, first_local = self.b, self.state.names, next_serial()
        regions: list[ops.Region] = [[], []]
        edges = []
        for region, arm in zip(regions, (then, otherwise), strict=True):
            with b.inside(region):
                if (names := self._path(before, arm, result)) is not None:
                    edges.append(JoinEdge(region, names))
        self.align_arms(edges)
        items = [edge.names[result] for edge in edges]
        self.require_one_type(items)
        changed = {result, *(_changed(before, edges) if assigned is None else assigned)}
        if len(edges) == 2 and changed == {result} and all(map(_only_computes, regions, items)):
            b.region.extend(op for region in regions for op in region)
            self.state.names = before
            return self.select(test, items)
        emit = partial(b.emit, ops.If, test, *regions)
        return self.resume(_joined(b, before, edges, changed, first_local, emit), result)

    # Early exits

    def leave(self, exit_: Exit, item: Any = NO_VALUE) -> NoReturn:
        names = dict(self.state.names)
        if exit_.result:
            self.require_one_type([*(edge.names[exit_.result] for edge in exit_.edges[:1]), item])
            names[exit_.result] = item
        self.b.emit(exit_.jump, exit_.target)
        exit_.edges.append(JoinEdge(self.b.region, names))
        raise Diverged

    def end_thread(self) -> NoReturn:
        self.b.emit(ops.Return)
        raise Diverged

    def block(self, build: Callable[[Exit], Any], result: str = CHOSEN, is_function: bool = False) -> Any:
        """Code that can be left early through the exit that `build` is given, such as an inlined function."""
        b, before, first_local = self.b, self.state.names, next_serial()
        exit_ = Exit(ops.Break, ops.JumpTarget(), result)
        with b.inside([]) as region, _pushed(self.state.exits, exit_):
            at_end = self._path(before, partial(build, exit_), result)
        edges = exit_.edges
        if edges and edges[-1].region is region:
            # The last op jumps to the end of the block, so it can be dropped.
            region.pop()
            at_end = edges.pop().names
        has_jumps = bool(edges)
        if at_end is not None:
            self.require_one_type([*(edge.names[result] for edge in edges[:1]), at_end[result]])
            edges.append(JoinEdge(region, at_end))
        if is_function or self.has_block_scope:
            edges = [edge.restricted_to({*before, result}) for edge in edges]
        if has_jumps:
            emit = partial(b.emit, ops.Block, exit_.target, region)
            return self.resume(_joined(b, before, edges, _changed(before, edges), first_local, emit), result)
        # No Block is needed, so its ops, and any jump that ends them, move to the region around it.
        b.region.extend(region)
        for outer in self.state.exits:
            outer.edges[:] = [JoinEdge(b.region, e.names) if e.region is region else e for e in outer.edges]
        return self.resume(edges[0].names if edges else None, result)

    # Loops

    def loop(
        self, assigned: Iterable[str], iteration: Iteration, emit: EmitLoop | None = None, result: str = ""
    ) -> Any:
        """Without `emit`, it repeats until it is left. A `break` may assign its value to the name `result`.

        The body is built again until the types of the names that it assigns stop changing.
        """
        b, state = self.b, self.state
        if emit is None and state.is_folding:
            state.names.pop(result, None)
            return self.unrolled(iteration for _ in count())
        before, roll_back = state.names, state.checkpoint(b)
        variables = joins.LoopVariables(b, before, assigned)
        is_settled = False
        while not is_settled:
            roll_back()
            target = ops.JumpTarget()
            exits = LoopExits(Exit(ops.Break, target, result), Exit(ops.Continue, target))
            breaks, continues = exits.break_.edges, exits.continue_.edges
            with b.inside([]) as region, _pushed(state.exits, exits.break_, exits.continue_):
                at_end = self._path(variables.read_at_start(), partial(self._iterate, iteration, exits))
            if at_end is not None:
                continues.append(JoinEdge(region, at_end))
            is_settled = variables.settle(continues, breaks)
        variables.assign(continues, breaks)
        if emit is not None:
            emit(target, region)
        else:
            b.emit(ops.Loop, target, region)
        return self.resume(variables.read_afterwards() if emit or breaks else None, result)

    def _iterate(self, iteration: Iteration, exits: LoopExits) -> Any:
        with _pushed(self.state.loops, exits):
            iteration(exits)
        return NO_VALUE

    def unrolled(self, iterations: Iterable[Iteration]) -> Any:
        """Builds each iteration in a block of its own, which `continue` leaves."""

        def build(break_: Exit) -> Any:
            self.b.unrolled_loops.append(built := [])
            for number, iteration in enumerate(iterations):
                # A `break` that was recorded, and yet did not end this path, depends on a run-time value.
                if self.state.is_folding and (number > _MOST_UNROLLED_ITERATIONS or break_.edges):
                    raise self.b.error("this loop does not end while compiling")
                before, first_serial = _tiles_in(self.state.names), next_serial()
                self.block(partial(one, iteration, break_))
                after = _tiles_in(self.state.names)
                carried = [
                    (tile, after[at]) for at, tile in before.items() if after.get(at, tile) is not tile
                ]
                built.append(UnrolledIteration(range(first_serial, next_serial()), tuple(carried)))
            return NO_VALUE

        def one(iteration: Iteration, break_: Exit, continue_: Exit) -> Any:
            return self._iterate(iteration, LoopExits(break_, continue_))

        return self.block(build)

    def for_each(
        self, sequence: Counted, counter: Type, assigned: Iterable[str], body: Callable[[Any, LoopExits], Any]
    ) -> None:
        """A counted loop, whose index has the type `counter`. `body` is given each element."""
        b = self.b
        bounds = [b.coerce(bound, counter.dtype) for bound in (sequence.start, sequence.stop, sequence.step)]
        known = [int(bound.constant) for bound in bounds if bound.constant is not None]
        # One for each time that the body is built.
        indices: list[Value] = []

        def iteration(index: Value | None, exits: LoopExits) -> None:
            indices.append(index or Value(counter))
            body(sequence.element(indices[-1]), exits)

        def emit(target: ops.JumpTarget, region: ops.Region) -> ops.Op:
            # A final `continue` does nothing, yet it would keep a loop of matmuls from being pipelined.
            if region and isinstance(region[-1], ops.Continue) and region[-1].target is target:
                region.pop()
            return b.emit(ops.For, target, indices[-1], *bounds, region)

        with ExitStack() as stack:
            for surround in sequence.around:
                stack.enter_context(surround())
            if (sequence.is_unrolled or self.state.is_folding) and len(known) == 3:
                self.unrolled(partial(iteration, b.cast(at, counter.dtype)) for at in range(*known))
            else:
                self.loop(assigned, partial(iteration, None), emit)


@contextmanager
def _pushed(stack: list[Any], *items: Any) -> Iterator[None]:
    stack.extend(items)
    try:
        yield
    finally:
        del stack[-len(items) :]


def _changed(before: Names, edges: Sequence[JoinEdge]) -> set[str]:
    """The names that some path has assigned. A long kernel has thousands, so no Python loop visits them."""
    found: set[str] = set()
    for edge in edges:
        earlier = map(before.get, edge.names, repeat(object()))
        found.update(compress(edge.names, map(is_not, edge.names.values(), earlier)))
    return found


def _joined(
    b: Builder, before: Names, edges: Sequence[JoinEdge], changed: set[str], first_local: int, emit: Build
) -> Names | None:
    joined = joins.join(b, [edge.restricted_to(changed) for edge in edges], first_local, emit)
    return None if joined is None else before | joined


def _only_computes(region: ops.Region, item: Any) -> bool:
    is_scalar = isinstance(item, bool | int | float) or (isinstance(item, Value) and not item.shape)
    return is_scalar and all(isinstance(op, ops.Pure) for op in region)


def choose(b: Builder, test: Value, then: Build, otherwise: Build) -> Any:
    """A conditional expression whose arms assign no variable. The result may be a Conflict."""
    return Control(b).branch(test, then, otherwise, result="chosen")


def assert_that(b: Builder, test: Value, message: Callable[[], Message]) -> None:
    """The message is computed only if the test fails, because it may index with the bad value."""
    with b.inside([]) as region:
        b.check(test, "assert", ("assertion failed: ", *message()))
    if test.constant:
        return
    if test.shape or all(isinstance(op, ops.Pure | ops.Check) for op in region):
        b.region.extend(region)
    else:
        b.emit(ops.If, b.apply("not", test), region, [])


def require_step(b: Builder, step: Value) -> None:
    """A counted loop whose step is zero would never end."""
    if step.constant == 0:
        raise b.error("the step of a range cannot be zero")
    b.check(b.apply("ne", step, 0), "step", ("the step of this range is zero",))


def _tiles_in(names: Names) -> dict[str, Value]:
    return {name: item for name, item in names.items() if isinstance(item, Value) and item.shape}
