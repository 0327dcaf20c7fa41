"""An exercise at one size: the arguments, the launch, the expected outputs and the budget."""

from __future__ import annotations

import inspect
import numbers
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from playground.diagnostics import LaunchError, did_you_mean, listing
from playground.ir.signature import Header
from playground.ir.types import Array, Shape, ceil_div
from playground.runtime.experiments.calls import Call, parameters_of, required_names
from playground.runtime.kernel import Kernel
from playground.runtime.partition import partition
from playground.widgets.wording import dimensions

from .data import repeatable
from .errors import ExerciseError
from .rounding import Reference, rounding_allowed
from .values import garbage_like, is_float

if TYPE_CHECKING:
    from .exercise import Exercise

# What a budget can limit, in the singular and the plural.
COSTS = {
    "reads": ("global read", "global reads"),
    "writes": ("global write", "global writes"),
    "sectors": ("sector", "sectors"),
    "passes": ("bank pass", "bank passes"),
    "launches": ("launch", "launches"),
}


@dataclass(frozen=True, eq=False)
class Case:
    # Such as "n = 1000".
    label: str
    arguments: dict[str, Any]
    expected: dict[str, Array]
    # The error allowed in each element of each float output.
    allowed: dict[str, Array]
    budget: Mapping[str, float]
    grid: Shape | None
    block: Shape | None
    tile: Shape | None
    language: str | None

    @property
    def track(self) -> str | None:
        """None where the answer chooses its own launch."""
        return "simt" if self.block else "tile" if self.grid else None

    def call(self, answer: Callable[..., Any]) -> Call:
        """The answer's launch on these very arguments: by name if it has their names, and else in order."""
        self._require_kind(answer)
        given = dict(self.arguments)
        parameters = parameters_of(answer)
        names = [parameter.name for parameter in parameters or ()]
        if parameters is not None and not len(required_names(parameters)) <= len(given) <= len(names):
            raise LaunchError(f"the answer takes ({', '.join(names)}), but is given ({', '.join(given)})")
        is_by_name = set(given) <= set(names) and names[: len(given)] != list(given)
        if isinstance(answer, Kernel) and self.grid:
            header = answer._builds().header
            self._require_block(header)
            roles = {each.name: getattr(each.annotation, "role", None) for each in header.parameters}
            for name, own in zip(list(given), list(given) if is_by_name else names, strict=False):
                if self.tile and name in self.expected and roles[own] != "Mut":
                    given[name] = partition(given[name], self.tile)
            answer = answer[self.grid, self.block] if self.block else answer[self.grid]
        return Call(answer, (), given) if is_by_name else Call(answer, tuple(given.values()))

    def _require_block(self, header: Header) -> None:
        if self.block and header.contract and header.contract.block not in (None, (*self.block, 1, 1)[:3]):
            raise LaunchError(
                f"this exercise launches blocks of {dimensions(self.block)} threads",
                header.contract.span,
                hint="Change the contract's block to that, or leave the contract out.",
            )

    def _require_kind(self, answer: Callable[..., Any]) -> None:
        function = answer._launchable() if isinstance(answer, Kernel) else None
        if self.track not in (None, function and function.module.track):
            kind = f"a %%{function.module.track} kernel" if function else "a plain Python function"
            raise LaunchError(
                f"this exercise needs a %%{self.track} kernel, but the answer is {kind}",
                hint=f"Start its cell with %%{self.track}.",
            )
        if self.language and not (function and function.language == self.language):
            raise LaunchError(f"this exercise asks for a kernel in {self.language.capitalize()}")


def cases_of(exercise: Exercise) -> list[Case]:
    """With fresh arrays, which an answer may change."""
    axes = required_names(parameters_of(exercise.arguments) or [])
    sizes = _ragged_sizes(exercise, len(axes)) if exercise.sizes is None else list(exercise.sizes)
    if not sizes:
        raise ExerciseError(f"{exercise.name} has no sizes, so every answer would pass")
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
    try:
        extents = tuple(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    except TypeError:
        extents = (-1,)
    if any(extent < least for extent in extents):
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

    made = at_size("arguments")
    if not isinstance(made, Mapping) or not made:
        raise ExerciseError(f"arguments of {exercise.name} must give a dict", hint="Write dict(out=…, x=…).")
    arguments = {name: _own_copy(each) for name, each in made.items()}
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
    grid, block, tile = (
        None if (given := at_size(part)) is None else _extents(exercise, part, given)
        for part in ("grid", "block", "tile")
    )
    shape = next(iter(expected.values())).shape
    grid = grid or (_covering(shape, block) if block else tile and tuple(map(ceil_div, shape, tile)))
    label = ", ".join(f"{name} = {extent}" for name, extent in zip(axes, size, strict=False))
    budget = _budget(exercise, at_size("budget") or {})
    return Case(
        label or "the one size", arguments, expected, allowed, budget, grid, block, tile, exercise.language
    )


def _own_copy(argument: Any) -> Any:
    """An array from outside the function would carry one check's results into the next."""
    return argument.copy("K") if isinstance(argument, np.ndarray) else argument


def _covering(shape: Shape, block: Shape) -> Shape:
    """The last axis is x."""
    extents = shape[::-1] if len(shape) == len(block) else (int(np.prod(shape)), *[1] * (len(block) - 1))
    return tuple(max(ceil_div(extent, threads), 1) for extent, threads in zip(extents, block, strict=True))


def _reference(exercise: Exercise, arguments: Mapping[str, Any]) -> tuple[list[str], Reference]:
    """The arguments that `expected` reads, and a function from all the arguments to the outputs."""
    parameters = parameters_of(exercise.expected) or []
    read = [each.name for each in parameters if each.name in arguments]
    for name in required_names(parameters):
        if name not in arguments:
            raise ExerciseError(
                f"expected of {exercise.name} takes {name}, which is not an argument",
                hint=f"It may take any of {listing(arguments)}.",
            )

    def reference(given: Mapping[str, Any]) -> dict[str, Array]:
        result = exercise.expected(**{name: _widened(given[name]) for name in read})
        outputs = result if isinstance(result, Mapping) else {next(iter(arguments)): result}
        return {name: _fitted(exercise, name, each, arguments.get(name)) for name, each in outputs.items()}

    return read, reference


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
    if result.dtype == object or result.squeeze().shape != output.squeeze().shape:
        found = "no numbers" if result.dtype == object else f"shape {result.shape}"
        raise ExerciseError(f"expected of {exercise.name} gives {found} for {name}, of shape {output.shape}")
    return np.asarray(result.reshape(output.shape).astype("f8" if is_float(output) else output.dtype))


def _budget(exercise: Exercise, budget: Any) -> Mapping[str, float]:
    if not isinstance(budget, Mapping) or not all(isinstance(most, numbers.Real) for most in budget.values()):
        raise ExerciseError(
            f"budget of {exercise.name} must give a dict of numbers", hint="Write dict(reads=n)."
        )
    for cost in budget.keys() - COSTS.keys():
        raise ExerciseError(
            f"the budget of {exercise.name} limits {cost}, which is not counted",
            hint=did_you_mean(str(cost), COSTS) or f"It can limit {listing(COSTS)}.",
        )
    return budget
