"""Keeps each search of `autotune` in the cache folder. As with binaries, a failure there only costs time."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from playground.cuda import nvrtc
from playground.diagnostics import KernelError, MeasurementError
from playground.ir.printer import print_program
from playground.runtime import cache
from playground.timing import records

from .calls import BoundCall
from .knobs import kernel_of, with_settings
from .settings import plain_settings
from .tuning import Tuning

_MOST_REMEMBERED = 256


def file_for(given: BoundCall, space: Sequence[Mapping[str, Any]], check: object) -> Path | None:
    """Its name covers the format, the GPU, the compiler, the kernel, the arguments' layout and the search."""
    for settings in space:
        try:
            call = with_settings(given, settings)
            plan, gpu = kernel_of(call)._plan((), call.kwargs)
            folder = cache.folder()
        except (KernelError, RuntimeError):
            continue
        identity = (
            records.VERSION,
            (gpu.name, nvrtc.version(), plan.build.cuda.text) if gpu else print_program(plan.build.lowered),
            kernel_of(given)._launchable().module.source.lines,
            (plan.build.options, plan.geometry, plan.arguments.numbers),
            [(array.shape, array.strides) for array in plan.arrays.values()],
            [list(map(plain_settings, space)), check],
        )
        return folder / "tunings" / f"{hashlib.sha256(repr(identity).encode()).hexdigest()}.json"
    return None


def recall(file: Path | None, space: Sequence[Mapping[str, Any]]) -> Tuning | None:
    if file is None:
        return None
    try:
        tuning = Tuning.load(file)
    except MeasurementError:
        return None
    searched = [each.settings for each in tuning.candidates]
    return tuning if searched == list(map(plain_settings, space)) else None


def store(file: Path | None, tuning: Tuning) -> None:
    if file is None:
        return
    with contextlib.suppress(OSError, MeasurementError):
        for folder in (file.parent.parent, file.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tuning.save(file)
        kept = sorted(file.parent.glob("[0-9a-f]" * 64 + ".json"), key=lambda each: each.stat().st_mtime)
        for old in kept[:-_MOST_REMEMBERED]:
            old.unlink()
