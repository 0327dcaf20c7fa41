"""Runs a plan on a GPU."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from playground.cuda import status
from playground.diagnostics import KernelError, Label, interruption
from playground.ir.program import PackedStruct, Program
from playground.ir.reports import ReportStop
from playground.ir.targets import STATIC_SHARED_BYTES
from playground.ir.types import UNSIGNED, Buffer, Number
from playground.ir.values import Value

from . import tensor_maps, watchdog
from .binding import Arguments
from .gpu import Gpu
from .gpu_faults import outlines, with_its_cause
from .plan import Plan, require_resident
from .shadows import WithShadow
from .symbols import WithSymbols
from .workspace import Workspace, shared_workspace

_ALIGNMENT = 256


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


def is_guarded(gpu: Gpu, plan: Plan) -> bool:
    """Whether the host stops the kernel before a display's watchdog does. Only a loop can be stopped."""
    return gpu.has_watchdog and plan.build.final.has(ReportStop)


def as_parameter(value: Value, number: Number) -> Any:
    """The number's bits as an unsigned integer, since CuPy does not know every dtype."""
    return value.dtype.numpy.type(number).view(UNSIGNED[value.dtype.itemsize].numpy)


def _packed(struct: PackedStruct, fields: list[Any]) -> Any:
    """CuPy passes an array of one element by value."""
    layout = {
        "names": [f"field{number}" for number in range(len(fields))],
        "formats": [field.dtype for field in fields],
        "offsets": struct.offsets,
        "itemsize": struct.nbytes,
    }
    return np.array([tuple(fields)], np.dtype(layout))  # type: ignore[call-overload]


def with_structs(program: Program, inputs: list[Any]) -> list[Any]:
    """Joins the fields of each struct that another compiler's kernel takes by value."""
    for struct in program.opaque.structs[::-1] if program.opaque else ():
        fields = slice(struct.first_input, struct.first_input + len(struct.offsets))
        inputs[fields] = [_packed(struct, inputs[fields])]
    return inputs


class Run:
    """A plan's arrays on the GPU, and the call that starts its kernel on them."""

    def __init__(self, gpu: Gpu, plan: Plan, copy_outputs: bool = False, status_address: int = 0) -> None:
        self.gpu, self.plan = gpu, plan
        program = plan.build.lowered
        self.function, self.shared_bytes = _function(gpu, plan)
        self.time_limit = watchdog.time_limit() if is_guarded(gpu, plan) else math.inf
        self.block = program.launched_block(plan.geometry.block)
        self.grid = program.launched_grid(plan.geometry.grid, plan.scalars)
        self.arrays, self.scalars, self.given_shapes = plan.arrays, plan.scalars, plan.given_shapes
        self._outlines: dict[Buffer, Any] | None = None
        gpu.wait_for_streams([plan.stream, *(array.stream for array in self.arrays.values())])
        self.allocations: list[Any] = []
        # The address of each array's lowest element.
        self.addresses: dict[Buffer, int] = {}
        # Spent moving arrays between the host and the GPU.
        self.copy_seconds = 0.0
        for buffer, array in self.arrays.items():
            self.addresses[buffer] = array.device_address
            if array.on_host:
                self.addresses[buffer] = self.allocate(array.span_bytes)
                start = time.perf_counter()
                gpu.copy_in(self.addresses[buffer], array.host_span())
                self.copy_seconds += time.perf_counter() - start
            elif copy_outputs and buffer in program.written:
                self.addresses[buffer] = self.duplicate(buffer)
        workspace = self._workspace(is_own=bool(status_address))
        if program.shadow:
            # Each launch fills it in.
            workspace[program.shadow.words.base] = 0
        # A number for each of the program's inputs.
        self.inputs: list[Number] = []
        for value in program.inputs:
            if value in workspace:
                self.inputs.append(workspace[value])
            elif value.type.points_to:
                (buffer,) = value.type.points_to
                self.inputs.append(
                    self.addresses[buffer] + self.arrays[buffer].origin * buffer.dtype.itemsize
                )
            else:
                self.inputs.append(self.scalars[value] if value.constant is None else value.constant)
        self.status_address = status_address or gpu.status.ptr
        # Another compiler's kernel knows nothing of the status.
        self.has_status, self.is_cooperative = not program.opaque, program.cooperative
        # Whether other launches use its workspace or its module's variables, so that they must take turns.
        self.shares_memory = bool(plan.build.symbols or (program.scheduler and program.scheduler.workspace))
        # Such arrays name no stream, since they follow CuPy's current one.
        self.has_cupy_memory = any(array.stream is None for array in self.arrays.values())
        self._symbols: WithSymbols | None = None
        if plan.build.symbols:
            self.function = self._symbols = WithSymbols(gpu, self.function, plan, self.addresses)
        if program.shadow:
            self.function = WithShadow(gpu, self.function, plan, program.shadow)

    @cached_property
    def parameters(self) -> tuple[Any, ...]:
        program, spare = self.plan.build.lowered, self.gpu.status.ptr
        inputs = [
            np.uint64(number) if value.type.points_to else as_parameter(value, number)
            for value, number in zip(program.inputs, self.inputs, strict=True)
        ]
        maps = [
            tensor_maps.encode(tensor, self.addresses[tensor.view.buffers[0]], self.scalars, spare)
            for tensor in program.tensor_maps
        ]
        reports_to = [np.uint64(self.status_address)] if self.has_status else []
        return *with_structs(program, inputs), *maps, *reports_to

    def _workspace(self, is_own: bool) -> dict[Value, int]:
        """The addresses that split-K needs, if any."""
        scheduler = self.plan.build.lowered.scheduler
        if scheduler is None or not scheduler.workspace:
            return {}
        words = int(self.scalars[scheduler.workspace[-1].shape[0]])
        self.allocations.append(found := Workspace(self.gpu, words) if is_own else shared_workspace(self.gpu))
        return {
            view.base: address for view, address in zip(scheduler.workspace, found.addresses, strict=True)
        }

    def settle_symbols(self) -> None:
        """For a timing: fills the module's variables now, and no longer at each launch, as CUDA would."""
        if self._symbols:
            self._symbols.settle(self.gpu.stream)

    def forget_arrays(self) -> None:
        """It can still be enqueued and watched, but keeps none of the user's memory alive."""
        if self.arrays and self.plan.build.source.is_triton:
            self._outlines = outlines(self.plan)
        self.plan, self.arrays = replace(self.plan, arguments=Arguments()), {}

    def allocate(self, nbytes: int) -> int:
        try:
            self.allocations.append(self.gpu.cuda.alloc(nbytes))
        except self.gpu.errors:
            # A notebook keeps the last error's frames, and would keep this memory with them.
            self.allocations.clear()
            raise
        return int(self.allocations[-1].ptr)

    def duplicate(self, buffer: Buffer) -> int:
        """A copy with the same alignment, which the compiled code and the timing depend on."""
        source, nbytes = self.addresses[buffer], self.arrays[buffer].span_bytes
        copy = self.allocate(nbytes + _ALIGNMENT) + source % _ALIGNMENT
        self.gpu.copy(copy, source, nbytes)
        return copy

    def enqueue(self, stream: Any = None) -> None:
        if self.plan.geometry.blocks:
            parameters, shared_bytes = self.parameters, self.shared_bytes
            self.function(self.grid, self.block, parameters, shared_bytes, stream, self.is_cooperative)

    def run_once(self, quiet: bool) -> None:
        if self.time_limit < math.inf:
            # The time that it spends behind other work must not count.
            self.gpu.wait()
        with self.watched(quiet, self.time_limit):
            self.enqueue()

    @contextmanager
    def watched(
        self, quiet: bool, time_limit: float = math.inf, exact: Callable[[], Run] | None = None
    ) -> Iterator[None]:
        """Waits for what is enqueued inside, and passes on what it printed and any fault.

        If that has other sizes or scalars than this run, `exact` gives a run that has its own."""
        gpu, sites = self.gpu, self.plan.build.final.sites
        try:
            yield
            if is_overdue := not gpu.wait(time_limit):
                gpu.raise_stop_word(gpu.status.ptr)
                gpu.wait()
        except KeyboardInterrupt:
            gpu.stop_kernels()
            stopped_in = int((exact() if exact else self).read_status(quiet)["stopped_in"])
            loops = [Label(sites[stopped_in - 1].span, "still running")] if stopped_in else []
            where = f" in the loop at line {loops[0].span.line}" if loops else ""
            raise interruption(f"{self.plan.header.name} was interrupted{where}", *loops) from None
        except gpu.errors as error:
            raise gpu.explain(error, self.plan.header.name) from None
        if gpu.attention[0] or is_overdue:
            run = exact() if exact else self
            if failure := run.failure(run.read_status(quiet)):
                raise failure

    def failure(self, head: np.void) -> KernelError | None:
        """A kernel that was told to stop, but ended before any loop saw that, has its whole result."""
        program = self.plan.build.final
        fault = status.read_fault(program, head, self.plan.geometry, self.scalars, self.given_shapes)
        if fault and self.plan.build.source.is_triton:
            source, geometry = self.plan.build.source, self.plan.geometry
            block = status.faulting_thread(head) // math.prod(program.launched_block(geometry.block))
            return with_its_cause(
                fault, source, geometry, block, self._outlines or outlines(self.plan), self.scalars
            )
        if fault or not head["stopped_in"]:
            return fault
        loop = program.sites[int(head["stopped_in"]) - 1]
        return watchdog.stopped_in_time(self.plan.header.name, loop.span, self.time_limit)

    def read_status(self, quiet: bool) -> np.void:
        gpu = self.gpu
        head: np.void = gpu.copy_out(np.empty(1, status.HEAD), gpu.status.ptr)[0]
        gpu.clear_status()
        if head["printed_lines"] and not quiet:
            words = gpu.copy_out(
                np.empty(head["printed_words"], np.uint64), gpu.status.ptr + status.PRINT_OFFSET
            )
            sys.stdout.write(status.read_printed(self.plan.build.final, head, words, self.scalars))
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


def run(gpu: Gpu, plan: Plan) -> Run:
    with gpu.in_use():
        launch = Run(gpu, plan)
        launch.run_once(quiet=False)
        launch.copy_back()
    return launch
