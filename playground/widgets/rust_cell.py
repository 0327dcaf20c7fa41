"""What a Rust cell shows: its kernels in colour, which the editor cannot give, and how to launch them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from playground.frontend.core.functions import AnyFunction
from playground.kernel import Kernel
from playground.widgets.listings import box, highlighted, listings_block, numbered
from playground.widgets.markup import QUIET, folded

from .launch_lines import launch_line


@dataclass(frozen=True)
class RustCell:
    # The kernels that the cell marks; without any, its functions.
    kernels: tuple[Kernel, ...]
    # The magic's line has a launch, whose pictures follow.
    is_launched: bool = False

    def _launches(self) -> list[str]:
        launchable = (kernel for kernel in self.kernels if not kernel._function.returns_value)
        return [] if self.is_launched else list(filter(None, map(launch_line, launchable)))

    def __repr__(self) -> str:
        names = ", ".join(kernel.__name__ for kernel in self.kernels)
        launches = "".join(f"\n    {line}" for line in self._launches())
        return f"Defined {names}, in Rust." + (f" Launch from Python:{launches}" if launches else "")

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        function = self.kernels[0]._function
        assert isinstance(function, AnyFunction)
        crate = "cutile-rs" if function.module.track == "tile" else "cuda-oxide"
        rows = "\n".join(numbered(function.module.source, function.device_lines()))
        parts = [folded(f"Rust ({crate})", box(rows), is_open=not self.is_launched)]
        if launches := self._launches():
            parts.append(f'<div style="{QUIET}">Launch from Python, with your own arguments and sizes:</div>')
            parts.append(box(highlighted("\n".join(launches), "python")))
        return {"text/html": listings_block(parts), "text/plain": repr(self)}
