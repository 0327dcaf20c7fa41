"""Runs the Python twins that stand in for the user's C++."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from playground.diagnostics import KernelFault, Label, LaunchError, Span
from playground.ir import numerics, ops
from playground.ir.cpp import Twin
from playground.ir.program import Program
from playground.ir.types import Array, from_numpy

from .lanes import expand
from .machine import Machine, handles


def required(twin: Twin, span: Span) -> Callable[..., Any]:
    if twin.function is None:
        raise LaunchError(
            f"{twin.name} is C++, which the simulator cannot run",
            span,
            hint=f"Use a GPU, or write it in Python too, and decorate that with @{twin.name}.twin.\n"
            "Nothing was launched.",
        )
    return twin.function


def require_twins(program: Program) -> None:
    if program.opaque:
        raise LaunchError(f"{program.name} is C++, whose threads the simulator cannot follow", program.span)
    for op in program.all_ops:
        if isinstance(op, ops.CallCpp):
            required(op.callee.twin, op.span)


def failure(twin: Twin, span: Span, error: Exception, note: str = "") -> KernelFault:
    return KernelFault(f"the twin of {twin.name} raised {type(error).__name__}: {error}", Label(span, note))


@handles(ops.CallCpp)
def _call(m: Machine, op: ops.CallCpp) -> None:
    own = op.result.shape if op.result else ()
    shape = m.chunk.shape + own
    active = np.broadcast_to(expand(m.active, len(own)), shape)
    columns = [np.broadcast_to(expand(m[value], len(own)), shape)[active] for value in op.operands]
    with np.errstate(all="ignore"):
        answers = _answers(op, columns, int(np.count_nonzero(active)))
    if op.result:
        result = np.zeros(shape, op.result.dtype.numpy)
        result[active] = numerics.convert(answers, op.result.dtype)
        m[op.result] = result


def _answers(op: ops.CallCpp, columns: list[Array], count: int) -> Array:
    """A twin that can take whole arrays is far quicker. One that cannot is given a number at a time."""
    twin = op.callee.twin
    function = partial(required(twin, op.span), **op.callee.constants)
    if count > 1 and op.result:
        with suppress(Exception):
            answers = np.asarray(function(*(column.copy() for column in columns)))
            if answers.shape == (count,) and from_numpy(answers.dtype):
                return answers
    numbers = []
    for position in range(count):
        given = [column[position] for column in columns]
        try:
            numbers.append(function(*given))
        except Exception as error:
            raise failure(twin, op.span, error, f"given ({', '.join(map(str, given))})") from None
        if op.result and (np.ndim(numbers[-1]) or not from_numpy(np.asarray(numbers[-1]).dtype)):
            raise KernelFault(
                f"the twin of {twin.name} must return a number, but gave {numbers[-1]!r}", op.span
            )
    return np.array(numbers)
