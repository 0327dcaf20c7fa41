"""How `compare`, `sweep` and `explore` see what a function launches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

# Is called with the `pg.Kernel`, args and kwargs of each launch, before it runs.
Watcher = Callable[[Any, tuple[Any, ...], dict[str, Any]], None]
launch_watcher: ContextVar[Watcher | None] = ContextVar("launch_watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = launch_watcher.set(watcher)
    try:
        yield
    finally:
        launch_watcher.reset(token)
