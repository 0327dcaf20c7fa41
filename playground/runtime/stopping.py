"""Interrupts a launch that runs in a background thread, which Ctrl-C cannot reach."""

from __future__ import annotations

import threading
from contextvars import ContextVar

# Is set in the thread that runs the launch.
stop_request: ContextVar[threading.Event | None] = ContextVar("stop_request", default=None)


def interrupt_if_requested() -> None:
    """Raises only once, since stopping a kernel on a GPU involves another wait."""
    if (request := stop_request.get()) is not None and request.is_set():
        request.clear()
        raise KeyboardInterrupt
