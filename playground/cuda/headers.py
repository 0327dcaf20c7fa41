"""Finds the CUDA headers that the user's C++ includes. Generated code includes none."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from playground.cuda import nvrtc, toolchain

INCLUDE = re.compile(r'^[^\S\n]*#[^\S\n]*include[^\S\n]*[<"]([^>"\n]+)[>"](?:[^\S\n]*//.*)?', re.MULTILINE)

_HOST = re.compile(
    r"[a-z_]+|(torch|ATen|c10|sys|bits|pybind11|cub/device)/.*|(std\w+|math|float|limits|assert|time|string|unistd|inttypes"
    r"|malloc|memory|omp|cuda|cuda_runtime|cuda_runtime_api|device_launch_parameters|cublas_v2|cuda_profiler_api)\.h"
)


def is_for_the_host(header: str) -> bool:
    """NVRTC cannot read these headers. The parts of them that kernels use are built into it."""
    return _HOST.fullmatch(header) is not None


def is_for_the_device(header: str) -> bool:
    """Whether it is an error if NVRTC lacks it. Any other header may be one that only host code needs."""
    return header.startswith(("cuda_", "cuda/", "cub/", "cooperative_groups", "mma.h", "curand_kernel.h"))


def parts_of_cub(source: str) -> list[str]:
    """The headers of the classes that it names, since cub.cuh as a whole refuses NVRTC."""
    classes = sorted(set(re.findall(r"\bcub::(Block|Warp)([A-Z]\w+)", source)))
    names = ((group.lower(), re.sub("([A-Z])", r"_\1", rest).lower()) for group, rest in classes)
    return [f"cub/{group}/{group}{rest}.cuh" for group, rest in names]


def are_needed(source: str) -> bool:
    return not all(map(is_for_the_host, INCLUDE.findall(source)))


def installed() -> list[str]:
    """The folders of a wheel or a toolkit."""
    return _folders_under(root / "include" for root in toolchain.installations())


def unpacked(folder: Path) -> list[str]:
    """The folders of the headers that newer NVRTCs carry; none if they could not be put in `folder`."""
    api = toolchain.nvrtc()
    if nvrtc.version() < (13, 3) or not hasattr(api, "nvrtcInstallBundledHeaders"):
        return []
    status, *_ = api.nvrtcInstallBundledHeaders(os.fsencode(folder), 0)
    return [] if status else _folders_under([folder])


def _folders_under(roots: Iterable[Path]) -> list[str]:
    return [str(folder) for root in roots for folder in (root, root / "cccl") if folder.is_dir()]
