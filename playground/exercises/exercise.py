"""An exercise: a task, the launches that try an answer, and what they should give."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .cases import Case
from .definition import ExerciseDefinition, cases_of
from .display import exercise_html
from .errors import ExerciseError
from .marking import mark
from .report import Report


@dataclass(frozen=True, eq=False, repr=False)
class Exercise(ExerciseDefinition):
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
    allow_unsafe: False fails an answer that opts out of the proof or is only checked, even with no race.
    language: "python", "rust" or "cpp", if a kernel in another will not do.
    hints: from the gentlest on.
    starter: the cell that a learner starts from.
    lesson: the number of the lesson that it belongs to.
    """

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
        return {"text/html": exercise_html(self), "text/plain": f"{self.name}: {self.task}"}
