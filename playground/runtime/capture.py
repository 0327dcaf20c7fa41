"""A capture into a CUDA graph that another library makes, as `torch.cuda.graph` and CuPy's streams do."""

from __future__ import annotations

import ctypes
import importlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from playground.cuda import toolchain
from playground.diagnostics import LaunchError

# True while a launch is prepared beside a capture. Nothing may then wait for the user's streams.
is_beside_a_capture = ContextVar("is_beside_a_capture", default=False)


def torch_stream_getter() -> Callable[[int], int]:
    """Gives PyTorch's current stream on a device. The public way takes longer than a launch."""
    torch = sys.modules["torch"]
    quick = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return quick or (lambda device: torch.cuda.current_stream(device).cuda_stream)


def current_streams() -> list[int]:
    """CuPy's and PyTorch's, but for the default stream. Neither library is imported or started for this."""
    handles = []
    if "cupy" in sys.modules and toolchain.has(toolchain.cupy):
        handles.append(toolchain.cupy().cuda.get_current_stream().ptr)
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        handles.append(torch_stream_getter()(torch.cuda.current_device()))
    return [handle for handle in handles if handle]


def captured_stream(asked: int | None = None) -> int | None:
    """The stream that is being captured, if it is the one that a launch asked for, or a current one."""
    for handle in [asked, *current_streams()]:
        if handle and toolchain.cupy().cuda.runtime.streamIsCapturing(handle):
            return handle
    return None


def _driver() -> Any:
    return importlib.import_module("cuda.bindings.driver")


def _answer(call: Any, *arguments: Any) -> list[Any]:
    code, *values = call(*arguments)
    if code:
        raise LaunchError(f"CUDA reported an error during a capture: {code.name}")
    return list(values)


@contextmanager
def beside_the_capture() -> Iterator[None]:
    """Inside, this thread may compile, load and allocate, on a stream of its own that is not captured."""
    driver = _driver()
    exchange = driver.cuThreadExchangeStreamCaptureMode
    (mode,) = _answer(exchange, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED)
    token = is_beside_a_capture.set(True)
    try:
        with toolchain.cupy().cuda.Stream(non_blocking=True) as stream:
            yield
            stream.synchronize()
    finally:
        is_beside_a_capture.reset(token)
        exchange(mode)


def capture_number(stream: int) -> int:
    """It is different for each capture of the process."""
    return int(_answer(_driver().cuStreamGetCaptureInfo, stream)[1])


class GraphLifetime:
    """Tells when the graph that a stream is captured into, and every executable graph made of it, is gone.

    CUDA says so by calling a C function on a thread of its own. Python code there could wait for ever for the
    interpreter's lock, so the function is the one that releases a plain lock.
    """

    _allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    _acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(
        ("PyThread_acquire_lock", ctypes.pythonapi)
    )

    def __init__(self, stream: int) -> None:
        driver, self._lock, self._is_over = _driver(), GraphLifetime._allocate(), False
        GraphLifetime._acquire(self._lock, False)
        release = ctypes.cast(ctypes.pythonapi.PyThread_release_lock, ctypes.c_void_p).value
        unordered = driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC.value
        (watcher,) = _answer(driver.cuUserObjectCreate, self._lock, driver.CUhostFn(release), 1, unordered)
        graph = _answer(driver.cuStreamGetCaptureInfo, stream)[2]
        moved = driver.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE.value
        _answer(driver.cuGraphRetainUserObject, graph, watcher, 1, moved)

    def is_over(self) -> bool:
        self._is_over = self._is_over or bool(GraphLifetime._acquire(self._lock, False))
        return self._is_over
