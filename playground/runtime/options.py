"""Checks what `k.options(...)` is given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from playground.diagnostics import CompileError, did_you_mean
from playground.frontend.core.functions import AnyFunction
from playground.ir.targets import BLOCK_THREADS, parse_target
from playground.ir.types import WARP_SIZE, is_power_of_two
from playground.lowering.scheduling.schedule import MOST_PARTS

from .builds import OTHER_COMPILERS, CompileOptions
from .geometry import whole_number

_MOST_STAGES = 16


def changed_options(
    options: CompileOptions, changes: Mapping[str, Any], function: AnyFunction
) -> CompileOptions:
    known = vars(options)
    for name in changes.keys() - known:
        raise CompileError(
            f"there is no option {name}", hint=did_you_mean(name, known) or f"There are {', '.join(known)}."
        )
    chosen = replace(options, **changes)
    if (warps := chosen.warps) is not None:
        if function.module.track != "tile":
            raise CompileError(
                "warps is an option of tile kernels", hint="Give threads a block: k[grid, block]."
            )
        warps = whole_number("warps", warps, 1)
        if not is_power_of_two(warps) or warps * WARP_SIZE > BLOCK_THREADS:
            raise CompileError(f"warps must be 1, 2, 4, 8, 16 or 32, but is {warps}")
    if (stages := chosen.stages) is not None:
        stages = whole_number("stages", stages, 1)
        if stages > _MOST_STAGES:
            raise CompileError(f"stages can be at most {_MOST_STAGES}, but is {stages}")
    cluster, split = (
        None if n is None else whole_number(name, n, 1)
        for name, n in (("cluster", chosen.cluster), ("split", chosen.split))
    )
    if (cluster or split) and function.module.track != "tile":
        raise CompileError("cluster and split are options of tile kernels", hint="Leave them out.")
    if cluster not in (None, 1, 2, 4):
        raise CompileError(f"cluster must be 1, 2 or 4, but is {cluster}")
    if split and split > MOST_PARTS:
        raise CompileError(f"split can be at most {MOST_PARTS}, but is {split}")
    for name in ("checks", "require_proof"):
        if (given := getattr(chosen, name)) not in (True, False):
            raise CompileError(f"{name} must be True or False, but is {given!r}")
    _require_compiler(chosen, function)
    arch = chosen.arch and parse_target(chosen.arch).arch
    return replace(
        chosen,
        warps=warps,
        stages=stages,
        cluster=cluster,
        split=split,
        arch=arch,
        checks=bool(chosen.checks),
        require_proof=bool(chosen.require_proof),
    )


def _require_compiler(options: CompileOptions, function: AnyFunction) -> None:
    if options.compiler not in ("playground", "nvrtc", *OTHER_COMPILERS):
        raise CompileError(
            f"there is no compiler {options.compiler!r}", hint='Choose "playground", "tileir" or "nvrtc".'
        )
    if options.compiler == "nvrtc" and function.language != "cpp":
        raise CompileError(
            f"NVRTC alone compiles C++, but {function.name} is in {function.language.capitalize()}",
            hint='Leave out compiler="nvrtc".',
        )
    if options.compiler == "tileir" and function.module.track != "tile":
        raise CompileError(
            f"Tile IR compiles tile kernels, but {function.name} says what one thread does",
            hint='Leave out compiler="tileir", or write it in a %%tile cell.',
        )
    if options.compiler == "tileir" and (options.warps or options.stages):
        raise CompileError(
            "Tile IR chooses its own warps and stages", hint="Pass warps=None and stages=None with it."
        )
