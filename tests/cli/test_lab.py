import os
from pathlib import Path

import pytest
from jupyterlab.labapp import LabApp

from playground.cli import lab, main


@pytest.fixture
def lessons(tmp_path, monkeypatch):
    root = tmp_path / "shipped"
    for name in ("02 next.ipynb", "01 first.ipynb", "01/data.npy", ".ipynb_checkpoints/01.ipynb"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    monkeypatch.setattr(lab, "course_folder", lambda: root)
    return root


@pytest.fixture
def launches(monkeypatch):
    """The command lines that JupyterLab would have been started with."""
    seen = []
    monkeypatch.setattr(LabApp, "launch_instance", lambda *, argv: seen.append(argv))
    return seen


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_they_can_be_copied_without_starting_jupyterlab(lessons, launches, tmp_path):
    assert main(["lab", "--copy-only", str(tmp_path / "course")]) == 0
    assert (len(files_in(tmp_path / "course")), launches) == (3, [])


def test_the_lessons_are_copied_and_the_first_is_opened(lessons, launches, tmp_path):
    folder = tmp_path / "new" / "my course"
    assert main(["lab", str(folder), "--port", "9999"]) == 0
    assert files_in(folder) == {"01 first.ipynb", "02 next.ipynb", "01/data.npy"}
    (argv,) = launches
    assert argv[:2] == [f"--ServerApp.root_dir={folder}", "--LabApp.default_url=/lab/tree/01%20first.ipynb"]
    assert argv[-2:] == ["--port", "9999"]


def test_a_users_file_is_never_replaced(lessons, launches, tmp_path, capsys):
    folder = tmp_path / "mine"
    main(["lab", str(folder)])
    (folder / "01 first.ipynb").write_text("my answers")
    (folder / "02 next.ipynb").unlink()
    capsys.readouterr()
    main(["lab", str(folder)])
    assert (folder / "01 first.ipynb").read_text() == "my answers"
    assert (folder / "02 next.ipynb").read_text() == "02 next.ipynb"
    copied, kept = capsys.readouterr().out.splitlines()
    assert copied == f"Copied 1 file to {folder}."
    assert kept.startswith("Kept your 01 first.ipynb")


def test_nothing_is_written_through_a_link(lessons, tmp_path):
    (tmp_path / "01 first.ipynb").symlink_to(tmp_path / "elsewhere")
    _, kept = lab.copy_course(tmp_path)
    assert kept == [Path("01 first.ipynb")]
    assert not (tmp_path / "elsewhere").exists()


def test_a_folder_that_cannot_be_made_is_explained(lessons, launches, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert main(["lab", str(tmp_path / "file")]) == 1
    assert "Name a folder that you can write to" in capsys.readouterr().err
    assert launches == []


@pytest.mark.parametrize(
    ("words", "folder", "options"),
    [
        ("", lab.DEFAULT_FOLDER, ""),
        ("--port 9999", lab.DEFAULT_FOLDER, "--port 9999"),
        ("here --ip 127.0.0.1", "here", "--ip 127.0.0.1"),
        ("--port 9999 here", "here", "--port 9999"),
        ("--port=9999 here", "here", "--port=9999"),
        ("--no-browser here --debug", "here", "--no-browser --debug"),
    ],
)
def test_the_folder_is_told_from_an_options_value(words, folder, options):
    assert lab.split_arguments(words.split()) == (Path.cwd() / folder, options.split())


@pytest.mark.parametrize(
    ("user", "options", "count"), [(0, [], 1), (0, ["--allow-root"], 1), (1000, [], 0)], ids=str
)
def test_root_is_allowed_once_and_only_for_root(monkeypatch, tmp_path, user, options, count):
    monkeypatch.setattr(os, "geteuid", lambda: user)
    assert lab.jupyterlab_arguments(tmp_path, options).count("--allow-root") == count


def test_the_users_own_setting_replaces_ours(lessons, tmp_path):
    argv = lab.jupyterlab_arguments(tmp_path, ["--LabApp.default_url=/lab"])
    assert [word for word in argv if "default_url" in word] == ["--LabApp.default_url=/lab"]
