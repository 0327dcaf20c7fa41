"""The one table of built-ins, under our names and the peers'.

A built-in is a Python function whose first parameter is the builder. The annotations of the others
say what they accept, and `Builtin.call` turns anything else into an error at the call.
"""

from __future__ import annotations

import inspect
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeVar

from playground.diagnostics import CompileError, listing
from playground.frontend.core import fragments
from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import Complex, CompoundArray, NarrowedArray
from playground.frontend.core.items import (
    Composite,
    Helper,
    Namespace,
    Unknown,
    UnknownArray,
    absorb,
    describe,
)
from playground.frontend.core.ownership import refuse_write_to_tensor
from playground.frontend.core.pipelines import Pipeline
from playground.frontend.core.pointer_tiles import BlockPointer, PointerTile
from playground.frontend.core.semantics import Semantics
from playground.ir.ops import SplitBarrier
from playground.ir.program import Track
from playground.ir.types import DType, Shape, boolean, f64, i64
from playground.ir.values import Fragment, Operand, Value, View

_F = TypeVar("_F", bound=Callable[..., Any])

# Where a tuple of indices is expected, one index alone will do.
Indices = tuple[Operand, ...]

_PYTHON_DTYPES = {"int": i64, "float": f64, "bool": boolean}
_REFUSED = object()
# These built-ins work element by element, and so on fragments too.
_ELEMENTWISE_MODULES = (".arithmetic", ".derived", ".libdevice", ".rounding")
_OTHER_ELEMENTWISE = ("min", "max", "minimum", "maximum", "clip", "remainder", "floor", "ceil", "trunc")


@dataclass(frozen=True)
class Builtin:
    name: str
    function: Callable[..., Any]
    track: Track | None = None
    # It is used without a call, as `threadIdx.x` is.
    is_property: bool = False
    # The value whose method this is.
    bound: tuple[Any, ...] = ()
    # The library that it was named through, as in `np.sqrt`.
    library: str = ""

    def __str__(self) -> str:
        return f"the function {self.name}"

    @property
    def signature(self) -> inspect.Signature:
        return _signature(self.function)

    @property
    def shown_signature(self) -> inspect.Signature:
        """As a kernel calls it, without the annotations, which are the compiler's own."""
        parameters = list(self.signature.parameters.values())[len(self.bound) :]
        return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])

    @cached_property
    def takes_functions(self) -> bool:
        return any(Helper in typing.get_args(p.annotation) for p in self.signature.parameters.values())

    def bind(self, receiver: object) -> Builtin:
        return replace(self, bound=(receiver,))

    def call(self, b: Builder, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        """With the meaning that it has in its library, and in the dialect of the calling function."""
        qualified, own = f"{self.library}.{self.name}", b.semantics.names
        if self.bound:
            meant = own.get(f".{self.name}") if not isinstance(self.bound[0], Composite) else None
        elif any(isinstance(item, Complex) for item in arguments) and f"cmath.{self.name}" in LIBRARIES:
            meant = LIBRARIES[f"cmath.{self.name}"]
        else:
            meant = (self.library and (own.get(qualified) or LIBRARIES.get(qualified))) or own.get(self.name)
        with b.following(b.semantics.for_library(self.library)):
            return (replace(self, function=meant.function) if meant else self)._call(b, arguments, keywords)

    def _call(self, b: Builder, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        everything = [*self.bound, *arguments, *keywords.values()]
        if any(isinstance(item, Fragment) for item in everything) and self._is_elementwise:
            unbound, count = replace(self, bound=()), len(everything) - len(keywords)
            return fragments.elementwise(
                b,
                everything,
                lambda items: unbound._call(
                    b, items[:count], dict(zip(keywords, items[count:], strict=True))
                ),
            )
        given = self._accepted(b, arguments, keywords)
        items = tuple(given.arguments.values())
        if not unknown_in(items):
            return b.call(self.name, given.arguments, lambda _: self.function(b, *given.args, **given.kwargs))
        if self._writes_first_argument and (array := as_unknown_array(items[0])) and array.role == "Tensor":
            raise refuse_write_to_tensor(b, array.name)
        # The length of a tuple or a tile is a constant, even if its items are not.
        return Unknown(maybe_constant=True) if self.name == "len" else absorb(flatten(items))

    def suits(self, b: Builder, track: Track, arguments: list[Any], keywords: dict[str, Any]) -> bool:
        """Whether a call with these arguments could mean this built-in."""
        try:
            self._accepted(b, arguments, keywords)
        except CompileError:
            return False
        return self.track in (None, track) and not self.is_property

    @property
    def _is_elementwise(self) -> bool:
        return self.name in _OTHER_ELEMENTWISE or self.function.__module__.endswith(_ELEMENTWISE_MODULES)

    @property
    def _writes_first_argument(self) -> bool:
        return self.name.startswith(("atomic", "store", "scatter")) and not self.name.endswith("load")

    def _accepted(self, b: Builder, arguments: list[Any], keywords: dict[str, Any]) -> inspect.BoundArguments:
        try:
            given = self.signature.bind(*self.bound, *arguments, **keywords)
        except TypeError as error:
            raise b.error(
                f"{self.name}(): {error}", f"The call is {self.name}{self.shown_signature}."
            ) from None
        for name, item in given.arguments.items():
            parameter = self.signature.parameters[name]
            if parameter.kind is parameter.VAR_POSITIONAL:
                given.arguments[name] = tuple(self._accept(b, parameter, part) for part in item)
            else:
                given.arguments[name] = self._accept(b, parameter, item)
        return given

    def _accept(self, b: Builder, parameter: inspect.Parameter, item: Any) -> Any:
        converted = item if unknown_in(item) else _convert(b, parameter.annotation, item)
        if converted is _REFUSED:
            needed = _expectation(parameter.annotation)
            run_time = "constant" in needed and any(isinstance(part, Value) for part in flatten(item))
            found = repr(item) if isinstance(item, str) else describe(item)
            hint = hint_for_number(b, item) if needed.startswith("a number") else ""
            if run_time:
                found = "known only at run time"
                hint = b.span.language.make_constant
            raise b.error(f"{self.name}() needs {needed} for `{parameter.name}`, but this is {found}", hint)
        return converted


@lru_cache(maxsize=2048)
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    full = inspect.signature(function, eval_str=True)
    return full.replace(parameters=list(full.parameters.values())[1:])


def hint_for_number(b: Builder, item: object) -> str:
    """How to get a number from something that stands where one is needed."""
    if isinstance(item, PointerTile):
        return "Load what it points to, with tl.load."
    if isinstance(item, View) and b.stage == "tile":
        return f"Load a tile from it first, with load({item.name}, index, shape) or load_tile_like."
    if isinstance(item, View):
        return "Take one element, as in x[i]." if item.rank else f"Its element is {item.name}[()]."
    if isinstance(item, Complex):
        return "Take z.real, z.imag or abs(z)."
    if isinstance(item, tuple):
        return "Take one item, as in x.shape[0]."
    if isinstance(item, Namespace) and f"{item.prefix}x" in TABLE:
        return f"Name an axis, as in {item.spelling}.x."
    return f"Call it: {item.name}()." if isinstance(item, Builtin) else ""


def flatten(item: Any) -> list[Any]:
    return [leaf for part in item for leaf in flatten(part)] if isinstance(item, tuple) else [item]


def unknown_in(item: Any) -> bool:
    return any(map(unknown_in, item)) if isinstance(item, tuple) else isinstance(item, Unknown)


def as_unknown_array(item: object) -> UnknownArray | None:
    """What the rules of ownership need of an array, whether or not its argument is known."""
    if isinstance(item, CompoundArray):
        item = item.views[0]
    if isinstance(item, View):
        return UnknownArray(name=item.buffers[0].name, role=item.buffers[0].role)
    return item if isinstance(item, UnknownArray) else None


def is_number(item: object) -> bool:
    return isinstance(item, Value | bool | int | float)


def constant_integer(item: object) -> int | None:
    if isinstance(item, Value) and not item.shape:
        item = item.constant
    return int(item) if isinstance(item, int) else None


def as_dtype(item: object) -> DType | None:
    if isinstance(item, Builtin):
        return _PYTHON_DTYPES.get(item.name)
    if isinstance(item, str):
        item = TABLE.get(item, item)
        return None if isinstance(item, str) else as_dtype(item)
    return item if isinstance(item, DType) else None


def _convert(b: Builder, kind: Any, item: Any) -> Any:
    origin = typing.get_origin(kind)
    if kind is Any:
        return item
    if kind == Operand or kind is Value:
        return _REFUSED if not is_number(item) else b.value(item) if kind is Value else item
    if kind is int or kind is DType:
        found = constant_integer(item) if kind is int else as_dtype(item)
        return _REFUSED if found is None else found
    if origin is Literal:
        return item if isinstance(item, str) and item in typing.get_args(kind) else _REFUSED
    if origin is tuple:
        parts = tuple(
            _convert(b, typing.get_args(kind)[0], p) for p in (item if isinstance(item, tuple) else [item])
        )
        return _REFUSED if any(part is _REFUSED for part in parts) else parts
    if origin in (types.UnionType, typing.Union):
        tried = (_convert(b, option, item) for option in _options(kind))
        return next((found for found in tried if found is not _REFUSED), _REFUSED)
    return item if isinstance(item, kind) else _REFUSED


def _options(union: Any) -> list[Any]:
    """The members of a union, in which those of Operand count as one."""
    members, numbers = typing.get_args(union), typing.get_args(Operand)
    if set(numbers) <= set(members):
        return [Operand, *(member for member in members if member not in numbers)]
    return list(members)


_EXPECTATIONS: dict[Any, str] = {
    Operand: "a number or a tile",
    Value: "a number or a tile",
    Indices: "an index or a tuple of indices",
    Shape: "constant integers",
    View: "an array",
    Value | View | Indices: "a tile, an array or a tuple of numbers",
    Fragment: "a fragment",
    PointerTile: "a pointer",
    BlockPointer: "a block pointer or a tensor descriptor",
    Complex: "a complex number",
    View | CompoundArray: "an array",
    Helper: "a function of yours",
    Builtin: "a built-in function",
    DType: "a dtype, such as f32,",
    int: "a constant integer",
    bool: "a constant True or False",
    str: "a string",
    type(None): "None",
}


def _expectation(kind: Any) -> str:
    if kind in _EXPECTATIONS:
        return _EXPECTATIONS[kind]
    if typing.get_origin(kind) is Literal:
        return listing(map(repr, typing.get_args(kind)), "or")
    return listing(map(_expectation, _options(kind)), "or") if typing.get_args(kind) else "something else"


# Keys have no first prefix: "atomic.add" is also cuda.atomic.add.
TABLE: dict[str, Any] = {}
# The functions that a library has only for itself, or with a meaning of its own, such as "numpy.maximum".
LIBRARIES: dict[str, Any] = {}
LIBRARY_NAMES = ("math", "cmath", "numpy", "libdevice", "numba")
# What a name means, in words for users. A key is one of TABLE, a group such as "atomic", or "View.load".
DOCS: dict[str, str] = {}
# Methods and attributes, by the kind of their owner.
MEMBERS: dict[type, dict[str, Builtin]] = {
    owner: {}
    for owner in (Value, View, Fragment, Pipeline, SplitBarrier, Complex, CompoundArray, NarrowedArray)
}


def builtin(
    *names: str,
    track: Track | None = None,
    is_property: bool = False,
    member_of: tuple[type, ...] = (),
    dialect: Semantics | None = None,
    doc: str = "",
) -> Callable[[_F], _F]:
    """Registers a function. A name that starts with a dot is a member of the types `member_of`.

    With a `dialect`, it replaces the function of that name in the kernels of that dialect alone. With a
    `doc`, its first name is one that `playground.lang`, completion and help offer. The others are the peers'.
    """

    def register(function: _F) -> _F:
        if doc:
            DOCS[member_of[0].__name__ + names[0] if names[0].startswith(".") else names[0]] = doc
        for name in names:
            library, _, rest = name.partition(".")
            if dialect is not None:
                places = [(dialect.names, name)]
            elif library in LIBRARY_NAMES:
                places = [(LIBRARIES, name)]
            else:
                places = [(TABLE, name)] if library else [(MEMBERS[owner], rest) for owner in member_of]
            short = rest if library in ("", *LIBRARY_NAMES) else name
            for table, key in places:
                assert key not in table, f"{name} is registered twice"
                table[key] = Builtin(short, function, track, is_property)
        return function

    return register


def define(name: str, item: object, doc: str) -> None:
    """Registers a constant, a dtype or an annotation."""
    TABLE[name], DOCS[name] = item, doc
