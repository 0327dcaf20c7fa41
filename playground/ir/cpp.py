"""The user's CUDA C++, where it is left to NVRTC."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from playground.diagnostics import Label, Source

from .types import bf16, boolean, f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64

_T = TypeVar("_T")
_DIRECTIVE_OR_LETTER = re.compile(r"((?<=\n)[ \t]*#(?:.*\\\n)*.*)|.")

CPP_NAMES = {
    boolean: "bool",
    i8: "signed char",
    i16: "short",
    i32: "int",
    i64: "long long",
    u8: "unsigned char",
    u16: "unsigned short",
    u32: "unsigned int",
    u64: "unsigned long long",
    f16: "__half",
    bf16: "__nv_bfloat16",
    f32: "float",
    f64: "double",
}


@dataclass(frozen=True, eq=False)
class Unit:
    """A C++ cell or string. Ranges count the characters of a text."""

    source: Source
    # Of the source and of the user's headers, with the magic's line and the host code blanked.
    texts: dict[Source, str]
    # The header that a line includes.
    includes: dict[tuple[Source, int], Source]
    kernels: tuple[tuple[Source, range], ...]
    macros: tuple[str, ...]
    # The names that it mentions, but does not define as a macro or a type.
    mentioned: frozenset[str]
    functions: frozenset[str]


@dataclass(eq=False)
class Twin:
    """Holds the Python function that the simulator runs in place of some C++, once there is one."""

    name: str
    function: Callable[..., Any] | None = None
    is_given: bool = False
    # What the reader lacks, so that a twin is needed.
    cause: Label | None = None


@dataclass(frozen=True, eq=False)
class Callee:
    """One overload or instance of a device function."""

    name: str
    unit: Unit
    # With its namespaces and template arguments.
    spelling: str
    parameter_types: tuple[str, ...]
    twin: Twin
    # The template arguments that are not taken from the call's own.
    constants: dict[str, object]

    def __str__(self) -> str:
        return self.spelling

    def in_order(self, numbers: Iterable[_T], arrays: Iterable[_T]) -> list[_T]:
        sources = iter(numbers), iter(arrays)
        return [next(sources[kind.endswith("*")]) for kind in self.parameter_types]


def blanked(text: str, *ranges: range) -> str:
    """The same lines and columns, with nothing in `ranges` but the directives, which later code may need."""
    characters = list(text)
    for part in ranges:
        characters[part.start : part.stop] = _DIRECTIVE_OR_LETTER.sub(
            lambda found: found[1] or " ", text[part.start : part.stop]
        )
    return "".join(characters)
