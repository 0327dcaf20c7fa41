"""`playground lab`: the user's own copy of the lessons, open in JupyterLab."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from playground.diagnostics import count_of
from playground.lessons import course_folder

DEFAULT_FOLDER = "playground-lessons"
COPY_ONLY = "--copy-only"

# JupyterLab's options that take no value, so that a word after one of them is the folder.
_SWITCHES = {"--allow-root", "--debug", "--no-browser", "-y"}


def run(folder: Path, options: Sequence[str] | None) -> int:
    """Copies the lessons, and starts JupyterLab unless `options` is None."""
    try:
        copied, kept = copy_course(folder)
    except OSError as error:
        print(
            f"The lessons cannot be copied to {folder}: {error.strerror}.\n"
            "Name a folder that you can write to: playground lab DIR",
            file=sys.stderr,
        )
        return 1
    print(f"Copied {count_of(len(copied), 'file')} to {folder}.", flush=True)
    for path in kept:
        print(f"Kept your {path}, which differs from the original. Delete it to get a new copy.", flush=True)
    if options is None:
        return 0

    try:
        from jupyterlab.labapp import LabApp
    except ImportError as error:
        print(f"JupyterLab does not load ({error}). Run `pip install --upgrade jupyterlab`.", file=sys.stderr)
        return 1
    LabApp.launch_instance(argv=jupyterlab_arguments(folder, options))  # type: ignore[no-untyped-call]
    return 0


def split_arguments(words: Sequence[str]) -> tuple[Path, list[str]]:
    """The folder and JupyterLab's options. In `--port 9999`, 9999 is not a folder."""
    options = list(words)
    for position, word in enumerate(words):
        before = words[position - 1] if position else None
        if not word.startswith("-") and (before is None or _takes_no_value(before)):
            return Path(options.pop(position)).expanduser().absolute(), options
    return Path(DEFAULT_FOLDER).absolute(), options


def _takes_no_value(word: str) -> bool:
    return not word.startswith("-") or "=" in word or word in _SWITCHES


def visible_files(folder: Path) -> list[Path]:
    """At any depth, without hidden files, Jupyter's checkpoints or Python's caches."""
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return [
        path
        for path in files
        if not any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts)
    ]


def course_files() -> list[Path]:
    """The files to copy, relative to `course_folder()`, in reading order."""
    visible = (path.relative_to(course_folder()) for path in visible_files(course_folder()))
    return sorted(visible, key=lambda path: (len(path.parts), path))


def copy_course(folder: Path) -> tuple[list[Path], list[Path]]:
    """Add the files that `folder` lacks. Returns those copied, and those kept although they differ."""
    copied, kept = [], []
    folder.mkdir(parents=True, exist_ok=True)
    for name in course_files():
        original, target = (course_folder() / name).read_bytes(), folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if _create(target, original):
            copied.append(name)
        elif not target.is_file() or target.read_bytes() != original:
            kept.append(name)
    return copied, kept


def _create(target: Path, content: bytes) -> bool:
    try:
        file = target.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:
        target.unlink()  # Otherwise the next run would keep the partial file as the user's own.
        raise
    return True


def jupyterlab_arguments(folder: Path, options: Sequence[str]) -> list[str]:
    """Our settings, except those that `options` also give, since JupyterLab refuses a repeated one."""
    settings = {("root_dir", "notebook-dir"): f"--ServerApp.root_dir={folder}"}
    if first := next((path for path in course_files() if path.suffix == ".ipynb"), None):
        settings["default_url", "notebook-dir"] = f"--LabApp.default_url=/lab/tree/{quote(first.as_posix())}"
    if sys.platform != "win32" and os.geteuid() == 0:  # As in most containers.
        settings["allow_root", "allow-root"] = "--allow-root"
    given = " ".join(option.partition("=")[0] for option in options if option.startswith("-"))
    return [*(ours for names, ours in settings.items() if not any(name in given for name in names)), *options]
