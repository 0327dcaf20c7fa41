"""Makes the view of an array argument, and declares shared and local arrays."""

from __future__ import annotations

import math

from playground.ir.arrays import address_of, dense_view
from playground.ir.builder import IRBuilder
from playground.ir.signature import ArrayFacts
from playground.ir.targets import LOCAL_BYTES, STATIC_SHARED_BYTES
from playground.ir.types import Buffer, DeviceVariable, DType, Role, Shape, Space
from playground.ir.values import Value, View

from .builder import Builder


def parameter(b: IRBuilder, name: str, role: Role | None, facts: ArrayFacts, fixed: Shape | None) -> View:
    """The view of an array argument. `fixed` holds the extents that its annotation fixes."""
    start_bytes, stride_bytes = facts.alignments
    buffer = Buffer(name, "global", facts.dtype, role, piece=facts.piece, alignment=start_bytes)
    buffer.misalignment, buffer.fields = facts.misalignment, facts.fields
    index = b.size_type()
    shape, strides = [], []
    for axis, unit in enumerate(facts.unit_strides):
        known = fixed is not None and fixed[axis] >= 0
        shape.append(b.index(fixed[axis]) if fixed and known else Value(index, f"{name}_shape{axis}"))
        strides.append(b.index(1) if unit else Value(index, f"{name}_stride{axis}"))
        if not unit:
            strides[-1].multiple_of = max(stride_bytes // facts.dtype.itemsize, 1)
    if facts.ends_aligned:
        shape[facts.unit_strides.index(True)].multiple_of = min(facts.alignments) // facts.dtype.itemsize
    return View(name, address_of(buffer), b.index(0), tuple(shape), tuple(strides))


def variable(b: Builder, declared: DeviceVariable) -> View:
    """The elements of a `__constant__` or `__device__` variable, along one axis."""
    if declared not in b.device_variables:
        role: Role | None = "Tensor" if declared.kind == "constant" else None
        facts = ArrayFacts(declared.dtype, (True,), aligned=True)
        view = parameter(b, declared.name, role, facts, (math.prod(declared.shape),))
        view.buffers[0].variable, b.device_variables[declared] = declared, view
    return b.device_variables[declared]


def with_variables(b: Builder, parameters: dict[str, View | Value]) -> dict[str, View | Value]:
    """A kernel's parameters, and then the variables that it has used."""
    everything = dict(parameters)
    for view in b.device_variables.values():
        name = view.name
        while name in everything:
            name = f"::{name}"
        everything[name] = view
    return everything


def declare(b: IRBuilder, name: str, space: Space, dtype: DType, shape: Shape) -> View:
    """A shared or local array. A shared one of shape (0,) spans the launch's dynamic shared memory."""
    if space == "shared" and shape == (0,):
        length = b.apply("floor_div", b.special("dynamic_shared_bytes"), dtype.itemsize)
        return dense_view(b, Buffer(name, space, dtype), [length])
    if any(extent <= 0 for extent in shape):
        raise b.error(f"a {space} array cannot have shape {shape}", "Every length must be at least 1.")
    buffer = Buffer(name, space, dtype, shape=shape)
    others = [address.type.points_to[0] for address in b.declared]
    total = buffer.nbytes + sum(other.nbytes for other in others if other.space == space and not other.ring)
    limit = STATIC_SHARED_BYTES if space == "shared" else LOCAL_BYTES
    if total > limit:
        owner = "block" if space == "shared" else "thread"
        more = f" For more, use {b.span.language.dynamic_shared_array} and k[grid, block, 0, shared_bytes]."
        raise b.error(
            f"{space} arrays take {total:,} bytes here, but a {owner} can declare only {limit:,}",
            "Make them smaller." + (more if space == "shared" else ""),
        )
    return dense_view(b, buffer, [b.index(extent) for extent in shape])
