"""Gives a Triton kernel's `exp`, `exp2` and `/` on f32 the quick instructions that Triton itself uses.

The simulator gives them their accurate values, as Triton's interpreter does.
"""

from __future__ import annotations

from dataclasses import replace

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import rewrite
from playground.ir.types import f32

_QUICK = {"exp": "exp_approx", "exp2": "exp2_ftz", "div": "div_approx"}


def approximate_as_triton(program: Program) -> Program:
    def rule(op: ops.Op) -> ops.Region:
        if isinstance(op, ops.Elementwise) and op.may_approximate and op.result.dtype is f32:
            return [replace(op, name=_QUICK.get(op.name, op.name), may_approximate=False)]
        return [op]

    is_needed = any(isinstance(op, ops.Elementwise) and op.may_approximate for op in program.all_ops)
    return replace(program, body=rewrite(program.body, rule)) if is_needed else program
