"""The meaning of `x[...]` and `x.name`, for each kind of `x`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from playground.diagnostics import count_of, did_you_mean
from playground.ir import arrays, fragments, tiles
from playground.ir.arrays import Slice
from playground.ir.builder import Builder
from playground.ir.flow import Conflict, Unknown, absorb, choose, describe
from playground.ir.pipelines import Pipeline
from playground.ir.signature import ArrayAnnotation, ConstAnnotation
from playground.ir.types import DType
from playground.ir.values import Field, Fragment, Value, View

from . import builtins
from .builtins.declarations import refine
from .builtins.table import as_unknown_array, constant_integer, is_number, unknown_in
from .items import Counted, Index2D, Namespace, UnknownArray

_STATIC_ATTRIBUTES = ("ndim", "dtype", "itemsize")
_INSTEAD_OF_INDEXING: dict[type, str] = {
    Pipeline: "A stage can be read only after its wait, which gives the tile: tile = pipe.wait().",
    Fragment: "Its elements are spread over the warp. Use where() with fragment.indices(), or store it.",
}


def attribute(b: Builder, owner: Any, name: str) -> Any:
    if isinstance(owner, Unknown):
        return _unknown_attribute(b, owner, name)
    if isinstance(owner, Namespace):
        if name == "newaxis":
            return None
        if (found := builtins.find(name, owner)) is None:
            raise b.error(*builtins.explain_missing(f"{owner.spelling}.{name}", [], owner))
        return found
    if isinstance(owner, Index2D) and name in owner._fields:
        return getattr(owner, name)
    if isinstance(owner, DType) and name in ("type", "itemsize"):
        return owner if name == "type" else owner.itemsize
    members = builtins.MEMBERS.get(Value if is_number(owner) else type(owner), {})
    if name not in members:
        raise b.error(f"{describe(owner)} has no attribute {name}", did_you_mean(name, members))
    return members[name].bind(owner)


def _unknown_attribute(b: Builder, owner: Unknown, name: str) -> Unknown:
    # The shape of a tile or a piece is a constant.
    static_shape = b.stage == "tile"
    if isinstance(owner, UnknownArray):
        if owner.role == "Tensor" and name == "store":
            raise arrays.refuse_write_to_tensor(b, owner.name)
        if name not in builtins.MEMBERS[View]:
            raise b.error(f"an array has no attribute {name}", did_you_mean(name, builtins.MEMBERS[View]))
        static_shape = owner.role == "Partition"
    static = name in _STATIC_ATTRIBUTES or (static_shape and name in ("shape", "size"))
    return Unknown(owner.maybe_constant or static)


def _any_unknown(keys: Sequence[Any]) -> bool:
    return any(unknown_in((key.start, key.stop, key.step) if isinstance(key, Slice) else key) for key in keys)


def _spread(keys: list[Any]) -> list[Any]:
    """`x[(i, j)]` is `x[i, j]`."""
    return list(keys[0]) if len(keys) == 1 and isinstance(keys[0], tuple) else keys


def _array_keys(b: Builder, view: View, keys: list[Any]) -> list[Any]:
    keys = _fill_ellipsis(_spread(keys), view.rank)
    _require_indices(b, keys)
    return keys


def _require_indices(b: Builder, keys: list[Any]) -> None:
    for key in keys:
        parts = (
            [p for p in (key.start, key.stop, key.step) if p is not None] if isinstance(key, Slice) else [key]
        )
        if wrong := [part for part in parts if not (is_number(part) or unknown_in(part))]:
            raise b.error(
                f"an index must be an integer or a slice, but this is {describe(wrong[0])}",
                _call_hint(wrong[0]),
            )


def _call_hint(item: Any) -> str:
    return f"Call it: {item.name}()." if isinstance(item, builtins.Builtin) else ""


def _fill_ellipsis(keys: list[Any], rank: int) -> list[Any]:
    at = next((position for position, key in enumerate(keys) if key is Ellipsis), None)
    if at is None:
        return keys
    used = sum(key is not None for key in keys) - 1
    return [*keys[:at], *[Slice()] * (rank - used), *keys[at + 1 :]]


def _check_unknown(b: Builder, owner: Any, keys: list[Any], write: bool) -> None:
    """Applies the rules of ownership that need no argument."""
    if (owner := as_unknown_array(owner)) is not None:
        keys = _spread(keys)
        _require_indices(
            b, [key for key in keys if key is not Ellipsis and (write or not isinstance(key, Fragment))]
        )
        if owner.role != "Disjoint" or not _any_unknown(keys):
            arrays.require_permission(b, owner.name, owner.role, len(keys), keys, write)


def read(b: Builder, owner: Any, keys: list[Any]) -> Any:
    if isinstance(owner, Unknown) or _any_unknown(keys):
        _check_unknown(b, owner, keys, write=False)
        return absorb([owner, *keys])
    if isinstance(owner, View) and any(isinstance(key, Fragment) for key in _spread(keys)):
        return fragments.elementwise(b, _spread(keys), partial(_gathered, b, owner))
    if isinstance(owner, View):
        keys = _array_keys(b, owner, keys)
        if len(keys) < owner.rank or any(isinstance(key, Slice) for key in keys):
            return arrays.subview(b, owner, keys, b.span.text)
        return arrays.load(b, arrays.element(b, owner, keys, write=False))
    if isinstance(owner, tuple) and len(keys) == 1:
        return _tuple_item(b, owner, keys[0])
    if isinstance(owner, ArrayAnnotation | ConstAnnotation):
        return refine(b, owner, keys)
    if owner is builtins.TABLE["tuple"]:
        # A type, as in Const[tuple[int, int]].
        return owner
    if isinstance(owner, DType) and all(isinstance(key, Slice) for key in keys):
        return ArrayAnnotation(None, owner, (-1,) * len(keys))
    if isinstance(owner, Value) and b.stage == "tile":
        return _with_new_axes(b, owner, keys)
    raise b.error(f"{describe(owner)} cannot be indexed", _INSTEAD_OF_INDEXING.get(type(owner), ""))


def _gathered(b: Builder, view: View, keys: list[Any]) -> Value:
    if not all(map(is_number, keys)):
        raise b.error("beside a fragment of indices, the other indices must be integers or fragments too")
    return arrays.load(b, arrays.element(b, view, keys, write=False))


def write(b: Builder, owner: Any, keys: list[Any], item: Any) -> Counted | None:
    """Stores an element. For a row or a slice, returns the loop that stores each of its elements."""
    if isinstance(owner, Unknown | View) and not (is_number(item) or isinstance(item, Unknown)):
        hint = (
            "Copy it element by element, in a loop." if isinstance(item, View | tuple) else _call_hint(item)
        )
        raise b.error(f"only a number can be stored in an array, but this is {describe(item)}", hint)
    if isinstance(owner, Unknown) or _any_unknown(keys) or isinstance(item, Unknown):
        _check_unknown(b, owner, keys, write=True)
        return None
    if not isinstance(owner, View):
        hint = (
            "Build a new one with where()."
            if isinstance(owner, Value) and owner.shape
            else _INSTEAD_OF_INDEXING.get(type(owner), "Use local.array.")
        )
        raise b.error(f"{describe(owner)} cannot be changed in place", hint)
    keys = _array_keys(b, owner, keys)
    if len(keys) < owner.rank or any(isinstance(key, Slice) for key in keys):
        arrays.require_whole_array(b, owner, write=True)
        part = arrays.subview(b, owner, keys, b.span.text)
        return Counted(0, part.shape[0], 1, lambda index: write(b, part, [index], item))
    arrays.store(b, arrays.element(b, owner, keys, write=True), item)
    return None


def _tuple_item(b: Builder, items: tuple[Any, ...], key: Any) -> Any:
    if isinstance(key, Slice):
        given = (key.start, key.stop, key.step)
        bounds = [None if part is None else constant_integer(part) for part in given]
        if bounds[2] == 0 or any(
            known is None and part is not None for known, part in zip(bounds, given, strict=True)
        ):
            raise b.error("a tuple can be sliced only with constants, and a step other than zero")
        return items[slice(*bounds)]
    if not is_number(key):
        raise b.error(f"an index must be an integer, but this is {describe(key)}")
    known = constant_integer(key)
    if not items or (known is not None and not -len(items) <= known < len(items)):
        raise b.error(f"this index is out of range for a tuple of {count_of(len(items), 'item')}")
    if known is not None:
        return items[known]
    index = arrays.scalar_index(b, arrays.integer_index(b, key))
    message = ("index ", Field(index), f" is out of range for a tuple of {count_of(len(items), 'item')}")
    b.check(arrays.within(b, index, b.value(len(items))), "index", message)

    def pick(low: int, high: int) -> Any:
        middle = (low + high) // 2
        if low == middle:
            return items[low]
        return choose(b, b.apply("lt", index, middle), lambda: pick(low, middle), lambda: pick(middle, high))

    chosen = absorb([*items, index]) if unknown_in(items) else pick(0, len(items))
    if isinstance(chosen, Conflict):
        raise b.error(f"a run-time index cannot choose between {chosen.first} and {chosen.second}")
    return chosen


def _with_new_axes(b: Builder, tile: Value, keys: list[Any]) -> Value:
    keys = _fill_ellipsis(keys, len(tile.shape))
    kept = [key for key in keys if key is not None]
    if len(kept) > len(tile.shape) or any(key != Slice() for key in kept):
        raise b.error(
            "a tile can be indexed only with : and None, as in t[:, None]",
            "extract(t, index, shape) gives a part of it.",
        )
    extents = iter(tile.shape)
    return tiles.reshape(b, tile, (*[1 if key is None else next(extents) for key in keys], *extents))
