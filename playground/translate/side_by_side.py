"""Runs a kernel and its translation on copies of the same arguments, and compares what they leave."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from playground.diagnostics import KernelError, KernelFault, MeasurementError, RaceWarning, listing
from playground.experiments.agreement import Result, Tolerance, require_agreement
from playground.ir.types import Array
from playground.kernel import Kernel
from playground.runtime import geometry
from playground.runtime.binding import Arguments
from playground.runtime.partition import Partitioned
from playground.runtime.results import Launch
from playground.runtime.snapshots import host_copy
from playground.translate.subject import Output, Passed

from .probes import Probe


@dataclass(frozen=True)
class Trial:
    agrees: bool | None
    outcome: str
    error: KernelError | None = None
    # The original's, if it ran.
    launch: Launch | None = None


@dataclass(frozen=True)
class _Observation:
    arrays: dict[str, Array]
    printed: str
    ending: Launch | KernelError
    raced: bool


def _argument(passed: Passed, arguments: Arguments, arrays: Mapping[str, Any]) -> Any:
    name = passed.origin
    if name not in arrays:
        return arguments.numbers[name]
    match passed.form:
        case "extent":
            return arguments.arrays[name].shape[passed.axis]
        case "piece":
            return arguments.pieces[name][passed.axis]
        case "flat":
            return arrays[name].reshape(-1)
        case "same" if name in arguments.pieces:
            return Partitioned(arrays[name], arguments.pieces[name], arguments.schedule)
    return arrays[name]


def translated_arguments(output: Output, arguments: Arguments) -> dict[str, Any]:
    arrays = {name: array.owner for name, array in arguments.arrays.items()}
    return {name: _argument(passed, arguments, arrays) for name, passed in output.arguments.items()}


def with_geometry(translated: Kernel, original: Kernel, arguments: Arguments, shared_bytes: int) -> Kernel:
    """The geometry is spelled out, since what implied it may not have survived the translation."""
    header, request = original._builds().header, original._request
    grid, block = geometry.grid_for(header, request, arguments), geometry.block_for(header, request)
    roles = [p.role for p in translated._builds().header.parameters]
    if grid and header.loops_over_pieces and arguments.schedule and "Partition" not in roles:
        grid = arguments.schedule.grid(grid)
    shared_bytes = shared_bytes or request.shared_bytes
    return translated._asking(geometry.LaunchRequest(grid, block, request.stream, shared_bytes))


def _run(
    kernel: Kernel, passing: Mapping[str, Passed], arguments: Arguments, probe: Probe | None = None
) -> _Observation:
    # Parameters that were given the very same view still are.
    copies = {(a.placement, a.dtype): np.asarray(host_copy(a), order="C") for a in arguments.arrays.values()}
    if probe is not None:
        arguments = probe.applied(arguments, copies.values())
    arrays = {name: copies[array.placement, array.dtype] for name, array in arguments.arrays.items()}
    given = {name: _argument(passed, arguments, arrays) for name, passed in passing.items()}
    with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RaceWarning)
        try:
            ending: Launch | KernelError = kernel(**given)
        except KernelError as error:
            ending = error.with_traceback(None)
    return _Observation(
        arrays, printed.getvalue(), ending, any(each.category is RaceWarning for each in caught)
    )


def run_both(
    original: Kernel, translated: Kernel, output: Output, arguments: Arguments, probes: Sequence[Probe] = ()
) -> Trial:
    """If they agree on the arguments, they must also agree on each probe that the original can run."""
    trial = _trial(original, translated, output, arguments, None)
    for probe in probes if trial.agrees else ():
        probed = _trial(original, translated, output, arguments, probe)
        if probed.agrees is False and probed.error is None:
            outcome = f"Both versions agree on these arguments, but not {probe.description}. {probed.outcome}"
            return replace(trial, agrees=False, outcome=outcome)
    return trial


def _trial(
    original: Kernel, translated: Kernel, output: Output, arguments: Arguments, probe: Probe | None
) -> Trial:
    before = _run(original, {name: Passed(name) for name in arguments.facts}, arguments, probe)
    if isinstance(before.ending, KernelError):
        verb = "faults on" if isinstance(before.ending, KernelFault) else "cannot be launched with"
        return Trial(
            None, f"The translation was read back, but the original {verb} these arguments.", before.ending
        )
    after = _run(translated, output.arguments, arguments, probe)
    if isinstance(after.ending, KernelError):
        return Trial(False, "The original runs, but its translation does not.", after.ending, before.ending)
    agrees, outcome = _compare(before, after)
    if before.raced:
        return Trial(None, f"{outcome} The original races, so that says little.", launch=before.ending)
    return Trial(agrees, outcome, launch=before.ending)


def _compare(before: _Observation, after: _Observation) -> tuple[bool, str]:
    rounded = []
    for name, expected in before.arrays.items():
        found = after.arrays[name]
        if _identical(expected, found):
            continue
        # The order of atomic additions is the hardware's choice, so even one kernel may round two ways.
        precision = [f"f{8 * found.itemsize}"]
        try:
            require_agreement(
                Result("the original", [expected], precision),
                Result("the translation", [found], precision),
                Tolerance(),
            )
        except MeasurementError as error:
            return False, f"The results differ in {name}: {error.message.partition(': ')[2]}."
        rounded.append(name)
    if not _says_the_same(before.printed, after.printed):
        return False, "The arrays agree, but the two versions print different text."
    if rounded:
        return True, f"Both versions gave the same results, apart from rounding in {listing(rounded)}."
    return True, "Both versions gave the same results, bit for bit."


def _says_the_same(first: str, second: str) -> bool:
    """The languages print floats with different digits, and a bool as a word or a number."""

    def normal(number: re.Match[str]) -> str:
        value = {"true": 1.0, "false": 0.0}.get(text := number[0].lower())
        value = float(text) if value is None else value
        return str(int(value)) if value.is_integer() else f"{round(value, 4):.5g}"

    pattern = re.compile(r"\b(true|false)\b|-?\d+(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
    a, b = (sorted(pattern.sub(normal, text).splitlines()) for text in (first, second))
    return a == b


def _identical(a: Array, b: Array) -> bool:
    """Bit for bit, except that all NaNs count as equal."""
    bits = f"u{a.itemsize}"
    with np.errstate(invalid="ignore"):
        return bool(np.all((a.view(bits) == b.view(bits)) | ((a != a) & (b != b))))
