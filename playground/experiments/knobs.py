"""The same launch with another size, tile shape, block shape, option, argument or constant."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from playground.diagnostics import LaunchError, did_you_mean, listing
from playground.ir import ops
from playground.ir.program import Program
from playground.ir.signature import NO_DEFAULT, ArrayAnnotation, ConstAnnotation
from playground.ir.types import Dim3, ceil_div, f32
from playground.ir.walk import result_of
from playground.kernel import Kernel
from playground.runtime import geometry
from playground.runtime.arrays import is_array, shape_of
from playground.runtime.partition import Partitioned, partition, whole
from playground.runtime.tensors.tensor import Tensor, to_device

from .calls import BoundCall, parameters_of

_OPTIONS = ("warps", "stages", "cluster", "split", "arch", "checks", "compiler")
_SPELLINGS = {
    "size": "size sizes n shape shapes",
    "tile": "tile tiles tile_shape tile_shapes tile_size tile_sizes",
    "block": "block blocks block_shape block_shapes block_size block_sizes",
    "grid": "grid grids",
}
MEANINGS = {spelling: knob for knob, spellings in _SPELLINGS.items() for spelling in spellings.split()}

# Takes the args and kwargs of a call. Gives the kernel to launch, and its arguments by name.
TunedCall = Callable[[tuple[Any, ...], dict[str, Any]], tuple[Kernel, dict[str, Any]]]


def kernel_of(call: BoundCall) -> Kernel:
    assert isinstance(call.function, Kernel)
    return call.function


def named_arguments(call: BoundCall) -> dict[str, Any]:
    names = [parameter.name for parameter in parameters_of(call.function) or ()]
    if len(call.args) > len(names):
        kernel_of(call)._plan(call.args, call.kwargs)
    return dict(zip(names, call.args, strict=False)) | dict(call.kwargs)


def own_knobs(kernel: Kernel) -> list[str]:
    """The kernel's parameters and constants."""
    return [*(p.name for p in parameters_of(kernel) or ()), *kernel._launchable().constants()]


def partitioned_arguments(call: BoundCall) -> list[Any]:
    """The arguments that are, or must be, partitioned."""
    declared = kernel_of(call)._builds().header.names_with("Partition")
    return [each for name, each in call.kwargs.items() if name in declared or each is not whole(each)]


def made_up_arguments(kernel: Kernel, knobs: Mapping[str, Any]) -> dict[str, Any]:
    """Random arrays of one size, for a kernel whose annotations say enough."""
    header, random = kernel._builds().header, np.random.default_rng(0)
    usual_rank = (header.contract and header.contract.domain) or 1
    arguments: dict[str, Any] = {}
    for parameter in header.parameters:
        if isinstance(annotation := parameter.annotation, ArrayAnnotation):
            rank = usual_rank if annotation.shape is None else len(annotation.shape)
            side, tile = (1024, 128) if rank == 1 else (64, 16)
            fixed = annotation.shape if annotation.role != "Partition" and annotation.shape else (-1,) * rank
            shape = [side if extent < 0 else extent for extent in fixed]
            array = random.integers(1, 9, shape).astype((annotation.dtype or f32).numpy)
            tiles = [tile if extent < 0 else extent for extent in annotation.shape or fixed]
            arguments[parameter.name] = partition(array, tiles) if annotation.role == "Partition" else array
        elif parameter.default is NO_DEFAULT and parameter.name not in knobs:
            raise LaunchError(
                f"nothing says what to give {header.name} for {parameter.name}",
                hint="After the kernel, pass its arguments or a function that makes them.",
            )
    return arguments


def require_knob(name: str, known: list[str], of_kernels: bool) -> None:
    known = [*known, *([*_SPELLINGS, *_OPTIONS] if of_kernels else [])]
    if name not in known and not (of_kernels and name in MEANINGS):
        raise LaunchError(
            f"there is nothing called {name} to vary",
            hint=did_you_mean(name, known) or f"What can be varied: {listing(known)}.",
        )


def require_effect(calls: list[BoundCall], settings: Mapping[str, Any]) -> None:
    """A plot of a setting that changes nothing would mislead."""
    calls = [call for call in calls if isinstance(call.function, Kernel)]
    own = {name for call in calls for name in own_knobs(kernel_of(call))}
    wanted = {MEANINGS.get(name) for name in settings.keys() - own} if calls else set()
    names = listing(dict.fromkeys(kernel_of(call).__name__ for call in calls))
    if "tile" in wanted and not any(isinstance(a, Partitioned) for c in calls for a in c.kwargs.values()):
        raise LaunchError(
            f"{names} is given no partition, so there is no tile to vary",
            hint="Vary the constant that sets its tiles, or the block of a %%simt kernel.",
        )
    if "block" in wanted and all(kernel_of(call)._track == "tile" for call in calls):
        raise LaunchError(
            f"{names} has no block to vary", hint="The compiler chooses it. Vary tile or warps."
        )


def with_settings(call: BoundCall, settings: Mapping[str, Any]) -> BoundCall:
    """The call with the settings applied. A name is looked up among the kernel's parameters and constants
    first, and is ignored if it means nothing to this kernel."""
    kernel, arguments = kernel_of(call), named_arguments(call)
    parameters = {parameter.name for parameter in parameters_of(kernel) or ()}
    constants = kernel._launchable().constants().keys() - parameters
    arguments |= {name: value for name, value in settings.items() if name in parameters}
    if changed := {name: value for name, value in settings.items() if name in constants}:
        kernel = kernel._with_function(kernel._launchable().with_constants(changed))
    others = {MEANINGS.get(n, n): v for n, v in settings.items() if n not in parameters | constants}
    if options := {name: others[name] for name in _OPTIONS if name in others}:
        kernel = kernel.options(**options)
    if "size" in others:
        kernel, arguments = _resized(kernel, arguments, others["size"])
    if "tile" in others:
        arguments = _tiled(kernel, arguments, others["tile"])
    if "block" in others and kernel._track == "simt":
        kernel = _with_block(kernel, arguments, geometry.from_subscript((1, others["block"]), "simt").block)
    if "grid" in others:
        kernel = _asking(kernel, grid=geometry.from_subscript((others["grid"],), "simt").grid)
    return BoundCall(kernel, (), arguments)


def launcher(given: BoundCall, settings: Mapping[str, Any]) -> TunedCall:
    """Every call gives the same kernel, which is therefore compiled once and keeps its warm launches."""
    kernel, own = kernel_of(with_settings(given, settings)), own_knobs(kernel_of(given))
    fixed = {p.name: settings[p.name] for p in parameters_of(kernel) or () if p.name in settings}
    tiles = [value for name, value in settings.items() if name not in own and MEANINGS.get(name) == "tile"]

    def call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Kernel, dict[str, Any]]:
        arguments = named_arguments(BoundCall(kernel, args, kwargs)) | fixed
        return kernel, _tiled(kernel, arguments, tiles[-1]) if tiles else arguments

    return call


def _asking(kernel: Kernel, **changes: Any) -> Kernel:
    return kernel._asking(kernel._request._replace(**changes))


def _tiled(kernel: Kernel, arguments: Mapping[str, Any], tile: Any) -> dict[str, Any]:
    pieces = kernel._builds().header.names_with("Partition")
    return {name: _cut(each, tile, name in pieces) for name, each in arguments.items()}


def _cut(argument: Any, tile: Any, must_be_cut: bool) -> Any:
    array = whole(argument)
    if array is argument and not (must_be_cut and is_array(array)):
        return argument
    shape: Any = (tile,) * len(shape_of(array)) if isinstance(tile, numbers.Integral) else tile
    cut = partition(array, shape)
    return cut if array is argument else replace(argument, tile_shape=cut.tile_shape)


def _with_block(kernel: Kernel, arguments: dict[str, Any], block: Dim3 | None) -> Kernel:
    """If threads compute a global index, the grid changes too, so that their total stays the same."""
    grid, old = kernel._request.grid, kernel._request.block
    if grid and old and block and _numbers_its_threads(kernel._plan((), arguments)[0].build.source):
        grid = tuple(ceil_div(g * before, after) for g, before, after in zip(grid, old, block, strict=True))  # type: ignore[assignment]
    return _asking(kernel, grid=grid, block=block)


def _numbers_its_threads(program: Program) -> bool:
    registers = {
        result_of(op): op.name.split(".")[0] for op in program.all_ops if isinstance(op, ops.Special)
    }
    return "position" in registers.values() or any(
        isinstance(op, ops.Elementwise) and set(map(registers.get, op.operands)) == {"blockIdx", "blockDim"}
        for op in program.all_ops
    )


def largest_shape(arguments: Mapping[str, Any]) -> tuple[int, ...]:
    shapes = [shape_of(whole(each)) for each in arguments.values()]
    return max(shapes, key=math.prod, default=())


def _resized(kernel: Kernel, arguments: dict[str, Any], size: Any) -> tuple[Kernel, dict[str, Any]]:
    """Every axis, integer argument and grid that goes with the largest array's longest axis follows it."""
    shape = largest_shape(arguments)
    old, new = (shape, size) if isinstance(size, tuple) else ((max(shape, default=0),), (size,))
    lengths = dict(zip(old, (geometry.whole_number("a size", each, 1) for each in new), strict=False))
    if 0 in old or tuple(map(lengths.get, old)) != new:
        raise LaunchError(
            f"arrays of shape {shape} cannot be given the size {size}",
            hint="Pass a function that makes the arguments for each size.",
        )
    request, scalars = kernel._request, dict(lengths)
    if request.tasks is not None:
        tasks = math.prod(lengths.get(n, n) for n in shape) if request.tasks == math.prod(shape) else None
        kernel = _asking(kernel, tasks=tasks or lengths.get(request.tasks, request.tasks))
    if request.grid:
        grid = list(request.grid)
        for axis, (blocks, threads) in enumerate(zip(request.grid, request.block or (0, 0, 0), strict=True)):
            covered = [
                (n, each) for n in old for each in (threads, 1, 1 << (ceil_div(n, blocks) - 1).bit_length())
            ]
            is_used = axis == 0 or blocks > 1 or threads > 1
            for n, each in covered if is_used else ():
                if each and ceil_div(n, each) == blocks and (blocks > 1 or threads == each or not threads):
                    grid[axis] = ceil_div(lengths[n], each)
                    # An array of one result a block grows with the grid.
                    lengths = ({blocks: grid[axis]} if blocks > 1 else {}) | lengths
                    break
        kernel = _asking(kernel, grid=tuple(grid))
    constant = {
        p.name for p in kernel._builds().header.parameters if isinstance(p.annotation, ConstAnnotation)
    }
    return kernel, {
        name: each if name in constant else _stretched(each, lengths if is_array(whole(each)) else scalars)
        for name, each in arguments.items()
    }


def _stretched(argument: Any, lengths: Mapping[int, int]) -> Any:
    """An array is cut short or repeated, in its own library."""
    if isinstance(argument, Partitioned):
        return replace(argument, array=_stretched(argument.array, lengths))
    if isinstance(argument, Tensor):
        return to_device(_stretched(argument.to_host(), lengths))
    if isinstance(argument, numbers.Integral) and not isinstance(argument, bool):
        return type(argument)(lengths.get(int(argument), argument))  # type: ignore[call-arg]
    for axis, extent in enumerate(argument.shape if is_array(argument) else ()):
        if lengths.get(extent, extent) != extent:
            picks = np.arange(lengths[extent]) % extent
            is_torch = hasattr(argument, "index_select")
            argument = (
                argument[(*[slice(None)] * axis, picks)].contiguous()
                if is_torch
                else argument.take(picks, axis)
            )
    return argument
