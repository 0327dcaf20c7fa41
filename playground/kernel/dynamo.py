"""Hands a kernel to `torch.compile`. The module that imports PyTorch is loaded no sooner than that."""

from __future__ import annotations

from typing import Any


def traced(kernel: Any) -> Any:
    from .torch_ops import TracedKernel

    return TracedKernel(kernel)
