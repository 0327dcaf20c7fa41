"""A lazy launch may be compiled after it was recorded, and must still see the notebook as it was then."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from playground.frontend.lookup import Dependencies
from playground.frontend.variations import constants_of

from ..builds import Builds


class _AsFirstRead(Dependencies):
    def __init__(self, original: Dependencies) -> None:
        super().__init__()
        self._original = original

    def read(self, outer: Mapping[str, object], name: str) -> Any:
        for where, known, thing, _ in self._original._readings:
            if where is outer and known == name:
                return Dependencies().read({name: thing}, name)
        return self._original.read(outer, name)

    def changed(self) -> bool:
        return False


def as_recorded(builds: Builds) -> Builds:
    """The same builds. Any more that are made agree with them, whatever has been assigned since."""
    kept = copy.copy(builds)
    kept.dependencies = _AsFirstRead(builds.dependencies)
    return kept


def read_now(builds: Builds) -> None:
    """For a launch that cannot be compiled until more of its arguments are known."""
    for name in constants_of(builds.function):
        builds.dependencies.read(builds.function.module.outer, name)
