"""Runs the steps of every op that is being driven, each as soon as its inputs allow.

Whoever waits for an op advances all of them, so chains that share a step need no thread between them.
"""

from __future__ import annotations

import asyncio
import copy
import math
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from playground.diagnostics import KernelError, Label, LaunchError, OwnershipError, interruption
from playground.runtime import loans, sites
from playground.runtime.gpu import STOPPING_SECONDS, Gpu, pause_after, stuck
from playground.runtime.statuses import can_be_queued
from playground.runtime.watching import launch_watcher

from . import streams
from .background import BackgroundLaunch
from .steps import Drive, LaunchStep, Step, ThenStep

_to_visit: deque[Step] = deque()
# Steps that wait only for their own launch. They keep its arrays alive, whatever becomes of their op.
_on_gpu: dict[Step, None] = {}


def sync(root: Step, drive: Drive) -> Any:
    with _ended_if_interrupted(root):
        _start(root, drive)
        for seconds in _pauses(root):
            if seconds:
                time.sleep(seconds)
    return _outcome(root)


async def wait(root: Step) -> Any:
    with _ended_if_interrupted(root):
        _start(root, Drive(is_awaited=True))
        for seconds in _pauses(root):
            await asyncio.sleep(seconds)
    return _outcome(root)


def cancel(root: Step, how: str = "cancelled") -> bool:
    """Ends a step, and what leads up to it that no other op needs. False if it had ended."""
    with loans.lock:
        if root.ticket.has_ended:
            return False
        site = sites.here()
        is_from_asyncio = Path(site.code.co_filename).parent.name == "asyncio"
        error = OwnershipError(
            f"this op was {how}, and has given its tensors back",
            None if is_from_asyncio else Label(site.span, f"{how} here"),
            hint="Record it again.",
        )
        stopping = _needed_only_by(root)
        for step in stopping:
            if step.ticket.state == "recorded":
                step.ticket.end("cancelled", error)
            elif step.ticket.state == "running":
                step.failure = step.failure or ("cancelled", error)
                _to_visit.append(step)
                if isinstance(step.queued, BackgroundLaunch):
                    # At once, since the other steps may be waiting for the GPU that it occupies.
                    step.queued.tell_to_stop()
    deadline = time.monotonic() + STOPPING_SECONDS
    for step in reversed(stopping):
        for seconds in _pauses(step):
            # A twin of C++ cannot be stopped, but it is not stuck on a GPU either.
            if seconds and time.monotonic() > deadline and not isinstance(step.queued, BackgroundLaunch):
                raise stuck()
            time.sleep(seconds)
    return True


def upstream(root: Step) -> list[Step]:
    """The steps that have not ended, each after its inputs."""
    return loans.in_order(root, lambda step: [each for each in step.inputs if not each.ticket.has_ended])


def _needed_only_by(root: Step) -> list[Step]:
    steps = upstream(root)
    own = {step.ticket for step in steps} | root.ticket.with_followers()
    spared: set[Step] = set()
    for step in reversed(steps[:-1]):
        others = [ticket for ticket in step.ticket.followers if ticket not in own and not ticket.has_ended]
        if step.ticket.state == "running":
            is_needed = any(ticket.state == "running" for ticket in others)
        else:
            is_needed = any(each.name for ticket in others for each in ticket.with_followers() - own)
        if is_needed or step in spared:
            spared.update([step, *step.inputs])
    return [step for step in steps if step not in spared]


@contextmanager
def _ended_if_interrupted(root: Step) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as interrupt:
        names = [step.ticket.name for step in _on_gpu if step.ticket.name]
        cancel(root, "interrupted")
        if interrupt.args:
            raise
        raise interruption(f"{names[0] if names else 'the op'} was interrupted") from None
    except (asyncio.CancelledError, GeneratorExit, SystemExit):
        cancel(root)
        raise


def _outcome(root: Step) -> Any:
    root.ticket.raise_any_error()
    if not root.ticket.has_ended:
        raise LaunchError(
            "the function of then() waits for an op that comes after it",
            sites.here().span,
            hint="Return the next op from the function, and sync the whole chain outside it.",
        )
    return root.value


def _start(root: Step, drive: Drive) -> None:
    """If any launch cannot be compiled or given memory, none starts, and the op can be driven again."""
    with loans.lock:
        if root.ticket.state != "recorded":
            return
        steps = [step for step in upstream(root) if step.ticket.state == "recorded"]
        for step in steps:
            loans.require_no_lost_steps(step.ticket)
            step.ticket.was_driven = True
        _prepare([step for step in steps if isinstance(step, LaunchStep)], drive)
        for step in steps:
            step.drive = drive
            _wait_for_inputs(step, step.inputs)
            step.ticket.state = "running"
        if drive.started is not None:
            drive.started.extend(steps)


def _prepare(launches: list[LaunchStep], drive: Drive) -> None:
    batches: dict[Gpu, list[LaunchStep]] = defaultdict(list)
    plans = {}
    # A watcher times each launch as it comes, on the values that it then has.
    may_queue = drive.captured is None and launch_watcher.get() is None
    for launch in launches:
        planned, launch.queued = launch.prepare(), None
        if planned.gpu and may_queue and can_be_queued(planned.plan):
            plans[launch] = planned.plan
            batches[planned.gpu].append(launch)
    if drive.stream is not None:
        # What runs by itself, or copies to the host, does so on the current stream.
        for gpu in {launch.planned.gpu for launch in launches if launch.planned and launch.planned.gpu}:
            with gpu.in_use():
                gpu.wait_for_streams([drive.stream.ptr])
    for gpu, batch in batches.items():
        queued = streams.prepare(gpu, [plans[launch] for launch in batch], drive.stream)
        for launch, each in zip(batch, queued, strict=True):
            launch.queued = each


def _wait_for_inputs(step: Step, inputs: list[Step]) -> None:
    step.unissued, step.unended = list(inputs), list(inputs)
    for each in inputs:
        if not each.ticket.has_ended:
            each.waiters.append(step)
        elif each.ticket.error is not None:
            step.failure = each.ticket.state, each.ticket.error
    _to_visit.append(step)


def _pauses(step: Step) -> Iterator[float]:
    """Advances until the step ends, or nothing can. It yields the seconds to sleep between polls."""
    idle_since = math.inf
    while not step.ticket.has_ended:
        with loans.lock:
            has_moved = _advance()
            if not has_moved and not _on_gpu:
                return
        idle_since = math.inf if has_moved else min(idle_since, time.perf_counter())
        yield pause_after(time.perf_counter() - idle_since)


def _advance() -> bool:
    if _to_visit:
        _visit(_to_visit.popleft())
        return True
    return any([_poll(step) for step in list(_on_gpu)])  # noqa: C419


def _visit(step: Step) -> None:
    if step.ticket.state != "running" or step.is_issuing:
        return
    while step.unissued and step.unissued[-1].can_be_followed:
        step.unissued.pop()
    while step.unended and step.unended[-1].ticket.has_ended:
        step.unended.pop()
    if not (step.is_issued or step.failure or (step.unended if step.needs_results else step.unissued)):
        _issue(step)
    elif (step.is_issued or step.failure) and not step.unended:
        if step.queued is None:
            _end(step)
        else:
            _on_gpu[step] = None


def _issue(step: Step) -> None:
    step.events = streams.newest_of(end for each in step.inputs for end in each.events)
    # While a function of the user's runs, the step must not be visited again.
    step.is_issuing = True
    try:
        if (next_step := step.issue()) is not None:
            # First, so that an interrupt finds it.
            step.inputs = [next_step]
            _start(next_step, step.drive)
    except Exception as error:
        step.failure, next_step = ("failed", _kept(error)), None
    except BaseException:
        step.failure = "failed", OwnershipError("this op was interrupted", hint="Record it again.")
        raise
    finally:
        step.is_issuing = False
        _to_visit.append(step)
    if isinstance(step, ThenStep):
        _cancel_unreturned(step)
    if next_step is not None:
        step.ticket.follow(next_step.ticket)
        _wait_for_inputs(step, step.inputs)
    elif step.failure is None:
        step.is_issued = True
        _to_visit.extend(step.waiters)


def _kept(error: Exception) -> Exception:
    """Only an error in the user's own function needs its traceback."""
    return copy.copy(error) if isinstance(error, KernelError) else error


def _cancel_unreturned(then: ThenStep) -> None:
    for ticket in then.promised:
        if ticket.state == "recorded":
            error = OwnershipError(
                "this op was recorded inside then(), on tensors that the chain holds, but was not returned",
                ticket.site.span,
                hint="Return it from the function. pg.zip joins several.",
            )
            ticket.end("cancelled", error)


def _poll(step: Step) -> bool:
    if (queued := step.queued) is not None:
        try:
            if isinstance(queued, streams.QueuedLaunch) and BackgroundLaunch.occupies(queued.gpu):
                return False
            if queued.is_busy():
                if step.failure:
                    queued.tell_to_stop()
                return False
            if step.failure is None and (fault := queued.fault()):
                raise fault
        except Exception as error:
            step.failure = step.failure or ("failed", _kept(error))
        _end(step)
    del _on_gpu[step]
    return True


def _end(step: Step) -> None:
    for waiter in step.waiters:
        waiter.failure = waiter.failure or step.failure
    _to_visit.extend(step.waiters)
    step.ticket.end(*step.failure or ("finished", None))
    step.waiters, step.failure = [], None
