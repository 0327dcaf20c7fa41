"""Python kernels as Rust: cutile-rs for tiles, and cuda-oxide for threads."""

from __future__ import annotations

from ..decompile.generics import most_general
from ..subject import Original, Output
from . import thread_module, tile_module


def write(subject: Original) -> Output:
    return most_general(subject, (tile_module if subject.program.track == "tile" else thread_module).write)
