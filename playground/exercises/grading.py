"""What `playground grade` calls inside a learner's kernel, once the notebook has run. Internal."""

from __future__ import annotations

import runpy
from collections.abc import Mapping
from functools import cache
from typing import Any

from .catalogue import built_in
from .errors import ExerciseError
from .exercise import Exercise


@cache
def exercises_in(file: str) -> dict[str, Exercise]:
    """The exercises that a Python file binds to names, alone or in lists, tuples or dicts."""
    things = runpy.run_path(file).values()
    groups = (
        thing.values() if isinstance(thing, dict) else thing if isinstance(thing, list | tuple) else [thing]
        for thing in things
    )
    found: dict[str, Exercise] = {}
    for each in (each for group in groups for each in group if isinstance(each, Exercise)):
        if found.setdefault(each.name, each) is not each:
            raise ExerciseError(f"two exercises are named {each.name}")
    return found


def answered(namespace: Mapping[str, Any], names: list[str]) -> list[str]:
    return [name for name in names if callable(namespace.get(name))]


def failed_parts(namespace: Mapping[str, Any], name: str, file: str | None) -> list[str]:
    """Empty for an answer that passes. The file's exercises come before the built-in ones."""
    exercise = (built_in() | (exercises_in(file) if file else {}))[name]
    report = exercise.check(namespace[name])
    return [part for part, mark in report._marks.items() if mark.passed is False]
