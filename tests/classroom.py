"""Learners' Jupyter kernels, running side by side."""

import asyncio
import os
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager

PATIENCE_SECONDS = 600


class Learner:
    def __init__(self, manager, client):
        self.manager, self._client = manager, client

    async def run(self, code, on_output=lambda _: None):
        """The name of the error that the cell raised, or None."""
        reply = await self._client.execute_interactive(
            code, stop_on_error=False, timeout=PATIENCE_SECONDS, output_hook=on_output
        )
        return reply["content"].get("ename")

    async def take(self, lesson, after_each_cell=lambda: None):
        """Runs a lesson, whose cells must print and raise what they did when it was saved."""
        for cell in nbformat.read(lesson, as_version=4).cells:
            if cell.cell_type == "code":
                messages = []
                error = await self.run(cell.source, messages.append)
                assert error == next((out.ename for out in cell.outputs if "ename" in out), None), cell.source
                assert _printed(each["content"] for each in messages) == _printed(cell.outputs), cell.source
                after_each_cell()


def _printed(outputs):
    return "".join(output["text"] for output in outputs if output.get("name") == "stdout")


@asynccontextmanager
async def classroom(size, backend, folder):
    """Kernels that work in `folder`, and share the cache in it."""
    environment = os.environ | {
        "PLAYGROUND_BACKEND": backend,
        "PLAYGROUND_CACHE_DIR": str(folder / "cache"),
        "OMP_NUM_THREADS": "1",
    }
    async with AsyncExitStack() as cleanup:
        learners, starting = [], []
        for number in range(size):
            manager = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
            own = {"IPYTHONDIR": str(folder / f"ipython-{number}")}
            await manager.start_kernel(cwd=folder, env=environment | own, stderr=subprocess.DEVNULL)
            cleanup.push_async_callback(manager.shutdown_kernel, now=True)
            client = manager.client()
            client.start_channels(hb=False)
            cleanup.callback(client.stop_channels)
            learners.append(Learner(manager, client))
            starting.append(client.wait_for_ready(timeout=PATIENCE_SECONDS))
        await asyncio.gather(*starting)
        yield learners
