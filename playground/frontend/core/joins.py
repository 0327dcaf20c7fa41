"""Merges what names hold where run-time paths join: after a branch, a block or a loop's iteration.

A reader keeps a plain dict from names to items: values, literals, views, tuples of these, or
anything else that exists only at compile time. Where paths join, `_Joiner` makes a plan for each
name: the item itself if all paths agree on it, else the same structure with variables for leaves.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any

from playground.ir import ops
from playground.ir.types import Type, next_serial
from playground.ir.values import FALSE, NO_TICKET, Address, Fragment, Value, Variable, View

from .builder import Builder
from .items import ABSENT, Composite, Conflict, Unknown, absorb, describe, same_kind_of_tuple

Names = dict[str, Any]

_MOST_PASSES = 16


@dataclass(frozen=True)
class JoinEdge:
    """The end of a region, from which control goes to a join."""

    region: ops.Region
    names: Names

    def restricted_to(self, kept: set[str]) -> JoinEdge:
        return JoinEdge(
            self.region, {name: self.names[name] for name in filter(kept.__contains__, self.names)}
        )


class _Joiner:
    def __init__(self, b: Builder, name: str, first_local: int, unset: bool) -> None:
        self.b = b
        self.name = name
        self.first_local = first_local
        self.unset = unset

    def join(self, items: Sequence[Any], force: bool = False) -> Any:
        items = [item for item in items if item is not ABSENT] or items
        if (model := next((item for item in items if isinstance(item, Composite)), None)) is not None:
            items = [model.adopt(item) for item in items]
        first = items[0]
        if unknown := [item for item in items if isinstance(item, Unknown)]:
            return first if all(item is first for item in items) else absorb(unknown)
        if conflicts := [item for item in items if isinstance(item, Conflict)]:
            return conflicts[0]
        if all(isinstance(item, Value | bool | int | float) for item in items):
            return self._numbers(items, force)
        if all(isinstance(item, frozenset) for item in items):
            # What a pointer may point to.
            return frozenset().union(*items)
        if all(isinstance(item, tuple) and len(item) == len(first) for item in items):
            parts = [self.join(column, force) for column in zip(*items, strict=True)]
            conflicts = [part for part in parts if isinstance(part, Conflict)]
            return conflicts[0] if conflicts else same_kind_of_tuple(first, parts)
        if isinstance(first, Composite) and all(map(first.is_like, items)):
            if self._holds_local(first.with_parts([None] * len(first.varying))):
                return Conflict(describe(first), "nothing")
            joined = self.join([item.parts() for item in items], force)
            return joined if isinstance(joined, Conflict) else first.with_parts(joined)
        if all(isinstance(item, View) and describe(item) == describe(first) for item in items):
            return self._views(items)
        if all(isinstance(item, Fragment) and describe(item) == describe(first) for item in items):
            return replace(first, registers=self.join([item.registers for item in items], force))
        if all(type(item) is type(first) and item == first for item in items):
            # What was computed on one path does not outlive it, and only the kinds above become variables.
            return Conflict(describe(first), "nothing") if self._holds_local(first) else first
        return _conflict(items)

    def _numbers(self, items: Sequence[Any], force: bool) -> Any:
        first = items[0]
        if not force and all(_same(item, first) for item in items) and not self._is_local(first):
            return first
        types = [item.type if isinstance(item, Value) else None for item in items]
        is_weak_float = types[0] is not None and types[0].weak and types[0].dtype.is_float
        if all(found is not None and found == types[0] for found in types) and not is_weak_float:
            # A variable that may be unset may hold zero, which is not the thread's own index.
            return Variable(replace(first.type, witness=None) if self.unset else first.type, self.name)
        if any(found and found.points_to for found in types):
            buffers = dict.fromkeys(buffer for item in items for buffer in item.type.points_to)
            return Variable(Type(first.dtype, points_to=tuple(buffers)), self.name)
        shapes = {found.shape if found else () for found in types}
        stated = {found.dtype for found in types if found and not found.weak}
        kinds = {found.dtype.is_float for found in types if found}
        # Tiles must agree, except that a weak one yields.
        if shapes != {()} and (len(shapes) > 1 or len(stated) > 1 or len(kinds) > 1):
            return _conflict(items)
        return Variable(self.b.semantics.joined_type(self.b, items).reshaped(shapes.pop()), self.name)

    def _is_local(self, item: object) -> bool:
        if isinstance(item, Variable):
            return True
        if not isinstance(item, Value) or isinstance(item, Address):
            return False
        return item.constant is None and item.serial >= self.first_local

    def _holds_local(self, item: object) -> bool:
        if isinstance(item, Value):
            return self._is_local(item)
        if isinstance(item, View | tuple):
            return any(map(self._holds_local, _parts(item)))
        if is_dataclass(item) and not isinstance(item, type):
            return any(self._holds_local(getattr(item, part.name)) for part in fields(item))
        return False

    def _views(self, views: Sequence[View]) -> View:
        def part(suffix: str, values: Iterable[Any]) -> Any:
            return _Joiner(self.b, f"{self.name}_{suffix}", self.first_local, self.unset).join(list(values))

        joined = View(
            views[0].name if len({view.name for view in views}) == 1 else self.name,
            part("data", (view.base for view in views)),
            part("offset", (view.offset for view in views)),
            part("shape", (view.shape for view in views)),
            part("stride", (view.strides for view in views)),
            part("valid", (view.valid for view in views)),
            # A tile that some path has not waited for needs a variable, whose zero is no ticket.
            _Joiner(self.b, f"{self.name}_ticket", self.first_local, self.unset).join(
                [view.ticket for view in views], self.unset and views[0].ticket is not NO_TICKET
            ),
        )
        if self.unset and any(_variables(joined)):
            # Variables start at zero, so a view that was never assigned is never accessed.
            return replace(joined, valid=Variable(FALSE.type, f"{self.name}_valid"))
        return joined


def _same(a: object, b: object) -> bool:
    if isinstance(a, Value) and isinstance(b, Value):
        return a is b or (a.constant is not None and a.type == b.type and _same(a.constant, b.constant))
    return type(a) is type(b) and repr(a) == repr(b)


def _conflict(items: Sequence[object]) -> Conflict:
    first, *others = dict.fromkeys(describe(item) for item in items)
    return Conflict(first, others[0] if others else "something else")


def _parts(item: Any) -> tuple[Any, ...]:
    if isinstance(item, View):
        return item.base, item.offset, item.shape, item.strides, item.valid, item.ticket
    if isinstance(item, Fragment):
        return (item.registers,)
    if isinstance(item, Composite):
        return item.parts()
    return item if isinstance(item, tuple) else ()


def _variables(plan: Any) -> Iterable[Variable]:
    if isinstance(plan, Variable):
        yield plan
    for part in _parts(plan):
        yield from _variables(part)


def _outline(plan: Any) -> Any:
    """A plan without the identity of its variables, to tell when a loop's types have settled."""
    if isinstance(plan, Variable):
        return replace(plan.type, points_to=()), frozenset(plan.type.points_to)
    if isinstance(plan, View | Fragment | Composite | tuple):
        return tuple(_outline(part) for part in _parts(plan))
    return Conflict if isinstance(plan, Conflict) else repr(plan) if isinstance(plan, float) else plan


def _assign(b: Builder, plan: Any, item: Any, current: Any = None) -> None:
    """Emits the assignments that make `plan` hold `item`. It holds `current` already."""
    if item is ABSENT:
        return
    if isinstance(plan, Variable):
        if item is not current:
            b.emit(ops.Assign, plan, b.coerce(item, plan.dtype))
        return
    held, item = _parts(current), plan.adopt(item) if isinstance(plan, Composite) else item
    for position, part in enumerate(_parts(plan)):
        _assign(b, part, _parts(item)[position], held[position] if held else None)


def _read(b: Builder, plan: Any) -> Any:
    if isinstance(plan, Variable):
        return b.make(ops.Read, plan.type, plan)
    if isinstance(plan, View):
        return View(plan.name, *(_read(b, part) for part in _parts(plan)))
    if isinstance(plan, Fragment):
        return replace(plan, registers=_read(b, plan.registers))
    if isinstance(plan, Composite):
        return plan.with_parts(_read(b, part) for part in plan.parts())
    return same_kind_of_tuple(plan, (_read(b, part) for part in plan)) if isinstance(plan, tuple) else plan


def _assign_on(b: Builder, edge: JoinEdge, plans: Names, current: Names) -> None:
    jump = [edge.region.pop()] if edge.region and isinstance(edge.region[-1], ops.JUMPS) else []
    with b.inside(edge.region), b.at(edge.region[-1].span if edge.region else b.span):
        for name, plan in plans.items():
            if name in edge.names:
                _assign(b, plan, edge.names[name], current.get(name))
    edge.region.extend(jump)


def _declare(b: Builder, plans: Names, edges: Sequence[JoinEdge]) -> None:
    for name, plan in plans.items():
        for variable in _variables(plan):
            b.emit(ops.Declare, variable, unset=any(name not in edge.names for edge in edges))


def join(b: Builder, edges: Sequence[JoinEdge], first_local: int, emit: Callable[[], object]) -> Names | None:
    """Emits a construct whose `edges` join after it. Returns what names hold there, if it is reached."""
    plans: Names = {}
    for name in dict.fromkeys(name for edge in edges for name in edge.names):
        items = [edge.names[name] for edge in edges if name in edge.names]
        # Even a constant needs a variable if some path skips it, so that reading it there is a fault.
        unset = len(items) < len(edges)
        plans[name] = _Joiner(b, name, first_local, unset).join(items, force=unset)
    _declare(b, plans, edges)
    for edge in edges:
        _assign_on(b, edge, plans, {})
    emit()
    return {name: _read(b, plan) for name, plan in plans.items()} if edges else None


class LoopVariables:
    """The variables that carry a loop's names from one iteration to the next, and out of the loop."""

    def __init__(self, b: Builder, entry: Names, assigned: Iterable[str]) -> None:
        self.b, self.entry, self.assigned = b, entry, list(assigned)
        self.first_local, self.passes = next_serial(), 0
        self.plans = {
            name: _Joiner(b, name, self.first_local, False).join([entry[name]], force=True)
            for name in self.assigned
            if name in entry
        }
        self.at_start: Names = {}
        # The plans of the numbers that have another dtype after the loop than inside it.
        self.only_afterwards: Names = {}

    def read_at_start(self) -> Names:
        self.at_start = {name: _read(self.b, plan) for name, plan in self.plans.items()}
        return self.entry | self.at_start

    def settle(self, continues: list[JoinEdge], breaks: list[JoinEdge]) -> bool:
        """Widens the variables to hold what these edges bring. Returns whether they already could."""
        afterwards = self._widened(continues + breaks)
        # What a `break` gives a number is no reason for it to have another type inside the loop.
        repeated = self._widened(continues) if breaks else {}
        widened = afterwards | {
            name: plan
            for name, plan in repeated.items()
            if name in self.entry and _differ_in_dtype(plan, afterwards[name])
        }
        if {n: _outline(p) for n, p in widened.items()} == {n: _outline(p) for n, p in self.plans.items()}:
            self.only_afterwards = {n: p for n, p in afterwards.items() if _differ_in_dtype(self.plans[n], p)}
            return True
        self.plans, self.passes = widened, self.passes + 1
        if self.passes == _MOST_PASSES:
            raise self.b.error(
                "the types of this loop's variables keep changing", "Give each a type before the loop."
            )
        return False

    def _widened(self, edges: list[JoinEdge]) -> Names:
        widened = {}
        for name in self.assigned:
            items = [edge.names[name] for edge in edges if name in edge.names]
            if any(_declared_since(item, self.first_local) for item in items):
                # Each pass declares such an array anew, so it cannot be carried from one to the next.
                widened[name] = Conflict("an array declared inside the loop", "nothing")
            elif items := [self.plans[name], *items] if name in self.plans else items:
                unset = name not in self.entry
                widened[name] = _Joiner(self.b, name, self.first_local, unset).join(items, force=unset)
        return widened

    def assign(self, continues: list[JoinEdge], breaks: list[JoinEdge]) -> None:
        """Declares the variables before the loop, and assigns them there and on each edge."""
        b, own = self.b, self.only_afterwards
        for plans in (self.plans, own):
            _declare(b, plans, [JoinEdge(b.region, self.entry)])
            for name, plan in plans.items():
                if name in self.entry:
                    _assign(b, plan, self.entry[name])
        on_breaks = {name: plan for name, plan in self.plans.items() if name not in own}
        for edges, plans in ((continues, self.plans), (breaks, on_breaks)):
            for edge in edges:
                _assign_on(b, edge, plans, self.at_start)
                _assign_on(b, edge, own, {})

    def read_afterwards(self) -> Names:
        plans = self.plans | self.only_afterwards
        return self.entry | {name: _read(self.b, plan) for name, plan in plans.items()}


def _differ_in_dtype(a: object, b: object) -> bool:
    return isinstance(a, Variable) and isinstance(b, Variable) and a.dtype is not b.dtype


def _declared_since(item: Any, first_local: int) -> bool:
    if isinstance(item, View):
        return any(
            buffer.space in ("shared", "local") and buffer.serial >= first_local for buffer in item.buffers
        )
    return any(_declared_since(part, first_local) for part in _parts(item))
