"""What a kernel needs in order to be traced by `torch.compile`, whether or not PyTorch has been imported."""

from __future__ import annotations

import itertools
from typing import Any
from weakref import WeakValueDictionary

# A graph holds only plain values, so it calls a kernel by a name.
kernels: WeakValueDictionary[str, Any] = WeakValueDictionary()
_numbers = itertools.count()


def register(kernel: Any) -> str:
    kernels[name := f"{kernel.__name__}#{next(_numbers)}"] = kernel
    return name


def traced(kernel: Any) -> Any:
    from .torch_ops import TracedKernel

    return TracedKernel(kernel)
