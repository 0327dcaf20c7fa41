"""The meaning of a function that is marked `@ct.kernel` or `@ct.function`: cuTile Python's."""

from __future__ import annotations

from playground.ir.types import Type, f32

from .semantics import Semantics


class CuTile(Semantics):
    name = "cuTile"

    def argument_type(self, given: Type) -> Type:
        return Type(f32 if given.weak and given.dtype.is_float else given.dtype)


CUTILE = CuTile()
