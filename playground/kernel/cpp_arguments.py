"""Matches a call's arguments to a C++ kernel's pointers, numbers, structs and template parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from playground.diagnostics import Label, LaunchError, listing
from playground.frontend.cpp import nodes
from playground.frontend.cpp.functions import CppDefinition, Slot, dtype_of, element_dtype, is_void
from playground.frontend.cpp.reading.objects import field_of_each_element, kinds_in
from playground.ir.signature import ConstFacts, Header, Parameter
from playground.ir.types import CompoundDType, DType, Shape, boolean, f32, i8, u8
from playground.runtime.arrays import (
    ALIGNMENT,
    ArrayArgument,
    describe,
    is_array,
    is_cupy,
    is_op,
    is_row_major,
)
from playground.runtime.binding import Arguments, bind_scalar, kind_of, mismatch
from playground.runtime.partition import Partitioned
from playground.runtime.storage import OwnStorage
from playground.runtime.tensors.tensor import Tensor


def template_arguments(template: CppDefinition, given: Mapping[str, Any]) -> dict[str, Any]:
    """A type that is not given by name is that of the first array which has it, or else of a number."""
    found = {name: given.get(name) for name in template.generics}
    for name, parameter in sorted(template.parameters.items(), key=lambda pair: not pair[1].is_pointer):
        thing, span = given.get(name), template.cell.span(parameter.at)
        if parameter.deduces is None or found.get(parameter.deduces) is not None:
            continue
        if is_array(thing) and not _is_structured(thing):
            found[parameter.deduces] = describe(name, span, thing).dtype
        elif isinstance(thing, int | float | np.number | np.bool_) and not parameter.is_pointer:
            facts, _ = bind_scalar(Parameter(name, None, span), thing)
            found[parameter.deduces] = facts.dtype
    return found


def bind(kernel: CppDefinition, header: Header, given: Mapping[str, Any]) -> Arguments:
    """`given` has an argument for each of the kernel's parameters, and `header` a parameter for each slot."""
    bound, parameters = Arguments(), {each.name: each for each in header.parameters}
    for name, declared in kernel.parameters.items():
        assert declared.type is not None
        whole = Parameter(name, None, kernel.cell.span(declared.at), spelling=declared.type.spelling)
        things = list(_leaves(whole, declared.type, given[name]))
        for slot, thing in zip(kernel.slots(name), things, strict=True):
            parameter = parameters[slot.name]
            if is_op(thing):
                raise mismatch(
                    parameter, "a lazy op", f"Pass what its sync() returns, or call {kernel.name}.lazy."
                )
            if not isinstance(slot.type, nodes.PointerType):
                bound.facts[slot.name], bound.numbers[slot.name] = bind_scalar(
                    parameter, _as_number(slot, thing)
                )
            elif thing is None:
                bound.facts[slot.name], bound.numbers[slot.name] = ConstFacts(None, "nullptr"), None
            else:
                passed_as = kernel.passed_as.get(slot.name)
                _bind_pointer(bound, parameter, slot.type.pointee, thing, passed_as)
                if thing is not given.get(slot.name):
                    bound.others.setdefault(slot.name, thing)
    bound.numbers.update(kernel.template_values)
    return bound


def _as_number(slot: Slot, thing: Any) -> Any:
    is_letter = slot.type.size == 1 and isinstance(thing, str | bytes) and len(thing) == 1
    return ord(thing) if is_letter and dtype_of(slot.type) is not boolean else thing


def _leaves(parameter: Parameter, type_: nodes.Type, thing: Any) -> Iterator[Any]:
    """The numbers and arrays in a struct, which is given as a tuple, a dict, a NumPy record or an object."""
    if isinstance(type_, nodes.Record):
        parts = {f".{field.name}": field.type for field in _fields(type_)}
    elif isinstance(type_, nodes.ArrayType):
        parts = {f"[{index}]": type_.element for index in range(type_.length or 0)}
    else:
        yield thing
        return
    names = [part.removeprefix(".") for part in parts]
    if (
        isinstance(thing, np.ndarray)
        and thing.dtype.names
        and thing.size == 1
        and isinstance(type_, nodes.Record)
    ):
        thing = thing.reshape(())[()]
    items = None
    if isinstance(thing, np.void) and thing.dtype.names:
        thing = (
            {name: thing[name] for name in thing.dtype.names}
            if set(thing.dtype.names) == set(names)
            else [thing[name] for name in thing.dtype.names]
        )
    if isinstance(thing, complex | np.complexfloating):
        thing = thing.real, thing.imag
    if isinstance(thing, Mapping):
        items = [thing[name] for name in names] if thing.keys() == set(names) else None
    elif all(hasattr(thing, name) for name in names) and not is_array(thing):
        items = [getattr(thing, name) for name in names]
    elif isinstance(thing, tuple | list) or (isinstance(thing, np.ndarray) and thing.ndim):
        items = list(thing) if len(thing) == len(parts) else None
    if items is None:
        hint = f"Pass a tuple of {len(parts):,} items."
        if isinstance(type_, nodes.Record):
            hint = f"Pass a tuple, a dict or a NumPy record with its fields: {listing(names)}."
        raise mismatch(parameter, kind_of(thing), hint)
    for (path, part), item in zip(parts.items(), items, strict=True):
        yield from _leaves(replace(parameter, name=parameter.name + path, spelling=part.spelling), part, item)


def _fields(record: nodes.Record) -> Iterator[nodes.Field]:
    """Those of base classes and anonymous structs count as its own."""
    for field in record.fields:
        if field.name or not isinstance(field.type, nodes.Record):
            yield field
        else:
            yield from (nodes.Field(f.name, f.type, field.offset + f.offset) for f in _fields(field.type))


def _is_structured(thing: Any) -> bool:
    return (isinstance(thing, np.ndarray) or is_cupy(thing)) and (
        thing.dtype.names is not None or thing.dtype.kind == "S"
    )


def _bind_pointer(
    bound: Arguments, parameter: Parameter, pointee: nodes.Type, thing: Any, passed_as: DType | None
) -> None:
    name, dtype = parameter.name, element_dtype(pointee)
    assert dtype is not None
    if isinstance(thing, Partitioned):
        raise mismatch(
            parameter, "a partition", "Pass the array itself. Only a tile kernel's outputs are cut up."
        )
    if not is_array(thing):
        raise mismatch(
            parameter, kind_of(thing), "Pass a NumPy, CuPy or PyTorch array; np.asarray makes one."
        )
    if is_structured := _is_structured(thing):
        _require_layout(parameter, pointee, thing.dtype)
        _require_contiguous(parameter, thing.shape, thing.strides, thing.dtype.itemsize)
        thing = bound.others[name] = thing[..., None].view(dtype.numpy)
    array = describe(name, parameter.span, thing)
    footprint = array.placement.footprint
    _require_contiguous(parameter, array.shape, footprint.strides, footprint.itemsize)
    shape, own = array.shape, array.dtype
    if isinstance(own, CompoundDType):
        shape, own = (*shape, 2), own.part
    if is_void(pointee):
        dtype = own
    elif (own is not dtype and not (pointee.spelling == "char" and own is u8)) or (
        not is_structured and len(set(map(dtype_of, kinds_in(pointee)))) > 1 and isinstance(thing, np.ndarray)
    ):
        _refuse_dtype(parameter, pointee, f"an array of {array.dtype.numpy.name}")
    if passed_as is not None:
        count = dtype.itemsize // passed_as.itemsize
        shape, dtype = (*shape[:-1], shape[-1] * count) if is_structured else (*shape, count), passed_as
    array = _flat(array, dtype, shape)
    alignment, address = min(pointee.alignment, ALIGNMENT), _address_on_gpu(thing, array)
    if not is_void(pointee) and (array.span_bytes % pointee.size or address % alignment):
        raise LaunchError(
            f"{name} is {parameter.spelling}, but its array is not made of whole {pointee.spelling}s",
            Label(parameter.span, "declared here"),
            hint=f"It needs a multiple of {pointee.size // dtype.itemsize} elements, "
            f"aligned to {alignment} bytes.",
        )
    bound.arrays[name] = array
    fields = field_of_each_element(pointee, dtype) if is_structured else ()
    bound.facts[name] = replace(array.facts(None), misalignment=address % ALIGNMENT, fields=fields)


def _address_on_gpu(thing: Any, array: ArrayArgument) -> int:
    """Only its low bits are right. A tensor's slice keeps its offset there, where a NumPy slice is copied."""
    if isinstance(thing, Tensor) and isinstance(thing._storage, OwnStorage):
        return thing._footprint.address - thing._storage.origin
    return array.device_address


def _flat(array: ArrayArgument, dtype: DType, shape: Shape) -> ArrayArgument:
    old, owner = array.placement.footprint, array.owner
    size = old.size * old.itemsize // dtype.itemsize
    footprint = replace(old, shape=(size,), strides=(dtype.itemsize,), itemsize=dtype.itemsize)
    if isinstance(owner, np.ndarray) and array.on_host:
        owner = owner.reshape(-1)
        if dtype is not array.dtype:
            owner = owner.view(dtype.numpy if owner.dtype.isnative else dtype.numpy.newbyteorder())
    return array.viewed(footprint, dtype=dtype, owner=owner, given_shape=shape)


def _require_contiguous(parameter: Parameter, shape: Shape, strides: Shape, itemsize: int) -> None:
    """A pointer carries no strides."""
    if 0 not in shape and not is_row_major(shape, strides, itemsize):
        name = parameter.name
        raise LaunchError(
            f"{name} is a pointer, but its array is not contiguous in row-major order",
            Label(parameter.span, "declared here"),
            hint=f"It has shape {shape} and strides {tuple(stride // itemsize for stride in strides)}. "
            f"Pass np.ascontiguousarray({name}), or {name}.contiguous() for PyTorch.",
        )


def _require_layout(parameter: Parameter, pointee: nodes.Type, given: np.dtype[Any]) -> None:
    if is_void(pointee) or (given.kind == "S" and pointee.size == 1):
        return
    if given.itemsize != pointee.size or dict(_numbers_in(given)) != dict(
        _numbers_in(np.dtype(numpy_layout(pointee)))
    ):
        _refuse_dtype(parameter, pointee, f"an array of {given}", is_structured=True)


def _numbers_in(dtype: np.dtype[Any], offset: int = 0) -> Iterator[tuple[int, np.dtype[Any]]]:
    if dtype.fields:
        for part, start, *_ in dtype.fields.values():
            yield from _numbers_in(part, offset + start)
    elif dtype.subdtype or dtype.kind == "S":
        element = dtype.base if dtype.subdtype else i8.numpy
        for start in range(0, dtype.itemsize, element.itemsize):
            yield from _numbers_in(element, offset + start)
    else:
        yield offset, dtype


def _refuse_dtype(parameter: Parameter, pointee: nodes.Type, found: str, is_structured: bool = False) -> None:
    dtype, *others = set(map(dtype_of, kinds_in(pointee)))
    if dtype and not others and not (is_structured and isinstance(pointee, nodes.Record)):
        hint = f"Make the array with dtype {dtype.numpy.name}."
        if dtype is f32 and found.endswith("float64"):
            hint += " NumPy's default, float64, is a double."
        raise mismatch(parameter, found, hint)
    raise mismatch(parameter, found, f"Make the array with np.dtype({numpy_layout(pointee)!r}).")


def numpy_layout(type_: nodes.Type) -> Any:
    """What `np.dtype` takes to lay out this type as C++ does."""
    if isinstance(type_, nodes.ArrayType):
        return numpy_layout(type_.element), (type_.length,)
    if isinstance(type_, nodes.Record):
        fields = list(_fields(type_))
        return {
            "names": [field.name for field in fields],
            "formats": [numpy_layout(field.type) for field in fields],
            "offsets": [field.offset for field in fields],
            "itemsize": type_.size,
        }
    dtype = dtype_of(type_)
    assert dtype is not None
    return dtype.numpy.name


def conversions(bound: Arguments, given: Mapping[str, Any]) -> int:
    """How many arguments do not have their parameter's own type. As in C++, 1.5 is a double."""
    count = 0
    for name, thing in given.items():
        if name in bound.numbers and (dtype := getattr(bound.facts.get(name), "dtype", None)):
            own = np.dtype(np.int32) if type(thing) is int else np.asarray(thing).dtype
            count += (own != dtype.numpy) + ((own.kind == "f") != dtype.is_float)
    return count
