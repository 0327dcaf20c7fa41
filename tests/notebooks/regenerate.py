"""Runs the lessons and their solutions, and saves their outputs.

    python tests/notebooks/regenerate.py                           all of them
    python tests/notebooks/regenerate.py 04 softmax solutions/04   some, by a part of their name, or by path

They run on the simulator, so that the saved outputs are the same whoever regenerates them. A lesson's
exercises are copied afresh from `playground.exercises`, to just above its last cell.
"""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell

from playground import exercises

COURSE = Path(__file__).resolve().parents[2] / "notebooks"
LESSONS = sorted(COURSE.glob("*.ipynb"))
SOLUTIONS = sorted(COURSE.glob("solutions/*.ipynb"))
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


def named(name):
    """The notebook at that path, or those of the folder whose names hold its last part."""
    if Path(name).is_file():
        return [Path(name).resolve()]
    folder, part = (name, "") if (COURSE / name).is_dir() else (Path(name).parent, Path(name).name)
    found = [path for path in sorted((COURSE / folder).glob("*.ipynb")) if part in path.name]
    return found or sys.exit(f"No notebook in {COURSE / folder} has {part!r} in its name.")


def exercise_cells(lesson):
    """The task and the starter of each of a lesson's exercises, as the catalogue has them."""
    for name in exercises.names(lesson=int(lesson.name[:2])):
        exercise, metadata = exercises.get(name), {"tags": ["exercise"]}
        yield new_markdown_cell(f"### `{name}`\n\n{exercise.task}", id=f"{name}-task", metadata=metadata)
        yield new_code_cell(exercise.starter, id=name, metadata=metadata)


def execute(notebook, folder):
    # With no folders to search, "python3" is this interpreter and not a kernel that the user installed.
    manager = KernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(notebook, km=manager, store_widget_state=False, record_timing=False, timeout=120)
    with tempfile.TemporaryDirectory() as profile:
        environment = os.environ | {"PLAYGROUND_BACKEND": "sim", "IPYTHONDIR": profile}
        client.execute(cwd=folder, env=environment, cleanup_kc=True)


def regenerate(path):
    notebook = nbformat.read(path, as_version=4)
    if path in LESSONS:
        *own, farewell = (cell for cell in notebook.cells if "exercise" not in cell.metadata.get("tags", []))
        notebook.cells = [*own, *exercise_cells(path), farewell]
    execute(notebook, path.parent)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # JupyterLab would prefer the dead widget to its still picture, and show an error.
            output.get("data", {}).pop(WIDGET_VIEW, None)
    notebook.metadata = nbformat.from_dict(METADATA)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in [path for name in sys.argv[1:] for path in named(name)] or LESSONS + SOLUTIONS:
        regenerate(path)
        print(f"{os.path.relpath(path)}: {path.stat().st_size // 1000} kB", flush=True)
