"""Keeps a kernel's warm launches, and makes variants of them for other addresses or scalars.

For an address, the checks ask only how it is aligned and what it overlaps. For a scalar, they ask whether the
contract holds, and whether it is within what the proof, the dropped bounds checks and the 32-bit
arithmetic assumed. Only those questions are asked again. Unless every answer is clearly yes, there is no
variant, and the full checks decide.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from playground.analysis.speculation import exact_inputs, size_class
from playground.ir.signature import Facts, Parameter
from playground.ir.types import Buffer
from playground.ir.values import Value
from playground.safety.contracts import mentions
from playground.safety.ownership import outputs_of
from playground.safety.proof.assumptions import Assumptions
from playground.safety.proof.bounds import deciding_inputs

from . import proofs, tensor_maps
from .arrays import ALIGNMENT
from .binding import bind_scalar
from .builds import Builds
from .on_gpu import Run, as_parameter
from .partition import Partitioned
from .plan import Plan
from .results import Launch
from .warm import WarmLaunch, key_of

_MOST_KEPT = 512


def keep(known: dict[Hashable, Any], key: Hashable, thing: object) -> None:
    if len(known) >= _MOST_KEPT:
        known.clear()
    known[key] = thing


class WarmLaunches(dict[Hashable, WarmLaunch]):
    """One kernel's warm launches. The key is what `warm.key_of` makes of the arguments."""

    def __init__(self) -> None:
        self._originals: dict[Hashable, _CheckedLaunch] = {}

    def remember(self, builds: Builds, run: Run, result: Launch, args: Any, kwargs: Any) -> None:
        """Keeps a fully checked launch, unless it has no array to say which GPU a repeat must run on."""
        is_in_a_struct = run.plan.arguments.others.keys() - run.plan.build.source.device_variables
        if is_in_a_struct or any(array.on_host for array in run.arrays.values()):
            return
        if run.arrays and run.plan.geometry.blocks and (key := key_of(args, kwargs, [])) is not None:
            shared, own = _split_key(args, kwargs, key)
            names = [*list(builds.call_signature.parameters)[: len(args)], *kwargs]
            keep(self._originals, shared, original := _CheckedLaunch(builds, run, result, names, own))
            keep(self, key, original.warm)

    def variant(self, builds: Builds | None, key: Hashable, args: Any, kwargs: Any) -> WarmLaunch | None:
        if key is None:
            return None
        shared, own = _split_key(args, kwargs, key)
        if (original := self._originals.get(shared)) is None or original.warm.builds is not builds:
            return None
        if variant := original.variant((*args, *kwargs.values()), own):
            keep(self, key, variant)
        return variant


def _split_key(args: Sequence[Any], kwargs: dict[str, Any], key: Any) -> tuple[Hashable, list[Any]]:
    """Splits a key into what all its variants share, and each argument's address or value."""
    shared: list[Hashable] = [*kwargs]
    own = []
    for thing, part in zip((*args, *kwargs.values()), key[0] + key[2] if kwargs else key, strict=True):
        if type(thing) is Partitioned:
            shared.append(part[1:])
            part = part[0]
        if type(thing) is not tuple and isinstance(part[0], int):
            shared.append((part[0] % ALIGNMENT, part[1:]))
            own.append(part[0])
        else:
            shared.append(thing.__class__)
            own.append(part)
    return tuple(shared), own


@dataclass(frozen=True)
class _ArraySlot:
    buffer: Buffer
    # Its position among the parameters of the compiled kernel.
    slot: int
    # Its bytes lie in [address + low, address + high).
    low: int
    high: int


@dataclass(frozen=True)
class _ScalarSlot:
    value: Value
    slot: int
    parameter: Parameter
    facts: Facts
    # A new value must be in each of these ranges.
    allowed: list[range]


class _CheckedLaunch:
    """A launch that has had the full checks. It keeps none of its arrays alive."""

    def __init__(self, builds: Builds, run: Run, result: Launch, names: list[str], own: list[Any]) -> None:
        """`names` and `own` are those of the arguments that were given, in the order of the call."""
        plan, self._run, self._own = run.plan, run, own
        source, lowered = plan.build.source, plan.build.lowered
        self._arrays: dict[int, _ArraySlot] = {}
        self._scalars: dict[int, _ScalarSlot] = {}
        slots = {next(iter(value.type.points_to), value): slot for slot, value in enumerate(lowered.inputs)}
        assumed, outputs = _assumed(plan), outputs_of(source)
        buffers = {name: view.buffers[0] for name, view in source.arrays.items()}
        # Another compiler's code may assume more, and one array under two names cannot move apart.
        can_vary = not lowered.opaque and len(set(buffers.values())) == len(buffers)
        # A new address might be that of a variable which the kernel writes.
        can_vary &= outputs.isdisjoint(source.device_variables)
        for position, name in enumerate(names if can_vary else ()):
            if name in buffers:
                footprint = plan.arguments.arrays[name].placement.footprint
                low, high = (end - footprint.address for end in footprint.bounds)
                self._arrays[position] = _ArraySlot(buffers[name], slots[buffers[name]], low, high)
            elif isinstance(value := source.parameters.get(name), Value) and not _is_pinned(plan, name):
                parameter = next(each for each in plan.header.parameters if each.name == name)
                if (allowed := _allowed(value, assumed)) is not None:
                    if source.speculations and value.dtype.is_integer:
                        low, high = size_class(int(plan.scalars[value]))
                        allowed.append(range(low, high + 1))
                    facts = plan.arguments.facts[name]
                    self._scalars[position] = _ScalarSlot(value, slots[value], parameter, facts, allowed)
        self._apart = [
            pair for pair in combinations(self._arrays, 2) if any(names[each] in outputs for each in pair)
        ]
        self.warm = WarmLaunch(builds, run, result, names)

    def variant(self, things: Sequence[Any], own: list[Any]) -> WarmLaunch | None:
        run = self._run
        parameters, scalars, has_moved = list(run.parameters), dict(run.scalars), False
        for position, (now, before) in enumerate(zip(own, self._own, strict=True)):
            if now == before:
                continue
            if array := self._arrays.get(position):
                parameters[array.slot], has_moved = np.uint64(now), True
            elif scalar := self._scalars.get(position):
                facts, number = bind_scalar(scalar.parameter, things[position])
                if facts != scalar.facts or not all(number in each for each in scalar.allowed):
                    return None
                scalars[scalar.value], parameters[scalar.slot] = number, as_parameter(scalar.value, number)
            else:
                return None
        if has_moved and not self._lie_apart(own):
            return None
        program = run.plan.build.lowered
        for slot, tensor in enumerate(program.tensor_maps, len(program.inputs)):
            buffer = tensor.view.buffers[0]
            lowest = (own[n] + array.low for n, array in self._arrays.items() if array.buffer is buffer)
            parameters[slot] = tensor_maps.encode(tensor, next(lowest), scalars, run.gpu.status.ptr)
        return self.warm.varied(tuple(parameters), scalars)

    def _lie_apart(self, addresses: list[int]) -> bool:
        for first, second in self._apart:
            a, b, gap = self._arrays[first], self._arrays[second], addresses[second] - addresses[first]
            if a.low < gap + b.high and gap + b.low < a.high:
                return False
        return True


def _assumed(plan: Plan) -> list[Assumptions]:
    attempt = proofs.attempt_for(plan)
    return [each for each in (plan.build.assumptions, attempt and attempt.assumptions) if each]


def _is_pinned(plan: Plan, name: str) -> bool:
    """Whether a new value of this scalar needs the full checks: the contract names it, or the order of a
    pipeline was checked by a concrete run, which does not say what it depended on, or the launch's
    schedule was chosen for the length of a loop that it bounds, or it is part of a Triton kernel's
    addresses."""
    source = plan.build.source
    if source.is_triton and source.parameters[name] in (*deciding_inputs(source), *exact_inputs(source)):
        return True
    main = plan.build.unscheduled and plan.build.unscheduled.main_loop
    if main and plan.build.source.parameters[name] in main.bounds.needed:
        return True
    contract = plan.header.contract
    return proofs.has_order_to_check(plan) or (contract is not None and mentions(contract, name))


def _allowed(value: Value, assumed: Iterable[Assumptions]) -> list[range] | None:
    """The ranges that a scalar must stay in, or None if it cannot change while the other arguments do not."""
    ranges = []
    for assumptions in assumed:
        for quantity, factor, unknown in assumptions.multiples:
            if quantity is not value:
                continue
            low, high = assumptions.unknowns[unknown]
            if low == high or sum(other == unknown for _, _, other in assumptions.multiples) > 1:
                return None
            # A float is either pinned, or not known at all.
            if not value.dtype.is_float:
                ranges.append(range(low * factor, high * factor + 1, factor))
    return ranges
