"""A C++ function, as the rest of the compiler sees it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from playground.diagnostics import CompileError, Label, Source
from playground.diagnostics.languages import CPP
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.functions import AnyFunction, Module
from playground.frontend.core.semantics import Semantics
from playground.ir.signature import NO_DEFAULT, ArrayAnnotation, ConstAnnotation, Header, Parameter, Tie
from playground.ir.types import DType

from . import nodes, parsing, reading
from .reading.objects import dtype_of

_SPELLINGS = {
    "bool": "bool",
    "f32": "float",
    "f64": "double",
    "f16": "__half",
    "bf16": "__nv_bfloat16",
    "i8": "signed char",
    "i16": "short",
    "i32": "int",
    "i64": "long long",
    "u8": "unsigned char",
    "u16": "unsigned short",
    "u32": "unsigned",
    "u64": "unsigned long long",
}


def read_unit(
    text: str, name: str, parse: Callable[..., nodes.Unit] = parsing.parse
) -> dict[str, CppFunction]:
    unit = parse(text, name)
    sources = {
        file: Source(file, tuple(lines.split("\n")), language=CPP) for file, lines in unit.files.items()
    }

    def instantiate(spelling: str) -> nodes.Unit:
        return parse(text, name, (), spelling)

    return {each.name: CppFunction(each, sources, instantiate) for each in unit.definitions}


class CppFunction(AnyFunction):
    def __init__(
        self,
        definition: nodes.Definition,
        sources: dict[str, Source],
        instantiate: Callable[[str], nodes.Unit],
    ) -> None:
        self.definition, self.sources, self.instantiate = definition, sources, instantiate
        self.name, self.doc, self.returns_value = definition.name, "", definition.returns_value
        self.span = self._span(definition.at)
        self.module = Module(self.span.source, "simt", {})

    def _span(self, at: nodes.At) -> Any:
        return reading.span_in(self.sources[at.file], at) if at.file in self.sources else None

    @property
    def parameter_text(self) -> str:
        return ", ".join(f"{each.spelling} {each.name}" for each in self.definition.parameters)

    def semantics(self, caller: Semantics) -> Semantics:
        return reading.SEMANTICS

    def header(self, compilation: Compilation) -> Header:
        parameters = []
        for each in self.definition.parameters:
            annotation: Any = dtype_of(each.type) if isinstance(each.type, nodes.Scalar) else None
            if each.is_pointer:
                dtype = (
                    reading.carrier(each.type.pointee) if isinstance(each.type, nodes.PointerType) else None
                )
                annotation = ArrayAnnotation(None, dtype, (-1,), reshapes=True, spelling=each.spelling)
            default = NO_DEFAULT if each.default is None else each.default
            parameters.append(Parameter(each.name, annotation, self._span(each.at), default))
        for generic in self.definition.template_parameters:
            ties = tuple(
                Tie(p.name, "dtype") for p in self.definition.parameters if p.deduces == generic.name
            )
            default = None if generic.has_default else NO_DEFAULT
            parameters.append(
                Parameter(generic.name, ConstAnnotation(), self._span(generic.at), default, True, ties)
            )
        return Header(self.name, self.span, tuple(parameters), None)

    def _require_right(self, errors: list[nodes.Diagnostic]) -> None:
        for error in errors:
            places = (self._span(at) for at in (error.at, *(at for _, at in error.notes)))
            raise CompileError(error.message, Label(next(filter(None, places), self.span)))

    def check(self, compilation: Compilation) -> None:
        self._require_right(self.definition.errors)

    def build(self, compilation: Compilation, arguments: dict[str, Any]) -> None:
        definition = self.definition
        if definition.function is None:
            given = (arguments[generic.name] for generic in definition.template_parameters)
            texts = [
                _SPELLINGS[x.name] if isinstance(x, DType) else str(x).lower() for x in given if x is not None
            ]
            unit = self.instantiate(f"{definition.qualified_name}<{', '.join(texts)}>")
            self._require_right(unit.errors if unit.instance is None else [])
            assert unit.instance is not None
            definition = unit.instance
        self._require_right(definition.errors)
        assert definition.function is not None
        given = (arguments[each.name] for each in definition.parameters)
        reading.build_kernel(compilation, definition.function, self.sources, list(given), {})

    def inline(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        self._require_right(self.definition.errors)
        assert self.definition.function is not None
        return reading.call_function(compilation, self.definition.function, self.sources, arguments, {})

    def constants(self) -> dict[str, object]:
        return {}

    def with_constants(self, values: Mapping[str, object]) -> AnyFunction:
        return self

    def mentioned_helpers(self) -> list[AnyFunction]:
        return []

    def fingerprint(self) -> str:
        return "\n".join(line for source in self.sources.values() for line in source.lines)

    def device_lines(self) -> list[int]:
        return list(range(self.definition.lines[0], self.definition.lines[1] + 1))
