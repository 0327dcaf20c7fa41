"""The types of cutile-rs, its kernels' parameters and preconditions, and its operators."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from playground.frontend.rust import syntax
from playground.frontend.rust.core import CORE
from playground.frontend.rust.dialect import ArrayParameter, Dialect
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.inference import dtype_of, guess_of, guessed
from playground.frontend.rust.operators import COMPARISONS, SHIFTS
from playground.frontend.rust.parameters import extents_of
from playground.frontend.rust.places import describe, scalar
from playground.frontend.rust.scalars import alike, settled, unified
from playground.frontend.rust.types import (
    ArrayOf,
    Named,
    PointerTo,
    Reference,
    RustType,
    agree,
    referent,
    spell,
)
from playground.ir.signature import Contract
from playground.ir.types import DType, Shape, f32, i32, tf32
from playground.ir.values import Value, View

from .items import Mapped, Pointers

_WRITING_THROUGH_A_SHARED_TENSOR = (
    "partition_full_mut",
    "make_partition_view_mut",
    "get_tensor_base",
    "cast_mut",
    "cast_tile_mut",
)
_TYPES = (
    "Tile Tensor Partition PartitionMut BoundedPartition BoundedPartitionMut MappedPartitionMut "
    "PartitionIndex StridedView PointerTile Shape Array Dim Coord2 Coord3 Token tf32 TileBlock Device System "
    "Latency Likelihood"
)
_COMBINING = "combining"
_DECLARED_SHAPE = "declared shape"


def stored_as(kind: RustType) -> RustType:
    """A tf32 is an f32 that has been rounded."""
    return f32 if kind is tf32 else kind


def shape_of(view: View) -> Shape:
    """As a tensor's type has it: an output's piece, or the whole with -1 for run-time extents."""
    return view.buffers[0].piece or tuple(-1 if n.constant is None else int(n.constant) for n in view.shape)


@contextmanager
def combining(frame: Frame) -> Iterator[None]:
    """The closure of a reduction is written for scalars, and is given whole tiles."""
    notes = frame.compilation.notes
    outer, notes[_COMBINING] = notes.get(_COMBINING), True
    try:
        yield
    finally:
        notes[_COMBINING] = outer


def _tiles_are_scalars(frame: Frame) -> bool:
    return bool(frame.compilation.notes.get(_COMBINING))


def of_one_type(frame: Frame, values: Sequence[Value], what: str) -> list[Value]:
    """cutile-rs neither broadcasts nor converts by itself."""
    values = unified(frame, values)
    first = values[0]
    for other in () if _tiles_are_scalars(frame) else values:
        if other.shape != first.shape or (other.dtype is not first.dtype and first.shape):
            hint = _remedy(first.shape, other.shape)
            raise frame.error(
                f"{what} needs one type, but is given {describe(frame, first)} and {describe(frame, other)}",
                hint,
            )
    return alike(frame, values, what)


def _remedy(first: RustType, second: RustType) -> str:
    if agree(first, second):
        return "cutile-rs does not convert by itself: use convert_tile(t)."
    if not first or not second:
        return "A scalar becomes a tile with x.broadcast(shape), and a tile a scalar with tile_to_scalar."
    return "cutile-rs does not broadcast by itself: use .reshape(shape), then .broadcast(shape)."


class TileDialect(Dialect):
    parameter_hint = (
        "A kernel takes `&mut Tensor`, `&Tensor`, `MappedPartitionMut`, raw pointers and scalars. "
        "A Tensor must be borrowed."
    )

    def is_kernel(self, function: syntax.Function) -> bool:
        return function.attribute("entry") is not None

    def parameter(self, frame: Frame, kind: RustType) -> ArrayParameter | None:
        match kind:
            case Reference(Named("Tensor", (element, shape)), True):
                _grid_rank(frame, shape)
                return ArrayParameter("Partition", stored_as(element), shape, partial(_output, shape))
            case Reference(Named("Tensor", (element, shape))):
                return ArrayParameter(
                    None if _may_write_inputs(frame) else "Tensor", stored_as(element), shape
                )
            case Named("MappedPartitionMut", (element, shape, groups)):
                if _grid_rank(frame, shape) != _grid_rank(frame, groups):
                    raise frame.certain_error("the tile's shape and the map's must have one rank")
                return ArrayParameter(
                    "Partition", stored_as(element), shape, partial(_mapped, groups), map_shape=groups
                )
            case PointerTo(element, mutable):
                return ArrayParameter(
                    None, stored_as(element), (-1,), partial(_pointer_to, mutable), reshapes=True
                )
        return None

    def contract(self, frame: Frame, function: syntax.Function, parameters: list[str]) -> Contract | None:
        entry = function.attribute("entry")
        for option in entry.arguments if entry else ():
            match option:
                case syntax.Assignment(syntax.Path(("preconditions",)), listed):
                    facts = listed.elements if isinstance(listed, syntax.Tuple) else (listed,)
                    return Contract(
                        option.span, requires=tuple(_requirement(frame, fact, parameters) for fact in facts)
                    )
        return None

    def enter(self, frame: Frame, function: syntax.Function) -> None:
        held = frame.session.names.values()
        plain = [item.name for item in held if isinstance(item, View) and item.buffers[0].piece]
        if plain and any(isinstance(item, Mapped) for item in held):
            raise frame.certain_error(
                f"{plain[0]} needs a block for each piece, but another output is a mapped partition",
                f"Declare {plain[0]} as MappedPartitionMut too, and use iter_indices_with.",
            )

    def type_named(self, frame: Frame, name: str, arguments: tuple[RustType, ...]) -> RustType:
        match name, arguments:
            case "Tile" | "PointerTile", (element, ()):
                return stored_as(element)
            case "tf32", _:
                return tf32
            case "Coord2" | "Coord3", _:
                return ArrayOf(i32, int(name[-1]))
        return Named(name.removeprefix("Bounded"), arguments)

    def type_of(self, frame: Frame, item: Any) -> RustType:
        if isinstance(item, View):
            return Reference(Named("Tensor", (item.dtype, shape_of(item))), bool(item.buffers[0].piece))
        if isinstance(item, Value) and item.shape:
            element = None if guess_of(item) else dtype_of(item)
            return element if _tiles_are_scalars(frame) else Named("Tile", (element, item.shape))
        return None

    def conform(self, frame: Frame, item: Any, kind: RustType) -> Any:
        target = referent(kind)
        if target.name != "Tile":
            return NotImplemented
        item = scalar(frame, item, spell(target))
        element, shape = stored_as(target.argument(0)), target.argument(1)
        item = settled(frame, item, element) if isinstance(element, DType) else item
        if not (agree(element, item.dtype) and agree(shape, item.shape)):
            raise frame.error(
                f"{spell(target)} is expected here, but this is {describe(frame, item)}",
                _remedy(shape, item.shape),
            )
        return item

    def operator(self, frame: Frame, symbol: str, *operands: Any) -> Any:
        if frame.session.is_folding or not all(isinstance(operand, Value) for operand in operands):
            return NotImplemented
        b, on_tiles = frame.b, any(operand.shape for operand in operands) and not _tiles_are_scalars(frame)
        if on_tiles and (len(operands) == 1 or symbol in COMPARISONS):
            unary = "noti" if symbol == "!" else "negf" if operands[0].dtype.is_float else "negi"
            function = f"{COMPARISONS[symbol]}_tile" if len(operands) == 2 else unary
            raise frame.certain_error(f"tiles have no operator {symbol}", f"Use the function {function}.")
        if not on_tiles:
            return NotImplemented
        # The crate has no `tile * scalar`, but its book does.
        has_scalar = not all(operand.shape for operand in operands)
        left, right = (alike if has_scalar else of_one_type)(frame, operands, symbol)
        if left.dtype.is_integer and symbol in SHIFTS:
            return guessed(b.apply(SHIFTS[symbol], left, right), guess_of(left))
        return NotImplemented


def _grid_rank(frame: Frame, shape: RustType) -> int:
    rank = len(extents_of(frame, shape) or ())
    if rank not in (1, 2, 3):
        raise frame.certain_error(
            "an output has one to three dimensions, one for each axis of the grid",
            "Write its shape as in { [64, 64] }. For more dimensions, merge the leading ones.",
        )
    return rank


def _may_write_inputs(frame: Frame) -> bool:
    """If so, a `&Tensor` is taken as Python takes an array without an annotation."""
    parts = (part for item in frame.scope.crate.items for part in syntax.walk(item))
    calls = (part for part in parts if isinstance(part, syntax.MethodCall | syntax.Path))
    return any(call.name in _WRITING_THROUGH_A_SHARED_TENSOR for call in calls)


def _mapped(groups: Shape, frame: Frame, view: View) -> Mapped:
    return Mapped(view, shape_of(view), groups)


def _output(declared: RustType, frame: Frame, view: View) -> View:
    frame.session.items[_DECLARED_SHAPE, view.base] = declared
    return view


def has_constant_piece(frame: Frame, view: View) -> bool:
    """Whether the type of a `&mut Tensor` gives each extent of its piece, with no -1."""
    declared = frame.session.items.get((_DECLARED_SHAPE, view.base))
    return not isinstance(declared, tuple) or -1 not in declared


def _pointer_to(mutable: bool, frame: Frame, array: View) -> Pointers:
    return Pointers(array, frame.b.index(0), array.dtype, mutable=mutable)


def _requirement(frame: Frame, node: syntax.Node, parameters: list[str]) -> str:
    """A precondition, in the Python that a contract is made of."""
    match node:
        case syntax.FunctionCall(
            syntax.Path(("dim",)), (syntax.Path((name,)), syntax.Literal(int(axis)))
        ) if name in parameters:
            return f"{name}.shape[{axis}]"
        case syntax.Literal(int(number)):
            return str(number)
        case syntax.Binary("==" | "%" as symbol, left, right):
            return (
                f"{_requirement(frame, left, parameters)} {symbol} {_requirement(frame, right, parameters)}"
            )
    hint = "Write dim(x, 1) == dim(y, 0), or dim(x, 0) % 64 == 0."
    raise frame.certain_error("this is not a precondition on the kernel's tensors", hint, at=node)


DIALECT = TileDialect("cutile-rs", CORE)
DIALECT.types.update(_TYPES.split())
for _feature, _names in {
    "block-scaled and 4-bit floats": "f8e5m3fnu f8e8m0fnu f4e2m1fn f4e2m1fnx2 mmaf_scaled",
    "gather views (use a tile of pointers)": "GatherScatterView make_gather_scatter_view "
    "load_gather_scatter_view_tko",
    "4-bit integers": "i4",
    "packing of tiles into bytes (use bitcast and shifts)": "pack unpack",
    "variables that outlive a launch (pass a tensor)": "Global get_global",
    "pointers made from integers (pass each array as an argument)": "int_to_ptr ptr_to_int load_tensor",
    "pointers that change their element type (load, then use bitcast)": "ptr_to_ptr",
    "indices of a mapped partition made by hand (use iter_indices)": "swizzle_partition_index_2d",
    "scratch memory of a block (keep the values in a tile, or pass a tensor)": "alloca",
    "the memory of other GPUs": "ptr_with_attr_unicast ptr_with_attr_multicast multimem "
    "multimem_load_reduce_view_tko multimem_reduce_view_tko multimem_store_view_tko",
}.items():
    DIALECT.lack(_feature, _names)
DIALECT.retired |= {
    "load_tile_like_1d": "x.load_like(z)",
    "load_tile_like_2d": "x.load_like(z)",
    "load_from_view": "partition.load(index)",
    "load_from_view_mut": "partition.load(index)",
    "load_from_view_latency": "partition.load_pipelined::<LATENCY>(index)",
    "load_view_tko_valid_check": "load_view_raw, without the last argument",
    "store_to_view_mut": "partition.store(tile, index)",
    "make_partition_view_padded": "make_partition_view, with a padding such as padding::Zero",
    "make_partition_view_mut_padded": "make_partition_view_mut, with a padding such as padding::Zero",
    "make_partition_view_permuted": "x.partition_permuted(shape, order)",
    "exp2_ftz": "exp2(x, ftz::Enabled)",
    "maxf_ftz": "maxf(x, y, nan::Disabled, ftz::Enabled)",
    "minf_ftz": "minf(x, y, nan::Disabled, ftz::Enabled)",
    "fma_op": "fma(x, y, z, rounding::NearestEven, ftz::Disabled)",
    "fma_ftz": "fma(x, y, z, rounding::NearestEven, ftz::Enabled)",
    **{
        f"{name}_ftz": f"{name}(x, y, rounding::NearestEven, ftz::Enabled)"
        for name in ("addf", "subf", "mulf", "divf")
    },
}
