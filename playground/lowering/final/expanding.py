"""How each of the last passes replaces ops."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from playground.ir import ops
from playground.ir.program import Program
from playground.ir.rewriting import rewrite

from ..emitter import Emitter


def expand(program: Program, kinds: Any, rule: Callable[[Emitter, Any], None]) -> Program:
    """A copy in which each op of these kinds is replaced by what `rule` emits. Inner ops come first."""

    def expanded(op: ops.Op) -> ops.Region:
        if not isinstance(op, kinds):
            return [op]
        # Each op has a builder of its own, since what is added here must not count towards a kernel's size.
        emitter = Emitter(op.span, "thread", program.index_dtype)
        rule(emitter, op)
        return emitter.region

    return replace(program, body=rewrite(program.body, expanded))
