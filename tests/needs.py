"""Marks for tests that need one of NVIDIA's tools, which a Mac, for one, cannot have."""

import os
import shutil

import pytest

from playground.cuda import toolchain


def _needs(*tools):
    try:
        for find in tools:
            find()
    except toolchain.Unavailable as missing:
        return pytest.mark.skipif(True, reason=missing.problem)
    return pytest.mark.skipif(False, reason="")


def nvcc():
    folders = os.pathsep.join(str(root / "bin") for root in toolchain.installations())
    if (path := shutil.which("nvcc", path=folders)) and shutil.which("g++"):
        return path
    raise toolchain.Unavailable("nvcc or g++ is not installed.", "")


needs_nvcc = _needs(toolchain.nvrtc, nvcc)
needs_nvrtc = _needs(toolchain.nvrtc)
needs_sass = _needs(toolchain.nvrtc, toolchain.nvdisasm)
needs_tileir = _needs(toolchain.tileirdisasm)
