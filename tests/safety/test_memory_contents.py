"""Whatever bytes memory holds, generated code and the simulator stay inside their arrays."""

import re

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from needs import needs_nvrtc
from support import run, run_lowered, simt, tile

BYTES = np.resize(np.array([255, 0, 1, 2, 128, 0, 254], "u1"), 1003)
MASK, TRUTH = BYTES.view(bool), BYTES != 0

COUNTING = {
    "an argument": "atomic.add(counts, i32(mask[i]), 1)",
    "a shared copy": "s = shared.array(1024, bool); s[i] = mask[i]; atomic.add(counts, i32(s[i]), 1)",
    "a local copy": "a = local.array(2, bool); a[i % 2] = mask[i]; atomic.add(counts, i32(a[i % 2]), 1)",
    "bytes that are viewed as bools": """raw, s = shared.array(0, u8), shared.array(0, bool)
    raw[i] = 200 * mask[i]
    atomic.add(counts, i32(s[i]), 1)""",
    "a view of an argument's bytes": "atomic.add(counts, i32(octets.view(bool)[i]), 1)",
    "a constant table": "atomic.add(counts, i32(MASK[i]), 1)",
    "a pipeline's tile": """for part in pipeline(mask, 1024).tiles(range(1)):
        atomic.add(counts, i32(part[i]), 1)""",
    "a negation": "atomic.add(counts, 1 - i32(not mask[i]), 1)",
    "a comparison": "atomic.add(counts, i32(mask[i] == mask[2]), 1)",
    "a match": "atomic.add(counts, i32(match_any_sync(-1, mask[i] if i % 32 else True) & 1), i % 32 > 0)",
}


@pytest.mark.parametrize("name", COUNTING)
def test_any_byte_but_zero_is_one_true_value(name, backend):
    kernel = simt(f"def k(counts, mask, octets):\n    i = threadIdx.x\n    {COUNTING[name]}", {"MASK": MASK})[
        1, 992, 0, 1024
    ]
    guarded = np.zeros(600, "i4")
    run(kernel, guarded[300:302], MASK, BYTES, targets=("sm_75", "sm_90"))
    counted = TRUTH[:992][np.arange(992) % 32 > 0] if name == "a match" else TRUTH[:992]
    assert guarded[300:302].tolist() == np.bincount(counted).tolist()
    assert guarded.sum() == counted.size


def test_the_bytes_of_a_bool_array_are_viewed_on_the_host(backend):
    kernel, out = simt("def k(out, mask):\n out[grid(1)] = mask.view(u8)[grid(1)]")[1, 7], np.zeros(7, "i4")
    with refusal(pg.CompileError, "cannot see their bytes", "mask.view(np.uint8)"):
        kernel(out, MASK)
    kernel(out, MASK.view(np.uint8))
    assert out.tolist() == BYTES[:7].tolist()


@pytest.mark.parametrize("length", [2, 64, 256, 512, 4096])
@pytest.mark.parametrize("mask", [MASK, MASK[1:], MASK[::2]], ids=["aligned", "unaligned", "strided"])
def test_a_tile_of_bools_holds_only_zeros_and_ones(length, mask, backend):
    kernel = tile(f"""
        def k(numbers, copy, mask):
            t = load(mask, bid(0), {length})
            store(numbers, bid(0), t.astype(i32))
            store(copy, bid(0), t)
    """)[-(-mask.size // length)]
    for launch in (run, run_lowered):
        numbers, copy = np.full(mask.size, 7, "i4"), np.zeros(mask.size, bool)
        launch(kernel, numbers, copy, mask)
        assert numbers.tolist() == copy.view("u1").tolist() == (mask.view("u1") != 0).tolist()


@needs_nvrtc
@pytest.mark.parametrize(
    "kernel",
    [
        simt("def k(out, mask):\n out[grid(1)] = mask[grid(1)]")[1, 32].options(checks=False),
        *(tile(f"def k(out, mask):\n store(out, 0, load(mask, 0, {n}).astype(i32))")[1] for n in (256, 2048)),
    ],
)
def test_the_ptx_compares_each_loaded_byte_with_zero(kernel):
    ptx = kernel.compile(np.zeros(1003, "i4"), MASK).ptx
    assert re.search(r"setp\.(ne|eq)\.\w16\s+%p\d+, %rs\d+, 0;", ptx)
    assert re.search(r"selp\.\w32\s+%r\d+, (1, 0|0, 1),", ptx)


@needs_nvrtc
@pytest.mark.parametrize("space", ["shared", "local"])
@pytest.mark.parametrize("copied", [False, True])
def test_an_index_from_memory_that_was_never_written_has_one_value(space, copied):
    """Left to NVRTC, it has a value for the bounds check, and may have another for the access."""
    kernel = simt(f"""
        def k(out):
            unwritten, copy = {space}.array(4, i32), local.array(1, i32)
            copy[0] = unwritten[1]
            atomic.add(out, min({"copy[0]" if copied else "unwritten[1]"} & 0xFFFF, 8), 1)
    """)
    compiled = kernel[1, 32].compile(np.zeros(9, "i4"))
    assert "ld.shared" in compiled.ptx if space == "shared" else "memset(unwritten, 0" in compiled.cuda_kernel


def test_a_local_array_that_decides_nothing_is_not_filled():
    kernel = simt("def k(out):\n own = local.array(64, f32)\n own[grid(1)] = 1\n out[grid(1)] = own[grid(1)]")
    assert "own[64];" in kernel[1, 32].compile(np.zeros(32)).cuda_kernel


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_log2_of_a_power_of_two_is_as_exact_as_the_proof_takes_it_to_be(dtype, backend):
    powers = np.arange(-126, 128)
    out = np.zeros(powers.size, dtype)
    run(
        simt("def k(out, x):\n out[grid(1)] = log2(x[grid(1)])")[1, out.size],
        out,
        (2.0**powers).astype(dtype),
    )
    assert out.tolist() == powers.tolist()
