"""A GPU that drives a display has a watchdog, which ends a long kernel and the CUDA context with it.

Loops poll a stop word, so the host stops such a kernel first, and the context survives.
"""

from __future__ import annotations

import os
import platform

from playground.diagnostics import Label, LaunchError, Span

VARIABLE = "PLAYGROUND_WATCHDOG_SECONDS"
ADVICE = "Split the work into shorter launches, or use a GPU that drives no display."
# Windows, and WSL on it, allow 2 seconds by default. An X server allows 5 or more.
_WINDOWS_SECONDS, _LINUX_SECONDS = 1.5, 4.0


def time_limit() -> float:
    """The seconds after which a kernel is stopped on such a GPU."""
    if not (chosen := os.environ.get(VARIABLE)):
        system = platform.uname()
        return (
            _WINDOWS_SECONDS
            if system.system == "Windows" or "microsoft" in system.release.lower()
            else _LINUX_SECONDS
        )
    try:
        if float(chosen) > 0:
            return float(chosen)
    except ValueError:
        pass
    raise LaunchError(f"{VARIABLE} is {chosen!r}", hint="Set it to a positive number of seconds, or to inf.")


def stopped_in_time(kernel: str, loop: Span, seconds: float) -> LaunchError:
    return LaunchError(
        f"{kernel} was stopped after {seconds:g} s, before the display's watchdog could reset the GPU",
        Label(loop, "this loop was still running"),
        hint=f"{ADVICE}\n"
        f"If this system lets kernels run longer, set the environment variable {VARIABLE}.\n"
        f"The outputs of {kernel} are unspecified.",
    )
