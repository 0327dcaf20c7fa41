"""The object that a kernel function becomes, and its verbs."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from typing import Any, Self

from playground.diagnostics import LaunchError
from playground.frontend.core.functions import AnyFunction, BrokenFunction
from playground.ir.targets import parse_target
from playground.lazy import constants
from playground.lazy.op import Op, record
from playground.runtime import (
    backend,
    capture,
    geometry,
    in_flight,
    on_gpu,
    on_simulator,
    proofs,
)
from playground.runtime.arrays import bump_versions, is_tracing
from playground.runtime.compiled import Compiled
from playground.runtime.gpu import Gpu, OnStream
from playground.runtime.options import changed_options
from playground.runtime.plan import Plan, choose_build, with_schedule, without_speculation
from playground.runtime.planner import Latest, Planner, sketched_call
from playground.runtime.results import Launch, Verdict
from playground.runtime.scheduling import unmet_options
from playground.runtime.statuses import can_be_queued
from playground.runtime.warm import WarmLaunches, keep
from playground.runtime.watching import launch_watcher
from playground.timing.launches import measure
from playground.timing.timing import Timing
from playground.tracing import tracer
from playground.tracing.trace import Trace

from .dynamo import traced
from .registry import register


class Kernel(Planner):
    """A function of a %%tile or %%simt cell. Other kernels can call it; if it returns nothing, it can be
    launched."""

    def __init__(self, function: AnyFunction | BrokenFunction) -> None:
        super().__init__(function)
        self._warm, self._name_in_graphs = WarmLaunches(), register(self, self.__name__)
        # The kernels that k[...] has given.
        self._subscripted: dict[Hashable, Kernel] = {}
        if not isinstance(function, BrokenFunction):
            self.__doc__ = function.doc or Kernel.__doc__

    def __copy__(self) -> Self:
        """A copy is made to be configured differently, so it starts cold."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), _warm=WarmLaunches(), _subscripted={})
        copied._name_in_graphs = register(copied, self.__name__)
        return copied

    def __deepcopy__(self, _: object) -> Self:
        """As for a function, so that a model which holds a kernel can be copied."""
        return self

    # Python would otherwise iterate by trying k[0], k[1] and so on.
    __iter__ = None

    def __repr__(self) -> str:
        function = self._function
        if isinstance(function, BrokenFunction):
            return f"<kernel {function.name}, whose cell failed to compile>"
        kind = "helper" if function.returns_value else "kernel"
        return f"<{function.module.track} {kind} {function.name}({function.parameter_text})>"

    def __getitem__(self, key: Any) -> Kernel:
        """`k[grid, block]` for threads, `k[grid]` for tiles; Numba's `k[grid, block, stream,
        shared_bytes]` too."""
        if is_tracing():
            return traced(self)[key]  # type: ignore[no-any-return]
        is_plain = geometry.is_plain_subscript(key)
        if is_plain and (known := self._subscripted.get(key)):
            return known
        configured = self._asking(geometry.from_subscript(key, self._track))
        if is_plain:
            keep(self._subscripted, key, configured)
        return configured

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Kernel:
        """A 1-D geometry with at least `ntasks` threads, in blocks of `tpb`."""
        if is_tracing():
            return traced(self).forall(ntasks, tpb, stream, sharedmem)  # type: ignore[no-any-return]
        if self._track != "simt":
            raise LaunchError(
                "forall counts threads, so it is for %%simt kernels", hint="Give a tile kernel k[grid]."
            )
        return self._asking(geometry.from_forall(ntasks, tpb, stream, sharedmem))

    def options(self, **options: Any) -> Kernel:
        """The same kernel with other compile options.

        warps: how many warps a tile kernel's block has.
        stages: how many steps' tiles a pipelined loop keeps in shared memory.
        cluster: how many blocks share the tiles that they all load, by TMA multicast.
        split: into how many parts a loop of matmuls is cut, for as many blocks to run (split-K).
        checks: False removes the GPU's bounds checks.
        arch: runs or traces the code for an older chip, such as "sm_75".
        compiler: "tileir" builds a tile kernel with NVIDIA's Tile IR compiler, "nvrtc" a C++ kernel with
            NVRTC alone, and "playground" any kernel with ours.
        """
        if is_tracing():
            return traced(self).options(**options)  # type: ignore[no-any-return]
        configured = copy.copy(self)
        configured._options = changed_options(self._options, options, self._launchable())
        return configured

    # The verbs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Launch:
        """Checks the launch, runs it, and waits for it."""
        if is_tracing():
            return traced(self)(*args, **kwargs)  # type: ignore[no-any-return]
        return self._launch(args, kwargs, True)

    def launch(self, /, *args: Any, **kwargs: Any) -> Launch:
        """Checks the launch and puts it on the current stream. `pg.synchronize()` waits for it."""
        if is_tracing():
            return traced(self).launch(*args, **kwargs)  # type: ignore[no-any-return]
        return self._launch(args, kwargs, False)

    def check(self, /, *args: Any, **kwargs: Any) -> Verdict:
        """Checks the launch without running it, and raises what it would raise."""
        return proofs.verdict(self._checked_plan(*sketched_call(args, kwargs))[0])

    def compile(self, /, *args: Any, arch: str | None = None, **kwargs: Any) -> Compiled:
        """Compiles for these arguments; no GPU is needed. `arch` defaults to the GPU's, or else sm_90."""
        builds = self._builds()
        target = self._target(backend.select_gpu()) if arch is None else parse_target(arch)
        block = geometry.block_for(builds.header, self._request)
        if not args and not kwargs and (signature := self._annotated_signature()) is not None:
            program = builds.program(without_speculation(builds, signature, None, None, block))
            return Compiled(builds.build(program, self._options, target, block))
        builds, arguments = self._bound(*sketched_call(args, kwargs))
        block = geometry.block_for(builds.header, self._request)
        grid = geometry.grid_for(builds.header, self._request, arguments)
        shared_bytes = self._request.shared_bytes
        build = choose_build(builds, self._options, target, arguments, grid, block, shared_bytes)
        build, schedule = with_schedule(build, target, arguments, grid)
        return Compiled(build, unmet_options(build, schedule))

    def trace(self, /, *args: Any, **kwargs: Any) -> Trace:
        """Simulates on copies, racy or not, and records who touched what."""
        plan, _ = self._plan(args, kwargs)
        plan.require_single_owners()
        self._require_free(plan, args, kwargs, only_reads=True)
        return tracer.trace(proofs.traceable(plan))

    def time(self, /, *args: Any, **kwargs: Any) -> Timing:
        """Times the kernel on copies of its outputs."""
        return measure(*self._checked_plan(args, kwargs))

    def lazy(self, /, *args: Any, **kwargs: Any) -> Op:
        """Checks and records the launch; nothing runs. An argument may be another op."""
        frozen = copy.copy(self)
        frozen._latest = Latest(constants.as_recorded(self._builds()))
        return record(frozen, self._by_name(args, kwargs))

    # Internal

    def _launch(self, args: Any, kwargs: Any, waits: bool) -> Launch:
        if result := self._warm.launch(self, self._request, args, kwargs, waits):
            return result
        if (watcher := launch_watcher.get()) is not None:
            watcher(self, args, kwargs)
        if backend.choice() != "sim" and (stream := capture.captured_stream(self._request.stream)):
            return self._captured(args, kwargs, stream)
        plan, gpu = self._checked_plan(args, kwargs)
        bump_versions(plan.written_torch_tensors.values())
        if gpu is None:
            on_simulator.run(plan)
            note = f"{plan.build.simulator_note} {backend.simulator_note()}".strip()
            return Launch(self.__name__, "sim", plan.geometry.grid, plan.geometry.block, "simulator", note)
        if waits or not can_be_queued(plan) or on_gpu.is_guarded(gpu, plan):
            in_flight.settle(gpu)
            run = on_gpu.run(gpu, plan)
        else:
            run = in_flight.start(gpu, plan)

        def checks(request: geometry.LaunchRequest, things: list[Any]) -> Plan:
            named = dict(zip(kwargs, things[len(args) :], strict=True))
            return self._asking(request)._checked_plan(things[: len(args)], named)[0]

        self._warm.remember(self, run, result := self._result_on(gpu, plan), args, kwargs, checks)
        run.forget_arrays()
        return result

    def _captured(self, args: Any, kwargs: Any, stream: int) -> Launch:
        """Adds the launch to the graph into which `stream` is being captured."""
        with capture.beside_the_capture():
            plan, gpu = self._checked_plan(args, kwargs)
            if gpu is None:
                raise LaunchError(f"{self.__name__} cannot be captured. {backend.simulator_note()}")
            run = in_flight.prepare_for_capture(gpu, plan, stream)
        bump_versions(plan.written_torch_tensors.values())
        with gpu.in_use():
            run.enqueue(OnStream(stream))
        return self._result_on(gpu, plan)

    def _result_on(self, gpu: Gpu, plan: Plan) -> Launch:
        grid, block = plan.geometry.grid, plan.geometry.block
        return Launch(self.__name__, "gpu", grid, block, gpu.name, plan.build.gpu_note)

    def _with_function(self, function: AnyFunction) -> Self:
        configured = copy.copy(self)
        configured._function, configured._latest = function, Latest()
        return configured

    def _asking(self, request: geometry.LaunchRequest) -> Self:
        """It shares this kernel's warm launches, which know their geometry."""
        configured = object.__new__(type(self))
        configured.__dict__ = {**self.__dict__, "_request": request, "_subscripted": {}}
        configured._name_in_graphs = register(configured, self.__name__)
        return configured
