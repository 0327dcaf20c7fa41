"""One GPU, through CuPy: its memory, its streams, and the status that kernels report to."""

from __future__ import annotations

import math
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from playground.cuda import nvrtc, status, toolchain
from playground.diagnostics import LaunchError
from playground.ir.targets import Target
from playground.ir.types import Array

from . import watchdog
from .arrays import ArrayArgument
from .builds import Build
from .cache import cached_build, cubin_file
from .capture import is_beside_a_capture
from .stopping import interrupt_if_requested

# A short kernel is waited for without sleeping, which would add to its latency.
_BUSY_WAIT_SECONDS = 0.002
_SLEEP_SECONDS = 0.0002
STOPPING_SECONDS = 5
_NOT_READY = 600
# The driver and the runtime number their errors alike.
_OUT_OF_MEMORY = 2
_TIMED_OUT, _LAUNCH_FAILED = 702, 719
# After one of these, such as an illegal address or a trap, CUDA refuses all work until the process ends.
_FATAL = frozenset((214, 700, _TIMED_OUT, 710, 714, 715, 716, 717, 718, _LAUNCH_FAILED))


def pause_after(waited_seconds: float) -> float:
    return _SLEEP_SECONDS if waited_seconds > _BUSY_WAIT_SECONDS else 0


def stuck() -> LaunchError:
    return LaunchError(
        "an interrupted kernel is still running on the GPU",
        hint="If its threads wait at a barrier that others skipped, only restarting Python ends it.\n"
        'Until then, pg.use("sim") runs kernels on the simulator, which finds such a barrier.',
    )


def _status(error: Exception) -> int | None:
    return getattr(error, "status", None)


class OnStream(NamedTuple):
    """CuPy's launch takes any object that has a `ptr`."""

    ptr: int


class Gpu:
    # Why no GPU can be used any more, once the context is lost.
    loss: ClassVar[toolchain.Unavailable | None] = None

    def __init__(self, number: int) -> None:
        self.cupy = toolchain.cupy()
        self.cuda, self.runtime = self.cupy.cuda, self.cupy.cuda.runtime
        self.errors = (
            self.cuda.memory.OutOfMemoryError,
            self.runtime.CUDARuntimeError,
            self.cuda.driver.CUDADriverError,
        )
        self.number = number
        self.device = self.cuda.Device(number)
        properties = self.runtime.getDeviceProperties(number)
        self.name: str = properties["name"].decode()
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.target = Target(10 * properties["major"] + properties["minor"], self.multiprocessors)
        self.cache_bytes: int = properties["l2CacheSize"]
        self.has_watchdog = bool(properties.get("kernelExecTimeoutEnabled"))
        # There is one status, so one launch at a time may use it.
        self.lock = threading.RLock()
        # A kernel was told to stop, and has not been seen to end.
        self.is_stuck = False
        # An event after each launch of a lazy op that has not been seen to end.
        self.queued: set[Any] = set()
        # The streams that have launches which nobody has waited for, each with what keeps it alive.
        self.unsynchronised: dict[int, object] = {}
        # The modules of builds that no longer exist.
        self._unused_modules: list[Any] = []
        with self.in_use():
            self.status = self.cuda.Memory(status.STATUS_BYTES)
            # Word 0 is raised by a kernel that has something to report, and word 1 always holds 1,
            # so that it can be copied into a stop word.
            self._pinned = self.cuda.alloc_pinned_memory(16)
            self.attention = np.frombuffer(self._pinned, np.uint64, 2)
            self.attention[:] = 0, 1
            # The same words, which are quicker to read like this.
            self.attention_flag = self.attention.data
            self._control = self.cuda.Stream(non_blocking=True)
            self.clear_status()
            self.copy_in(self.status.ptr + status.HEAD.itemsize, np.array([self._pinned.ptr], np.uint64))
            self.stream.synchronize()

    @property
    def stream(self) -> Any:
        return self.cuda.get_current_stream(self.number)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if (loss := Gpu.loss) is not None:
            raise LaunchError(f"the GPU and its arrays cannot be reached. {loss.problem}", hint=loss.fix)
        try:
            with self.lock, self.device:
                if self.is_stuck:
                    self._require_free()
                    self.clear_status()
                yield
        except self.errors as error:
            raise self.explain(error) from None

    def explain(self, error: Exception, kernel: str = "") -> LaunchError:
        """Turns one of CuPy's `errors` into ours, and remembers if it ended the context."""
        if isinstance(error, self.cuda.memory.OutOfMemoryError) or _status(error) == _OUT_OF_MEMORY:
            return LaunchError(
                f"the GPU is out of memory: {error}", hint="Free some arrays, or use smaller ones."
            )
        when = f" while {kernel} ran" if kernel else ""
        if _status(error) not in _FATAL:
            return LaunchError(
                f"CUDA reported an error{when}: {error}",
                hint='If every launch now fails, restart Python, or call pg.use("sim").',
            )
        Gpu.loss = toolchain.Unavailable(
            f"The CUDA context was lost{when}.", "Restart Python to use the GPU again."
        )
        # This also sends warm launches through the full checks, which report the loss.
        self.is_stuck = True
        problem = f"the CUDA context was lost{when}"
        cause = "Code without bounds checks can do this: C++ that is left to NVRTC, Tile IR, "
        cause += "checks=False, or another library's."
        if _status(error) == _TIMED_OUT:
            problem += ", because the display's watchdog ended a kernel that ran too long"
            cause = watchdog.ADVICE
        elif _status(error) == _LAUNCH_FAILED and self.has_watchdog:
            # Windows often reports a time-out with this code.
            cause += f"\nSo can the display's watchdog, if a kernel runs for seconds. {watchdog.ADVICE}"
        return LaunchError(
            f"{problem}: {error}",
            hint=f"{cause}\n"
            "The arrays on the GPU are gone, and only restarting Python brings the GPU back.\n"
            'Until then kernels run on the simulator, unless pg.use("gpu") is in force.',
        )

    def load(self, build: Build) -> Any:
        if self.number not in build.loaded:
            try:
                with cubin_file(self._image(build)) as path:
                    # Loading and unloading may wait for all kernels, where no interrupt gets through.
                    self._wait_for_queued()
                    self._unload_unused_modules()
                    module = self.cupy.RawModule(path=path)
                    build.loaded[self.number] = module.get_function(build.entry)
                    weakref.finalize(build, self._unused_modules.append, module.module)
            except self.cuda.driver.CUDADriverError as error:
                if _status(error) in (_OUT_OF_MEMORY, *_FATAL):
                    raise
                driver, (compiler, fix) = toolchain.dotted(toolchain.driver().cuda_version), build.made_by()
                raise LaunchError(
                    f"the driver (CUDA {driver}) cannot load the cubin from {compiler}: {error}", hint=fix
                ) from None
        return build.loaded[self.number]

    def _unload_unused_modules(self) -> None:
        """CuPy would keep a module for every edit of a cell. Unloading may block, so no finaliser does it."""
        while self._unused_modules and not (is_beside_a_capture.get() or self.unsynchronised):
            module = self._unused_modules.pop()
            if handle := module.ptr:
                module.ptr = 0
                self.cuda.driver.moduleUnload(handle)

    def _image(self, build: Build) -> bytes:
        """Code for an older chip runs through its PTX, unless the driver is too old to read that."""
        build.require_runs_on(self.target)
        if build.target == self.target:
            return build.binary.cubin
        if not self.target.runs_code_for(build.target):
            raise LaunchError(
                f"code for {build.target.arch} cannot run on the {self.name}, which is {self.target.arch}"
            )
        if nvrtc.version() <= toolchain.driver().cuda_version:
            return build.binary.ptx.encode() + b"\0"
        return cached_build(build.cuda.text, self.target.arch).cubin

    def wait_for_streams(self, handles: Iterable[int | None]) -> None:
        """Makes the current stream wait for these, and for every launch that nobody has waited for."""
        if is_beside_a_capture.get():
            return
        stream = self.stream
        for handle in {*handles, *self.unsynchronised} - {None, stream.ptr}:
            event = self.cuda.Event(disable_timing=True)
            self.runtime.eventRecord(event.ptr, handle)
            stream.wait_event(event)

    def hold_back(self, handles: Iterable[int | None]) -> None:
        """Makes other streams wait for what this one has been given so far."""
        for handle in set(handles) - {None, self.stream.ptr}:
            event = self.stream.record()
            self.runtime.streamWaitEvent(handle, event.ptr)

    def is_done(self, answer: int) -> bool:
        """Reads a stream's or an event's query. CuPy's own `done` mistakes a crash for unfinished work."""
        if answer not in (0, _NOT_READY):
            raise self.runtime.CUDARuntimeError(answer)
        return not answer

    def wait(self, most_seconds: float = math.inf) -> bool:
        """Waits for the current stream. False if time ran out."""
        return self.poll(partial(self.runtime.streamQuery, self.stream.ptr), most_seconds)

    def _wait_for_queued(self) -> None:
        for event in self.queued:
            self.poll(partial(self.runtime.eventQuery, event.ptr))

    def poll(self, query: Callable[[], int], most_seconds: float = math.inf) -> bool:
        """Polls, because Python cannot be interrupted inside a call that blocks."""
        start = time.perf_counter()
        while not self.is_done(query()):
            if (waited := time.perf_counter() - start) > most_seconds:
                return False
            if seconds := pause_after(waited):
                interrupt_if_requested()
                time.sleep(seconds)
        return True

    def raise_stop_word(self, status_address: int) -> None:
        # A copy needs no multiprocessor, so it gets through however full the GPU is.
        self.runtime.memcpyAsync(
            status_address, self._pinned.ptr + 8, 8, self.runtime.memcpyHostToDevice, self._control.ptr
        )
        self._control.synchronize()

    def read_head(self, status_address: int) -> np.void:
        """The status of a launch that has ended. It is read on another stream, as later launches may hang."""
        head, kind = np.empty(1, status.HEAD), self.runtime.memcpyDefault
        self.runtime.memcpyAsync(head.ctypes.data, status_address, head.nbytes, kind, self._control.ptr)
        self._control.synchronize()
        return head[0]  # type: ignore[no-any-return]

    def stop_kernels(self) -> None:
        self.raise_stop_word(self.status.ptr)
        self.is_stuck = True
        self.is_stuck = not self.wait(STOPPING_SECONDS)
        self._require_free()

    def _require_free(self) -> None:
        if self.is_stuck and not self.is_done(self.runtime.streamQuery(self.stream.ptr)):
            raise stuck()

    def clear_status(self) -> None:
        self.attention[0], self.is_stuck = 0, False
        self.runtime.memsetAsync(self.status.ptr, 0, status.HEAD.itemsize, self.stream.ptr)
        self.stream.synchronize()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if nbytes:
            self.runtime.memcpyAsync(target, source, nbytes, self.runtime.memcpyDefault, self.stream.ptr)

    def copy_and_wait(self, target: int, source: int, nbytes: int, after: Iterable[int | None]) -> None:
        """A copy within the GPU, which starts once the streams in `after` have done their present work."""
        with self.in_use():
            self.wait_for_streams(after)
            self.copy(target, source, nbytes)
            self.wait()

    def copy_in(self, address: int, flat: Array) -> None:
        self._copy_pageable(address, flat.ctypes.data, flat.nbytes)

    def copy_out(self, flat: Array, address: int) -> Array:
        self._copy_pageable(flat.ctypes.data, address, flat.nbytes)
        return flat

    def _copy_pageable(self, target: int, source: int, nbytes: int) -> None:
        """Such a copy blocks uninterruptibly until the stream reaches it, so wait for the stream first."""
        self.wait()
        self.copy(target, source, nbytes)
        self.stream.synchronize()

    def download(self, array: ArrayArgument) -> Array:
        """A device array's flat run of elements."""
        if array.is_stand_in:
            raise ValueError("a stand-in for an array has no values")
        with self.in_use():
            self.wait_for_streams([array.stream])
            return self.copy_out(np.empty(array.span, array.dtype.numpy), array.device_address)

    def update(self, array: ArrayArgument, flat: Array) -> None:
        """Writes a device array's own elements, and leaves those in its gaps as they are now."""
        with self.in_use():
            self.wait_for_streams([array.stream])
            if array.span > array.placement.footprint.size:
                # The gaps are read and written back, and a lazy op may own them.
                self._wait_for_queued()
                current = self.download(array)
                array.shaped(current)[...] = array.shaped(flat)
                flat = current
            self.copy_in(array.device_address, flat)


_gpus: dict[int, Gpu] = {}
_opening = threading.Lock()


def gpu_numbered(number: int) -> Gpu:
    """There is one for each device, even if two threads ask at once, or each would have a lock of its own."""
    with _opening:
        if number not in _gpus:
            _gpus[number] = Gpu(number)
        return _gpus[number]


def gpu_holding(array: ArrayArgument) -> Gpu:
    assert array.placement.device is not None
    try:
        return gpu_numbered(array.placement.device)
    except toolchain.Unavailable as error:
        raise LaunchError(
            f"an argument is on a GPU, which cannot be reached: {error.problem}", hint=error.fix
        ) from None
