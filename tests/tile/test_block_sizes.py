"""How many warps a block gets, how many blocks share a multiprocessor, and the note on a spill."""

import numpy as np
import pytest

import playground as pg
from benchmarks import textbook_attention
from needs import needs_nvrtc
from playground.analysis.pressure import register_pressure
from playground.ir import hardware, ops
from playground.ir.walk import walk
from support import run, run_lowered, tile

MANY_TOTALS = """
    def k(z: Partition, x: Tensor):
        a, b, c, d = zeros(z.shape), zeros(z.shape), zeros(z.shape), ones(z.shape)
        for j in range(x.shape[0]):
            t = load(x, (j, 0), z.shape)
            a, b, c, d = a + t, b + t * a, max(c, t * b), d * t
        z.store(a * b + c * d + sum(a))
"""


def build_of(kernel, *arguments):
    return kernel.options(arch="sm_90")._plan(arguments, {})[0].build


def attention(queries, keys, depth, length=256, heads=1, causal=False):
    q = np.zeros((heads, length, depth), "f2")
    return textbook_attention.divided, pg.partition(q.copy(), (1, queries, depth)), q, q, q, causal, keys


def test_a_block_with_few_rows_and_large_operands_gets_four_warps():
    assert build_of(*attention(16, 64, 128)).lowered.threads == 128
    assert build_of(*attention(16, 16, 16)).lowered.threads == 32


def test_a_block_with_many_live_tiles_gets_more_warps():
    x = np.zeros((4, 4096), "f4")
    arguments = pg.partition(x[:1].copy(), (1, 4096)), x
    crowded = build_of(tile(MANY_TOTALS), *arguments)
    plain = build_of(tile("def k(z: Partition, x):\n    z.store(sum(load_tile_like(x, z)))"), *arguments)
    # The four totals, the loaded tile and one product.
    assert register_pressure(crowded.source).registers == 6 * 4096
    assert (plain.lowered.threads, crowded.lowered.threads) == (128, 256)


@needs_nvrtc
def test_a_spill_is_noted_with_advice_that_ends_it():
    x = np.zeros((4, 4096), "f4")
    arguments, kernel = (pg.partition(x[:1].copy(), (1, 4096)), x), tile(MANY_TOTALS)
    spilling = kernel.options(warps=2).compile(*arguments, arch="sm_90")
    (note,) = spilling.notes
    assert note.startswith(f"line 6: the kernel spills {spilling.spill_bytes:,} bytes")
    assert note.endswith("options(warps=4)")
    assert kernel.options(warps=4).compile(*arguments, arch="sm_90").notes == ()


@pytest.mark.parametrize(
    ("tiles", "blocks", "is_rotated"),
    [
        ((128, 128, 128), 1, True),
        ((64, 64, 128), 2, True),
        ((64, 128, 64), 3, False),
        ((128, 64, 64), 2, False),
    ],
)
def test_attention_overlaps_its_matmuls_unless_three_warpgroups_fit(tiles, blocks, is_rotated):
    lowered = build_of(*attention(*tiles)).lowered
    waits = {op.pending for op in lowered.all_ops if isinstance(op, hardware.WgmmaWait)}
    assert (lowered.resident, 1 in waits) == (blocks, is_rotated)
    assert not any(
        isinstance(op, ops.Check | hardware.CopyAsync) for op in loop_of(lowered.warp_split.consumer)
    )


def loop_of(region):
    return walk([op for op in region if isinstance(op, ops.For | ops.If)])


def test_a_fault_that_the_producer_finds_is_reported_as_the_simulator_reports_it(backend):
    kernel, out, q, k, v, causal, keys = attention(128, 32, 32, heads=2)
    messages = set()
    for launch in (run, run_lowered):
        with pytest.raises(pg.KernelFault, match="of v is out of range") as caught:
            launch(kernel.options(arch="sm_90"), out, q, k, v[:, :128], causal, keys)
        messages.add(caught.value.message)
    assert len(messages) == 1


def test_a_persistent_block_fetches_each_pieces_queries_once():
    lowered = build_of(*attention(128, 128, 128, length=1024, heads=64)).lowered
    assert [buffer.name for buffer in lowered.declared_buffers].count("q_tiles") == 1
    assert not lowered.has(hardware.CopyAsync)


@pytest.mark.parametrize(("heads", "length", "is_persistent"), [(512, 1024, True), (16, 8192, False)])
def test_causal_attention_is_persistent_only_if_its_blocks_get_even_shares(heads, length, is_persistent):
    kernel, *arguments = attention(128, 128, 128, length, heads, causal=True)
    schedule = kernel.options(arch="sm_90")._plan(arguments, {})[0].schedule
    assert schedule.variant.is_persistent == schedule.variant.is_brief == is_persistent
