"""`playground doctor`: what this machine has, how to fix what it lacks, and proof that kernels run."""

import os
import platform
import sys
import textwrap
from collections.abc import Callable
from functools import partial
from importlib import metadata

from playground.cuda import nvrtc, toolchain
from playground.runtime import backend

# The oldest chip that the playground supports, a T4.
_OLDEST_ARCH = "sm_75"
_PACKAGES = ("kernel-playground", "numpy", "jupyterlab", "ipywidgets", "anywidget", "libclang")
_COLUMNS = 100


def run() -> int:
    """Print the report. A missing tool is no failure, since the simulator needs none; a wrong sum is."""
    _say("ok", "Python", f"{platform.python_version()} ({sys.executable})")
    _say("ok", "Packages", ", ".join(f"{name} {version_of(name)}" for name in _PACKAGES))
    has_gpu = _report("Driver", _driver)
    if has_gpu:
        for device in toolchain.driver().devices:
            arch = "sm_{}{}".format(*device.capability)
            _say("ok", "GPU", f"{device.name} ({arch}, {device.memory_bytes / 2**30:.0f} GiB)")
        has_gpu = _report("CuPy", lambda: toolchain.cupy().__version__)
    else:
        _say("missing", "GPU", "None, so kernels run on the simulator.")
        _say("skipped", "CuPy", "It is needed only with a GPU.")
    has_nvrtc = _report("NVRTC", lambda: toolchain.dotted(nvrtc.version()))
    _report("nvdisasm", toolchain.nvdisasm)
    has_gpu = has_gpu and has_nvrtc and _report("Together", _working_together)

    print()
    passed = [_run_samples(has_gpu, has_nvrtc)]
    if os.environ.get("PLAYGROUND_BACKEND"):
        passed.append(_check("Backend", "", lambda: f"PLAYGROUND_BACKEND chooses {backend.choice()}"))
    if not all(passed):
        print("\nThe playground does not work here; the lines marked FAILED say why.")
        return 1
    where = "GPU" if has_gpu and backend.choice() != "sim" else "simulator"
    print(f"\nThe playground works. Kernels run on the {where}.")
    return 0


def version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "(not installed)"


def _driver() -> str:
    return f"supports CUDA {toolchain.dotted(toolchain.driver().cuda_version)}"


def _working_together() -> str:
    toolchain.gpu()
    return "The driver can load what NVRTC builds."


def _report(tool: str, describe: Callable[[], str]) -> bool:
    try:
        _say("ok", tool, describe())
    except toolchain.Unavailable as missing:
        _say("missing", tool, f"{missing.problem}\n{missing.fix}")
        return False
    return True


def _run_samples(has_gpu: bool, has_nvrtc: bool) -> bool:
    from playground.cli import samples  # Compiles kernels, which `playground lab` need not wait for.

    passed = []
    for track in samples.TRACKS:
        check = partial(_check, f"{track} add")
        passed.append(check("on the simulator", partial(samples.add_and_check, track, "sim")))
        if has_gpu:
            passed.append(check("on the GPU", partial(samples.add_and_check, track, "gpu")))
        elif has_nvrtc:
            passed.append(check(f"for {_OLDEST_ARCH}", partial(samples.build, track, _OLDEST_ARCH)))
    return all(passed)


def _check(subject: str, where: str, attempt: Callable[[], str]) -> bool:
    try:
        _say("ok", subject, f"{attempt()} {where}")
    except Exception as error:  # Whatever went wrong is the finding, and the other checks still count.
        _say("FAILED", subject, f"{where}\n{type(error).__name__}: {error}")
        return False
    return True


def _say(status: str, subject: str, text: str) -> None:
    label = f"{status:8}{subject:10}"
    wrapper = textwrap.TextWrapper(_COLUMNS - len(label), break_long_words=False, break_on_hyphens=False)
    lines = (wrapped for line in text.splitlines() for wrapped in wrapper.wrap(line))
    print(label + f"\n{' ' * len(label)}".join(lines), flush=True)
