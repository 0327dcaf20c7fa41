"""Results as rows, and the rows as a table."""

import contextlib
import importlib.metadata
import os
import platform
import re
import statistics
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


def against_fastest(rows):
    """For each workload, the row of its fastest peer."""
    fastest = {}
    for row in rows:
        if row.ratio is not None and row.ratio <= fastest.get(row.workload, row).ratio:
            fastest[row.workload] = row
    return list(fastest.values())


def geometric_mean(rows):
    return statistics.geometric_mean(row.ratio for row in rows)


def summary(title, rows, mean_goal=None, worst_goal=None):
    """The geometric mean and the worst case of a wide set, beside its fastest peers and beside each peer."""
    peers = list(dict.fromkeys(row.contender for row in rows if row.ratio is not None))
    lines = [f"{title}:"]
    if peers:
        lines.append(_spread("the fastest peer", against_fastest(rows), mean_goal, worst_goal))
    if len(peers) > 1:
        lines += [_spread(who, [r for r in rows if r.contender == who and r.ratio]) for who in peers]
    if failed := [f"{row.workload} ({row.contender})" for row in rows if row.failed]:
        lines.append(f"  FAILED, and not counted: {', '.join(failed)}")
    return "\n".join(lines)


def _spread(peer, rows, mean_goal=None, worst_goal=None):
    mean, worst = geometric_mean(rows), min(rows, key=lambda row: row.ratio)
    return (
        f"  {len(rows)} beside {peer}: geometric mean {_judged(mean, mean_goal)},"
        f" worst {_judged(worst.ratio, worst_goal)} on {worst.workload}"
    )


def _judged(ratio, goal):
    return f"{ratio:.3f}" if goal is None else f"{ratio:.3f} ({_verdict(ratio, goal)})"


def _verdict(ratio, goal):
    return f"{goal:g} {'met' if ratio >= goal else 'MISSED'}"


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
        goal = "" if row.goal is None else _verdict(row.ratio, row.goal)
        lines.append(_line(row.workload, row.contender, duration(row.seconds), ratio, goal, row.note))
    return "\n".join(lines)


def duration(seconds):
    if seconds is None:
        return ""
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.2f} ms" if seconds < 1 else f"{seconds:.2f} s"


def _line(workload, contender, time, ratio, goal, note):
    return f"{workload:36} {contender:14}{time:>10}{ratio:>8}  {goal:13}{note}".rstrip()
