"""The four kinds of step that an op is made of: a launch, a copy to the host, a `then` and a pick."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakMethod

from playground.diagnostics import LaunchError
from playground.ir.types import Array
from playground.runtime import loans, on_gpu, on_simulator
from playground.runtime.access import copy_to_host
from playground.runtime.arrays import bump_versions, is_array
from playground.runtime.gpu import Gpu
from playground.runtime.partition import Partitioned, whole
from playground.runtime.plan import Plan
from playground.runtime.planner import Planner
from playground.runtime.sites import CallSite
from playground.runtime.watching import launch_watcher

from .background import BackgroundLaunch
from .streams import EndEvent, QueuedLaunch, Stream

UNKNOWN: Any = object()


@dataclass(eq=False)
class HostCopy:
    """While a graph is captured, stands for an array that each replay will bring to the host."""

    source: Any


@dataclass(frozen=True)
class Drive:
    """How a chain is being run."""

    # The one stream to use, if the user chose it.
    stream: Stream | None = None
    # If this is a list, a graph is being captured: launches and copies are added to it, and do not run.
    captured: list[Action] | None = None
    # If this is a list, every step that starts is added to it.
    started: list[Step] | None = None
    # An event loop is waiting, so no launch may block it.
    is_awaited: bool = False


def map_arrays(value: Any, change: Callable[[Any], Any]) -> Any:
    """A result with each array in it, partitioned or not, replaced."""
    if type(value) in (tuple, list):
        return type(value)(map_arrays(each, change) for each in value)
    if type(value) is dict:
        return {key: map_arrays(each, change) for key, each in value.items()}
    return change(value) if isinstance(value, Partitioned | HostCopy) or is_array(value) else value


def arrays_in(value: Any) -> list[Any]:
    found: list[Any] = []
    map_arrays(value, found.append)
    return found


def host_result(argument: Any) -> Array:
    return copy_to_host(whole(argument))


class Step:
    """A step is issued when its value is known and its launch is queued. It ends after that launch and
    its inputs have ended."""

    ticket: loans.Ticket

    def __init__(self, name: str, site: CallSite, inputs: Sequence[Step], value: Any = UNKNOWN) -> None:
        self.value = value
        self.inputs = [step for step in inputs if step.ticket.state != "finished"]
        self.ticket = loans.Ticket(name, site, on_end=WeakMethod(self._let_go))
        self.is_issuing = self.is_issued = False
        self.drive = Drive()
        self.queued: QueuedLaunch | BackgroundLaunch | None = None
        self.events: list[EndEvent] = []
        # Why it must not go on, and the state that it will then end in.
        self.failure: tuple[loans.State, BaseException] | None = None
        # The scheduler's: the inputs that it may still be waiting for, and the steps that wait for it.
        self.unissued: list[Step] = []
        self.unended: list[Step] = []
        self.waiters: list[Step] = []
        for step in self.inputs:
            self.ticket.follow(step.ticket)
        if ended := next((step.ticket for step in self.inputs if step.ticket.has_ended), None):
            self.ticket.end(ended.state, ended.error)

    def __del__(self) -> None:
        if hasattr(self, "ticket") and not self.ticket.has_ended:
            self.ticket.end("cancelled")

    @property
    def can_be_followed(self) -> bool:
        """Whether a launch may be queued after it. No event marks the end of one in the background."""
        return self.is_issued and not isinstance(self.queued, BackgroundLaunch)

    @property
    def needs_results(self) -> bool:
        """Whether its inputs must have ended, and not only been queued."""
        return True

    def issue(self) -> Step | None:
        """May give another step, whose value will be its own."""
        raise NotImplementedError

    def _let_go(self) -> None:
        self.inputs, self.unissued, self.unended, self.events, self.queued = [], [], [], [], None
        self.drive = Drive()
        if self.ticket.error is not None:
            self.value = UNKNOWN
        self._forget()

    def _forget(self) -> None:
        """Drops what only running it needed."""


class PickStep(Step):
    """Makes its value from those of its inputs, without looking into any array."""

    def __init__(self, site: CallSite, inputs: Sequence[Step], choose: Callable[..., Any]) -> None:
        self._sources, self._choose = list(inputs), choose
        super().__init__("", site, inputs)
        if not self.ticket.has_ended and all(step.value is not UNKNOWN for step in inputs):
            self.issue()

    @property
    def needs_results(self) -> bool:
        return False

    def issue(self) -> None:
        if self.value is UNKNOWN:
            self.value = self._choose(*(step.value for step in self._sources))
            self._forget()

    def _forget(self) -> None:
        self._sources = []


@dataclass(frozen=True)
class PlannedLaunch:
    kernel: Planner
    arguments: dict[str, Any]
    plan: Plan
    gpu: Gpu | None

    @property
    def arrays(self) -> list[Any]:
        given = self.arguments | self.plan.arguments.others
        return [whole(given[name]) for name in self.plan.arguments.arrays]

    def run(self) -> None:
        if (watcher := launch_watcher.get()) is not None:
            with loans.as_the_holder():
                watcher(self.kernel, *self.kernel._as_called(self.arguments))
        if self.gpu is None:
            on_simulator.run(self.plan)
        else:
            on_gpu.run(self.gpu, self.plan)


# What a graph does when it is replayed.
Action = PlannedLaunch | HostCopy


class LaunchStep(Step):
    def __init__(
        self, kernel: Planner, site: CallSite, inputs: Sequence[Step], arguments: dict[str, Any]
    ) -> None:
        self._kernel, self._arguments = kernel, arguments
        self.planned: PlannedLaunch | None = None
        super().__init__(kernel.__name__, site, inputs, tuple(arguments.values()))

    def prepare(self) -> PlannedLaunch:
        """Allocates its tensors where kernels now run, and checks the launch for that backend."""
        with loans.as_the_holder():
            plan, gpu = self._kernel._checked_plan(*self._kernel._as_called(self._arguments))
        self.planned = PlannedLaunch(self._kernel, self._arguments, plan, gpu)
        return self.planned

    @property
    def needs_results(self) -> bool:
        return self.queued is None

    def issue(self) -> None:
        assert self.planned is not None
        if self.drive.captured is not None:
            self.drive.captured.append(self.planned)
            return
        bump_versions(self.planned.plan.written_torch_tensors.values())
        if isinstance(self.queued, QueuedLaunch):
            self.events = [self.queued.enqueue(self.events)]
        elif self.drive.is_awaited and launch_watcher.get() is None:
            self.queued = BackgroundLaunch(self.planned.run, self.planned.plan, self.planned.gpu)
        else:
            self.planned.run()

    def _forget(self) -> None:
        self.planned, self._arguments = None, {}


class HostCopyStep(Step):
    def __init__(self, site: CallSite, inputs: Sequence[Step], source: Any) -> None:
        self._source = source
        super().__init__("to_host", site, inputs)

    def issue(self) -> None:
        self.value = map_arrays(self._source, host_result if self.drive.captured is None else self._noted)

    def _noted(self, array: Any) -> HostCopy:
        assert self.drive.captured is not None
        if isinstance(array, HostCopy):
            return array
        self.drive.captured.append(copy := HostCopy(array))
        return copy

    def _forget(self) -> None:
        self._source = None


class ThenStep(Step):
    """Calls a function on the values of its inputs. The function gives a step, or else the value."""

    def __init__(
        self, name: str, site: CallSite, inputs: Sequence[Step], function: Callable[..., Any]
    ) -> None:
        self._sources = list(inputs)
        self._function: Callable[..., Any] | None = function
        # What the function recorded on arrays that the rest of the chain holds.
        self.promised: list[loans.Ticket] = []
        super().__init__(name, site, inputs)

    @property
    def needs_results(self) -> bool:
        return self._function is not None

    def issue(self) -> Step | None:
        values = [step.value for step in self._sources]
        if self._function is None:
            (self.value,) = values
            return None
        if any(isinstance(array, HostCopy) for array in arrays_in(values)):
            raise LaunchError(
                "a graph cannot pass on what to_host gives, since the chain is captured only once",
                self.ticket.site.span,
                hint="Make to_host the last step, and work on the result of each replay.",
            )
        with loans.inside_then(self.ticket, self.drive.captured is not None) as self.promised:
            made = self._function(*values)
        self._function = None
        if not isinstance(made, Step):
            self.value = made
            return None
        if made.ticket.comes_after(self.ticket) or made is self:
            raise LaunchError("the function of then() returns an op that waits for it", self.ticket.site.span)
        self._sources = [made]
        return made

    def _forget(self) -> None:
        self._sources, self._function = [], None
