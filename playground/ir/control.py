"""Builds the plain branches and loops that a pass needs, which carry no variables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import ops
from .builder import IRBuilder
from .types import Type, u32, u64
from .values import Value


@contextmanager
def when(b: IRBuilder, condition: Value) -> Iterator[None]:
    with b.inside([]) as region:
        yield
    if condition.constant:
        b.region.extend(region)
    elif condition.constant is None:
        b.emit(ops.If, condition, region, [])


@contextmanager
def counting(
    b: IRBuilder, name: str, stop: Value, stoppable: bool = True, unroll_count: int | None = None
) -> Iterator[Value]:
    index = Value(Type(stop.dtype), name)
    with b.inside([]) as body:
        yield index
    start, step = b.cast(0, stop.dtype), b.cast(1, stop.dtype)
    b.emit(
        ops.For,
        ops.JumpTarget(),
        index,
        start,
        stop,
        step,
        body,
        stoppable,
        unroll_count=unroll_count,
    )


def trip_count(b: IRBuilder, loop: ops.For) -> Value:
    """How many iterations a loop has, as an unsigned integer. Its step is positive, or else a constant."""
    word, low, high, step = u64 if loop.index.dtype.bits == 64 else u32, loop.start, loop.stop, loop.step
    if low.constant == 0 and step.constant == 1:
        return b.cast(b.apply("max", high, 0), word)
    if (step.constant or 0) < 0:
        low, high, step = high, low, b.apply("neg", b.cast(step, word))
    distance = b.apply("sub", b.cast(high, word), b.cast(low, word))
    count = b.apply("add", b.raw("floor_div", Type(word), b.apply("sub", distance, 1), b.cast(step, word)), 1)
    return b.select(b.apply("lt", low, high), count, 0)
