"""The table through which a dialect says what its types, functions, methods, macros and operators mean."""

from __future__ import annotations

import importlib
from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from playground.frontend.core.functions import Module
from playground.ir.program import Track
from playground.ir.signature import Contract
from playground.ir.types import DType, Role
from playground.ir.values import View

from . import syntax
from .parsing import parse
from .scopes import Crate, Scope
from .types import Named, RustType

if TYPE_CHECKING:
    from .arguments import Call
    from .frame import Frame

_F = TypeVar("_F", bound=Callable[..., Any])
Handler = Callable[["Call"], Any]


@dataclass(frozen=True)
class ArrayParameter:
    """What a kernel's parameter takes at a launch. Generics in it are inferred from the argument."""

    # None is Mut if the kernel writes it, and Tensor otherwise.
    role: Role | None
    element: RustType
    # Extents (-1 or None for any), or one generic that stands for them all. Of a Partition, its piece.
    shape: RustType
    # Makes what the body sees.
    wrap: Callable[[Frame, View], Any] = lambda frame, view: view
    # A contiguous array of another shape is viewed in this one.
    reshapes: bool = False
    # Values for the generics that no argument fixes, which would otherwise have to be passed.
    defaults: dict[str, object] = field(default_factory=dict)
    # Of a Partition whose kernel loops over its own pieces: what it is mapped with, written like `shape`.
    map_shape: RustType = None


@dataclass(frozen=True)
class Intrinsic:
    name: str
    handler: Handler
    # It is used without a call, as `f32::MAX` is.
    is_constant: bool = False

    def __str__(self) -> str:
        return f"the function {self.name}"


class Dialect:
    """A track's dialect overrides the hooks that it needs, and starts with all the names of CORE."""

    # What to say where a kernel's parameter has a type that no launch can supply.
    parameter_hint = ""

    def __init__(self, crate: str, base: Dialect | None = None) -> None:
        self.crate = crate
        self.base = base
        self._own_paths: dict[str, Intrinsic] = {}
        self.paths: ChainMap[str, Intrinsic] = ChainMap(self._own_paths, base.paths if base else {})
        self.methods: dict[tuple[type, str], Handler] = dict(base.methods) if base else {}
        self.macros: dict[str, Handler] = dict(base.macros) if base else {}
        # The last names of the types that it knows. Any other name in a type is an error.
        self.types: set[str] = set(base.types) if base else set()
        # For the names that upstream has and kernels lack: what the feature is called.
        self.lacking: dict[str, str] = dict(base.lacking) if base else {}
        # For the names that upstream has dropped: how the same is written today.
        self.retired: dict[str, str] = {}
        # What it defines in Rust.
        self.library_file: Path | None = None

    @cached_property
    def libraries(self) -> list[Scope]:
        """Its own comes first."""
        return [library_scope(self.crate, self.library_file), *(self.base.libraries if self.base else ())]

    # Registering. `takes` is the number of arguments, for a handler that does not check that itself.

    def function(
        self, *paths: str, is_constant: bool = False, with_module: bool = False, takes: int | None = None
    ) -> Callable[[_F], _F]:
        """Unless `with_module`, `a::f` is also found as `f`. `number::f` is `f32::f`, `T::f` and so on."""

        def register(handler: _F) -> _F:
            for path in paths:
                self.paths[path] = Intrinsic(path, _taking(takes, handler), is_constant)
                for suffix in () if with_module else _suffixes(path.split("::")):
                    self._own_paths.setdefault(suffix, self.paths[path])
            return handler

        return register

    def constant(self, *paths: str) -> Callable[[_F], _F]:
        return self.function(*paths, is_constant=True)

    def method(
        self, owners: type | tuple[type, ...], *names: str, takes: int | None = None
    ) -> Callable[[_F], _F]:
        """By the receiver's class. `x[i]` is "index", `x.name` is ".name", and `for` uses "into_iter"."""

        def register(handler: _F) -> _F:
            for owner in owners if isinstance(owners, tuple) else (owners,):
                self.methods.update({(owner, name): _taking(takes, handler) for name in names})
            return handler

        return register

    def macro(self, *names: str) -> Callable[[_F], _F]:
        def register(handler: _F) -> _F:
            self.macros.update(dict.fromkeys(names, handler))
            return handler

        return register

    def lack(self, feature: str, names: str) -> None:
        self.lacking.update(dict.fromkeys(names.split(), feature))

    # Looking up

    def find(self, names: Sequence[str]) -> Intrinsic | None:
        return next(filter(None, map(self.paths.get, _suffixes(names))), None)

    def find_method(self, receiver: object, name: str) -> Handler | None:
        found = (self.methods.get((kind, name)) for kind in type(receiver).__mro__)
        return next(filter(None, found), None)

    # Hooks

    def is_kernel(self, function: syntax.Function) -> bool:
        return False

    def parameter(self, frame: Frame, kind: RustType) -> ArrayParameter | None:
        """For a type that is not a scalar. Its generics may be Unbound."""
        return None

    def contract(self, frame: Frame, function: syntax.Function, parameters: list[str]) -> Contract | None:
        return None

    def enter(self, frame: Frame, function: syntax.Function) -> None:
        """Is called before a kernel's body is built, with its parameters bound."""

    def type_named(self, frame: Frame, name: str, arguments: tuple[RustType, ...]) -> RustType:
        """The meaning of one of `types`, if it is not simply Named."""
        return None

    def type_of(self, frame: Frame, item: Any) -> RustType:
        """The type of a tile or a view, where the dialect has its own."""
        return None

    def conform(self, frame: Frame, item: Any, kind: RustType) -> Any:
        """The item under a Named type, or a reference to one. NotImplemented leaves it to the core."""
        return NotImplemented

    def operator(self, frame: Frame, symbol: str, *operands: Any) -> Any:
        """A unary or binary operator. NotImplemented gives Rust's own meaning."""
        return NotImplemented

    def cast(self, frame: Frame, item: Any, kind: RustType) -> Any:
        return NotImplemented

    def dtype_in(self, kind: Named) -> DType | None:
        """The number that a type of the dialect's wraps in memory, as an atomic does."""
        return None

    def pointee(self, place: Any, kind: RustType) -> Any:
        """What a pointer to this type refers to."""
        return place

    def share(self, view: View, to_write: bool = False) -> None:
        """Is told that a pointer now reaches all of an array."""

    def static(self, frame: Frame, item: syntax.Static, kind: RustType) -> Any:
        """What a `static` stands for. It is made once for each kernel."""
        return NotImplemented


def _taking(count: int | None, handler: Handler) -> Handler:
    if count is None:
        return handler

    def checked(call: Call) -> Any:
        call.require_count(count)
        return handler(call)

    return checked


def library_scope(name: str, file: Path | None) -> Scope:
    source, items = parse(name, file.read_text(encoding="utf-8") if file else "")
    return Scope(Crate(Module(source, "simt", {}), items, is_library=True), items)


def _suffixes(names: Sequence[str]) -> Iterator[str]:
    """Modules may be left out of a path, but types may not."""
    for start in range(len(names)):
        yield "::".join(names[start:])
        if names[start] == "number" or not names[start].islower():
            break


CORE = Dialect("core")


@cache
def dialect_of(track: Track) -> Dialect:
    """Importing a dialect's package fills its table."""
    dialect: Dialect = importlib.import_module(f"{__package__}.{track}").DIALECT
    return dialect
