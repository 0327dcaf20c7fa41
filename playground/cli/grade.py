"""`playground grade`: a class's notebooks in, a CSV out."""

from __future__ import annotations

import argparse
import asyncio
import csv
import io
import math
import os
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from playground import exercises
from playground.diagnostics import KernelError, count_of
from playground.exercises.grading import exercises_in
from playground.runtime.measuring import records

if TYPE_CHECKING:
    from .submissions import Grade, Rules

# Raise the number when a column is renamed or changes its meaning.
FORMAT = "playground-grades-1"

# A spreadsheet reads a cell that starts with one of these as a formula, even between quotes.
_FORMULA_STARTS = tuple("=+-@'\uff1d\uff0b\uff0d\uff20")


class _RefusalError(Exception):
    """Says why nothing can be graded."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="holds the notebooks, at any depth")
    add("-o", "--output", type=Path, default=Path("grades.csv"), metavar="CSV", help="default: grades.csv")
    add("--lesson", type=int, action="append", default=[], metavar="N", help="grade this lesson's exercises")
    add("--exercises", type=Path, metavar="FILE", help="grade the exercises that this Python file defines")
    add(
        "--timeout",
        type=_seconds,
        default=300,
        metavar="SECONDS",
        help="for a notebook's cells; default: 300",
    )
    add(
        "--cell-timeout",
        type=_seconds,
        default=60,
        metavar="SECONDS",
        help="for a cell or a check; default: 60",
    )
    add("-j", "--jobs", type=_jobs, default=1, metavar="N", help="how many notebooks run at once; default: 1")


def _seconds(word: str) -> float:
    try:
        if 0 < float(word) < math.inf:
            return float(word)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a number above 0, but is given {word!r}")


def _jobs(word: str) -> int:
    return math.ceil(_seconds(word))


def run(options: argparse.Namespace) -> int:
    # Jupyter's client loads only for this command.
    from .submissions import Rules

    try:
        file = options.exercises and options.exercises.expanduser().resolve()
        notebooks = _notebooks(options.folder.expanduser())
        chosen = _chosen(options.lesson, file)
        output = options.output.expanduser()
        if output.is_dir() or not os.access(output if output.exists() else output.parent, os.W_OK):
            raise _RefusalError(f"{output} cannot be written. Name another file with --output.")
        rules = Rules(chosen or exercises.names(), file, options.timeout, options.cell_timeout)
        asyncio.run(_grade_all(notebooks, rules, chosen, output, options.jobs))
    except (_RefusalError, KernelError) as refusal:
        print(refusal, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The CSV has the notebooks listed above, if any.", file=sys.stderr)
        return 130
    print(f"Wrote {count_of(len(notebooks), 'row')} to {output}.")
    return 0


def _notebooks(folder: Path) -> dict[str, Path]:
    """By their path inside the folder. Jupyter's checkpoints and other hidden files are passed over."""
    if not folder.is_dir():
        raise _RefusalError(f"{folder} is not a folder. Name the one that holds the notebooks.")
    inside = (
        path.relative_to(folder) for path in sorted(folder.rglob("*")) if path.suffix.lower() == ".ipynb"
    )
    visible = (path for path in inside if not any(part.startswith(".") for part in path.parts))
    # A name that is not Unicode could be neither printed nor written.
    found = {
        os.fsencode(path.as_posix()).decode(errors="backslashreplace"): folder / path
        for path in visible
        if not (folder / path).is_dir()
    }
    if not found:
        raise _RefusalError(f"{folder} has no .ipynb file. If they came in an archive, unpack it first.")
    return found


def _chosen(lessons: list[int], file: Path | None) -> list[str]:
    """Empty if the choice is left to what the notebooks answer."""
    names = []
    for lesson in lessons:
        if not exercises.names(lesson):
            last = exercises.get(exercises.names()[-1]).lesson
            raise _RefusalError(f"There is no lesson {lesson}. They go from 1 to {last}.")
        names += exercises.names(lesson)
    return list(dict.fromkeys(names + (_own_exercises(file) if file else [])))


def _own_exercises(file: Path) -> list[str]:
    """Each is tried here, so that a mistake in one is not marked against the whole class."""
    if not file.is_file():
        raise _RefusalError(f"{file} is not a file.")
    sys.path.insert(0, str(file.parent))
    try:
        own = exercises_in(str(file))
        for exercise in own.values():
            exercise._cases()
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", at line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise _RefusalError(f"{file} fails{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(file.parent))
    if not own:
        raise _RefusalError(f"{file} defines no Exercise. Assign each to a name, or put them in a list.")
    return list(own)


async def _grade_all(
    notebooks: Mapping[str, Path], rules: Rules, chosen: list[str], output: Path, jobs: int
) -> None:
    from .submissions import grade_notebook

    grades: dict[str, Grade] = {}
    waiting = iter(notebooks)

    async def work() -> None:
        for name in waiting:
            grade = grades[name] = await grade_notebook(notebooks[name], rules)
            columns = chosen or [n for n in rules.names if any(n in each.results for each in grades.values())]
            # After every notebook, so that an interrupt loses none.
            records.write(output, _table({n: grades[n] for n in notebooks if n in grades}, columns))
            shown = name if name.isprintable() else ascii(name)
            notes = "".join(f"; {note}" for note in grade.notes)
            print(f"{shown}: {grade.passed} passed{notes}", flush=True)

    await asyncio.gather(*(work() for _ in range(min(jobs, len(notebooks)))))


def _table(grades: Mapping[str, Grade], columns: list[str]) -> str:
    # The byte order mark tells Excel that this is UTF-8.
    text = io.StringIO("\ufeff")
    text.seek(1)
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["notebook", "passed", "out of", *columns, "notes", "format"])
    for name, grade in grades.items():
        results = (grade.results.get(column, "missing") for column in columns)
        writer.writerow(
            [_as_text(name), grade.passed, len(columns), *results, "; ".join(grade.notes), FORMAT]
        )
    return text.getvalue()


def _as_text(name: str) -> str:
    """A name keeps its .ipynb, so it never passes for a number or a date. `./` leaves it the same path."""
    return f"./{name}" if name.lstrip().startswith(_FORMULA_STARTS) or name[0].isspace() else name
