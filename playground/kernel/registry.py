"""A name for each kernel, since a graph of `torch.compile` can hold only plain values."""

from __future__ import annotations

import itertools
from typing import Any
from weakref import WeakValueDictionary

kernels: WeakValueDictionary[str, Any] = WeakValueDictionary()
_numbers = itertools.count()


def register(kernel: Any) -> str:
    kernels[name := f"{kernel.__name__}#{next(_numbers)}"] = kernel
    return name
