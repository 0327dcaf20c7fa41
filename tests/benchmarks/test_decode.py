"""The transformer in our kernels decodes as PyTorch does. Nothing is timed here."""

import pytest

import playground as pg
from benchmarks import decode, transformer

TINY = transformer.Sizes(
    sequences=2, layers=2, key_heads=2, group=2, depth=32, hidden=200, vocabulary=100, capacity=16, prompt=3
)


def test_each_step_has_pytorchs_logits(backend):
    model = transformer.InKernels(TINY, "cuda" if backend == "gpu" else "cpu")
    transformer.verify(model, model, tokens=2)
    pg.synchronize()


@pytest.mark.gpu
def test_each_replay_decodes_a_token_until_the_cache_is_full():
    model = transformer.InKernels(TINY, "cuda")
    transformer.verify(model, step := decode.in_a_graph(model), tokens=TINY.capacity - TINY.prompt)
    pg.synchronize()
    step()
    with pytest.raises(pg.KernelFault, match="turns"):
        pg.synchronize()
