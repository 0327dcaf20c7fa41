"""Builds views of arrays and accesses to their elements, and applies the rules of ownership."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from playground.diagnostics import OwnershipError, count_of

from . import ops
from .builder import Builder
from .faults import index_message
from .signature import ArrayFacts
from .targets import LOCAL_BYTES, STATIC_SHARED_BYTES
from .types import Buffer, DType, Role, Shape, Space, Type, i64
from .values import TRUE, Access, Address, Field, Operand, Value, View, constant

_WITNESSES = {1: ("index_1d",), 2: ("row", "column")}
_INTEGER_ONLY_ATOMICS = ("and", "or", "xor", "inc", "dec")


@dataclass(frozen=True)
class Slice:
    start: Operand | None = None
    stop: Operand | None = None
    step: Operand | None = None


def _address(buffer: Buffer) -> Value:
    return Address(Type(buffer.dtype, points_to=(buffer,)), buffer.name)


def parameter(b: Builder, name: str, role: Role | None, facts: ArrayFacts, fixed: Shape | None) -> View:
    """The view of an array argument. `fixed` holds the extents that its annotation fixes."""
    buffer = Buffer(name, "global", facts.dtype, role, piece=facts.piece, aligned=facts.aligned)
    index = b.size_type()
    shape, strides = [], []
    for axis, unit in enumerate(facts.unit_strides):
        known = fixed is not None and fixed[axis] >= 0
        shape.append(b.index(fixed[axis]) if fixed and known else Value(index, f"{name}_shape{axis}"))
        strides.append(b.index(1) if unit else Value(index, f"{name}_stride{axis}"))
    if facts.ends_aligned:
        buffer.aligned_extent = shape[facts.unit_strides.index(True)]
    return View(name, _address(buffer), b.index(0), tuple(shape), tuple(strides))


def dense_view(b: Builder, buffer: Buffer, shape: Sequence[Value]) -> View:
    """Declares a buffer, and views it in row-major order."""
    strides = [reduce(b.times, shape[axis + 1 :], b.index(1)) for axis in range(len(shape))]
    b.declared.append(_address(buffer))
    return View(buffer.name, b.declared[-1], b.index(0), tuple(shape), tuple(strides))


def declare(b: Builder, name: str, space: Space, dtype: DType, shape: Shape) -> View:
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
        more = " For more, use shared.array(0, dtype) and k[grid, block, 0, shared_bytes]."
        raise b.error(
            f"{space} arrays take {total:,} bytes here, but a {owner} can declare only {limit:,}",
            "Make them smaller." + (more if space == "shared" else ""),
        )
    return dense_view(b, buffer, [b.index(extent) for extent in shape])


def size(b: Builder, view: View) -> Value:
    return reduce(b.times, view.shape, b.index(1))


def within(b: Builder, index: Value, extent: Value) -> Value:
    return b.both(b.apply("ge", index, 0), b.apply("lt", index, extent))


def integer_index(b: Builder, operand: Operand) -> Value:
    """An index keeps a type wider than the index dtype, so that the bounds check sees all of it."""
    value = b.index(operand) if type(operand) is int and b.index_dtype.holds(operand) else b.value(operand)
    if not value.dtype.is_integer:
        raise b.error(
            f"an index must be an integer, but this is {value.dtype}",
            "Use // for integer division, or convert with int(x).",
        )
    return b.index(value) if value.dtype.bits < b.index_dtype.bits else value


def element_index(b: Builder, operand: Operand, extent: Value) -> Value:
    if isinstance(operand, int) and operand < 0:
        return b.apply("add", extent, operand)
    return b.counted_from_end(integer_index(b, operand), extent)


def refuse_write_to_tensor(b: Builder, name: str) -> OwnershipError:
    owned = "Partition" if b.stage == "tile" else "Disjoint"
    return OwnershipError(
        f"{name} is a Tensor, which is read-only",
        b.span,
        hint=f"Declare {name} as {owned}, so that each writer owns its part, or as Mut.",
    )


def _require_own_index(b: Builder, name: str, rank: int, indices: Sequence[object]) -> None:
    """A Disjoint accepts the thread's own index and nothing else."""
    marks = tuple(index.type.witness if isinstance(index, Value) else None for index in indices)
    if marks != _WITNESSES.get(rank):
        source = {1: "index_1d()", 2: "index_2d(), row first"}.get(rank, "index_1d() or index_2d()")
        raise OwnershipError(
            f"{name} is Disjoint, so a thread may use only its own index, and this is not it",
            b.span,
            hint=f"Index it with the unchanged result of {source}: arithmetic gives a plain integer.\n"
            "Move the arithmetic to the index that is read, or declare it as Mut to reach other elements.",
        )


def require_permission(
    b: Builder, name: str, role: Role | None, rank: int, indices: Sequence[object], write: bool
) -> None:
    if role == "Partition":
        raise OwnershipError(
            f"{name} is a Partition, so a block may use only its own piece",
            b.span,
            hint=f"Use {name}.load() and {name}.store(tile), or declare it as Mut.",
        )
    if role == "Tensor" and write:
        raise refuse_write_to_tensor(b, name)
    if role == "Disjoint":
        _require_own_index(b, name, rank, indices)


def _require_plain_read_of_stage(b: Builder, view: View, write: bool) -> None:
    if write:
        raise OwnershipError(
            f"{view.name} is a pipeline's tile, which is read-only",
            b.span,
            hint="Only the pipeline's copies write its stages. Write to a shared.array of your own.",
        )
    if len(view.buffers) > 1:
        raise b.error(
            f"{view.name} is a pipeline's tile on one path to here, and another array's on another",
            "Read each of them before the paths meet.",
        )


def _require_access(b: Builder, view: View, indices: Sequence[object], write: bool) -> None:
    for buffer in view.buffers:
        if buffer.ring is not None:
            _require_plain_read_of_stage(b, view, write)
        if write and buffer.space == "constant":
            raise OwnershipError(
                f"{buffer.name} is an array of the notebook, which a kernel can only read",
                b.span,
                hint=f"Pass {buffer.name} as an argument.",
            )
        require_permission(b, buffer.name, buffer.role, view.rank, indices, write)


def require_whole_array(b: Builder, view: View, write: bool) -> None:
    """Refuses a use that would reach beyond what the thread or block owns."""
    _require_access(b, view, (), write)


def _wrong_rank(b: Builder, view: View, given: int) -> Exception:
    example = ", ".join("ijklmn"[: view.rank]) or "()"
    return b.error(
        f"{view.name} has {count_of(view.rank, 'dimension')}, "
        f"but is given {count_of(given, 'index', 'indices')}",
        f"One element is {view.name}[{example}].",
    )


def element(b: Builder, view: View, indices: Sequence[Operand], write: bool) -> Access:
    """One element, or with tiles as indices many. An index out of range is a fault."""
    _require_access(b, view, indices, write)
    if len(indices) != view.rank:
        raise _wrong_rank(b, view, len(indices))
    typed = [element_index(b, index, extent) for index, extent in zip(indices, view.shape, strict=True)]
    return Access(view, tuple(b.broadcast_together(typed)[1]), unsafe=b.unsafe)


def access_shape(access: Access) -> Shape:
    return max((value.shape for value in (*access.indices, access.mask)), key=len)


def _fitted(b: Builder, access: Access, operand: Operand) -> Value:
    value, shape = b.coerce(operand, access.view.dtype), access_shape(access)
    if value.shape and not shape:
        raise b.error(
            f"one element of {access.view.name} cannot hold a tile of shape {value.shape}",
            "Write a tile with z.store(tile) or store(array, index, tile).",
        )
    return b.broadcast(value, shape) if value.shape else value


def _in_table(access: Access) -> Value | None:
    """The element, if the array and the place in it are constants."""
    view, (buffer, *others) = access.view, access.view.buffers
    numbers = [value.constant for value in (view.offset, *access.indices, *view.shape, *view.strides)]
    if buffer.contents is None or others or None in numbers or access_shape(access):
        return None
    offset, *rest = (int(number or 0) for number in numbers)
    axes = [rest[axis :: view.rank] for axis in range(view.rank)]
    if not (view.valid.constant and access.mask.constant and all(0 <= i < n for i, n, _ in axes)):
        return None
    return constant(buffer.contents.flat[offset + sum(i * step for i, _, step in axes)].item(), view.dtype)


def load(b: Builder, access: Access, padding: Operand = 0) -> Value:
    view = access.view
    if (known := _in_table(access)) is not None:
        return known
    if (ring := view.buffers[0].ring) is not None:
        b.emit(ops.PipelineRead, ring, view.ticket, view.name)
    result_type = Type(view.dtype, access_shape(access))
    return b.make(ops.Load, result_type, access, _fitted(b, access, padding))


def store(b: Builder, access: Access, value: Operand) -> None:
    b.emit(ops.Store, access, _fitted(b, access, value))


def atomic(
    b: Builder,
    operation: str,
    access: Access,
    operands: Sequence[Operand],
    scope: ops.Scope,
    order: ops.Order,
) -> Value:
    view = access.view
    if view.buffers[0].ring is not None:
        raise b.error(f"{view.name} is a pipeline's tile, so it needs no atomics", "Read it directly.")
    if view.space == "local":
        raise b.error(f"{view.name} is local to one thread, so it needs no atomics", "Assign to it directly.")
    if view.space == "constant":
        raise b.error(f"{view.name} is a constant, so it needs no atomics", "Read it directly.")
    if view.dtype.bits < 32 and not (view.dtype.is_half and operation in ("add", "min", "max")):
        raise b.error(
            f"the hardware has no atomic {operation} on {view.dtype}",
            f"Give {view.name} a dtype of 32 or 64 bits.",
        )
    if view.dtype.is_float and operation in _INTEGER_ONLY_ATOMICS:
        raise b.error(f"atomic {operation} works on integers, but {view.name} holds {view.dtype}")
    typed = tuple(_fitted(b, access, operand) for operand in operands)
    result_type = Type(view.dtype, access_shape(access))
    return b.make(ops.Atomic, result_type, operation, access, typed, scope, order)


def subview(b: Builder, view: View, keys: Sequence[Operand | Slice], name: str) -> View:
    """A row or a slice, as in NumPy. Missing keys take whole axes."""
    require_whole_array(b, view, write=False)
    if len(keys) > view.rank:
        raise _wrong_rank(b, view, len(keys))
    offset, valid, shape, strides = view.offset, view.valid, [], []
    padded = [*keys, *[Slice()] * (view.rank - len(keys))]
    for axis, (key, extent, stride) in enumerate(zip(padded, view.shape, view.strides, strict=True)):
        if isinstance(key, Slice):
            start, length, step, fits = _cut(b, view, key, extent)
            shape.append(length)
            strides.append(b.times(stride, step))
        else:
            start = scalar_index(b, element_index(b, key, extent))
            fits = within(b, start, extent)
            shown = [":"] * axis + [Field(start)]
            b.check(fits, "index", index_message(view, shown))
        offset, valid = b.plus(offset, b.times(start, stride)), b.both(valid, fits)
    return View(name, view.base, offset, tuple(shape), tuple(strides), valid, view.ticket)


def scalar_index(b: Builder, value: Value) -> Value:
    if value.shape:
        raise b.error(
            "a row or slice needs a scalar index, but this is a tile", "Use gather(array, indices)."
        )
    return value


def _cut(b: Builder, view: View, key: Slice, extent: Value) -> tuple[Value, Value, Value, Value]:
    """The start, length and step of a slice, and whether its bounds are legal."""
    step = scalar_index(b, b.index(integer_index(b, 1 if key.step is None else key.step)))
    if step.constant == 0:
        raise b.error("the step of a slice cannot be zero")
    backward = step.constant is not None and step.constant < 0
    lowest, highest = (b.index(-1), b.plus(extent, -1)) if backward else (b.index(0), extent)
    fits = TRUE if backward else b.apply("gt", step, 0)
    b.check(fits, "slice", (f"a slice of {view.name} has the step ", Field(step)))

    def bound(operand: Operand | None, default: Value) -> Value:
        nonlocal fits
        if operand is None:
            return default
        value = scalar_index(b, element_index(b, operand, extent))
        if isinstance(operand, Value):
            legal = b.apply("ge", value, 0)
            b.check(legal, "slice", (f"a slice of {view.name} has the negative bound ", Field(value)))
            fits = b.both(fits, legal)
        if value.dtype.kind == "unsigned":
            value = b.cast(b.apply("min", value, i64.highest), i64)
        return b.index(b.apply("min", b.apply("max", value, lowest), highest))

    start = bound(key.start, highest if backward else lowest)
    stop = bound(key.stop, lowest if backward else highest)
    low, high = (stop, start) if backward else (start, stop)
    length = high if low.constant == 0 and not backward else b.apply("max", b.apply("sub", high, low), 0)
    if step.constant not in (1, -1):
        last = b.raw("floor_div", Type(b.index_dtype), b.plus(length, -1), b.apply("abs", step))
        length = b.plus(last, 1)
    return start, length, step, fits


def permuted(view: View, axes: Sequence[int], name: str) -> View:
    shape, strides = (tuple(items[axis] for axis in axes) for items in (view.shape, view.strides))
    return replace(view, name=name, shape=shape, strides=strides)
