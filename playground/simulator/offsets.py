"""Reads the offsets of a running access through pointers as a sum of indices times strides. In

    rows = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.load(x + rows[:, None] * stride + columns[None, :])

the terms are `rows` times `stride`, and `columns` times 1. The terms that `rows` is made of are listed too.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from playground.analysis.slices import data_slice
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.types import Array
from playground.ir.values import Value
from playground.ir.walk import operands

from .lanes import expand

_DEEPEST = 32


@dataclass(frozen=True)
class OffsetTerm:
    index: Value
    # The index at each element of the access, in every block of the chunk.
    numbers: Array
    factor: int
    # The arguments that it is multiplied by. The rest of the factor is constant.
    strides: tuple[Value, ...]


@dataclass(frozen=True)
class _Context:
    """What happens to a part of the offsets on its way to the access."""

    placed: Callable[[Array], Array]
    factor: int = 1
    strides: tuple[Value, ...] = ()


class Offsets:
    def __init__(self, program: Program, values: Mapping[Value, Array], offsets: Value) -> None:
        self.program, self.values, self.offsets = program, values, offsets
        self.makers = data_slice(program.dependence, [offsets]).kept

    def terms(self) -> list[OffsetTerm]:
        """Each comes before its own parts."""
        rank = len(self.offsets.shape)
        return list(self._terms(self.offsets, _Context(lambda array: expand(array, rank)), 0))

    def maker(self, value: Value) -> ops.Op | None:
        return next(iter(self.program.dependence.sources.get(value, ())), None)

    def origin(self, value: Value) -> Value:
        """The value before it was converted or given more axes."""
        while True:
            op = self.maker(value)
            is_cast = isinstance(op, ops.Elementwise) and op.name == "cast"
            if not (is_cast or isinstance(op, ops.Broadcast | ops.Reshape)):
                return value
            value = operands(op)[0]

    def _terms(self, value: Value, context: _Context, depth: int) -> Iterator[OffsetTerm]:
        if value not in self.values or value.constant is not None or depth > _DEEPEST:
            return
        numbers = context.placed(self.values[value]).astype(np.int64)
        yield OffsetTerm(value, numbers, context.factor, context.strides)
        for part, inner in self._parts(value, context):
            yield from self._terms(part, inner, depth + 1)

    def _parts(self, value: Value, context: _Context) -> Iterator[tuple[Value, _Context]]:
        rank = len(value.shape)
        within = replace(context, placed=lambda array: context.placed(expand(array, rank)))
        match self.maker(value):
            case ops.Elementwise(_, "add" | "cast", inputs):
                yield from ((each, within) for each in inputs)
            case ops.Elementwise(_, "mul", (a, b)):
                for index, stride in ((a, b), (b, a)):
                    if (scaled := self._times(within, self.origin(stride))) is not None:
                        yield index, scaled
                        break
            case ops.Broadcast(_, source):
                yield source, within
            case ops.Reshape(_, source):

                def reshaped(array: Array) -> Array:
                    full = np.broadcast_to(array, array.shape[:2] + source.shape)
                    return context.placed(full.reshape(array.shape[:2] + value.shape))

                yield source, replace(context, placed=reshaped)
            case ops.Read(_, variable):
                # Pointers that advance in a loop keep the strides that they started with.
                assignments = self.program.dependence.sources[variable]
                starts = [op.value for op in assignments if isinstance(op, ops.Assign)]
                yield from ((start, within) for start in starts[:1])

    def _times(self, context: _Context, stride: Value) -> _Context | None:
        if stride.constant is not None:
            return replace(context, factor=context.factor * int(stride.constant))
        if stride not in self.program.inputs:
            return None
        factor = context.factor * int(self.values[stride].item())
        return replace(context, factor=factor, strides=(*context.strides, stride))
