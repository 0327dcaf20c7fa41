"""Searches a kernel's tile shapes, options and constants for the quickest that gives the right result."""

from __future__ import annotations

import itertools
import numbers
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from typing import Any

from playground.diagnostics import KernelError, KernelFault, LaunchError, MeasurementError, a_or_an
from playground.ir import ops
from playground.ir.signature import ConstAnnotation
from playground.kernel import Kernel, triton_tuning
from playground.runtime import backend, geometry
from playground.runtime.access import require_free
from playground.runtime.arrays import describe, is_array, shape_of
from playground.runtime.cache import cached_build
from playground.runtime.partition import Partitioned, whole
from playground.runtime.progress import progress_bar
from playground.runtime.snapshots import host_copy
from playground.runtime.tensors.tensor import Tensor
from playground.timing.launches import measure
from playground.timing.timing import Timing

from . import tuning_cache
from .agreement import Result, Tolerance, require_agreement
from .calls import BoundCall, are_arguments, is_function, name_of, peer_call, unpacked
from .knobs import (
    MEANINGS,
    kernel_of,
    launcher,
    named_arguments,
    own_knobs,
    partitioned_arguments,
    require_effect,
    require_knob,
    with_settings,
)
from .settings import listed, plain_settings, spelled
from .shortlist import matmul_shortlist
from .trials import ContenderRun, require_result
from .tuning import Candidate, Tuning

_USUAL_TILES: dict[int, list[Any]] = {
    1: [128, 256, 512, 1024, 2048, 4096],
    2: list(itertools.product((32, 64, 128, 256), repeat=2)),
    3: [(1, *tile) for tile in itertools.product((32, 64, 128), repeat=2)],
}
# Of tiles that hold whole rows, without and with a matmul.
_USUAL_HEIGHTS = {False: (1, 2, 4, 8, 16, 32), True: (16, 32, 64, 128, 256)}
_USUAL_WARPS = [1, 2, 4, 8]
# For a matmul whose tiles cannot be varied.
_USUAL_SCHEDULES: dict[str, list[Any]] = {"stages": [3, 4], "cluster": [1, 2], "split": [1, 2, 4, 8]}
_USUAL_BLOCKS: dict[bool, list[Any]] = {
    False: [64, 128, 256, 512, 1024],
    True: [(16, 16), (32, 4), (32, 8), (32, 16), (32, 32), (64, 4)],
}
_MOST_CANDIDATES = 10_000
_COMPILED_TOGETHER = 16
# Timed alone, a brief launch is mostly its start, which hides the differences between good candidates.
_BRIEF_SECONDS, _IN_A_ROW = 50e-6, 10

Settings = dict[str, Any]


def autotune(
    kernel: Kernel,
    /,
    *args: Any,
    configs: Iterable[Mapping[str, Any]] | None = None,
    reference: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    remember: bool = True,
    progress: bool | None = None,
    **values: Any,
) -> Tuning:
    """Tries every combination of the values, and gives the winner, ready to launch. No array changes.

        tuned = pg.autotune(matmul, pg.partition(c, (64, 64)), a, b, tile=[64, (128, 256)], stages=[3, 4])
        tuned(c, a, b)

    A name is a kernel's parameter, constant or option, or tile, block or grid. `configs` lists settings that
    belong together. With no values, the usual tile or block shapes are tried, or for a matmul the tiles,
    steps and schedules that a model ranks first. Each result is checked against `reference`, an array or a
    function as for `compare`, or else against the launch as it is given.
    """
    if not isinstance(kernel, Kernel):
        raise LaunchError(
            f"autotune() needs a kernel, but is given {a_or_an(type(kernel).__name__)}",
            hint="Give the kernel, then its arguments, then the values to try.",
        )
    tolerance = Tolerance(rtol, atol)
    # As `compare` and `sweep` take them.
    if are_arguments(values.get("args")):
        args += tuple(values.pop("args"))
    named = {name: values.pop(name) for name in list(values) if _is_argument(kernel, name, values[name])}
    given = BoundCall(kernel, (), named_arguments(BoundCall(kernel, unpacked(args), named)))
    shortlist = _shortlist(given, values) if configs is None else []
    space = shortlist or _space(given, configs, values)
    search = _Search(given, reference, tolerance, has_close_rivals=bool(shortlist))
    file = tuning_cache.file_for(given, space, (search.reference_name, tolerance))
    if remember and (earlier := tuning_cache.recall(file, space)):
        winner = space[earlier.candidates.index(earlier.ranking[0])]
        # A reference can change without changing its name.
        if reference is None or search.attempt(winner).outcome == "right":
            return earlier._attach(launcher(given, winner), remembered=True)
    candidates = []
    with progress_bar(len(space), progress) as report:
        for done, settings in enumerate(space):
            report(done, spelled(plain_settings(settings)))
            if done % _COMPILED_TOGETHER == 0:
                compile_together(given, space[done : done + _COMPILED_TOGETHER])
            candidates.append(search.attempt(settings))
    if not any(each.timing for each in candidates):
        raise search.errors[0]
    tuning = Tuning(kernel.__name__, tuple(candidates), search.reference_name)
    if remember:
        tuning_cache.store(file, tuning)
    return tuning._attach(launcher(given, space[candidates.index(tuning.ranking[0])]), remembered=False)


def compile_together(given: BoundCall, space: list[Settings]) -> None:
    """Fills the cache of binaries on several cores. Any error is left for the candidate's own turn."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for settings in space:
            with suppress(KernelError):
                call = with_settings(given, settings)
                plan, gpu = kernel_of(call)._plan((), call.kwargs)
                if gpu is None or plan.build.options.compiler != "playground":
                    return
                pool.submit(cached_build, plan.build.cuda.text, plan.build.target.arch)


def _is_argument(kernel: Kernel, name: str, thing: object) -> bool:
    """An array or one run-time scalar that is given by name, and so is not among the winner's settings."""
    for parameter in kernel._builds().header.parameters:
        if parameter.name == name and not isinstance(parameter.annotation, ConstAnnotation):
            takes_an_array = parameter.role is not None or parameter.annotation is None
            return isinstance(thing, numbers.Real) or (takes_an_array and is_array(whole(thing)))
    return False


def _is_one_constant(kernel: Kernel, name: str, thing: object) -> bool:
    parameters = (each for each in kernel._builds().header.parameters if each.name == name)
    return isinstance(thing, numbers.Real) and any(
        isinstance(p.annotation, ConstAnnotation) for p in parameters
    )


def _shortlist(given: BoundCall, values: Mapping[str, Any]) -> list[Settings]:
    # One number for a `Const` parameter is how a launch is given it, too.
    if not all(_is_one_constant(kernel_of(given), name, each) for name, each in values.items()):
        return []
    found = matmul_shortlist(replace(given, kwargs={**given.kwargs, **values}))
    return [{**values, **settings} for settings in found or ()]


def _space(given: BoundCall, configs: Any, values: Mapping[str, Any]) -> list[Settings]:
    kernel = kernel_of(given)
    lists = {name: listed(name, each) for name, each in values.items()}
    if configs is None:
        configs, lists = [{}], lists or _usual_values(given)
    configs = listed("configs", [configs] if isinstance(configs, Mapping) else configs)
    if not all(isinstance(config, Mapping) for config in configs):
        raise LaunchError("configs is a list of dicts", hint='Write configs=[{"tile": 64, "warps": 4}, ...].')
    own = own_knobs(kernel)
    for name in dict.fromkeys([*lists, *(name for config in configs for name in config)]):
        require_knob(name, own, of_kernels=True)
        if name not in own and MEANINGS.get(name) == "size":
            raise LaunchError(
                f"{name} changes the job, so no value of it can win", hint="Tune each size, or use pg.sweep."
            )
        if name in own or MEANINGS.get(name) != "tile" or not partitioned_arguments(given):
            require_effect([given], {name: None})
    combinations = itertools.islice(itertools.product(configs, *lists.values()), _MOST_CANDIDATES + 1)
    space = [{**config, **dict(zip(lists, chosen, strict=True))} for config, *chosen in combinations]
    if len(space) > _MOST_CANDIDATES:
        raise LaunchError(f"there are more than {_MOST_CANDIDATES:,} candidates", hint="Give fewer values.")
    return space


def _usual_values(given: BoundCall) -> dict[str, list[Any]]:
    kernel = kernel_of(given)
    if kernel._track == "simt":
        return {"block": _USUAL_BLOCKS[_has_rows_of_threads(given)]}
    piece = next(iter(partitioned_arguments(given)), None)
    shape = () if piece is None else shape_of(whole(piece))
    tiles = _USUAL_TILES.get(len(shape))
    try:
        build = kernel._plan((), given.kwargs)[0].build
    except KernelError:
        return {"tile": tiles} if tiles else {"warps": _USUAL_WARPS}
    if not (tiles and isinstance(piece, Partitioned)):
        main = (build.unscheduled or build).main_loop
        return _USUAL_SCHEDULES if main and main.accumulators else {"warps": _USUAL_WARPS}
    *leading, side = own = piece.tile_shape
    if leading and side >= shape[-1] and build.source.has(ops.Reduce, ops.Scan, ops.Sort):
        # A kernel that works along whole rows is wrong with any shorter side.
        heights = _USUAL_HEIGHTS[build.source.has(ops.Mma)]
        tiles = [(*leading[:-1], height, side) for height in heights]
    usual = [(tile,) if isinstance(tile, int) else tile for tile in tiles]
    return {"tile": tiles if own in usual else [*tiles, own]}


def _has_rows_of_threads(given: BoundCall) -> bool:
    kernel = kernel_of(given)
    header = kernel._builds().header
    if header.contract is not None and header.contract.block is not None:
        raise LaunchError(
            f"the contract of {header.name} fixes its block, and no other values are given to try",
            hint="Name a parameter, a constant or an option, as in STEP=[2, 4].\n"
            "To try blocks, take block= out of the contract.",
        )
    if block := geometry.block_for(header, kernel._request):
        return block[1] > 1
    outputs = header.names_with("Disjoint")
    return any(len(shape_of(given.kwargs.get(name))) > 1 for name in outputs)


class _Search:
    def __init__(
        self, given: BoundCall, reference: Any, tolerance: Tolerance, has_close_rivals: bool
    ) -> None:
        self._given, self._reference, self._tolerance = given, reference, tolerance
        self._in_a_row = None if has_close_rivals else 1
        self._expected: Result | None = None
        self.errors: list[KernelError] = []
        if is_function(reference):
            self.reference_name = name_of(reference).replace("lambda", "the reference")
        elif reference is not None:
            self.reference_name = "the reference"
        else:
            self.reference_name = (
                "the launch as given" if self._can_launch() else "the first candidate that ran"
            )

    def _can_launch(self) -> bool:
        try:
            kernel_of(self._given)._checked_plan((), self._given.kwargs)
        except KernelError:
            return False
        return True

    def attempt(self, settings: Settings) -> Candidate:
        try:
            trial = ContenderRun("this candidate", with_settings(self._given, settings))
            trial.run(True, {})
        except KernelError as error:
            _require_working_gpu()
            return self._failure(settings, error)
        require_result(trial)
        self._expected = self._expected or self._expectation(trial)
        try:
            require_agreement(self._expected, trial.as_result(), self._tolerance)
        except MeasurementError as error:
            error.hint = error.hint.replace(", or check=False", "")
            return self._failure(settings, error)
        return Candidate(plain_settings(settings), "right", self._timing(trial))

    def _timing(self, trial: ContenderRun) -> Timing:
        """The first candidate settles how many launches in a row are timed."""
        alone = trial.launches[0]
        if self._in_a_row is None:
            self._in_a_row = _IN_A_ROW if not alone.modelled and alone.median < _BRIEF_SECONDS else 1
        if self._in_a_row == 1:
            return alone
        return measure(*kernel_of(trial.call)._checked_plan((), trial.call.kwargs), in_a_row=self._in_a_row)

    def _failure(self, settings: Settings, error: KernelError) -> Candidate:
        self.errors.append(error.with_traceback(None))
        if isinstance(error, MeasurementError):
            return Candidate(
                plain_settings(settings), "wrong", reason=error.message.partition("disagree: ")[2]
            )
        outcome: Any = "wrong" if isinstance(error, KernelFault) else "refused"
        return Candidate(plain_settings(settings), outcome, reason=error.message)

    def _expectation(self, first: ContenderRun) -> Result:
        name, reference = self.reference_name, self._reference
        if isinstance(reference, Kernel):
            trial = ContenderRun(name, BoundCall(reference, tuple(self._given.kwargs.values())))
        elif is_function(reference):
            call = peer_call(name, reference, first.call)
            trial = ContenderRun(
                name, replace(call, args=tuple(_for_reference(each, first) for each in call.args))
            )
        elif reference is not None:
            arrays = reference if isinstance(reference, tuple) else [reference]
            for array in filter(is_array, arrays):
                require_free(array, writes=False, name=name)
            return Result(name, [host_copy(describe(name, None, array)) for array in arrays], ())
        else:
            trial = ContenderRun(name, self._given if self._can_launch() else first.call)
        trial.run(True, first.outputs)
        require_result(trial)
        return trial.as_result()


def _require_working_gpu() -> None:
    """After a crash every candidate would be refused, and that would be remembered."""
    if (gpu := backend.select_gpu()) is not None:
        with gpu.in_use():
            gpu.wait()


def _for_reference(argument: Any, trial: ContenderRun) -> Any:
    """A tensor has no arithmetic, so an input is given as NumPy's."""
    is_input = isinstance(argument, Tensor) and argument._for_launch().placement not in trial.outputs
    return argument.to_host() if is_input else argument


def _quickest(kernel: Kernel, configs: list[Settings]) -> int:
    tuning = autotune(kernel, configs=configs, remember=False)
    return tuning.candidates.index(tuning.ranking[0])


triton_tuning.SEARCHES.append(_quickest)
