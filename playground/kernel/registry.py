"""A name for each kernel, since a graph of `torch.compile` can hold only plain values."""

from __future__ import annotations

import itertools
import uuid
from typing import Any
from weakref import WeakValueDictionary

from playground.diagnostics import LaunchError

_kernels: WeakValueDictionary[str, Any] = WeakValueDictionary()
# Nothing tells us when a graph is gone, so these stay alive.
_in_graphs: dict[str, Any] = {}
_numbers = itertools.count()


def register(kernel: Any, name: str) -> str:
    _kernels[name := f"{name}#{next(_numbers)}"] = kernel
    return name


def kept_for_a_graph(name: str, may_be_saved: bool) -> str:
    """The name that the graph holds. One that may be saved must not find another process's kernel."""
    kept = f"{name}#{uuid.uuid4()}" if may_be_saved else name
    _in_graphs[kept] = _kernels[name]
    return kept


def kernel_named(name: str) -> Any:
    if (kernel := _in_graphs.get(name, _kernels.get(name))) is None:
        raise LaunchError(
            f"this graph launches {name.partition('#')[0]}, a kernel of the process that exported it",
            hint="A saved graph does not hold its kernels. Export the model again in this process.",
        )
    return kernel
