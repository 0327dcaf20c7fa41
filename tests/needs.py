"""Marks for tests that need one of NVIDIA's tools, which a Mac, for one, cannot have."""

import pytest

from playground.cuda import toolchain


def _needs(*tools):
    try:
        for find in tools:
            find()
    except toolchain.Unavailable as missing:
        return pytest.mark.skipif(True, reason=missing.problem)
    return pytest.mark.skipif(False, reason="")


needs_nvrtc = _needs(toolchain.nvrtc)
needs_sass = _needs(toolchain.nvrtc, toolchain.nvdisasm)
