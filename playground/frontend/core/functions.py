"""Functions and the cells that define them, as the rest of the compiler sees them in any language."""

from __future__ import annotations

import ast
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from playground.diagnostics import CompileError, KernelError, Label, Source, Span
from playground.ir.program import Track
from playground.ir.signature import NO_DEFAULT, Header

from .compilation import Compilation
from .semantics import Semantics

# A call takes about as long to build as this many expressions.
_STEPS_OF_A_CALL = 16


@dataclass(frozen=True, eq=False)
class Module:
    """A cell, or the surroundings of a decorated function."""

    source: Source
    track: Track
    # The notebook's names, or the function's closure and globals. They are read at each launch.
    outer: Mapping[str, object]
    # The cell's own functions, constants and imports.
    names: dict[str, Any] = field(default_factory=dict)
    # The opt-out that covers the whole cell.
    unsafe: Span | None = None
    # The statements that define its constants, in order.
    assignments: list[ast.stmt] = field(default_factory=list)


class AnyFunction(ABC):
    """A kernel or a helper. Each reader has a subclass."""

    name: str
    span: Span
    module: Module
    returns_value: bool
    doc: str

    def __str__(self) -> str:
        return f"the function {self.name}"

    @property
    def language(self) -> str:
        return self.span.language.name

    @property
    @abstractmethod
    def parameter_text(self) -> str:
        """Its parameters, as they are written."""

    # Building

    @abstractmethod
    def semantics(self, caller: Semantics) -> Semantics:
        """The dialect that it is in, which may depend on its caller's. A launch counts as PLAIN."""

    @abstractmethod
    def header(self, compilation: Compilation) -> Header:
        """Its generics, if it has any, are keyword-only constants after the other parameters."""

    @abstractmethod
    def check(self, compilation: Compilation) -> None:
        """Raises the errors that do not depend on the arguments."""

    @abstractmethod
    def build(self, compilation: Compilation, arguments: dict[str, Any]) -> None:
        """Builds it as a kernel, given a view, a value or a constant for each parameter of its header."""

    @abstractmethod
    def inline(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Builds its body for these arguments, and returns its result."""

    def call(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Builds a call of it, from a function in any language."""
        compilation.count_steps(_STEPS_OF_A_CALL)
        with compilation.b.following(self.semantics(compilation.b.semantics)):
            return self.inline(compilation, arguments, keywords)

    # What it takes from its cell

    @abstractmethod
    def constants(self) -> dict[str, object]:
        """The constants that it and its helpers mention, and those that they are computed from."""

    @abstractmethod
    def with_constants(self, values: Mapping[str, object]) -> AnyFunction:
        """The function as it would be if these constants had other values. The notebook is left as it is."""

    @abstractmethod
    def mentioned_helpers(self) -> list[AnyFunction]:
        """The functions of its own cell that it names."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Is equal for two functions that differ only in their comments and their place."""

    @abstractmethod
    def device_lines(self) -> list[int]:
        """The lines of its cell that someone must see to understand it."""

    def names_dynamic_shared_memory(self) -> bool:
        """Whether its text alone shows that a launch must give it shared memory."""
        return False

    def own_helpers(self) -> dict[str, AnyFunction]:
        """The other functions of its cell that it calls, directly or through each other."""
        reached = [self]
        found: dict[str, AnyFunction] = {}
        for each in reached:
            for helper in each.mentioned_helpers():
                if helper.name != self.name and helper.name not in found:
                    found[helper.name] = helper
                    reached.append(helper)
        return found

    def outdated_constants(self) -> dict[str, object]:
        """Those that its cell computed from the notebook's constants, and would now compute differently."""
        try:
            afresh = self.with_constants({}).constants()
        except KernelError:
            afresh = {}
        own = {name: value for name, value in self.constants().items() if name in self.module.names}
        return {name: value for name, value in own.items() if repr(afresh.get(name)) != repr(value)}


@dataclass(frozen=True, eq=False)
class BrokenFunction:
    """Takes a function's place when the cell that would have replaced it fails."""

    name: str
    cause: KernelError
    returns_value: bool

    def refusal(self, use: Span | None = None) -> CompileError:
        return CompileError(
            f"{self.name} cannot be used, because its cell failed to compile: {self.cause.message}",
            *self.cause.labels,
            use and Label(use, "needed here"),
            hint="Fix that cell and run it again.",
        )


class HoldsFunction:
    """The base of the objects that stand for a kernel function in the notebook."""

    _function: AnyFunction | BrokenFunction


def python_signature(header: Header) -> inspect.Signature:
    kind = inspect.Parameter
    return inspect.Signature(
        [
            kind(
                p.name,
                kind.KEYWORD_ONLY if p.keyword_only else kind.POSITIONAL_OR_KEYWORD,
                default=None if p.ties else kind.empty if p.default is NO_DEFAULT else p.default,
            )
            for p in header.parameters
        ]
    )


@dataclass(frozen=True)
class Cell:
    functions: tuple[AnyFunction, ...]
    # In a cell that marks its kernels, the unmarked functions may be host code.
    to_check: tuple[AnyFunction, ...]
    constants: dict[str, object]
    notes: tuple[str, ...]
