"""Writes a kernel in another language. Each target turns a `Subject` into an `Output`."""

from __future__ import annotations

import importlib

from playground.diagnostics import CompileError, did_you_mean, listing

from .subject import Output, Subject

# The module whose `write(subject)` serves each target. It loads when it is first needed.
TARGETS = {"rust": ".rust", "python": ".python", "cutile": ".cutile"}


def require_target(to: object) -> str:
    name = str(to).strip().lower()
    if name not in TARGETS:
        raise CompileError(
            f"a kernel cannot be translated to {to!r}",
            hint=did_you_mean(name, TARGETS) or f"Choose to={listing(map(repr, TARGETS), 'or')}.",
        )
    return name


def write(subject: Subject, target: str) -> Output:
    output: Output = importlib.import_module(TARGETS[target], __name__).write(subject)
    return output
