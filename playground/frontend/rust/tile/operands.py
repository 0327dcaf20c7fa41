"""Reads the arguments of cutile-rs's functions: tiles, shapes, indices and the markers of modes."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from playground.frontend.core import tiles
from playground.frontend.rust.arguments import Call
from playground.frontend.rust.calls import call_method
from playground.frontend.rust.dialect import Intrinsic
from playground.frontend.rust.inference import Guess, guess_of, guessed
from playground.frontend.rust.paths import known_now
from playground.frontend.rust.places import describe, scalar, type_of, value_of
from playground.frontend.rust.types import ArrayOf, Named, RustType, argument_of
from playground.frontend.rust.values import OPTION, Array, Enum, Marker
from playground.ir.builder import IRBuilder
from playground.ir.types import DType, Shape, i8, i16, i32, i64
from playground.ir.values import Value

from .hooks import DIALECT, of_one_type
from .items import Extents

_MODES = {
    "ftz": "Disabled Enabled",
    "nan": "Disabled Enabled",
    "tma": "Enabled Disabled",
    "rounding": "NearestEven PositiveInf NegativeInf Zero Approx Full NearestIntToZero NearestAway",
    "atomic": "Add AddF And Or Xor Max Min Umax Umin Xchg",
    "ordering": "Weak Relaxed Acquire Release AcqRel",
    "scope": "TileBlock Device System",
    "overflow": "None NoSignedWrap NoUnsignedWrap NoWrap",
    "predicate": "Equal NotEqual LessThan LessThanOrEqual GreaterThan GreaterThanOrEqual",
    "cmp_ordering": "Ordered Unordered",
    "padding": "Zero None NegZero Nan PosInf NegInf",
    "dim_map": "Identity",
    "reverse": "Forward Reverse",
    "signedness": "Signed Unsigned",
    "saturating": "Enabled Disabled",
    "fast_acc": "Disabled Enabled",
}


def _marker(group: str, name: str, call: Call) -> Marker:
    return Marker(group, name)


for _group, _names in _MODES.items():
    for _name in _names.split():
        # Only under its whole path: `padding::None` must not hide `None`.
        _path = f"{_group}::{_name}"
        DIALECT.paths[_path] = Intrinsic(_path, partial(_marker, _group, _name), is_constant=True)
for _name in ("Latency", "Likelihood"):
    DIALECT.constant(_name)(partial(_marker, _name, _name))


def mode(call: Call, position: int, group: str) -> str:
    marker = call.argument(position)
    if not isinstance(marker, Marker) or marker.group != group:
        example = f"{group}::{_MODES[group].split()[0]}"
        found = describe(call.frame, marker)
        raise call.refuse(position, f"{call.name} needs a mode such as {example} here, but this is {found}")
    return marker.name


def tile(call: Call, position: int, hint: RustType = None) -> Value:
    return call.scalar(position, hint, "a tile")


def same_tiles(call: Call, positions: range, hint: RustType) -> list[Value]:
    """Arguments of one type. Each tells the next what that is."""
    found: list[Value] = []
    for position in positions:
        found.append(tile(call, position, hint))
        hint = hint if guess_of(found[0]) else type_of(call.frame, found[0])
    return of_one_type(call.frame, found, call.name)


def tile_type(element: RustType, shape: RustType = None) -> RustType:
    return element if shape == () else Named("Tile", (element, shape))


def expected_element(call: Call) -> RustType:
    return call.expected if isinstance(call.expected, DType) else argument_of(call.expected, "Tile")


def expected_shape(call: Call) -> Shape | None:
    shape = () if isinstance(call.expected, DType) else argument_of(call.expected, "Tile", 1)
    return shape if isinstance(shape, tuple) and all(isinstance(n, int) and n > 0 for n in shape) else None


class _AnyElement(Guess):
    def suits(self, dtype: DType) -> bool:
        return True


def wanted_element(call: Call, generic: int, default: DType) -> tuple[DType, Guess | None]:
    """The element type of a result that only its context fixes. A later use may yet settle the guess."""
    for kind in (call.generic(generic), expected_element(call)):
        if isinstance(kind, DType):
            return kind, None
    inference = call.frame.inference
    guess = inference.guesses.setdefault((call.name, *call.nodes), _AnyElement(default, [inference])).root
    return guess.dtype, guess


def like(result: Value, source: Value) -> Value:
    """A result whose element type is that of `source`, even if that is still open."""
    return guessed(result, guess_of(source))


def as_signed(b: IRBuilder, x: Value) -> Value:
    """Tile IR's integers have no sign of their own, and some of its ops read them all as signed."""
    if x.dtype.kind != "unsigned":
        return x
    return b.bitcast(x, next(each for each in (i8, i16, i32, i64) if each.bits == x.dtype.bits))


def integer(call: Call, position: int) -> int:
    item = call.argument(position, i32)
    with call.at(position):
        return int(known_now(call.frame, item))


def extents(call: Call, position: int, kind: str = "Shape") -> Extents:
    found = value_of(call.frame, call.argument(position))
    if not isinstance(found, Extents) or found.kind != kind:
        message = f"{call.name} needs {kind}<...> here, but this is {describe(call.frame, found)}"
        raise call.refuse(
            position, message, "Write shape![...]." if kind == "Shape" else "Write const_array![...]."
        )
    return found


def tile_shape(call: Call, position: int) -> Shape:
    shape = extents(call, position).known
    if -1 in shape:
        hint = "Use shape![...], or the shape of a tile or of an output."
        raise call.refuse(position, "a tile's shape must be known while compiling", hint)
    with call.at(position):
        return tiles.require_powers_of_two(call.b, shape)


def index(call: Call, position: int, rank: int | None = None) -> tuple[Value, ...]:
    found = value_of(call.frame, call.argument(position, ArrayOf(i32, rank)))
    if not isinstance(found, Array):
        raise call.refuse(position, f"an array of i32 is expected, but this is {describe(call.frame, found)}")
    return tuple(scalar(call.frame, part) for part in found)


def optional(call: Call, position: int, kind: RustType = None) -> Any:
    """What `Some` holds, or None."""
    item: Enum = value_of(call.frame, call.argument(position, Named("Option", (kind,))))
    if item.tag.constant is None:
        raise call.refuse(position, "whether this is Some or None must be known while compiling")
    return item.payloads[OPTION.variants.index("Some")][0] if item.tag.constant else None


def also_functions(count: int, **methods: str) -> None:
    """Functions of `count` arguments, each of which is a method of the first."""

    def as_method(method: str, call: Call) -> Any:
        call.require_count(count)
        return call_method(replace(call, name=method, nodes=call.nodes[1:], receiver=call.argument(0)))

    for function, method in methods.items():
        DIALECT.function(function)(partial(as_method, method))
