"""A real IPython shell that reports what each cell showed."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from playground.runtime import backend


@dataclass
class Outcome:
    error: BaseException | None
    printed: str
    # The MIME bundle of each thing that was displayed.
    bundles: list[dict]

    @property
    def shown(self):
        return [bundle["text/plain"] for bundle in self.bundles]


class Notebook:
    def __init__(self, shell):
        self.shell = shell
        self.names = shell.user_ns

    def attempt(self, text):
        with capture_output() as captured:
            result = self.shell.run_cell(text, store_history=True)
        error = result.error_before_exec or result.error_in_exec
        return Outcome(error, captured.stdout + captured.stderr, [out.data for out in captured.outputs])

    def run(self, text):
        outcome = self.attempt(text)
        if outcome.error is not None:
            raise outcome.error
        return outcome


@contextmanager
def fresh_notebook():
    config = Config({"HistoryManager": {"enabled": False}})
    # The shell takes the place of __main__, and the backend that a cell chooses must not outlive it.
    with mock.patch.object(backend, "_chosen", backend._chosen), _main_restored():
        InteractiveShell.clear_instance()
        shell = InteractiveShell.instance(config=config)
        try:
            yield Notebook(shell)
        finally:
            InteractiveShell.clear_instance()


@contextmanager
def _main_restored():
    main = sys.modules["__main__"]
    try:
        yield
    finally:
        sys.modules["__main__"] = main
