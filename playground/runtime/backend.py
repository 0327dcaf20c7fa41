"""Chooses between the GPU and the simulator."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from typing import Literal

from playground.cuda import toolchain
from playground.diagnostics import LaunchError, listing

from .arrays import ArrayArgument
from .gpu import Gpu, gpu_numbered

Backend = Literal["gpu", "sim"]

_CHOICES = ("gpu", "sim", "auto")
_VARIABLE = "PLAYGROUND_BACKEND"
_ENCODED_VARIABLE = os.environ.encodekey(_VARIABLE)

_chosen: str | None = None


@cache
def _why_no_gpu() -> toolchain.Unavailable | None:
    try:
        toolchain.gpu()
        gpu = gpu_numbered(toolchain.cupy().cuda.runtime.getDevice())
    except toolchain.Unavailable as error:
        return error
    except Exception as error:
        # A broken installation can fail in any way, and must still leave the simulator.
        return toolchain.Unavailable(f"The GPU cannot be used: {error}", "Run `playground doctor`.")
    if not gpu.target.is_supported:
        return toolchain.Unavailable(f"The {gpu.name} is {gpu.target.arch}.", "Kernels need sm_75 or newer.")
    return None


def _obstacle() -> toolchain.Unavailable | None:
    return Gpu.loss or _why_no_gpu()


def _validated(choice: object, origin: str) -> str:
    name = str(choice).strip().lower()
    if name not in _CHOICES:
        raise LaunchError(
            f"{origin} is {choice!r}, which is not a backend",
            hint=f"Choose {listing(map(repr, _CHOICES), 'or')}.",
        )
    if name == "gpu" and (reason := _obstacle()) is not None:
        raise LaunchError(
            f"a GPU was asked for, but none can be used. {reason.problem}",
            hint=f'{reason.fix}\nTo simulate instead, call pg.use("sim").',
        )
    return name


def choice() -> str:
    if _chosen:
        return _chosen
    # Every launch asks, and `os.environ.get` takes a tenth of a launch to find that a variable is not set.
    if _ENCODED_VARIABLE not in os.environ._data:  # type: ignore[attr-defined]
        return "auto"
    return _validated(named, _VARIABLE) if (named := os.environ[_VARIABLE]) else "auto"


class _BackendChoice:
    def __init__(self, choice: str, before: str | None) -> None:
        self._choice, self._before = choice, before

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        global _chosen  # noqa: PLW0603
        _chosen = self._before

    def __repr__(self) -> str:
        return f"use({self._choice!r})"


def use(backend: str) -> _BackendChoice:
    """Runs kernels on "gpu", "sim" or "auto" from now on, or, in a `with`, until the block ends."""
    global _chosen
    before, _chosen = _chosen, _validated(backend, "the backend")
    return _BackendChoice(_chosen, before)


def select_gpu(arrays: Iterable[ArrayArgument] = ()) -> Gpu | None:
    """The GPU for a launch on these arrays, or None for the simulator."""
    if (chosen := choice()) == "sim":
        return None
    if _obstacle() is not None:
        # A GPU that was chosen may have been lost since.
        _validated(chosen, "the backend")
        return None
    devices = {array.placement.device for array in arrays if array.placement.device is not None}
    if len(devices) > 1:
        raise LaunchError(
            f"the arguments are on different GPUs: {listing(sorted(map(str, devices)))}",
            hint="Move them to one.",
        )
    return gpu_numbered(devices.pop() if devices else toolchain.cupy().cuda.runtime.getDevice())


def simulator_note() -> str:
    """Why the simulator is running, unless it was asked for."""
    reason = None if choice() == "sim" else _obstacle()
    return "" if reason is None else str(reason)
