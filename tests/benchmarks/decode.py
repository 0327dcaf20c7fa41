"""A small transformer's decode step, replayed from one CUDA graph. The times are for each token."""

from functools import partial

import playground as pg
from benchmarks import gpu, workers
from benchmarks.report import OURS

TOKENS = 16


def in_a_graph(model):
    """A step that replays a graph, and returns the logits."""
    import torch

    model()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        logits = model()

    def step():
        graph.replay()
        return logits

    return step


def _compiled(model):
    import torch

    step = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for _ in range(3):  # It compiles, records its graph, and replays it.
        step()
    return step


def decode():
    import torch

    from benchmarks import transformer

    sizes = transformer.Sizes()

    def timer(kind, prepare):
        step = prepare(model := kind(sizes, "cuda"))
        transformer.verify(model, step, tokens=4)
        pg.synchronize()

        def seconds():
            model.rewind()
            return gpu.seconds_per_launch(step, TOKENS)

        return seconds

    timers = {
        OURS: {"": partial(timer, transformer.InKernels, in_a_graph)},
        "torch.compile": {"reduce-overhead": partial(timer, transformer.InPyTorch, _compiled)},
        "PyTorch": {"in a CUDA graph": partial(timer, transformer.InPyTorch, in_a_graph)},
    }
    name = f"decode, {sizes.layers} layers, {sizes.sequences} sequences"
    with torch.no_grad():
        rows = gpu.warm_up(timers) if workers.warming() else gpu.take_turns(name, timers, {}, gpu.ROUNDS)
    yield rows
