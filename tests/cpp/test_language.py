"""The reader gives C++ the meaning that g++ gives it."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import playground as pg

CASES = Path(__file__).with_name("language.cu")
THREADS = 8


@pytest.fixture(scope="module")
def peer(tmp_path_factory):
    library = tmp_path_factory.mktemp("language") / "cases.so"
    flags = ["-x", "c++", "-std=c++17", "-w", "-fno-strict-aliasing", "-fsigned-char", "-shared", "-fPIC"]
    subprocess.run(["g++", *flags, "-o", library, CASES], check=True)
    return ctypes.CDLL(library)


@pytest.fixture(scope="module")
def kernels():
    return vars(pg.cpp(CASES.read_text()))


@pytest.mark.parametrize("name", re.findall(r"^CASE\((\w+)\)", CASES.read_text(), re.MULTILINE))
def test_a_case_gives_what_gcc_gives(backend, peer, kernels, name):
    for seed in range(3):
        given = np.random.default_rng(seed).integers(-50, 50, 64).astype(np.int32)
        expected, found = np.zeros((2, THREADS, 64), np.int64)
        for t in range(THREADS):
            peer[name](*(ctypes.c_void_p(each.ctypes.data) for each in (expected[t], given)), t)
        kernels[name].options()[1, THREADS](found, given)
        assert expected.any()
        assert np.argwhere(found != expected).tolist() == []
