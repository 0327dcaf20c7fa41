"""Marks the integer arithmetic that can be printed with C++'s own operators.

Our integers wrap, and a division by zero gives zero. C++ leaves both undefined, so we print them in ways that
cost NVRTC its best optimisations: it cannot turn `a[i + 1]` into an offset from `a[i]` if `i + 1` may wrap.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.values import Value

from ..emitter import Emitter
from .expanding import expand


def mark_arithmetic_in_range(program: Program, in_range: frozenset[Value]) -> Program:
    def mark(b: Emitter, op: ops.Elementwise) -> None:
        b.keep(replace(op, is_in_range=True) if op.result in in_range else op)

    return expand(program, ops.Elementwise, mark) if in_range else program
