"""Runs an awaited launch in a thread if it cannot be queued on a GPU, so that the event loop goes on."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import Any, ClassVar

from playground.runtime.gpu import Gpu
from playground.runtime.plan import Plan
from playground.runtime.snapshots import Snapshot
from playground.runtime.stopping import stop_request

# A short launch ends within this time, and would otherwise compete with its own polling for Python's lock.
_HEAD_START_SECONDS = 0.002


class BackgroundLaunch:
    """Is polled like a `QueuedLaunch`. If it is stopped, its outputs on the host keep their old values."""

    # They run one at a time, so that what they print is in order.
    _running: ClassVar[BackgroundLaunch | None] = None

    def __init__(self, run: Callable[[], None], plan: Plan, gpu: Gpu | None) -> None:
        self._run, self._plan, self._gpu = run, plan, gpu
        # Each thread has its own current stream.
        self._stream: Any = None if gpu is None else gpu.stream
        self._stop, self._is_stopped = threading.Event(), False
        self._error: Exception | None = None
        self._thread: threading.Thread | None = None

    @classmethod
    def occupies(cls, gpu: Gpu) -> bool:
        """Whether any other use of that GPU would block."""
        return (running := cls._running) is not None and running._gpu is gpu

    def is_busy(self) -> bool:
        if self._thread is not None:
            return self._thread.is_alive()
        if self._is_stopped:
            return False
        if BackgroundLaunch._running is None:
            context = contextvars.copy_context()
            thread = threading.Thread(target=context.run, args=(self._work,), daemon=True)
            BackgroundLaunch._running, self._thread = self, thread
            thread.start()
            thread.join(_HEAD_START_SECONDS)
        return True

    def tell_to_stop(self) -> None:
        if not self._is_stopped:
            self._is_stopped = True
            self._stop.set()

    def fault(self) -> Exception | None:
        return self._error

    def _work(self) -> None:
        stop_request.set(self._stop)
        earlier: list[Snapshot] = []
        try:
            if self._gpu is not None:
                with self._gpu.in_use(), self._stream:
                    self._run()
            else:
                # The simulator may write a host array in place, one group of blocks after another.
                earlier = [Snapshot(array) for array in self._plan.outputs.values() if array.on_host]
                self._run()
        except KeyboardInterrupt:
            for snapshot in earlier:
                snapshot.restore()
        except Exception as error:
            self._error = error
        finally:
            BackgroundLaunch._running = None
