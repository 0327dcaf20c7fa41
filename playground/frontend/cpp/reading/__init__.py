"""Walks the nodes of C++ functions, and calls the core.

An argument is a contiguous View or None for a pointer, a Value for a number, and a tuple of these, with one
for each leaf, for a struct. `sources` has the user's files, by the names that the nodes give them.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from playground.diagnostics import Source, Span
from playground.frontend.core.builder import Builder
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.control import Diverged
from playground.frontend.core.lookup import Dependencies
from playground.frontend.core.semantics import Semantics
from playground.ir.types import Array, DType, Type
from playground.ir.values import View

from .. import nodes
from . import memory, objects
from .context import span_in
from .objects import carrier
from .reader import Reader
from .retries import with_atomic_guesses
from .statements import BodyReader

__all__ = ["SEMANTICS", "build_kernel", "call_function", "carrier", "initial_value", "span_in"]


class _Cpp(Semantics):
    """Clang has settled every type, so no rule of a dialect is ever asked for."""

    name = "C++"


SEMANTICS = _Cpp()


def build_kernel(
    compilation: Compilation,
    function: nodes.Function,
    sources: Mapping[str, Source],
    arguments: Sequence[Any],
    variables: Mapping[str, View],
) -> None:
    with suppress(Diverged):
        call_function(compilation, function, sources, arguments, variables, is_kernel=True)


def call_function(
    compilation: Compilation,
    function: nodes.Function,
    sources: Mapping[str, Source],
    arguments: Sequence[Any],
    variables: Mapping[str, View],
    is_kernel: bool = False,
) -> Any:
    b, pieces = compilation.b, dict[object, DType]()
    first_op, first_array = len(b.region), len(b.declared)
    while True:
        r = BodyReader(compilation, sources, variables, pieces)
        try:
            given = [_bound(r, p.type, item) for p, item in zip(function.parameters, arguments, strict=True)]
            return r.call(function, given, is_kernel)
        except RecursionError:
            raise r.lacks("code that is nested this deeply") from None
        except memory.Narrower as found:
            if (earlier := pieces.get(found.origin)) and earlier.itemsize <= found.dtype.itemsize:
                raise r.lacks("a store into a part of a number") from None
            pieces[found.origin] = found.dtype
            del b.region[first_op:], b.declared[first_array:]
        finally:
            b.region[first_op:] = with_atomic_guesses(b.region[first_op:])


def _bound(r: Reader, type_: nodes.Type, item: Any) -> Any:
    if isinstance(type_, nodes.PointerType):
        return objects.null(type_.pointee) if item is None else r.argument(item, type_.pointee)
    if isinstance(type_, nodes.Scalar):
        # This also drops the marks that another dialect has given it.
        return r.b.converted(r.b.cast(item, dtype := objects.dtype_of(type_)), Type(dtype))
    parts = zip(r.leaves(type_), memory.parts_of(item), strict=True)
    return tuple(_bound(r, leaf.type, part) for leaf, part in parts)


def initial_value(variable: nodes.Variable, span: Span | None = None) -> Array:
    """What a variable outside any function starts with, in the dtype `carrier(variable.type)`."""
    b = Builder(span or Span(Source(variable.at.file, ()), variable.at.line, 0, 1), "thread", widen=True)
    return BodyReader(Compilation(b, "simt", Dependencies()), {}, {}, {}).initial_value(variable)
