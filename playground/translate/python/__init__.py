"""Rust kernels as Python."""

from __future__ import annotations

from ..decompile.generics import Generics, most_general
from ..decompile.idioms import recognise
from ..decompile.outlining import outline
from ..decompile.recording import Recording
from ..subject import Output, Subject
from .rules import PythonRules
from .statements import PythonUnit
from .threads import ThreadWriter
from .tiles import TileWriter


def write(subject: Subject) -> Output:
    return most_general(subject, _write)


def _write(recording: Recording, generics: Generics) -> Output:
    body = recognise(recording)
    rules = PythonRules(recording, body)
    body = rules.settle(body)
    unit = PythonUnit(recording, generics, body, rules.flattened)
    writer = TileWriter if recording.program.track == "tile" else ThreadWriter
    kernel = writer(unit, outline(recording, body))
    return unit.output(unit.module(kernel.text()), "python", "Python", kernel.passed)
