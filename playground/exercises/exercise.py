"""An exercise: a task, the launches that try an answer, and what they should give."""

from __future__ import annotations

import inspect
import keyword
import reprlib
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from .cases import Case
from .definition import cases_of, is_amount
from .errors import ExerciseError
from .marking import mark
from .report import Report

# An int or a tuple of ints, or a function of the size that gives one.
Extents = int | Sequence[int] | Callable[..., int | Sequence[int]]


@dataclass(frozen=True, eq=False, repr=False)
class Exercise:
    """A task whose answer is a kernel, or a function that launches kernels.

        exercise = Exercise(
            "axpy",
            "Set `out` to `a * x + y`.",
            arguments=lambda n: dict(out=np.empty(n, "f4"), a=3.0, x=distinct(n), y=distinct(n)),
            expected=lambda a, x, y: a * x + y,
            block=128,
        )

    name: what the answer is called.
    task: plain text, with code between backticks.
    arguments: from a size to the answer's arguments, by name and in order.
    expected: from the arguments that it names to the first argument's final contents, or to a dict of
        several arguments'. An output that it does not name starts as garbage.
    sizes: by default a small one, and ragged ones of several blocks.
    block, tile, grid: the launch. Without `grid`, the blocks or tiles cover the first output.
        With none of the three, the answer chooses.
    budget: from a size to a dict of the most "reads", "writes", "sectors", "passes" or "launches".
    tolerance: the error allowed, as a share of the largest expected value. By default only rounding is.
    allow_unsafe: False fails an answer that opts out of the proof, even if it does not race.
    language: "python" or "rust", if a kernel in the other will not do.
    hints: from the gentlest on.
    starter: the cell that a learner starts from.
    lesson: the number of the lesson that it belongs to.
    """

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
    language: Literal["python", "rust"] | None = None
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
            "language": ('"python" or "rust"', self.language in (None, "python", "rust")),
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

    def check(self, answer: Callable[..., Any]) -> Report:
        """Tries the answer on every size, on the simulator. A wrong answer raises nothing."""
        if not callable(answer):
            raise ExerciseError(
                f"check() needs the answer itself, but is given a {type(answer).__name__}",
                hint=f"Write check({self.name}), and do not call it: the checker brings the arguments.",
            )
        return mark(self, answer, self._cases())

    def __repr__(self) -> str:
        return f"Exercise({self.name})"

    def _cases(self) -> list[Case]:
        return cases_of(self)

    def _repr_mimebundle_(self, **_: object) -> dict[str, Any]:
        from .display import exercise_html

        return {"text/html": exercise_html(self), "text/plain": f"{self.name}: {self.task}"}
