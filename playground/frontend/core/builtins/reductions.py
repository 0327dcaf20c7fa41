"""Reductions and scans. A block reduces a tile, and a thread reduces a tuple, or an array in a loop."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

from playground.diagnostics import count_of
from playground.frontend.core import tile_algebra
from playground.frontend.core.builder import Builder
from playground.frontend.core.control import Control, LoopExits, PathState
from playground.frontend.core.items import Helper, describe
from playground.frontend.core.native import NATIVE
from playground.ir import ops
from playground.ir.elementwise import identity
from playground.ir.types import Shape, Type, f32, i32
from playground.ir.values import Operand, Value, View

from .arithmetic import operate
from .iteration import counted
from .table import Builtin, builtin, is_number

Reducible = Value | View | tuple[Operand, ...]
_IDENTITIES: dict[str, Operand] = {"add": 0, "mul": 1, "or": False, "and": True}


def _combined(b: Builder, tile: Value, combine: str, build: Callable[[Value], Value]) -> Value:
    """What `build` makes of a tile whose integers have been given enough bits for their sum or product."""
    if b.semantics is not NATIVE or not tile.dtype.is_integer:
        return build(tile)
    grows = combine in ("add", "mul")
    if not tile.type.weak:
        return build(b.cast(tile, i32) if grows and tile.dtype.bits < 32 else tile)
    dtype, first = b.exact_dtype([tile], grows), len(b.region)
    result = build(b.cast(tile, dtype))
    for op in b.region[first:]:
        if isinstance(op, ops.Reduce | ops.Scan) and grows and dtype is i32:
            b.speculate(op.result, "fits in 32 bits")
    return b.converted(result, Type(dtype, weak=True))


def _reduced(b: Builder, x: Reducible, combine: str, axis: Shape | None, keepdims: bool) -> Operand:
    def term(item: Operand) -> Operand:
        return b.truth(item) if combine in ("or", "and") else item

    if isinstance(x, Value) and b.stage == "tile":
        return _combined(
            b, b.value(term(x)), combine, lambda t: tile_algebra.reduce(b, t, combine, axis, keepdims)
        )
    if isinstance(x, View) and b.stage == "tile":
        raise b.error(f"only a tile can be reduced, but {x.name} is an array", "Load a tile from it first.")
    if isinstance(x, Value):
        raise b.error(
            f"a thread reduces an array or a tuple, but this is {describe(x)}",
            "To combine the values of many threads, use block_reduce(value) or atomic.add.",
        )
    if axis is not None or keepdims:
        raise b.error(
            "only a tile can be reduced along an axis, and tiles belong to %%tile kernels",
            "Cut out what is to be reduced first, as in sum(x[i, :]).",
        )
    if isinstance(x, View):
        # As for a tile, 16-bit floats are combined in f32 and rounded once.
        rounds = x.dtype.is_half and combine in ("add", "mul")
        dtype = f32 if x.dtype.is_fp8 else x.dtype
        extreme = b.cast(identity(combine, dtype), dtype)
        start = b.cast(_IDENTITIES[combine], f32) if rounds else _IDENTITIES.get(combine, extreme)
        total = folded(b, x, start, lambda total, item: operate(b, combine, total, term(item)))
        return b.cast(total, x.dtype) if rounds else total
    if not x and combine not in _IDENTITIES:
        raise b.error(f"an empty tuple has no {combine}imum")
    return reduce(
        lambda total, item: operate(b, combine, total, item), map(term, x or [_IDENTITIES[combine]])
    )


def folded(b: Builder, array: View, start: Operand, step: Callable[[Operand, Value], Operand]) -> Operand:
    state = PathState({"total": start})

    def body(item: Value | View, exits: LoopExits) -> None:
        total = state.names["total"]
        state.names["total"] = folded(b, item, total, step) if isinstance(item, View) else step(total, item)

    Control(b, state).for_each(counted(b, array), Type(b.index_dtype), ["total"], body)
    result: Operand = state.names["total"]
    return result


def _reduction(combine: str) -> Callable[..., Operand]:
    def reduction(b: Builder, x: Reducible, axis: Shape | None = None, *, keepdims: bool = False) -> Operand:
        return _reduced(b, x, combine, axis, keepdims)

    return reduction


def _extreme(combine: str) -> Callable[..., Operand]:
    def extreme(
        b: Builder,
        x: Reducible,
        axis: Shape | None = None,
        *,
        keepdims: bool = False,
        propagate_nan: bool = False,
    ) -> Operand:
        result = _reduced(b, x, combine, axis, keepdims)
        if not (propagate_nan and b.value(result).dtype.is_float):
            return result
        if not isinstance(x, Value):
            raise b.error("propagate_nan is only for tiles")
        return b.select(tile_algebra.reduce(b, b.apply("isnan", x), "or", axis, keepdims), math.nan, result)

    return extreme


for _names, _function, _result in (
    ("sum .sum", _reduction("add"), "The sum"),
    ("prod .prod", _reduction("mul"), "The product"),
    ("any .any", _reduction("or"), "Whether any element is true,"),
    ("all .all", _reduction("and"), "Whether every element is true,"),
    ("amax .max", _extreme("max"), "The largest, by default ignoring NaNs,"),
    ("amin .min", _extreme("min"), "The smallest, by default ignoring NaNs,"),
):
    _doc = f"{_result} of a tile along some axes or all. A thread reduces a whole array or a tuple."
    builtin(*_names.split(), member_of=(Value, View), doc=_doc)(_function)


def _bare_extreme(combine: str) -> Callable[..., Operand]:
    """As in Python, it takes several numbers or one sequence."""

    def extreme(
        b: Builder, *values: Reducible | Operand, axis: Shape | None = None, keepdims: bool = False
    ) -> Operand:
        match values:
            case [Value() | View() | tuple() as only]:
                return _reduced(b, only, combine, axis, keepdims)
        numbers = tuple(item for item in values if isinstance(item, Operand))
        if len(numbers) < max(len(values), 2):
            raise b.error(f"{combine}() needs two or more numbers, or one tuple, array or tile")
        if axis is not None or keepdims:
            raise b.error(f"{combine}() reduces one tile, as in {combine}(t, axis=1, keepdims=True)")
        return _reduced(b, numbers, combine, None, keepdims=False)

    return extreme


for _name in ("min", "max"):
    _doc = f"Elementwise on two or more values, and ignores a NaN. With one, it reduces as a{_name} does."
    builtin(_name, doc=_doc)(_bare_extreme(_name))


def _arg_reduction(combine: str) -> Callable[..., Value]:
    def reduction(
        b: Builder, x: Value, axis: int | None = None, *, keepdims: bool = False, propagate_nan: bool = False
    ) -> Value:
        position = tile_algebra.arg_reduce(b, x, combine, axis, keepdims, propagate_nan)
        return b.converted(position, b.size_type(i32))

    return reduction


def _scan(combine: str) -> Callable[..., Value]:
    def scan(b: Builder, x: Value, axis: int = 0, *, reverse: bool = False) -> Value:
        return _combined(b, x, combine, lambda tile: tile_algebra.scan(b, tile, combine, axis, reverse))

    return scan


for _name, _function, _doc in (
    ("argmax", _arg_reduction("max"), "The first position of the largest element along an axis, or in all."),
    ("argmin", _arg_reduction("min"), "The first position of the smallest element along an axis, or in all."),
    ("cumsum", _scan("add"), "Running sums along an axis."),
    ("cumprod", _scan("mul"), "Running products along an axis."),
):
    builtin(_name, f".{_name}", member_of=(Value,), track="tile", doc=_doc)(_function)


def combiner(b: Builder, func: Helper | Builtin) -> tile_algebra.Combiner:
    def combine(earlier: list[Value], later: list[Value]) -> list[Value]:
        given = earlier + later
        result = func.call(given) if isinstance(func, Helper) else func.call(b, given, {})
        items = result if isinstance(result, tuple) else (result,)
        if len(items) != len(later) or not all(map(is_number, items)):
            raise b.error(
                f"{func} must return {count_of(len(later), 'value')}, but returns {describe(result)}"
            )
        return [
            b.broadcast(b.cast(item, like.dtype), like.shape) for item, like in zip(items, later, strict=True)
        ]

    return combine


def _one_or_several(given: object, results: list[Value]) -> Value | tuple[Value, ...]:
    return tuple(results) if isinstance(given, tuple) else results[0]


@builtin(
    "reduce",
    track="tile",
    doc=(
        "Reduces by an associative function of two tiles. For a tuple of n tiles, it takes 2n and returns n."
    ),
)
def _reduce(
    b: Builder,
    x: Value | tuple[Value, ...],
    axis: int,
    func: Helper | Builtin,
    identity: Any = None,
    *,
    keepdims: bool = False,
) -> Value | tuple[Value, ...]:
    """cuTile asks for an identity. A tree over a power of two needs none."""
    parts = x if isinstance(x, tuple) else (x,)
    return _one_or_several(x, tile_algebra.reduce_by(b, parts, combiner(b, func), axis, keepdims))


@builtin(
    "scan",
    track="tile",
    doc=(
        "The running results of a function such as `reduce` takes. What came earlier is its first argument."
    ),
)
def _scan_by(
    b: Builder,
    x: Value | tuple[Value, ...],
    axis: int,
    func: Helper | Builtin,
    identity: Any = None,
    *,
    reverse: bool = False,
) -> Value | tuple[Value, ...]:
    parts = x if isinstance(x, tuple) else (x,)
    return _one_or_several(x, tile_algebra.scan_by(b, parts, combiner(b, func), axis, reverse))
