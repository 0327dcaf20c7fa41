"""A small transformer that decodes greedily, once in PyTorch and once in our kernels.

A step reads its tokens and positions from tensors, and leaves the next ones there. So one CUDA graph of a
step decodes one more token at each replay.
"""

from dataclasses import dataclass

import torch
from torch.nn import functional

import playground as pg
from benchmarks import llm_tiles
from playground.lang import Partition

look_up = pg.tile(llm_tiles.look_up)
residual_rms_norm = pg.tile(llm_tiles.residual_rms_norm)
linear = pg.tile(llm_tiles.linear)
rotary = pg.tile(llm_tiles.rotary)
extend_cache = pg.tile(llm_tiles.extend_cache)
decode_a_share = pg.tile(llm_tiles.decode_a_share)
merge_shares = pg.tile(llm_tiles.merge_shares)
gated_silu = pg.tile(llm_tiles.gated_silu)
greedy_token = pg.tile(llm_tiles.greedy_token)


@pg.tile
def count_up(out: Partition):
    out.store(out.load() + 1)


@dataclass(frozen=True)
class Sizes:
    sequences: int = 8
    layers: int = 2
    key_heads: int = 4
    group: int = 4
    """How many heads of queries share a head of keys."""
    depth: int = 128
    hidden: int = 5632
    vocabulary: int = 32000
    capacity: int = 1024
    prompt: int = 992

    @property
    def heads(self):
        return self.key_heads * self.group

    @property
    def width(self):
        return self.heads * self.depth


class InPyTorch(torch.nn.Module):
    """Its weights and its caches are seeded random numbers. The prompts differ in length."""

    def __init__(self, sizes, device, dtype=torch.bfloat16):
        super().__init__()
        self.sizes, random = sizes, torch.Generator(device).manual_seed(0)
        layers, width, half = sizes.layers, sizes.width, sizes.depth // 2

        def normal(*shape, mean=0, deviation=1):
            values = torch.randn(shape, generator=random, device=device)
            return (mean + deviation * values).bfloat16().to(dtype)

        def weights(*shape):
            return normal(*shape, deviation=shape[-1] ** -0.5)

        angles = torch.arange(sizes.capacity)[:, None] * 1e4 ** (-torch.arange(half) / half)
        tensors = {
            "vectors": normal(sizes.vocabulary, width),
            "gains": normal(2 * layers + 1, width, mean=1, deviation=0.1),
            "to_heads": weights(layers, width + 2 * sizes.key_heads * sizes.depth, width),
            "from_heads": weights(layers, width, width),
            "to_hidden": weights(layers, 2 * sizes.hidden, width),
            "from_hidden": weights(layers, width, sizes.hidden),
            "to_logits": weights(sizes.vocabulary, width),
            "turns": torch.cat([angles.cos(), angles.sin()], 1).to(device),
            "prompts": (sizes.prompt - torch.arange(sizes.sequences, device=device)).int(),
        }
        tensors |= {name: torch.zeros_like(tensors["prompts"]) for name in ("tokens", "positions", "lengths")}
        for layer in range(layers):
            shape = sizes.sequences, 2, sizes.capacity, sizes.key_heads, sizes.depth
            tensors[f"cache{layer}"] = normal(*shape)
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor)
        self.rewind()

    def rewind(self):
        self.tokens.copy_(self.prompts % self.sizes.vocabulary)
        self.positions.copy_(self.prompts)
        self.lengths.copy_(self.prompts + 1)

    def forward(self):
        """Decodes one token of each sequence, and returns the logits."""
        stream = self.vectors[self.tokens]
        for layer in range(self.sizes.layers):
            stream = stream + self._attention(self._normed(stream, 2 * layer), layer)
            gates, values = (self._normed(stream, 2 * layer + 1) @ self.to_hidden[layer].T).chunk(2, 1)
            stream = stream + (functional.silu(gates) * values) @ self.from_hidden[layer].T
        logits = self._normed(stream, -1) @ self.to_logits.T
        self.tokens.copy_(logits.argmax(1))
        self.positions.add_(1)
        self.lengths.add_(1)
        return logits

    def _normed(self, stream, number):
        return functional.rms_norm(stream, (self.sizes.width,), self.gains[number], 1e-5)

    def _attention(self, normed, layer):
        sizes, cache = self.sizes, getattr(self, f"cache{layer}")
        heads = (normed @ self.to_heads[layer].T).view(sizes.sequences, -1, sizes.depth)
        cosine, sine = self.turns[self.positions, None].chunk(2, 2)
        real, imaginary = heads[:, : -sizes.key_heads].chunk(2, 2)
        turned = torch.cat([real * cosine - imaginary * sine, real * sine + imaginary * cosine], 2)
        queries, keys = turned.to(heads.dtype).split([sizes.heads, sizes.key_heads], 1)
        each = torch.arange(sizes.sequences, device=cache.device)
        cache[each, :, self.positions] = torch.stack([keys, heads[:, -sizes.key_heads :]], 1)
        is_seen = torch.arange(sizes.capacity, device=cache.device) < self.lengths[:, None, None, None]
        attended = functional.scaled_dot_product_attention(
            queries.unflatten(1, (-1, sizes.group)), *cache.transpose(2, 3).unbind(1), is_seen
        )
        return attended.flatten(1) @ self.from_heads[layer].T


class InKernels(InPyTorch):
    """The same model. PyTorch only allocates its temporaries."""

    SHARES = 4

    def __init__(self, sizes, device):
        super().__init__(sizes, device)
        self.register_buffer("nothing", self.vectors.new_zeros(sizes.sequences, sizes.width))

    def forward(self):
        stream, branch = torch.empty_like(self.nothing), self.nothing
        look_up.launch(pg.partition(stream, (1, self.sizes.width)), self.vectors, self.tokens)
        for layer in range(self.sizes.layers):
            normed, stream = self._added_and_normed(stream, branch, 2 * layer)
            normed, stream = self._added_and_normed(stream, self._attention(normed, layer), 2 * layer + 1)
            gates, values = _linear(normed, self.to_hidden[layer]).chunk(2, 1)
            gated_silu.launch(pg.partition(hidden := gates.new_empty(gates.shape), (1, 512)), gates, values)
            branch = _linear(hidden, self.from_hidden[layer])
        logits = _linear(self._added_and_normed(stream, branch, -1)[0], self.to_logits)
        greedy_token.launch(pg.partition(self.tokens, 1), logits, 8192)
        count_up.launch(pg.partition(self.positions, 32))
        count_up.launch(pg.partition(self.lengths, 32))
        return logits

    def _added_and_normed(self, stream, branch, number):
        normed, total, row = torch.empty_like(stream), torch.empty_like(stream), (1, self.sizes.width)
        residual_rms_norm.launch(
            pg.partition(normed, row), pg.partition(total, row), branch, stream, self.gains[number]
        )
        return normed, total

    def _attention(self, normed, layer):
        sizes, cache = self.sizes, getattr(self, f"cache{layer}")
        count, key_heads, group, depth = sizes.sequences, sizes.key_heads, sizes.group, sizes.depth
        heads = _linear(normed, self.to_heads[layer]).view(count, -1, 2, depth // 2)
        turned = heads.new_empty(count, sizes.heads + key_heads, 2, depth // 2)
        pieces = pg.partition(turned, (1, key_heads, 2, depth // 2))
        rotary.launch(pieces, heads[:, :-key_heads], self.turns, self.positions)
        for part, fresh in enumerate((turned, heads)):
            entries = fresh[:, None, -key_heads:].flatten(3)
            extend_cache[count, 1].launch(cache[:, part, None], entries, self.positions, key_heads, depth)

        queries = turned[:, : sizes.heads].view(count, key_heads, group, depth)
        shares = heads.new_empty(count, key_heads, self.SHARES, group, depth, dtype=torch.float32)
        logs, attended = shares.new_empty(shares.shape[:-1]), queries.new_empty(queries.shape)
        pieces = pg.partition(shares, (1, 1, 1, group, depth)), pg.partition(logs, (1, 1, 1, group))
        decode_a_share.launch(*pieces, queries, *cache.transpose(2, 3).unbind(1), self.lengths, 64)
        merge_shares.launch(pg.partition(attended, (1, 1, group, depth)), shares, logs, self.SHARES)
        return _linear(attended.flatten(1), self.from_heads[layer])


def _linear(x, weights):
    out = x.new_empty(len(x), len(weights))
    linear.launch(pg.partition(out, (16, 64)), x, weights, 128)
    return out


def verify(model, step, tokens):
    """Decodes by calling `step`, and compares each token's logits with those of PyTorch in float32.

    Rounding may change which of two close logits is the larger. So PyTorch is given the model's tokens.
    """
    exact = InPyTorch(model.sizes, model.tokens.device, torch.float32)
    model.rewind()
    for number in range(tokens):
        exact.tokens.copy_(model.tokens)
        logits, expected = step(), exact()
        if not (error := (logits - expected).norm() / expected.norm()) < 0.03:
            raise ArithmeticError(f"the relative error of the logits of token {number} is {error:.1e}")
        if not torch.equal(logits.gather(1, model.tokens[:, None].long())[:, 0], logits.amax(1)):
            raise ArithmeticError(f"token {number} does not have the largest logit")
