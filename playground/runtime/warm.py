"""Repeats a launch on a GPU without checking it again.

The checks depend on nothing but the kernel, its geometry, the scalars and where each array lies. A call that
matches an earlier one in all of these is as safe as that one was. A whole warm launch takes about 10
microseconds, so every line here counts. That is why it reads arrays by their own libraries' attributes.
"""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from playground.frontend.core.functions import AnyFunction, HoldsFunction
from playground.ir.types import DType, Number
from playground.ir.values import Value
from playground.safety.ownership import outputs_of

from .arrays import bump_versions
from .builds import Builds
from .capture import captured_stream, torch_stream_getter
from .in_flight import in_flight
from .loans import ArrayUse
from .on_gpu import Run
from .partition import Partitioned, use_of, whole
from .results import Launch
from .statuses import can_be_queued
from .tensors.tensor import Tensor

# Polls of the stream before the slower wait takes over, which can sleep.
_POLLS = range(100)

# Gives all that a launch's checks can learn from an argument, and adds to the streams that it must wait for.
Reader = Callable[[Any, list[int]], Hashable]


class _NotRepeatable(Exception):
    pass


def _plain(thing: Any, _: list[int]) -> Hashable:
    """The key must tell apart 1, 1.0 and True, and also 0.0 and -0.0, though Python calls them equal."""
    return thing.__class__, thing or repr(thing)


def _several(things: Any, streams: list[int]) -> Hashable:
    return tuple([_readers[type(thing)](thing, streams) for thing in things])


def _partition(thing: Partitioned, streams: list[int]) -> Hashable:
    array = thing.array
    return _readers[type(array)](array, streams), thing.tile_shape, thing._schedule


def _cupy(array: Any, _: list[int]) -> Hashable:
    memory = array.data
    return memory.ptr, memory.device_id, array.shape, array.strides, array.dtype


def _torch(stream_of: Callable[[int], int], tensor: Any, streams: list[int]) -> Hashable:
    if not tensor.is_cuda or tensor.is_neg() or tensor.is_conj():
        raise _NotRepeatable
    device = tensor.get_device()
    streams.append(stream_of(device))
    return tensor.data_ptr(), device, tensor.shape, tensor.stride(), tensor.dtype


def _ours(tensor: Tensor, streams: list[int]) -> Hashable:
    storage, view = tensor._storage, tensor._footprint
    if storage.device is None:
        raise _NotRepeatable
    if storage.is_shared and (stream := tensor._for_launch().stream) is not None:
        streams.append(stream)
    return (
        storage.address_of(view),
        storage.device,
        view.shape,
        view.strides,
        storage.dtype.name,
        storage.read_only,
        storage.torch_tensor is None,
    )


def _other(_: Any, __: list[int]) -> Hashable:
    raise _NotRepeatable


class _Readers(dict[type, Reader]):
    def __missing__(self, kind: type) -> Reader:
        torch = sys.modules.get("torch")
        reader: Reader = _other
        is_plain = kind in (bool, int, float, str, type(None), type, DType)
        if is_plain or issubclass(kind, np.number | np.bool_ | AnyFunction | HoldsFunction):
            reader = _plain
        elif (kind.__module__, kind.__name__) == ("cupy", "ndarray"):
            reader = _cupy
        elif torch is not None and kind in (torch.Tensor, torch.nn.Parameter):
            reader = partial(_torch, torch_stream_getter())
        self[kind] = reader
        return reader


_readers = _Readers({tuple: _several, Partitioned: _partition, Tensor: _ours})


def key_of(args: Iterable[Any], kwargs: dict[str, Any], streams: list[int]) -> Hashable:
    """None if an argument is on the host, or of a kind that only the full checks can read."""
    try:
        key = _several(args, streams)
        return (key, tuple(kwargs), _several(kwargs.values(), streams)) if kwargs else key
    except (_NotRepeatable, RuntimeError):  # A sparse tensor has no address.
        return None


def _torch_tensor_of(argument: Any) -> Any:
    array = whole(argument)
    return array._storage.torch_tensor if type(array) is Tensor else array


class WarmLaunch:
    def __init__(self, builds: Builds, run: Run, result: Launch, names: list[str]) -> None:
        """`names` are those of the arguments that were given, in the order of the call."""
        self.builds, self._run, self._result = builds, run, result
        outputs = outputs_of(run.plan.build.source)
        self._writes = {name: name in outputs for name in run.plan.arguments.arrays}
        self._torch_outputs = [names.index(name) for name in run.plan.written_torch_tensors]
        self._variables = run.plan.arguments.others
        self._can_be_queued = can_be_queued(run.plan) and run.time_limit == math.inf
        run.forget_arrays()
        gpu = run.gpu
        self._gpu, self._attention = gpu, gpu.attention.data
        self._streams = [] if run.plan.stream is None else [run.plan.stream]
        self._enqueue = partial(run.function, run.grid, run.block, run.parameters, run.shared_bytes)
        self._is_guarded = run.time_limit < math.inf

    def uses(self, arguments: Mapping[str, Any]) -> list[ArrayUse]:
        """Who holds an array changes from call to call, so that is still asked while any op holds one."""
        given = {**arguments, **self._variables}
        return [use_of(given[name], name, writes) for name, writes in self._writes.items()]

    def repeat(self, streams: list[int], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Launch | None:
        """None if the launch needs the full checks after all, as when another GPU is the current one."""
        gpu = self._gpu
        with gpu.lock:
            if gpu.is_stuck or gpu.runtime.getDevice() != gpu.number:
                return None
            stream = gpu.cuda.get_current_stream(gpu.number)
            if self._is_captured(stream, streams) or (gpu in in_flight and in_flight[gpu].is_unsettled):
                return None
            try:
                if self._streams or (streams and streams.count(stream.ptr) != len(streams)):
                    gpu.wait_for_streams(streams + self._streams)
                if self._is_guarded:
                    gpu.wait()
                self._enqueue(stream, self._run.is_cooperative)
                if self._torch_outputs:
                    # The host would otherwise only wait for the kernel now, so this costs no time.
                    self._bump_versions(args, kwargs)
                for _ in _POLLS:
                    if stream.done:
                        if not self._attention[0]:
                            return self._result
                        break
            except BaseException:
                # These stop an interrupted kernel, and turn CUDA's errors into ours.
                with gpu.in_use(), self._run.watched(quiet=False):
                    raise
            with gpu.in_use(), self._run.watched(quiet=False, time_limit=self._run.time_limit):
                return self._result

    def start(self, streams: list[int], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Launch | None:
        """As `repeat`, but it waits only if the host has work to do when the kernel has ended."""
        if not self._can_be_queued:
            return self.repeat(streams, args, kwargs)
        gpu = self._gpu
        with gpu.lock:
            if gpu.is_stuck or gpu not in in_flight or gpu.runtime.getDevice() != gpu.number:
                return None
            stream = gpu.cuda.get_current_stream(gpu.number)
            if self._is_captured(stream, streams):
                return None
            try:
                in_flight[gpu].start(self._run, stream, streams, (*args, *kwargs.values()), False)
            except gpu.errors as error:
                raise gpu.explain(error) from None
        if self._torch_outputs:
            self._bump_versions(args, kwargs)
        return self._result

    def _is_captured(self, current: Any, streams: list[int]) -> bool:
        """The default stream cannot be captured, and an argument that is PyTorch's has given its stream."""
        is_usual = streams and not (current.ptr or self._streams or any(streams))
        return not is_usual and captured_stream(self._run.plan.stream) is not None

    def _bump_versions(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        given = (*args, *kwargs.values())
        bump_versions([_torch_tensor_of(given[position]) for position in self._torch_outputs])

    def varied(self, parameters: tuple[Any, ...], scalars: dict[Value, Number]) -> WarmLaunch:
        """The same launch with other parameters, which the caller has checked."""
        warm, run = copy.copy(self), copy.copy(self._run)
        run.parameters, run.scalars, warm._run = parameters, scalars, run
        warm._enqueue = partial(run.function, run.grid, run.block, parameters, run.shared_bytes)
        return warm
