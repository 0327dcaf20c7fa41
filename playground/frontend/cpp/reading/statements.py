"""Builds statements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from playground.frontend.core.control import NO_VALUE, Exit
from playground.ir.types import Array, Type
from playground.ir.values import Value

from .. import library, nodes
from . import initial_values, loops, objects
from .reader import Reader


class BodyReader(Reader):
    def statement(self, node: nodes.Statement | None) -> Any:
        return build(self, node)

    def initial_value(self, variable: nodes.Variable) -> Array:
        return initial_values.of(self, variable)


def build(r: Reader, node: nodes.Statement | None) -> Any:
    if node is None:
        return NO_VALUE
    with r.b.at(r.span(node.at)), r.b.opted_out(r.opt_out_before(node.at.file, node.at.line)):
        if isinstance(node, nodes.Declare):
            _declare(r, node.variable)
        else:
            with r.scope():
                _build(r, node)
    return NO_VALUE


def _build(r: Reader, node: nodes.Statement) -> None:
    match node:
        case nodes.Expression():
            r.discard(node)
        case nodes.Compound():
            _sequence(r, node.statements)
        case nodes.Initialise():
            r.initialise(r.place(node.target), node.value)
        case nodes.If():
            test = r.value(node.test)
            r.control.branch(test, partial(build, r, node.then), partial(build, r, node.otherwise))
        case nodes.Loop():
            loops.build(r, node)
        case nodes.Switch():
            _switch(r, node)
        case nodes.Jump(kind="goto"):
            if node.label not in r.frame.labels:
                raise r.lacks("a `goto` that jumps backward, or into a block")
            r.control.leave(r.frame.labels[node.label])
        case nodes.Jump():
            r.control.leave((r.frame.breaks if node.kind == "break" else r.frame.continues)[-1])
        case nodes.Return():
            result = NO_VALUE if node.value is None else objects.for_joining(r.b, r.value(node.value))
            if r.frame.return_ is None:
                r.control.end_thread()
            r.control.leave(r.frame.return_, result)
        case nodes.Asm():
            library.asm(r, node)


def _declare(r: Reader, variable: nodes.Variable) -> None:
    if variable.storage != "local":
        return
    r.frame.places[variable] = place = r.local(variable, variable.name, variable.type)
    if variable.initialiser is not None:
        r.initialise(place, variable.initialiser)


def _sequence(
    r: Reader,
    statements: Sequence[nodes.Statement],
    start: Callable[[dict[nodes.Label, Exit]], None] | None = None,
) -> None:
    """All that comes before a label is one block, which a jump to the label leaves:

    {   {   { start(); a; }  first: b; }  second: c; }
    """
    labels = [at for at, node in enumerate(statements) if isinstance(node, nodes.Label)]
    # A variable outlasts the block that it is declared in here.
    early = [
        node.variable for node in statements[: max(labels, default=0)] if isinstance(node, nodes.Declare)
    ]
    places = {each: r.local(each, each.name, each.type) for each in early if each.storage == "local"}
    r.frame.places |= places
    exits: dict[nodes.Label, Exit] = {}

    def up_to(count: int, exit_: Exit | None = None) -> Any:
        """Builds what comes before the label with this number, or everything."""
        end = labels[count] if count < len(labels) else len(statements)
        if exit_ is not None and isinstance(label := statements[end], nodes.Label):
            exits[label] = r.frame.labels[label.name] = exit_
        if count:
            try:
                r.control.block(partial(up_to, count - 1))
            finally:
                r.frame.labels.pop(getattr(statements[labels[count - 1]], "name", ""), None)
        elif start is not None:
            start(exits)
        for node in statements[labels[count - 1] + 1 if count else 0 : end]:
            if not (isinstance(node, nodes.Declare) and node.variable in places):
                build(r, node)
            elif node.variable.initialiser is not None:
                r.initialise(places[node.variable], node.variable.initialiser)
        return NO_VALUE

    up_to(len(labels))


def _switch(r: Reader, node: nodes.Switch) -> None:
    value: Value = r.value(node.test)

    def dispatch(break_: Exit, exits: dict[nodes.Label, Exit]) -> None:
        default = break_
        for label, exit_ in reversed(exits.items()):
            if label.value is not None:
                matches = r.b.compute("eq", Type(value.dtype), [value, label.value])
                r.control.branch(matches, partial(r.control.leave, exit_), tuple)
            elif not label.name:
                default = exit_
        r.control.leave(default)

    def body(break_: Exit) -> Any:
        r.frame.breaks.append(break_)
        try:
            _sequence(r, node.statements, partial(dispatch, break_))
        finally:
            r.frame.breaks.pop()
        return NO_VALUE

    inner = [each for each in nodes.walk(node.statements) if isinstance(each, nodes.Switch | nodes.Label)]
    own = {each for switch in (node, *inner) for each in getattr(switch, "statements", ())}
    if any(isinstance(each, nodes.Label) and not each.name and each not in own for each in inner):
        raise r.lacks("a `case` inside another statement")
    r.control.block(body)
