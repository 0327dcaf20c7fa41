"""What defines an exercise, and the case that it gives at each of its sizes.

A mistake in a definition raises ExerciseError here, so that it is never blamed on a learner's answer.
"""

from __future__ import annotations

import inspect
import keyword
import math
import numbers
import reprlib
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np

from playground.diagnostics import did_you_mean, listing
from playground.diagnostics.languages import LANGUAGES
from playground.experiments.calls import parameters_of, required_names
from playground.ir.targets import BLOCK_THREADS
from playground.ir.types import DTYPES, Array, Shape, ceil_div, from_numpy
from playground.runtime.arrays import is_array

from .cases import COSTS, Case
from .data import repeatable, whole_numbers
from .errors import ExerciseError
from .rounding import Reference, rounding_allowed
from .values import garbage_like, is_float

# An int or a tuple of ints, or a function of the size that gives one.
Extents = int | Sequence[int] | Callable[..., int | Sequence[int]]


@dataclass(frozen=True, eq=False, repr=False)
class ExerciseDefinition:
    """The fields of an `Exercise`, which describes them."""

    name: str
    task: str
    _: KW_ONLY
    arguments: Callable[..., Mapping[str, Any]]
    expected: Callable[..., Any]
    sizes: Sequence[int | Sequence[int]] | None = None
    block: Extents | None = None
    tile: Extents | None = None
    grid: Extents | None = None
    budget: Callable[..., Mapping[str, float]] | None = None
    tolerance: float | None = None
    allow_unsafe: bool = True
    language: Literal["python", "rust", "cpp"] | None = None
    hints: Sequence[str] = ()
    starter: str = ""
    lesson: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.isidentifier()) or keyword.iskeyword(self.name):
            raise ExerciseError(
                f"{self.name!r} cannot name an exercise", hint="Use the answer's Python name."
            )
        for part in ("sizes", "hints"):
            given = getattr(self, part)
            if given is not None:
                is_several = isinstance(given, Iterable) and not isinstance(given, str)
                object.__setattr__(self, part, tuple(given) if is_several else (given,))
        needs = {
            "task": ("text", isinstance(self.task, str)),
            "arguments": ("a function, such as a lambda", callable(self.arguments)),
            "expected": ("a function, such as a lambda", callable(self.expected)),
            "sizes": ("at least one size", self.sizes != ()),
            "budget": ("a function, such as a lambda", self.budget is None or callable(self.budget)),
            "tolerance": ("0 or more", self.tolerance is None or is_amount(self.tolerance)),
            "allow_unsafe": ("True or False", self.allow_unsafe in (True, False)),
            "language": ('"python", "rust" or "cpp"', self.language in (None, *LANGUAGES)),
            "hints": ("text", self.hints is not None and all(isinstance(hint, str) for hint in self.hints)),
            "starter": ("text", isinstance(self.starter, str)),
        }
        for part, (need, is_met) in needs.items():
            if not is_met:
                found = reprlib.repr(getattr(self, part))
                raise ExerciseError(f"{part} of {self.name} must be {need}, but is {found}")
        if self.block is not None and self.tile is not None:
            raise ExerciseError(
                f"{self.name} has both a block and a tile", hint="Give block for %%simt, or tile for %%tile."
            )
        object.__setattr__(self, "hints", tuple(map(inspect.cleandoc, self.hints)))
        object.__setattr__(self, "task", inspect.cleandoc(self.task))
        object.__setattr__(self, "starter", textwrap.dedent(self.starter).strip())


def cases_of(exercise: ExerciseDefinition) -> list[Case]:
    """With fresh arrays, which an answer may change."""
    axes = required_names(parameters_of(exercise.arguments) or [])
    sizes = _ragged_sizes(exercise, len(axes)) if exercise.sizes is None else exercise.sizes
    with repeatable(), np.errstate(all="ignore"):
        return [_case(exercise, axes, _extents(exercise, "sizes", size, least=0)) for size in sizes]


def _ragged_sizes(exercise: ExerciseDefinition, rank: int) -> list[Shape]:
    """A size below one block, and larger ones that blocks do not divide, both wide and tall."""
    piece = exercise.block or exercise.tile
    if piece is None or callable(piece):
        span = 1024 if rank == 1 else 32
    else:
        span = max(_extents(exercise, "block" if exercise.block else "tile", piece))
    if rank <= 1:
        return [(7,), (2 * span,), (max(1000, 3 * span) + 3,)] if rank else [()]
    rising = tuple((axis % 3 + 1) * span + 3 + 2 * axis for axis in range(rank))
    return [tuple(range(5, 5 + 2 * rank, 2)), rising, rising[::-1]]


def _extents(exercise: ExerciseDefinition, part: str, given: Any, least: int = 1) -> Shape:
    if (extents := whole_numbers(given, least)) is None:
        raise ExerciseError(
            f"{part} of {exercise.name} needs whole numbers from {least} up, but has {given!r}"
        )
    return extents


def _case(exercise: ExerciseDefinition, axes: list[str], size: Shape) -> Case:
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


def _arguments(exercise: ExerciseDefinition, made: Any) -> dict[str, Any]:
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


def _launch_shape(exercise: ExerciseDefinition, part: str, given: Any) -> Shape | None:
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
    """The grid whose blocks cover that shape. The shape's last axis is x."""
    extents = shape[::-1] if len(shape) == len(block) else (int(np.prod(shape)), *[1] * (len(block) - 1))
    return tuple(max(ceil_div(extent, threads), 1) for extent, threads in zip(extents, block, strict=True))


def _reference(exercise: ExerciseDefinition, arguments: Mapping[str, Any]) -> tuple[list[str], Reference]:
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


def _sole_output(exercise: ExerciseDefinition, arguments: Mapping[str, Any], read: list[str]) -> str:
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


def _fitted(exercise: ExerciseDefinition, name: str, result: Any, output: Any) -> Array:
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


def _budget(exercise: ExerciseDefinition, budget: Any) -> Mapping[str, float]:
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
