"""%%cpp in a real IPython shell, and generated C++ under a real nvcc."""

import subprocess

import numpy as np
import pytest
from shells import fresh_notebook

import playground as pg
from benchmarks import tile_kernels
from needs import needs_nvcc, nvcc
from playground.cuda import toolchain
from support import simt

CELL = """%%cpp
__device__ float twice(float x) { return 2 * x; }
__global__ void fill(float* z) {
    z[threadIdx.x] = twice(1);
}
int main() { fill<<<1, 4>>>(0); }
"""
CALLER = "%%tile\ndef doubled(z: Partition):\n    z.store(twice(z.load()))"


@pytest.fixture
def notebook():
    with fresh_notebook() as notebook:
        notebook.run("%load_ext playground\nimport numpy as np, playground as pg\npg.use('sim')")
        notebook.run("z = np.ones(4, 'f4')")
        yield notebook


@pytest.mark.parametrize(
    "pasted", [str, lambda cell: "# C++\n" + cell.replace(" ", "\u00a0").replace("\n", "\r\n")]
)
def test_a_cell_binds_its_functions_and_shows_its_kernels(notebook, pasted):
    skipped, *shown = notebook.run(pasted(CELL)).shown
    assert skipped.startswith("Skipped main at line")
    assert shown == ["Defined twice, fill.", "Compiled(fill, arch='sm_90a')"]
    notebook.run("@twice.twin\ndef twice(x):\n    return 2 * x")
    notebook.run(CALLER)
    notebook.run("doubled(pg.partition(z, 4))")
    assert notebook.names["z"].tolist() == [2] * 4
    assert "cannot be launched" in str(notebook.attempt("twice(1)").error)


@pytest.mark.parametrize(
    ("old", "new", "line", "marked", "message"),
    [
        (
            "    z[threadIdx.x] = twice(1)",
            "\tz[0] = thrice(1)",
            4,
            "thrice",
            "undeclared identifier 'thrice'",
        ),
        ("__device__ ", "", 4, "twice", "must be marked __device__"),
        ("(1);\n}\nint main() { fill<<<1, 4>>>(0); }", "(1);", 4, "", "expected '}'"),
        (
            "__device__ float twice(float x) { return 2 * x; }",
            '#include "mine.cuh"',
            4,
            "twice",
            "no mine.cuh",
        ),
    ],
)
def test_an_error_names_its_line_and_disables_the_old_functions(notebook, old, new, line, marked, message):
    notebook.run(CELL)
    error = notebook.attempt(CELL.replace(old, new)).error
    assert isinstance(error, pg.CompileError)
    assert (error.line, error.labels[0].span.text) == (line, marked)
    assert message in str(error)
    assert "its cell failed to compile" in str(notebook.attempt("fill[1, 4](z)").error)


def test_without_nvrtc_a_cell_still_defines_and_checks(notebook, monkeypatch):
    def missing():
        raise toolchain.Unavailable("There is no NVRTC.", "Install it.")

    monkeypatch.setattr(toolchain, "nvrtc", missing)
    assert "PTX is unavailable" in notebook.run(CELL).bundles[-1]["text/html"]
    notebook.run("fill[1, 4](z)")
    assert notebook.names["z"].tolist() == [2] * 4


@pytest.mark.gpu
def test_a_launch_on_the_magic_line_is_timed(notebook):
    notebook.run("pg.use('gpu')")
    shown = notebook.run(CELL.replace("%%cpp", "%%cpp fill[1, 4](z)")).shown
    assert shown[-1] == "Timing(fill, backend='gpu')"
    assert notebook.names["z"].tolist() == [2] * 4


def matrix_product():
    c, a, b = np.zeros((3, 64, 64), "f2")
    return tile_kernels.matmul.compile(pg.partition(c, (64, 64)), a, b, arch="sm_90")


def caller_of_cpp():
    source = "#include <stdint.h>\n__device__ float f(int64_t n) { return n ? -INFINITY : FLT_MAX; }"
    (f := pg.cpp(source).f).twin(float)
    kernel = simt("def k(z: Mut):\n    print(atomic.add(z, 0, f(z.size)))", {"f": f})
    return kernel.compile(np.zeros(1, "f4"), arch="sm_75")


@needs_nvcc
@pytest.mark.parametrize("make", [matrix_product, caller_of_cpp])
def test_the_cuda_source_builds_alone_under_nvcc(make, tmp_path):
    compiled = make()
    (tmp_path / "k.cu").write_text(compiled.cuda)
    command = [nvcc(), f"-arch={compiled.arch}", "-cubin", "k.cu"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    assert compiled._build.entry.encode() in (tmp_path / "k.cubin").read_bytes()
