"""Checks each result, then times the playground beside its peers and prints a table."""

import argparse
import dataclasses
import json
import os
import sys
import time
from pathlib import Path

from benchmarks import (
    plot,
    report,
    workers,
)
from benchmarks.groups import ALL_GROUPS, GPU_GROUPS, GROUPS, IN_WORKERS, PLOTTED, WIDE_SETS, jobs_of
from playground.cuda import toolchain


def _arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(ALL_GROUPS)}; default: all")
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write the results here")
    parser.add_argument("--plot", type=Path, metavar="PATH", help="also draw the GPU's ratios here")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the wide sets' rows with this text")
    parser.add_argument(
        "--workers", type=int, default=min(os.cpu_count(), 16), metavar="N", help="processes that compile"
    )
    arguments = parser.parse_args()
    if arguments.workers < 1:
        parser.error("--workers must be at least 1")
    if unknown := [name for name in arguments.groups if name not in ALL_GROUPS]:
        parser.error(f"there is no group {unknown[0]!r}; choose from {', '.join(ALL_GROUPS)}")
    for path in (arguments.json, arguments.plot):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent} to write {path.name} in")

    groups = arguments.groups or list(ALL_GROUPS)
    if any(name in GPU_GROUPS for name in groups):
        try:
            toolchain.gpu()
        except toolchain.Unavailable as missing:
            if arguments.groups:
                sys.exit(f"The groups {', '.join(GPU_GROUPS)} need a GPU. {missing}")
            print(f"Leaving out {', '.join(GPU_GROUPS)}. {missing.problem}")
            groups = [name for name in groups if name not in GPU_GROUPS]

    if arguments.plot and not any(name in PLOTTED for name in groups):
        parser.error(f"--plot draws the groups {', '.join(PLOTTED)}, and none of them would run")
    arguments.groups = groups
    return arguments


def _measured(arguments):
    """Each workload's group and rows."""
    jobs = {group: jobs_of(group, arguments.only) for group in arguments.groups if group in IN_WORKERS}
    # Whole groups are the longest jobs, so they start first.
    longest_first = sorted(jobs, key=lambda group: group in WIDE_SETS)
    every_job = {name: job for group in longest_first for name, job in jobs[group].items()}
    start = time.perf_counter()
    with workers.warmed(every_job, arguments.workers) as run:
        if every_job:
            print(f"Compiled in {time.perf_counter() - start:.0f} s.", file=sys.stderr, flush=True)
        for group, names in jobs.items():
            for name in names:
                yield from ((group, workload) for workload in run(name))
    for group in arguments.groups:
        if group not in jobs:
            yield from ((group, workload) for workload in GROUPS[group]())


def main():
    arguments, machine = _arguments(), report.machine()
    print(report.heading(machine), flush=True)
    groups = {}
    for group, workload in _measured(arguments):
        print(report.table(workload), flush=True)
        groups.setdefault(group, []).extend(workload)
        if arguments.json:  # Written as it goes, so that a run which is stopped keeps its results.
            rows = [{"group": name} | dataclasses.asdict(row) for name in groups for row in groups[name]]
            arguments.json.write_text(json.dumps({"machine": machine, "rows": rows}, indent=2) + "\n")

    sets = {}
    for group, rows in groups.items():
        if wide_set := WIDE_SETS.get(group):
            print(f"\n{report.summary(wide_set.title, rows, wide_set.mean_goal, wide_set.worst_goal)}")
            sets[wide_set.title] = rows
        elif group in PLOTTED:
            sets.setdefault("single benchmarks", []).extend(rows)
    if arguments.plot:
        plot.ratios(sets, machine["GPU"]).savefig(arguments.plot, dpi=110)
    return 1 if any(row.failed for rows in groups.values() for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
