"""A lazy launch may be compiled after it was recorded, and must still see the notebook as it was then."""

from __future__ import annotations

import copy

from playground.frontend.core.lookup import AsFirstRead
from playground.runtime.builds import Builds


def as_recorded(builds: Builds) -> Builds:
    """The same builds. Any more that are made agree with them, whatever has been assigned since."""
    kept = copy.copy(builds)
    kept.dependencies = AsFirstRead(builds.dependencies)
    return kept


def read_now(builds: Builds) -> None:
    """For a launch that cannot be compiled until more of its arguments are known."""
    for name in builds.function.constants():
        builds.dependencies.read(builds.function.module.outer, name)
