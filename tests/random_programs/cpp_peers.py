"""The ways to run a random C++ kernel. Each gives its outputs."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

import playground as pg
from playground.cuda import nvrtc, toolchain
from playground.runtime import cache
from random_programs.cpp_programs import BLOCKS, PREAMBLE, THREADS, arguments, program

OUTPUTS = 3


def source_of(seeds):
    return PREAMBLE + "".join(map(program, seeds))


def kernel_of(seed):
    return getattr(pg.cpp(source_of([seed])), f"kernel{seed}")[BLOCKS, THREADS]


def outputs(launch, seed):
    given = arguments(seed)
    launch(*given)
    return given[:OUTPUTS]


def on_host(seeds, folder):
    """The machine's own compiler, whose sanitiser reports any undefined behaviour on stderr."""
    source, library = folder / "kernels.cpp", folder / "kernels.so"
    source.write_text(source_of(seeds))
    flags = "-std=c++17 -w -shared -fPIC -fsigned-char -ffp-contract=off -fno-strict-aliasing"
    checks = "-fsanitize=signed-integer-overflow,shift,float-cast-overflow,integer-divide-by-zero,bounds"
    header = Path(__file__).with_name("cuda_on_host.h")
    subprocess.run(["c++", *flags.split(), checks, "-include", header, source, "-o", library], check=True)
    loaded = ctypes.CDLL(str(library))

    def run(seed):
        *arrays, n = given = arguments(seed)
        pointers = (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))
        loaded.launch(loaded[f"kernel{seed}"], pointers, int(n))
        return given[:OUTPUTS]

    return run


def through_nvrtc(seeds):
    """One compilation serves all the seeds."""
    cupy = toolchain.cupy()
    binary = nvrtc.build(source_of(seeds), f"sm_{cupy.cuda.Device().compute_capability}", "-default-device")
    with cache.cubin_file(binary.cubin) as path:
        module = cupy.RawModule(path=path)
        kernels = {seed: module.get_function(f"kernel{seed}") for seed in seeds}

    def run(seed):
        *arrays, n = arguments(seed)
        arrays = [cupy.asarray(array) for array in arrays]
        kernels[seed]((BLOCKS,), (THREADS,), (*arrays, n))
        return [array.get() for array in arrays[:OUTPUTS]]

    return run


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)
