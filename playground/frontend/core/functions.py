"""Functions and the cells that define them, as the rest of the compiler sees them in any language."""

from __future__ import annotations

import ast
import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from playground.diagnostics import CompileError, KernelError, Label, Source, Span
from playground.frontend.python.parsing import assigned_names, span_of
from playground.ir.program import Track
from playground.ir.signature import NO_DEFAULT, Header

if TYPE_CHECKING:
    from .compilation import Compilation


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


@dataclass(frozen=True, eq=False)
class Function:
    node: ast.FunctionDef
    module: Module
    # It was taken from an object of real Numba's, which may have been given signatures.
    is_adopted: bool = False
    adopted_signatures: tuple[str, ...] = ()
    language: ClassVar[str] = "python"

    def __str__(self) -> str:
        return f"the function {self.name}"

    @property
    def name(self) -> str:
        return self.node.name

    @property
    def doc(self) -> str:
        return ast.get_docstring(self.node) or ""

    @property
    def parameter_text(self) -> str:
        return ast.unparse(self.node.args)

    @cached_property
    def span(self) -> Span:
        return span_of(self.module.source, self.node)

    @cached_property
    def returns_value(self) -> bool:
        returned = (node.value for node in ast.walk(self.node) if isinstance(node, ast.Return))
        return any(v is not None and not (isinstance(v, ast.Constant) and v.value is None) for v in returned)

    @cached_property
    def local_names(self) -> frozenset[str]:
        return frozenset(assigned_names(self.node.body))


class RustFunction(ABC):
    """A function of a Rust cell. The front end behind it is loaded only when such a cell is run."""

    language: ClassVar[str] = "rust"
    name: str
    span: Span
    module: Module
    returns_value: bool
    doc: str
    parameter_text: str

    def __str__(self) -> str:
        return f"the function {self.name}"

    @abstractmethod
    def header(self, compilation: Compilation) -> Header:
        """Its generics are keyword-only constants, after the other parameters."""

    @abstractmethod
    def check(self, compilation: Compilation) -> None:
        """Raises the errors that do not depend on the arguments."""

    @abstractmethod
    def build(self, compilation: Compilation, arguments: dict[str, Any]) -> None:
        """Builds it as a kernel, given a view, a value or a constant for each parameter of its header."""

    @abstractmethod
    def inline(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """Builds a call of it from Python."""

    @abstractmethod
    def constants(self) -> dict[str, object]:
        """Those of its cell that it uses."""

    @abstractmethod
    def with_constants(self, values: Mapping[str, object]) -> RustFunction:
        """The function as it would be if these constants had other values."""


AnyFunction = Function | RustFunction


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
            hint="Mend that cell and run it again.",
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
