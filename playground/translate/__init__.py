"""Writes a kernel in another language. Each target turns a `Subject` into an `Output`."""

from __future__ import annotations

import importlib

from playground.diagnostics import CompileError, did_you_mean, listing
from playground.ir.types import CompoundDType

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
    span = subject.header.span
    for buffer in subject.program.declared_buffers:
        if buffer.space == "constant":
            raise CompileError(
                f"{buffer.name} is an array of the notebook, which is not translated",
                span,
                hint="Pass it as an argument.",
            )
    for name, facts in subject.facts.items():
        dtype = getattr(facts, "compound", None) or getattr(facts, "dtype", None)
        if isinstance(dtype, CompoundDType):
            raise CompileError(
                f"{name} is {dtype}, which is not translated", span, hint="Pass its parts apart."
            )
    output: Output = importlib.import_module(TARGETS[target], __name__).write(subject)
    return output
