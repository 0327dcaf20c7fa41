"""The wide set of a language model's kernels, beside PyTorch and Triton.

The sizes are typical of models with 7 to 70 billion weights. Each function makes its arrays on PyTorch's
default device. Both sides try up to three tile sizes, and Triton is also told how many warps to use.
"""

import math
from dataclasses import replace
from functools import partial

from benchmarks import llm_tiles as ours
from benchmarks.launches import Adopted, Steps, Tiles, Triton, time_edits
from benchmarks.report import OURS
from benchmarks.wide import Race, WideSet, library
from playground import partition
from playground.ir.types import ceil_div, next_power_of_two

DEPTH, GROUP = 128, 4
BF16_ERROR = 1e-2


def _normal(*shape, dtype="bfloat16"):
    import torch

    return torch.randn(shape, dtype=getattr(torch, dtype))


_floats = partial(_normal, dtype="float32")


def _below(limit, *shape, dtype="int32"):
    import torch

    return torch.randint(limit, shape, dtype=getattr(torch, dtype))


def _shuffled(*shape):
    import torch

    return torch.randperm(math.prod(shape), dtype=torch.int32).view(shape)


def _variants(launches, choices, clear=None):
    """`launches` gives one launch or a list of them for a choice, which is a number or a tuple."""
    found = {str(each): launches(*each) if isinstance(each, tuple) else launches(each) for each in choices}
    return {name: Steps(each if isinstance(each, list) else [each], clear) for name, each in found.items()}


def _race(outputs, tiles, triton, pytorch, expected=None, tolerance=BF16_ERROR, **options):
    def reference():
        results = (expected or pytorch)()
        return results if isinstance(results, list | tuple) else [results]

    contenders = {OURS: tiles, "Triton": triton, "PyTorch": {"": library(pytorch)}}
    return Race(outputs, reference, tolerance, contenders, **options)


# Rows


def rms_norm(tokens, width):
    from torch.nn.functional import rms_norm

    (normed, stream, branch, residual), gain = _normal(4, tokens, width), _normal(width)
    inputs, tile = (branch, residual, gain), next_power_of_two(width)
    pieces = [partition(each, (1, tile)) for each in (normed, stream)]

    def pytorch():
        total = branch + residual
        return rms_norm(total, [width], gain, 1e-5), total

    def triton(warps):
        return Triton("residual_rms_norm", (tokens,), normed, stream, *inputs, width, tile, warps=warps)

    tiles = {"a row": Steps([Tiles(ours.residual_rms_norm, *pieces, *inputs)])}
    return _race([normed, stream], tiles, _variants(triton, (8, 4, 16)), pytorch)


def rotary(tokens, heads):
    import torch

    (out, x), angles, positions = _normal(2, tokens, heads, 2, 64), _floats(8192, 64), _below(8192, tokens)
    turns = torch.cat([angles.cos(), angles.sin()], 1)
    inputs = x, turns, positions

    def pytorch():
        (cosine, sine), (real, imaginary) = turns[positions, None].bfloat16().chunk(2, -1), x.unbind(2)
        return torch.stack([real * cosine - imaginary * sine, real * sine + imaginary * cosine], 2)

    counts = heads, heads // 2
    tiles = _variants(lambda count: Tiles(ours.rotary, partition(out, (1, count, 2, 64)), *inputs), counts)
    triton = _variants(lambda n: Triton("rotary", (tokens, heads // n), out, *inputs, heads, n, 64), counts)
    return _race([out], tiles, triton, pytorch)


def gated_silu(tokens, width):
    from torch.nn.functional import silu

    out, (gates, values) = _normal(tokens, width), _normal(tokens, 2 * width).chunk(2, 1)

    def triton(tile):
        return Triton(
            "gated_silu", (tokens, ceil_div(width, tile)), out, gates, values, width, 2 * width, tile
        )

    tiles = _variants(lambda n: Tiles(ours.gated_silu, partition(out, (1, n)), gates, values), (1024, 2048))
    return _race([out], tiles, _variants(triton, (1024, 2048)), lambda: silu(gates) * values)


def look_up(count, vocabulary, width):
    out, vectors, tokens = _normal(count, width), _normal(vocabulary, width), _below(vocabulary, count)

    def triton(tile):
        return Triton("look_up", (count, ceil_div(width, tile)), out, vectors, tokens, width, tile)

    tiles = _variants(lambda n: Tiles(ours.look_up, partition(out, (1, n)), vectors, tokens), (4096, 1024))
    pytorch = partial(vectors.index_select, 0, tokens)
    return _race(
        [out], tiles, _variants(triton, (4096, 1024)), pytorch, tolerance=0, bytes_used=2 * out.nbytes
    )


def dropout(size):
    import torch

    (out, x), seed, rate, sizes = _normal(2, size), 99, 0.1, (2048, 1024, 4096)

    def expected():
        words, keys, low = [torch.arange(size // 4, device=x.device), 0, 0, 0], [seed, 0], 2**32 - 1
        for _ in range(10):
            left, right = 0xD2511F53 * words[0], 0xCD9E8D57 * words[2]
            words = [right >> 32 ^ words[1] ^ keys[0], right, left >> 32 ^ words[3] ^ keys[1], left]
            words, keys = [word & low for word in words], [keys[0] + 0x9E3779B9, keys[1] + 0xBB67AE85]
        words = torch.stack(words, 1).flatten()
        return x.float() * (words.minimum(low - words) >= rate * 2**31) / (1 - rate)

    tiles = _variants(lambda n: Tiles(ours.dropout, partition(out, n), x, seed, rate), sizes)
    triton = _variants(lambda n: Triton("dropout", (ceil_div(size, n),), out, x, size, seed, rate, n), sizes)
    pytorch = partial(torch.nn.functional.dropout, x, rate)
    return _race([out], tiles, triton, pytorch, expected, unverified=("PyTorch",))


def route_to_experts(count, choices, width):
    inboxes, tokens, places = (
        _normal(count * choices, width),
        _normal(count, width),
        _shuffled(count, choices),
    )
    senders, arrays = places.flatten().argsort() // choices, (inboxes, tokens, places)

    def tiles(tile):
        return Tiles(ours.route_to_experts, *arrays, tile, grid=(count, ceil_div(width, tile)))

    def triton(tile):
        return Triton("route_to_experts", (count, ceil_div(width, tile)), *arrays, width, choices, tile)

    variants = (_variants(side, (2048, 1024)) for side in (tiles, triton))
    return _race([inboxes], *variants, partial(tokens.index_select, 0, senders), tolerance=0)


def extend_cache(sequences, capacity, heads):
    import torch

    cache, fresh = _normal(sequences, 2, capacity, heads, DEPTH), _normal(sequences, 2, heads, DEPTH)
    lengths, each = _below(capacity, sequences, dtype="int64"), torch.arange(sequences)
    arrays, grid = (cache, fresh, lengths), (sequences, 2)

    def pytorch(cache=cache):
        cache[each, :, lengths] = fresh
        return cache

    tiles = {"an entry": Steps([Tiles(ours.extend_cache, *arrays, heads, DEPTH, grid=grid)])}
    triton = _variants(
        lambda n: Triton("extend_cache", grid, *arrays, capacity, heads * DEPTH, warps=n), (4,)
    )
    return _race(
        [cache], tiles, triton, pytorch, lambda: pytorch(torch.zeros_like(cache)), 0, reset=cache.zero_
    )


def laplacian(height, width):
    from torch.nn.functional import pad

    (out, field), shapes = _floats(2, height, width), ((16, 128), (4, 512))

    def pytorch():
        framed = pad(field, [1] * 4)
        rows, columns = framed[1:-1], framed[:, 1:-1]
        return (rows[:, 2:] + rows[:, :-2]).add_(columns[2:]).add_(columns[:-2]).sub_(field, alpha=4)

    def triton(rows, columns):
        grid = ceil_div(height, rows), ceil_div(width, columns)
        return Triton("laplacian", grid, out, field, height, width, rows, columns)

    tiles = _variants(lambda *shape: Tiles(ours.laplacian, partition(out, shape), field), shapes)
    return _race([out], tiles, _variants(triton, shapes), pytorch, tolerance=1e-5)


# The vocabulary


def cross_entropy(tokens, vocabulary):
    import torch

    losses, (gradients, logits), labels = (
        _floats(tokens),
        _normal(2, tokens, vocabulary),
        _below(vocabulary, tokens),
    )
    # Peaked as a model's are. Else the label's -1 would be all that the check sees of a gradient.
    logits *= 4
    long_labels, ones = labels.long(), torch.ones(tokens)

    def pytorch(logits=logits):
        logs = logits.log_softmax(1)
        chances = logs.exp()
        chances[torch.arange(tokens, device=logs.device), long_labels] -= ones.to(logs.dtype)
        return torch.nn.functional.nll_loss(logs, long_labels, reduction="none"), chances

    def tiles(step):
        pieces = partition(losses, 1), partition(gradients, (1, vocabulary))
        return Tiles(ours.cross_entropy, *pieces, logits, labels, step)

    def triton(step, warps):
        return Triton(
            "cross_entropy", (tokens,), losses, gradients, logits, labels, vocabulary, step, warps=warps
        )

    variants = _variants(tiles, (8192, 32768)), _variants(triton, ((8192, 8), (32768, 32)))
    return _race([losses, gradients], *variants, pytorch, lambda: pytorch(logits.float()))


def greedy_token(sequences, vocabulary):
    tokens, logits, steps = _below(1, sequences), _floats(sequences, vocabulary), (8192, 16384)
    tiles = _variants(lambda n: Tiles(ours.greedy_token, partition(tokens, 1), logits, n), steps)
    triton = _variants(
        lambda n: Triton("greedy_token", (sequences,), tokens, logits, vocabulary, n, warps=16), steps
    )
    return _race([tokens], tiles, triton, partial(logits.argmax, 1), tolerance=0)


def top_k(sequences, vocabulary, k):
    # No two logits are equal, so that there is one right answer.
    logits = (_shuffled(sequences, vocabulary) - sequences * vocabulary // 2).float()
    results = _floats(sequences, k), _below(1, sequences, k)

    def both(part):
        parts = ceil_div(vocabulary, part)
        found, count = (
            (_floats(sequences, parts * k), _below(1, sequences, parts * k)),
            next_power_of_two(parts * k),
        )
        tiles = [
            Tiles(ours.top_of_each_part, *(partition(each, (1, k)) for each in found), logits, part),
            Tiles(ours.top_of_all_parts, *(partition(each, (1, k)) for each in results), *found, count),
        ]
        triton = [
            Triton("top_of_each_part", (sequences, parts), *found, logits, None, vocabulary, k, part),
            Triton("top_of_each_part", (sequences, 1), *results, *found, parts * k, k, count),
        ]
        return tiles, triton

    variants = (_variants(lambda part, side=side: both(part)[side], (2048, 4096)) for side in (0, 1))
    return _race(list(results), *variants, lambda: tuple(logits.topk(k)), tolerance=0)


def running_sums(sequences, vocabulary):
    (out, chances), steps = _floats(2, sequences, vocabulary).abs(), (4096, 8192)
    tiles = _variants(lambda n: Tiles(ours.running_sums, partition(out, (1, vocabulary)), chances, n), steps)
    triton = _variants(
        lambda n: Triton("running_sums", (sequences,), out, chances, vocabulary, n, warps=8), steps
    )
    return _race([out], tiles, triton, partial(chances.cumsum, 1), tolerance=1e-4)


# Gradients


def _tiles_summing(out, x, rows, columns):
    return Tiles(ours.sum_down, partition(out, columns), x, rows)


def _triton_summing(out, x, rows, columns):
    return Triton("sum_down", (ceil_div(len(out), columns),), out, x, *x.shape, rows, columns, warps=8)


def bias_gradient(tokens, width):
    out, x, shapes = _floats(width), _normal(tokens, width), ((256, 32), (512, 16))
    variants = (_variants(partial(side, out, x), shapes) for side in (_tiles_summing, _triton_summing))
    return _race([out], *variants, partial(x.sum, 0, dtype=out.dtype), tolerance=1e-4)


def layer_norm_gradients(tokens, width):
    import torch

    (to_x, upstream, x), (to_gain, to_bias, gain) = _normal(3, tokens, width), _normal(3, width)
    variance, mean = torch.var_mean(x.float(), 1, correction=0)
    stats, tile = torch.stack([mean, variance.rsqrt()]), next_power_of_two(width)
    inputs = upstream, x, gain, stats

    def pytorch(upstream=upstream, x=x, gain=gain):
        backward = torch.ops.aten.native_layer_norm_backward
        return backward(upstream, x, [width], *stats[:, :, None], gain, gain, [True, True, True])

    def launches(first, summing, rows):
        partials = _floats(2, ceil_div(tokens, rows), width)
        return [
            first(rows, *partials),
            *map(partial(summing, rows=64, columns=16), (to_gain, to_bias), partials),
        ]

    def tiles(rows, *partials):
        pieces = partition(to_x, (rows, tile)), *(partition(each, (1, tile)) for each in partials)
        return Tiles(ours.layer_norm_gradients, *pieces, *inputs)

    def triton(rows, *partials):
        arguments = to_x, *partials, *inputs, tokens, width, rows, tile
        return Triton("layer_norm_gradients", (ceil_div(tokens, rows),), *arguments, warps=8)

    sides = (tiles, _tiles_summing), (triton, _triton_summing)
    variants = (_variants(partial(launches, *side), (32, 16)) for side in sides)
    outputs = [to_x, to_gain, to_bias]
    return _race(outputs, *variants, pytorch, lambda: pytorch(upstream.float(), x.float(), gain.float()))


def attention_gradients(heads, length):
    """PyTorch's are those of FlashAttention-2."""
    import torch

    q, k, v, upstream, *outputs = _normal(7, heads, length, DEPTH)
    (to_q, to_k, to_v), dots, aten = outputs, _floats(heads, length), torch.ops.aten
    batch = [each[None] for each in (q, k, v)]
    forward = (
        aten._scaled_dot_product_flash_attention
        if q.is_cuda
        else aten._scaled_dot_product_flash_attention_for_cpu
    )
    attended, normalisers, *saved = forward(*batch, 0.0, True)
    given, result = (q, k, v, upstream, normalisers[0].contiguous(), dots), attended[0].contiguous()

    def pytorch():
        arguments = upstream[None], *batch, attended, normalisers, *saved[:4], 0.0, True, *saved[4:6]
        return aten._scaled_dot_product_flash_attention_backward(*arguments)

    def expected():
        inputs = [each.float().requires_grad_() for each in batch]
        exact = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=True)
        return torch.autograd.grad(exact, inputs, upstream[None].float())

    def tiles(rows):
        piece = 1, rows, DEPTH
        return [
            Tiles(ours.row_dots, partition(dots, (1, 32)), result, upstream, DEPTH),
            Tiles(ours.key_and_value_gradients, partition(to_k, piece), partition(to_v, piece), *given, 64),
            Tiles(ours.query_gradients, partition(to_q, piece), *given, 64),
        ]

    def triton(rows):
        grid, sizes = (length // rows, heads), (length, rows, 64, DEPTH)
        return [
            Triton("row_dots", (heads * length // 32,), dots, result, upstream, 32, DEPTH),
            Triton("key_and_value_gradients", grid, to_k, to_v, *given, *sizes, warps=rows // 16),
            Triton("query_gradients", grid, to_q, *given, *sizes, warps=rows // 16),
        ]

    return _race(outputs, _variants(tiles, (128, 64)), _variants(triton, (128, 64)), pytorch, expected, 2e-2)


# Decoding


def _attention(q, k, v, length):
    from torch.nn.functional import scaled_dot_product_attention

    one_token = q.flatten(1, 2)[:, :, None]
    return scaled_dot_product_attention(one_token, k[:, :, :length], v[:, :, :length], enable_gqa=True)


def split_decode(sequences, heads, length):
    capacity = 256 * ceil_div(length, 256)
    (out, q), (k, v) = (
        _normal(2, sequences, heads, GROUP, DEPTH),
        _normal(2, sequences, heads, capacity, DEPTH),
    )
    inputs = q, k, v, _below(1, sequences) + length

    def scratch(shares):
        return _floats(sequences, heads, shares, GROUP, DEPTH), _floats(sequences, heads, shares, GROUP)

    def tiles(shares, step):
        results, logs = scratch(shares)
        pieces = partition(results, (1, 1, 1, GROUP, DEPTH)), partition(logs, (1, 1, 1, GROUP))
        merge = Tiles(ours.merge_shares, partition(out, (1, 1, GROUP, DEPTH)), results, logs, shares)
        return [Tiles(ours.decode_a_share, *pieces, *inputs, step), merge]

    def triton(shares, step):
        parts = scratch(shares)
        return [
            Triton(
                "decode_a_share", (sequences, heads, shares), *parts, *inputs, capacity, GROUP, DEPTH, step
            ),
            Triton("merge_shares", (sequences * heads, GROUP), out, *parts, shares, GROUP, DEPTH),
        ]

    variants = (_variants(side, ((4, 64), (8, 64), (4, 128))) for side in (tiles, triton))
    return _race([out], *variants, partial(_attention, q, k, v, length), tolerance=2e-2)


def paged_decode(sequences, heads, length, page=16):
    count = ceil_div(length, page)
    (out, q), (k, v) = (
        _normal(2, sequences, heads, GROUP, DEPTH),
        _normal(2, sequences * count, heads, page, DEPTH),
    )
    pages = _shuffled(sequences, count)
    inputs = q, k, v, pages, _below(1, sequences) + length

    def pytorch():
        return _attention(q, *(each[pages].movedim(2, 1).flatten(2, 3) for each in (k, v)), length)

    def tiles(step):
        return Tiles(ours.decode_from_pages, partition(out, (1, 1, GROUP, DEPTH)), *inputs, page, step)

    def triton(step):
        return Triton("decode_from_pages", (sequences, heads), out, *inputs, count, GROUP, DEPTH, page, step)

    return _race([out], _variants(tiles, (64, 32)), _variants(triton, (64, 32)), pytorch, tolerance=2e-2)


# Matmuls


def matrix_times_vector(width, depth):
    out, weights, x, shapes = _normal(width), _normal(width, depth), _normal(depth), ((8, 512), (4, 1024))

    def triton(rows, step):
        return Triton("matrix_times_vector", (width // rows,), out, weights, x, depth, rows, step)

    tiles = _variants(
        lambda n, step: Tiles(ours.matrix_times_vector, partition(out, n), weights, x, step), shapes
    )
    return _race([out], tiles, _variants(triton, shapes), lambda: x[None] @ weights.T)


def linear(rows, width, depth):
    out, x, weights, shapes = (
        _normal(rows, width),
        _normal(rows, depth),
        _normal(width, depth),
        ((64, 128), (128, 64)),
    )

    def triton(columns, step):
        return Triton("linear", (width // columns,), out, x, weights, width, depth, rows, columns, step)

    tiles = _variants(lambda n, step: Tiles(ours.linear, partition(out, (rows, n)), x, weights, step), shapes)
    return _race([out], tiles, _variants(triton, shapes), lambda: x @ weights.T)


def linear_of_nibbles(rows, width, depth):
    """PyTorch is given the weights in f16, which are four times the bytes."""
    import torch

    out, x, scales = (
        _normal(*shape, dtype="float16") for shape in ((rows, width), (rows, depth), (depth // 128, width))
    )
    nibbles = _below(256, width, depth // 2, dtype="uint8")
    halves = torch.stack([nibbles % 16, nibbles // 16]).unflatten(2, (-1, 64)).movedim(0, 2)
    weights, inputs = ((halves.half() - 8) * scales.T[:, :, None, None]).flatten(1), (x, nibbles, scales)

    def triton(columns):
        return Triton(
            "linear_of_nibbles", (width // columns,), out, *inputs, width, depth, depth // 2, rows, columns
        )

    tiles = _variants(lambda n: Tiles(ours.linear_of_nibbles, partition(out, (rows, n)), *inputs), (64, 32))
    return _race([out], tiles, _variants(triton, (64, 32)), lambda: x @ weights.T, bytes_used=nibbles.nbytes)


def batch_of_matmuls(count, height, width, depth):
    out, a, b = _normal(count, height, width), _normal(count, height, depth), _normal(count, depth, width)

    def triton(columns):
        grid = height // 128, width // columns, count
        return Triton("batch_of_matmuls", grid, out, a, b, height, width, depth, 128, columns, warps=8)

    tiles = _variants(lambda n: Tiles(ours.batch_of_matmuls, partition(out, (1, 128, n)), a, b), (128, 256))
    return _race([out], tiles, _variants(triton, (128, 256)), lambda: a @ b)


def split_k(height, width, depth):
    out, a, b = _floats(height, width), _normal(height, depth), _normal(depth, width)

    def tiles(rows, slices):
        return Tiles(ours.add_a_slice_of_k, out, a, b, rows, 128, grid=(height // rows, width // 128, slices))

    def triton(rows, slices):
        return Triton(
            "add_a_slice_of_k", (height // rows, width // 128, slices), out, a, b, width, depth, rows, 128
        )

    variants = (_variants(side, ((128, 14), (64, 7)), clear=out.zero_) for side in (tiles, triton))
    return _race([out], *variants, lambda: a @ b)


def convolution(count, side, channels):
    import torch

    (out, images), filters = _normal(2, count, side, side, channels), _normal(3, 3, channels, channels)
    their_filters, pixels = filters.permute(3, 0, 1, 2).contiguous().movedim(3, 1), count * side * side

    def pytorch():
        return torch.conv2d(images.movedim(3, 1), their_filters, padding=1).movedim(1, 3)

    def tiles(outputs):
        return Tiles(ours.convolve, partition(out, (1, 8, 16, outputs)), images, filters)

    def triton(outputs):
        grid, sizes = (ceil_div(pixels, 128), channels // outputs), (pixels, side, channels, channels)
        return Triton("convolve", grid, out, images, filters, *sizes, 128, outputs, warps=8)

    return _race([out], _variants(tiles, (128, 256)), _variants(triton, (128, 256)), pytorch)


# Each race's function, its sizes on a GPU, and sizes that the simulator runs quickly.
RACES = {
    "residual RMS norm, 3584": (rms_norm, (8192, 3584), (2, 100)),
    "residual RMS norm, 8192": (rms_norm, (4096, 8192), (2, 256)),
    "rotary embedding": (rotary, (6144, 32), (3, 4)),
    "gated SiLU": (gated_silu, (3072, 14336), (2, 1100)),
    "embedding look-up": (look_up, (12288, 128256, 3584), (5, 30, 200)),
    "dropout": (dropout, (40_000_000,), (3000,)),
    "routing to experts": (route_to_experts, (8192, 6, 2048), (4, 3, 100)),
    "extending the KV cache": (extend_cache, (128, 256, 8), (3, 5, 2)),
    "5-point stencil": (laplacian, (6000, 10000), (20, 140)),
    "cross entropy": (cross_entropy, (2048, 128256), (2, 9000)),
    "greedy token": (greedy_token, (96, 128256), (2, 9000)),
    "top 32, with indices": (top_k, (96, 128256, 32), (2, 5000, 32)),
    "running sums": (running_sums, (256, 128256), (2, 5000)),
    "bias gradient": (bias_gradient, (12288, 4096), (300, 40)),
    "layer norm gradients": (layer_norm_gradients, (8192, 3584), (40, 100)),
    "causal attention gradients": (attention_gradients, (48, 2048), (1, 256)),
    "decode, split by position": (split_decode, (8, 8, 6000), (2, 1, 200)),
    "decode from pages": (paged_decode, (48, 8, 3000), (2, 2, 70)),
    "matrix times vector": (matrix_times_vector, (14336, 4096), (16, 1024)),
    "linear, 16 rows": (linear, (16, 14336, 4096), (16, 128, 256)),
    "linear, 64 rows": (linear, (64, 14336, 4096), (64, 128, 256)),
    "linear, 4-bit weights": (linear_of_nibbles, (16, 14336, 4096), (16, 64, 256)),
    "batch of matmuls": (batch_of_matmuls, (48, 512, 1024, 512), (2, 128, 256, 128)),
    "split-K matmul": (split_k, (384, 384, 28672), (128, 128, 1024)),
    "3x3 convolution": (convolution, (48, 48, 256), (1, 10, 128)),
}


def _on_the_gpu(build, sizes):
    import torch

    with torch.device("cuda"):
        return build(*sizes)


def with_tritons_source(race):
    """The race in which we compile Triton's own kernels, in the same configurations."""
    theirs = race.contenders["Triton"]
    adopted = {
        name: replace(steps, launches=list(map(Adopted, steps.launches))) for name, steps in theirs.items()
    }
    return replace(race, contenders={OURS: adopted, "Triton": theirs})


_FULL_SIZE = {name: partial(_on_the_gpu, build, sizes) for name, (build, sizes, _) in RACES.items()}
SET = WideSet("kernels of a language model", _FULL_SIZE, mean_goal=1, worst_goal=0.95)
EDITS = WideSet("edits of those kernels", _FULL_SIZE, mean_goal=1, job=time_edits)
SAME_SOURCE = WideSet(
    "Triton's kernels, compiled by us",
    {name: lambda build=build: with_tritons_source(build()) for name, build in _FULL_SIZE.items()},
    mean_goal=1,
    worst_goal=0.85,
)
