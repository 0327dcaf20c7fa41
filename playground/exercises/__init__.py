"""Exercises that check themselves, in the same way with or without a GPU. The API is `__all__`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playground.diagnostics import did_you_mean

from .catalogue import built_in
from .data import distinct
from .errors import ExerciseError
from .exercise import Exercise
from .report import Mark, Report

__all__ = ["Exercise", "ExerciseError", "Mark", "Report", "check", "distinct", "get", "names"]


def names(lesson: int | None = None) -> list[str]:
    """The built-in exercises of one lesson, or of all, in the order of the course."""
    if found := [name for name, exercise in built_in().items() if lesson in (None, exercise.lesson)]:
        return found
    raise ExerciseError(
        f"there is no lesson {lesson!r}", hint=f"They go from 1 to {get(names()[-1]).lesson}."
    )


def get(name: str) -> Exercise:
    """A built-in exercise. A notebook shows it as its task."""
    if isinstance(name, str) and name in built_in():
        return built_in()[name]
    raise ExerciseError(
        f"there is no built-in exercise named {name!r}",
        hint=did_you_mean(str(name), built_in()) or "exercises.names() lists them.",
    )


def check(answer: Callable[..., Any]) -> Report:
    """Checks a kernel, or a function that launches kernels, against the built-in exercise of its name."""
    name = getattr(answer, "__name__", None)
    if name not in built_in():
        raise ExerciseError(
            f"no built-in exercise is named {name}, and an answer is checked by its name"
            if callable(answer) and name
            else f"check() needs the answer itself, but is given a {type(answer).__name__}",
            hint=f"{did_you_mean(str(name), built_in())} Write check(add_ten), or for an answer of another "
            'name, get("add_ten").check(answer).'.lstrip(),
        )
    return built_in()[name].check(answer)
