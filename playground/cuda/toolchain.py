"""Finds NVIDIA's tools: the driver, CuPy, NVRTC, nvdisasm and cuTile.

Each is looked for on first use, and the outcome is remembered. A tool that is missing or broken
raises `Unavailable`, which says what is wrong and how to fix it:

    try:
        gpu = toolchain.gpu()
    except toolchain.Unavailable as missing:
        print(missing.problem, missing.fix)
"""

import ctypes
import functools
import importlib
import importlib.metadata
import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_NVRTC_WHEELS = {12: "nvidia-cuda-nvrtc-cu12", 13: "nvidia-cuda-nvrtc"}
_OLDEST_CUDA, _NEWEST_CUDA = min(_NVRTC_WHEELS), max(_NVRTC_WHEELS)
_RESTART = "then restart Python (in a notebook, its kernel)."
INSTALL_TILEIR = f'Run `pip install "kernel-playground[tileir]"`, {_RESTART}'

# From cuda.h.
_ERROR_NO_DEVICE = 100
_ATTRIBUTE_CAPABILITY_MAJOR, _ATTRIBUTE_CAPABILITY_MINOR = 75, 76


class Unavailable(Exception):
    """A tool is missing or broken. `problem` and `fix` are whole sentences."""

    def __init__(self, problem: str, fix: str) -> None:
        super().__init__(problem, fix)
        self.problem = problem
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.problem} {self.fix}"


@dataclass(frozen=True)
class Device:
    name: str
    capability: tuple[int, int]
    memory_bytes: int


@dataclass(frozen=True)
class Driver:
    cuda_version: tuple[int, int]
    """The newest CUDA that this driver supports."""
    devices: tuple[Device, ...]
    """The visible GPUs; never empty."""


_outcomes: dict[Callable[[], Any], Any] = {}


def _remembered(find: Callable[[], T]) -> Callable[[], T]:
    """Like `functools.cache`, but for failure too: a broken import is slow, and unsafe to repeat."""

    @functools.wraps(find)
    def recall() -> T:
        if find not in _outcomes:
            try:
                _outcomes[find] = find()
            except Unavailable as missing:
                _outcomes[find] = missing
        outcome: T = _outcomes[find]
        if isinstance(outcome, Unavailable):
            raise Unavailable(outcome.problem, outcome.fix) from outcome.__cause__
        return outcome

    return recall


@_remembered
def driver() -> Driver:
    """The NVIDIA driver and its GPUs, asked directly so that a laptop never pays for importing CuPy."""
    if sys.platform == "darwin":
        raise Unavailable("macOS has no NVIDIA driver.", "To run on a GPU, use a Linux or Windows machine.")
    try:
        library = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError as error:
        raise Unavailable(
            "No NVIDIA driver was found.",
            "If this machine has an NVIDIA GPU, install its driver; in a container, pass the GPU in "
            "(docker run --gpus all); on Colab, choose Runtime > Change runtime type.",
        ) from error

    _call_driver(library, "cuInit", 0)
    version, count = ctypes.c_int(), ctypes.c_int()
    _call_driver(library, "cuDriverGetVersion", ctypes.pointer(version))
    _call_driver(library, "cuDeviceGetCount", ctypes.pointer(count))
    if count.value == 0:
        raise _no_device()
    cuda_version = version.value // 1000, version.value % 1000 // 10
    if cuda_version[0] < _OLDEST_CUDA:
        raise Unavailable(
            f"The NVIDIA driver supports only CUDA {dotted(cuda_version)}.",
            f"Update it to one for CUDA {_OLDEST_CUDA} or newer (release 525 or later).",
        )
    return Driver(cuda_version, tuple(_describe_device(library, ordinal) for ordinal in range(count.value)))


def _call_driver(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    status = getattr(library, function)(*arguments)
    if status == _ERROR_NO_DEVICE:
        raise _no_device()
    if status:
        text = ctypes.c_char_p()
        library.cuGetErrorString(status, ctypes.pointer(text))
        reason = text.value.decode() if text.value else "unknown error"
        raise Unavailable(
            f"The NVIDIA driver does not work: {function} failed with error {status} ({reason}).",
            "Check that nvidia-smi runs; after a driver update, restart the machine.",
        )


def _no_device() -> Unavailable:
    problem = "The NVIDIA driver sees no GPU."
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return Unavailable(problem, f"CUDA_VISIBLE_DEVICES is {visible!r}: unset it, {_RESTART}")
    return Unavailable(problem, "Check that nvidia-smi lists one.")


def _describe_device(library: ctypes.CDLL, ordinal: int) -> Device:
    handle, major, minor, memory = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.c_size_t()
    name = ctypes.create_string_buffer(256)
    _call_driver(library, "cuDeviceGet", ctypes.pointer(handle), ordinal)
    _call_driver(library, "cuDeviceGetName", name, len(name), handle)
    _call_driver(library, "cuDeviceGetAttribute", ctypes.pointer(major), _ATTRIBUTE_CAPABILITY_MAJOR, handle)
    _call_driver(library, "cuDeviceGetAttribute", ctypes.pointer(minor), _ATTRIBUTE_CAPABILITY_MINOR, handle)
    _call_driver(library, "cuDeviceTotalMem_v2", ctypes.pointer(memory), handle)
    return Device(name.value.decode(), (major.value, minor.value), memory.value)


@_remembered
def cupy() -> Any:
    """The `cupy` module, once it has reached the GPU."""
    driver_version = driver().cuda_version
    wanted = f"cupy-cuda{_wanted_cuda()}x"
    try:
        module = importlib.import_module("cupy")
        module.cuda.runtime.getDeviceCount()
    except Exception as error:  # A damaged install can raise anything.
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise Unavailable("CuPy is not installed.", f"Run `pip install {wanted}`, {_RESTART}") from error
        wheels = _cupy_wheels()
        uninstall = f"`pip uninstall -y {' '.join(wheels)}` and " if wheels else ""
        raise Unavailable(
            _why_cupy_fails(wheels, driver_version, error),
            f"Run {uninstall}`pip install {wanted}`, {_RESTART}",
        ) from error
    return module


def _cupy_wheels() -> list[str]:
    names = {(wheel.name or "").lower().replace("_", "-") for wheel in importlib.metadata.distributions()}
    return sorted(name for name in names if re.fullmatch(r"cupy(-cuda\d+x?|-rocm[\d-]+)?", name))


def _why_cupy_fails(wheels: list[str], driver_version: tuple[int, int], error: Exception) -> str:
    if len(wheels) > 1:
        return f"CuPy does not work: {' and '.join(wheels)} are installed, and overwrite each other."
    built_for = re.fullmatch(r"cupy-cuda(\d+)x", wheels[0]) if wheels else None
    if built_for and int(built_for[1]) > driver_version[0]:
        return (
            f"{wheels[0]} needs CUDA {built_for[1]}, but the NVIDIA driver supports only "
            f"CUDA {dotted(driver_version)}."
        )
    return f"CuPy is installed but does not work ({_summary(error)})."


@_remembered
def nvrtc() -> Any:
    """NVIDIA's `cuda.bindings.nvrtc` module, with its library loaded. It needs no GPU or driver."""
    if sys.platform == "darwin":
        raise Unavailable(
            "NVRTC, which compiles kernels to PTX, does not exist for macOS.",
            "To see PTX, use a Linux or Windows machine; it needs no GPU.",
        )
    try:
        module = importlib.import_module("cuda.bindings.nvrtc")
        module.nvrtcVersion()  # The bindings load the library on their first call.
    except Exception as error:  # A damaged install can raise anything.
        missing = isinstance(error, ModuleNotFoundError)
        state = "is not installed" if missing else f"does not load ({_summary(error)})"
        raise Unavailable(
            f"NVRTC, which compiles kernels to PTX, {state}.", _install_nvrtc(_wanted_cuda())
        ) from error
    return module


def _install_nvrtc(major: int) -> str:
    return f'Run `pip install "cuda-bindings=={major}.*" "{_NVRTC_WHEELS[major]}=={major}.*"`, {_RESTART}'


@_remembered
def gpu() -> Driver:
    """The driver, once all that a launch needs is known to be there and to work together."""
    found = driver()
    compiler = nvrtc()
    nvrtc_version = tuple(compiler.nvrtcVersion()[1:])
    # A cubin loads on every driver of its own major version or a later one.
    if nvrtc_version[0] > found.cuda_version[0]:
        uninstall = f"Uninstall NVRTC {nvrtc_version[0]} (`pip uninstall -y {_NVRTC_WHEELS[_NEWEST_CUDA]}`)."
        raise Unavailable(
            f"NVRTC {dotted(nvrtc_version)} builds code that the NVIDIA driver cannot load: it supports "
            f"only CUDA {dotted(found.cuda_version)}.",
            f"{uninstall} {_install_nvrtc(_wanted_cuda())}",
        )
    cupy()
    return found


def _wheels() -> list[Path]:
    wheels = importlib.util.find_spec("nvidia")
    roots = wheels.submodule_search_locations if wheels else None
    return [folder for root in roots or () for folder in Path(root).glob("cu*")]


def _toolkits() -> list[Path]:
    toolkits = os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"
    return [Path(toolkit) for toolkit in toolkits if toolkit]


def installations() -> list[Path]:
    """The folders that may have parts of CUDA, such as `bin` and `include`."""
    return _wheels() + _toolkits()


def has(tool: Callable[[], object]) -> bool:
    try:
        tool()
    except Unavailable:
        return False
    return True


def _program(name: str) -> str | None:
    folders = [str(root / "bin") for root in _wheels()] + os.get_exec_path()
    folders += [str(root / "bin") for root in _toolkits()]
    return shutil.which(name, path=os.pathsep.join(folders))


@_remembered
def nvdisasm() -> str:
    """The path of the disassembler: from its wheel, else from PATH, else from a CUDA toolkit."""
    if path := _program("nvdisasm"):
        return path
    raise Unavailable(
        "nvdisasm, which turns a cubin into SASS, is not installed.",
        f"On Linux or Windows, run `pip install nvidia-cuda-nvdisasm`, {_RESTART}",
    )


@_remembered
def cuda_tile() -> Any:
    """NVIDIA's `cuda.tile` module, which finds its own compiler. It needs no GPU or driver."""
    if sys.platform == "darwin":
        raise Unavailable("Tile IR does not exist for macOS.", "Use a Linux or Windows machine.")
    try:
        module = importlib.import_module("cuda.tile")
        importlib.import_module("cuda.tile.compilation").CallingConvention.cutile_python_v2()
    except Exception as error:  # A damaged or an old install can raise anything.
        is_missing = isinstance(error, ModuleNotFoundError) and error.name in ("cuda", "cuda.tile")
        state = "is not installed" if is_missing else f"is too old or does not load ({_summary(error)})"
        raise Unavailable(f"cuda-tile {state}.", INSTALL_TILEIR) from error
    return module


def tileirdisasm() -> str:
    if path := _program("tileirdisasm"):
        return path
    raise Unavailable("tileirdisasm, which prints Tile IR, is not installed.", INSTALL_TILEIR)


def extra() -> str:
    """The extra of this project that suits this machine. The Makefile asks before anything is installed."""
    try:
        driver()
    except Unavailable:
        return "ptx"
    return f"cuda{_wanted_cuda()}"


def dotted(version: tuple[int, ...]) -> str:
    """(13, 0) as "13.0"."""
    return ".".join(map(str, version))


def _wanted_cuda() -> int:
    """The major version of the wheels that suit this machine."""
    try:
        return min(driver().cuda_version[0], _NEWEST_CUDA)
    except Unavailable:
        return _NEWEST_CUDA


def _summary(error: BaseException) -> str:
    """One line on the root cause: CuPy wraps it in a page of advice."""
    while error.__cause__ is not None:
        error = error.__cause__
    lines = str(error).strip().splitlines()
    return f"{type(error).__name__}: {lines[0][:200]}" if lines else type(error).__name__
