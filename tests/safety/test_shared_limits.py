"""The shared memory that a launch is held to is what its code really takes, the prelude's arrays included."""

import re

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from needs import needs_nvrtc
from playground.cuda import cubins
from support import TARGETS, run, simt

# Each adds 256 to `total`, and needs so many bytes of its own.
USES = {
    "nothing": ("total += 256", 0),
    "a warp's reduction": ("total += 8 * warp_reduce(1)", 0),
    "a block's reduction": ("total += block_reduce(1)", 256),
    "a grid barrier": ("grid_sync(); total += 256", 16),
    "a barrier that may split a warp": (
        "with unsafe():\n        if s[0] == 0: total += syncthreads_count(1)",
        256,
    ),
    "a pipeline too": (
        "for part in pipeline(x, 256).tiles(range(1)): total += block_reduce(part[t]); grid_sync()",
        None,
    ),
}


def kernel(use, length):
    return simt(f"""
def k(out, x):
    s, dynamic, t = shared.array({length}, i32), shared.array(0, i32), threadIdx.x
    s[t], dynamic[t] = t, 2 * t
    syncthreads()
    total = s[255 - t]
    {USES[use][0]}
    out[t] = total + dynamic[255 - t] + dynamic.size
""")


def arguments():
    return np.zeros(256, "i4"), np.ones(256, "i4")


@pytest.mark.parametrize("use", USES)
def test_a_kernel_may_declare_all_48_kib_whatever_else_it_does(use, backend):
    out, x = arguments()
    run(kernel(use, 12288)[1, 256, 0, 1024], out, x, targets=TARGETS[::2])
    assert out.tolist() == (3 * np.arange(256)[::-1] + 512).tolist()


@pytest.mark.parametrize("length", [256, 12288])
@pytest.mark.parametrize("use", USES)
def test_a_launch_can_have_the_last_byte_and_no_more(use, length, backend):
    k, (out, x) = kernel(use, length), arguments()
    with refusal(pg.LaunchError, "shared memory") as caught:
        k[1, 256, 0, 1 << 20](out, x)
    room = (1 << 20) - int(re.search(r"Ask for ([\d,]+) bytes less", caught.value.hint)[1].replace(",", ""))
    with refusal(pg.LaunchError, "1 byte less"):
        k[1, 256, 0, room + 1](out, x)
    k[1, 256, 0, room](out, x)
    assert out.tolist() == (3 * np.arange(256)[::-1] + 256 + room // 4).tolist()


@needs_nvrtc
@pytest.mark.parametrize("use", [use for use in USES if USES[use][1] is not None])
def test_the_count_is_the_cubins(use):
    compiled = kernel(use, 256)[1, 256, 0, 1024].compile(*arguments(), arch="sm_75")
    in_cubin = cubins.resources(compiled.cubin, "k_kernel").shared_bytes
    assert compiled.shared_bytes == in_cubin == 1024 + USES[use][1]
