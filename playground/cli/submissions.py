"""Runs one learner's notebook in a kernel of its own, and checks the answers that it leaves behind."""

from __future__ import annotations

import ast
import asyncio
import os
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

from playground.diagnostics import listing

_PASSED = "passed"
_MOST_KERNELS = 4
# A loaded machine's slow start is not the learner's fault.
_START_SECONDS = 120.0
_INTERRUPT_SECONDS = 10.0
_POLL_SECONDS = 0.1
_GRADING = "__import__('importlib').import_module('playground.exercises.grading')"


@dataclass(frozen=True)
class GradingRules:
    names: list[str]
    # The instructor's own exercises.
    file: Path | None
    notebook_seconds: float
    cell_seconds: float


@dataclass
class Grade:
    # For each exercise that the notebook answers.
    results: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> int:
        return list(self.results.values()).count(_PASSED)


class _KernelLostError(Exception):
    """It has died, or no longer responds to an interrupt."""


class _JupyterKernel:
    def __init__(self, manager: AsyncKernelManager, client: Any) -> None:
        self._manager, self._client = manager, client

    async def run(self, code: str, seconds: float, **expressions: str) -> dict[str, Any] | None:
        """The kernel's reply, or None if the code had to be interrupted."""
        request = self._client.execute(
            code, user_expressions=expressions, allow_stdin=False, stop_on_error=False
        )
        if (reply := await self._reply(request, seconds)) is None:
            await self._manager.interrupt_kernel()
            if await self._reply(request, _INTERRUPT_SECONDS) is None:
                raise _KernelLostError
        # exit() replies first, and ends the kernel a moment later.
        if reply and any(page.get("source") == "ask_exit" for page in reply.get("payload", ())):
            raise _KernelLostError
        return reply

    async def ask(self, call: str, seconds: float) -> list[str] | None:
        """What a function of `grading` returns, or None if it does not."""
        reply = await self.run("", seconds, found=f"' '.join({_GRADING}.{call})") or {}
        with suppress(KeyError, ValueError, SyntaxError):
            return str(ast.literal_eval(reply["user_expressions"]["found"]["data"]["text/plain"])).split()
        return None

    async def _reply(self, request: str, seconds: float) -> dict[str, Any] | None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            try:
                message = await self._client.get_shell_msg(timeout=_POLL_SECONDS)
            except Empty:
                if not await self._manager.is_alive():
                    raise _KernelLostError from None
            else:
                if message["parent_header"].get("msg_id") == request:
                    return dict(message["content"])
        return None


@asynccontextmanager
async def _fresh_kernel(rules: GradingRules) -> AsyncIterator[_JupyterKernel]:
    """In an empty folder, so that no notebook sees another's files. Its outputs are never even received."""
    # With no folders to search, "python3" is this interpreter and not a kernel that the user installed.
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        paths = [*([str(rules.file.parent)] if rules.file else []), os.environ.get("PYTHONPATH")]
        environment = os.environ | {
            "PLAYGROUND_BACKEND": "sim",
            "IPYTHONDIR": str(Path(folder, ".ipython")),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }
        await manager.start_kernel(
            cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        client = manager.client()
        try:
            client.start_channels(iopub=False, stdin=False, hb=False, control=False)
            kernel = _JupyterKernel(manager, client)
            await kernel.run(_GRADING + ";", _START_SECONDS)
            yield kernel
        finally:
            client.stop_channels()
            await asyncio.shield(manager.shutdown_kernel(now=True))


@dataclass(frozen=True)
class _CodeCell:
    code: str
    is_meant_to_fail: bool


def _code_cells(path: Path) -> dict[int, _CodeCell]:
    """Keyed by their number among all the cells, from 1. Stored outputs are not looked at."""
    # From bytes, json also takes a byte order mark, and the UTF-16 that PowerShell writes.
    notebook = nbformat.convert(nbformat.reader.reads(path.read_bytes()), 4)  # type: ignore[no-untyped-call]
    return {
        place: _CodeCell(
            "".join(cell["source"]), "raises-exception" in cell.get("metadata", {}).get("tags", ())
        )
        for place, cell in enumerate(notebook["cells"], 1)
        if cell["cell_type"] == "code"
    }


class _Submission:
    def __init__(self, cells: dict[int, _CodeCell], rules: GradingRules) -> None:
        self.grade = Grade()
        # A cell that hangs or kills its kernel is dropped, so that a fresh kernel can do without it.
        self._cells, self._rules = cells, rules
        self._problems: dict[str, set[int]] = {}

    async def run(self) -> Grade:
        for _ in range(_MOST_KERNELS):
            with suppress(_KernelLostError):
                async with _fresh_kernel(self._rules) as kernel:
                    await self._run_cells(kernel)
                    await self._check_answers(kernel)
                    break
        else:
            self.grade.notes.append(f"gave up after losing {_MOST_KERNELS} kernels")
        for problem, places in self._problems.items():
            self.grade.notes.append(
                f"{problem}: {'cells' if len(places) > 1 else 'cell'} {listing(sorted(places))}"
            )
        return self.grade

    def _note(self, problem: str, place: int) -> None:
        self._problems.setdefault(problem, set()).add(place)

    async def _run_cells(self, kernel: _JupyterKernel) -> None:
        deadline = time.monotonic() + self._rules.notebook_seconds
        for place, cell in sorted(self._cells.items()):
            del self._cells[place]
            if (left := deadline - time.monotonic()) <= 0:
                self._note("not run, for lack of time", place)
                continue
            try:
                reply = await kernel.run(cell.code, min(left, self._rules.cell_seconds))
            except _KernelLostError:
                self._note("lost its kernel", place)
                raise
            if reply is None:
                self._note("interrupted", place)
                continue
            self._cells[place] = cell
            if reply["status"] != "ok" and not cell.is_meant_to_fail:
                self._note("raised an error", place)

    async def _check_answers(self, kernel: _JupyterKernel) -> None:
        rules, results = self._rules, self.grade.results
        namespace = "__import__('IPython').get_ipython().user_ns"
        names = await kernel.ask(f"answered({namespace}, {rules.names!r})", _START_SECONDS)
        if names is None:
            self.grade.notes.append("the notebook left its kernel unable to check answers")
        for name in (name for name in names or () if name not in results):
            # This result remains if the kernel dies during the check.
            results[name] = "failed: its check did not end"
            call = f"failed_parts({namespace}, {name!r}, {rules.file and str(rules.file)!r})"
            if (failed := await kernel.ask(call, rules.cell_seconds)) is not None:
                results[name] = f"failed: {', '.join(failed)}" if failed else _PASSED


async def grade_notebook(path: Path, rules: GradingRules) -> Grade:
    try:
        cells = _code_cells(path)
    except OSError as error:
        return Grade(notes=[f"cannot be read: {error.strerror}"])
    except Exception:
        # nbformat fails in many ways on a file that is damaged, or is something else.
        return Grade(notes=["not a notebook, or damaged"])
    return await _Submission(cells, rules).run()
