"""Data and checks for the tests of tiles that overhang their arrays."""

import numpy as np

from support import run, run_lowered, tile

RNG = np.random.default_rng(0)


def numbers(*shape, dtype="f4", low=1, high=9):
    """None is zero, so that padding which takes part shows."""
    return RNG.integers(low, high, shape).astype(dtype)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def check(kernel, expected, arguments, tolerance=1e-5, launches=(run, run_lowered)):
    """`arguments` makes the call's arguments from the output."""
    for launch in launches:
        out = np.zeros(np.shape(expected) or 1, "f4")
        launch(kernel, *arguments(out))
        np.testing.assert_allclose(out, expected, rtol=tolerance, atol=tolerance)


def simulate(kernel, *args):
    return run(kernel, *args, targets=())


def scalar_of(body, *arrays):
    """A kernel of one block, whose body sets `result`."""
    lines = "\n    ".join(body.strip("\n").replace("\n" + " " * 8, "\n").strip().splitlines())
    names = ", ".join("xyw"[: len(arrays)])
    return tile(f"def k(out, {names}):\n    {lines}\n    out[0] = result")[1]


def check_scalar(body, expected, *arrays):
    check(scalar_of(body, *arrays), expected, lambda out: (out, *arrays), launches=(simulate, run_lowered))


LINE = numbers(100)
