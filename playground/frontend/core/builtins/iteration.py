"""What a loop can go through: ranges, arrays and tuples, and Python's ways to combine them."""

from __future__ import annotations

from functools import reduce
from typing import Any

from playground.frontend.core import indexing
from playground.frontend.core.builder import Builder
from playground.frontend.core.items import Counted, describe
from playground.ir import arrays, ops
from playground.ir.types import Shape, i64
from playground.ir.values import Operand, Value, View

from .arithmetic import operate
from .general import plain
from .table import builtin, constant_integer

MOST_UNROLLED = 4096


def _whole(b: Builder, bound: Operand) -> Operand:
    """In Python, math.ceil and its kin give integers, so they can bound a range."""
    maker = b.makers.get(bound) if isinstance(bound, Value) else None
    is_rounded = isinstance(maker, ops.Elementwise) and maker.name in ("floor", "ceil", "trunc")
    return b.cast(bound, i64) if is_rounded else bound


@builtin("range", "prange")
def _range(b: Builder, start: Operand, stop: Operand | None = None, step: Operand | None = None) -> Counted:
    written = tuple(_whole(b, bound) for bound in (start, stop, step) if bound is not None)
    start, stop, step = (0, *written, 1) if len(written) == 1 else (*written, 1)[:3]
    for bound in map(b.value, written):
        if bound.dtype.is_float or bound.shape:
            raise b.error(
                f"range() needs integers, but is given {describe(bound)}",
                "Use // for integer division, or convert with int(x).",
            )
    if constant_integer(step) == 0:
        raise b.error("the step of a range cannot be zero")
    return Counted(start, stop, step, written=written)


def counted(b: Builder, sequence: Any) -> Counted:
    """What a loop over a range or an array goes through."""
    if isinstance(sequence, Counted):
        return sequence
    if not isinstance(sequence, View) or sequence.rank == 0:
        raise b.error(
            f"a loop cannot go through {describe(sequence)}", "Loop over a range, an array or a tuple."
        )

    def element(index: Value) -> Value | View:
        if sequence.rank > 1:
            return indexing.subview(b, sequence, [index], f"a row of {sequence.name}")
        return arrays.load(b, indexing.element(b, sequence, [index], write=False))

    return Counted(0, b.as_size(sequence.shape[0]), 1, element)


def from_zero(b: Builder, sequence: Any) -> Counted:
    """The same elements, counted 0, 1, 2 and so on."""
    source = counted(b, sequence)
    if constant_integer(source.start) == 0 and constant_integer(source.step) == 1:
        return source
    length = operate(
        b, "neg", operate(b, "floor_div", operate(b, "sub", source.start, source.stop), source.step)
    )
    return Counted(
        0,
        length,
        1,
        lambda n: source.element(b.value(operate(b, "add", source.start, operate(b, "mul", n, source.step)))),
    )


def _in_any_order(b: Builder, source: Counted) -> Counted:
    if source.around:
        raise b.error(
            "a pipeline's tiles come one at a time, in order",
            "Go through them with a for loop. To go backwards, give tiles() a range that counts down.",
        )
    return source


@builtin("reversed")
def _reversed(b: Builder, sequence: Any) -> Any:
    if isinstance(sequence, tuple):
        return sequence[::-1]
    source = _in_any_order(b, from_zero(b, sequence))
    return Counted(operate(b, "sub", source.stop, 1), -1, -1, source.element)


@builtin("enumerate")
def _enumerate(b: Builder, sequence: Any, start: int = 0) -> Any:
    if isinstance(sequence, tuple):
        return tuple(enumerate(sequence, start))
    source = from_zero(b, sequence)
    return Counted(
        0, source.stop, 1, lambda n: (operate(b, "add", n, start), source.element(n)), source.around
    )


@builtin("zip")
def _zip(b: Builder, *sequences: Any) -> Any:
    if all(isinstance(sequence, tuple) for sequence in sequences):
        return tuple(zip(*sequences, strict=False))
    sources = [from_zero(b, sequence) for sequence in sequences]
    shortest = reduce(lambda least, stop: operate(b, "min", least, stop), [source.stop for source in sources])
    around = tuple(surround for source in sources for surround in source.around)
    return Counted(0, shortest, 1, lambda n: tuple(source.element(n) for source in sources), around)


@builtin(
    "static_iter",
    "literal_unroll",
    "tuple",
    doc="Unrolls a loop over a constant range, so that its variable is a constant.",
)
def _static_iter(b: Builder, sequence: Any) -> tuple[Any, ...]:
    """A tuple, so that a loop over it is unrolled and its variable is a constant."""
    if isinstance(sequence, tuple):
        return sequence
    source = _in_any_order(b, counted(b, sequence))
    bounds: Shape = tuple(
        n for n in map(constant_integer, (source.start, source.stop, source.step)) if n is not None
    )
    if len(bounds) < 3 or range(*bounds)[MOST_UNROLLED:]:
        raise b.error(f"only a constant number of steps, at most {MOST_UNROLLED:,}, can be unrolled")
    elements = (source.element(b.value(n)) for n in range(*bounds))
    return tuple(plain(item) if isinstance(item, Value) else item for item in elements)
