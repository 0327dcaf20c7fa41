"""The front end's entry points: check a function, and build it for a signature."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from playground.analysis.slices import data_slice, remove_dead_code
from playground.diagnostics import CompileError, Span
from playground.ir import ops, tile_indices
from playground.ir.calls import CallRecord
from playground.ir.dependence import Dependence
from playground.ir.program import Program
from playground.ir.signature import (
    ArrayAnnotation,
    ArrayFacts,
    ConstFacts,
    Facts,
    Header,
    Parameter,
    ScalarFacts,
    Signature,
    Speculation,
)
from playground.ir.types import CompoundDType, DType, Type, f64, i32, i64
from playground.ir.values import Value, View
from playground.ir.verify import verify
from playground.ir.walk import operands, place_of, result_of, walk

from . import allocation, pointer_tiles
from .builder import Builder
from .compilation import Compilation
from .compounds import Complex, split_last_axis
from .functions import AnyFunction, Module
from .joins import Names
from .lookup import Dependencies
from .overhang.divisors import excuse_padded_divisors
from .semantics import PLAIN, Semantics
from .triton import TRITON

_NO_ARGUMENTS = Signature(())


@contextmanager
def compiling(
    module: Module,
    span: Span,
    dependencies: Dependencies,
    semantics: Semantics = PLAIN,
    signature: Signature = _NO_ARGUMENTS,
) -> Iterator[Compilation]:
    is_tile = module.track == "tile"
    b = Builder(span, "tile" if is_tile else "thread", i64 if signature.wide else i32, widen=not is_tile)
    b.semantics, b.refuted = semantics, signature.refuted
    has_f64 = any(isinstance(facts, ArrayFacts) and facts.dtype is f64 for facts in signature.arguments)
    if has_f64 or any(each.claim == "never meets an f64" for each in signature.refuted):
        b.default_float = f64
    try:
        yield Compilation(b, module.track, dependencies)
    except RecursionError:
        raise CompileError(
            "this code is nested too deeply to compile",
            span,
            hint="Split long expressions and chains of elif.",
        ) from None


@contextmanager
def _compiling_function(
    function: AnyFunction, dependencies: Dependencies, signature: Signature = _NO_ARGUMENTS
) -> Iterator[Compilation]:
    semantics = function.semantics(PLAIN)
    with compiling(function.module, function.span, dependencies, semantics, signature) as compilation:
        compilation.calls.append(function)
        yield compilation


def header_of(function: AnyFunction, dependencies: Dependencies) -> Header:
    with _compiling_function(function, dependencies) as compilation:
        return function.header(compilation)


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
    with _compiling_function(function, dependencies) as compilation:
        # Only a launch says how many axes its partitions have, so here any of them will do for `bid`.
        b, axes = compilation.b, [0, 1, 2, 0, 0]
        if b.stage == "tile":
            b.piece_indices, b.piece_counts = [*map(b.block_index, axes)], [*map(b.block_count, axes)]
        function.check(compilation)


def specialise(
    function: AnyFunction,
    header: Header,
    signature: Signature,
    dependencies: Dependencies,
    record: CallRecord | None = None,
) -> Program:
    """With a `record`, the steps of building the kernel are added to it."""
    with _compiling_function(function, dependencies, signature) as compilation:
        b = compilation.b
        b.record = record
        names: Names = {}
        parameters: dict[str, View | Value] = {}
        for parameter, facts in zip(header.parameters, signature.arguments, strict=True):
            name = parameter.name
            names[name] = item = bind_parameter(
                b, _with_generics(parameter, header, signature), facts, parameters
            )
            if isinstance(facts, ScalarFacts) and isinstance(item, Complex):
                parameters |= {part.name: part for part in item.parts()}
            elif not isinstance(facts, ConstFacts) and isinstance(item, View | Value):
                parameters[name] = item
            if isinstance(facts, ArrayFacts) and facts.pointer:
                names[name], inputs = pointer_tiles.parameter(b, name, item, facts.pointer)
                parameters |= {each.name: each for each in inputs}
            if isinstance(facts, ArrayFacts) and facts.compound:
                names[name] = split_last_axis(b, item, 2, facts.compound)
        _unfold_the_grid(b, parameters.values())
        function.build(compilation, names)
        excuse_padded_divisors(b)
        remove_dead_code(b.region)
        program = Program(
            function.name,
            function.span,
            function.module.track,
            b.stage,
            allocation.with_variables(b, parameters),
            tuple(b.declared),
            b.region,
            b.index_dtype,
            tuple(dict.fromkeys(b.opt_outs)),
            launch_bounds=header.contract.launch_bounds if header.contract else (),
            slips=b.slips,
            unrolled_loops=tuple(b.unrolled_loops),
            speculations=_speculations(b),
        )
        return verify(program)


def _speculations(b: Builder) -> dict[Value, Speculation]:
    """Triton's integers wrap, so there a speculation matters only on the way to an address or a loop."""
    values: Iterable[Value | None] = map(result_of, walk(b.region))
    if b.semantics is TRITON:
        roots = [
            value
            for op in walk(b.region)
            if isinstance(op, ops.MemoryOp | ops.For | ops.Print)
            for value in operands(place_of(op) or op)
        ]
        values = filter(data_slice(Dependence(b.region), roots).needed.__contains__, values)
    return {value: b.speculations[value] for value in values if value in b.speculations}


def _unfold_the_grid(b: Builder, parameters: Iterable[View | Value]) -> None:
    """For a Partition of more than three axes, `bid` is worked out once, from the grid's three."""
    partitions = [each for each in parameters if isinstance(each, View) and each.buffers[0].piece]
    if (widest := max(partitions, key=lambda view: view.rank, default=None)) and widest.rank > 3:
        b.piece_indices = tile_indices.piece_indices(b, widest)
        b.piece_counts = tile_indices.piece_counts(b, widest)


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


def bind_parameter(b: Builder, parameter: Parameter, facts: Facts, earlier: Names) -> Any:
    if isinstance(facts, ConstFacts):
        return facts.value
    if isinstance(facts, ScalarFacts) and isinstance(facts.dtype, CompoundDType):
        part = b.semantics.argument_type(Type(facts.dtype.part, weak=facts.weak))
        return Complex(Value(part, f"{parameter.name}.real"), Value(part, f"{parameter.name}.imag"))
    if isinstance(facts, ScalarFacts):
        kind = b.semantics.argument_type(Type(facts.dtype, weak=facts.weak))
        return 1 if facts.is_one else Value(kind, parameter.name, multiple_of=facts.multiple_of)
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
