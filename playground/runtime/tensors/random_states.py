"""The states from which the threads of a kernel draw Numba's random numbers.

Thread n starts n * 2**64 steps along the one stream of xoroshiro128+. A step is a linear map of the state's
128 bits, so a long jump is that map squared again and again, and the states double in number with each.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from playground.diagnostics import LaunchError
from playground.ir.types import Array, xoroshiro_state

from ..geometry import whole_number
from .tensor import Tensor, to_device

_MASK = 2**64 - 1
_MOST_STATES = 2**28


def create_xoroshiro128p_states(n: int, seed: int, subsequence_start: int = 0) -> Tensor:
    """A state for each of `n` threads, the same as Numba's function of this name gives."""
    count, start = whole_number("n", n, 0), whole_number("subsequence_start", subsequence_start, 0)
    if count > _MOST_STATES or start > _MASK:
        raise LaunchError(f"there can be at most {_MOST_STATES:,} states, starting below 2**64")
    states = np.full((1, 2), _split_mix(whole_number("the seed", seed, -(2**63))), np.uint64)
    for power in range(start.bit_length()):
        if start >> power & 1:
            states = _mapped(_steps(64 + power), states)
    for power in range(max(count - 1, 0).bit_length()):
        states = np.concatenate([states, _mapped(_steps(64 + power), states[: count - len(states)])])
    return to_device(states[:count].view(xoroshiro_state.numpy)[:, 0])


def _split_mix(seed: int) -> int:
    """SplitMix64, which makes a small seed look random."""
    word = seed + 0x9E3779B97F4A7C15 & _MASK
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        word = (word ^ word >> shift) * factor & _MASK
    return word ^ word >> 31


@cache
def _steps(power: int) -> Array:
    """What 2**power steps make of each of the 128 states that have one bit set."""
    if power:
        return _mapped(_steps(power - 1), _steps(power - 1))
    first, second = np.packbits(np.eye(128, dtype=np.uint8), axis=1, bitorder="little").view(np.uint64).T
    mixed = first ^ second
    return np.stack([(first << 55 | first >> 9) ^ mixed ^ mixed << 14, mixed << 36 | mixed >> 28], axis=1)


def _mapped(images: Array, states: Array) -> Array:
    """Each state becomes the xor of the images of its set bits, which are looked up a byte at a time."""
    result = np.zeros_like(states)
    for byte, rows in zip(states.view(np.uint8).T, images.reshape(16, 8, 2), strict=True):
        table = np.zeros((1, 2), np.uint64)
        for row in rows:
            table = np.concatenate([table, table ^ row])
        result ^= table[byte]
    return result
