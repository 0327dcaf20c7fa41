"""What can follow a prefix in a kernel, and what each built-in means. From the compiler's own table."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Any

from playground import lang
from playground.frontend import builtins
from playground.frontend.builtins import MEMBERS, TABLE, Builtin
from playground.frontend.items import Namespace
from playground.ir.program import Track
from playground.ir.types import DType
from playground.ir.values import Value, View
from playground.lang import _pipelines

_REDUCES = "Reduces a tile, or a tuple, along `axis` or whole"
_EXTREME = f"Elementwise on two or more values, and ignores a NaN. With one value: {_REDUCES.lower()}."
# `playground.lang` cannot export these without hiding Python's own, or has no object to hang the words on.
_MEANINGS = {
    "max": _EXTREME,
    "min": _EXTREME,
    "sum": f"{_REDUCES}, by adding. A tile's padding takes part.",
    "any": f"{_REDUCES}: whether any element is true.",
    "all": f"{_REDUCES}: whether every element is true.",
    "print": "Prints strings and numbers. Lines appear when the launch ends, in the threads' order.",
    "warpsize": "The number of lanes in a warp: 32.",
    "inf": "Infinity.",
    "nan": "Not a number.",
    "pi": "The ratio of a circle's circumference to its diameter.",
}
_ALIAS = "As in Python, NumPy, Numba or cuTile."
_TILES_ONLY = ("Partition", "tf32")
_THREADS_ONLY = ("Disjoint", "warpsize")
_DOCUMENTED_OWNERS = (lang.Partition, _pipelines._Pipeline, _pipelines._Barrier)


def _track_of(name: str) -> Track | None:
    own: Track | None = "tile" if name in _TILES_ONLY else "simt" if name in _THREADS_ONLY else None
    return getattr(TABLE.get(name), "track", own)


def _find(dotted: str) -> Any:
    first, *rest = dotted.split(".")
    found = builtins.find(first)
    for name in rest:
        found = builtins.find(name, found) if isinstance(found, Namespace) else None
    return found


def names_after(owner: str, track: Track | None) -> set[str]:
    """What may follow `owner` and a dot, or with no owner, stand alone. A track of None is either."""
    if owner and not isinstance(found := _find(owner), Namespace):
        # A variable, which may be anything that has members. Threads have no tiles.
        everything = (MEMBERS[kind].items() for kind in MEMBERS if kind in (Value, View) or track != "tile")
        return {name for members in everything for name, each in members if _suits(each.track, track)}
    prefix = found.prefix if owner else ""
    keys = (key for key in TABLE if key.startswith(prefix) and _suits(_track_of(key), track))
    names = {key.removeprefix(prefix).split(".")[0] for key in keys}
    # Alone, the peers' spellings would crowd out our own.
    return names if owner else names & {*lang.__all__, *_MEANINGS}


def rust_names_after(before: str, track: Track) -> set[str]:
    """`before` is a dot, a path that ends in `::`, or nothing."""
    # The Rust front end loads only when it is needed.
    from playground.frontend.rust.dialect import dialect_of

    layers = dialect_of(track).layers
    if before == ".":
        return {name.lstrip(".") for layer in layers for _, name in layer.methods}
    paths = [
        path for layer in layers for path in (*layer.paths, *layer.types, *(f"{m}!" for m in layer.macros))
    ]
    # The table has the functions of every scalar type under one name.
    prefix = "number::" if isinstance(TABLE.get(before.removesuffix("::")), DType) else before
    return {path.removeprefix(prefix).split("::")[0] for path in paths if path.startswith(prefix)} - {
        "number"
    }


def _suits(own: Track | None, track: Track | None) -> bool:
    return track is None or own in (None, track)


def _exports() -> Iterator[tuple[str, Any]]:
    for name in lang.__all__:
        yield name, (thing := getattr(lang, name))
        if isinstance(builtins.find(name), Namespace):
            members = (member for member in dir(thing) if not member.startswith("_"))
            yield from ((f"{name}.{member}", getattr(thing, member)) for member in members)


@cache
def _documented() -> dict[object, Any]:
    """The object of `playground.lang` for each name, and for whatever its aliases share with it."""
    by_name = dict(_exports())
    return {_identity(TABLE[name]): thing for name, thing in by_name.items() if name in TABLE} | by_name


def _identity(item: Any) -> object:
    return item.function if isinstance(item, Builtin) else id(item)


def describe(dotted: str, as_member: bool = False) -> str | None:
    """The help for a name of the kernel language. With `as_member`, `z.store` is read as a method."""
    owner, _, key = dotted.rpartition(".")
    if (item := _find(dotted)) is None:
        return _member_help(key) if owner and as_member else None
    if isinstance(item, Namespace):
        return _group_help(dotted, item.prefix)
    is_called = isinstance(item, Builtin) and not item.is_property
    if isinstance(item, Builtin):
        key = item.name if is_called else item.name.split(".")[0]
    thing = _documented().get(key, _documented().get(_identity(item)))
    meaning = _MEANINGS.get(key) or (thing and inspect.getdoc(thing)) or _ALIAS
    parameters = _parameters(thing if inspect.isroutine(thing) else item) if is_called else ""
    return _page(dotted + parameters, meaning, getattr(item, "track", _track_of(key)))


def _group_help(dotted: str, prefix: str) -> str:
    if not prefix:
        return _page(dotted, "A prefix that opens onto all the built-ins, and may be left out.", None)
    members = sorted(names_after(dotted, None))
    thing = _documented().get(prefix.rstrip("."))
    meaning = f"{inspect.getdoc(thing) if thing else _ALIAS}\n\nIt has {', '.join(members)}."
    return _page(dotted, meaning, _track_of(prefix + members[0]))


def _member_help(name: str) -> str | None:
    for owner in _DOCUMENTED_OWNERS:
        if inspect.isroutine(method := getattr(owner, name, None)):
            track: Track = "tile" if owner is lang.Partition else "simt"
            heading = f"{owner.__name__.lstrip('_')}.{name}{_parameters(method, skipped=1)}"
            return _page(heading, inspect.getdoc(method) or "", track)
    # Any other method is the function of its name, with the owner for its first argument.
    return describe(name) if any(name in members for members in MEMBERS.values()) else None


def _parameters(function: Any, skipped: int = 0) -> str:
    signature = function.signature if isinstance(function, Builtin) else inspect.signature(function)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(plain[skipped:]))


def _page(heading: str, meaning: str, track: Track | None) -> str:
    return f"{heading}\n\n{meaning}\n\nBuilt into {f'%%{track}' if track else '%%tile and %%simt'} kernels."
