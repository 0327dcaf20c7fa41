"""Calls clang in a child process, so that no C++ can hang, fill or crash the notebook's own.

The child is started by the first call, and is kept for the next. One that goes beyond a limit is killed.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from playground.diagnostics import CompileError

MOST_SECONDS = 4.0
MOST_BYTES = 1 << 30
# Clang does not give back all that it takes, so a child that has grown this large is not kept.
_MOST_KEPT_BYTES = 1 << 28
_POLL_SECONDS = 0.02
_USUAL_CAUSES = (
    "Look for a macro or a template that expands to a huge amount of code, an expression that is nested "
    "thousands deep, or an #include of something that is not a source file."
)


class _Child:
    def __init__(self) -> None:
        # Importing psutil would slow every notebook, and most have no C++.
        import psutil

        self.owner = os.getpid()
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("child_main.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            # The stop button interrupts a whole process group. Only the notebook should hear it.
            start_new_session=True,
        )
        self._usage, self._gone = psutil.Process(self.process.pid), psutil.Error

    @property
    def is_usable(self) -> bool:
        return self.owner == os.getpid() and self.process.poll() is None

    def usage(self) -> tuple[float, int]:
        """Seconds of processor time, and bytes. On Windows, a virtual environment's Python is a launcher."""
        with suppress(self._gone):
            launched = self._usage.children() if os.name == "nt" else []
            process = launched[0] if launched else self._usage
            return sum(process.cpu_times()[:2]), process.memory_info().rss
        return 0.0, 0

    def ask(self, request: bytes) -> tuple[bool, Any]:
        replies: list[tuple[bool, Any]] = []
        exchange = threading.Thread(target=self._exchange, args=(request, replies), daemon=True)
        # Processor time is what counts, so that a busy machine refuses nothing that an idle one accepts.
        first = seconds = self.usage()[0]
        last_progress = time.monotonic()
        exchange.start()
        while True:
            exchange.join(_POLL_SECONDS)
            if not exchange.is_alive():
                break
            now, nbytes = self.usage()
            if now != seconds:
                seconds, last_progress = now, time.monotonic()
            if nbytes > MOST_BYTES:
                raise _refusal(f"needs more than {MOST_BYTES >> 20:,} MiB of memory")
            if max(seconds - first, time.monotonic() - last_progress) > MOST_SECONDS:
                raise _refusal(f"needs more than {MOST_SECONDS:g} seconds")
        if not replies:
            raise _refusal("crashed when it tried")
        return replies[0]

    def _exchange(self, request: bytes, replies: list[tuple[bool, Any]]) -> None:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        with suppress(OSError, ValueError, EOFError, pickle.UnpicklingError):
            pickle.dump(request, self.process.stdin)
            self.process.stdin.flush()
            replies.append(pickle.load(self.process.stdout))

    def end(self) -> None:
        if self.owner == os.getpid():
            self.process.kill()
            # Leaving the block closes the pipes, and waits.
            with suppress(OSError), self.process:
                pass


def _refusal(problem: str) -> CompileError:
    return CompileError(f"clang {problem} to read this C++", hint=_USUAL_CAUSES)


_child: _Child | None = None
_lock = threading.RLock()


def in_child(function: str, /, *arguments: object) -> Any:
    """Calls "module:function" in the child, in our working folder. The child imports no `__init__.py` of
    `playground` itself, so it starts quickly if that module needs little else."""
    global _child  # noqa: PLW0603
    search_path = [str(Path(entry).absolute()) for entry in sys.path]
    request = pickle.dumps((search_path, str(Path.cwd()), function, pickle.dumps(arguments)))
    with _lock:
        try:
            if _child is None or not _child.is_usable:
                stop()
                _child = _Child()
            has_returned, result = _child.ask(request)
        except BaseException:
            stop()
            raise
        if _child.usage()[1] > _MOST_KEPT_BYTES:
            stop()
    if not has_returned and isinstance(result, RecursionError | MemoryError):
        raise _refusal("ran out of room when it tried")
    if not has_returned:
        raise result
    return result


@atexit.register
def stop() -> None:
    global _child
    with _lock:
        ending, _child = _child, None
    if ending is not None:
        ending.end()
