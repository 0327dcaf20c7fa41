"""The builds of a C++ kernel: ours, or else NVRTC's alone.

For NVRTC alone it is a program with parameters and no ops, so ownership, geometry, launching and timing
need no rules of their own for it.
"""

from __future__ import annotations

import inspect
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from playground.cuda import toolchain, user_code
from playground.cuda.printer import CudaSource
from playground.diagnostics import CompileError, Label
from playground.frontend.core import allocation
from playground.frontend.core.builder import Builder
from playground.frontend.core.functions import python_signature
from playground.frontend.cpp import nodes
from playground.frontend.cpp.errors import Unsupported
from playground.frontend.cpp.functions import CppDefinition
from playground.frontend.cpp.mistakes import UnreadError, has_reached_a_limit
from playground.frontend.cpp.narrowing import with_narrow_arrays
from playground.ir.cpp import CPP_NAMES, Twin
from playground.ir.ops import Op
from playground.ir.program import Opaque, PackedStruct, Program
from playground.ir.signature import ArrayFacts, ConstFacts, Header, Signature
from playground.ir.targets import HOPPER, Target
from playground.ir.types import Dim3, Type, i64, u64
from playground.ir.values import Value, View, constant
from playground.runtime.builds import Build, Builds, CompileOptions
from playground.runtime.multiples import AlignedQuotients
from playground.safety.proof.assumptions import Assumptions

_FILE = "cpp"


@dataclass(eq=False, kw_only=True)
class NvrtcBuild(Build):
    simulator_note = "Its Python twin ran in place of the C++."

    kernel: CppDefinition

    def assuming(self, assumptions: Assumptions) -> Build:
        return self

    @cached_property
    def cuda(self) -> CudaSource:
        kernel, cell, own = self.kernel, self.kernel.cell, self.kernel.definition
        parts = [p for p in cell.tree.parts if p.kind == "kernel" and p.name == own.name]
        parts = [p for p in parts if kernel.is_instance or p.at == own.at]
        kept = [(cell.sources[part.at.file], part.extent) for part in parts]
        dtypes = [dtype for dtype, name in CPP_NAMES.items() if name in kernel.template.values()]
        text = user_code.print_unit(cell.unit, _FILE, dtypes, kept)
        if kernel.is_instance:
            line = kernel.span.line if kernel.span.source is cell.source else 1
            text += f'#line {line} "{_FILE}"\n'
            text += f"template __global__ decltype({kernel.spelling}) {kernel.spelling};\n"
        shown = "".join(f"{cell.tree.files[p.at.file][p.extent.start : p.extent.stop]}\n" for p in parts)
        return CudaSource(text, shown, own.name, (), user_code.files_of(cell.unit, _FILE))

    @cached_property
    def entry(self) -> str:
        if (found := user_code.entry_in(self.binary.ptx, self.kernel.definition.name)) is None:
            raise CompileError(
                f"NVRTC made no code for {self.kernel.name}", self.kernel.span, hint="Does an #if hide it?"
            )
        return found


class CppBuilds(Builds):
    """Those of a template are only the way to its instances'."""

    function: CppDefinition

    def __init__(self, function: CppDefinition, twin: Twin, skips_the_reader: bool) -> None:
        super().__init__(function if skips_the_reader else with_narrow_arrays(function))
        self.twin, self.skips_the_reader = twin, skips_the_reader
        self._instances: dict[str, CppBuilds] = {}

    @cached_property
    def call_header(self) -> Header:
        return self.function.call_header()

    @cached_property
    def call_signature(self) -> inspect.Signature:
        return python_signature(self.call_header)

    def instance(self, arguments: dict[str, Any]) -> CppBuilds:
        made = self.function.instance(arguments)
        if made.spelling not in self._instances:
            self._instances[made.spelling] = CppBuilds(made, self.twin, self.skips_the_reader)
        return self._instances[made.spelling]

    def program(self, signature: Signature, band: int | None = None) -> Program:
        if (signature, band) in self._programs:
            return self._programs[signature, band]
        lack = None
        if not self.skips_the_reader:
            try:
                return super().program(signature, band)
            except Unsupported as error:
                lack = error
        program = self._without_ops(signature, Label(lack.labels[0].span, lack.message) if lack else None)
        if isinstance(lack, UnreadError) and not lack.is_known_gap and not self._nvrtc_accepts(program):
            raise lack.refusal
        self._programs[signature, band] = program
        return program

    def _nvrtc_accepts(self, program: Program) -> bool:
        if has_reached_a_limit(self.function.cell):
            return False
        try:
            return self.build(program, CompileOptions(), HOPPER, None).compile() is None
        except CompileError:
            return False

    def _without_ops(self, signature: Signature, cause: Label | None) -> Program:
        kernel, cell, b = self.function, self.function.cell, Builder(self.function.span, "thread", i64)
        facts = dict(zip((each.name for each in self.header.parameters), signature.arguments, strict=True))
        given: dict[str, View | Value] = {}
        inputs: list[Value] = []
        structs = []
        for name, declared in kernel.parameters.items():
            slots = kernel.slots(name)
            if isinstance(declared.type, nodes.Record):
                structs.append(
                    PackedStruct(len(inputs), tuple(slot.offset for slot in slots), declared.type.size)
                )
            for slot in slots:
                if isinstance(own := facts[slot.name], ConstFacts):
                    inputs.append(constant(0, u64))
                elif isinstance(own, ArrayFacts):
                    is_input = declared.is_const and declared.is_pointer
                    given[slot.name] = view = allocation.parameter(
                        b, slot.name, "Tensor" if is_input else "Mut", own, None
                    )
                    inputs.append(view.base)
                else:
                    given[slot.name] = value = Value(Type(own.dtype), slot.name)
                    inputs.append(value)
        for view in kernel.variables(b).values():
            view.buffers[0].role = view.buffers[0].role or "Mut"
        given = allocation.with_variables(b, given)
        buffers = {name: each.buffers[0] for name, each in given.items() if isinstance(each, View)}
        only_assigned = kernel.only_assigned()
        opaque = Opaque(
            tuple(inputs),
            frozenset(buffer for name, buffer in buffers.items() if name not in only_assigned),
            frozenset(buffer for buffer in buffers.values() if buffer.role == "Mut"),
            is_cooperative="this_grid" in cell.unit.mentioned,
            twin=self.twin,
            constants=kernel.twin_constants,
            structs=tuple(structs),
            cause=cause,
        )
        return Program(kernel.name, kernel.span, "simt", "thread", given, (), [], i64, opaque=opaque)

    def build(
        self,
        program: Program,
        options: CompileOptions,
        target: Target,
        block: Dim3 | None,
        idle_ops: frozenset[Op] = frozenset(),
        aligned: AlignedQuotients = frozenset(),
    ) -> Build:
        if program.opaque is None:
            return super().build(program, options, target, block, idle_ops, aligned)
        key = program, options, target, block
        if key not in self._builds:
            build = NvrtcBuild(program, program, options, target, block, kernel=self.function)
            if toolchain.has(toolchain.nvrtc):
                shared = max(map(int, re.findall(r"(\d+) bytes smem", build.binary.log)), default=0)
                build.lowered = replace(program, opaque=replace(program.opaque, shared_bytes=shared))
            self._builds[key] = build
        return self._builds[key]
