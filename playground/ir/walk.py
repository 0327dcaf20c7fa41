"""Generic ways through the IR, driven by the ops' own fields."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

from playground.diagnostics import Span

from . import ops
from .hardware import TensorMap, WarpSpecialise
from .values import Access, Field, Value, View

_Node = TypeVar("_Node")
_NODES = (ops.Op, View, Access, Field, ops.Window, TensorMap)
_DEFINING_FIELDS = ("result", "index")


@cache
def _operand_fields(kind: Any) -> tuple[str, ...]:
    return tuple(f.name for f in dataclasses.fields(kind) if f.name not in _DEFINING_FIELDS)


def regions(op: ops.Op) -> tuple[ops.Region, ...]:
    if isinstance(op, ops.If):
        return op.then, op.otherwise
    if isinstance(op, WarpSpecialise):
        return op.producer, op.consumer
    return (op.body,) if isinstance(op, (ops.For, ops.Loop, ops.Block)) else ()


def walk(region: ops.Region) -> Iterator[ops.Op]:
    """Every op in source order, nested ones included."""
    for op in region:
        yield op
        for inner in regions(op):
            yield from walk(inner)


def result_of(op: ops.Op) -> Value | None:
    result: Value | None = op.index if isinstance(op, ops.For) else getattr(op, "result", None)
    return result


def operands(node: object) -> tuple[Value, ...]:
    """The values and variables that an op (or a view, or a tuple of such) mentions."""
    if isinstance(node, _NODES):
        # Every pass asks, and a node never changes, so it keeps the answer.
        fields = vars(node)
        if (found := fields.get("_operands")) is None:
            kind: Any = type(node)
            found = fields["_operands"] = operands(tuple(fields[name] for name in _operand_fields(kind)))
        return found
    values: list[Value] = []
    for item in node if isinstance(node, tuple) else (node,):
        if isinstance(item, Value):
            values.append(item)
        elif isinstance(item, (tuple, _NODES)):
            values += operands(item)
    return tuple(values)


def substitute(node: _Node, replace: Callable[[Value], Value]) -> _Node:
    """A copy of an op or a view with other operands. Regions are shared, not rewritten."""
    item: Any = node
    if isinstance(item, Value):
        item = replace(item)
    elif isinstance(item, tuple):
        item = tuple(substitute(part, replace) for part in item)
    elif isinstance(item, _NODES):
        kind: Any = type(item)
        fields = {name: substitute(getattr(item, name), replace) for name in _operand_fields(kind)}
        item = dataclasses.replace(item, **fields)
    copy: _Node = item
    return copy


def place_of(op: ops.Op) -> Access | ops.Window | None:
    """What an op reads or writes, if anything."""
    place: Access | ops.Window | None = getattr(op, "access", None) or getattr(op, "window", None)
    return place


def view_of(op: ops.Op) -> View | None:
    place = place_of(op)
    return None if place is None else place.view


def opt_out_of(op: ops.Op) -> Span | None:
    """The `unsafe` under which an access or a barrier was written."""
    opt_out: Span | None = getattr(place_of(op) or op, "unsafe", None)
    return opt_out


def reads(op: ops.Op) -> bool:
    if isinstance(op, ops.Atomic):
        return op.operation != "store"
    return isinstance(op, (ops.Load, ops.LoadTile))


def writes(op: ops.Op) -> bool:
    if isinstance(op, ops.Atomic):
        return op.operation != "load"
    return isinstance(op, (ops.Store, ops.StoreTile))


def remove_dead_code(body: ops.Region) -> None:
    """Drops pure ops and variables that no effect depends on."""
    makers: dict[Value, list[ops.Op]] = {}
    pending: list[ops.Op] = []
    for op in walk(body):
        if isinstance(op, (ops.Declare, ops.Assign)):
            makers.setdefault(op.variable, []).append(op)
        elif isinstance(op, ops.Pure):
            makers[op.result] = [op]
        else:
            pending.append(op)
    live = set(pending)
    while pending:
        for value in operands(pending.pop()):
            needed = makers.pop(value, [])
            live.update(needed)
            pending.extend(needed)

    def sweep(region: ops.Region) -> None:
        region[:] = [op for op in region if op in live]
        for op in region:
            for inner in regions(op):
                sweep(inner)

    sweep(body)
