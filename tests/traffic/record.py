"""Takes the readings that the tests expect. It needs a GPU whose counters Nsight Compute (`ncu`) may read.

cd tests && python -m traffic.record traffic/h100.json
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np

import playground as pg
from playground.cuda import nvrtc, toolchain
from playground.runtime.cache import cached_build, cubin_file
from traffic import patterns, probes

METRICS = {
    "global load": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global store": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "global atomic": "l1tex__t_sectors_pipe_lsu_mem_global_op_atom.sum",
    "shared load": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared store": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
    "shared atomic": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_atom.sum",
}
NCU = ["ncu", "--clock-control", "none", "--cache-control", "none", "--metrics", ",".join(METRICS.values())]
# Wide words have the most rules, so most random patterns go to them.
DRAWN_BYTES = (16, 8, 16, 8, 4, 16, 8, 2, 16, 8, 1, "atomic")


def _pattern(name, indices, width):
    kind = {"bytes": 4, "atomic": True} if width == "atomic" else {"bytes": width}
    return {"name": name, **kind, "indices": indices.tolist()}


def cases(seeds):
    for width in (16, 8, 4, 2, 1, "atomic"):
        yield from (_pattern(name, indices, width) for name, indices in patterns.NAMED.items())
    yield from ({"name": name} for name in probes.KERNELS)
    for seed in seeds:
        yield _pattern(f"seed {seed}", patterns.drawn(seed), DRAWN_BYTES[seed % len(DRAWN_BYTES)])


@cache
def _move_16():
    arch = "sm_{}{}".format(*toolchain.driver().devices[0].capability)
    with cubin_file(cached_build(probes.MOVE_16, arch).cubin) as path:
        return toolchain.cupy().RawModule(path=path).get_function("move")


def launch(case):
    if case.get("bytes") == 16:
        cupy, words = toolchain.cupy(), np.ones(4 * patterns.WORDS, "u4")
        arrays = np.array(case["indices"], "i4"), words, words
        _move_16()((1,), (32,), tuple(map(cupy.asarray, arrays)))
        cupy.cuda.Device().synchronize()
    else:
        kernel, arguments = probes.launch_of(case)
        kernel(*arguments)


def launch_all(seeds, seconds):
    """Runs under the profiler: one launch a case, in order."""
    deadline = time.monotonic() + seconds
    with pg.use("gpu"):
        for case in cases(seeds):
            if time.monotonic() < deadline:
                launch(case)


def profile():
    """A row of counters for each launch."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "counters.csv")
        program = [sys.executable, "-m", "traffic.record", "--launch", *sys.argv[1:]]
        options = ["--csv", "--page", "raw", "--print-units", "base", "--log-file", log]
        finished = subprocess.run([*NCU, *options, *program], check=False)
        text = log.read_text()
    if finished.returncode:
        sys.exit(text)
    rows = csv.DictReader(line for line in text.splitlines() if line.startswith('"'))
    return [
        {name: round(float(row[metric].replace(",", ""))) for name, metric in METRICS.items()}
        for row in rows
        if row["ID"]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 600), help="the range of random patterns")
    parser.add_argument("--seconds", type=float, default=600, help="leaves out the cases that come later")
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    seeds = range(*options.seeds)
    if options.launch:
        launch_all(seeds, options.seconds)
        return
    readings = [case | {"counts": counts} for case, counts in zip(cases(seeds), profile(), strict=False)]
    head = {
        "device": toolchain.driver().devices[0].name,
        "cuda": toolchain.dotted(toolchain.driver().cuda_version),
        "nvrtc": toolchain.dotted(nvrtc.version()),
        "profiler": subprocess.check_output(["ncu", "--version"], text=True).splitlines()[-1],
        "method": f"{' '.join(NCU[:-2])}, one launch a reading; taken by tests/traffic/record.py",
        "metrics": METRICS,
    }
    lines = ",\n".join(json.dumps(reading, separators=(",", ":")) for reading in readings)
    options.output.write_text(f'{json.dumps(head, indent=1)[:-2]},\n "readings": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
