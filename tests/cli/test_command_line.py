"""The command's words, which scripts rely on."""

import re

import pytest

from playground.cli import main

OPTIONS = {
    "": "--version -h --help",
    "doctor": "-h --help",
    "lab": "--copy-only -h --help",
    "grade": "--cell-timeout --exercises --lesson --timeout -h --help -j --jobs -o --output",
}


@pytest.mark.parametrize("command", OPTIONS)
def test_the_options_are_as_pinned(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    listed = capsys.readouterr().out.partition("options:")[2]
    assert set(re.findall(r"(?<!\S)--?[a-z-]+", listed)) == set(OPTIONS[command].split())


@pytest.mark.parametrize(
    "words",
    [
        "",
        "lap",
        "doctor --fix",
        "lab a b --copy-only",
        "grade a --time 5",
        "grade a -j 0.5",
        "grade a --lesson 3-1",
    ],
)
def test_a_mistyped_command_shows_the_usage_and_does_nothing(words, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    assert "usage: playground" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
