"""Checks each result, then times the playground beside its peers and prints a table."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from benchmarks import gpu, latency, pipelines, plot, proofs, report, scaling, simulator, tiles
from playground.cuda import toolchain

GROUPS = {
    "add": gpu.add,
    "simt": gpu.simt,
    "memory": tiles.memory_bound,
    "gemm": tiles.gemm,
    "dtypes": tiles.other_dtypes,
    "variations": tiles.variations,
    "attention": tiles.attention,
    "pipelines": pipelines.pipelined,
    "latency": latency.latency,
    "growth": latency.growth,
    "tile-simulator": simulator.against_triton,
    "simulator": simulator.against_numba,
    "stencil": simulator.stencil,
    "proof": proofs.corpus,
    "scaling": scaling.tenfold,
}
PLOTTED = ("add", "memory", "gemm", "dtypes", "attention", "simt", "pipelines")
GPU_GROUPS = (*PLOTTED, "variations", "latency")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; default: all")
    parser.add_argument("--json", type=Path, metavar="PATH", help="also write the results here")
    parser.add_argument("--plot", type=Path, metavar="PATH", help="also draw the GPU's ratios here")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.groups if name not in GROUPS]:
        parser.error(f"there is no group {unknown[0]!r}; choose from {', '.join(GROUPS)}")
    for path in (arguments.json, arguments.plot):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent} to write {path.name} in")

    groups = arguments.groups or list(GROUPS)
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

    machine = report.machine()
    print(report.heading(machine), flush=True)
    rows, plotted = [], []
    for name in groups:
        for workload in GROUPS[name]():
            print(report.table(workload), flush=True)
            rows += workload
            if name in PLOTTED:
                plotted += workload
    if arguments.json:
        results = {"machine": machine, "rows": [dataclasses.asdict(row) for row in rows]}
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
    if arguments.plot:
        plot.ratios(plotted, machine["GPU"]).savefig(arguments.plot, dpi=110)
    return 1 if any(row.failed for row in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
