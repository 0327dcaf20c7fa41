"""Matches the arguments of a call to a kernel's parameters."""

from __future__ import annotations

import inspect
import math
import numbers
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from playground.analysis.recording import applied
from playground.diagnostics import Label, LaunchError, a_or_an
from playground.frontend.core.functions import AnyFunction, BrokenFunction, HoldsFunction
from playground.frontend.core.lookup import MISSING, host_constant, to_host
from playground.ir.program import Track
from playground.ir.promotion import literal_dtype
from playground.ir.signature import (
    NO_DEFAULT,
    ArrayAnnotation,
    ConstAnnotation,
    ConstFacts,
    Facts,
    Header,
    LengthOf,
    Parameter,
    ScalarFacts,
)
from playground.ir.types import (
    DTYPES,
    CompoundDType,
    DType,
    Number,
    Shape,
    as_int,
    common_divisor,
    complex64,
    complex128,
    f64,
    from_numpy,
    i32,
)

from . import pointers
from .arrays import ArrayArgument, dense_strides, describe, is_array, is_op, is_row_major
from .partition import Partitioned, Schedule, require_same_rank


@dataclass
class Arguments:
    facts: dict[str, Facts] = field(default_factory=dict)
    arrays: dict[str, ArrayArgument] = field(default_factory=dict)
    pieces: dict[str, Shape] = field(default_factory=dict)
    schedule: Schedule | None = None
    # Scalars and compile-time constants.
    numbers: dict[str, Any] = field(default_factory=dict)
    # What is behind those of `arrays` that are no argument of the call: a device variable, a struct's field.
    others: dict[str, Any] = field(default_factory=dict)


def by_name(header: Header, signature: inspect.Signature, args: Any, kwargs: Any) -> dict[str, Any]:
    """The arguments that are given, in the order of their parameters."""
    try:
        return dict(signature.bind(*args, **kwargs).arguments)
    except TypeError as error:
        names = ", ".join(
            f"{p.name}=..." if p.keyword_only else p.name for p in header.parameters if not p.ties
        )
        raise LaunchError(f"{header.name}(): {error}", hint=f"The call is {header.name}({names}).") from None


def bind(header: Header, signature: inspect.Signature, track: Track, args: Any, kwargs: Any) -> Arguments:
    given, bound = by_name(header, signature, args, kwargs), Arguments()
    for parameter in header.parameters:
        name, annotation = parameter.name, parameter.annotation
        if parameter.ties:
            thing = _inferred(header, parameter, given.get(name), bound)
        elif name not in given and isinstance(parameter.default, LengthOf):
            thing = _length(parameter, parameter.default, given[parameter.default.array])
        else:
            thing = given[name] if name in given else _default(parameter)
        if is_op(thing):
            raise mismatch(
                parameter, "a lazy op", f"Pass what its sync() returns, or call {header.name}.lazy."
            )
        if isinstance(annotation, ArrayAnnotation) or (annotation is None and _is_array(thing)):
            _bind_array(bound, parameter, annotation or ArrayAnnotation(None), thing, track)
        elif isinstance(annotation, ConstAnnotation) or (
            annotation is None and not (_is_number(thing) or _is_complex(thing))
        ):
            bound.facts[name], bound.numbers[name] = _constant_facts(parameter, thing), thing
        elif _is_complex(thing) or isinstance(annotation, CompoundDType):
            _bind_complex(bound, parameter, thing, track)
        else:
            bound.facts[name], bound.numbers[name] = bind_scalar(parameter, thing)
    pointers.agree_on_gaps(bound.facts)
    return bound


def _length(parameter: Parameter, length: LengthOf, array: object) -> int:
    shape = describe(length.array, parameter.span, array).shape
    if length.rank not in (None, len(shape)) or length.axis >= len(shape):
        raise LaunchError(
            f"{parameter.name} cannot be taken from {length.array}, which has shape {shape}",
            Label(parameter.span, "declared here"),
            hint=f"Pass {parameter.name} too.",
        )
    return shape[length.axis]


def _inferred(header: Header, generic: Parameter, given: object, bound: Arguments) -> object:
    """A Rust generic, on which the arguments and the keyword, if there is one, must agree."""
    found = [] if given is None else [(_constant_facts(generic, given).value, generic, "is given as")]
    for tie in generic.ties:
        parameter = next(each for each in header.parameters if each.name == tie.parameter)
        value: object = getattr(bound.facts[tie.parameter], "dtype", None)
        if tie.fact != "dtype":
            shape = bound.pieces.get(tie.parameter) or bound.arrays[tie.parameter].shape
            if tie.of_map and bound.schedule and bound.schedule.shape:
                shape = bound.schedule.shape
            value = shape if tie.fact == "shape" else shape[tie.fact]
        # A scalar is converted to the type that anything else has fixed.
        if tie.parameter in bound.arrays or not found:
            found.append((value, parameter, f"makes {generic.name}"))
    first = found[0]
    if other := next((each for each in found if each[0] != first[0]), None):
        raise LaunchError(
            f"{generic.name} cannot be both {first[0]} and {other[0]}",
            *(Label(parameter.span, f"{words} {value}") for value, parameter, words in (first, other)),
            hint="A generic has one value in all the arguments that mention it. Nothing was launched.",
        )
    return first[0]


def _viewed_as(parameter: Parameter, array: ArrayArgument, shape: Shape) -> ArrayArgument:
    """The same elements in row-major order, in a shape whose first extent may be -1."""
    footprint, row = array.placement.footprint, math.prod(shape[1:])
    if len(shape) == len(array.shape) or min(shape[1:], default=1) < 1 or footprint.size % row:
        return array
    if footprint.size and not is_row_major(array.shape, footprint.strides, footprint.itemsize):
        raise mismatch(
            parameter,
            "an array that is not contiguous",
            "A slice is flat. Pass np.ascontiguousarray() of it.",
        )
    shape = (footprint.size // row, *shape[1:])
    footprint = replace(footprint, shape=shape, strides=dense_strides(shape, footprint.itemsize))
    return array.viewed(footprint, owner=array.owner.reshape(shape) if array.on_host else array.owner)


def _default(parameter: Parameter) -> object:
    assert parameter.default is not NO_DEFAULT
    default = parameter.default
    return default if default is None or isinstance(default, AnyFunction) else to_host(default)


def _is_array(thing: object) -> bool:
    return isinstance(thing, Partitioned) or is_array(thing)


def _is_complex(thing: object) -> bool:
    return isinstance(thing, complex | np.complex64)


def _is_number(thing: object) -> bool:
    if type(thing) in (int, float):
        return True
    # NumPy counts a span of time among the integers.
    return (isinstance(thing, numbers.Real) and not isinstance(thing, np.timedelta64)) or (
        isinstance(thing, np.generic) and from_numpy(thing.dtype) in DTYPES
    )


def mismatch(parameter: Parameter, found: str, hint: str = "") -> LaunchError:
    annotation: object = parameter.spelling or getattr(parameter.annotation, "__name__", parameter.annotation)
    problem = f"is declared as {annotation}, but is given" if annotation else "cannot be given"
    return LaunchError(
        f"{parameter.name} {problem} {found}", Label(parameter.span, "declared here"), hint=hint
    )


def kind_of(thing: object) -> str:
    if _is_array(thing):
        return "an array"
    if isinstance(thing, int) and thing.bit_length() > 100:
        return "a huge integer"
    if thing is None or _is_number(thing):
        return repr(thing)
    kind = "complex number" if isinstance(thing, numbers.Complex) else type(thing).__name__
    return a_or_an("array.array" if kind == "array" else kind)


def _bind_array(
    bound: Arguments, parameter: Parameter, annotation: ArrayAnnotation, thing: Any, track: Track
) -> None:
    name, piece = parameter.name, None
    if isinstance(thing, Partitioned):
        if parameter.takes_pointer:
            raise mismatch(parameter, "a partition", "Pass the array itself. Triton's kernels take pointers.")
        if annotation.role not in (None, "Partition") or track != "tile":
            raise mismatch(
                parameter,
                "a partition",
                "Pass the array itself, or an op's unpartition(). Only a tile kernel's outputs are cut up.",
            )
        if thing._schedule and bound.schedule not in (None, thing._schedule):
            raise mismatch(
                parameter,
                "a partition that is mapped unlike an earlier one",
                "Map only one: the others follow it.",
            )
        bound.schedule = thing._schedule or bound.schedule
        thing, piece = thing.array, thing.tile_shape
    if not is_array(thing):
        raise mismatch(
            parameter, kind_of(thing), "Pass a NumPy, CuPy or PyTorch array; np.asarray makes one."
        )
    if annotation.role == "Partition" and piece is None:
        raise mismatch(parameter, "a whole array", f"Say how to cut it up: pg.partition({name}, tile_shape).")
    array = describe(name, parameter.span, thing)
    if annotation.dtype not in (None, array.dtype):
        assert annotation.dtype is not None
        raise mismatch(
            parameter,
            f"an array of {array.dtype} ({array.dtype.numpy.name})",
            f"Make the array with dtype {annotation.dtype.numpy.name}, or "
            "leave the dtype out of the annotation.",
        )
    if annotation.reshapes and annotation.shape:
        array = _viewed_as(parameter, array, annotation.shape)
    fixed, actual = annotation.shape, array.shape if piece is None else piece
    if fixed is not None and not _fits(fixed, actual):
        raise mismatch(parameter, f"{'an array' if piece is None else 'tiles'} of shape {actual}")
    if annotation.map_shape:
        _require_map(parameter, annotation.map_shape, bound.schedule)
    if annotation.role == "Disjoint" and len(array.shape) not in (1, 2):
        raise mismatch(parameter, f"an array of shape {array.shape}", "Reshape it to one or two dimensions.")
    if piece is not None:
        require_same_rank(array.shape, piece)
        bound.pieces[name] = piece
    if isinstance(compound := array.dtype, CompoundDType):
        _require_threads(parameter, f"an array of {compound}", track)
        array = _in_parts(array, compound)
        bound.arrays[name], bound.facts[name] = array, replace(array.facts(piece), compound=compound)
    elif parameter.takes_pointer:
        bound.arrays[name], bound.facts[name], numbers = pointers.as_pointer(parameter, array)
        bound.numbers |= numbers
    else:
        bound.arrays[name], bound.facts[name] = array, array.facts(piece, track)


def _require_threads(parameter: Parameter, found: str, track: Track) -> None:
    if track != "simt" or not parameter.span.language.has_complex_numbers:
        raise mismatch(parameter, found, "Only a %%simt kernel in Python takes one. Pass its parts apart.")


def _in_parts(array: ArrayArgument, dtype: CompoundDType) -> ArrayArgument:
    """The same memory, with the two parts of each element along a last axis."""
    old, size, owner = array.placement.footprint, dtype.part.itemsize, array.owner
    footprint = replace(old, shape=(*old.shape, 2), strides=(*old.strides, size), itemsize=size)
    if isinstance(owner, np.ndarray) and array.on_host:
        owner = owner[..., None].view(owner.dtype[0] if owner.dtype.names else owner.real.dtype)
    return array.viewed(footprint, dtype=dtype.part, owner=owner)


def _bind_complex(bound: Arguments, parameter: Parameter, thing: Any, track: Track) -> None:
    name, declared = parameter.name, parameter.annotation
    if not (_is_complex(thing) or _is_number(thing)) or not isinstance(declared, CompoundDType | None):
        raise mismatch(parameter, kind_of(thing))
    _require_threads(parameter, "a complex number", track)
    dtype = declared or (complex64 if isinstance(thing, np.complex64) else complex128)
    bound.facts[name] = ScalarFacts(dtype, weak=declared is None and not isinstance(thing, np.generic))
    number = dtype.numpy.type(thing).item()
    bound.numbers |= {name: number, f"{name}.real": number.real, f"{name}.imag": number.imag}


def _fits(declared: Shape, actual: Shape) -> bool:
    return len(declared) == len(actual) and all(d in (-1, a) for d, a in zip(declared, actual, strict=True))


def _require_map(parameter: Parameter, declared: Shape, schedule: Schedule | None) -> None:
    given = schedule.shape if schedule else None
    if given is None or not _fits(declared, given):
        raise mismatch(
            parameter,
            f"the map shape {given}" if given else "a partition without a map shape",
            f"Pass pg.partition({parameter.name}, tile_shape).map({tuple(map(abs, declared))}, blocks).",
        )


def _constant_facts(parameter: Parameter, thing: Any) -> ConstFacts:
    kind = parameter.annotation.kind if isinstance(parameter.annotation, ConstAnnotation) else None
    if kind is not None:
        number = thing.item() if isinstance(thing, np.generic) else thing
        if not isinstance(number, (int, float) if kind is float else int) or (
            kind is bool and number not in (0, 1)
        ):
            raise mismatch(parameter, kind_of(thing))
        thing = kind(number)
    if isinstance(thing, HoldsFunction | AnyFunction):
        function = thing if isinstance(thing, AnyFunction) else thing._function
        if isinstance(function, BrokenFunction):
            raise function.refusal(parameter.span)
        return ConstFacts(function, f"function {id(function)}")
    item = thing if thing is None or isinstance(thing, str) else host_constant(thing)
    if item is MISSING:
        others = "a number, a tuple of numbers or a dtype"
        if isinstance(parameter.annotation, ConstAnnotation):
            raise mismatch(parameter, kind_of(thing), f"Pass {others}.")
        raise mismatch(parameter, kind_of(thing), f"Pass an array (np.asarray makes one), {others}.")
    return ConstFacts(item, repr(item if item is thing else to_host(item)))


def _is_pythons(number: object) -> bool:
    return isinstance(number, int) or number.__class__ is float


def _rounded(dtype: DType, number: Number) -> Number:
    return dtype.numpy.type(float(number) if dtype.is_float else number).item()  # type: ignore[no-any-return]


def bind_scalar(parameter: Parameter, thing: Any) -> tuple[ScalarFacts, Number]:
    annotation = parameter.annotation
    if isinstance(thing, np.ndarray) and thing.ndim == 0:
        thing = thing[()]
    if not _is_number(thing):
        hint = "Pass a number. item() gives one." if is_array(thing) else "Pass a number."
        raise mismatch(parameter, kind_of(thing), hint)
    own = from_numpy(thing.dtype) if isinstance(thing, np.generic) else None
    number: Number = thing.item() if own else thing if _is_pythons(thing) else float(thing)
    own = None if parameter.takes_pointer else own
    if isinstance(annotation, DType):
        facts = ScalarFacts(annotation)
    elif annotation is float or (own is None and isinstance(number, float)):
        facts = ScalarFacts(f64, weak=True)
    else:
        dtype = own or literal_dtype(number)
        facts = ScalarFacts(dtype, weak=own is None and dtype is i32)
    if isinstance(number, float) and (annotation is int or not facts.dtype.is_float):
        raise mismatch(parameter, f"the float {number}", "Convert it with int().")
    if not (applied(facts.dtype.holds, number) if facts.dtype.is_float else facts.dtype.holds(number)):
        kind, word = (parameter.spelling, "type") if parameter.spelling else (facts.dtype, "dtype")
        raise mismatch(parameter, f"{kind_of(number)}, which does not fit in {kind}", f"Use a wider {word}.")
    if parameter.largest_divisor and number.__class__ is int and number > 0 and facts.dtype.is_integer:
        divisor = common_divisor(parameter.largest_divisor, as_int(number))
        # Each divisor is compiled for, and 2 gives too little to be worth that.
        facts = replace(
            facts, multiple_of=divisor if divisor > 2 else 1, is_one=number == 1 and not annotation
        )
    return facts, as_int(number) if facts.dtype.is_integer else applied(
        partial(_rounded, facts.dtype), number
    )
