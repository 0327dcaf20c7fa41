"""Checks that two ways of computing something gave the same result."""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from playground.diagnostics import LaunchError, MeasurementError
from playground.ir.types import Array

# Room for sums in another order, by the least precise type on the way.
_TOLERANCES = {"f64": 1e-9, "f32": 1e-4, "f16": 1e-2, "tf32": 1e-2, "bf16": 4e-2}
_TOLERANCES |= {"fp8": 1e-2, "f8e4m3": 0.13, "f8e5m2": 0.26}
_TOLERANCES |= {"complex64": _TOLERANCES["f32"], "complex128": _TOLERANCES["f64"]}
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Result:
    name: str
    arrays: Sequence[Array]
    # The names of the types that went into it.
    precisions: Iterable[str]


@dataclass(frozen=True)
class Tolerance:
    """None stands for what suits the precision of the results."""

    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            if given is not None and not (isinstance(given, numbers.Real) and float(given) >= 0):
                raise LaunchError(f"{name} must be a number, 0 or more, but is {given!r}")


def require_agreement(ours: Result, theirs: Result, tolerance: Tolerance) -> None:
    """Where one has more arrays, such as a kernel's partial sums, the other's must be among them."""
    rtol, atol = tolerance.rtol, tolerance.atol
    if rtol is None:
        rtol = max(_TOLERANCES.get(name, 0) for name in ("", *ours.precisions, *theirs.precisions))
    fewer, more = sorted((ours, theirs), key=lambda result: len(result.arrays))
    unmatched = list(more.arrays)
    for array in fewer.arrays:
        # The likeliest partner comes first, and explains a failure.
        unmatched.sort(key=lambda other: other.size != array.size)
        pairs = [(array, other) if fewer is ours else (other, array) for other in unmatched]
        differences = [_difference(ours.name, theirs.name, *pair, rtol, atol) for pair in pairs]
        if all(differences):
            raise MeasurementError(
                f"{theirs.name} and {ours.name} disagree: {differences[0]}",
                hint="Outputs that a kernel only writes start as zeros here, so that no old value can pass.\n"
                "If the difference is expected, pass rtol= and atol=, or check=False.",
            )
        del unmatched[differences.index("")]


def _difference(name: str, other: str, a: Array, b: Array, rtol: float, atol: float | None) -> str:
    """Empty if there is none."""
    # A kernel's complex output comes as its real and imaginary parts, on a last axis.
    a, b = (np.stack([each.real, each.imag], -1) if np.iscomplexobj(each) else each for each in (a, b))
    if a.size != b.size or (
        min(a.squeeze().ndim, b.squeeze().ndim) > 1 and a.squeeze().shape != b.squeeze().shape
    ):
        return f"{other} gives the shape {b.shape}, and {name} {a.shape}"
    shape, a, b = a.shape, a.reshape(-1), b.reshape(-1)
    is_exact = a.dtype.kind in "biu" and b.dtype.kind in "biu" and atol is None
    if atol is None:
        # An element that cancels to nearly nothing still carries the rounding of its large terms.
        some = np.abs(a[:: 1 + a.size // _CHUNK].astype(float))
        some = some[np.isfinite(some) & (some > 0)]
        atol = rtol * float(np.median(some)) if some.size else 0.0
    count, first = 0, 0
    for start in range(0, a.size, _CHUNK):
        x, y = a[start : start + _CHUNK], b[start : start + _CHUNK]
        if x.dtype == y.dtype and x.tobytes() == y.tobytes():
            continue
        if (wrong := x != y).any() and not is_exact:
            wrong = ~np.isclose(y.astype(float), x.astype(float), rtol, atol, equal_nan=True)
        first = first if count else start + int(wrong.argmax())
        count += int(np.count_nonzero(wrong))
    if not count:
        return ""
    where = f"at [{', '.join(map(str, np.unravel_index(first, shape)))}] " if shape else ""
    within = "" if is_exact else f" by more than rtol={rtol:g} and atol={atol:.2g} allow"
    return (
        f"{where}{other} gives {b[first]!s} and {name} {a[first]!s}. "
        f"{count:,} of {a.size:,} elements differ{within}"
    )
