"""Computes a loop's invariant value before the loop."""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.builder import IRBuilder
from playground.ir.dependence import Dependence
from playground.ir.values import Value
from playground.ir.walk import substitute, walk


def hoisted(b: IRBuilder, value: Value, body: ops.Region) -> Value:
    """Emits copies of the ops in a loop's body that the value depends on. They must be pure and invariant."""
    needed, copies = data_slice(Dependence(body), [value]).kept, dict[Value, Value]()
    for op in (op for op in walk(body) if op in needed):
        assert isinstance(op, ops.Pure)
        copy = substitute(op, lambda each: copies.get(each, each))
        copies[op.result] = Value(op.result.type)
        b.region.append(replace(copy, result=copies[op.result]))
    return copies.get(value, value)
