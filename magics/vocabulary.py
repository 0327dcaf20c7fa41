"""What can follow a prefix in a kernel, and what each built-in means. From the compiler's own table."""

from __future__ import annotations

from typing import Any

from playground.frontend.core import builtins
from playground.frontend.core.builtins import MEMBERS, TABLE, Builtin
from playground.frontend.core.builtins.table import DOCS
from playground.frontend.core.items import Namespace
from playground.ir.program import Track
from playground.ir.types import DType
from playground.ir.values import Value, View

_ALIAS = "As in Python, NumPy, Numba or cuTile."
_TILES_ONLY = ("Partition", "tf32")
_THREADS_ONLY = ("Disjoint", "warpsize")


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
    # With no prefix, the aliases from Numba and cuTile are left out, since they would crowd the list.
    return names if owner else names & DOCS.keys()


def rust_names_after(before: str, track: Track) -> set[str]:
    """`before` is a dot, a path that ends in `::`, or nothing."""
    # The Rust front end loads only when it is needed.
    from playground.frontend.rust.dialect import dialect_of

    dialect = dialect_of(track)
    if before == ".":
        return {name.lstrip(".") for _, name in dialect.methods}
    paths = [*dialect.paths, *dialect.types, *(f"{name}!" for name in dialect.macros)]
    # The table has the functions of every scalar type under one name.
    prefix = "number::" if isinstance(TABLE.get(before.removesuffix("::")), DType) else before
    return {path.removeprefix(prefix).split("::")[0] for path in paths if path.startswith(prefix)} - {
        "number"
    }


def _suits(own: Track | None, track: Track | None) -> bool:
    return track is None or own in (None, track)


def _doc_of(item: Any, key: str) -> str:
    """An alias shares the documentation of the built-in that it stands for."""
    same = (name for name in DOCS if _identity(TABLE.get(name)) == _identity(item))
    return DOCS.get(key) or DOCS.get(next(same, ""), _ALIAS)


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
    heading = f"{dotted}{item.shown_signature}" if is_called else dotted
    return _page(heading, _doc_of(item, key), getattr(item, "track", _track_of(key)))


def _group_help(dotted: str, prefix: str) -> str:
    if not prefix:
        return _page(dotted, "An optional prefix for any of the built-ins.", None)
    members = sorted(names_after(dotted, None))
    meaning = f"{DOCS.get(prefix.rstrip('.'), _ALIAS)}\n\nIt has {', '.join(members)}."
    return _page(dotted, meaning, _track_of(prefix + members[0]))


def _member_help(name: str) -> str | None:
    for kind, members in MEMBERS.items():
        if doc := DOCS.get(f"{kind.__name__}.{name}"):
            owner, track = ("Partition", "tile") if kind is View else (kind.__name__, "simt")
            return _page(f"{owner}.{name}{members[name].bind(None).shown_signature}", doc, track)
    # Any other method is the function of its name, with the owner for its first argument.
    return describe(name) if any(name in members for members in MEMBERS.values()) else None


def _page(heading: str, meaning: str, track: str | None) -> str:
    return f"{heading}\n\n{meaning}\n\nBuilt into {f'%%{track}' if track else '%%tile and %%simt'} kernels."
