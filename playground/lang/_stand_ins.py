"""Makes a Python object for each documented built-in, from the compiler's own table."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any, NoReturn

from playground.diagnostics import CompileError
from playground.frontend.core.builtins.table import DOCS, MEMBERS, TABLE, Builtin
from playground.ir.signature import ArrayAnnotation
from playground.ir.types import DType, tf32
from playground.ir.values import View


def _kernel_only(*args: object, **kwargs: object) -> NoReturn:
    raise CompileError(
        "a built-in of the kernel language was called from ordinary Python",
        hint="Use it inside a %%tile or %%simt cell, or in a function decorated with @pg.tile or @pg.simt.",
    )


class _Subscriptable:
    """Python evaluates a kernel's annotations, such as `Tensor[f32, 2]`, though only their text matters."""

    __new__ = _kernel_only

    def __class_getitem__(cls, _: object) -> Any:
        return cls


def stand_ins() -> dict[str, Any]:
    """Exporting `max` and its kin would hide Python's own."""
    return {name: _stand_in(name) for name in DOCS if "." not in name and not hasattr(builtins, name)}


def _stand_in(name: str) -> Any:
    item = TABLE.get(name)
    if isinstance(item, Builtin) and not item.is_property:
        return _function(item, DOCS[name])
    if isinstance(item, int | float):
        return item
    members: dict[str, Any] = {"__doc__": DOCS.get(name), "__module__": __package__}
    if isinstance(item, DType) and item is not tf32:
        members["dtype"] = item.numpy
    elif isinstance(item, ArrayAnnotation):
        is_piece = item.role == "Partition"
        members |= dict.fromkeys(("shape", "dtype") if is_piece else ("shape", "dtype", "size", "ndim"))
        for method in ("load", "store") if is_piece else ():
            members[method] = _function(MEMBERS[View][method], DOCS[f"View.{method}"], is_method=True)
    for key in TABLE:
        group, _, member = key.rpartition(".")
        if group == name and (key in DOCS or TABLE[key].is_property):
            members[member] = staticmethod(_stand_in(key)) if key in DOCS else None
    return type(name, (_Subscriptable,), members)


def _function(item: Builtin, doc: str, is_method: bool = False) -> Callable[..., Any]:
    def function(*args: object, **kwargs: object) -> Any:
        # The compiler reads a contract from the source, so as a decorator it has nothing to do.
        return (lambda kernel: kernel) if item.name == "contract" else _kernel_only()

    signature = item.shown_signature
    if is_method:
        first, *rest = signature.parameters.values()
        signature = signature.replace(parameters=[first.replace(name="self"), *rest])
    function.__name__ = function.__qualname__ = item.name.rpartition(".")[-1]
    function.__doc__, function.__module__ = doc, __package__
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function
