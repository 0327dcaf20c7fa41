"""C++ kernels and device functions, as the rest of the compiler sees them."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from playground.diagnostics import CompileError, Label, Span
from playground.frontend.core import allocation
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import as_dtype, constant_integer
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.functions import AnyFunction
from playground.frontend.core.lookup import host_dtype
from playground.frontend.core.semantics import Semantics
from playground.ir.cpp import CPP_NAMES
from playground.ir.signature import NO_DEFAULT, ArrayAnnotation, ConstAnnotation, Contract, Header, Parameter
from playground.ir.types import DTYPES, DType, u8
from playground.ir.values import View

from . import nodes, reading
from .cells import CppCell, is_bound
from .constants import constants_in
from .errors import Unsupported
from .mistakes import UnreadError
from .nodes import DeclaredParameter, Definition, TemplateParameter
from .reading.objects import kinds_in

_MOST_PARAMETER_BYTES = 4096
_DTYPES = {name: dtype for dtype in DTYPES for name in (dtype.name, dtype.numpy.name)}
# Enough for a type or an enumerator, and too little for a statement or a directive.
_TEMPLATE_ARGUMENT = re.compile(r"[A-Za-z_][\w:<>,* ]*")


def python_name(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def dtype_of(type_: nodes.Type | None) -> DType | None:
    """None for anything but a number."""
    return _DTYPES[type_.dtype] if isinstance(type_, nodes.Scalar) else None


def element_dtype(pointee: nodes.Type) -> DType | None:
    """The dtype in which an array of them is passed. None if there can be no such array."""
    if is_void(pointee):
        return u8
    kinds = kinds_in(pointee)
    return (
        reading.carrier(pointee) if kinds and all(isinstance(each, nodes.Scalar) for each in kinds) else None
    )


def is_void(type_: nodes.Type) -> bool:
    return type_.spelling == "void"


@dataclass(frozen=True)
class Slot:
    """A number or a pointer that a launch passes: a parameter, or a field of one that is a struct."""

    name: str
    type: nodes.Type
    # From the start of the parameter.
    offset: int
    spelling: str
    span: Span


class CppDefinition(AnyFunction):
    """One function or template of a cell."""

    doc = ""

    def __init__(
        self, cell: CppCell, definition: Definition, template: Mapping[str, str] | None = None
    ) -> None:
        self.cell, self.definition, self.module = cell, definition, cell.module
        self.name, self.span = python_name(definition.name), cell.span(definition.at)
        # No device function can be launched.
        self.returns_value = not definition.is_kernel
        # For an instance: the arguments that its template was given, as C++.
        self.template, self.is_instance = dict(template or {}), template is not None
        # All its template's arguments, as a contract sees them, and those that a twin is given.
        self.template_values: dict[str, object] = {}
        self.twin_constants: dict[str, object] = {}
        self.contract: Contract | None = None
        # The dtypes of the arrays that it stores into in parts of their own elements, by the slots' names.
        self.passed_as: dict[str, DType] = {}

    @property
    def is_template(self) -> bool:
        return self.definition.function is None

    @property
    def function(self) -> nodes.Function:
        assert self.definition.function is not None
        return self.definition.function

    @cached_property
    def parameters(self) -> dict[str, DeclaredParameter]:
        found: dict[str, DeclaredParameter] = {}
        for each in self.definition.parameters:
            name = python_name(each.name) if each.name.isidentifier() else f"arg{len(found)}"
            while name in found:
                name += "_"
            found[name] = each
        return found

    @property
    def generics(self) -> dict[str, TemplateParameter]:
        listed = enumerate(self.definition.template_parameters)
        return {python_name(each.name or f"template{number}"): each for number, each in listed}

    @property
    def parameter_text(self) -> str:
        return ", ".join(f"{_tidy(each.spelling)} {name}" for name, each in self.parameters.items())

    @property
    def spelling(self) -> str:
        """Its name with its namespaces and template arguments."""
        name = self.definition.qualified_name
        return f"{name}<{', '.join(self.template.values())}>" if self.is_instance else name

    # Templates

    def instance(self, given: Mapping[str, Any], use: Span | None = None) -> CppDefinition:
        """`given` has dtypes, numbers or C++ in strings. What it leaves out must have a default."""
        arguments: dict[str, str] = {}
        generics = self.generics
        last = max((at for at, name in enumerate(generics) if given.get(name) is not None), default=-1)
        for position, (name, generic) in enumerate(generics.items()):
            if given.get(name) is not None or not generic.has_default:
                arguments[name] = self._spelled(name, generic, given.get(name), use)
            elif position < last:
                defaults = self.cell.instance(self.definition, list(arguments.values()), use).function
                assert defaults is not None
                default = defaults.template_arguments[position]
                arguments[name] = default.spelling if isinstance(default, nodes.Type) else str(default)
        made = CppDefinition(
            self.cell, self.cell.instance(self.definition, list(arguments.values()), use), arguments
        )
        made.contract, deduced = self.contract, {each.deduces for each in self.parameters.values()}
        values = zip(generics, made.function.template_arguments, strict=False)
        made.template_values = {name: _for_python(generics[name], value) for name, value in values}
        made.twin_constants = {
            name: value for name, value in made.template_values.items() if name not in deduced
        }
        return made

    def _spelled(self, name: str, generic: TemplateParameter, given: Any, use: Span | None) -> str:
        if generic.type is None:
            dtype = _DTYPES.get(given) if isinstance(given, str) else as_dtype(given) or host_dtype(given)
            if dtype in CPP_NAMES:
                return CPP_NAMES[dtype]
        else:
            number = constant_integer(given.item() if isinstance(given, np.generic) else given)
            if number is not None and abs(number).bit_length() <= 64:
                return f"({generic.enum}){number}" if generic.enum else str(number)
        if isinstance(given, str) and _TEMPLATE_ARGUMENT.fullmatch(given):
            return given
        kind, example = (
            ("a type", 'np.float32, or "float4"') if generic.type is None else ("a constant integer", "32")
        )
        raise CompileError(
            f"{self.name}() needs {kind} for `{name}`",
            use,
            Label(self.cell.span(generic.at), "defined here"),
            hint=f"Pass it by name, as in {name}={example}.",
        )

    # As a kernel

    def slots(self, name: str) -> list[Slot]:
        parameter = self.parameters[name]
        type_, span = parameter.type, self.cell.span(parameter.at)
        assert type_ is not None
        if type_.size > _MOST_PARAMETER_BYTES:
            raise CompileError(
                f"{self.name} cannot be launched, because {name} has over {_MOST_PARAMETER_BYTES:,} bytes",
                span,
                hint="Pass a pointer to it.",
            )
        if not all(map(_can_be_passed, kinds_in(type_))) or _has_union(type_):
            raise CompileError(
                f"{self.name} cannot be launched from Python, because {name} is {_tidy(parameter.spelling)}",
                span,
                hint="A kernel may take numbers, pointers to numbers or to structs of them, "
                "and structs of all these.",
            )
        if not isinstance(type_, nodes.Record):
            return [Slot(name, type_, 0, _tidy(parameter.spelling), span)]
        return [
            Slot(name + leaf.path, leaf.type, leaf.offset, leaf.type.spelling, span) for leaf in type_.leaves
        ]

    def call_header(self) -> Header:
        """The parameters as a call gives them. The template's own come last, and go by name."""
        parameters = [
            Parameter(name, _annotation(each.type, each.is_pointer), self.cell.span(each.at), _default(each))
            for name, each in self.parameters.items()
        ]
        parameters += [
            Parameter(name, ConstAnnotation(), self.cell.span(each.at), None, keyword_only=True)
            for name, each in self.generics.items()
        ]
        return Header(self.name, self.span, tuple(parameters), self.contract)

    def header(self, compilation: Compilation) -> Header:
        if self.is_template:
            return self.call_header()
        parameters = tuple(
            Parameter(slot.name, self._annotation_of(slot), slot.span, spelling=slot.spelling)
            for name in self.parameters
            for slot in self.slots(name)
        )
        contract = self.contract
        if self.definition.most_threads:
            contract = replace(
                contract or Contract(self.span),
                most_threads=self.definition.most_threads,
                resident_blocks=self.definition.resident_blocks,
            )
        return Header(self.name, self.span, parameters, contract)

    def _annotation_of(self, slot: Slot) -> ArrayAnnotation | DType | None:
        own = _annotation(slot.type)
        if isinstance(own, ArrayAnnotation) and slot.name in self.passed_as:
            return replace(own, dtype=self.passed_as[slot.name])
        return own

    def require_readable(self) -> None:
        """Whether the errors are the user's, or only clang's, is for NVRTC to say."""
        if errors := self.definition.errors:
            raise UnreadError(self.cell, errors)

    def variables(self, b: Builder) -> dict[str, View]:
        """One that no tensor can hold is left out. The reader lacks it, and NVRTC keeps it in its module."""
        found = {}
        # After an error, clang does not know all that the function uses.
        used = self.cell.tree.variables if self.definition.errors else self.definition.variables
        for each in filter(is_bound, used):
            with suppress(Unsupported):
                found[each.key] = allocation.variable(b, self.cell.variable(each))
        return found

    def build(self, compilation: Compilation, arguments: dict[str, Any]) -> None:
        self.require_readable()
        b, given = compilation.b, []
        for name, parameter in self.parameters.items():
            items = tuple(arguments[slot.name] for slot in self.slots(name))
            given.append(items if isinstance(parameter.type, nodes.Record) else items[0])
        with b.opted_out(self.module.unsafe):
            reading.build_kernel(compilation, self.function, self.cell.sources, given, self.variables(b))

    def check(self, compilation: Compilation) -> None:
        """Clang has done that."""

    def semantics(self, caller: Semantics) -> Semantics:
        return reading.SEMANTICS

    def inline(self, compilation: Compilation, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        raise compilation.b.error(
            f"{self.name} is a __global__ function, which a kernel cannot call",
            "Move its work to a __device__ function, and call that.",
        )

    # What it takes from its cell

    def constants(self) -> dict[str, object]:
        return constants_in(self.cell.code)

    def with_constants(self, values: Mapping[str, object]) -> CppDefinition:
        return self.within(self.cell.with_constants(values)) if values else self

    def within(self, cell: CppCell) -> CppDefinition:
        """The same function, in a variation of its cell. An #if may put it at another line there."""
        if cell is self.cell:
            return self
        own = self.definition
        named = [each for each in cell.tree.definitions if each.qualified_name == own.qualified_name]
        if (definition := min(named, key=lambda each: abs(each.at.line - own.at.line), default=None)) is None:
            raise CompileError(f"an #if hides {self.name} from this chip, or with these constants", self.span)
        varied = CppDefinition(cell, definition)
        varied.contract = self.contract
        return varied

    def mentioned_helpers(self) -> list[AnyFunction]:
        return []

    def fingerprint(self) -> str:
        first, last = self.definition.lines
        return " ".join(" ".join(self.span.source.lines[first - 1 : last]).split())

    def device_lines(self) -> list[int]:
        extents = [each.lines for each in self.definition.reached if each.at.file == self.cell.path]
        return sorted(
            {line for first, last in (self.definition.lines, *extents) for line in range(first, last + 1)}
        )

    def names_dynamic_shared_memory(self) -> bool:
        return any(variable.storage == "dynamic" for variable in self.definition.variables)

    def only_assigned(self) -> set[str]:
        """The parameters that appear only as `name[…] = …`."""
        if self.definition.errors:
            return set()
        everything = list(nodes.walk(self.function.body))
        targets = [each.target for each in everything if isinstance(each, nodes.Assign) and not each.operator]
        written = {id(n) for t in targets if isinstance(t, nodes.Index) for n in nodes.walk(t.base)}
        used = {
            each.variable for each in everything if isinstance(each, nodes.Name) and id(each) not in written
        }
        pairs = zip(self.parameters, self.function.parameters, strict=True)
        return {name for name, variable in pairs if variable not in used}


def _tidy(spelling: str) -> str:
    return re.sub(r" ?\b__restrict\b", "", spelling).replace(" *", "*").replace(" &", "&")


def _for_python(generic: TemplateParameter, value: nodes.Type | int | None) -> object:
    if isinstance(value, nodes.Type):
        return dtype.numpy.type if (dtype := dtype_of(value)) else value.spelling
    return bool(value) if generic.type and generic.type.spelling == "bool" else value


def _can_be_passed(type_: nodes.Type) -> bool:
    if isinstance(type_, nodes.PointerType):
        return not type_.is_reference and element_dtype(type_.pointee) is not None
    return isinstance(type_, nodes.Scalar)


def _has_union(type_: nodes.Type) -> bool:
    if isinstance(type_, nodes.Record):
        return type_.is_union or any(_has_union(field.type) for field in type_.fields)
    return isinstance(type_, nodes.ArrayType) and _has_union(type_.element)


def _annotation(type_: nodes.Type | None, is_pointer: bool = False) -> ArrayAnnotation | DType | None:
    if isinstance(type_, nodes.PointerType):
        return ArrayAnnotation(None, element_dtype(type_.pointee), (-1,), spelling=type_.spelling)
    return ArrayAnnotation(None) if is_pointer else dtype_of(type_)


def _default(parameter: DeclaredParameter) -> object:
    if parameter.default is not None:
        return None if parameter.is_pointer else parameter.default
    return () if isinstance(parameter.type, nodes.Record) and not kinds_in(parameter.type) else NO_DEFAULT
