"""Decides which ops are statements, and which are parts of the expression that uses them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Protocol

from playground.ir import ops
from playground.ir.rewriting import with_regions
from playground.ir.values import Value
from playground.ir.walk import defined, walk

from .nodes import EXCHANGES, CallRoutine, Conditional, Routine, only_computes, use_counts, used

# What the front end calls the variables that the user did not write.
NAMELESS = ("", "chosen", "chosen.", "result", "result.")


class Style(Protocol):
    """What a language says about its expressions."""

    has_choice: ClassVar[bool]
    most_nested: ClassVar[int]

    def may_nest(self, op: ops.Op, user: ops.Op) -> bool: ...

    def is_free(self, op: ops.Op) -> bool: ...


class Nesting:
    def __init__(self, routine: Routine, style: Style) -> None:
        self.routine, self.style = routine, style
        self.uses = use_counts(routine.body)
        self.nested: dict[Value, ops.Op] = {}
        self._variables = {
            op.result: op.variable.name for op in walk(routine.body) if isinstance(op, ops.Read)
        }
        self.statements = self._region(routine.body)

    def leaves(self, op: ops.Op) -> Iterator[Value]:
        """The values that a statement reads by name."""
        for value in used(op):
            if value in self.nested:
                yield from self.leaves(self.nested[value])
            elif value.constant is None:
                yield value

    def tree(self, op: ops.Op) -> Iterator[ops.Op]:
        yield op
        for value in used(op):
            if value in self.nested:
                yield from self.tree(self.nested[value])

    def _region(self, region: ops.Region) -> ops.Region:
        flat: ops.Region = []
        for op in region:
            if self.style.is_free(op):
                self.nested[defined(op)[0]] = op
            elif isinstance(op, ops.Read) and (choice := self._choice(flat[-2:], op)) is not None:
                flat[-2:] = [choice]
            else:
                flat.append(with_regions(op, self._region))
        return self._nest(flat)

    def _choice(self, before: ops.Region, read: ops.Read) -> Conditional | None:
        match before:
            case [
                ops.Declare(variable),
                ops.If(condition, [ops.Assign(a, then)], [ops.Assign(b, otherwise)]),
            ] if self.style.has_choice and variable is a is b is read.variable and self.uses[variable] == 1:
                name = self.routine.name_of(variable)
                if name in NAMELESS:
                    return Conditional(read.result, condition, then, otherwise, span=before[1].span)
        return None

    def _nest(self, region: ops.Region) -> ops.Region:
        users = {value: op for op in region for value in used(op)}
        position = {op: at for at, op in enumerate(region)}
        sizes: dict[Value, int] = {}
        candidates: set[ops.Op] = set()
        for op in region:
            size = 1 + sum(sizes.get(value, 0) for value in used(op))
            if size <= self.style.most_nested and self._could_nest(op, users):
                candidates.add(op)
                sizes[defined(op)[0]] = size
        # The statement in which each op is computed, and whether it is in an arm that may be skipped there.
        places: dict[ops.Op, tuple[ops.Op, bool]] = {}
        for op in reversed(region):
            places[op] = op, False
            if op in candidates:
                user = users[result := defined(op)[0]]
                statement, skippable = places[user]
                skippable |= _is_conditional(user) and result is not used(user)[0]
                if self._may_move(op, region[position[op] + 1 : position[statement]], skippable):
                    self.nested[result], places[op] = op, (statement, skippable)
        return [op for op in region if places[op][0] is op]

    def _could_nest(self, op: ops.Op, users: dict[Value, ops.Op]) -> bool:
        results = defined(op)
        if len(results) != 1 or isinstance(op, ops.Read | ops.Assign | ops.Declare | ops.For):
            return False
        user = users.get(results[0])
        if user is None or self.uses[results[0]] != 1 or not self.style.may_nest(op, user):
            return False
        return not self.routine.name_of(results[0])

    def _may_move(self, op: ops.Op, passed: ops.Region, skippable: bool) -> bool:
        parts = list(self.tree(op))
        parts += [
            inner for part in parts if isinstance(part, CallRoutine) for inner in walk(part.routine.body)
        ]
        # Past an assignment, it would keep that variable's old value alive.
        read = {self._variables.get(value) or self.routine.name_of(value) for value in used(op)}
        if any(isinstance(other, ops.Assign) and other.variable.name in read - {""} for other in passed):
            return False
        if isinstance(op, ops.Pure):
            return True
        if not all(only_computes(part) or isinstance(part, EXCHANGES) for part in self.tree(op)):
            return not passed and not skippable and not isinstance(op, ops.Atomic)
        if skippable and any(isinstance(part, EXCHANGES) for part in parts):
            return False
        return all(
            only_computes(other) or isinstance(other, (*EXCHANGES, ops.Assign, ops.Declare))
            for other in passed
        )


def _is_conditional(op: ops.Op) -> bool:
    return isinstance(op, Conditional) or (isinstance(op, ops.Elementwise) and op.name == "select")
