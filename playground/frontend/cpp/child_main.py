"""The program that `child.py` starts. It answers pickled calls until its parent has gone."""

from __future__ import annotations

import os
import pickle
import pkgutil
import queue
import signal
import sys
import threading
import traceback
import types
from pathlib import Path
from typing import BinaryIO

_PACKAGE = Path(__file__).parents[2]
# A long chain of `else if` or of `+` is a deep tree.
_STACK_BYTES = 1 << 27
_DEEPEST_CALL = 20_000


def _reply_to(request: bytes) -> bytes:
    try:
        sys.path[:], folder, function, arguments = pickle.loads(request)
        os.chdir(folder)
        return pickle.dumps((True, pkgutil.resolve_name(function)(*pickle.loads(arguments))))
    except Exception as error:
        error.add_note(f"In the process that runs clang:\n{traceback.format_exc(limit=-8)}")
        return pickle.dumps((False, error))
    finally:
        # Windows would not let the user delete a folder that we stay in.
        os.chdir(_PACKAGE)


def _answer(requests: queue.SimpleQueue[bytes], replies: BinaryIO) -> None:
    try:
        while True:
            replies.write(_reply_to(requests.get()))
            replies.flush()
    finally:
        os._exit(1)


def _main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The pipes move aside, so that nothing which clang reads or prints can be mistaken for a message.
    incoming, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for standard in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    # The package's own __init__.py would import the whole compiler, and NumPy.
    package = sys.modules["playground"] = types.ModuleType("playground")
    package.__path__ = [str(_PACKAGE)]
    sys.setrecursionlimit(_DEEPEST_CALL)
    threading.stack_size(_STACK_BYTES)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_answer, args=(requests, replies), daemon=True).start()
    try:
        while True:
            requests.put(pickle.load(incoming))
    finally:
        # This thread sees the parent go even while clang is busy.
        os._exit(0)


if __name__ == "__main__":
    _main()
