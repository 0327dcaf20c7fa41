"""The object that a kernel function becomes, and its verbs."""

from __future__ import annotations

import copy
import inspect
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Self

from playground.diagnostics import LaunchError
from playground.frontend.core import specialise
from playground.frontend.core.functions import AnyFunction, BrokenFunction, HoldsFunction
from playground.ir.program import Track
from playground.ir.signature import Signature
from playground.ir.targets import HOPPER, Target, parse_target
from playground.lazy import constants
from playground.lazy.op import Op, record
from playground.lazy.recording import uses_of
from playground.runtime import backend, geometry, on_gpu, on_simulator, proofs, warm
from playground.runtime.arrays import bump_versions, require_unambiguous_dtype
from playground.runtime.binding import Arguments, bind, by_name
from playground.runtime.builds import Builds, Options
from playground.runtime.compiled import Compiled
from playground.runtime.gpu import Gpu
from playground.runtime.options import changed_options
from playground.runtime.plan import Plan, choose_build, make_plan, without_speculation
from playground.runtime.results import Launch, Verdict
from playground.runtime.tensors import loans
from playground.runtime.tensors.tensor import sketched_call
from playground.runtime.variants import WarmLaunches, keep
from playground.runtime.watching import launch_watcher
from playground.timing.timing import Timing, measure
from playground.tracing import tracer
from playground.tracing.trace import Trace


@dataclass
class _Latest:
    """Shared by a kernel and those made from it by `k[...]` and `k.options(...)`."""

    builds: Builds | None = None


class Kernel(HoldsFunction):
    """A function of a %%tile or %%simt cell. Other kernels can call it; if it returns nothing, it can be
    launched."""

    def __init__(self, function: AnyFunction | BrokenFunction) -> None:
        self._function = function
        self._latest = _Latest()
        self._options = Options()
        self._request = geometry.Request()
        self._warm = WarmLaunches()
        # The kernels that k[...] has given, each with warm launches of its own.
        self._subscripted: dict[Hashable, Kernel] = {}
        self.__name__ = function.name
        if not isinstance(function, BrokenFunction):
            self.__doc__ = function.doc or Kernel.__doc__

    def __copy__(self) -> Self:
        """A copy is made to be configured differently, so it starts cold."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), _warm=WarmLaunches(), _subscripted={})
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
        is_plain = geometry.is_plain_subscript(key)
        if is_plain and (known := self._subscripted.get(key)):
            return known
        configured = self._asking(geometry.from_subscript(key, self._track))
        if is_plain:
            keep(self._subscripted, key, configured)
        return configured

    def forall(self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0) -> Kernel:
        """A 1-D geometry with at least `ntasks` threads, in blocks of `tpb`."""
        if self._track != "simt":
            raise LaunchError(
                "forall counts threads, so it is for %%simt kernels", hint="Give a tile kernel k[grid]."
            )
        return self._asking(geometry.from_forall(ntasks, tpb, stream, sharedmem))

    def options(self, **options: Any) -> Kernel:
        """The same kernel with other compile options.

        warps: how many warps a tile kernel's block has.
        stages: how many steps' tiles a pipelined loop keeps in shared memory.
        checks: False removes the GPU's bounds checks.
        arch: runs or traces the code for an older chip, such as "sm_75".
        compiler: "tileir" builds a tile kernel with NVIDIA's Tile IR compiler, and "playground" with ours.
        """
        configured = copy.copy(self)
        configured._options = changed_options(self._options, options, self._launchable())
        return configured

    # The verbs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Launch:
        """Checks the launch, runs it, and waits for it."""
        watcher = launch_watcher.get()
        if self._warm and watcher is None:
            streams: list[int] = []
            key = warm.key_of(args, kwargs, streams)
            known = self._warm.get(key) or self._warm.variant(self._latest.builds, key, args, kwargs)
            if known and known.builds is self._builds() and backend.choice() != "sim":
                if loans.anything_to_ask():
                    loans.require_free(known.uses(self._by_name(args, kwargs)), self.__name__)
                if result := known.repeat(streams, args, kwargs):
                    return result
        if watcher is not None:
            watcher(self, args, kwargs)
        plan, gpu = self._checked_plan(args, kwargs)
        grid, block = plan.geometry.grid, plan.geometry.block
        bump_versions(plan.written_torch_tensors.values())
        if gpu is None:
            on_simulator.run(plan)
            note = f"{plan.build.simulator_note} {backend.simulator_note()}".strip()
            return Launch(self.__name__, "sim", grid, block, "simulator", note)
        run = on_gpu.run(gpu, plan)
        result = Launch(self.__name__, "gpu", grid, block, gpu.name, plan.build.gpu_note)
        self._warm.remember(self._builds(), run, result, args, kwargs)
        return result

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
        arguments = self._bind(builds, *sketched_call(args, kwargs))
        grid = geometry.grid_for(builds.header, self._request, arguments)
        shared_bytes = self._request.shared_bytes
        return Compiled(choose_build(builds, self._options, target, arguments, grid, block, shared_bytes))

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
        frozen._latest = _Latest(constants.as_recorded(self._builds()))
        return record(frozen, self._by_name(args, kwargs))

    # Internal

    def _by_name(self, args: Any, kwargs: Any) -> dict[str, Any]:
        builds = self._builds()
        return by_name(builds.header, builds.call_signature, args, kwargs)

    def _as_called(self, arguments: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        bound = inspect.BoundArguments(self._builds().call_signature, OrderedDict(arguments))
        return bound.args, bound.kwargs

    def _require_free(self, plan: Plan, args: Any, kwargs: Any, only_reads: bool = False) -> None:
        if loans.anything_to_ask():
            uses = uses_of(plan, self._by_name(args, kwargs))
            loans.require_free(
                (replace(use, writes=False) if only_reads else use for use in uses), self.__name__
            )

    def _enqueuer(self, /, *args: Any, **kwargs: Any) -> Callable[[], None]:
        """For benchmarks: checks once, and returns a call that only enqueues the kernel."""
        with backend.use("gpu"):
            plan, gpu = self._checked_plan(args, kwargs)
        assert gpu is not None
        return on_gpu.enqueuer(gpu, plan)

    def _asking(self, request: geometry.Request) -> Self:
        configured = copy.copy(self)
        configured._request = request
        return configured

    @property
    def _track(self) -> Track:
        return self._launchable().module.track

    def _launchable(self) -> AnyFunction:
        function = self._function
        if isinstance(function, BrokenFunction):
            raise function.refusal()
        if function.returns_value:
            raise LaunchError(
                f"{function.name} returns a value, so it is a helper and cannot be launched",
                function.span,
                hint="Call it from a kernel. A kernel returns nothing, and writes its results to an array.",
            )
        return function

    def _builds(self) -> Builds:
        builds = self._latest.builds
        if builds is None or builds.dependencies.changed():
            builds = self._latest.builds = Builds(self._launchable())
        return builds

    def _annotated_signature(self) -> Signature | None:
        """The signature, if the annotations alone fix it."""
        facts = [specialise.annotated_facts(parameter) for parameter in self._builds().header.parameters]
        known = tuple(fact for fact in facts if fact is not None)
        return Signature(known) if len(known) == len(facts) else None

    def _bind(self, builds: Builds, args: Any, kwargs: Any) -> Arguments:
        for argument in (*args, *kwargs.values()):
            require_unambiguous_dtype(argument)
        return bind(builds.header, builds.call_signature, builds.function.module.track, args, kwargs)

    def _plan(self, args: Any, kwargs: Any) -> tuple[Plan, Gpu | None]:
        builds = self._builds()
        arguments = self._bind(builds, args, kwargs)
        gpu = backend.select_gpu(arguments.arrays.values())
        return make_plan(builds, self._options, self._request, self._target(gpu), arguments), gpu

    def _checked_plan(self, args: Any, kwargs: Any) -> tuple[Plan, Gpu | None]:
        plan, gpu = self._plan(args, kwargs)
        self._require_free(plan, args, kwargs)
        proofs.require_safe(plan)
        proofs.require_order(plan)
        if gpu is None:
            on_simulator.require_launchable(plan)
        else:
            on_gpu.require_launchable(gpu, plan)
        return plan, gpu

    def _target(self, gpu: Gpu | None) -> Target:
        if self._options.arch:
            return parse_target(self._options.arch)
        return HOPPER if gpu is None else gpu.target
