"""`playground grade`: a class's notebooks in, a CSV out."""

from __future__ import annotations

import argparse
import asyncio
import csv
import io
import math
import os
import re
import sys
import traceback
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from playground import exercises
from playground.diagnostics import KernelError, count_of, listing
from playground.exercises.grading import exercises_in
from playground.timing import records

from .lab import visible_files

if TYPE_CHECKING:
    from .submissions import Grade, GradingRules

# Raise the number when a column is renamed or changes its meaning.
FORMAT = "playground-grades-1"

# A spreadsheet reads a cell that starts with one of these as a formula, even between quotes.
_FORMULA_STARTS = tuple("=+-@'\uff1d\uff0b\uff0d\uff20")
_MOST_OTHERS = 10


class _RefusalError(Exception):
    """Says why nothing can be graded."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", type=_path, nargs="+", metavar="FOLDER", help="a folder of notebooks, or the notebooks")
    add("-o", "--output", type=_path, default="grades.csv", metavar="CSV", help="default: %(default)s")
    add("--lesson", type=_lessons, action="extend", default=[], metavar="N", help="such as 2, or 1-4,7")
    add("--exercises", type=_path, metavar="FILE", help="a Python file that defines exercises of your own")
    add_timeout = partial(add, type=_seconds, metavar="SECONDS")
    add_timeout("--timeout", default=300, help="for a notebook; default: %(default)s")
    add_timeout("--cell-timeout", default=60, help="for a cell; default: %(default)s")
    add("-j", "--jobs", type=_count, default=1, metavar="N", help="notebooks at once; default: %(default)s")


def _path(word: str) -> Path:
    return Path(word).expanduser()


def _seconds(word: str) -> float:
    with suppress(ValueError):
        if 0 < float(word) < math.inf:
            return float(word)
    raise argparse.ArgumentTypeError(f"needs a number above 0, but is given {word!r}")


def _count(word: str) -> int:
    if word.isdecimal() and int(word):
        return int(word)
    raise argparse.ArgumentTypeError(f"needs a whole number above 0, but is given {word!r}")


def _lessons(word: str) -> list[int]:
    lessons: list[int] = []
    for part in word.split(","):
        ends = re.fullmatch(r"\s*(\d{1,3})(?:-(\d{1,3}))?\s*", part)
        if not (ends and (numbers := range(int(ends[1]), int(ends[2] or ends[1]) + 1))):
            raise argparse.ArgumentTypeError(f"needs numbers such as 2 or 1-4,7, but is given {word!r}")
        lessons += numbers
    return lessons


def run(options: argparse.Namespace) -> int:
    # Jupyter's client loads only for this command.
    from .submissions import GradingRules

    output, file = options.output, options.exercises and options.exercises.resolve()
    try:
        notebooks, others = _notebooks(options.paths)
        # Empty if the choice is left to what the notebooks answer.
        names = [name for lesson in options.lesson for name in exercises.names(lesson)]
        chosen = list(dict.fromkeys(names + (_own_exercises(file) if file else [])))
        _require_csv(output)
        rules = GradingRules(chosen or exercises.names(), file, options.timeout, options.cell_timeout)
        asyncio.run(_grade_all(notebooks, rules, chosen, output, options.jobs))
    except (_RefusalError, KernelError) as refusal:
        print(refusal, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted. The CSV has the notebooks listed above, if any.", file=sys.stderr)
        return 130
    if others:
        shown = ", ".join(map(_printable, others[:_MOST_OTHERS])) + (
            ", …" if len(others) > _MOST_OTHERS else ""
        )
        print(f"Skipped {count_of(len(others), 'file')} without .ipynb in the name: {shown}")
    print(f"Wrote {count_of(len(notebooks), 'row')} to {output}.")
    return 0


def _require_csv(output: Path) -> None:
    if output.suffix.lower() != ".csv":
        # This also keeps a slip of the shell's completion from replacing a learner's notebook.
        raise _RefusalError(f"The grades are written as CSV, so --output must end in .csv, unlike {output}.")
    if output.is_dir() or not os.access(output if output.exists() else output.parent, os.W_OK):
        raise _RefusalError(f"{output} cannot be written. Name another file with --output.")


def _notebooks(paths: list[Path]) -> tuple[dict[str, Path], list[str]]:
    """The notebooks, keyed by their path from the common folder, and the names of the other files."""
    files: list[Path] = []
    paths = [path.resolve() for path in paths]
    for path in paths:
        if not path.exists():
            raise _RefusalError(f"{path} does not exist. Name the folder that holds the notebooks.")
        files += visible_files(path) if path.is_dir() else [path]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in paths])
    # A name that is not Unicode could be neither printed nor written.
    named = {
        os.fsencode(path.relative_to(root).as_posix()).decode(errors="backslashreplace"): path
        for path in sorted(files)
    }
    # Browsers save a notebook as .ipynb.json or .ipynb.txt.
    notebooks = {name: path for name, path in named.items() if ".ipynb" in path.name.lower()}
    if not notebooks:
        raise _RefusalError(
            f"There is no .ipynb file in {listing(paths)}. If they came in an archive, unpack it first."
        )
    return notebooks, [name for name in named if name not in notebooks]


def _own_exercises(file: Path) -> list[str]:
    """Each is tried here, so that a mistake in one is not marked against the whole class."""
    if file.suffix != ".py" or not file.is_file():
        raise _RefusalError(f"{file} is not a Python file. A cell that starts with %%writefile saves one.")
    sys.path.insert(0, str(file.parent))
    try:
        own = exercises_in(str(file))
        for exercise in own.values():
            exercise._cases()
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f", at line {frame.lineno}" for frame in frames if frame.filename == str(file)]
        raise _RefusalError(f"{file} fails{''.join(lines[-1:])}: {type(error).__name__}: {error}") from None
    finally:
        sys.path.remove(str(file.parent))
    if not own:
        raise _RefusalError(f"{file} defines no Exercise. Assign each to a name, or put them in a list.")
    return list(own)


async def _grade_all(
    notebooks: Mapping[str, Path], rules: GradingRules, chosen: list[str], output: Path, jobs: int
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
            notes = "".join(f"; {note}" for note in grade.notes)
            print(f"{_printable(name)}: {grade.passed} passed{notes}", flush=True)

    await asyncio.gather(*(work() for _ in range(min(jobs, len(notebooks)))))


def _printable(name: str) -> str:
    return name if name.isprintable() else ascii(name)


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
