"""Works an exercise out at each of its sizes.

A mistake in it is an ExerciseError here. Left for the launch, it would be marked against the answer.
"""

from __future__ import annotations

import inspect
import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from playground.diagnostics import did_you_mean, listing
from playground.ir.targets import BLOCK_THREADS
from playground.ir.types import DTYPES, Array, Shape, ceil_div, from_numpy
from playground.runtime.arrays import is_array
from playground.runtime.experiments.calls import parameters_of, required_names

from .cases import COSTS, Case
from .data import repeatable, whole_numbers
from .errors import ExerciseError
from .rounding import Reference, rounding_allowed
from .values import garbage_like, is_float

if TYPE_CHECKING:
    from .exercise import Exercise


def cases_of(exercise: Exercise) -> list[Case]:
    """With fresh arrays, which an answer may change."""
    axes = required_names(parameters_of(exercise.arguments) or [])
    sizes = _ragged_sizes(exercise, len(axes)) if exercise.sizes is None else exercise.sizes
    with repeatable(), np.errstate(all="ignore"):
        return [_case(exercise, axes, _extents(exercise, "sizes", size, least=0)) for size in sizes]


def _ragged_sizes(exercise: Exercise, rank: int) -> list[Shape]:
    """Less than a block, whole blocks, and ragged ones whose axes differ both ways round."""
    piece = exercise.block or exercise.tile
    if piece is None or callable(piece):
        span = 1024 if rank == 1 else 32
    else:
        span = max(_extents(exercise, "block" if exercise.block else "tile", piece))
    if rank <= 1:
        return [(7,), (2 * span,), (max(1000, 3 * span) + 3,)] if rank else [()]
    rising = tuple((axis % 3 + 1) * span + 3 + 2 * axis for axis in range(rank))
    return [tuple(range(5, 5 + 2 * rank, 2)), rising, rising[::-1]]


def _extents(exercise: Exercise, part: str, given: Any, least: int = 1) -> Shape:
    if (extents := whole_numbers(given, least)) is None:
        raise ExerciseError(
            f"{part} of {exercise.name} needs whole numbers from {least} up, but has {given!r}"
        )
    return extents


def _case(exercise: Exercise, axes: list[str], size: Shape) -> Case:
    def at_size(part: str) -> Any:
        given = getattr(exercise, part)
        if not callable(given):
            return given
        try:
            inspect.signature(given).bind(*size)
        except TypeError:
            raise ExerciseError(
                f"{part} of {exercise.name} cannot be called with the size {size}",
                hint="Give it one parameter for each number in a size.",
            ) from None
        return given(*size)

    arguments = _arguments(exercise, at_size("arguments"))
    read, reference = _reference(exercise, arguments)
    if not (expected := reference(arguments)):
        raise ExerciseError(f"expected of {exercise.name} gives no output, so every answer would pass")
    arguments |= {name: garbage_like(arguments[name]) for name in expected if name not in read}
    if exercise.tolerance is None:
        allowed = rounding_allowed(reference, arguments, expected)
    else:
        allowed = {
            name: exercise.tolerance * np.max(np.abs(each), initial=0, where=np.isfinite(each))
            for name, each in expected.items()
        }
    grid, block, tile = (_launch_shape(exercise, part, at_size(part)) for part in ("grid", "block", "tile"))
    for name, output in expected.items():
        if tile and output.ndim != len(tile):
            raise ExerciseError(
                f"{name} of {exercise.name} has shape {output.shape}, and cannot be cut into tiles of {tile}"
            )
    shape = next(iter(expected.values())).shape
    grid = grid or (_covering(shape, block) if block else tile and tuple(map(ceil_div, shape, tile)))
    label = ", ".join(f"{name} = {extent}" for name, extent in zip(axes, size, strict=False))
    budget = _budget(exercise, at_size("budget") or {})
    return Case(
        label or "the one size", arguments, expected, allowed, budget, grid, block, tile, exercise.language
    )


def _arguments(exercise: Exercise, made: Any) -> dict[str, Any]:
    if not (isinstance(made, Mapping) and made and all(isinstance(name, str) for name in made)):
        raise ExerciseError(f"arguments of {exercise.name} must give a dict", hint="Write dict(out=…, x=…).")
    for name, each in made.items():
        if isinstance(each, np.ndarray) and from_numpy(each.dtype) not in DTYPES:
            raise ExerciseError(
                f"{name} of {exercise.name} has the dtype {each.dtype}, which the checker cannot compare",
                hint="Use an array of bools, integers or real floats.",
            )
        if isinstance(each, list) or (is_array(each) and not isinstance(each, np.ndarray)):
            raise ExerciseError(
                f"{name} of {exercise.name} is a {type(each).__name__}", hint="Make it a NumPy array."
            )
    # An array from outside the function would carry one check's results into the next.
    return {name: each.copy("K") if isinstance(each, np.ndarray) else each for name, each in made.items()}


def _launch_shape(exercise: Exercise, part: str, given: Any) -> Shape | None:
    if given is None:
        return None
    extents = _extents(exercise, part, given)
    if not 1 <= len(extents) <= 3:
        raise ExerciseError(f"{part} of {exercise.name} needs one to three numbers, but has {given!r}")
    if part == "block" and math.prod(extents) > BLOCK_THREADS:
        raise ExerciseError(
            f"block of {exercise.name} is {given!r}, but a GPU allows {BLOCK_THREADS:,} threads"
        )
    return extents


def _covering(shape: Shape, block: Shape) -> Shape:
    """The last axis is x."""
    extents = shape[::-1] if len(shape) == len(block) else (int(np.prod(shape)), *[1] * (len(block) - 1))
    return tuple(max(ceil_div(extent, threads), 1) for extent, threads in zip(extents, block, strict=True))


def _reference(exercise: Exercise, arguments: Mapping[str, Any]) -> tuple[list[str], Reference]:
    """The arguments that `expected` reads, and a function from all the arguments to the outputs."""
    parameters = parameters_of(exercise.expected)
    if parameters is None or any(
        each.kind in (each.POSITIONAL_ONLY, each.VAR_KEYWORD) for each in parameters
    ):
        raise ExerciseError(
            f"expected of {exercise.name} must name the arguments that it reads",
            hint=f"Write it as a lambda, which may take any of {listing(arguments)}.",
        )
    read = [each.name for each in parameters if each.name in arguments]
    for name in required_names(parameters):
        if name not in arguments:
            raise ExerciseError(
                f"expected of {exercise.name} takes {name}, which is not an argument",
                hint=f"It may take any of {listing(arguments)}.",
            )

    def reference(given: Mapping[str, Any]) -> dict[str, Array]:
        result = exercise.expected(**{name: _widened(given[name]) for name in read})
        outputs = result if isinstance(result, Mapping) else {_sole_output(exercise, arguments, read): result}
        return {name: _fitted(exercise, name, each, arguments.get(name)) for name, each in outputs.items()}

    return read, reference


def _sole_output(exercise: Exercise, arguments: Mapping[str, Any], read: list[str]) -> str:
    first = next(iter(arguments))
    unread = [name for name, each in arguments.items() if isinstance(each, np.ndarray) and name not in read]
    if first in read and unread:
        raise ExerciseError(
            f"expected of {exercise.name} does not say whether it gives {first} or {unread[-1]}",
            hint=f"Put the output first among the arguments, or give dict({unread[-1]}=…).",
        )
    return first


def _widened(argument: Any) -> Any:
    """A copy, in float64 if it holds floats, so that the reference's own rounding does not count."""
    if not isinstance(argument, np.ndarray):
        return argument
    return argument.astype("f8" if is_float(argument) else argument.dtype)


def _fitted(exercise: Exercise, name: str, result: Any, output: Any) -> Array:
    if not isinstance(output, np.ndarray):
        raise ExerciseError(
            f"expected of {exercise.name} gives the contents of {name}, which is not a NumPy array argument",
            hint="Put the output first among the arguments, or give a dict that names the outputs.",
        )
    result = np.asarray(result)
    is_real = result.dtype.kind not in "OUSc"
    if not is_real or result.squeeze().shape != output.squeeze().shape:
        found = f"shape {result.shape}" if is_real else "no real numbers"
        raise ExerciseError(f"expected of {exercise.name} gives {found} for {name}, of shape {output.shape}")
    return np.asarray(result.reshape(output.shape).astype("f8" if is_float(output) else output.dtype))


def is_amount(thing: Any) -> bool:
    return isinstance(thing, numbers.Real) and 0 <= float(thing) < math.inf


def _budget(exercise: Exercise, budget: Any) -> Mapping[str, float]:
    if not (isinstance(budget, Mapping) and all(map(is_amount, budget.values()))):
        raise ExerciseError(
            f"budget of {exercise.name} must give a dict of numbers from 0 up", hint="Write dict(reads=n)."
        )
    for cost in budget.keys() - COSTS.keys():
        raise ExerciseError(
            f"the budget of {exercise.name} limits {cost}, which is not counted",
            hint=did_you_mean(str(cost), COSTS) or f"It can limit {listing(COSTS)}.",
        )
    return budget
