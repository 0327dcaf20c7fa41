"""Results as rows, and the rows as a table."""

import contextlib
import importlib.metadata
import os
import platform
import re
import traceback
from dataclasses import dataclass
from pathlib import Path

from playground.cuda import nvrtc, toolchain

OURS = "playground"


@dataclass
class Row:
    workload: str
    contender: str
    seconds: float | None = None
    ratio: float | None = None
    """Our speed over this contender's: above 1, the playground is faster."""
    goal: float | None = None
    note: str = ""
    failed: bool = False


@contextlib.contextmanager
def attempt(row):
    """Record an error in `row` and carry on, so that one contender cannot lose the others' results."""
    try:
        yield
    except Exception as error:
        row.seconds = None
        if isinstance(error, ModuleNotFoundError) and row.contender != OURS:
            row.note = f"not installed: {error.name}"
            return
        traceback.print_exc()
        row.failed = True
        row.note = f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:120]}"


def compared(rows, goals):
    """`rows`, with each peer's ratio to ours and the goal for that ratio."""
    ours = next(row for row in rows if row.contender == OURS)
    for row in rows:
        if row is not ours and row.seconds and ours.seconds:
            row.ratio, row.goal = row.seconds / ours.seconds, goals.get(row.contender)
    return rows


def machine():
    facts = {"CPU": f"{_processor()}, {os.cpu_count()} cores", "Python": platform.python_version()}
    with contextlib.suppress(toolchain.Unavailable):
        driver = toolchain.driver()
        facts["GPU"] = f"{driver.devices[0].name}, driver for CUDA {toolchain.dotted(driver.cuda_version)}"
        facts["NVRTC"] = toolchain.dotted(nvrtc.version())
    for package in ("numpy", "cupy-cuda12x", "cupy-cuda13x", "torch", "triton", "numba", "numba-cuda"):
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            facts[package] = importlib.metadata.version(package)
    return facts


def _processor():
    with contextlib.suppress(OSError):
        if model := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return model[1]
    return platform.processor() or platform.machine()


def heading(facts):
    lines = [f"{name}: {value}" for name, value in facts.items()]
    lines += ["", "Times are medians. Ratio is our speed over the peer's: above 1, we are faster.", ""]
    return "\n".join([*lines, _line("workload", "contender", "time", "ratio", "goal", "note")])


def table(rows):
    lines = []
    for row in rows:
        ratio = "" if row.ratio is None else f"{row.ratio:.3f}" if row.ratio < 10 else f"{row.ratio:.0f}"
        goal = "" if row.goal is None else f"{row.goal:g} {'met' if row.ratio >= row.goal else 'MISSED'}"
        lines.append(_line(row.workload, row.contender, duration(row.seconds), ratio, goal, row.note))
    return "\n".join(lines)


def duration(seconds):
    if seconds is None:
        return ""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def _line(workload, contender, time, ratio, goal, note):
    return f"{workload:31}{contender:12}{time:>10}{ratio:>8}  {goal:13}{note}".rstrip()
