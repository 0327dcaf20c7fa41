"""A C++ `__global__` function as a program with parameters and no ops.

So ownership, geometry, launching and timing need no rules of their own for it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

from playground.cuda import toolchain, user_code
from playground.cuda.printer import CudaSource
from playground.diagnostics import CompileError, Label
from playground.frontend.core import allocation
from playground.frontend.core.builtins.table import as_dtype
from playground.frontend.core.functions import AnyFunction, python_signature
from playground.frontend.cpp.calls import for_python, instance_name
from playground.frontend.cpp.outline import CppDefinition, CppParameter
from playground.ir.builder import IRBuilder
from playground.ir.cpp import Twin, Unit, spelled
from playground.ir.program import Opaque, Program
from playground.ir.signature import (
    NO_DEFAULT,
    Annotation,
    ArrayAnnotation,
    ArrayFacts,
    ConstAnnotation,
    ConstFacts,
    Parameter,
    Signature,
)
from playground.ir.targets import Target
from playground.ir.types import Dim3, DType, Type, i64
from playground.ir.values import Value, View
from playground.runtime.builds import Build, Builds, CompileOptions
from playground.safety.proof.assumptions import Assumptions

_FILE = "cpp"


@dataclass(eq=False, kw_only=True)
class CppBuild(Build):
    simulator_note = "Its Python twin ran in place of the C++."

    unit: Unit
    definition: CppDefinition
    template_arguments: dict[str, object] = field(default_factory=dict)

    def assuming(self, assumptions: Assumptions) -> Build:
        return self

    @cached_property
    def cuda(self) -> CudaSource:
        definition, given = self.definition, self.template_arguments
        dtypes = [argument for argument in given.values() if isinstance(argument, DType)]
        text = user_code.print_unit(self.unit, _FILE, dtypes, [definition.extent])
        if definition.template:
            parameters = ", ".join(
                " ".join(spelled(given.get(word, word)) for word in p.words) for p in definition.parameters
            )
            instance = f"template __global__ void {instance_name(definition, given)}({parameters});"
            if definition.scope:
                instance = f"namespace {definition.scope.removesuffix('::')} {{ {instance} }}"
            text += f'#line {definition.span.line} "{_FILE}"\n{instance}\n'
        own = self.unit.text[definition.extent.start : definition.extent.stop] + "\n"
        return CudaSource(text, own, definition.name, (), {_FILE: self.unit.source})

    @cached_property
    def entry(self) -> str:
        """Unless it is extern "C", the name is mangled."""
        name = user_code.with_ascii_names(self.definition.name)
        for found in re.findall(r"\.entry\s+([\w$]+)", self.binary.ptx):
            if found == name or f"{len(name)}{name}" in found:
                return str(found)
        raise CompileError(
            f"NVRTC made no code for {self.definition.name}",
            self.definition.span,
            hint="Does an #if hide it?",
        )

    @cached_property
    def most_threads(self) -> int | None:
        """What __launch_bounds__ allows."""
        found = re.search(r"\.maxntid\s+(\d+)", self.binary.ptx)
        return int(found[1]) if found else None


class CppBuilds(Builds):
    def __init__(self, function: AnyFunction, unit: Unit, definition: CppDefinition, twin: Twin) -> None:
        super().__init__(function)
        self.unit, self.definition, self.twin = unit, definition, twin
        inferred = {parameter.type.name for parameter in definition.parameters}
        self._by_name = [parameter for parameter in definition.template if parameter.name not in inferred]
        parameters = [
            Parameter(p.name, self._annotation(p), p.span, _default(p)) for p in definition.parameters
        ]
        parameters += [
            Parameter(
                p.name, ConstAnnotation(None if p.is_type else int), p.span, _default(p), keyword_only=True
            )
            for p in self._by_name
        ]
        _require_distinct(parameters)
        self.header = replace(self.header, span=definition.span, parameters=tuple(parameters))
        self.call_signature = python_signature(self.header)
        self._template_arguments: dict[Program, dict[str, object]] = {}

    def _annotation(self, parameter: CppParameter) -> Annotation:
        kind = parameter.type
        is_open = any(kind.name == each.name for each in self.definition.template)
        if kind.pointers == 1 and (kind.dtype or is_open or kind.name == "void") and not kind.is_reference:
            return ArrayAnnotation("Tensor" if kind.is_const else "Mut", kind.dtype)
        if kind.is_value and (kind.dtype or is_open) and not kind.is_reference:
            return kind.dtype
        raise CompileError(
            f"{self.definition.name} cannot be launched from Python, because {parameter.name} is {kind}",
            Label(parameter.span),
            hint="A kernel may take numbers, and pointers to numbers. Their types must not depend on an #if.",
        )

    def template_arguments(self, signature: Signature) -> dict[str, object]:
        """A type is that of the first array which has it, or else of the first scalar."""
        facts = dict(zip((p.name for p in self.header.parameters), signature.arguments, strict=True))
        users = sorted(self.definition.parameters, key=lambda parameter: not parameter.type.pointers)
        found: dict[str, object] = {}
        for open_ in self.definition.template:
            fact = facts[next((p.name for p in users if p.type.name == open_.name), open_.name)]
            found[open_.name] = fact.value if isinstance(fact, ConstFacts) else fact.dtype
            if open_.is_type:
                found[open_.name] = as_dtype(found[open_.name])
            if found[open_.name] is None:
                raise CompileError(
                    f"{open_.name} is a type",
                    open_.span,
                    hint=f"Pass a dtype, as in {open_.name}=np.float32.",
                )
        return found

    def program(self, signature: Signature, band: int | None = None) -> Program:
        if (signature, band) not in self._programs:
            self._programs[signature, band] = self._outline(signature)
        return self._programs[signature, band]

    def _outline(self, signature: Signature) -> Program:
        definition, b = self.definition, IRBuilder(self.definition.span, "thread", i64)
        views: dict[str, View] = {}
        given: dict[str, View | Value] = {}
        for parameter, facts in zip(definition.parameters, signature.arguments, strict=False):
            assert not isinstance(facts, ConstFacts)
            name = parameter.name
            if isinstance(facts, ArrayFacts):
                views[name] = allocation.parameter(
                    b, name, "Tensor" if parameter.type.is_const else "Mut", facts, None
                )
            given[name] = views.get(name) or Value(Type(facts.dtype), name)
        template = self.template_arguments(signature)
        opaque = Opaque(
            tuple(each.base if isinstance(each, View) else each for each in given.values()),
            frozenset(
                view.buffers[0] for name, view in views.items() if name not in definition.only_assigned
            ),
            frozenset(view.buffers[0] for view in views.values() if view.buffers[0].role == "Mut"),
            is_cooperative="this_grid" in self.unit.mentioned,
            twin=self.twin,
            constants={p.name: for_python(template[p.name]) for p in self._by_name},
        )
        program = Program(
            self.header.name, definition.span, "simt", "thread", given, (), [], i64, opaque=opaque
        )
        self._template_arguments[program] = template
        return program

    def build(self, program: Program, options: CompileOptions, target: Target, block: Dim3 | None) -> Build:
        key = program, options, target, block
        if key not in self._builds:
            given = self._template_arguments[program]
            build = CppBuild(
                *(program, program, options, target, block),
                unit=self.unit,
                definition=self.definition,
                template_arguments=given,
            )
            if toolchain.has(toolchain.nvrtc):
                assert program.opaque is not None
                shared = max(map(int, re.findall(r"(\d+) bytes smem", build.binary.log)), default=0)
                build.lowered = replace(program, opaque=replace(program.opaque, shared_bytes=shared))
            self._builds[key] = build
        return self._builds[key]


def _require_distinct(parameters: list[Parameter]) -> None:
    seen: dict[str, Parameter] = {}
    for each in parameters:
        if (first := seen.setdefault(each.name, each)) is not each:
            raise CompileError(
                f"two parameters are called {each.name} in Python", each.span, first.span, hint="Rename one."
            )


def _default(parameter: CppParameter) -> object:
    """Only a plain number or type is understood. Anything else must be passed."""
    default = for_python(parameter.default_type or parameter.default)
    return NO_DEFAULT if default is None or isinstance(default, str) else parameter.default_type or default
