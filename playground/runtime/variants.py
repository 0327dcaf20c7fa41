"""Finds for which other sizes and scalars a launch's checks would all come out the same.

The full checks are run once more, on numbers that record what is asked of them. Nothing about the checks is
restated here. The arrays are put far from each other for this, since `repeats` answers for the addresses.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from playground.analysis.recording import Recording, unrecorded
from playground.ir.signature import ScalarFacts
from playground.safety.overlap import Footprint

from .arrays import ALIGNMENT, ArrayArgument, OurArray, describe
from .binding import Arguments
from .call_forms import CallForm
from .geometry import LaunchRequest
from .on_gpu import Run
from .partition import Partitioned, whole
from .plan import Plan
from .repeats import Layout, Repeater, numbers_of

# Above every real address, and far more apart than any array is long.
_FIRST_ADDRESS, _DISTANCE = 1 << 58, 1 << 50

# The full checks, for a request and the arguments in the order of the call.
Checks = Callable[[LaunchRequest, list[Any]], Plan]


class _StandIn(OurArray):
    def __init__(self, array: ArrayArgument) -> None:
        self._array = array

    def _for_launch(self) -> ArrayArgument:
        return self._array


class Variants:
    """The launches that differ from a checked one only in ways that change no decision."""

    def __init__(self, repeater: Repeater, recording: Recording, run: Run, numbers: Sequence[Any]) -> None:
        self.repeater, self._recording, self._recorded = repeater, recording, run
        # Gives `numbers_of` the launch with that key, or None if it is not one of these.
        self.numbers_for = recording.function(numbers)

    def run_for(self, key: Any) -> Run:
        """A run that can explain the launch's faults."""
        number, plan = self._recording.evaluator(key), self._recorded.plan

        def each(numbers: Any) -> Any:
            return numbers and tuple(map(number, numbers))

        arrays = {}
        for name, array in plan.arguments.arrays.items():
            old = array.placement.footprint
            footprint = replace(old, shape=each(old.shape), strides=each(old.strides))
            arrays[name] = array.viewed(footprint, given_shape=each(array.given_shape))
        run, geometry = copy.copy(self._recorded), replace(plan.geometry, grid=each(plan.geometry.grid))
        run.plan = replace(plan, geometry=geometry, arguments=Arguments(arrays=arrays))
        run.arrays, run.given_shapes = run.plan.arrays, run.plan.given_shapes
        run.scalars = {value: number(scalar) for value, scalar in run.scalars.items()}
        return run


def record(
    repeater: Repeater, layout: Layout, form: CallForm, key: Any, given: dict[str, Any], checks: Checks
) -> Variants | None:
    """None if the checks cannot be recorded, or if they do not come to the same launch again."""
    recording, real = Recording(), repeater.run
    try:
        request = _request(recording, key[0])
        things, footprints = _arguments(recording, real.plan, layout, form, key, given)
        with real.gpu.in_use():
            run = Run(real.gpu, checks(request, things))
        # The driver refuses a grid of no blocks, so such a launch must not pass the guards.
        if not run.plan.geometry.blocks:
            return None
        numbers = numbers_of(run, layout, footprints)
    except Exception:
        # Some check has no use for a number that is not an int. That only leaves the launch to be checked.
        return None
    finally:
        recording.is_open = False
    is_the_same = (run.plan.build, run.block, run.shared_bytes) == (
        real.plan.build,
        real.block,
        real.shared_bytes,
    )
    expected = numbers_of(real, layout, layout.footprints[: layout.given])
    if not is_the_same or tuple(map(unrecorded, numbers)) != expected:
        return None
    return Variants(repeater, recording, run, numbers)


def _request(recording: Recording, request: LaunchRequest) -> LaunchRequest:
    varied: dict[str, Any] = {}
    if request.grid:
        varied["grid"] = recording.integers("key[0].grid", request.grid)
    if request.tasks is not None:
        (varied["tasks"],) = recording.integers("key[0].tasks,", (request.tasks,))
    for name in request._fields:
        if name not in varied:
            recording.require(f"key[0].{name} == {recording.name_for(getattr(request, name))}")
    return request._replace(**varied)


def _arguments(
    recording: Recording, plan: Plan, layout: Layout, form: CallForm, key: Any, given: dict[str, Any]
) -> tuple[list[Any], list[Footprint]]:
    things, footprints = [], list[Footprint]()
    for part, (name, thing) in zip(form.parts, given.items(), strict=True):
        at, fixed, stand_in = part.items[0], part.items[1:], thing
        is_scalar = isinstance(plan.arguments.facts.get(name), ScalarFacts)
        if part.is_array:
            array, fixed = describe(name, None, whole(thing)), part.items[2:]
            itemsize, first = array.dtype.itemsize, layout.groups[len(footprints)]
            start = layout.footprints[first].address // ALIGNMENT * ALIGNMENT
            address = array.placement.footprint.address - start + _FIRST_ADDRESS + first * _DISTANCE
            unit = 1 if part.kind.endswith("torch") else itemsize
            shape = recording.integers(f"key[{at}]", key[at])
            steps = recording.integers(f"key[{at + 1}]", key[at + 1], unit)
            strides = tuple(step * (itemsize // unit) for step in steps)
            footprints.append(Footprint(address, shape, strides, itemsize))
            placement = replace(array.placement, footprint=footprints[-1])
            stand_in = _StandIn(ArrayArgument(array.dtype, placement, None, is_stand_in=True))
            stand_in = replace(thing, array=stand_in) if type(thing) is Partitioned else stand_in
        elif is_scalar and part.kind == "int":
            (stand_in,) = recording.integers(f"key[{at}],", (thing,))
        elif is_scalar and part.kind == "float" and thing:
            stand_in = recording.real(f"key[{at}]", thing)
        else:
            fixed = part.items
        for each in fixed:
            recording.require(f"key[{each}] == {recording.name_for(key[each])}")
        things.append(stand_in)
    return things, footprints
