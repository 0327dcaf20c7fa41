"""The course's exercises. Their solutions are in notebooks/solutions."""

from __future__ import annotations

from functools import cache

from playground.exercises.exercise import Exercise


@cache
def built_in() -> dict[str, Exercise]:
    """By name, in the order of the course."""
    from . import first_kernels, matrices, memory_traffic, rules, rust, working_together

    modules = (first_kernels, memory_traffic, working_together, matrices, rules, rust)
    found = (exercise for module in modules for exercise in module.EXERCISES)
    return {exercise.name: exercise for exercise in sorted(found, key=lambda each: each.lesson or 0)}
