"""Finds the CUDA headers that the user's C++ includes. Generated code includes none."""

import os
import re
from pathlib import Path

from playground.cuda import toolchain

INCLUDE = re.compile(r'^[^\S\n]*#[^\S\n]*include[^\S\n]*[<"]([^>"\n]+)[>"](?:[^\S\n]*//.*)?', re.MULTILINE)

_HOST = re.compile(
    r"[a-z_]+|(torch|ATen|c10|sys|bits|pybind11)/.*|(std\w+|math|float|limits|assert|time|string|unistd|inttypes"
    r"|malloc|memory|omp|cuda|cuda_runtime|cuda_runtime_api|device_launch_parameters|cublas_v2|cuda_profiler_api)\.h"
)


def is_for_the_host(header: str) -> bool:
    """NVRTC cannot read these, and has built in what kernels use of them."""
    return _HOST.fullmatch(header) is not None


def are_needed(source: str) -> bool:
    return not all(map(is_for_the_host, INCLUDE.findall(source)))


def may_change(source: str) -> bool:
    """Whether it includes a file of the user's, which is looked for in the working folder."""
    return any(Path(header).is_file() for header in INCLUDE.findall(source))


def folders(cache: Path) -> list[str]:
    """Newer NVRTCs carry the headers, which are unpacked under `cache`. Others need a wheel or a toolkit."""
    api, roots = toolchain.nvrtc(), [root / "include" for root in toolchain.installations()]
    version = tuple(api.nvrtcVersion()[1:])
    if version >= (13, 3) and hasattr(api, "nvrtcInstallBundledHeaders"):
        unpacked = cache / f"headers-{toolchain.dotted(version)}"
        status, *_ = api.nvrtcInstallBundledHeaders(os.fsencode(unpacked), 0)
        roots = roots if status else [unpacked]
    return [str(folder) for root in roots for folder in (root, root / "cccl") if folder.is_dir()]
