"""The table from the name of a function with no body to the Python function that builds it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeVar

from playground.diagnostics import CompileError
from playground.frontend.core import builtins
from playground.frontend.core.builder import Builder
from playground.ir.types import DTYPES, DType
from playground.ir.values import Access, Value, View

from .. import nodes

_Build = TypeVar("_Build", bound=Callable[..., Any])
_INTRINSICS: list[tuple[re.Pattern[str], Callable[..., Any]]] = []


class Reader(Protocol):
    """What the library needs of the walk over a function."""

    @property
    def b(self) -> Builder: ...
    def lacks(self, what: str, /) -> CompileError: ...
    def value(self, node: nodes.Expression, /) -> Any: ...
    def assign(self, node: nodes.Expression, value: Any, /) -> object: ...
    def text(self, pointer: Any, /) -> str: ...
    def for_each_text(self, pointer: Any, use: Callable[[Any], Any], /) -> None: ...
    def as_integer(self, pointer: Any, /) -> Value: ...
    def view(self, pointer: Any, dtype: DType, /) -> tuple[View, Value]: ...
    def atomic(self, pointer: Any, dtype: DType, use: Callable[[Access], Value], /) -> Value: ...


@dataclass(frozen=True)
class Call:
    reader: Reader
    function: nodes.Function
    # What the groups of the registered pattern matched in the function's name.
    parts: tuple[str, ...]

    @property
    def b(self) -> Builder:
        return self.reader.b

    @property
    def result(self) -> DType:
        return dtype_of(self.function.result)

    def builtin(self, name: str, *arguments: object) -> Any:
        """Calls the built-in that Python kernels know by this name."""
        return builtins.TABLE[name].call(self.b, list(arguments), {})


def intrinsic(pattern: str) -> Callable[[_Build], _Build]:
    """Registers `build(call, *arguments)` for the functions whose whole name matches."""

    def register(build: _Build) -> _Build:
        _INTRINSICS.append((re.compile(pattern), build))
        return build

    return register


@cache
def find(name: str) -> tuple[Callable[..., Any], tuple[str, ...]] | None:
    for pattern, build in _INTRINSICS:
        if found := pattern.fullmatch(name.removeprefix("__builtin_")):
            return build, found.groups("")
    return None


def call(reader: Reader, function: nodes.Function, arguments: Sequence[Any]) -> Any:
    if (found := find(function.name)) is None:
        raise reader.lacks(f"the function {function.qualified_name}")
    build, parts = found
    result = build(Call(reader, function, parts), *arguments)
    return () if result is None else result


def dtype_of(kind: nodes.Type) -> DType:
    assert isinstance(kind, nodes.Scalar)
    return next(dtype for dtype in DTYPES if dtype.name == kind.dtype)


@intrinsic("__pg_lacks")
def _lacks(call: Call, what: object) -> None:
    raise call.reader.lacks(call.reader.text(what))


@intrinsic("__pg_is_known")
def _is_known(call: Call, number: Value) -> Value:
    return call.b.value(number.constant is not None)


@intrinsic("expect|__nanosleep|assume|assume_aligned|unreachable|prefetch")
def _hint(call: Call, *arguments: object) -> object:
    """It only advises the compiler or the scheduler. If it has a result, that is its first argument."""
    return arguments[0] if call.function.result.leaves else None
