"""With NVIDIA's tools missing or broken, a notebook still loads, simulates, draws and explains."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

HEAVY_MODULES = {"anywidget", "cuda.bindings", "cupy", "ipywidgets", "matplotlib", "torch"}

A_GPU = """
    from playground.cuda import toolchain
    toolchain.driver = lambda: toolchain.Driver((12, 4), (toolchain.Device("Tesla T4", (7, 5), 2**34),))
"""
# The machine's NVRTC may be for another CUDA than the driver above, which is not the fault under test.
A_GPU_AND_NVRTC = f"""{A_GPU}
    toolchain.gpu = toolchain.cupy
"""
NO_CUPY = """
    sys.modules["cupy"] = None
"""
BROKEN_CUPY = """
    with open("cupy.py", "w") as file:
        file.write("raise OSError('libcudart.so.13 is damaged')")
"""
NO_NVRTC = """
    sys.modules["cuda.bindings.nvrtc"] = None
"""

NOTEBOOK = """
    import json
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.capture import capture_output

    shell = InteractiveShell.instance()
    shell.run_cell("%load_ext playground").raise_error()
    loaded = [name for name, module in sys.modules.items() if module]
    shell.run_cell("import numpy as np, playground as pg; x = np.arange(300, dtype='f4')").raise_error()
    shell.run_cell("by_tile, by_thread = np.zeros((2, 300), 'f4')").raise_error()
    with capture_output() as captured:
        shell.run_cell('''%%tile double(pg.partition(by_tile, 128), x)
    def double(z: Partition[f32], x: Tensor[f32]):
        z.store(2 * load_tile_like(x, z))
    ''').raise_error()
        shell.run_cell('''%%simt double[2, 256](by_thread, x)
    def double(z: Disjoint[f32], x: Tensor[f32]):
        i = index_1d()
        if i < z.size:
            z[i] = 2 * x[i]
    ''').raise_error()
        refusal = shell.run_cell("pg.use('gpu')").error_in_exec
    report = {
        "loaded": loaded,
        "results": [shell.user_ns[name].tolist() for name in ("by_tile", "by_thread")],
        "pictures": sum("image/png" in output.data for output in captured.outputs),
        "html": "".join(output.data.get("text/html", "") for output in captured.outputs),
        "refusal": f"{type(refusal).__name__}: {refusal}",
    }
    with open("report.json", "w") as file:
        json.dump(report, file)
"""


@pytest.mark.parametrize(
    ("machine", "problem", "fix"),
    [
        (A_GPU_AND_NVRTC + NO_CUPY, "CuPy is not installed", "pip install cupy-cuda12x"),
        (A_GPU_AND_NVRTC + BROKEN_CUPY, "libcudart.so.13 is damaged", "pip install cupy-cuda12x"),
        (A_GPU + NO_NVRTC, "NVRTC, which compiles kernels to PTX", "nvidia-cuda-nvrtc-cu12"),
    ],
    ids=["no CuPy", "broken CuPy", "no NVRTC"],
)
@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has no NVIDIA GPU to pretend")
def test_the_notebook_carries_on(tmp_path, machine, problem, fix):
    # A real CuPy wheel for a newer driver would be blamed in place of the broken module.
    hide_wheels = "    toolchain._cupy_wheels = list\n"
    script = "import sys\n" + textwrap.dedent(machine + hide_wheels) + textwrap.dedent(NOTEBOOK)
    environment = os.environ | {"IPYTHONDIR": str(tmp_path), "PLAYGROUND_BACKEND": "auto"}
    environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, filter(None, sys.path)))
    command = [sys.executable, "-c", script]
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    report = json.loads((tmp_path / "report.json").read_text())

    assert HEAVY_MODULES.isdisjoint(report["loaded"])
    assert report["results"] == [list(range(0, 600, 2))] * 2
    assert report["pictures"] >= 2
    assert "simulator" in report["html"]
    assert report["refusal"].startswith("LaunchError")
    for explanation in (report["html"], report["refusal"]):
        assert problem in explanation
        assert fix in explanation
