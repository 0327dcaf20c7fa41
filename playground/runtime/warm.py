"""Repeats a launch on a GPU without checking it again.

The checks depend on nothing but the kernel, its geometry, the scalars and where each array lies. `call_forms`
reads those, `variants` says which sizes and scalars change no decision, and `repeats` says the same of the
addresses. A whole warm launch takes about 10 microseconds, so every line here counts.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from playground.diagnostics import KernelError

from . import backend, loans, variants
from .arrays import describe
from .call_forms import CallForm, form_of
from .capture import captured_stream
from .geometry import LaunchRequest
from .in_flight import in_flight, settle
from .on_gpu import Run
from .partition import whole
from .plan import Plan
from .planner import Planner
from .repeats import Layout, Repeater, numbers_of
from .results import Launch
from .variants import Variants
from .watching import launch_watcher

# Polls of the stream before the slower wait takes over, which can sleep.
_POLLS = range(100)
_MOST_KEPT = 1024
_MOST_VARIANTS = 64
# A recording costs several full checks. After this many that have served no launch, few more are made.
_MOST_IN_VAIN, _SELDOM = 24, 64


def keep(known: dict[Hashable, Any], key: Hashable, thing: object) -> None:
    if len(known) >= _MOST_KEPT:
        known.clear()
    known[key] = thing


class WarmLaunch:
    """A launch with known sizes and scalars, on any addresses that fit."""

    __slots__ = ("_key", "_variants", "numbers", "repeater", "result")

    def __init__(
        self, repeater: Repeater, numbers: tuple[Any, ...], key: Any = None, of: Variants | None = None
    ) -> None:
        self.repeater, self.numbers, self._key, self._variants = repeater, numbers, key, of
        self.result = result = repeater.result
        if (grid := numbers[:3]) != result.grid:
            # `dataclasses.replace` would take as long as the launch.
            self.result = object.__new__(Launch)
            vars(self.result).update(vars(result), grid=grid)

    @property
    def plan(self) -> Plan:
        """It has the right code, but may have other sizes."""
        return self.repeater.run.plan

    def run(self) -> Run:
        return self._variants.run_for(self._key) if self._variants else self.repeater.run

    def failure(self, head: np.void) -> KernelError | None:
        return self.run().failure(head)


class _OfOneForm:
    def __init__(self, form: CallForm) -> None:
        self.form, self.read = form, form.read
        self.known: dict[Hashable, WarmLaunch] = {}
        self.variants: list[Variants] = []
        self.misses = 0

    def search(self, key: Any, addresses: Sequence[int]) -> WarmLaunch | None:
        order = self.variants
        for at, each in enumerate(order):
            if (numbers := each.numbers_for(key)) and each.repeater.fits(numbers, addresses):
                if at:
                    # Another thread may be reading the old list.
                    self.variants = [*order[: at - 1], each, order[at - 1], *order[at + 1 :]]
                self.misses = 0
                keep(self.known, key, found := WarmLaunch(each.repeater, numbers, key, each))
                return found
        return None


class WarmLaunches:
    """One kernel's warm launches, with any geometry."""

    def __init__(self) -> None:
        self._builds: object = None
        self._forms: dict[CallForm, _OfOneForm] = {}
        self._latest: _OfOneForm | None = None

    def remember(
        self, kernel: Planner, run: Run, result: Launch, args: Any, kwargs: Any, checks: variants.Checks
    ) -> None:
        """Keeps a fully checked launch, unless it has no array to say which GPU a repeat must run on."""
        plan, builds = run.plan, kernel._builds()
        is_in_a_struct = plan.arguments.others.keys() - plan.build.source.device_variables
        if is_in_a_struct or not plan.geometry.blocks or any(array.on_host for array in run.arrays.values()):
            return
        reading = (form := form_of(args, kwargs)).read(kernel._request, args, kwargs)
        if not (reading and reading[1]):
            return
        names = [*list(builds.call_signature.parameters)[: len(args)], *kwargs]
        given = dict(zip(names, (*args, *kwargs.values()), strict=True))
        parts = {name: part for name, part in zip(names, form.parts, strict=True) if part.is_array}
        arrays = {name: describe(name, None, whole(given[name])) for name in parts}
        # Another library's array may be written as part of a PyTorch tensor, which a repeat would not find.
        if any(arrays[name].torch_tensor is None for name in plan.written_torch_tensors):
            return
        footprints = {name: array.placement.footprint for name, array in arrays.items()}
        if (layout := Layout.of(run, footprints)) is None:
            return
        if builds is not self._builds:
            self._builds, self._forms = builds, {}
        self._latest = same = self._forms.setdefault(form, _OfOneForm(form))
        key, addresses, _ = reading
        # It may have had the full checks for another reason, such as a tensor that had no memory yet.
        known = same.known.get(key)
        if (known and known.repeater.fits(known.numbers, addresses)) or same.search(key, addresses):
            return
        repeater = Repeater(builds, run, result, layout, [*parts.values()])
        # Most kernels are only ever launched with one set of sizes, which needs no recording.
        is_worth_it = same.known and (same.misses < _MOST_IN_VAIN or same.misses % _SELDOM == 0)
        if is_worth_it and not loans.anything_to_ask():
            found = variants.record(repeater, layout, form, key, given, checks)
            same.variants = [found, *same.variants[: _MOST_VARIANTS - 1]] if found else same.variants
        same.misses += 1
        keep(same.known, key, WarmLaunch(repeater, numbers_of(run, layout, [*footprints.values()])))

    def launch(
        self, kernel: Planner, request: LaunchRequest, args: Any, kwargs: Any, waits: bool
    ) -> Launch | None:
        """None if the launch needs the full checks, as when another GPU is the current one."""
        if (same := self._latest) is None:
            return None
        known = None
        if reading := same.read(request, args, kwargs):
            key, addresses, streams = reading
            known = same.known.get(key)
            if known is None or not known.repeater.fits(known.numbers, addresses):
                known = same.search(key, addresses)
        if known is None:
            if (other := self._forms.get(form_of(args, kwargs), same)) is same:
                return None
            self._latest = other
            return self.launch(kernel, request, args, kwargs, waits)
        repeater = known.repeater
        if repeater.builds is not kernel._builds() or launch_watcher.get() or backend.choice() == "sim":
            return None
        if loans.anything_to_ask():
            loans.require_free(repeater.uses(kernel._by_name(args, kwargs)), kernel.__name__)
        gpu = repeater.gpu
        with gpu.lock:
            if gpu.is_stuck or gpu.runtime.getDevice() != gpu.number:
                return None
            current, flight = gpu.cuda.get_current_stream(gpu.number), in_flight.get(gpu)
            # The default stream cannot be captured, and an argument that is PyTorch's has given its stream.
            is_usual = streams and not (current.ptr or request.stream or any(streams))
            if not is_usual and captured_stream(request.stream) is not None:
                return None
            if waits or not repeater.can_be_queued:
                settle(gpu)
                return _run_and_wait(known, addresses, current, streams, args, kwargs)
            if flight is None:
                return None
            try:
                status = flight.status_for(known)
                enqueue = partial(repeater.enqueue, known.numbers, addresses)
                start = partial(enqueue, status=status, args=args, kwargs=kwargs)
                flight.start(repeater.run, start, current, streams, (*args, *kwargs.values()), False)
            except gpu.errors as error:
                raise gpu.explain(error) from None
        return known.result


def _run_and_wait(
    known: WarmLaunch, addresses: Sequence[int], stream: Any, streams: list[int], args: Any, kwargs: Any
) -> Launch:
    run, gpu = known.repeater.run, known.repeater.gpu
    try:
        if run.plan.stream is not None or (streams and streams.count(stream.ptr) != len(streams)):
            gpu.wait_for_streams([*streams, run.plan.stream])
        if run.time_limit < math.inf:
            gpu.wait()
        known.repeater.enqueue(known.numbers, addresses, stream.ptr, gpu.status.ptr, args, kwargs)
        for _ in _POLLS:
            if stream.done:
                if not gpu.attention_flag[0]:
                    return known.result
                break
    except BaseException:
        # These stop an interrupted kernel, and turn CUDA's errors into ours.
        with gpu.in_use(), run.watched(quiet=False, exact=known.run):
            raise
    with gpu.in_use(), run.watched(quiet=False, time_limit=run.time_limit, exact=known.run):
        return known.result
