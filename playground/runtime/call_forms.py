"""Reads a call's arguments quickly, by a function that is generated for their types.

It gives a key, which holds all that a launch's checks can learn of the call but the addresses; then the
addresses; and the streams that the arrays are on. It reads arrays by their own libraries' attributes.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from playground.frontend.core.functions import AnyFunction, HoldsFunction
from playground.ir.types import DType

from .capture import torch_stream_getter
from .partition import Partitioned, whole
from .tensors.tensor import Tensor

Reading = tuple[tuple[Any, ...], tuple[int, ...], list[int]]

_PLAIN = (bool, int, float, str, type(None), type, DType)


@dataclass(frozen=True)
class Part:
    """One argument."""

    # An expression of `args` and `kwargs`. For a partition, it gives the whole array.
    source: str
    kind: str
    # Its items in the key. An array's first two are its shape and its strides.
    items: range

    @property
    def is_array(self) -> bool:
        return self.kind in ("torch", "complex torch", "cupy", "ours")


@dataclass(frozen=True, eq=False)
class CallForm:
    parts: tuple[Part, ...]
    # Takes the launch's request, which is the key's first item, then args and kwargs. None for another form.
    read: Callable[[Any, Sequence[Any], Mapping[str, Any]], Reading | None]


def _constant(thing: Any) -> Any:
    """The key must tell apart 1, 1.0 and True, and also 0.0 and -0.0, though Python calls them equal."""
    if type(thing) is tuple:
        return tuple(map(_constant, thing))
    if type(thing) in _PLAIN or isinstance(thing, np.number | np.bool_ | AnyFunction | HoldsFunction):
        return type(thing), repr(complex(thing)) if isinstance(thing, np.complexfloating) else thing or repr(
            thing
        )
    raise RuntimeError("only the full checks can read it")


def _kind_of(array: Any) -> str:
    kind, torch = type(array), sys.modules.get("torch")
    if torch is not None and kind in (torch.Tensor, torch.nn.Parameter):
        return "complex torch" if array.dtype.is_complex else "torch"
    if (kind.__module__, kind.__name__) == ("cupy", "ndarray"):
        return "cupy"
    return {Tensor: "ours", int: "int", float: "float"}.get(kind, "constant")


def form_of(args: Sequence[Any], kwargs: Mapping[str, Any]) -> CallForm:
    things = (*args, *kwargs.values())
    types: list[Any] = [
        (type(each) is Partitioned, type(whole(each)), _kind_of(whole(each))) for each in things
    ]
    return _form(tuple(types), tuple(kwargs))


def _reading_of(kind: str, a: str) -> tuple[list[str], list[str], str]:
    """For the argument `a`: some statements, its items in the key, and its address."""
    if kind.endswith("torch"):
        is_conjugated = f" or {a}.is_conj()" if kind == "complex torch" else ""
        refusal = f"if not {a}.is_cuda or {a}.is_neg(){is_conjugated}: return None"
        items = [f"{a}.shape", f"{a}.stride()", f"{a}.dtype", "(device := " + f"{a}.get_device())"]
        return [refusal], items, f"{a}.data_ptr()"
    if kind == "cupy":
        items = [f"{a}.shape", f"{a}.strides", f"{a}.dtype", f"{a}m.device_id"]
        return [f"{a}m = {a}.data"], items, f"{a}m.ptr"
    if kind == "ours":
        lines = [
            f"{a}s, {a}f = {a}._storage, {a}._footprint",
            f"if {a}s.device is None: return None",
            f"{a}on = {a}._for_launch().stream if {a}s.is_shared else None",
            f"if {a}on is not None: streams.append({a}on)",
        ]
        items = [f"{a}f.shape", f"{a}f.strides", f"{a}s.dtype.name", f"{a}s.device", f"{a}s.read_only"]
        # One that names no stream follows CuPy's current one, which the launch must then be ordered with.
        return lines, [*items, f"{a}s.torch_tensor is None", f"{a}on is None"], f"{a}s.address_of({a}f)"
    return [], [{"int": a, "float": f"{a} or repr({a})"}.get(kind, f"constant({a})")], ""


@lru_cache(maxsize=1024)
def _form(types: tuple[tuple[bool, type, str], ...], keywords: tuple[str, ...]) -> CallForm:
    count = len(types) - len(keywords)
    sources = [*(f"args[{at}]" for at in range(count)), *(f"kwargs[{name!r}]" for name in keywords)]
    names: dict[str, Any] = {"Partitioned": Partitioned, "constant": _constant}
    lines = [f"if len(args) != {count} or len(kwargs) != {len(keywords)}: return None", "streams = []"]
    key, addresses, parts = ["request"], list[str](), []
    for at, (source, (is_cut, exact, kind)) in enumerate(zip(sources, types, strict=True)):
        a, names[f"type{at}"] = f"a{at}", exact
        statements, items, address = _reading_of(kind, a)
        if is_cut:
            lines.append(f"if type({a}p := {source}) is not Partitioned: return None")
            items += [f"{a}p.tile_shape", f"{a}p._schedule"]
        lines += [f"if type({a} := {f'{a}p.array' if is_cut else source}) is not type{at}: return None"]
        lines += statements
        parts.append(
            Part(f"{source}.array" if is_cut else source, kind, range(len(key), len(key) + len(items)))
        )
        key, addresses = key + items, [*addresses, f"{address}, "] if address else addresses
    lines.append(f"key = {', '.join(key)},")
    if any(kind.endswith("torch") for _, _, kind in types):
        # A launch has all its arrays on one GPU.
        names["stream_of"] = torch_stream_getter()
        lines.append("streams.append(stream_of(device))")
    lines.append(f"return key, ({''.join(addresses)}), streams")
    body = "".join(f"        {line}\n" for line in lines)
    # A sparse tensor has no address.
    handler = "    except (KeyError, RuntimeError):\n        return None"
    exec(f"def read(request, args, kwargs):\n    try:\n{body}{handler}", names)
    return CallForm(tuple(parts), names["read"])
