"""Builds a Python function: as a kernel, or inlined anew at each call for the types that it is given."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import is_number
from playground.frontend.core.compilation import Compilation, NeedsArgumentsError
from playground.frontend.core.compounds import CompoundArray
from playground.frontend.core.control import Diverged, Exit
from playground.frontend.core.functions import AnyFunction, python_signature
from playground.frontend.core.items import Conflict, Unknown, UnknownArray, describe
from playground.frontend.core.joins import Names
from playground.frontend.core.semantics import Semantics
from playground.frontend.core.specialise import annotated_facts, bind_parameter
from playground.ir.signature import Annotation, ArrayAnnotation, ConstAnnotation, Header
from playground.ir.types import i64
from playground.ir.values import Value, View

from .definitions import PythonDefinition
from .expressions import Evaluator
from .header import read_annotation, read_header
from .marks import declared_types, semantics_of
from .statements import Body
from .variations import Variation, constants_of


class PythonFunction(PythonDefinition):
    def semantics(self, caller: Semantics) -> Semantics:
        return semantics_of(self, caller)

    def constants(self) -> dict[str, object]:
        return constants_of(self)

    def with_constants(self, values: Mapping[str, object]) -> AnyFunction:
        return Variation(values).of(self)

    # As a kernel

    def header(self, compilation: Compilation) -> Header:
        return read_header(Evaluator(compilation, self.module), self)

    def check(self, compilation: Compilation) -> None:
        """Builds it with unknown arguments, except for those that an annotation describes in full."""
        names: Names = {}
        for parameter in self.header(compilation).parameters:
            name, annotation = parameter.name, parameter.annotation
            if (facts := annotated_facts(parameter)) is not None:
                names[name] = bind_parameter(compilation.b, parameter, facts, names)
            elif isinstance(annotation, ArrayAnnotation):
                names[name] = UnknownArray(name=name, role=annotation.role)
            else:
                # A helper may be given constants for any parameter.
                names[name] = Unknown(isinstance(annotation, ConstAnnotation) or self.returns_value)
        with suppress(NeedsArgumentsError):
            self.build(compilation, names)

    def build(self, compilation: Compilation, arguments: dict[str, Any]) -> None:
        body, dtypes = Body(compilation, self, None), declared_types(self, [*arguments.values()]).parameters
        for (name, item), dtype in zip(arguments.items(), dtypes, strict=True):
            is_as_declared = dtype is i64 and isinstance(item, Value) and item.type.weak
            body.names[name] = item if is_as_declared else body.converted(item, dtype)
        with suppress(Diverged):
            body.build()

    # As a helper

    def inline(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        b = compilation.b
        with compilation.calling(self, self.name):
            outside = Evaluator(compilation, self.module, b.span)
            header = self.header_as_helper(outside)
            try:
                given = python_signature(header).bind(*arguments, **keywords)
            except TypeError as error:
                listed = ", ".join(parameter.name for parameter in header.parameters)
                raise b.error(f"{self.name}(): {error}", f"The call is {self.name}({listed}).") from None
            given.apply_defaults()
            return b.call(self.name, given.arguments, partial(self._result, outside, header), self.span, self)

    def header_as_helper(self, outside: Evaluator) -> Header:
        return read_header(outside, self)

    def result_annotation(self, outside: Evaluator) -> Annotation:
        return read_annotation(outside, self.node.returns)

    def _result(self, outside: Evaluator, header: Header, given: dict[str, Any]) -> Any:
        b = outside.b
        body = Body(outside.compilation, self, b.span)
        result_dtype, dtypes = declared_types(self, list(given.values()))
        names: Names = {}
        for parameter, dtype in zip(header.parameters, dtypes, strict=True):
            item = given[parameter.name]
            _require_match(b, self, parameter.name, parameter.annotation, item)
            names[parameter.name] = body.converted(item, dtype or parameter.annotation)

        def build(exit_: Exit) -> None:
            body.return_exit, body.names = exit_, names
            body.build()

        result = None
        # A helper that loops forever has no result.
        with suppress(Diverged):
            result = body.control.block(build, "result", is_function=True)
        if body.uncertain:
            return Unknown(maybe_constant=True)
        if isinstance(result, Conflict):
            raise b.error(
                f"{self.name} returns {result.first} on one path, and {result.second} on another",
                "End every path with a return of the same kind.",
            )
        return body.converted(
            result, result_dtype or (self.result_annotation(outside) if is_number(result) else None)
        )


def _require_match(b: Builder, function: AnyFunction, name: str, annotation: object, item: Any) -> None:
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
