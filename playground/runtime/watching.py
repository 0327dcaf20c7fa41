"""How `compare`, `sweep` and `explore` see what a function launches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from playground.kernel import Kernel

# Is told of each launch before it runs.
Watcher = Callable[["Kernel", tuple[Any, ...], dict[str, Any]], None]
launch_watcher: ContextVar[Watcher | None] = ContextVar("launch_watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    token = launch_watcher.set(watcher)
    try:
        yield
    finally:
        launch_watcher.reset(token)
