"""Random numbers that depend only on a seed and an offset, so that no thread or block keeps any state.

The generator is Philox 4x32 of Salmon, Moraes, Dror and Shaw (2011). The seed is its key, and the offset its
counter. Its words become floats by the same formulas as in Triton 3.6, so the two give the same numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from playground.frontend.core.builder import Builder
from playground.frontend.core.items import describe
from playground.ir.types import f32, i32, u32, u64
from playground.ir.values import Operand, Value

from .table import builtin

_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
_MOST_ROUNDS = 64
# The largest f32 that keeps its product with 2**31 below 1.
_UNIT = 2.0**-31 - 2.0**-55
# The logarithm of zero would be infinite.
_LEAST_UNIFORM = 1e-7


def _integer(b: Builder, name: str, given: Operand) -> Value:
    if not (value := b.value(given)).dtype.is_integer:
        raise b.error(
            f"the {name} of a random number is an integer, but this is {describe(given)}",
            "The numbers depend only on a seed and an offset, as in rand(1234, index).",
        )
    return value


def _high_word(b: Builder, number: Value) -> Value:
    return b.cast(b.apply("shr", number, 32) if number.dtype.bits == 64 else 0, u32)


def _xor(b: Builder, x: Value, y: Value) -> Value:
    return x if y.constant == 0 and not y.shape else b.apply("xor", x, y)


def _words(b: Builder, seed: Operand, offset: Operand, rounds: int) -> list[Value]:
    counter = _integer(b, "offset", offset)
    upper, zero = _high_word(b, counter), b.cast(0, u32)
    if counter.type.weak and upper.constant is None:
        # A small negative index must draw the same number, whichever width the launch has given it.
        upper = b.select(b.apply("eq", counter, b.cast(counter, i32)), zero, upper)
    return scrambled(b, seed, [b.cast(counter, u32), upper, zero, zero], rounds)


def scrambled(b: Builder, seed: Operand, words: list[Value], rounds: int) -> list[Value]:
    """The four random words for a counter of four words."""
    if not 1 <= rounds <= _MOST_ROUNDS:
        raise b.error(
            f"n_rounds must be from 1 to {_MOST_ROUNDS}, but is {rounds}", "The usual number is 10."
        )
    key = b.cast(_integer(b, "seed", seed), u64)
    keys = [b.cast(key, u32), _high_word(b, key)]
    shape = b.common_shape([each.shape for each in (key, *words)])
    factors = [b.cast(each, u32) for each in _MULTIPLIERS]
    for _ in range(rounds):
        first, second = zip(words[::2], factors, strict=True)
        words = [
            _xor(b, _xor(b, b.apply("mulhi", *second), words[1]), keys[0]),
            b.apply("mul", *second),
            _xor(b, _xor(b, b.apply("mulhi", *first), words[3]), keys[1]),
            b.apply("mul", *first),
        ]
        keys = [b.apply("add", word, b.cast(step, u32)) for word, step in zip(keys, _KEY_STEPS, strict=True)]
    return [b.broadcast(word, shape) for word in words]


def uniform(b: Builder, word: Value) -> Value:
    """A word with its top bit set is inverted, which leaves 31 random bits."""
    signed = b.cast(word, i32)
    magnitude = b.apply("xor", signed, b.apply("shr", signed, 31))
    return b.apply("mul", b.cast(magnitude, f32), b.cast(_UNIT, f32))


def _uniforms(b: Builder, words: list[Value]) -> list[Value]:
    return [uniform(b, word) for word in words]


def normal_pair(b: Builder, first: Value, second: Value) -> list[Value]:
    """The Box-Muller transform, which makes two normal numbers of two uniform ones."""
    logarithm = b.apply("log", b.apply("max", first, b.cast(_LEAST_UNIFORM, f32)))
    radius = b.apply("sqrt", b.apply("mul", logarithm, b.cast(-2, f32)))
    angle = b.apply("mul", second, b.cast(math.tau, f32))
    return [b.apply("mul", radius, b.apply(name, angle)) for name in ("cos", "sin")]


def _normals(b: Builder, words: list[Value]) -> list[Value]:
    uniforms = _uniforms(b, words)
    return [*normal_pair(b, *uniforms[:2]), *normal_pair(b, *uniforms[2:])]


def _register(name: str, what: str, shaped: Callable[[Builder, list[Value]], list[Value]]) -> None:
    @builtin(
        name, doc=f"{what} for each offset. The same seed and offset give the same number, as in Triton."
    )
    def one(b: Builder, seed: Operand, offset: Operand, n_rounds: int = 10) -> Value:
        return shaped(b, _words(b, seed, offset, n_rounds))[0]

    @builtin(f"{name}4x", doc=f"Four independent results of {name}, for the cost of about one.")
    def four(b: Builder, seed: Operand, offset: Operand, n_rounds: int = 10) -> tuple[Value, ...]:
        return tuple(shaped(b, _words(b, seed, offset, n_rounds)))


_register("randint", "A random u32", lambda _, words: words)
_register("rand", "A uniform random f32 in [0, 1)", _uniforms)
_register("randn", "A standard normal f32", _normals)
