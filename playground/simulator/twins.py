"""Runs the Python twins that stand in for the user's C++."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from playground.diagnostics import KernelFault, Label, LaunchError, Span
from playground.ir import numerics, ops
from playground.ir.cpp import Twin
from playground.ir.program import Program
from playground.ir.types import Array, from_numpy
from playground.ir.values import Value, View

from .lanes import both, expand
from .machine import Machine, handles

_FEW_CALLERS = 8


def required(twin: Twin, span: Span, cause: Label | None = None) -> Callable[..., Any]:
    if twin.function is None:
        raise LaunchError(
            f"{twin.name} is C++ that is left to NVRTC, so the simulator cannot run it",
            span,
            cause or twin.cause,
            hint=f"Use a GPU, or write it in Python too, and decorate that with @{twin.name}.twin.\n"
            "Nothing was launched.",
        )
    return twin.function


def require_twins(program: Program) -> None:
    if program.opaque:
        raise LaunchError(
            f"{program.name} is C++ that is left to NVRTC, so the simulator cannot follow its threads",
            program.span,
            program.opaque.cause,
            hint=""
            if program.opaque.cause
            else 'A twin, or compiler="nvrtc", has that effect. Run its cell again.',
        )
    for op in program.all_ops:
        if isinstance(op, ops.CallCpp):
            required(op.callee.twin, op.span)


def failure(twin: Twin, span: Span, error: Exception, note: str = "") -> KernelFault:
    return KernelFault(f"the twin of {twin.name} raised {type(error).__name__}: {error}", Label(span, note))


@handles(ops.CallCpp)
def _call(m: Machine, op: ops.CallCpp) -> None:
    own = op.result.shape if op.result else ()
    shape = m.chunk.shape + own
    callers = reduce(both, [m[view.valid] for view in op.arrays], m.active)
    active = np.broadcast_to(expand(callers, len(own)), shape)

    def column(value: Value) -> Array:
        return np.asarray(np.broadcast_to(expand(m[value], len(own)), shape)[active])

    def rows(view: View) -> list[Array]:
        memory = m.memories[view.buffers[0]]
        data = np.broadcast_to(memory.data, memory.data.shape)  # A view that is read-only.
        starts = column(view.offset) + memory.base.item()
        return [data[start:][:length] for start, length in zip(starts, column(view.shape[0]), strict=True)]

    columns: list[Any] = op.callee.in_order(map(column, op.operands), map(rows, op.arrays))
    with np.errstate(all="ignore"):
        answers = _answers(op, columns, int(np.count_nonzero(active)))
    if op.result:
        result = np.zeros(shape, op.result.dtype.numpy)
        result[active] = numerics.convert(answers, op.result.dtype)
        m[op.result] = result


def _is_elementwise(function: Callable[..., Any], columns: list[Array], answers: Array) -> bool:
    """Spot-checks a call on whole arrays. `x / np.max([x, y])` accepts them, but mixes different threads'
    values."""
    positions = {int(extreme(each)) for each in (*columns, answers) for extreme in (np.argmin, np.argmax)}
    positions.update(range(0, len(answers), 1 + len(answers) // 4))
    alone = [np.asarray(function(*(column[[at]] for column in columns))).item() for at in positions]
    together = answers[list(positions)]
    if answers.dtype.kind in "biu":
        return bool(together.tolist() == alone)
    # NumPy's vectorised functions may round differently.
    return np.allclose(together.astype(float), alone, rtol=1e-6, atol=0, equal_nan=True)


def _answers(op: ops.CallCpp, columns: list[Array], count: int) -> Array:
    """A twin that can take whole arrays is far quicker. One that cannot is given a number at a time."""
    function = partial(required(op.callee.twin, op.span), **op.callee.constants)
    if count <= _FEW_CALLERS:
        # This takes no longer than checking the answers to whole arrays would.
        with suppress(KernelFault):
            return _one_at_a_time(op, function, columns, count)
    if count > 1 and op.result and not op.arrays:
        with suppress(Exception):
            answers = np.asarray(function(*(column.copy() for column in columns)))
            is_numbers = answers.shape == (count,) and from_numpy(answers.dtype)
            if is_numbers and _is_elementwise(function, columns, answers):
                return answers
    return _one_at_a_time(op, function, columns, count)


def _one_at_a_time(op: ops.CallCpp, function: Callable[..., Any], columns: list[Array], count: int) -> Array:
    twin = op.callee.twin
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
