"""The front end's entry points: check a function, and build it for a signature."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from playground.analysis.slices import remove_dead_code
from playground.diagnostics import CompileError, Span
from playground.frontend.python.expressions import Evaluator
from playground.frontend.python.header import read_header
from playground.frontend.python.inlining import inline
from playground.frontend.python.marks import declared_types, semantics_of
from playground.frontend.python.statements import Body
from playground.ir.calls import CallRecord
from playground.ir.program import Program
from playground.ir.signature import (
    ArrayAnnotation,
    ArrayFacts,
    ConstAnnotation,
    ConstFacts,
    Facts,
    Header,
    Parameter,
    ScalarFacts,
    Signature,
)
from playground.ir.types import CompoundDType, DType, Type, f64, i32, i64
from playground.ir.values import Value, View
from playground.ir.verify import verify
from playground.ir.walk import result_of, walk

from ..overhang.divisors import excuse_padded_divisors
from . import allocation
from .builder import Builder
from .compilation import Compilation, NeedsArgumentsError
from .compounds import Complex, split_last_axis
from .control import Diverged
from .functions import AnyFunction, Function, Module, RustFunction
from .items import Unknown, UnknownArray
from .joins import Names
from .lookup import Dependencies
from .native import NATIVE


@contextmanager
def compiling(
    module: Module,
    span: Span,
    dependencies: Dependencies,
    function: AnyFunction | None = None,
    signature: Signature = Signature(()),  # noqa: B008
) -> Iterator[Compilation]:
    """Without a function, it is for a cell's constants."""
    is_tile = module.track == "tile"
    b = Builder(span, "tile" if is_tile else "thread", i64 if signature.wide else i32, widen=not is_tile)
    if not module.source.is_rust:
        b.semantics = semantics_of(function) if isinstance(function, Function) else NATIVE
    b.refuted = signature.refuted
    has_f64 = any(isinstance(facts, ArrayFacts) and facts.dtype is f64 for facts in signature.arguments)
    if has_f64 or any(each.claim == "never meets an f64" for each in signature.refuted):
        b.default_float = f64
    try:
        yield Compilation(b, module.track, dependencies, inline)
    except RecursionError:
        raise CompileError(
            "this code is nested too deeply to compile",
            span,
            hint="Split long expressions and chains of elif.",
        ) from None


def header_of(function: AnyFunction, dependencies: Dependencies) -> Header:
    with compiling(function.module, function.span, dependencies, function) as compilation:
        if isinstance(function, RustFunction):
            return function.header(compilation)
        return read_header(Evaluator(compilation, function.module), function)


def annotated_facts(parameter: Parameter) -> Facts | None:
    """What the annotation alone says, taking an array to be dense and aligned; None if it leaves a gap."""
    annotation = parameter.annotation
    if isinstance(getattr(annotation, "dtype", annotation), CompoundDType):
        return None
    if isinstance(annotation, DType):
        return ScalarFacts(annotation)
    if not isinstance(annotation, ArrayAnnotation) or annotation.dtype is None or annotation.shape is None:
        return None
    piece = annotation.shape if annotation.role == "Partition" else None
    if piece is not None and -1 in piece:
        return None
    rank = len(annotation.shape)
    return ArrayFacts(
        annotation.dtype, tuple(axis == rank - 1 for axis in range(rank)), aligned=True, piece=piece
    )


def check(function: AnyFunction, dependencies: Dependencies) -> None:
    """Raises every error that does not depend on the arguments."""
    if isinstance(function, RustFunction):
        with compiling(function.module, function.span, dependencies, function) as compilation:
            function.check(compilation)
        return
    header = header_of(function, dependencies)
    with (
        compiling(function.module, function.span, dependencies, function) as compilation,
        suppress(NeedsArgumentsError),
    ):
        names: Names = {}
        for parameter in header.parameters:
            annotation = parameter.annotation
            if (facts := annotated_facts(parameter)) is not None:
                names[parameter.name] = _bind(compilation.b, parameter, facts, names)
            elif isinstance(annotation, ArrayAnnotation):
                names[parameter.name] = UnknownArray(name=parameter.name, role=annotation.role)
            else:
                # A helper may be given constants for any parameter.
                names[parameter.name] = Unknown(
                    isinstance(annotation, ConstAnnotation) or function.returns_value
                )
        compilation.calls.append(function)
        _build_kernel(compilation, function, names)


def _build_kernel(compilation: Compilation, function: Function, names: Names) -> None:
    body = Body(compilation, function, names, None)
    for name, dtype in zip(names, declared_types(function, list(names.values())).parameters, strict=True):
        is_as_declared = dtype is i64 and isinstance(names[name], Value) and names[name].type.weak
        if not is_as_declared:
            body.names[name] = body.converted(names[name], dtype)
    with suppress(Diverged):
        body.build()


def specialise(
    function: AnyFunction,
    header: Header,
    signature: Signature,
    dependencies: Dependencies,
    record: CallRecord | None = None,
) -> Program:
    """With a `record`, the steps of building the kernel are added to it."""
    with compiling(function.module, function.span, dependencies, function, signature) as compilation:
        b = compilation.b
        b.record = record
        names: Names = {}
        parameters: dict[str, View | Value] = {}
        for parameter, facts in zip(header.parameters, signature.arguments, strict=True):
            name = parameter.name
            names[name] = item = _bind(b, _with_generics(parameter, header, signature), facts, parameters)
            if isinstance(facts, ScalarFacts) and isinstance(item, Complex):
                parameters |= {part.name: part for part in item.parts()}
            elif not isinstance(facts, ConstFacts):
                parameters[name] = item
            if isinstance(facts, ArrayFacts) and facts.compound:
                names[name] = split_last_axis(b, item, 2, facts.compound)
        compilation.calls.append(function)
        if isinstance(function, RustFunction):
            function.build(compilation, names)
        else:
            _build_kernel(compilation, function, names)
        excuse_padded_divisors(b)
        remove_dead_code(b.region)
        program = Program(
            function.name,
            function.span,
            function.module.track,
            b.stage,
            parameters,
            tuple(b.declared),
            b.region,
            b.index_dtype,
            tuple(dict.fromkeys(b.opt_outs)),
            slips=b.slips,
            speculations={
                value: b.speculations[value]
                for value in map(result_of, walk(b.region))
                if value in b.speculations
            },
        )
        return verify(program)


def _with_generics(parameter: Parameter, header: Header, signature: Signature) -> Parameter:
    """The parameter, with the extents that const generics fix."""
    annotation = parameter.annotation
    if not isinstance(annotation, ArrayAnnotation) or annotation.shape is None:
        return parameter
    shape = list(annotation.shape)
    for generic, facts in zip(header.parameters, signature.arguments, strict=True):
        value: Any = getattr(facts, "value", None)
        for tie in generic.ties:
            if tie.parameter == parameter.name and tie.fact != "dtype":
                shape[slice(None) if tie.fact == "shape" else tie.fact] = value
    return replace(parameter, annotation=replace(annotation, shape=tuple(shape)))


def _bind(b: Builder, parameter: Parameter, facts: Facts, earlier: Names) -> Any:
    if isinstance(facts, ConstFacts):
        return facts.value
    if isinstance(facts, ScalarFacts) and isinstance(facts.dtype, CompoundDType):
        part = b.semantics.argument_type(Type(facts.dtype.part, weak=facts.weak))
        return Complex(Value(part, f"{parameter.name}.real"), Value(part, f"{parameter.name}.imag"))
    if isinstance(facts, ScalarFacts):
        return Value(b.semantics.argument_type(Type(facts.dtype, weak=facts.weak)), parameter.name)
    if facts.same_as is not None:
        return earlier[facts.same_as]
    annotation = (
        parameter.annotation if isinstance(parameter.annotation, ArrayAnnotation) else ArrayAnnotation(None)
    )
    role = "Partition" if facts.piece is not None else annotation.role
    fixed = None if role == "Partition" else annotation.shape
    if facts.compound:
        fixed = (*(fixed or [-1] * (len(facts.unit_strides) - 1)), 2)
    return allocation.parameter(b, parameter.name, role, facts, fixed)
