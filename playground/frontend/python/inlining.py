"""Calls of helpers. Each call builds the helper's body anew, for the types that it is given."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import is_number
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.compounds import CompoundArray
from playground.frontend.core.control import Diverged, Exit
from playground.frontend.core.functions import AnyFunction, Function, RustFunction, python_signature
from playground.frontend.core.items import Conflict, Unknown, describe
from playground.frontend.core.joins import Names
from playground.frontend.core.native import NATIVE
from playground.frontend.core.semantics import PLAIN
from playground.ir.signature import ArrayAnnotation, ConstAnnotation, Header
from playground.ir.values import Value, View

from .expressions import Evaluator
from .header import read_annotation, read_header
from .marks import declared_types, semantics_of
from .statements import Body

DEEPEST_CALL = 24
# A call takes about as long to build as this many expressions.
_STEPS_OF_A_CALL = 16


def inline(
    compilation: Compilation, function: AnyFunction, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    b = compilation.b
    if function in compilation.calls:
        raise b.error(f"{function.name} calls itself, and kernels do not have recursion", "Write a loop.")
    if len(compilation.calls) >= DEEPEST_CALL:
        raise b.error(f"helpers are nested more than {DEEPEST_CALL} deep")
    compilation.count_steps(_STEPS_OF_A_CALL)
    if isinstance(function, RustFunction):
        with b.following(PLAIN):
            return function.inline(compilation, arguments, keywords)
    with b.following(semantics_of(function, NATIVE if b.semantics is PLAIN else b.semantics)):
        return _inline_python(compilation, function, arguments, keywords)


def _inline_python(
    compilation: Compilation, function: Function, arguments: list[Any], keywords: dict[str, Any]
) -> Any:
    b = compilation.b
    outside = Evaluator(compilation, function.module, b.span)
    header = read_header(outside, function)
    try:
        given = python_signature(header).bind(*arguments, **keywords)
    except TypeError as error:
        listed = ", ".join(parameter.name for parameter in header.parameters)
        raise b.error(f"{function.name}(): {error}", f"The call is {function.name}({listed}).") from None
    given.apply_defaults()
    build = partial(_build_body, outside, function, header)
    return b.call(function.name, given.arguments, build, function.span, function)


def _build_body(outside: Evaluator, function: Function, header: Header, given: dict[str, Any]) -> Any:
    compilation, b = outside.compilation, outside.b
    body = Body(compilation, function, {}, b.span)
    result_dtype, dtypes = declared_types(function, list(given.values()))
    names: Names = {}
    for parameter, dtype in zip(header.parameters, dtypes, strict=True):
        item = given[parameter.name]
        _require_match(b, function, parameter.name, parameter.annotation, item)
        names[parameter.name] = body.converted(item, dtype or parameter.annotation)

    def build(exit_: Exit) -> None:
        body.return_exit, body.names = exit_, names
        body.build()

    compilation.calls.append(function)
    result = None
    # A helper that loops forever has no result.
    with suppress(Diverged):
        result = body.control.block(build, "result", is_function=True)
    compilation.calls.pop()
    if body.uncertain:
        return Unknown(maybe_constant=True)
    if isinstance(result, Conflict):
        raise b.error(
            f"{function.name} returns {result.first} on one path, and {result.second} on another",
            "End every path with a return of the same kind.",
        )
    returns = function.node.returns if is_number(result) else None
    return body.converted(result, result_dtype or read_annotation(outside, returns))


def _require_match(b: Builder, function: Function, name: str, annotation: object, item: Any) -> None:
    if isinstance(item, Unknown):
        return
    if isinstance(annotation, ArrayAnnotation):
        rank = None if annotation.shape is None else len(annotation.shape)
        first = item.views[0] if isinstance(item, CompoundArray) else item
        fits = (
            isinstance(first, View) and annotation.dtype in (None, item.dtype) and rank in (None, first.rank)
        )
    else:
        is_const = isinstance(annotation, ConstAnnotation)
        fits = not (is_const and isinstance(item, Value) and item.constant is None)
    if not fits:
        raise b.error(f"{function.name}() declares {name}: {annotation}, but is given {describe(item)}")
