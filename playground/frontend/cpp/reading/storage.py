"""Gives each variable and each temporary its object."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from playground.diagnostics import Source
from playground.frontend.core import allocation, pointers
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.views import table_view
from playground.frontend.core.compilation import Compilation
from playground.frontend.core.items import ConstantArray
from playground.ir import ops
from playground.ir.types import Array, DType, Space, Type, i32, i64, u8, u64
from playground.ir.values import Value, Variable, View, as_written, constant

from .. import nodes
from .context import Context
from .objects import (
    WIDEST_VECTOR_BYTES,
    Memory,
    Place,
    Pointer,
    Registers,
    Target,
    alignment_of,
    carrier,
    dtype_of,
    element_of,
    field_of_each_element,
    in_units,
    kinds_in,
    null,
    unit_of,
)

# A struct with more numbers than this is an array in local memory.
_MOST_REGISTERS = 32
_MOST_LEAVES = 1 << 16
# As an integer, a pointer has its target's number above this many bits of offset.
_ADDRESS_BITS = 40


class Storage(Context, ABC):
    def __init__(
        self,
        compilation: Compilation,
        sources: Mapping[str, Source],
        given: Mapping[str, View],
        pieces: Mapping[object, DType],
    ) -> None:
        super().__init__(compilation, sources)
        # The `__constant__` and `__device__` variables, by their keys.
        self._given = given
        # For some objects, the dtype to hold them in.
        self._pieces = pieces
        self.numbers: dict[Target, int] = {None: 0}
        self._memories: dict[object, Memory] = {}
        self._scopes: list[list[Registers]] = [[]]
        self._alive: set[str] = set()
        self._temporaries: dict[object, str] = {}
        # What an integer may point to, when it is made a pointer again.
        self._exposed: set[Target] = {None}

    def pointer_to(self, target: Target, pointee: nodes.Type) -> Pointer:
        number = self.numbers.setdefault(target, len(self.numbers))
        return Pointer(frozenset([target]), constant(number, i32), constant(0, i64), unit_of(pointee))

    def _whole(self, target: Memory | Registers, type_: nodes.Type) -> Place:
        has_axes = isinstance(target, Memory) and target.shaped is not None and target.shaped.rank > 1
        return Place(self.pointer_to(target, type_), type_, () if has_axes else None)

    def argument(self, view: View, pointee: nodes.Type) -> Pointer:
        """An array that is passed twice is one target."""
        if view not in self._memories:
            self._memories[view] = Memory(view.name, pointers.flattened(self.b, view))
        return self.pointer_to(self._memories[view], pointee)

    def require_held(self, type_: nodes.Type) -> None:
        for kind in kinds_in(type_):
            if isinstance(kind, nodes.LackedType):
                raise self.lacks(kind.reason)

    def leaves(self, type_: nodes.Type) -> tuple[nodes.Leaf, ...]:
        if not isinstance(type_, nodes.Scalar):
            self.require_held(type_)
            if type_.size > _MOST_LEAVES * unit_of(type_):
                raise self.lacks(f"a copy of {type_.size:,} bytes at once")
        return type_.leaves

    # Variables of a thread

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._scopes.append([])
        try:
            yield
        finally:
            for ended in self._scopes.pop():
                self._alive.discard(ended.name)
                for cell in ended.cells:
                    self.control.state.names.pop(ended.key(cell), None)

    def temporary(self, origin: object, type_: nodes.Type) -> Place:
        key = origin, len(self.frames)
        return self.local(
            origin, self._temporaries.setdefault(key, f"temporary{len(self._temporaries)}"), type_
        )

    def local(self, origin: object, name: str, type_: nodes.Type, is_set: bool = False) -> Place:
        """Unless all of it `is_set` at once, it starts with garbage, which is a fault where it is used."""
        self.require_held(type_)
        holds_pointers = any(isinstance(kind, nodes.PointerType) for kind in kinds_in(type_))
        is_large = isinstance(type_, nodes.ArrayType) or type_.size > _MOST_REGISTERS * unit_of(type_)
        if is_large and not holds_pointers and not self.control.state.is_folding:
            return self._declared((origin, len(self.frames)), origin, name, "local", type_)
        stem, count = name or "unnamed", 1
        while (name := stem if count == 1 else f"{stem}'{count}") in self._alive:
            count += 1
        cells = self.leaves(type_)
        if (dtype := self._pieces.get(origin)) is not None:
            piece = nodes.Scalar(dtype.name, dtype.itemsize, dtype.itemsize, dtype.name)
            cells = tuple(nodes.Leaf(at, piece, "") for at in range(0, type_.size, piece.size))
        if len({cell.path for cell in cells}) < len(cells):
            cells = tuple(cell._replace(path=f"@{cell.offset}") for cell in cells)
        registers = Registers(name, origin, type_.size, cells)
        self._alive.add(name)
        self._scopes[-1].append(registers)
        for cell in () if is_set else cells:
            self.control.state.names[registers.key(cell)] = self.garbage(cell.type, registers.key(cell))
        return self._whole(registers, type_)

    def garbage(self, type_: nodes.Type, name: str) -> Any:
        def unset(dtype: DType) -> Value:
            self.b.emit(ops.Declare, variable := Variable(Type(dtype), as_written(name)), unset=True)
            return self.b.make(ops.Read, variable.type, variable)

        if isinstance(type_, nodes.Scalar):
            return unset(dtype_of(type_))
        if isinstance(type_, nodes.PointerType):
            return Pointer(frozenset(), unset(i32), unset(i64), unit_of(type_.pointee))
        return tuple(self.garbage(leaf.type, name + leaf.path) for leaf in self.leaves(type_))

    def zero(self, type_: nodes.Type) -> Any:
        if isinstance(type_, nodes.Scalar):
            return constant(0, dtype_of(type_))
        if isinstance(type_, nodes.PointerType):
            return null(type_.pointee)
        return tuple(self.zero(leaf.type) for leaf in self.leaves(type_))

    # Arrays

    def _declared(self, key: object, origin: object, name: str, space: Space, type_: nodes.Type) -> Place:
        """The body of a loop is built more than once, and must give the same array each time."""
        if key not in self._memories:
            self.require_held(type_)
            dtype = self._pieces.get(origin) or carrier(type_)
            shape, rank = shape_of(type_, dtype)
            view = allocation.declare(self.b, name, space, dtype, shape)
            if len(shape) > rank:
                view.buffers[0].fields = field_of_each_element(element_of(type_), dtype)
            self._memories[key] = Memory(name, _flat(self.b, view), view, rank, origin)
        return self._whole(self._memories[key], type_)

    def outside_functions(self, variable: nodes.Variable) -> Place:
        """A variable that lasts longer than a thread."""
        name, type_ = variable.name, variable.type
        if variable.storage == "shared":
            return self._declared(variable, variable, name, "shared", type_)
        if variable.storage in ("constant", "device") and variable.key in self._given:
            return Place(self.argument(self._given[variable.key], type_), type_)
        if variable not in self._memories:
            if variable.storage == "dynamic":
                self._memories[variable] = Memory(name, None)
            elif variable.storage == "table":
                self._memories[variable] = self._table(name, self.initial_value(variable), type_)
            else:
                raise self.lacks(f"the variable {name}, which is static or belongs to the host")
        return self._whole(self._memories[variable], type_)

    def string(self, node: nodes.String) -> Place:
        if (key := (node.data, node.type.size)) not in self._memories:
            data = np.frombuffer(node.data.ljust(node.type.size, b"\0")[: node.type.size], u8.numpy)
            self._memories[key] = replace(self._table("text", data, node.type), text=node.data)
        return self._whole(self._memories[key], node.type)

    def _table(self, name: str, values: Array, type_: nodes.Type) -> Memory:
        """It is declared when it is first read, since a format of printf never is."""
        declared = list(self.b.declared)
        dtype = u8 if values.dtype == u8.numpy else carrier(type_)
        view = table_view(self.b, ConstantArray(values, dtype), name)
        self.b.declared[:] = declared
        assert isinstance(view, View)
        return Memory(name, _flat(self.b, view), view, shape_of(type_, dtype)[1])

    @abstractmethod
    def initial_value(self, variable: nodes.Variable) -> Array:
        """In the dtype `carrier(variable.type)`."""

    def view_of(self, target: Memory, wanted: DType) -> View:
        """All its elements, along one axis."""
        b, view = self.b, target.flat
        if view is None:
            if wanted not in target.dynamic:
                target.dynamic[wanted] = allocation.declare(b, target.name, "shared", wanted, (0,)).base
            length = b.apply("floor_div", b.special("dynamic_shared_bytes"), wanted.itemsize)
            view = View(target.name, target.dynamic[wanted], b.index(0), (length,), (b.index(1),))
        # Building a loop's body again forgets what it declared.
        if (target.flat is None or target.shaped is not None) and view.base not in b.declared:
            b.declared.append(view.base)
        return view

    # Pointers as integers

    def as_integer(self, pointer: Pointer) -> Value:
        """Its low bits are those of the real address, as a test of alignment needs."""
        for target in pointer.targets:
            view = target.flat if isinstance(target, Memory) else None
            if view is not None and alignment_of(view) < WIDEST_VECTOR_BYTES:
                raise self.lacks(f"the address of {view.name} as an integer, if that array is not aligned")
        self._exposed |= pointer.targets
        high = self.b.compute("shl", Type(i64), [pointer.which, _ADDRESS_BITS])
        low = self.b.compute("mul", Type(i64), [pointer.offset, pointer.unit])
        return self.b.cast(self.b.apply("add", high, low), u64)

    def as_pointer(self, address: Value, pointee: nodes.Type) -> Pointer:
        if address.constant == 0:
            return null(pointee)
        if len(self._exposed) == 1:
            raise self.lacks("a pointer that is made from an integer, or is read from an argument's memory")
        b, number = self.b, self.b.cast(address, i64)
        which = b.apply("shr", b.apply("add", number, 1 << (_ADDRESS_BITS - 1)), _ADDRESS_BITS)
        offset = b.apply("sub", number, b.apply("shl", which, _ADDRESS_BITS))
        return in_units(b, Pointer(frozenset(self._exposed), b.cast(which, i32), offset, 1), unit_of(pointee))


def shape_of(type_: nodes.Type, dtype: DType) -> tuple[tuple[int, ...], int]:
    """The shape of an array of `dtype` that holds the object, and how many of its axes are the type's own."""
    lengths = []
    while isinstance(type_, nodes.ArrayType):
        lengths.append(type_.length or 0)
        type_ = type_.element
    count = type_.size // dtype.itemsize
    return (*lengths, count) if count > 1 or not lengths else tuple(lengths), len(lengths)


def _flat(b: Builder, view: View) -> View:
    size = math.prod(view.buffers[0].shape or ())
    return replace(view, shape=(b.index(size),), strides=(b.index(1),))
