"""CUDA C++ to PTX and a cubin, in one run of NVRTC. No GPU is needed.

The PTX is for reading and the cubin for loading: a driver refuses PTX from an NVRTC newer than itself,
but loads the cubin.
"""

import re
from dataclasses import dataclass
from typing import Any

from playground.cuda import toolchain


@dataclass(frozen=True)
class DeviceCode:
    ptx: str
    cubin: bytes
    log: str
    registers: int
    """For each thread; the most that any kernel of the source uses."""
    spill_bytes: int
    """Bytes that a thread stores to local memory because it has too few registers."""


class BuildError(Exception):
    """NVRTC refused the source or the architecture; `log` says why."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self.log = log


def version() -> tuple[int, int]:
    major, minor = _call("nvrtcVersion")
    return major, minor


def options(arch: str) -> list[str]:
    """The whole command line. Denormals and IEEE division are kept, as on the simulator."""
    flags = [f"--gpu-architecture={arch}", "--std=c++17", "--generate-line-info", "--ptxas-options=-v"]
    if version() >= (12, 9):
        # A hit in NVRTC's own cache skips ptxas, and only ptxas's log gives the registers and spills.
        flags.append("--no-cache")
    return flags


def lean_options() -> list[str]:
    """For generated code, which needs no textures or runtime library. It saves about 10 ms."""
    return ["--minimal"] if version() >= (12, 4) else []


def build(source: str, arch: str, *more_flags: str) -> DeviceCode:
    """Compile `source` for `arch`, such as "sm_75" or "sm_90a"."""
    _check_architecture(arch)
    api = toolchain.nvrtc()
    flags = [flag.encode() for flag in (*options(arch), *more_flags)]
    (program,) = _call("nvrtcCreateProgram", source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = api.nvrtcCompileProgram(program, len(flags), flags)
        log = _text(_output(program, "ProgramLog"))
        if status:
            raise BuildError(log or f"NVRTC failed with {status.name}.")
        ptx, cubin = _text(_output(program, "PTX")), _output(program, "CUBIN")
    finally:
        api.nvrtcDestroyProgram(program)
    return DeviceCode(
        ptx=_without_folders(ptx),
        cubin=cubin,
        log=log,
        registers=max(map(int, re.findall(r"Used (\d+) registers", log)), default=0),
        spill_bytes=sum(map(int, re.findall(r"(\d+) bytes spill stores", log))),
    )


def _check_architecture(arch: str) -> None:
    (known,) = _call("nvrtcGetSupportedArchs")
    # The chip's own features ("a") exist from sm_90, and its family's ("f") from sm_100.
    suffixes = {"": 0, "a": 90, "f": 100}
    if any(arch == f"sm_{n}{suffix}" for n in known for suffix, first in suffixes.items() if n >= first):
        return
    raise BuildError(
        f"NVRTC {toolchain.dotted(version())} cannot compile for {arch!r}. It knows "
        f"{', '.join(f'sm_{n}' for n in known)}. Choose one of these, or install an NVRTC that knows the GPU."
    )


def _call(function: str, *arguments: object) -> Any:
    status, *results = getattr(toolchain.nvrtc(), function)(*arguments)
    if status:
        raise BuildError(f"{function} failed with {status.name}.")
    return results


def _output(program: object, kind: str) -> bytes:
    (size,) = _call(f"nvrtcGet{kind}Size", program)
    buffer = bytearray(size)
    _call(f"nvrtcGet{kind}", program, buffer)
    return bytes(buffer)


def _text(output: bytes) -> str:
    return output.rstrip(b"\0").decode(errors="replace")


def _without_folders(ptx: str) -> str:
    """NVRTC puts the working folder before each file name, even a cell's."""
    return re.sub(r'(\.file\s+\d+\s+")[^\n]*(/|\\\\)', r"\1", ptx)
