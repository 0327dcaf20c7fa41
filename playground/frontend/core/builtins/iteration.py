"""What a loop can go through: ranges, arrays and tuples, and the ways to combine them.

`from_zero`, `backwards`, `enumerated` and `zipped` serve every language. Each gives one counted loop again:

    enumerate(range(a, b, 2))    =>    for n in range(length): (n, a + n * 2)
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, TypeVar

from playground.frontend.core import indexing
from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import Complex, CompoundArray
from playground.frontend.core.control import choose
from playground.frontend.core.items import Counted, describe
from playground.ir import arrays, ops
from playground.ir.types import Shape, i32, i64
from playground.ir.values import TRUE, Operand, Value, View

from .arithmetic import operate
from .general import plain
from .table import builtin, constant_integer

MOST_UNROLLED = 4096

_Counted = TypeVar("_Counted", bound=Counted)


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
    if isinstance(sequence, CompoundArray) and sequence.dtype.kind == "complex":
        return _complex_elements(b, sequence)
    if not isinstance(sequence, View) or sequence.rank == 0:
        raise b.error(
            f"a loop cannot go through {describe(sequence)}", "Loop over a range, an array or a tuple."
        )

    def element(index: Value) -> Value | View:
        if sequence.rank > 1:
            return indexing.subview(b, sequence, [index], f"a row of {sequence.name}")
        return arrays.load(b, indexing.element(b, sequence, [index], write=False))

    return Counted(0, b.as_size(sequence.shape[0]), 1, element)


def _complex_elements(b: Builder, array: CompoundArray) -> Counted:
    real, imag = (counted(b, view) for view in array.views)

    def element(index: Value) -> Complex | CompoundArray:
        parts = real.element(index), imag.element(index)
        return replace(array, views=parts) if isinstance(parts[0], View) else Complex(*parts)

    return replace(real, element=element)


def _steps_between(b: Builder, low: Operand, high: Operand, step: Operand) -> Operand:
    """`len(range(low, high, step))` for a positive step."""
    if all(isinstance(bound, int) or (isinstance(bound, Value) and bound.type.weak) for bound in (low, high)):
        # This cannot overflow, and NVRTC folds it for `range(4 * i, 4 * (i + 1))`.
        distance = operate(b, "max", operate(b, "sub", high, low), 0)
    else:
        # Nothing goes below zero, so the bounds may be unsigned.
        distance = operate(b, "sub", operate(b, "max", high, low), low)
    if constant_integer(step) == 1:
        return distance
    # The first element, if there is one, and another for each whole step after it.
    first = operate(b, "min", distance, 1)
    return operate(b, "add", operate(b, "trunc_div", operate(b, "sub", distance, first), step), first)


def from_zero(b: Builder, source: _Counted) -> _Counted:
    """The same elements, counted 0, 1, 2 and so on."""
    start, stop, step = source.start, source.stop, source.step
    if constant_integer(start) == 0 and constant_integer(step) == 1:
        return source
    length = choose(
        b,
        TRUE if source.only_counts_up else b.apply("gt", step, 0),
        lambda: _steps_between(b, start, stop, step),
        lambda: _steps_between(b, stop, start, operate(b, "neg", step)),
    )

    def element(number: Value) -> Any:
        offset = number if constant_integer(step) == 1 else operate(b, "mul", number, step)
        return source.element(b.value(operate(b, "add", start, offset)))

    return replace(source, start=0, stop=length, step=1, element=element, written=())


# These three take sequences that are counted from zero.


def backwards(b: Builder, source: _Counted) -> _Counted:
    last = operate(b, "sub", source.stop, 1)
    if source.only_counts_up:
        return replace(source, element=lambda number: source.element(b.apply("sub", last, number)))
    return replace(source, start=last, stop=-1, step=-1, written=())


def enumerated(source: _Counted, ordinal: Callable[[Value], Operand]) -> _Counted:
    return replace(source, element=lambda number: (ordinal(number), source.element(number)), written=())


def zipped(b: Builder, sources: Sequence[Counted]) -> Counted:
    return Counted(
        0,
        reduce(partial(operate, b, "min"), [source.stop for source in sources]),
        1,
        lambda number: tuple(source.element(number) for source in sources),
        around=tuple(surround for source in sources for surround in source.around),
        is_unrolled=any(source.is_unrolled for source in sources),
    )


def numbered(b: Builder, sequence: Any) -> Counted:
    """A Python range or array, counted from zero. Narrow or unsigned bounds take the counter's type."""
    source = counted(b, sequence)
    if any(b.value(bound).dtype not in (i32, i64) for bound in source.written):
        dtype = b.semantics.counter_type(b, source.written).dtype
        start, stop, step = (b.cast(bound, dtype) for bound in (source.start, source.stop, source.step))
        source = Counted(start, stop, step)
    return from_zero(b, source)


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
    return backwards(b, _in_any_order(b, numbered(b, sequence)))


@builtin("enumerate")
def _enumerate(b: Builder, sequence: Any, start: int = 0) -> Any:
    if isinstance(sequence, tuple):
        return tuple(enumerate(sequence, start))
    return enumerated(numbered(b, sequence), lambda number: operate(b, "add", number, start))


@builtin("zip")
def _zip(b: Builder, *sequences: Any) -> Any:
    if all(isinstance(sequence, tuple) for sequence in sequences):
        return tuple(zip(*sequences, strict=False))
    return zipped(b, [numbered(b, sequence) for sequence in sequences])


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
