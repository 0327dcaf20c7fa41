"""C++ cells in a real IPython shell, and the process that runs clang for them."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pytest
from refusals import assert_cell_refused, refusal
from shells import fresh_notebook

import playground as pg
from needs import needs_nvrtc
from playground.cuda import toolchain
from playground.frontend.cpp import child

FILL = "__global__ void fill(float* z) { z[threadIdx.x] = 2; }"
PROGRAM = """#include <torch/extension.h>
#include <vector>
#include "timer.h"
struct Clock { cudaEvent_t start; void tick() { cudaEventRecord(start); } };
std::map<int, float> made(const std::deque<int>& sizes) { return {}; }
float timed(std::function<void()> work) { work(); return 0; }
namespace mine {
boost::any run(boost::any a, std::deque<int> b) {
#define TWO 2
    return a;
}
}
__global__ void fill(float* z) { z[threadIdx.x] = TWO; }
int main() {
    fill<<<1,
           4
>>>(nullptr);
}
PYBIND11_MODULE(NAME, m) { m.def("run", &run); }
"""


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fresh_notebook() as notebook:
        notebook.run("%load_ext playground\nimport numpy as np, playground as pg\npg.use('sim')")
        notebook.run("z = np.zeros((2, 2), 'f4')")
        yield notebook


@pytest.fixture
def no_nvrtc(monkeypatch):
    def missing():
        raise toolchain.Unavailable("There is no NVRTC.", "Install it.")

    monkeypatch.setattr(toolchain, "nvrtc", missing)


@pytest.mark.parametrize("magic", ["simt", "cpp"])
def test_a_whole_file_is_launched_and_drawn_with_no_nvrtc(notebook, magic, no_nvrtc):
    skipped, launch, trace, *_ = notebook.run(f"%%{magic} fill[1, 4](z)\n{PROGRAM}").shown
    assert skipped.startswith("Skipped made at line 6, timed at line 7, run at line 9, main at line 15")
    assert (launch[:11], trace[:10]) == ("Launch(fill", "Trace(fill")
    assert notebook.names["z"].tolist() == [[2, 2], [2, 2]]


@needs_nvrtc
def test_nvrtc_sees_none_of_the_host_code():
    source = PROGRAM.replace(PROGRAM.split("\n")[3], "")
    assert pg.cpp(source).fill.options(compiler="nvrtc").compile().cubin


@pytest.mark.parametrize(
    "wrapped",
    [
        "```cuda\n{}\n```",
        "%%writefile fill.cu\n{}\n!nvcc fill.cu -o fill\n!./fill",
        'extern "C"{}',
        "%%cuda --name fill.cu\n{}\n\x1a",
        "/*\ndef fill(z):\n*/\nstruct Unused {{ int a; }};\n{}",
    ],
)
def test_what_surrounds_pasted_code_is_ignored(notebook, wrapped):
    notebook.run("%%simt fill[1, 4](z)\n" + wrapped.format(FILL))
    assert notebook.names["z"].all()


def test_python_may_speak_of_cpp(notebook):
    notebook.run("%%simt\n# As __global__ void k() has it\nSIZE = 4")
    assert notebook.names["SIZE"] == 4


def test_a_local_header_is_read_and_blamed(notebook, tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "two.h").write_text(
        "#pragma once\n#include <stdio.h>\nvoid report() { puts(0); }\n"
        "__device__ int unused() { return std::rand_r(); }\n#define TWO 2"
    )
    header = '\ufeff// Größe\r\n#include "two.h"\r\n__device__ void put(float* z, int i) {\r\n'
    header += "\u00a0 z[i] = TWO;\r\n}\r\n"
    (tmp_path / "inc" / "put.cuh").write_bytes(header.encode())
    cell = '%%simt\n#include "inc/put.cuh"\n#include "inc/two.h"\n'
    cell += "__global__ void k(float* z) { put(z, threadIdx.x); }"
    notebook.run(cell)
    error = notebook.attempt("k[1, 5](z)").error
    assert (error.labels[0].span.place, error.labels[0].span.text) == ("put.cuh, line 4", "z[i]")
    assert "called from here" in str(error)
    if toolchain.has(toolchain.nvrtc):
        (tmp_path / "inc" / "two.h").write_text("#pragma once\nvoid report() { puts(0); }\n#define TWO 2")
        notebook.run(cell)
        assert notebook.names["k"].options(compiler="nvrtc").compile().cubin
    (tmp_path / "inc" / "put.cuh").write_bytes(header.replace("TWO", "THREE").encode())
    assert notebook.attempt(cell).error.labels[0].span.place == "put.cuh, line 4"


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (
            "#define AT(i) z[i] = nothing\n__global__ void k(int* z) {\n«AT»(0); }",
            "undeclared identifier 'nothing'",
        ),
        (
            (
                "template <class T> __device__ T low(T x) {\nreturn x «&» 1; }\n"
                "__global__ void k(float* z) { low(*z); }"
            ),
            "requested here",
        ),
        (f'#include "«/dev/zero»"\n{FILL}', "not a header"),
        (f"{FILL}\n__global__ «int» k() {{ return 1; }}", "void return type"),
        ("__constant__ int «c»[1 << 20];\n__global__ void k(int* z) { *z = *c; }", "limit is 65,536"),
        ("int f() { return 1; }\n__global__ void k(int* z) { *z = «f»(); }", "must be marked __device__"),
        ("int n;\n__global__ void k(int* z) { *z = «n»; }", "pass the value as an argument"),
        ("__global__ void k(«flot»* z, int n) { *z = 1; }", "flot"),
        (f"«Here» is the kernel\n{FILL}\n__global__ void other() {{}}", "unknown type name 'Here'"),
        (f'{FILL}\nstatic_assert(«sizeof»(int) == 8, "too narrow");', "too narrow"),
        (f"#«error» choose a tile\n{FILL}", "choose a tile"),
        ("__global__ void k() {\n__shared__ float «s»[1 << 20]; s[0] = 1; }", "extern __shared__"),
        (
            (
                "template <int N> struct F { static const int v = «F»<N + 1>::v; };\n"
                "__global__ void k(int* z) { *z = F<0>::v; }"
            ),
            "recursive template instantiation",
        ),
    ],
)
def test_an_error_points_at_its_line(source, words, no_nvrtc):
    assert_cell_refused("simt", source, pg.CompileError, words)


def test_a_struct_without_its_semicolon_does_not_make_host_code_of_a_kernel():
    with refusal(pg.CompileError, "expected ';' after struct"):
        pg.cpp(f"{FILL}\nstruct A {{ int a; }}\n__global__ void k() {{}}")


def test_the_cell_says_which_line_leaves_a_kernel_to_nvrtc(notebook, no_nvrtc):
    cell = f"%%simt\n{FILL}\n__global__ void odd(float* z) {{\n  *z = j0f(0);\n}}"
    assert "odd is left to NVRTC alone, because of line 4" in notebook.run(cell).shown[0]
    odd, z = notebook.names["odd"][1, 1], notebook.names["z"]
    assert (odd.check(z).unsafe_lines, notebook.names["fill"][1, 4].check(z).unsafe_lines) == ([4], [])
    with refusal(pg.LaunchError, "j0f", "@odd.twin"):
        odd(z)
    odd.twin(lambda z: z[1].fill(1))
    odd(z)
    assert z.tolist() == [[0, 0], [1, 1]]


def test_a_kernel_for_clusters_keeps_its_parameters(no_nvrtc):
    kernel = pg.cpp(FILL.replace("void", "void __cluster_dims__(2, 1, 1)")).fill
    assert "clusters" in kernel[2, 1].check(np.zeros(1, "f4")).opt_outs[0].reason


@needs_nvrtc
def test_a_name_that_only_nvrtc_knows_is_no_error():
    kernel = pg.cpp("__global__ void k(long long* z) { *z = __NVCC_DIAG_PRAGMA_SUPPORT__; }").k
    assert kernel[1, 1].check(np.zeros(1, "i8")).unsafe_lines == [1]


DOUBLING = "#define A0 x +\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40))
EXCESSES = {
    "macro": DOUBLING + "__global__ void k(int* z, int x) { *z = A40 0; }",
    "nesting": f"__global__ void k(int* z) {{ *z = {'-' * 400_001}1; }}",
    "endless file": '#define FILE "/dev/zero"\n#include FILE\n' + FILL,
}


@pytest.mark.parametrize("kind", EXCESSES)
def test_excess_ends_only_the_child(kind, monkeypatch):
    monkeypatch.setattr(child, "MOST_SECONDS", 1.0)
    monkeypatch.setattr(child, "MOST_BYTES", 1 << 28)
    with refusal(pg.CompileError, "clang", "huge amount"):
        pg.cpp(EXCESSES[kind])
    assert child._child is None
    assert pg.cpp(FILL).fill


def test_a_child_that_waits_for_a_file_is_ended(monkeypatch, tmp_path):
    os.mkfifo(tmp_path / "pipe.h")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(child, "MOST_SECONDS", 0.5)
    with refusal(pg.CompileError, "more than 0.5 seconds"):
        pg.cpp('#define FILE "pipe.h"\n#include FILE')


def test_an_interrupt_ends_the_child(monkeypatch):
    pg.cpp(FILL)
    process = child._child.process

    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(child._Child, "usage", interrupt)
        with pytest.raises(KeyboardInterrupt):
            pg.cpp(EXCESSES["macro"])
    assert process.poll() is not None
    assert pg.cpp(FILL).fill


def test_the_child_starts_late_and_does_not_outlive_a_killed_parent():
    program = f"""
import sys, playground as pg
assert not [name for name in sys.modules if name.startswith(("clang", "psutil", "playground.frontend.cpp"))]
pg.cpp({FILL!r})
assert "clang" not in sys.modules
print(sys.modules["playground.frontend.cpp.child"]._child.process.pid, flush=True)
input()
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as parent:
        orphan = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    _, alive = psutil.wait_procs([orphan], timeout=5)
    assert not alive or orphan.status() == psutil.STATUS_ZOMBIE
