"""Literals, conversions and the one type that the operands of an operation share."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from playground.ir.types import DType, Number, Type, boolean, f64, i32, i64, u64
from playground.ir.values import Value, constant

from .frame import Frame
from .inference import dtype_of, guess_of, guessed, was_guessed
from .types import ArrayOf, RustType, referent, spell, usize
from .values import Array


def literal(frame: Frame, origin: Hashable, number: Number, expected: RustType) -> Value:
    """A number without a suffix. `origin` tells it from the others of its function."""
    if isinstance(number, bool):
        return constant(number, boolean)
    dtype, guess = referent(expected), None
    if not (isinstance(dtype, DType) and (dtype.is_float if isinstance(number, float) else dtype.is_integer)):
        fitting = next((each for each in (i32, i64) if each.holds(number)), u64)
        guess = frame.inference.guess((frame.instance, origin), f64 if isinstance(number, float) else fitting)
        dtype = guess.dtype
    if not dtype.holds(number):
        raise frame.error(f"this number does not fit in {spell(dtype)}", "Use a wider type.")
    return guessed(constant(number, dtype), guess)


def from_host(frame: Frame, origin: Hashable, thing: Any, expected: RustType) -> Any:
    """A const generic, a constant of the notebook, or the result of a Python helper."""
    if isinstance(thing, bool | int | float):
        is_float = isinstance(expected, DType) and expected.is_float and not isinstance(thing, bool)
        return literal(frame, origin, float(thing) if is_float and f64.holds(thing) else thing, expected)
    if isinstance(thing, tuple):
        element = expected.element if isinstance(expected, ArrayOf) else None
        parts = (from_host(frame, (origin, at), part, element) for at, part in enumerate(thing))
        return Array(parts) if isinstance(expected, ArrayOf) else tuple(parts)
    if isinstance(thing, Value) and thing.type.weak:
        return frame.b.cast(thing, thing.dtype)
    return () if thing is None else thing


def settled(frame: Frame, value: Value, dtype: DType) -> Value:
    """Tells an open guess its type. The result has that dtype only if the value can have it."""
    if (guess := guess_of(value)) is not None and guess.suits(dtype):
        guess.settle(dtype)
    return frame.b.coerce(value, dtype_of(value))


def unified(frame: Frame, values: Sequence[Value]) -> list[Value]:
    """Lets values learn their type from each other. The caller checks that they then agree."""
    known = next((dtype_of(value) for value in values if guess_of(value) is None), None)
    if known is not None:
        return [settled(frame, value, known) for value in values]
    for value in values[1:]:
        first, other = guess_of(values[0]), guess_of(value)
        if first and other and (first.suits(other.dtype) or other.suits(first.dtype)):
            first.unite(other)
    return [guessed(frame.b.coerce(value, dtype_of(value)), guess_of(value)) for value in values]


def alike(frame: Frame, values: Sequence[Value], what: str) -> list[Value]:
    """Rust never converts by itself, so values that meet must have one type."""
    values = unified(frame, values)
    first = values[0]
    for other in values:
        if other.dtype is not first.dtype:
            raise frame.error(
                f"{what} needs one type, but is given {name_of(first)} and {name_of(other)}",
                conversion_hint(values),
            )
    return values


def name_of(value: Value) -> str:
    if guess_of(value) is None:
        return spell(value.dtype)
    return "a float" if value.dtype.is_float else "an integer"


def conversion_hint(values: Sequence[Value], wanted: DType | None = None) -> str:
    literals = [value for value in values if guess_of(value) and value.constant is not None]
    if (
        literals
        and literals[0].dtype.is_integer
        and any(d.is_float for d in (wanted, *(v.dtype for v in values)) if d)
    ):
        return f"A float literal has a point: write {literals[0].constant}.0."
    wanted = wanted or max((value.dtype for value in values), key=lambda d: (d.is_float, d.bits))
    if wanted is boolean:
        return "Compare it, as in x != 0."
    return f"Rust does not convert by itself: write `as {'usize' if wanted is usize else wanted}`."


def converted(frame: Frame, value: Value, dtype: DType) -> Value:
    """`value as dtype`, which says nothing of the value's own type."""
    narrow = frame.session.narrow.get(value)
    if narrow is not None and dtype.is_integer and dtype.bits >= narrow.dtype.bits:
        return widened(frame, narrow, dtype)
    if was_guessed(value) and value.dtype is dtype:
        return frame.b.raw("cast", Type(dtype, value.shape), value)
    return frame.b.cast(value, dtype)


def widened(frame: Frame, index: Value, dtype: DType = usize) -> Value:
    """A position or a length, which is never negative, in the type that Rust gives it."""
    wide = frame.b.cast(index, dtype)
    if wide.constant is None and dtype.bits >= index.dtype.bits:
        frame.session.narrow[wide] = index
    return wide


def narrowed(frame: Frame, value: Value) -> Value | None:
    """The same number in the kernel's own index type, where that is sure to hold it.

    So `a[i]` and `i < a.len()` cost what they do in Python, though `usize` has 64 bits.
    """
    index_dtype = frame.b.index_dtype
    if value.constant is not None and value.dtype.is_integer and not value.shape:
        return constant(value.constant, index_dtype) if 0 <= value.constant <= index_dtype.highest else None
    narrow = frame.session.narrow.get(value)
    return narrow if narrow is not None and narrow.dtype is index_dtype else None


def compare(frame: Frame, name: str, left: Value, right: Value) -> Value:
    """Of two values of one type, or of an unsigned index and an extent."""
    if left.constant is None or right.constant is None:
        first, second = narrowed(frame, left), narrowed(frame, right)
        if first is not None and second is not None:
            return frame.b.apply(name, first, second)
    return frame.b.apply(name, left, right)
