"""Enums. A member of an `IntEnum` is its integer, and any other compares only with its own kind."""

from __future__ import annotations

import ast
import enum
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from playground.frontend.python.parsing import last_name
from playground.ir.values import Operand

from .items import Composite

_BASES: dict[str, Any] = {name: getattr(enum, name) for name in ("Enum", "IntEnum", "Flag", "IntFlag")}


@dataclass(frozen=True)
class EnumClass:
    kind: type[enum.Enum]

    def __str__(self) -> str:
        return f"the enum {self.kind.__name__}"


@dataclass(frozen=True)
class Member(Composite):
    varying = ("value",)
    kind: type[enum.Enum]
    value: Operand

    def __str__(self) -> str:
        return f"a member of {self.kind.__name__}"


def is_enum(node: ast.ClassDef) -> bool:
    return len(node.bases) == 1 and last_name(node.bases[0]) in _BASES


def define(node: ast.ClassDef, number: Callable[[ast.stmt], dict[str, Any]]) -> EnumClass:
    """An enum of a kernel cell. `number` gives the constants that one of its statements defines."""
    members: dict[str, Any] = {}
    for statement in node.body:
        match statement:
            case ast.Pass() | ast.Expr(value=ast.Constant()):
                pass
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=f)) if last_name(f) == "auto":
                members[name] = enum.auto()
            case _:
                members |= number(statement)
    return EnumClass(_BASES[last_name(node.bases[0])](node.name, members))
