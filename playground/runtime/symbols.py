"""Keeps a module's own variables equal to the tensors that stand for them in the notebook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from playground.ir.types import Buffer

from .gpu import Gpu
from .plan import Plan


class WithSymbols:
    """Is called like a CuPy kernel. The copies go on the launch's own stream, so a graph holds them too."""

    def __init__(self, gpu: Gpu, kernel: Any, plan: Plan, addresses: Mapping[Buffer, int]) -> None:
        self._gpu, self._kernel = gpu, kernel
        # The target, the source and the bytes of each copy.
        self._before: list[tuple[int, int, int]] = []
        self._after: list[tuple[int, int, int]] = []
        for buffer, name in plan.build.symbols:
            symbol, nbytes = int(kernel.module.get_global_var(name)), plan.arrays[buffer].span_bytes
            self._before.append((symbol, addresses[buffer], nbytes))
            if buffer.variable and buffer.variable.kind == "device":
                self._after.append((addresses[buffer], symbol, nbytes))

    def __call__(
        self, grid: Any, block: Any, parameters: Any, shared_bytes: int, stream: Any, cooperative: bool
    ) -> None:
        self._copy(self._before, stream or self._gpu.stream)
        self._kernel(grid, block, parameters, shared_bytes, stream, cooperative)
        self._copy(self._after, stream or self._gpu.stream)

    def settle(self, stream: Any) -> None:
        """Fills the variables now, and copies no more."""
        self._copy(self._before, stream)
        self._before, self._after = [], []

    def _copy(self, copies: list[tuple[int, int, int]], stream: Any) -> None:
        runtime = self._gpu.runtime
        for target, source, nbytes in copies:
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, stream.ptr)
