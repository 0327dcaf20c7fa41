"""Keeps the memory of a launch's arguments from other work until the kernel has ended.

Holding a reference is not always good enough. A host that runs ahead of the GPU would hold every temporary of
a loop at once, and PyTorch's own graphs refuse a tensor that outlives its use.
"""

from __future__ import annotations

import sys
from collections.abc import Iterable
from functools import cache
from typing import Any

from .capture import torch_stream_getter
from .partition import whole


def to_hold(arguments: Iterable[Any], stream: int) -> list[Any]:
    """Tells PyTorch's allocator which of its tensors `stream` uses, and gives the other arguments."""
    if (torch := sys.modules.get("torch")) is None:
        return list(arguments)
    held = []
    for each in map(whole, arguments):
        # Memory that PyTorch borrows from another library cannot be resized.
        is_pytorchs = isinstance(each, torch.Tensor) and each.is_cuda and each.untyped_storage().resizable()
        # The allocator uses the stream later, when one of another library's may have been destroyed.
        if is_pytorchs and torch_stream_getter()(device := each.get_device()) == stream:
            each.record_stream(_current_stream(device, stream))
        else:
            held.append(each)
    return held


@cache
def _current_stream(device: int, _handle: int) -> Any:
    return sys.modules["torch"].cuda.current_stream(device)
