"""What a Python expression can stand for at compile time, besides values, views, literals and tuples."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from playground.diagnostics import CompileError, KernelError, Label, Source, Span
from playground.ir.flow import Unknown
from playground.ir.program import Track
from playground.ir.signature import Header
from playground.ir.targets import CONSTANT_BYTES
from playground.ir.types import Array, DType, Role, boolean, from_numpy
from playground.ir.values import Message, Operand, Value

from .parsing import assigned_names, span_of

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
class Helper:
    """A function given to a built-in, with the means to inline it."""

    description: str
    call: Callable[[list[Any]], Any]

    def __str__(self) -> str:
        return self.description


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


@dataclass(frozen=True)
class Namespace:
    """A module or a group of built-ins, such as `cuda` or `cuda.atomic`."""

    # The prefix of its members in the table of built-ins.
    prefix: str
    spelling: str = field(compare=False)
    # Such as "math" or "numpy", whose functions have that library's meaning.
    library: str = field(default="", kw_only=True)

    def __str__(self) -> str:
        return f"the namespace {self.spelling}"


@dataclass(frozen=True)
class Foreign:
    """An imported name that means nothing in a kernel. Only using it is an error."""

    spelling: str


@dataclass(frozen=True, eq=False)
class ConstantArray:
    """A copy of a small NumPy array of the notebook."""

    values: Array
    dtype: DType

    @classmethod
    def of(cls, array: Array) -> ConstantArray:
        """Raises a ValueError that says why an array cannot be a constant."""
        if (dtype := from_numpy(array.dtype.newbyteorder("="))) is None:
            raise ValueError(f"kernels do not have the dtype {array.dtype}")
        if not 0 < array.nbytes <= CONSTANT_BYTES:
            raise ValueError(
                f"it has {array.nbytes:,} bytes, and a constant has from 1 to {CONSTANT_BYTES:,}"
            )
        values = np.array(array, dtype.numpy, order="C")
        return cls(np.asarray(values.view(np.uint8) != 0) if dtype is boolean else values, dtype)


@dataclass(frozen=True)
class UnknownArray(Unknown):
    """An array parameter before its argument is known. Its role can already be enforced."""

    name: str = ""
    role: Role | None = None


@dataclass(frozen=True, eq=False)
class Text:
    """An f-string."""

    message: Message

    def __str__(self) -> str:
        return "a string"


def _itself(index: Value) -> Value:
    return index


@dataclass(frozen=True, eq=False)
class Counted:
    """Something that a run-time loop goes through: a range, and what each of its numbers stands for."""

    start: Operand
    stop: Operand
    step: Operand
    element: Callable[[Value], Any] = _itself
    # What is built before and after the loop. With any, the elements come only once each and in order.
    around: tuple[Callable[[], AbstractContextManager[None]], ...] = ()
    # The arguments of `range`, without those that it fills in itself.
    written: tuple[Operand, ...] = ()

    @property
    def is_range(self) -> bool:
        return self.element is _itself

    def __str__(self) -> str:
        return "a pipeline's tiles()" if self.around else "a range"


class Index2D(NamedTuple):
    row: Value
    col: Value


@dataclass(frozen=True)
class UnsafeMark:
    def __str__(self) -> str:
        return "unsafe()"
