"""A launch whose first argument is its output."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from support import cell, distinct


@dataclass(frozen=True)
class Case:
    source: str
    geometry: tuple
    # A shape stands for an array of distinct numbers; anything else is passed as it is.
    inputs: list
    # From the inputs to the output.
    expected: Callable
    track: str = "simt"
    dtype: str = "i4"

    @property
    def text(self):
        return textwrap.dedent(self.source).strip("\n")

    @property
    def name(self):
        return self.text.rsplit("def ", 1)[1].split("(")[0]

    def kernel(self, unsafe=False):
        return cell(self.track, self.text, unsafe=unsafe)[self.geometry]

    def given(self):
        return [
            distinct(item, self.dtype, seed) if isinstance(item, tuple) else item
            for seed, item in enumerate(self.inputs)
        ]

    def arguments(self):
        return [np.zeros(np.shape(self.expected(*self.given())), self.dtype), *self.given()]


def padded_rows(x, length):
    """`x` cut into rows of `length`, the last filled up with zeros."""
    return np.pad(x, (0, -x.size % length)).reshape(-1, length)


def block_sums(length):
    return lambda x: padded_rows(x, length).sum(1)


def block_scans(length, exclusive=False):
    return lambda x: padded_rows(x, length).cumsum(1).ravel()[: x.size] - x * exclusive


def window_sums(x, before, after):
    return np.convolve(np.pad(x, (before, after)), np.ones(before + after + 1, x.dtype), "valid")
