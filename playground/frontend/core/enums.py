"""Enums. A member of an `IntEnum` is its integer, and any other compares only with its own kind."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from playground.ir.values import Operand

from .items import Composite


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
