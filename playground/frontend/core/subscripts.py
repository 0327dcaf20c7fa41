"""The meaning of `x[...]` and `x.name`, for each kind of `x`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from playground.diagnostics import CompileError, count_of, did_you_mean
from playground.ir import arrays
from playground.ir.control import counting
from playground.ir.signature import ArrayAnnotation, ConstAnnotation
from playground.ir.types import DType, storage_of
from playground.ir.values import Field, Fragment, Operand, Value, View

from . import builtins, fragments, indexing, ownership, tile_algebra, tiles
from .builder import Builder
from .builtins.declarations import refine
from .builtins.table import (
    Builtin,
    as_unknown_array,
    builtin,
    constant_integer,
    flatten,
    hint_for_number,
    is_number,
    unknown_in,
)
from .compound_elements import read_compound, read_narrowed, write_compound
from .compounds import Complex, CompoundArray, NarrowedArray
from .control import choose
from .enums import EnumClass, Member
from .indexing import SliceKey
from .items import Conflict, Namespace, Unknown, UnknownArray, absorb, describe
from .lookup import MISSING, host_constant
from .pipelines import Pipeline
from .pointer_tiles import PointerTile
from .triton import TRITON

_STATIC_ATTRIBUTES = ("ndim", "dtype", "itemsize", "type", "numel", "block_shape")
_INSTEAD_IN_TRITON = {
    **dict.fromkeys(("astype", "float", "half", "long"), "Convert with .to(), as in x.to(tl.float32)."),
    **dict.fromkeys(("stride", "strides", "size"), "Pass the array's sizes and strides as arguments."),
    "mean": "Divide tl.sum(x) by the number of elements.",
}
_INSTEAD_OF_INDEXING: dict[type, str] = {
    Pipeline: "A stage can be read only after its wait, which gives the tile: tile = pipe.wait().",
    PointerTile: "Write tl.store(pointer + offsets, value).",
    NarrowedArray: "That would write part of an element. Make the view before the launch, and pass it.",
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
    if isinstance(owner, tuple) and name in getattr(owner, "_fields", ()):
        return getattr(owner, name)
    if isinstance(owner, EnumClass):
        if (member := host_constant(owner.kind.__members__.get(name, MISSING))) is MISSING:
            hint = builtins.suggestion(name, owner.kind.__members__)
            raise b.error(f"{owner} has no member {name} whose value is a number", hint)
        return member
    if (own := b.semantics.members.get(Value if is_number(owner) else type(owner))) is not None:
        if name not in own:
            hint = _INSTEAD_IN_TRITON.get(name) or did_you_mean(name, own)
            raise b.error(f"{describe(owner)} has no attribute {name}", hint)
        return own[name].bind(owner)
    if name == "value" and (
        isinstance(owner, Member) or (is_number(owner) and b.value(owner).dtype.is_integer)
    ):
        # A member of an IntEnum is its integer.
        return owner.value if isinstance(owner, Member) else owner
    if isinstance(owner, DType) and name in ("type", "itemsize"):
        return owner if name == "type" else owner.itemsize
    members = builtins.MEMBERS.get(Value if is_number(owner) else type(owner), {})
    if name not in members:
        raise b.error(f"{describe(owner)} has no attribute {name}", builtins.suggestion(name, members))
    return members[name].bind(owner)


@builtin("getattr", dialect=TRITON)
def _getattr(b: Builder, owner: Any, name: str, default: Any = MISSING) -> Any:
    if default is not MISSING and not _hasattr(b, owner, name):
        return default
    found = attribute(b, owner, name)
    return found.call(b, [], {}) if isinstance(found, Builtin) and found.is_property else found


@builtin("hasattr", dialect=TRITON)
def _hasattr(b: Builder, owner: Any, name: str) -> bool:
    try:
        attribute(b, owner, name)
    except CompileError:
        return False
    # In Triton a constant has none of a tensor's attributes.
    return not isinstance(owner, int | float)


def _unknown_attribute(b: Builder, owner: Unknown, name: str) -> Unknown:
    # The shape of a tile or a piece is a constant.
    static_shape = b.stage == "tile"
    if isinstance(owner, UnknownArray):
        if owner.role == "Tensor" and name == "store":
            raise ownership.refuse_write_to_tensor(b, owner.name)
        if name not in builtins.MEMBERS[View] | builtins.MEMBERS[CompoundArray]:
            raise b.error(
                f"an array has no attribute {name}", builtins.suggestion(name, builtins.MEMBERS[View])
            )
        static_shape = owner.role == "Partition"
    static = name in _STATIC_ATTRIBUTES or (static_shape and name in ("shape", "size"))
    return Unknown(owner.maybe_constant or static)


def _any_unknown(keys: Sequence[Any]) -> bool:
    return any(
        unknown_in((key.start, key.stop, key.step) if isinstance(key, SliceKey) else key) for key in keys
    )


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
            [p for p in (key.start, key.stop, key.step) if p is not None]
            if isinstance(key, SliceKey)
            else [key]
        )
        if wrong := [part for part in parts if not (is_number(part) or unknown_in(part))]:
            raise b.error(
                f"an index must be an integer or a slice, but this is {describe(wrong[0])}",
                "Only a tile takes a new axis. Load one first."
                if wrong[0] is None and b.stage == "tile"
                else hint_for_number(b, wrong[0]),
            )


def _fill_ellipsis(keys: list[Any], rank: int) -> list[Any]:
    at = next((position for position, key in enumerate(keys) if key is Ellipsis), None)
    if at is None:
        return keys
    used = sum(key is not None for key in keys) - 1
    return [*keys[:at], *[SliceKey()] * (rank - used), *keys[at + 1 :]]


def _check_unknown(b: Builder, owner: Any, keys: list[Any], write: bool) -> None:
    """Applies the rules of ownership that need no argument."""
    if (owner := as_unknown_array(owner)) is not None:
        keys = _spread(keys)
        _require_indices(
            b, [key for key in keys if key is not Ellipsis and (write or not isinstance(key, Fragment))]
        )
        if owner.role != "Disjoint" or not _any_unknown(keys):
            ownership.require_permission(b, owner.name, owner.role, len(keys), keys, write)


def read(b: Builder, owner: Any, keys: list[Any]) -> Any:
    if isinstance(owner, Unknown) or _any_unknown(keys):
        _check_unknown(b, owner, keys, write=False)
        return absorb([owner, *keys])
    if isinstance(owner, View) and any(isinstance(key, Fragment) for key in _spread(keys)):
        return fragments.elementwise(b, _spread(keys), partial(_gathered, b, owner))
    if isinstance(owner, View):
        keys = _array_keys(b, owner, keys)
        if len(keys) < owner.rank or any(isinstance(key, SliceKey) for key in keys):
            return indexing.subview(b, owner, keys, b.span.text)
        return arrays.load(b, indexing.element(b, owner, keys, write=False))
    if isinstance(owner, CompoundArray):
        return read_compound(b, owner, keys, partial(read, b))
    if isinstance(owner, NarrowedArray):
        return read_narrowed(b, owner, _array_keys(b, owner.view, keys), partial(read, b))
    if isinstance(owner, PointerTile):
        if any(key not in (None, SliceKey()) for key in keys):
            raise b.error(f"{owner} cannot be indexed", "Write tl.load(pointer + offsets).")
        return owner.at(_part_of_tile(b, owner.offset, keys))
    if isinstance(owner, tuple) and len(keys) == 1:
        return _tuple_item(b, owner, keys[0])
    if isinstance(owner, ArrayAnnotation | ConstAnnotation):
        return refine(b, owner, keys)
    if owner is builtins.TABLE["tuple"]:
        # A type, as in Const[tuple[int, int]].
        return owner
    if isinstance(owner, DType) and all(isinstance(key, SliceKey) for key in keys):
        return ArrayAnnotation(None, owner, (-1,) * len(keys))
    if isinstance(owner, Value) and b.stage == "tile":
        return _part_of_tile(b, owner, keys)
    hint = "It is one number, so leave the index out." if is_number(owner) else hint_for_number(b, owner)
    raise b.error(f"{describe(owner)} cannot be indexed", _INSTEAD_OF_INDEXING.get(type(owner), hint))


def _gathered(b: Builder, view: View, keys: list[Any]) -> Value:
    if not all(map(is_number, keys)):
        raise b.error("beside a fragment of indices, the other indices must be integers or fragments too")
    return arrays.load(b, indexing.element(b, view, keys, write=False))


def write(b: Builder, owner: Any, keys: list[Any], item: Any) -> None:
    may_fit = isinstance(owner, Unknown) and isinstance(item, Complex | CompoundArray)
    if isinstance(owner, Unknown | View) and not (
        may_fit or isinstance(item, Operand | Unknown | View | tuple)
    ):
        raise _not_a_number(b, item)
    if isinstance(owner, Unknown) or _any_unknown(keys) or unknown_in(item):
        _check_unknown(b, owner, keys, write=True)
        return
    if isinstance(owner, CompoundArray):
        write_compound(b, owner, keys, item, partial(write, b))
        return
    if not isinstance(owner, View):
        hint = (
            "Build a new one with where()."
            if isinstance(owner, Value) and owner.shape
            else _INSTEAD_OF_INDEXING.get(type(owner), "Use local.array.")
        )
        raise b.error(f"{describe(owner)} cannot be changed in place", hint)
    keys = _array_keys(b, owner, keys)
    if len(keys) < owner.rank or any(isinstance(key, SliceKey) for key in keys):
        ownership.require_whole_array(b, owner, write=True)
        part = indexing.subview(b, owner, keys, b.span.text)
        _require_apart(b, part, item)
        _write_all(b, part, item)
    elif is_number(item):
        arrays.store(b, indexing.element(b, owner, keys, write=True), item)
    else:
        raise _not_a_number(b, item)


def _not_a_number(b: Builder, item: Any) -> CompileError:
    return b.error(
        f"only a number can be stored in an element, but this is {describe(item)}", hint_for_number(b, item)
    )


def _write_all(b: Builder, part: View, item: Any) -> None:
    """As in NumPy, what has fewer dimensions than the part is repeated along its first ones."""
    is_repeated = _depth(item) != part.rank
    if isinstance(item, tuple) and not is_repeated:
        require_length(b, part, len(item))
        for position, inner in enumerate(item):
            write(b, part, [position], inner)
        return
    if not is_repeated:
        require_length(b, item, part.shape[0])
    with counting(b, "", b.index(part.shape[0])) as index:
        write(b, part, [index], item if is_repeated else read(b, item, [index]))


def _require_apart(b: Builder, part: View, item: Any) -> None:
    sources = [buffer for leaf in flatten(item) if isinstance(leaf, View) for buffer in leaf.buffers]
    if not set(map(storage_of, sources)).isdisjoint(map(storage_of, part.buffers)):
        raise b.error(
            "one part of an array cannot be assigned to another, since they might overlap",
            "Copy it element by element, in a loop.",
        )


def _depth(item: Any) -> int:
    if isinstance(item, tuple):
        return 1 + max(map(_depth, item), default=0)
    return item.rank if isinstance(item, View) else 0


def require_length(b: Builder, array: View, length: Operand) -> None:
    has, needs = array.shape[0], b.value(length)
    if (fits := b.apply("eq", has, needs)).constant is False:
        raise b.error(f"{array.name} has length {has.constant}, but {needs.constant} is needed here")
    b.check(
        fits, "assert", (f"{array.name} has length ", Field(has), ", but ", Field(needs), " is needed here")
    )


def _constant_slice(b: Builder, key: SliceKey, owner: str) -> slice:
    given = (key.start, key.stop, key.step)
    bounds = [None if part is None else constant_integer(part) for part in given]
    if bounds[2] == 0 or bounds.count(None) > given.count(None):
        raise b.error(f"{owner} can be sliced only with constants, and a step other than zero")
    return slice(*bounds)


def _tuple_item(b: Builder, items: tuple[Any, ...], key: Any) -> Any:
    if isinstance(key, SliceKey):
        return items[_constant_slice(b, key, "a tuple")]
    if not is_number(key):
        raise b.error(f"an index must be an integer, but this is {describe(key)}")
    known = constant_integer(key)
    if not items or (known is not None and not -len(items) <= known < len(items)):
        raise b.error(f"this index is out of range for a tuple of {count_of(len(items), 'item')}")
    if known is not None:
        return items[known]
    index = indexing.scalar_index(b, b.counted_from_end(indexing.integer_index(b, key), b.index(len(items))))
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


def _part_of_tile(b: Builder, tile: Value, keys: list[Any]) -> Value:
    keys = _fill_ellipsis(_spread(keys), len(tile.shape))
    if b.semantics is TRITON and not tile.shape:
        # Triton passes over each `:`, so a scalar takes [:, None] too.
        keys = [key for key in keys if key != SliceKey()]
    _require_indices(b, cutting := [key for key in keys if key is not None])
    if len(cutting) > len(tile.shape):
        raise b.error(f"{describe(tile)} cannot take {count_of(len(cutting), 'index', 'indices')}")
    rest = [SliceKey()] * (len(tile.shape) - len(cutting))
    cuts = [_cut_of_tile(b, key, extent) for key, extent in zip(cutting + rest, tile.shape, strict=True)]
    if any(key != SliceKey() for key in cutting):
        tile = tile_algebra.extract(
            b, tile, [index for index, _ in cuts], tuple(length for _, length in cuts)
        )
    lengths = iter(tile.shape)
    axes = [(key, 1 if key is None else next(lengths)) for key in keys + rest]
    return tiles.reshape(b, tile, tuple(length for key, length in axes if not is_number(key)))


def _cut_of_tile(b: Builder, key: SliceKey | Operand, extent: int) -> tuple[Operand, int]:
    """Which of the axis's equal parts the key takes, and their length."""
    if not isinstance(key, SliceKey):
        if isinstance(key, Value) and key.shape:
            raise b.error("a tile cannot be indexed by a tile", "Use where(), or gather from the array.")
        return key + extent if isinstance(key, int) and -extent <= key < 0 else key, 1
    taken = range(extent)[_constant_slice(b, key, "a tile")]
    if (
        taken.step != 1
        or not tiles.is_tile_side(len(taken))
        or taken.start % len(taken)
        or extent % len(taken)
    ):
        raise b.error(
            "a slice of a tile is a half, a quarter or another such part of its axis, as in t[:, 8:16]",
            "For any other run of elements, load it from the array with load_at or gather.",
        )
    return taken.start // len(taken), len(taken)
