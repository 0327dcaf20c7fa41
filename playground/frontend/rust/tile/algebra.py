"""Shapes, and the making, reshaping, reducing and multiplying of tiles."""

from __future__ import annotations

from functools import partial
from typing import Any

from playground.frontend.core import tile_algebra, tiles
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.calls import apply
from playground.frontend.rust.inference import guessed
from playground.frontend.rust.places import describe, part_of, scalar
from playground.frontend.rust.scalars import alike, unified
from playground.frontend.rust.types import usize
from playground.frontend.rust.values import Array
from playground.ir.types import Shape, i8, i32, u8
from playground.ir.values import Value

from .hooks import DIALECT, combining, of_one_type, stored_as
from .items import Extents
from .operands import (
    also_functions,
    expected_element,
    expected_shape,
    extents,
    index,
    integer,
    like,
    mode,
    tile,
    tile_shape,
    tile_type,
    wanted_element,
)

# Shapes


@DIALECT.macro("shape", "const_shape", "const_array")
def _const_extents(call: Call) -> Extents:
    kind = "Array" if call.name == "const_array!" else "Shape"
    if len(call.nodes) == 1 and isinstance(whole := call.argument(0, hint=i32), Array):
        return Extents(kind, tuple(whole))
    return Extents(kind, tuple(call.b.cast(integer(call, at), i32) for at in range(len(call.nodes))))


@DIALECT.function("Shape{}", "Array{}", takes=1)
def _extents_literal(call: Call) -> Extents:
    """`Shape::<{[-1, 64]}> { dims: &[n] }`, in which `dims` gives what the type leaves open."""
    declared, given = call.generic(0), list(index(call, 0))
    if not isinstance(declared, tuple) or len(given) < declared.count(-1):
        raise call.frame.error(
            "this needs its extents in its type, and one number in `dims` for each -1 among them",
            "As in Shape::<{ [-1, 64] }> { dims: &[n] }.",
        )
    values = (given.pop(0) if extent == -1 else call.b.cast(extent, i32) for extent in declared)
    return Extents(call.name.removesuffix("{}"), tuple(values))


@DIALECT.method(Extents, "index", "get_shape_dim")
def _extent(call: Call) -> Any:
    values = Array(call.receiver.values)
    return part_of(call.frame, values, call.scalar(0, usize))


@DIALECT.method(Value, "shape", takes=0)
def _shape(call: Call) -> Extents:
    return Extents("Shape", tuple(call.b.cast(extent, i32) for extent in call.receiver.shape))


@DIALECT.function("permute_array", takes=2)
def _permute_array(call: Call) -> Array:
    source = index(call, 0)
    return Array(
        source[at] for at in tiles.require_permutation(call.b, extents(call, 1, "Array").known, len(source))
    )


# Making and reshaping


@DIALECT.function("constant", "broadcast_scalar", takes=2)
def _filled(call: Call) -> Value:
    fill = call.scalar(0, stored_as(call.generic(0) or expected_element(call)))
    if fill.shape:
        raise call.refuse(0, f"{call.name} needs a scalar, but this is {describe(call.frame, fill)}")
    return like(call.b.broadcast(fill, tile_shape(call, 1)), fill)


@DIALECT.function("iota", takes=1)
def _iota(call: Call) -> Value:
    if len(shape := tile_shape(call, 0)) != 1:
        raise call.refuse(
            0, "iota makes a tile of one dimension", "Then use .reshape(shape) and .broadcast(shape)."
        )
    dtype, guess = wanted_element(call, 0, i32)
    return guessed(call.builtin("arange", shape[0], dtype), guess)


def broadcast(call: Call, source: Value) -> Value:
    call.require_count(1)
    shape = tile_shape(call, 0)
    if source.shape and len(source.shape) != len(shape):
        raise call.frame.error(
            f"broadcast keeps the rank, so shape {list(source.shape)} cannot become {list(shape)}",
            "First add the missing axes, of length 1, with .reshape(shape).",
        )
    return like(call.b.broadcast(source, shape), source)


def reshape(call: Call, source: Value) -> Value:
    call.require_count(1)
    return like(call.b.reshape(source, tile_shape(call, 0)), source)


DIALECT.method(Value, "broadcast")(lambda call: broadcast(call, call.receiver))
DIALECT.method(Value, "reshape")(lambda call: reshape(call, call.receiver))
also_functions(2, broadcast="broadcast", reshape="reshape", get_shape_dim="get_shape_dim")


@DIALECT.method(Value, "transpose", takes=0)
def _transpose(call: Call) -> Value:
    if len(call.receiver.shape) != 2:
        found = describe(call.frame, call.receiver)
        raise call.frame.error(
            f"transpose needs two dimensions, but this is {found}", "Use permute(t, const_array![...])."
        )
    return like(tiles.permute(call.b, call.receiver, (1, 0)), call.receiver)


@DIALECT.function("permute", takes=2)
def _permute(call: Call) -> Value:
    source = tile(call, 0, tile_type(expected_element(call)))
    return like(tiles.permute(call.b, source, extents(call, 1, "Array").known), source)


@DIALECT.function("cat", takes=3)
def _cat(call: Call) -> Value:
    parts = of_one_type(
        call.frame, [tile(call, at, tile_type(expected_element(call))) for at in (0, 1)], "cat"
    )
    return like(tile_algebra.cat(call.b, parts, integer(call, 2)), parts[0])


@DIALECT.function("extract", takes=2)
def _extract(call: Call) -> Value:
    shape = call.generic(2) or expected_shape(call)
    if shape is None:
        raise call.frame.certain_error(
            "the shape that extract should give is not known",
            "Write it on a `let`: let part: Tile<f32, { [8] }> = ...",
        )
    source, position = tile(call, 0), index(call, 1)
    return like(tile_algebra.extract(call.b, source, position, shape), source)


@DIALECT.function("insert", takes=3)
def _insert(call: Call) -> Value:
    part, whole = alike(call.frame, [tile(call, 0), tile(call, 1, call.expected)], "insert")
    return like(tile_algebra.insert(call.b, whole, index(call, 2), part), whole)


# Reductions and scans


def _without_axis(call: Call, result: Value, source: Value) -> Value:
    """The context may keep axes of length 1."""

    def long_axes(shape: Shape) -> list[int]:
        return [extent for extent in shape if extent > 1]

    shape = expected_shape(call)
    if shape is None or long_axes(shape) != long_axes(result.shape):
        shape = result.shape
    return like(call.b.reshape(result, shape), source)


def _reduce(builtin: str, call: Call) -> Value:
    call.require_count(2)
    source = tile(call, 0, tile_type(expected_element(call)))
    # Upstream's result has the element type of its operand, so a sum of narrow integers wraps.
    result = call.b.cast(call.builtin(builtin, source, integer(call, 1)), source.dtype)
    return _without_axis(call, result, source)


for _name, _builtin in {"sum": "sum", "prod": "prod", "max": "amax", "min": "amin"}.items():
    DIALECT.function(f"reduce_{_name}")(partial(_reduce, _builtin))


def _combiner(call: Call, position: int) -> tile_algebra.Combiner:
    frame, function = call.frame, call.argument(position)

    def combine(earlier: list[Value], later: list[Value]) -> list[Value]:
        with combining(frame):
            result = scalar(frame, apply(frame, function, earlier[0], later[0], expected=later[0].dtype))
            return [call.b.broadcast(alike(frame, [later[0], result], call.name)[1], later[0].shape)]

    return combine


@DIALECT.function("reduce", takes=4)
def _reduce_by(call: Call) -> Value:
    """A tree over a power of two needs no identity."""
    source, axis = tile(call, 0), integer(call, 1)
    alike(call.frame, [source, call.scalar(2)], call.name)
    (result,) = tile_algebra.reduce_by(call.b, [source], _combiner(call, 3), axis, keepdims=False)
    return _without_axis(call, result, source)


@DIALECT.function("scan", "scan_sum")
def _scan(call: Call) -> Value:
    call.require_count(5 if call.name == "scan" else 4)
    source, axis = tile(call, 0, call.expected), integer(call, 1)
    reverse = mode(call, 2, "reverse") == "Reverse"
    alike(call.frame, [source, call.scalar(3)], call.name)
    if call.name == "scan_sum":
        return like(call.b.cast(call.builtin("cumsum", source, axis, reverse=reverse), source.dtype), source)
    return like(tile_algebra.scan_by(call.b, [source], _combiner(call, 4), axis, reverse)[0], source)


# Matmuls


@DIALECT.function("mma", "mmaf", "mmaf_with_fast_acc", "mmai")
def _mma(call: Call) -> Value:
    """Fast accumulation only permits a less precise sum, so the usual one is right too."""
    call.require_count({"mmai": 5, "mmaf_with_fast_acc": 4}.get(call.name, 3))
    if call.name == "mmaf_with_fast_acc":
        mode(call, 3, "fast_acc")
    x, y = unified(call.frame, [tile(call, 0), tile(call, 1)])
    if x.dtype is not y.dtype or len(x.shape) != len(y.shape):
        found = " and ".join(describe(call.frame, operand) for operand in (x, y))
        raise call.frame.error(
            f"{call.name} multiplies tiles of one element type and rank, but is given {found}",
            "Use convert_tile(t), or .reshape(shape).",
        )
    accumulator = tile(call, 2, call.expected)
    if call.name == "mmai":
        x, y = (
            call.b.bitcast(operand, i8 if mode(call, position, "signedness") == "Signed" else u8)
            for position, operand in enumerate((x, y), 3)
        )
    return like(tile_algebra.mma(call.b, x, y, accumulator), accumulator)
