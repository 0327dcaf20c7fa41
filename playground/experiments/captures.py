"""Finds the arrays that a Python function uses without being given them, as `lambda: x + y` does."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import suppress
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from playground.diagnostics import LaunchError
from playground.kernel import Kernel
from playground.runtime.arrays import ArrayArgument, describe, is_array
from playground.runtime.partition import whole

# A longer list holds data, and not a few arrays.
_LONGEST_SEARCHED = 1000


def captured_arrays(function: Any) -> list[ArrayArgument]:
    """Follows its variables into containers, attributes and the other functions of its notebook or module."""
    arrays = []
    home: dict[str, Any] | None = None
    names: set[str] = set()
    things, seen = [function], {id(function)}
    for thing in map(whole, things):
        if is_array(thing):
            # An array of a dtype that kernels lack cannot be described.
            with suppress(LaunchError):
                arrays.append(describe("an array", None, thing))
            continue
        if isinstance(thing, FunctionType):
            home = thing.__globals__ if home is None else home
            if thing.__globals__ is not home:
                continue
            names.update(_names_in(thing.__code__))
        for part in _parts(thing, names):
            if id(part) not in seen:
                seen.add(id(part))
                things.append(part)
    return arrays


def _names_in(code: CodeType) -> Iterator[str]:
    """Its globals and attributes, and those of its lambdas and comprehensions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _parts(thing: Any, names: set[str]) -> Iterator[Any]:
    if isinstance(thing, FunctionType):
        for cell in thing.__closure__ or ():
            # The variable may not be assigned yet.
            with suppress(ValueError):
                yield cell.cell_contents
        yield from (thing.__defaults__, thing.__kwdefaults__)
        yield from map(thing.__globals__.get, _names_in(thing.__code__))
    elif isinstance(thing, functools.partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif isinstance(thing, MethodType | BuiltinMethodType):
        yield from (getattr(thing, "__func__", None), thing.__self__)
    elif isinstance(thing, tuple | list | dict):
        if len(thing) <= _LONGEST_SEARCHED:
            yield from thing.values() if isinstance(thing, dict) else thing
    elif not isinstance(thing, Kernel | ModuleType | type):
        yield from (value for name, value in getattr(thing, "__dict__", {}).items() if name in names)
