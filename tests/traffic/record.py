"""Takes the readings that the tests expect. It needs a GPU whose counters Nsight Compute (`ncu`) may read.

cd tests && python -m traffic.record traffic/h100.json

Readings that the file has already are kept.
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
WIDTHS = (16, 8, 4, "atomic", 1, 2)
# A reading takes a fifth of a second, so random patterns are read in batches, as one sum each. Wide words
# have the most rules, and get the most.
BATCHES = (16, 8) * 5 + WIDTHS * 2
BATCH_PATTERNS = 16


def _pattern(name, indices, width):
    kind = {"bytes": 4, "atomic": True} if width == "atomic" else {"bytes": width}
    return {"name": name, **kind, "indices": indices.tolist()}


def cases():
    yield from ({"name": name} for name in probes.KERNELS)
    for number, width in enumerate(BATCHES):
        seeds = range(number * BATCH_PATTERNS, (number + 1) * BATCH_PATTERNS)
        indices = np.concatenate([patterns.drawn(seed) for seed in seeds])
        yield _pattern(f"seeds {seeds[0]} to {seeds[-1]}", indices, width)
    for width in WIDTHS:
        yield from (_pattern(name, indices, width) for name, indices in patterns.NAMED.items())


def label(case):
    return case["name"] + f", {case.get('bytes')}-byte" * ("bytes" in case) + " atomic" * ("atomic" in case)


@cache
def _move_16():
    arch = "sm_{}{}".format(*toolchain.driver().devices[0].capability)
    with cubin_file(cached_build(probes.MOVE_16, arch).cubin) as path:
        return toolchain.cupy().RawModule(path=path).get_function("move")


def launch(case):
    if case.get("bytes") == 16:
        cupy, words = toolchain.cupy(), np.ones(4 * patterns.WORDS, "u4")
        arrays = np.array(case["indices"], "i4"), words, words
        _move_16()((len(case["indices"]) // 32,), (32,), tuple(map(cupy.asarray, arrays)))
        cupy.cuda.Device().synchronize()
    else:
        kernel, arguments = probes.launch_of(case)
        kernel(*arguments)


def launch_all(missing, seconds):
    """Runs under the profiler: one launch a case, in order."""
    deadline = time.monotonic() + seconds
    with pg.use("gpu"):
        for case in missing:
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
    parser.add_argument("--seconds", type=float, default=600, help="leaves out the cases that come later")
    parser.add_argument("--launch", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    readings = json.loads(options.output.read_text())["readings"] if options.output.exists() else []
    known = set(map(label, readings))
    missing = [case for case in cases() if label(case) not in known]
    if options.launch:
        launch_all(missing, options.seconds)
        return
    readings += [case | {"counts": counts} for case, counts in zip(missing, profile(), strict=False)]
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
