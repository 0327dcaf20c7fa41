"""Numba's random numbers. Each thread has a state of two words, and draws the same stream as it does there.

The generator is xoroshiro128+ of Blackman and Vigna, in its version of 2016.
"""

from __future__ import annotations

import math

from playground.frontend.core import indexing
from playground.frontend.core.builder import Builder
from playground.frontend.core.compounds import CompoundArray
from playground.frontend.core.items import describe
from playground.ir import arrays
from playground.ir.types import DType, f32, f64, u64, xoroshiro_state
from playground.ir.values import Operand, Value, View

from .table import builtin


def _words(b: Builder, states: CompoundArray | View) -> tuple[View, ...]:
    if not (isinstance(states, CompoundArray) and states.dtype is xoroshiro_state):
        raise b.error(
            f"this needs an array of generators' states, but is given {describe(states)}",
            "Make one with pg.create_xoroshiro128p_states(threads, seed), and pass it as an argument.",
        )
    return states.views


def _rotated(b: Builder, word: Value, bits: int) -> Value:
    return b.apply("or", b.apply("shl", word, bits), b.apply("shr", word, 64 - bits))


@builtin("random.xoroshiro128p_next", track="simt")
def _next(b: Builder, states: CompoundArray | View, index: Operand) -> Value:
    places = [indexing.element(b, view, [index], write=True) for view in _words(b, states)]
    first, second = (arrays.load(b, place) for place in places)
    mixed = b.apply("xor", first, second)
    spread = b.apply("xor", mixed, b.apply("shl", mixed, 14))
    arrays.store(b, places[0], b.apply("xor", _rotated(b, first, 55), spread))
    arrays.store(b, places[1], _rotated(b, mixed, 36))
    return b.apply("add", first, second)


def _unit(b: Builder, word: Operand, dtype: DType) -> Value:
    """The top 53 bits, as a fraction."""
    return b.cast(b.apply("mul", b.cast(b.apply("shr", b.cast(word, u64), 11), f64), 2.0**-53), dtype)


def _register(dtype: DType) -> None:
    @builtin(f"random.uint64_to_unit_{dtype.numpy.name}", track="simt")
    def unit(b: Builder, x: Operand) -> Value:
        return _unit(b, x, dtype)

    @builtin(f"random.xoroshiro128p_uniform_{dtype.numpy.name}", track="simt")
    def uniform(b: Builder, states: CompoundArray | View, index: Operand) -> Value:
        return _unit(b, _next(b, states, index), dtype)

    @builtin(f"random.xoroshiro128p_normal_{dtype.numpy.name}", track="simt")
    def normal(b: Builder, states: CompoundArray | View, index: Operand) -> Value:
        """The Box-Muller transform. Numba draws its two uniform numbers as f32, for either dtype."""
        first, second = (_unit(b, _next(b, states, index), f32) for _ in range(2))
        radius = b.apply("sqrt", b.apply("mul", b.cast(b.apply("log", first), dtype), -2.0))
        return b.apply("mul", radius, b.apply("cos", b.apply("mul", b.cast(second, dtype), math.tau)))


for _dtype in (f32, f64):
    _register(_dtype)
