"""A stand-in for CuPy whose streams run late, and in any order that CUDA allows.

A real GPU forgives most missing waits, and CI has none. Here nothing runs until the host waits for it, the
next operation is drawn at random from all streams, and memory is checked to be alive when it is touched.
Kernels run on the simulator, but for one named `forever`, which on zeros runs until it is told to stop.
"""

import ctypes
import itertools
import random
import weakref
from collections import deque
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np

import playground as pg
from playground.cuda import status, toolchain
from playground.ir.faults import Geometry
from playground.ir.reports import ReportStop
from playground.lazy import streams
from playground.runtime import backend, gpu, in_flight
from playground.simulator import GlobalArray, simulate

_GARBAGE = 0xAB
# Kernels remember what they loaded on each device, so each model is a device of its own.
_device_numbers = itertools.count(100)


def _bytes_at(address, count):
    return np.frombuffer((ctypes.c_uint8 * count).from_address(address), np.uint8)


class CudaError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"status {status}")
        self.status = status


class Memory:
    def __init__(self, model, nbytes):
        block = np.full(nbytes + 256, _GARBAGE, np.uint8)
        start = -block.ctypes.data % 256
        self.ptr, self.size = block.ctypes.data + start, nbytes
        # The bytes outlive their owner, so that no address is used twice.
        model.blocks.append((self.ptr, block[start : start + nbytes], weakref.ref(self)))


class PinnedMemory(bytearray):
    @property
    def ptr(self):
        return np.frombuffer(self, np.uint8).ctypes.data


class Event:
    def __init__(self, model, disable_timing=False):
        self.model, self.ptr = model, self
        self.recorded = self.reached = 0

    @property
    def done(self):
        self.model.tick()
        return self.reached >= self.recorded and not self.model.error


class Stream:
    def __init__(self, model, non_blocking=False):
        self.model, self.ptr = model, next(model.handles)
        # Each operation returns False while it cannot finish.
        self.queue, self.captured = deque(), None
        model.streams[self.ptr] = self

    def put(self, operation):
        (self.queue if self.captured is None else self.captured).append(operation)

    @property
    def done(self):
        self.model.tick()
        return not self.queue and not self.model.error

    def synchronize(self):
        with mock.patch.object(self.model, "on_tick", tuple):  # No interrupt gets through.
            if any(self.done for _ in range(100_000)):
                return
        raise AssertionError("the host would block for ever")

    def record(self, event=None):
        event = event or Event(self.model)
        number = event.recorded = event.recorded + 1
        self.put(lambda: setattr(event, "reached", number))
        return event

    def wait_event(self, event):
        number = event.recorded
        self.put(lambda: event.reached >= number)

    def begin_capture(self):
        self.captured = []

    def end_capture(self):
        operations, self.captured = self.captured, None

        def launch():
            self.model.graph_launches += 1
            self.model.current.queue.extend(operations)

        return SimpleNamespace(launch=launch)

    def __enter__(self):
        self._before, self.model.current = self.model.current, self

    def __exit__(self, *_):
        self.model.current = self._before


class ModelGpu:
    def __init__(self, seed, has_watchdog=False):
        self.random, self.number = random.Random(seed), next(_device_numbers)
        self.blocks, self.streams, self.handles = [], {}, itertools.count()
        self.current = Stream(self)
        # 1 is another name of the default stream.
        self.streams[next(self.handles)] = self.current
        # The kernel and the stream of each launch, as they are enqueued.
        self.launches = []
        self.graph_launches = 0
        # The code that every query gives once a kernel has crashed.
        self.error = 0
        self.modules, self.loading, self.functions = set(), None, {}
        # Is called each time that the host looks at the GPU.
        self.on_tick = lambda: None
        properties = {"name": b"model", "major": 7, "minor": 5, "multiProcessorCount": 4, "l2CacheSize": 64}
        properties["kernelExecTimeoutEnabled"] = int(has_watchdog)
        runtime = SimpleNamespace(
            getDevice=lambda: self.number,
            pointerGetAttributes=lambda _: SimpleNamespace(device=self.number),
            getDeviceProperties=lambda _: properties,
            memcpyAsync=self.copy,
            memsetAsync=lambda to, byte, n, on: self.streams[on].put(lambda: self.touch(to)[:n].fill(byte)),
            eventRecord=lambda event, on: self.streams[on].record(event),
            streamWaitEvent=lambda on, event: self.streams[on].wait_event(event),
            streamIsCapturing=lambda on: self.streams[on].captured is not None,
            streamQuery=lambda on: 0 if self.streams[on].done else self.error or 600,
            eventQuery=lambda event: 0 if event.done else self.error or 600,
            memcpyDefault=None,
            memcpyHostToDevice=None,
            CUDARuntimeError=CudaError,
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            driver=SimpleNamespace(
                CUDADriverError=CudaError, moduleUnload=self.modules.remove, launchKernel=self.launch_packed
            ),
            memory=SimpleNamespace(OutOfMemoryError=MemoryError),
            Device=lambda _: nullcontext(),
            Memory=lambda nbytes: Memory(self, nbytes),
            alloc=lambda nbytes: Memory(self, nbytes),
            alloc_pinned_memory=PinnedMemory,
            Stream=lambda non_blocking=False: Stream(self),
            Event=lambda disable_timing=False: Event(self),
            get_current_stream=lambda _=0: self.current,
        )

    @property
    def is_idle(self):
        return not any(stream.queue for stream in self.streams.values())

    @property
    def live_bytes(self):
        return sum(data.size for _, data, owner in self.blocks if owner())

    def tick(self):
        self.on_tick()
        if busy := [stream.queue for stream in dict.fromkeys(self.streams.values()) if stream.queue]:
            queue = self.random.choice(busy)
            if queue[0]() is not False:
                queue.popleft()

    def _block(self, address):
        return next((block for block in self.blocks if 0 <= address - block[0] < block[1].size), None)

    def touch(self, address):
        start, data, owner = self._block(address)
        assert owner() is not None, "the GPU used memory that had been freed"
        return data[address - start :]

    def copy(self, target, source, nbytes, _kind, stream):
        # Like CUDA, it reads pageable memory before it returns.
        staged = None if self._block(source) else _bytes_at(source, nbytes).copy()

        def move():
            landing = self.touch(target) if self._block(target) else _bytes_at(target, nbytes)
            landing[:nbytes] = self.touch(source)[:nbytes] if staged is None else staged

        self.streams[stream].put(move)

    def RawModule(self, path):  # noqa: N802
        """The simulator cannot run the file, so it runs the build that the file was made for."""
        build, module = self.loading, SimpleNamespace(ptr=next(self.handles))
        self.loading = None
        handle = module.ptr
        self.modules.add(handle)

        def launch(grid, block, parameters, shared_bytes, stream, _cooperative):
            assert handle in self.modules
            stream = self.current if stream is None else self.streams[stream.ptr]
            self.launches.append((build().source.name, stream))
            stream.put(lambda: self.run(build(), Geometry(grid, block, shared_bytes), parameters))

        launch.ptr, self.functions[handle] = handle, (launch, build)
        function = SimpleNamespace(kernel=launch, max_dynamic_shared_size_bytes=0)
        return SimpleNamespace(module=module, get_function=lambda _: function)

    def launch_packed(self, handle, *numbers):
        """The driver's own launch, which is given a table with the address of each parameter."""
        (launch, build), (*_, shared_bytes, stream, table, _) = self.functions[handle], numbers
        kinds = ["u8" if value.type.points_to else value.dtype.numpy for value in build().lowered.inputs]
        kinds = [*map(np.dtype, kinds), np.dtype("u8")]
        addresses = _bytes_at(table, 8 * len(kinds)).view("u8").tolist()
        parameters = [
            _bytes_at(at, kind.itemsize).view(kind)[0] for at, kind in zip(addresses, kinds, strict=True)
        ]
        launch(numbers[:3], numbers[3:6], parameters, shared_bytes, SimpleNamespace(ptr=stream), False)

    def image_of(self, build):
        self.loading = weakref.ref(build)
        return b"no code"

    def run(self, build, geometry, parameters):
        report = self.touch(int(parameters[-1]))
        head = report[: status.HEAD.itemsize].view(status.HEAD)
        if build.source.name == "forever" and not self.touch(int(parameters[0]))[:4].any():
            if head["stop"][0]:
                head["stopped_in"] = 1 + [type(op) for op in build.final.sites].index(ReportStop)
            return bool(head["stop"][0])
        assert not report[8 : status.HEAD.itemsize].any(), "a launch found its status in use"
        arrays, scalars = {}, {}
        for value, given in zip(build.lowered.inputs, parameters, strict=False):
            if not value.type.points_to:
                scalars[value] = given.view(value.dtype.numpy).item()
                continue
            (buffer,) = value.type.points_to
            start = self._block(int(given))[0]
            flat = self.touch(start).view(buffer.dtype.numpy)
            arrays[buffer] = GlobalArray(flat, (int(given) - start) // flat.itemsize)
        if fault := simulate(build.source, geometry, arrays, scalars).fault:
            spans = [op.span for op in build.final.sites]
            head["faulting_threads"], head["fault_site"] = 1, 1 + spans.index(fault.labels[0].span)
            head["inverted_lowest_thread"] = 2**64 - 1
            _bytes_at(int(report[status.HEAD.itemsize :][:8].view("u8")[0]), 1)[0] = 1
        return True


@contextmanager
def model_gpu(seed=0, has_watchdog=False):
    model = ModelGpu(seed, has_watchdog)
    with (
        mock.patch.object(toolchain, "cupy", return_value=model),
        mock.patch.object(backend, "_why_no_gpu", return_value=None),
        mock.patch.object(gpu.Gpu, "_image", model.image_of),
        mock.patch.object(gpu.Gpu, "loss", None),
        mock.patch.dict(gpu._gpus, clear=True),
        mock.patch.dict(in_flight.in_flight, clear=True),
        mock.patch.object(in_flight, "MOST_IN_FLIGHT", 16),
        pg.use("gpu"),
    ):
        try:
            yield model
        finally:
            streams.pool_of.cache_clear()
