"""Writes a kernel in another language. Each target turns an `Original` into an `Output`."""

from __future__ import annotations

import importlib

from playground.diagnostics import CompileError, did_you_mean, listing
from playground.ir.types import CompoundDType
from playground.ir.walk import view_of

from .subject import Original, Output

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


def write(subject: Original, target: str) -> Output:
    _require_plain_data(subject)
    output: Output = importlib.import_module(TARGETS[target], __package__).write(subject)
    return output


def _require_plain_data(subject: Original) -> None:
    """No target has constant arrays or complex parameters."""
    program = subject.program
    for op in program.all_ops:
        view = view_of(op)
        if view is not None and view.space == "constant":
            raise CompileError(
                f"{view.buffers[0].name} is a constant array, which cannot be translated",
                op.span,
                hint="Pass the array as an argument of the kernel.",
            )
    for parameter, facts in zip(subject.header.parameters, subject.signature.arguments, strict=True):
        dtype = getattr(facts, "compound", None) or getattr(facts, "dtype", None)
        if isinstance(dtype, CompoundDType):
            parts = "real and imaginary parts" if dtype.kind == "complex" else "fields"
            raise CompileError(
                f"the argument {parameter.name} is {dtype}, which cannot be translated",
                subject.header.span,
                hint=f"Pass its {parts} as two arguments of {dtype.part}.",
            )
