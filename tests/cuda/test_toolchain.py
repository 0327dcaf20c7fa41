import ctypes
import sys
from types import SimpleNamespace

import pytest

from playground.cuda import toolchain
from playground.cuda.toolchain import Device, Unavailable


class FakeDriver:
    """Stands in for libcuda: each function fills its pointers and returns a status."""

    def __init__(self, version=13000, names=("NVIDIA T4",), init_status=0):
        self.version, self.names, self.init_status = version, names, init_status

    def __getattr__(self, function):
        def call(*arguments):
            match function, arguments:
                case "cuInit", _:
                    return self.init_status
                case "cuDriverGetVersion", (out,):
                    out[0] = self.version
                case "cuDeviceGetCount", (out,):
                    out[0] = len(self.names)
                case "cuDeviceGet", (out, ordinal):
                    out[0] = ordinal
                case "cuDeviceGetName", (out, _, handle):
                    out.value = self.names[handle.value].encode()
                case "cuDeviceGetAttribute", (out, attribute, _):
                    out[0] = {75: 7, 76: 5}[attribute]
                case "cuDeviceTotalMem_v2", (out, _):
                    out[0] = 16 * 2**30
                case "cuGetErrorString", (_, out):
                    out[0] = b"system has unsupported display driver"
                case _:
                    raise AttributeError(function)
            return 0

        return call


@pytest.fixture(autouse=True)
def fresh_search(monkeypatch):
    monkeypatch.setattr(toolchain, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(toolchain, "_outcomes", {})


@pytest.fixture
def install_driver(monkeypatch):
    def install(**facts):
        monkeypatch.setattr(ctypes, "CDLL", lambda name: FakeDriver(**facts))

    return install


@pytest.fixture
def install_cupy(monkeypatch, tmp_path):
    """Make a `cupy` with the given source, and the given wheels' metadata, the only ones in sight."""

    def install(source, *wheels):
        if source is not None:
            (tmp_path / "cupy.py").write_text(source)
        for wheel in wheels:
            metadata = tmp_path / f"{wheel.replace('-', '_')}-14.0.0.dist-info" / "METADATA"
            metadata.parent.mkdir()
            metadata.write_text(f"Name: {wheel}\nVersion: 14.0.0\n")
        monkeypatch.setattr(sys, "path", [str(tmp_path), *(p for p in sys.path if "-packages" not in p)])

    real = sys.modules.pop("cupy", None)
    yield install
    sys.modules.pop("cupy", None)
    if real:
        sys.modules["cupy"] = real


WORKING_CUPY = """
class cuda:
    class runtime:
        def getDeviceCount():
            return 1
"""


def install_nvrtc(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", SimpleNamespace(nvrtcVersion=version))


def refusal(find):
    with pytest.raises(Unavailable) as caught:
        find()
    return caught.value


def test_an_error_reads_as_its_problem_then_its_fix():
    assert str(Unavailable("It is missing.", "Install it.")) == "It is missing. Install it."


def test_the_driver_describes_itself_and_each_gpu(install_driver):
    install_driver(version=12040, names=("first", "second"))
    assert toolchain.driver().cuda_version == (12, 4)
    assert toolchain.driver().devices == (
        Device("first", (7, 5), 16 * 2**30),
        Device("second", (7, 5), 16 * 2**30),
    )


def test_a_missing_driver_is_looked_for_once_and_cupy_is_left_alone(monkeypatch, install_cupy):
    attempts = []

    def missing(name):
        attempts.append(name)
        raise OSError(name)

    monkeypatch.setattr(ctypes, "CDLL", missing)
    install_cupy(WORKING_CUPY, "cupy-cuda13x")
    for find in (toolchain.driver, toolchain.cupy, toolchain.gpu):
        assert refusal(find).problem == "No NVIDIA driver was found."
    assert attempts == ["libcuda.so.1"]
    assert "cupy" not in sys.modules


@pytest.mark.parametrize(
    ("facts", "problem"),
    [
        ({"init_status": 100}, "sees no GPU"),
        ({"names": ()}, "sees no GPU"),
        ({"init_status": 803}, "error 803 (system has unsupported display driver)"),
        ({"version": 11080}, "supports only CUDA 11.8"),
    ],
)
def test_an_unusable_driver_says_why(install_driver, facts, problem):
    install_driver(**facts)
    assert problem in refusal(toolchain.driver).problem


def test_hidden_gpus_point_at_the_variable_that_hides_them(install_driver, monkeypatch):
    install_driver(init_status=100)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES is ''" in refusal(toolchain.driver).fix


@pytest.mark.parametrize(("version", "wheel"), [(12040, "12x"), (13000, "13x"), (14000, "13x")])
def test_a_missing_cupy_names_the_wheel_for_the_driver(install_driver, install_cupy, version, wheel):
    install_driver(version=version)
    install_cupy(None)
    error = refusal(toolchain.cupy)
    assert error.problem == "CuPy is not installed."
    assert f"`pip install cupy-cuda{wheel}`" in error.fix


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise ImportError('\\n=====\\nadvice') from OSError('libcudart.so')", "OSError: libcudart.so"),
        ("import fastrlock_is_missing", "No module named 'fastrlock_is_missing'"),
        ("raise ValueError('numpy.dtype size changed')", "ValueError: numpy.dtype size changed"),
        ("", "AttributeError"),
    ],
)
def test_a_broken_cupy_gives_the_root_cause(install_driver, install_cupy, source, cause):
    install_driver()
    install_cupy(source, "cupy-cuda13x")
    error = refusal(toolchain.cupy)
    assert cause in error.problem
    assert "`pip uninstall -y cupy-cuda13x` and `pip install cupy-cuda13x`" in error.fix


def test_two_cupy_wheels_are_both_to_be_removed(install_driver, install_cupy):
    install_driver()
    install_cupy("raise ImportError", "cupy-cuda13x", "cupy-cuda12x")
    error = refusal(toolchain.cupy)
    assert "overwrite each other" in error.problem
    assert "`pip uninstall -y cupy-cuda12x cupy-cuda13x` and `pip install cupy-cuda13x`" in error.fix


def test_a_cupy_newer_than_the_driver_gives_both_versions(install_driver, install_cupy):
    install_driver(version=12040)
    install_cupy(WORKING_CUPY.replace("return 1", "raise RuntimeError('InsufficientDriver')"), "cupy-cuda13x")
    error = refusal(toolchain.cupy)
    assert error.problem == "cupy-cuda13x needs CUDA 13, but the NVIDIA driver supports only CUDA 12.4."
    assert "`pip install cupy-cuda12x`" in error.fix


def test_missing_nvrtc_names_the_wheels_for_the_driver(install_driver, monkeypatch):
    install_driver(version=12040)
    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", None)
    error = refusal(toolchain.nvrtc)
    assert "is not installed" in error.problem
    assert '"cuda-bindings==12.*" "nvidia-cuda-nvrtc-cu12==12.*"' in error.fix


def test_bindings_without_their_library_are_not_enough(install_driver, monkeypatch):
    def no_library():
        raise RuntimeError('Failure finding "libnvrtc.so"')

    install_driver()
    install_nvrtc(monkeypatch, no_library)
    assert 'does not load (RuntimeError: Failure finding "libnvrtc.so")' in refusal(toolchain.nvrtc).problem


def test_macos_is_not_told_to_install_what_does_not_exist(monkeypatch):
    monkeypatch.setattr(toolchain.sys, "platform", "darwin")
    for find in (toolchain.driver, toolchain.nvrtc):
        error = refusal(find)
        assert "macOS" in error.problem
        assert "pip" not in error.fix


@pytest.mark.parametrize(("driver", "nvrtc"), [(12040, (12, 9)), (13000, (12, 4)), (13000, (13, 5))])
def test_nvrtc_up_to_the_drivers_major_version_will_do(
    install_driver, install_cupy, monkeypatch, driver, nvrtc
):
    install_driver(version=driver)
    install_cupy(WORKING_CUPY, "cupy-cuda12x")
    install_nvrtc(monkeypatch, lambda: (0, *nvrtc))
    assert toolchain.gpu() is toolchain.driver()
    assert toolchain.cupy() is sys.modules["cupy"]


def test_nvrtc_a_major_version_ahead_of_the_driver_gives_both_versions(install_driver, monkeypatch):
    install_driver(version=12040)
    install_nvrtc(monkeypatch, lambda: (0, 13, 0))
    error = refusal(toolchain.gpu)
    assert "NVRTC 13.0" in error.problem
    assert "CUDA 12.4" in error.problem
    assert "nvidia-cuda-nvrtc-cu12" in error.fix


@pytest.mark.parametrize(
    ("facts", "extra"),
    [({"version": 12040}, "cuda12"), ({"version": 14000}, "cuda13"), ({"init_status": 100}, "ptx")],
)
def test_the_extra_follows_the_driver(install_driver, facts, extra):
    install_driver(**facts)
    assert toolchain.extra() == extra


def test_nvdisasm_is_found_in_a_toolkit_when_there_is_no_wheel(monkeypatch, tmp_path):
    program = tmp_path / "bin" / "nvdisasm"
    program.parent.mkdir()
    program.touch(mode=0o755)
    monkeypatch.setitem(sys.modules, "nvidia", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    assert toolchain.nvdisasm() == str(program)


def test_missing_nvdisasm_names_its_wheel(monkeypatch):
    monkeypatch.setattr(toolchain.shutil, "which", lambda *_, **__: None)
    assert "pip install nvidia-cuda-nvdisasm" in refusal(toolchain.nvdisasm).fix
