"""The benchmarks' kernels build for desktop chips, which have less shared memory and no wgmma."""

import numpy as np
import pytest

import playground as pg
from benchmarks import kernels, pipelines, tile_kernels, workloads
from needs import needs_nvrtc
from playground.ir.matrix_instructions import INSTRUCTIONS
from playground.ir.targets import Feature, Target, oldest_with, parse_target
from support import distinct, run_lowered, tile

every_chip = pytest.mark.parametrize("arch", ["sm_86", "sm_89", "sm_120"])
MATMUL = """
    def k(c: Partition, a: Tensor, b: Tensor, TF32: Const[bool]):
        x, y = load(a, (0, 0), (c.shape[0], 32)), load(b, (0, 0), (32, 256))
        if TF32:
            x, y = x.astype(tf32), y.astype(tf32)
        c.store(mma(x, y, zeros(c.shape, c.dtype)))
"""


def examples():
    """Each with an instruction that its PTX must have."""
    f16, f32, i8 = (np.ones((256, 256), dtype) for dtype in ("f2", "f4", "i1"))
    heads, histogram = f16[None, :, :64].copy(), workloads.histogram(5000, blocks=3)
    pieces = pg.partition(f16.copy(), (128, 128))
    return [
        ("ld.global", tile_kernels.layer_norm, pg.partition(f16.copy(), (1, 256)), f16, f16[0], f16[0]),
        ("m16n8k16", tile_kernels.matmul_bias_relu, pieces.map(band=8), f16, f16, f16[0]),
        ("tf32", tile_kernels.matmul_as, pg.partition(f32.copy(), (64, 64)), f32, f32, "tf32", 16),
        ("s8", tile_kernels.matmul_as, pg.partition(i8.astype("i4"), (64, 64)), i8, i8.T, "int8", 32),
        ("cp.async", tile_kernels.attention, pg.partition(heads.copy(), (1, 64, 64)), *[heads] * 3, True, 64),
        ("cp.async", pipelines.gemm_launch(256, 256), f16.copy(), f16, f16, *pipelines.GEMM_SHAPES[1]),
        ("atom", kernels.course_kernel(histogram), histogram.blank_output(), *histogram.inputs),
    ]


@needs_nvrtc
@every_chip
def test_the_examples_build_without_spills(arch):
    for instruction, kernel, *arguments in examples():
        compiled = kernel.compile(*arguments, arch=arch)
        assert instruction in compiled.ptx
        assert (compiled.spill_bytes, compiled.notes) == (0, ())
        assert compiled.shared_bytes <= 99 * 1024


@every_chip
def test_a_large_tile_takes_as_many_stages_as_fit(arch):
    a, b = distinct((136, 200), "f2") % 3, distinct((200, 264), "f2") % 5
    c, kernel = np.zeros((136, 264), "f4"), tile_kernels.matmul.options(arch=arch)
    run_lowered(kernel, pg.partition(c, (128, 256)), a, b)
    np.testing.assert_array_equal(c, a.astype("f4") @ b)
    plan, _ = kernel._plan((pg.partition(c, (128, 256)), a, b), {})
    assert plan.build.lowered.scratch_bytes == 2 * (128 + 256) * 64 * 2


@needs_nvrtc
@pytest.mark.parametrize("instruction", INSTRUCTIONS, ids=str)
def test_each_matrix_instruction_builds_on_the_oldest_chip_that_has_it(instruction):
    rows = 64 if instruction.family == "wgmma" else 16
    a, b = np.ones((rows, 64), instruction.a.numpy), np.ones((256, 64), instruction.b.numpy).T
    c = pg.partition(np.zeros((rows, 256), instruction.accumulator.numpy), (rows, 256))
    arch = oldest_with(instruction.feature).arch
    compiled = tile(MATMUL).compile(c, a, b, instruction.operand_types[0] == "tf32", arch=arch)
    assert instruction.ptx in compiled.ptx


def test_code_runs_on_newer_chips_unless_it_uses_wgmma():
    turing, hopper, blackwell = map(parse_target, ("sm_75", "sm_90a", "sm_120"))
    assert [chip.runs_code_for(Target(80)) for chip in (turing, hopper, blackwell)] == [False, True, True]
    assert [chip.runs_code_for(hopper) for chip in (turing, hopper, blackwell)] == [False, True, False]
    assert [chip.has(Feature.WGMMA) for chip in (turing, hopper, blackwell)] == [False, True, False]
