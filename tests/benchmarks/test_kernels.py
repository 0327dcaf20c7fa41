"""The benchmarks' kernels are right, and build well for every target. Nothing is timed here."""

import re

import numpy as np
import pytest

import playground as pg
from benchmarks import gpu, kernels, workloads
from needs import needs_nvrtc, needs_sass
from playground.cuda import nvrtc

every_arch = pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
every_workload = pytest.mark.parametrize(
    "workload",
    [
        workloads.add(1000),
        workloads.stencil(1000),
        workloads.transpose(70, 45),
        workloads.tree_sums(768),
        workloads.shuffle_sums(3072, blocks=3),
        workloads.histogram(5000, blocks=3),
        workloads.matmul(32, 48, 64),
    ],
    ids=lambda workload: workload.function.__name__,
)


@every_workload
def test_course_kernels_agree_with_numpy(workload, backend):
    output = workload.blank_output()
    kernels.course_kernel(workload)(output, *workload.inputs)
    np.testing.assert_array_equal(output, workload.expected)


@needs_sass
@every_workload
@every_arch
def test_course_kernels_build_without_spills(workload, arch):
    compiled = kernels.course_kernel(workload).compile(workload.blank_output(), *workload.inputs, arch=arch)
    assert_no_local_memory(compiled)


@needs_sass
@every_arch
def test_the_simt_add_builds_without_spills(arch):
    assert_no_local_memory(kernels.simt_add.compile(*np.zeros((3, 4096), "f4"), arch=arch))


@needs_sass
@every_arch
def test_the_tile_add_moves_128_bits_at_a_time(arch):
    z, x, y = np.zeros((3, 4096), "f4")
    compiled = kernels.tile_add.compile(pg.partition(z, kernels.ADD_TILE), x, y, arch=arch)
    assert_no_local_memory(compiled)
    assert re.search(r"LDG\.E\S*\.128", compiled.sass)
    assert re.search(r"STG\.E\S*\.128", compiled.sass)


@needs_nvrtc
@every_arch
def test_the_cuda_cpp_peers_build_without_spills(arch):
    binary = nvrtc.build(gpu.CUDA_SOURCE.read_text(), arch)
    entries = re.findall(r"\.entry (\w+)", binary.ptx)
    assert sorted(entries) == ["add", "histogram", "matmul", "shuffle_sums", "transpose"]
    assert binary.spill_bytes == 0


def assert_no_local_memory(compiled):
    assert compiled.cubin.startswith(b"\x7fELF")
    assert not re.search(r"\b(STL|LDL)\b", compiled.sass)
