"""The wide set of attentions: the textbook's three spellings and the tuned kernel, beside cuDNN."""

from functools import partial

import playground as pg
from benchmarks import textbook_attention, tile_kernels
from benchmarks.report import OURS
from benchmarks.wide import Race, WideSet, library, ours, randn

HEADS = 64
# For each depth: how many queries a block has, and how many keys a step.
TILES = {64: [(128, 128), (64, 128)], 128: [(128, 128)], 256: [(128, 64)]}


def _race(kernel, depth, length, causal):
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.functional import scaled_dot_product_attention

    q, k, v, out = randn(4, HEADS, length, depth, dtype="float16")

    def peer(backend):
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(q[None], k[None], v[None], is_causal=causal)[0]

    variants = {
        f"{queries}x{keys}": ours(kernel, pg.partition(out, (1, queries, depth)), q, k, v, causal, keys)
        for queries, keys in TILES[depth]
    }
    contenders = {OURS: variants, "cuDNN": {"": library(partial(peer, SDPBackend.CUDNN_ATTENTION))}}
    return Race([out], lambda: [peer(SDPBackend.EFFICIENT_ATTENTION)], 2e-3, contenders)


def _races(cases):
    return {
        f"{kernel.__name__}, depth {depth}, {length} keys, {mask}": partial(
            _race, kernel, depth, length, mask == "causal"
        )
        for kernel, depth, length in cases
        for mask in ("plain", "causal")
    }


_SPELLINGS = [
    (textbook_attention.divided, 4096),
    (textbook_attention.by_operator, 3000),
    (textbook_attention.biased, 2048),
]
TEXTBOOK = WideSet(
    "textbook attention",
    _races((kernel, depth, length) for kernel, length in _SPELLINGS for depth in TILES),
    worst_goal=0.85,
)
TUNED = WideSet(
    "tuned attention", _races((tile_kernels.attention, 128, length) for length in (4096, 8192)), mean_goal=1
)
