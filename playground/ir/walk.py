"""Generic ways through the IR, driven by the ops' own fields."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeVar

from playground.diagnostics import Span

from . import ops
from .hardware import TensorMap
from .values import Access, Field, Value, View

_Node = TypeVar("_Node")
_NODES = (ops.Op, View, Access, Field, ops.Window, TensorMap)
_DEFINING_FIELDS = ("result", "index")
_SETTING_VARIABLES = (ops.Assign, ops.Declare)


@cache
def _operand_fields(kind: Any) -> tuple[str, ...]:
    return tuple(f.name for f in dataclasses.fields(kind) if f.name not in _DEFINING_FIELDS)


@cache
def region_fields(kind: Any) -> tuple[str, ...]:
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return tuple(f.name for f in fields if f.type in ("Region", "ops.Region"))


def regions(op: ops.Op) -> list[ops.Region]:
    kind: Any = type(op)
    return [getattr(op, name) for name in names] if (names := region_fields(kind)) else []


def walk(region: ops.Region) -> Iterator[ops.Op]:
    """Every op in source order, nested ones included."""
    for op in region:
        yield op
        kind: Any = type(op)
        for name in region_fields(kind):
            yield from walk(getattr(op, name))


def result_of(op: ops.Op) -> Value | None:
    result: Value | None = op.index if isinstance(op, ops.For) else getattr(op, "result", None)
    return result


def defined(op: ops.Op) -> tuple[Value, ...]:
    """An op's results, or the variable that it declares or assigns."""
    if isinstance(op, _SETTING_VARIABLES):
        return (op.variable,)
    return getattr(op, "results", ()) if (result := result_of(op)) is None else (result,)


def operands(node: object) -> tuple[Value, ...]:
    """The values and variables that an op (or a view, or a tuple of such) mentions."""
    # Every pass asks, and a node never changes, so it keeps the answer.
    found: tuple[Value, ...] | None = getattr(node, "_operands", None)
    if found is not None:
        return found
    if isinstance(node, _NODES):
        kind: Any = type(node)
        fields = vars(node)
        found = fields["_operands"] = _values_in([fields[name] for name in _operand_fields(kind)])
        return found
    return _values_in((node,))


def _values_in(items: Iterable[object]) -> tuple[Value, ...]:
    values: list[Value] = []
    for item in items:
        if isinstance(item, Value):
            values.append(item)
        elif isinstance(item, tuple):
            values += _values_in(item)
        elif isinstance(item, _NODES):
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
