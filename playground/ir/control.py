"""Builds the plain branches and loops that a pass needs, which carry no variables."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import ops
from .builder import IRBuilder
from .types import Type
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
    b: IRBuilder, name: str, stop: Value, stoppable: bool = True, rolled: bool = False
) -> Iterator[Value]:
    index = Value(Type(stop.dtype), name)
    with b.inside([]) as body:
        yield index
    start, step = b.cast(0, stop.dtype), b.cast(1, stop.dtype)
    b.emit(ops.For, ops.JumpTarget(), index, start, stop, step, body, stoppable, rolled=rolled)
