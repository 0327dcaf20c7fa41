import pytest

from needs import needs_sass
from playground.cuda import nvrtc, sass, toolchain

pytestmark = needs_sass

DIVIDE = """
#line 7 "In[3]"
extern "C" __global__ void divide(float* out, float by) {
    if constexpr (sizeof(float) == 4) out[threadIdx.x] /= by;
}
"""

# A thousand threads leave each of them 64 registers, for 128 values that are all live at once.
SPILLS = """
extern "C" __global__ __launch_bounds__(1024) void spills(volatile float* data) {
    float kept[128];
    #pragma unroll
    for (int i = 0; i < 128; i++) kept[i] = data[i];
    #pragma unroll
    for (int i = 0; i < 128; i++) data[i] = kept[127 - i];
}
"""


@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90a"])
def test_one_build_gives_ptx_and_a_cubin(arch):
    binary = nvrtc.build(DIVIDE, arch)
    assert f".target {arch}\n" in binary.ptx
    assert "\0" not in binary.ptx + binary.log
    assert binary.cubin.startswith(b"\x7fELF")
    assert 0 < binary.registers < 32
    assert binary.spill_bytes == 0


def test_arithmetic_is_ieee():
    ptx = nvrtc.build(DIVIDE, "sm_80").ptx
    assert "div.rn.f32" in ptx
    assert ".ftz" not in ptx


def test_spills_are_counted_on_every_build():
    for _ in range(2):
        binary = nvrtc.build(SPILLS, "sm_80")
        assert binary.registers <= 64
        assert binary.spill_bytes >= 4 * 64


@pytest.mark.parametrize("name", ["plain", "with (odd) name+", "données"])
def test_listings_point_at_the_cell_and_not_at_the_working_folder(tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / name)
    binary = nvrtc.build(DIVIDE, "sm_80")
    assert '.file\t1 "In[3]"' in binary.ptx
    assert ".loc\t1 8 " in binary.ptx
    assert '//## File "In[3]", line 8' in sass.disassemble(binary.cubin)


def test_a_deleted_working_folder_does_no_harm(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert ".entry divide" in nvrtc.build(DIVIDE, "sm_80").ptx


def test_bad_source_raises_with_the_log():
    with pytest.raises(nvrtc.BuildError, match='identifier "missing" is undefined') as caught:
        nvrtc.build("__global__ void k(int* out) { *out = missing; }", "sm_80")
    assert caught.value.log == str(caught.value)


def test_an_instruction_that_the_chip_lacks_is_refused():
    source = '__global__ void k() { asm volatile("cp.async.commit_group;"); }'
    assert nvrtc.build(source, "sm_80").cubin
    with pytest.raises(nvrtc.BuildError, match="sm_80 or higher"):
        nvrtc.build(source, "sm_75")


@pytest.mark.parametrize("arch", ["sm_20", "sm_75a", "compute_80", "90", ""])
def test_an_unknown_architecture_lists_the_known_ones(arch):
    with pytest.raises(nvrtc.BuildError, match=rf"cannot compile for '{arch}'\. It knows .*sm_75, sm_80"):
        nvrtc.build(DIVIDE, arch)


def test_sass_holds_the_machine_instructions():
    listing = sass.disassemble(nvrtc.build(DIVIDE, "sm_90a").cubin)
    assert "LDG.E" in listing
    assert "EXIT" in listing


def test_a_cubin_that_nvdisasm_cannot_read_is_explained():
    with pytest.raises(toolchain.Unavailable, match="cannot read the cubin"):
        sass.disassemble(b"not a cubin")
