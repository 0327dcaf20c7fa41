"""The lazy op that users hold."""

from __future__ import annotations

import contextlib
import inspect
import numbers
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from playground.diagnostics import LaunchError, a_or_an, count_of
from playground.runtime import loans, sites
from playground.runtime.arrays import is_array
from playground.runtime.display import Displayable
from playground.runtime.geometry import stream_handle
from playground.runtime.partition import Partitioned, partition, whole
from playground.runtime.planner import Planner
from playground.runtime.tensors.tensor import Tensor

from . import scheduler
from .graph import Graph, capture
from .recording import launch_step, read_step
from .steps import Drive, HostCopy, PickStep, Step, ThenStep, map_arrays
from .streams import Stream

_MOST_NAMES = 4


class Op(Displayable):
    """Work that is recorded and has not been waited for. `k.lazy(...)` makes one.

    It owns its outputs and borrows its inputs until it has finished, is cancelled or is dropped.
    """

    def __init__(self, step: Step) -> None:
        self._step = step

    # More of the chain

    def first(self) -> Op:
        """The first of the results: for a launch, its first argument."""
        return self[0]

    def last(self) -> Op:
        """The last of the results."""
        return self[-1]

    def __getitem__(self, position: int) -> Op:
        if not isinstance(position, numbers.Integral):
            raise LaunchError(
                f"an op's results are picked by one integer, not by {position!r}",
                sites.here().span,
                hint="For a view of an array that it yields, write op.then(lambda array: array[...]).",
            )

        def choose(value: Any) -> Any:
            if not isinstance(value, tuple | list) or not -len(value) <= position < len(value):
                raise LaunchError(
                    f"this op yields {_kind_of(value)}, so it has no result [{position}]", site.span
                )
            return value[position]

        site = sites.here()
        return self._picked(choose)

    def __iter__(self) -> Iterator[Op]:
        """Splits it, as in `z, x, y = add.lazy(...)`."""
        if not isinstance(value := self._step.value, tuple):
            raise LaunchError(
                "this op cannot be unpacked, because it does not yet have several results",
                sites.here().span,
                hint="Take them one by one, as op[0], or unpack what sync() returns.",
            )
        return (self[position] for position in range(len(value)))

    def partition(self, tile_shape: int | Sequence[int]) -> Op:
        """Cuts up the array that it yields."""
        return self._on_its_array("partition", lambda array: partition(array, tile_shape))

    def unpartition(self) -> Op:
        """Puts each partition that it yields together again."""
        return self._picked(lambda value: map_arrays(value, whole))

    def reshape(self, *shape: int | Sequence[int]) -> Op:
        """A view of the array that it yields."""
        return self._on_its_array("reshape", lambda array: _reshaped(array, shape))

    def to_host(self) -> Op:
        """Yields a NumPy copy of each array."""
        return Op(read_step(self._step, sites.here()))

    def then(self, function: Callable[..., Any]) -> Op:
        """Once this op has finished, calls `function` on its result and goes on with the op that it returns.

        A function with a parameter for each of several results is given them singly. What it returns need not
        be an op.
        """
        if not callable(function):
            raise LaunchError(
                f"then() takes a function, but is given {_kind_of(function)}",
                sites.here().span,
                hint="Write op.then(lambda result: k.lazy(...)).",
            )
        site = sites.here()
        if inspect.iscoroutinefunction(function):
            raise LaunchError(
                "then() cannot wait for an async function",
                site.span,
                hint="Await the op inside that function, or return the next op from a plain one.",
            )

        def call(value: Any) -> Any:
            made = function(*_arguments_for(function, value, site))
            return _step_of(made) if _has_ops(made) else made

        return Op(ThenStep("then", site, [self._step], call))

    # Driving

    def sync(self) -> Any:
        """Runs the chain, if it has not run, and waits for its result."""
        loans.require_free(())
        return scheduler.sync(self._step, Drive())

    def sync_on(self, stream: Any) -> Any:
        """As `sync`, on this one stream of CuPy, PyTorch or Numba. 0 and None are the default stream."""
        if isinstance(stream, int) and stream:
            raise LaunchError(
                f"{stream} is not a CUDA stream", hint="Pass the stream itself, not its handle."
            )
        loans.require_free(())
        return scheduler.sync(self._step, Drive(Stream(stream_handle(stream) or 0, stream)))

    def __await__(self) -> Generator[Any, None, Any]:
        return scheduler.wait(self._step).__await__()

    def cancel(self) -> bool:
        """Stops the chain and takes its tensors back. False if it had already ended."""
        return scheduler.cancel(self._step)

    def graph(self) -> Graph:
        """Captures the chain, which then runs each time the graph is replayed. The op is used up."""
        return capture(self._step)

    # Showing

    @property
    def state(self) -> loans.State:
        """One of "recorded", "running", "finished", "failed", "cancelled", "taken over" and "captured"."""
        return self._step.ticket.state

    def __repr__(self) -> str:
        names = [ticket.name for ticket in self._step.ticket.history()]
        if len(names) > _MOST_NAMES:
            names[_MOST_NAMES - 2 : -1] = [f"{len(names) - _MOST_NAMES + 1:,} more"]
        return f"Op({', '.join(names) or 'nothing to run'}; {self.state})"

    def __array__(self, *_: object, **__: object) -> Any:
        raise LaunchError("an op has no values until it has run", hint="Call op.to_host().sync().")

    # Internal

    def _picked(self, choose: Callable[[Any], Any]) -> Op:
        return Op(PickStep(sites.here(), [self._step], choose))

    def _on_its_array(self, verb: str, change: Callable[[Any], Any]) -> Op:
        def choose(value: Any) -> Any:
            if isinstance(value, HostCopy):
                raise LaunchError(
                    f"in a graph, {verb}() cannot follow to_host()", site.span, hint="Put it before."
                )
            if not is_array(whole(value)):
                raise LaunchError(
                    f"{verb}() needs one array, but this op yields {_kind_of(value)}",
                    site.span,
                    hint="Choose one first, with first(), last() or op[i].",
                )
            return change(whole(value))

        site = sites.here()
        return self._picked(choose)


def zip(*ops: Any) -> Op:
    """An op that yields the results of all these. Those that do not depend on each other may overlap."""
    if len(ops) == 1 and isinstance(ops[0], list | Generator):
        ops = tuple(ops[0])
    return Op(PickStep(sites.here(), list(map(_step_of, ops)), lambda *values: values))


def _step_of(thing: Any) -> Step:
    if isinstance(thing, Op):
        return thing._step
    if not _has_ops(thing):
        return PickStep(sites.here(), [], lambda: thing)
    if isinstance(thing, dict):
        keys = list(thing)
        steps = list(map(_step_of, thing.values()))
        return PickStep(sites.here(), steps, lambda *values: {keys[n]: each for n, each in enumerate(values)})
    return PickStep(sites.here(), list(map(_step_of, thing)), lambda *values: values)


def _reshaped(array: Any, shape: tuple[int | Sequence[int], ...]) -> Any:
    view = Tensor(array).reshape(*shape)
    # What to_host gives stays a NumPy array.
    return view._for_launch().owner if isinstance(array, np.ndarray) else view


def _has_ops(thing: Any) -> bool:
    thing = list(thing.values()) if isinstance(thing, dict) else thing
    return isinstance(thing, Op) or (isinstance(thing, tuple | list) and any(map(_has_ops, thing)))


def record(kernel: Planner, arguments: Mapping[str, Any]) -> Op:
    for parameter in kernel._builds().header.parameters:
        name, role = parameter.name, parameter.role
        value = op._step.value if isinstance(op := arguments.get(name), Op) else None
        if isinstance(value, tuple):
            raise LaunchError(
                f"{name} is given an op that yields {_kind_of(value)}",
                sites.here().span,
                hint="Choose one, as in op.first().unpartition().",
            )
        if isinstance(value, Partitioned) and role not in (None, "Partition"):
            raise LaunchError(
                f"{name} is a {role}, but is given an op that yields a partition",
                sites.here().span,
                hint="Put it together again, as in op.first().unpartition().",
            )
    given = {name: each._step if isinstance(each, Op) else each for name, each in arguments.items()}
    return Op(launch_step(kernel, given, sites.here()))


def _kind_of(value: Any) -> str:
    if isinstance(value, tuple | list):
        return count_of(len(value), "result")
    if isinstance(value, Op):
        return "an op"
    return (
        "one array"
        if is_array(whole(value)) or isinstance(value, HostCopy)
        else a_or_an(type(value).__name__)
    )


def _arguments_for(function: Callable[..., Any], value: Any, site: sites.CallSite) -> tuple[Any, ...]:
    """The results singly, only if it could not be called on the whole."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return (value,)
    for arguments in [(value,), value] if isinstance(value, tuple) else [(value,)]:
        with contextlib.suppress(TypeError):
            return signature.bind(*arguments).args
    raise LaunchError(
        f"the function of then() takes {signature}, but the op yields {_kind_of(value)}",
        site.span,
        hint="Give it one parameter for all that the op yields, or one for each result.",
    )
