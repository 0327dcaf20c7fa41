"""Runs and times a plan on a GPU."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from playground.cuda import status
from playground.diagnostics import Label, interruption
from playground.ir.targets import STATIC_SHARED_BYTES
from playground.ir.types import UNSIGNED, Buffer

from . import tensor_maps
from .gpu import Gpu
from .plan import Plan, require_resident

_ALIGNMENT = 256
_TIMING_SECONDS = 0.2
_TIMING_SAMPLES = (3, 50)


def _function(gpu: Gpu, plan: Plan) -> tuple[Any, int]:
    """The loaded kernel, and the dynamic shared memory that it is launched with."""
    program, function = plan.build.lowered, gpu.load(plan.build)
    shared_bytes = program.scratch_bytes + plan.geometry.shared_bytes
    if shared_bytes and shared_bytes + program.static_shared_bytes > STATIC_SHARED_BYTES // 2:
        function.max_dynamic_shared_size_bytes = max(shared_bytes, function.max_dynamic_shared_size_bytes)
    if program.cooperative:
        occupancy = gpu.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor
        require_resident(
            plan,
            gpu.multiprocessors * occupancy(function.kernel.ptr, plan.geometry.block_threads, shared_bytes),
        )
    return function.kernel, shared_bytes


def require_launchable(gpu: Gpu, plan: Plan) -> None:
    if plan.build.source.cooperative:
        with gpu.in_use():
            _function(gpu, plan)


class _Run:
    """A plan's arrays on the GPU, and the call that starts its kernel on them."""

    def __init__(self, gpu: Gpu, plan: Plan, copy_outputs: bool = False) -> None:
        self.gpu, self.plan = gpu, plan
        program = plan.build.lowered
        self.function, self.shared_bytes = _function(gpu, plan)
        self.arrays, self.scalars = plan.arrays, plan.scalars
        gpu.wait_for_streams([plan.stream, *(array.stream for array in self.arrays.values())])
        self.allocations: list[Any] = []
        # Of each array's lowest element.
        self.addresses: dict[Buffer, int] = {}
        for buffer, array in self.arrays.items():
            self.addresses[buffer] = array.device_address
            if array.on_host:
                self.addresses[buffer] = self.allocate(array.span_bytes)
                gpu.copy_in(self.addresses[buffer], array.host_span())
            elif copy_outputs and buffer in program.written:
                self.addresses[buffer] = self.duplicate(buffer)
        parameters = []
        for value in program.inputs:
            if value.type.points_to:
                (buffer,) = value.type.points_to
                parameters.append(
                    np.uint64(self.addresses[buffer] + self.arrays[buffer].origin * buffer.dtype.itemsize)
                )
            else:
                parameters.append(
                    value.dtype.numpy.type(self.scalars[value]).view(UNSIGNED[value.dtype.itemsize].numpy)
                )
        maps = [
            tensor_maps.encode(tensor, self.addresses[tensor.view.buffers[0]], self.scalars, gpu.status.ptr)
            for tensor in program.tensor_maps
        ]
        self.parameters = (*parameters, *maps, np.uint64(gpu.status.ptr))

    def allocate(self, nbytes: int) -> int:
        self.allocations.append(self.gpu.cuda.alloc(nbytes))
        return int(self.allocations[-1].ptr)

    def duplicate(self, buffer: Buffer) -> int:
        """A copy with the same alignment, which the compiled code and the timing depend on."""
        source, nbytes = self.addresses[buffer], self.arrays[buffer].span_bytes
        copy = self.allocate(nbytes + _ALIGNMENT) + source % _ALIGNMENT
        self.gpu.copy(copy, source, nbytes)
        return copy

    def enqueue(self) -> None:
        geometry = self.plan.geometry
        if geometry.blocks:
            cooperative = self.plan.build.lowered.cooperative
            self.function(
                geometry.grid, geometry.block, self.parameters, self.shared_bytes, None, cooperative
            )

    @contextmanager
    def watched(self, quiet: bool) -> Iterator[None]:
        """Waits for what is enqueued inside, and passes on what it printed and any fault."""
        gpu, sites = self.gpu, self.plan.build.cuda.sites
        try:
            yield
            gpu.wait()
        except KeyboardInterrupt:
            gpu.stop_kernels()
            stopped_in = int(self.read_status(quiet)["stopped_in"])
            loops = [Label(sites.numbered[stopped_in - 1].span, "still running")] if stopped_in else []
            where = f" in the loop at line {loops[0].span.line}" if loops else ""
            raise interruption(f"{self.plan.header.name} was interrupted{where}", *loops) from None
        if gpu.attention[0] and (
            fault := sites.fault(self.read_status(quiet), self.plan.geometry, self.scalars)
        ):
            raise fault

    def read_status(self, quiet: bool) -> np.void:
        gpu = self.gpu
        head: np.void = gpu.copy_out(np.empty(1, status.HEAD), gpu.status.ptr)[0]
        gpu.clear_status()
        if head["printed_lines"] and not quiet:
            words = gpu.copy_out(
                np.empty(head["printed_words"], np.uint64), gpu.status.ptr + status.PRINT_OFFSET
            )
            sys.stdout.write(self.plan.build.cuda.sites.printed(head, words, self.scalars))
        return head

    def copy_back(self) -> None:
        for buffer, array in self.arrays.items():
            if not array.on_host or buffer not in self.plan.build.lowered.written:
                continue
            if array.span == array.owner.size and not array.is_repacked:
                self.gpu.copy_out(array.host_span(), self.addresses[buffer])
            else:
                flat = self.gpu.copy_out(np.empty(array.span, array.dtype.numpy), self.addresses[buffer])
                array.owner[...] = array.shaped(flat)


def run(gpu: Gpu, plan: Plan) -> None:
    with gpu.in_use():
        launch = _Run(gpu, plan)
        with launch.watched(quiet=False):
            launch.enqueue()
        launch.copy_back()


def enqueuer(gpu: Gpu, plan: Plan) -> Callable[[], None]:
    with gpu.in_use():
        return _Run(gpu, plan).enqueue


def samples(gpu: Gpu, plan: Plan) -> list[float]:
    """Seconds between two CUDA events, after a warm-up and with the L2 cache flushed."""
    with gpu.in_use():
        launch, program = _Run(gpu, plan, copy_outputs=True), plan.build.lowered
        # A kernel that reads its outputs must find the same values in them every time.
        originals = {
            b: launch.duplicate(b) for b in launch.arrays if b in program.written and b in program.read
        }
        flush = launch.allocate(2 * gpu.cache_bytes)

        def measure(count: int) -> list[float]:
            events = [(gpu.cuda.Event(), gpu.cuda.Event()) for _ in range(count)]
            with launch.watched(quiet=True):
                for start, end in events:
                    for buffer, original in originals.items():
                        gpu.copy(launch.addresses[buffer], original, launch.arrays[buffer].span_bytes)
                    # The flush also keeps the GPU busy while Python enqueues the kernel.
                    gpu.runtime.memsetAsync(flush, 0, 2 * gpu.cache_bytes, gpu.stream.ptr)
                    start.record()
                    launch.enqueue()
                    end.record()
            return [gpu.cuda.get_elapsed_time(start, end) / 1000 for start, end in events]

        fewest, most = _TIMING_SAMPLES
        (warm_up,) = measure(1)
        return measure(max(fewest, min(most, int(_TIMING_SECONDS / max(warm_up, 1e-6)))))
