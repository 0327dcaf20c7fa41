"""Runs random kernels through cuTile Python and through the playground, and reports where they disagree.

    PYTHONPATH=tests python -m cutile_peer.cubins build FOLDER --kernels 1000
    PYTHONPATH=tests python -m cutile_peer.cubins compare FOLDER --jobs 12

The first step needs cuda-tile and tileiras, but no GPU. It writes one archive, which holds each kernel's
source and cubin. The second needs CuPy and the GPU, but not cuTile.
"""

import argparse
import io
import json
import multiprocessing
import sys
import tarfile
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np

import playground as pg
from cutile_peer import kernels
from playground.cuda import tileir
from support import tile

ARCHIVE = "cubins.tar.xz"
# For results that may be rounded differently, in units of the last place.
TOLERANCE = 8


def built(job):
    seed, capability = job
    kernel = kernels.kernel(seed)
    return seed, kernel, tileir.build(kernel.source, "k", kernels.argument_classes(), capability).cubin


def build(options, pool):
    options.folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(options.folder / ARCHIVE, "w:xz") as archive:
        for seed, kernel, cubin in pool.imap(
            built, [(n, options.capability) for n in range(options.kernels)]
        ):
            for suffix, data in (("json", json.dumps(kernel).encode()), ("cubin", cubin)):
                entry = tarfile.TarInfo(f"{seed}.{suffix}")
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    print(f"built {options.kernels} kernels")


def run_cubin(cubin, arguments):
    """cuTile takes an array as its address, its length and its stride."""
    import cupy

    *arrays, s, n = arguments
    on_device = [cupy.asarray(array.view("u1")) for array in arrays]
    parameters = []
    for array, memory in zip(arrays, on_device, strict=True):
        parameters += [memory, np.int32(array.size), np.int32(1)]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        function = cupy.RawModule(path=file.name).get_function(tileir.symbol("k"))
    function((1,), tileir.BLOCK, (*parameters, np.float32(s), np.int32(n)))
    return on_device[0].get().view("i8"), on_device[1].get().view("f8")


def run_ours(source, arguments, backend):
    with pg.use(backend):
        tile(source)[1](*arguments)
    return arguments[:2]


def differing(theirs, ours, dtype, is_exact):
    if dtype not in kernels.FLOATS:
        return theirs != ours
    limits = ml_dtypes.finfo(kernels.numpy_dtype(dtype))
    relative, absolute = (0, 0) if is_exact else (TOLERANCE * float(limits.eps), float(limits.tiny))
    return ~np.isclose(ours, theirs, relative, absolute, equal_nan=True)


def disagreements(job):
    seed, kernel, cubin = job
    theirs, found = run_cubin(cubin, kernels.arguments(seed)), []
    for backend in ("sim", "gpu"):
        try:
            ours = run_ours(kernel.source, kernels.arguments(seed), backend)
        except pg.KernelError as error:
            found.append(f"kernel {seed}, {backend}: {error.message}")
            continue
        for number, (text, dtype, is_exact) in enumerate(zip(*kernel[1:], strict=True)):
            want, got = (
                side[dtype in kernels.FLOATS].reshape(kernels.RESULTS, -1)[number] for side in (theirs, ours)
            )
            if (wrong := np.flatnonzero(differing(want, got, dtype, is_exact))).size:
                shown = ", ".join(f"[{at}] {want[at]} in cuTile, {got[at]} here" for at in wrong[:3])
                found.append(
                    f"kernel {seed}, r{number}, {dtype}, {backend}: {wrong.size} differ: {shown}\n    {text}"
                )
    return found


def compare(options, pool):
    with tarfile.open(options.folder / ARCHIVE) as archive:
        files = {entry.name: archive.extractfile(entry).read() for entry in archive}
    jobs = [
        (seed, kernels.Kernel(*json.loads(files[f"{seed}.json"])), files[f"{seed}.cubin"])
        for seed in range(min(len(files) // 2, options.kernels))
    ]
    failed = 0
    for found in pool.imap(disagreements, jobs, 8):
        failed += bool(found)
        for line in found:
            print(line, flush=True)
    print(f"{len(jobs) - failed} of {len(jobs)} kernels agree with cuTile, on the simulator and on the GPU")
    return failed > 0


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("step", choices=["build", "compare"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--kernels", type=int, default=1000)
    parser.add_argument("--capability", type=int, default=90, help="of the GPU to build for")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
        return {"build": build, "compare": compare}[options.step](options, pool)


if __name__ == "__main__":
    sys.exit(main())
