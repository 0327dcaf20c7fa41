"""Turns what one thread does with numbers into what a tile does with each of its elements.

Both sides of a branch are computed, and a mask of the live elements chooses between them:

    if (x > 0) y = x; else y = -x;        y = where(x > 0, x, -x)

A loop repeats while any element is live.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from playground.diagnostics import CompileError, Span
from playground.ir import arrays, ops
from playground.ir.types import Shape, Type
from playground.ir.values import FALSE, TRUE, Value, Variable, constant
from playground.ir.walk import operands, substitute, walk

from . import tile_algebra
from .builder import Builder

# The key of the mask of the elements that run the op at hand.
_LIVE = "live"


class NotElementwiseError(CompileError):
    """The function does something that only a thread can."""


def for_each_element(
    b: Builder, arguments: Sequence[Any], build: Callable[[list[Any]], Sequence[Value]]
) -> list[Value]:
    """`build` makes a thread's ops, for arguments in which each tile is one of its elements."""
    tiles = [each for each in arguments if isinstance(each, Value) and each.shape]
    shape, spread = b.broadcast_together(tiles)
    elements = {tile: Value(Type(tile.dtype), tile.name) for tile in tiles}
    outer = b.stage, b.widen, b.record
    b.stage, b.widen, b.record = "thread", True, None
    try:
        with b.inside([]) as region:
            results = build(
                [elements.get(each, each) if isinstance(each, Value) else each for each in arguments]
            )
    finally:
        b.stage, b.widen, b.record = outer
    predicator = _Predicator(
        b, shape, {elements[tile]: each for tile, each in zip(tiles, spread, strict=True)}
    )
    predicator.region(region)
    return [b.broadcast(predicator.of(result), shape) for result in results]


def _refusal(span: Span) -> NotElementwiseError:
    return NotElementwiseError(
        "only a thread can do this, but a tile kernel calls it",
        span,
        hint="For each element of a tile, a function can compute, branch, loop and read its arguments.",
    )


def _jump(op: ops.Break | ops.Continue) -> tuple[str, ops.JumpTarget]:
    return type(op).__name__, op.target


class _Predicator:
    def __init__(self, b: Builder, shape: Shape, values: dict[Value, Value]) -> None:
        self.b, self.shape, self.values = b, shape, values
        # Each variable's present value, the live mask, and the mask of those who have taken each jump.
        self.state: dict[Hashable, Value] = {_LIVE: TRUE}

    def of(self, value: Value) -> Value:
        return self.values.get(value, value)

    def region(self, region: ops.Region) -> None:
        for op in region:
            with self.b.at(op.span):
                self._op(op)

    def _op(self, op: ops.Op) -> None:
        b, state, live = self.b, self.state, self.state[_LIVE]
        match op:
            case ops.Elementwise(result, name, given):
                shape, inputs = b.broadcast_together(list(map(self.of, given)))
                self.values[result] = b.raw(name, Type(result.dtype, shape), *inputs)
            case ops.Declare(variable) if not variable.shape and not variable.type.points_to:
                state[variable] = constant(0, variable.dtype)
            case ops.Assign(variable, value):
                self._assign(variable, self.of(value))
            case ops.Read(result, variable):
                self.values[result] = state[variable]
            case ops.If():
                self._branch(op)
            case ops.Break() | ops.Continue():
                self._leave(_jump(op), TRUE)
            case ops.Block(target, body):
                self.region(body)
                self._join(("Break", target))
            case ops.Loop() | ops.For():
                self._loop(op)
            case ops.Load() if op.access.view.space in ("global", "constant") and not op.result.shape:
                self._load(op)
            case ops.Check():
                op = substitute(op, self.of)
                b.region.append(replace(op, condition=b.either(b.apply("not", live), op.condition)))
            case _:
                raise _refusal(op.span)

    def _assign(self, variable: Value, value: Value) -> None:
        live, old = self.state[_LIVE], self.state[variable]
        self.state[variable] = value if live.constant else self.b.select(live, value, old, Type(old.dtype))

    def _leave(self, jump: Hashable, where: Value) -> None:
        b, state = self.b, self.state
        state[jump] = b.either(state.get(jump, FALSE), b.both(state[_LIVE], where))
        state[_LIVE] = b.both(state[_LIVE], b.apply("not", where))

    def _join(self, jump: Hashable) -> None:
        self.state[_LIVE] = self.b.either(self.state[_LIVE], self.state.pop(jump, FALSE))

    def _branch(self, op: ops.If) -> None:
        b, before, condition, ends = self.b, self.state[_LIVE], self.of(op.condition), []
        for side, taken in ((op.then, condition), (op.otherwise, b.apply("not", condition))):
            self.state[_LIVE] = b.both(before, taken)
            self.region(side)
            ends.append(self.state[_LIVE])
        has_jumps = any(isinstance(each, ops.JUMPS) for each in walk([op]))
        self.state[_LIVE] = b.either(*ends) if has_jumps else before

    def _load(self, op: ops.Load) -> None:
        b, access = self.b, substitute(op.access, self.of)
        if any(value.shape for value in operands(access.view)):
            raise _refusal(op.span)
        shape, (mask, *indices) = b.broadcast_together(
            [b.both(self.state[_LIVE], access.mask), *access.indices]
        )
        access = replace(access, mask=mask, indices=tuple(b.broadcast(each, shape) for each in indices))
        self.values[op.result] = arrays.load(b, access, self.of(op.padding))

    def _loop(self, op: ops.Loop | ops.For) -> None:
        b, state, inside = self.b, self.state, list(walk(op.body))
        done, again = ("Break", op.target), ("Continue", op.target)
        inner = {each.target for each in inside if isinstance(each, ops.Block | ops.Loop | ops.For)}
        jumps = [_jump(each) for each in inside if isinstance(each, ops.Break | ops.Continue)]
        changing: list[Hashable] = [_LIVE, done, *(j for j in jumps if j[1] not in inner and j != again)]
        changing += [
            each.variable for each in inside if isinstance(each, ops.Assign) and each.variable in state
        ]
        if isinstance(op, ops.For):
            state[op.index] = self.of(op.start)
            changing.append(op.index)
        carried = {
            key: Variable(Type(state.get(key, FALSE).dtype, self.shape), "carried") for key in changing
        }

        def save() -> None:
            for key, variable in carried.items():
                b.emit(ops.Assign, variable, b.broadcast(state.get(key, FALSE), self.shape))

        def restore() -> None:
            state.update({key: b.make(ops.Read, each.type, each) for key, each in carried.items()})

        for variable in carried.values():
            b.emit(ops.Declare, variable)
        save()
        target = ops.JumpTarget()
        with b.inside([]) as body:
            restore()
            if isinstance(op, ops.For):
                index, stop, step = state[op.index], self.of(op.stop), self.of(op.step)
                is_past = b.select(
                    b.apply("gt", step, 0), b.apply("ge", index, stop), b.apply("le", index, stop)
                )
                self._leave(done, is_past)
                self.values[op.index] = index
                state[op.index] = b.apply("add", index, step)
            self.region(op.body)
            self._join(again)
            save()
            live = b.broadcast(state[_LIVE], self.shape)
            is_needed = tile_algebra.reduce(b, live, "or", None, keepdims=False) if self.shape else live
            b.emit(ops.If, is_needed, [], [ops.Break(target, span=op.span)])
        b.emit(ops.Loop, target, body)
        restore()
        self._join(done)
