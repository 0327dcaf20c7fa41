"""Merges the values and variables that stand for one variable of the user's, and names each.

The IR has a variable for each place where paths join, and copies between them. Two that are never needed
at once can share storage, after which their copy does nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from playground.ir import ops
from playground.ir.values import Value
from playground.ir.walk import defined, regions, walk

from .nesting import NAMELESS, Nesting
from .nodes import ReturnValues, Routine
from .text import numbered

Live = frozenset[Value]
# The statements that lead from a routine's body down to one of them, each with the region that it is in.
Path = tuple[tuple[int, ops.Op], ...]


@dataclass(eq=False)
class VariableSlot:
    """A variable of the output."""

    values: list[Value]
    name: str
    # The values that are live at the same time as one of these, and so cannot share the slot.
    interfering: set[Value]
    is_given: bool = False
    assignments: int = 0
    # It is declared by this statement, or else just before it.
    first: ops.Op | None = None
    # The first statement that assigns it.
    maker: ops.Op | None = None
    mentions: list[Path] = field(default_factory=list)


def copied(op: ops.Op) -> Value | None:
    return op.value if isinstance(op, ops.Assign) else op.variable if isinstance(op, ops.Read) else None


class SlotAllocation:
    def __init__(self, routine: Routine, nesting: Nesting) -> None:
        self.routine, self.nesting = routine, nesting
        self._interfering: dict[Value, set[Value]] = defaultdict(set)
        self._needed: set[ops.Op] = set()
        self._live(nesting.statements, frozenset(), {})
        self.slots: dict[Value, VariableSlot] = {}
        for value in routine.parameters:
            self._slot(value).is_given = True
        statements = list(walk(nesting.statements))
        for op in statements:
            for value in defined(op):
                self._slot(value).is_given |= isinstance(op, ops.For)
        self._indices = {op.index for op in statements if isinstance(op, ops.For)}
        for op in sorted(statements, key=lambda op: not isinstance(op, ops.Read)):
            if (source := copied(op)) in self.slots and source is not None:
                self._merge(self.slots[defined(op)[0]], self.slots[source], isinstance(op, ops.Read))
        self.statements = self._without_idle(nesting.statements)
        self._note_mentions(self.statements, ())

    def _slot(self, value: Value) -> VariableSlot:
        name = self.routine.name_of(value)
        fresh = VariableSlot([value], "" if name in NAMELESS else name, self._interfering[value])
        return self.slots.setdefault(value, fresh)

    def _live(self, region: ops.Region, live: Live, exits: dict[object, Live]) -> Live:
        """The values that are live before a region, given those after it and at the targets of its jumps."""
        for op in reversed(region):
            match op:
                case ops.Break(target) | ops.Continue(target):
                    live = exits[type(op), target]
                case ops.Return() | ReturnValues():
                    live = frozenset()
                case ops.If(_, then, otherwise):
                    live = self._live(then, live, exits) | self._live(otherwise, live, exits)
                case ops.Block(target, body):
                    live = self._live(body, live, exits | {(ops.Break, target): live})
                case ops.For() | ops.Loop():
                    live = self._live_in_loop(op, live, exits)
                case ops.Declare(variable) if variable not in live:
                    continue
                case _:
                    self._needed.add(op)
                    live = self._define(op, live)
            live |= frozenset(self.nesting.leaves(op))
        return live

    def _live_in_loop(self, op: ops.For | ops.Loop, after: Live, exits: dict[object, Live]) -> Live:
        head = after if isinstance(op, ops.For) else frozenset()
        while True:
            inner = exits | {(ops.Break, op.target): after, (ops.Continue, op.target): head}
            wider = head | self._define(op, self._live(op.body, head, inner) | head)
            if wider == head:
                return head
            head = wider

    def _define(self, op: ops.Op, live: Live) -> Live:
        results = defined(op)
        for result in results:
            for other in live.union(results) - {result, copied(op)}:
                self._interfering[result].add(other)
                self._interfering[other].add(result)
        return live.difference(results)

    def _merge(self, a: VariableSlot, b: VariableSlot, is_read: bool) -> None:
        if a is b or a.interfering.intersection(b.values) or self._indices.intersection(a.values + b.values):
            return
        if (a.is_given and b.is_given) or (a.name and b.name and a.name != b.name and not is_read):
            return
        b.values += a.values
        b.interfering = b.interfering | a.interfering
        b.name = b.name or a.name
        b.is_given |= a.is_given
        self.slots.update(dict.fromkeys(a.values, b))

    def _without_idle(self, region: ops.Region) -> ops.Region:
        for op in region:
            for inner in regions(op):
                inner[:] = self._without_idle(inner)
        return [op for op in region if not self._is_idle(op)]

    def _is_idle(self, op: ops.Op) -> bool:
        if isinstance(op, ops.Declare):
            return op not in self._needed
        source = copied(op)
        return source is not None and self.slots.get(source) is self.slots[defined(op)[0]]

    def _note_mentions(self, region: ops.Region, around: Path) -> None:
        for op in region:
            path = (*around, (id(region), op))
            for value in (*self.nesting.leaves(op), *defined(op)):
                if (slot := self.slots.get(value)) is not None:
                    slot.mentions.append(path)
                    if value in defined(op) and not isinstance(op, ops.Declare):
                        slot.maker = slot.maker or op
                    slot.assignments += value in defined(op) and not isinstance(op, ops.For)
            for inner in regions(op):
                self._note_mentions(inner, path)

    def all_slots(self) -> Iterator[VariableSlot]:
        return (slot for slot in dict.fromkeys(self.slots.values()) if slot.mentions or slot.is_given)

    def name(
        self, spell: Callable[[str], str], suggest: Callable[[VariableSlot], str], taken: set[str]
    ) -> None:
        """A name passes from one slot to the next once the first is done with."""
        order = {op: at for at, op in enumerate(walk(self.statements))}
        slots = list(self.all_slots())
        for slot in slots:
            if not slot.is_given or self._indices.intersection(slot.values):
                slot.first = _first_in_common(slot.mentions)
        self.declared_at: dict[ops.Op | None, list[VariableSlot]] = defaultdict(list)
        for slot in slots:
            if not slot.is_given:
                self.declared_at[slot.first].append(slot)
        theirs = {spell(slot.name) for slot in slots if slot.name}
        holders: dict[str, list[VariableSlot]] = defaultdict(list)

        ends = {slot: max((order[path[-1][1]] for path in slot.mentions), default=0) for slot in slots}

        def is_free(name: str, slot: VariableSlot) -> bool:
            # `let x = x + 1` reads the old x first.
            start = -1 if slot.first is None else order[slot.first] + (not regions(slot.first))
            return all(
                ends[other] < start and other.interfering.isdisjoint(slot.values)
                for other in holders[name][::-1]
            )

        for slot in sorted(slots, key=lambda slot: -1 if slot.first is None else order[slot.first]):
            wanted = spell(slot.name or suggest(slot))
            slot.name = next(
                name
                for name in numbered(wanted)
                if name not in taken and (name not in theirs or name == wanted == spell(slot.name or "_"))
                if is_free(name, slot)
            )
            holders[slot.name].append(slot)


def _first_in_common(paths: list[Path]) -> ops.Op:
    """The first statement that holds a mention, in the innermost region that holds them all."""
    depth = 0
    while all(
        len(path) > depth + 1
        and path[depth] == paths[0][depth]
        and path[depth + 1][0] == paths[0][depth + 1][0]
        for path in paths
    ):
        depth += 1
    return paths[0][depth][1]
