"""The kernels of a language model's step, as someone would first write them: no schedules, and no options.

They are plain functions, so that the benchmark of edits can make a new kernel of each.
"""

import math

import playground as pg
from playground.lang import Const, Mut, Partition, Tensor, f32, i32

# Rows


def residual_rms_norm(normed: Partition, stream: Partition, branch: Tensor, residual: Tensor, gain: Tensor):
    total = load_tile_like(branch, normed).astype(f32) + load_tile_like(residual, normed)
    stream.store(total)
    mean_square = sum(total * total) / branch.shape[1]
    normed.store(total * rsqrt(mean_square + 1e-5) * load(gain, 0, normed.shape[1]))


def rotary(out: Partition, x: Tensor, turns: Tensor, positions: Tensor):
    """`turns[position]` holds the cosines, and then the sines. The last two axes of `x` are (2, half)."""
    _, heads, _, half = out.shape
    position, shape = positions[bid(0)], (1, heads, 1, half)
    cosine, sine = load(turns, (position, 0), (1, half)), load(turns, (position, 1), (1, half))
    real, imaginary = load(x, (bid(0), bid(1), 0, 0), shape), load(x, (bid(0), bid(1), 1, 0), shape)
    out.store(real * cosine - imaginary * sine, (0, 0, 0, 0))
    out.store(real * sine + imaginary * cosine, (0, 0, 1, 0))


def gated_silu(out: Partition, gates: Tensor, values: Tensor):
    gate = load_tile_like(gates, out).astype(f32)
    out.store(load_tile_like(values, out) * gate / (1 + exp(-gate)))


def look_up(out: Partition, vectors: Tensor, tokens: Tensor):
    out.store(load(vectors[tokens[bid(0)]], bid(1), out.shape[1]))


def dropout(out: Partition, x: Tensor, seed: i32, rate: f32):
    """One counter of the generator serves four neighbours."""
    quarter = out.shape[0] // 4
    draws = cat(rand4x(seed, (bid(0) * quarter + arange(quarter))[:, None]), axis=1).reshape(-1)
    out.store(where(draws < rate, 0, load_tile_like(x, out).astype(f32) * (1 / (1 - rate))))


def route_to_experts(inboxes: Mut, tokens: Tensor, places: Tensor, WIDTH: Const[int]):
    token = load(tokens[bid(0)], bid(1), WIDTH)
    for place in places[bid(0)]:
        with unsafe():  # The router gives out each place once.
            store(inboxes[place], bid(1), token)


def extend_cache(cache: Mut, fresh: Tensor, lengths: Tensor, HEADS: Const[int], DEPTH: Const[int]):
    """`cache` is (sequences, keys or values, positions, heads, depth), and `fresh` lacks the positions."""
    own = cache[bid(0), bid(1)]
    store(own, (lengths[bid(0)], 0, 0), load(fresh[bid(0)], (bid(1), 0, 0), (1, HEADS, DEPTH)))


def laplacian(out: Partition, field: Tensor):
    total = -4 * load_tile_like(field, out)
    for down, across in static_iter(((-1, 0), (0, -1), (0, 1), (1, 0))):
        total += load_at(field, (bid(0) * out.shape[0] + down, bid(1) * out.shape[1] + across), out.shape)
    out.store(total)


# The vocabulary


def cross_entropy(losses: Partition, gradients: Partition, logits: Tensor, labels: Tensor, STEP: Const[int]):
    steps, label = cdiv(logits.shape[1], STEP), labels[bid(0)]
    peak, mass = f32(-math.inf), f32(0)
    for step in range(steps):
        scores = load(logits[bid(0)], step, STEP).astype(f32)
        higher = maximum(peak, max(scores))
        peak, mass = higher, mass * exp(peak - higher) + sum(exp(scores - higher))
    normaliser = peak + log(mass)
    losses.store(normaliser - logits[bid(0), label])
    for step in range(steps):
        chances = exp(load(logits[bid(0)], step, STEP).astype(f32) - normaliser)
        gradients.store((chances - (arange(STEP) == label - step * STEP))[None, :], (0, step))


def greedy_token(tokens: Partition, logits: Tensor, STEP: Const[int]):
    peaks, steps = full(STEP, -math.inf, f32), zeros(STEP, i32)
    for step in range(cdiv(logits.shape[1], STEP)):
        scores = load(logits[bid(0)], step, STEP, padding_mode="neg_inf")
        steps, peaks = where(scores > peaks, step, steps), maximum(scores, peaks)
    tokens.store(min(where(peaks == max(peaks), steps * STEP + arange(STEP), logits.shape[1])))


def top_of_each_part(scores: Partition, tokens: Partition, logits: Tensor, PART: Const[int]):
    part = load(logits, (bid(0), bid(1)), (1, PART), padding_mode="neg_inf")
    top, at = topk(part, scores.shape[1], return_indices=True)
    scores.store(top)
    tokens.store(bid(1) * PART + at)


def top_of_all_parts(scores: Partition, tokens: Partition, found: Tensor, whose: Tensor, COUNT: Const[int]):
    top, at = topk(load(found, (bid(0), 0), (1, COUNT)), scores.shape[1], return_indices=True)
    scores.store(top)
    tokens.store(gather(whose, (bid(0), at)))


def running_sums(out: Partition, chances: Tensor, STEP: Const[int]):
    so_far = f32(0)
    for step in range(cdiv(chances.shape[1], STEP)):
        some = load(chances, (bid(0), step), (1, STEP))
        out.store(cumsum(some, axis=1) + so_far, (0, step))
        so_far += sum(some)


# Gradients


def sum_down(out: Partition, x: Tensor, ROWS: Const[int]):
    sums = zeros((ROWS, out.shape[0]))
    for band in range(num_tiles(x, 0, sums.shape)):
        sums += load(x, (band, bid(0)), sums.shape)
    out.store(sums.sum(0))


def layer_norm_gradients(
    to_x: Partition,
    to_gain: Partition,
    to_bias: Partition,
    upstream: Tensor,
    x: Tensor,
    gain: Tensor,
    stats: Tensor,
):
    """`stats` holds the rows' means, and then their reciprocal deviations. Two outputs are partial sums."""
    shape, first = to_gain.shape, bid(0) * to_x.shape[0]
    gains, gain_sums, bias_sums = load(gain, 0, shape[1]).astype(f32), zeros(shape), zeros(shape)
    for row in range(first, min(first + to_x.shape[0], x.shape[0])):
        unit = (load(x, (row, 0), shape) - stats[0, row]) * stats[1, row]
        given = load(upstream, (row, 0), shape).astype(f32)
        gain_sums += given * unit
        bias_sums += given
        to_unit = given * gains
        drift, stretch = sum(to_unit) / x.shape[1], sum(to_unit * unit) / x.shape[1]
        to_x.store(stats[1, row] * (to_unit - drift - stretch * unit), (row - first, 0))
    to_gain.store(gain_sums)
    to_bias.store(bias_sums)


@pg.tile
def rows_of(x, head, index, ROWS, DEPTH):
    return load(x, (head, index, 0), (1, ROWS, DEPTH)).reshape(ROWS, DEPTH)


def row_dots(dots: Partition, a: Tensor, b: Tensor, DEPTH: Const[int]):
    left, right = (
        rows_of(a, bid(0), bid(1), dots.shape[1], DEPTH),
        rows_of(b, bid(0), bid(1), dots.shape[1], DEPTH),
    )
    dots.store(sum(left.astype(f32) * right, axis=1))


def key_and_value_gradients(
    to_k: Partition,
    to_v: Partition,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    upstream: Tensor,
    normalisers: Tensor,
    dots: Tensor,
    STEP: Const[int],
):
    """Of causal attention. Its scores are held transposed, with a row for each key."""
    (_, KEYS, DEPTH), head = to_k.shape, bid(0)
    keys, values = rows_of(k, head, bid(1), KEYS, DEPTH), rows_of(v, head, bid(1), KEYS, DEPTH)
    key_sums, value_sums, blank = zeros((KEYS, DEPTH)), zeros((KEYS, DEPTH)), zeros((KEYS, STEP))
    for step in range(bid(1) * KEYS // STEP, cdiv(q.shape[1], STEP)):
        queries, given = rows_of(q, head, step, STEP, DEPTH), rows_of(upstream, head, step, STEP, DEPTH)
        scores = mma(keys, queries.T, blank) / math.sqrt(DEPTH)
        is_seen = (bid(1) * KEYS + arange(KEYS))[:, None] <= step * STEP + arange(STEP)
        shares = where(is_seen, exp(scores - load(normalisers, (head, step), (1, STEP))), 0)
        value_sums = mma(shares.astype(v.dtype), given, value_sums)
        to_scores = shares * (mma(values, given.T, blank) - load(dots, (head, step), (1, STEP)))
        key_sums = mma(to_scores.astype(q.dtype), queries, key_sums)
    to_k.store(key_sums / math.sqrt(DEPTH))
    to_v.store(value_sums)


def query_gradients(
    to_q: Partition,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    upstream: Tensor,
    normalisers: Tensor,
    dots: Tensor,
    STEP: Const[int],
):
    (_, QUERIES, DEPTH), head = to_q.shape, bid(0)
    queries, given = rows_of(q, head, bid(1), QUERIES, DEPTH), rows_of(upstream, head, bid(1), QUERIES, DEPTH)
    normaliser, dot = load(normalisers[head], bid(1), QUERIES), load(dots[head], bid(1), QUERIES)
    sums, blank = zeros((QUERIES, DEPTH)), zeros((QUERIES, STEP))
    for step in range(cdiv(min(k.shape[1], (bid(1) + 1) * QUERIES), STEP)):
        keys, values = rows_of(k, head, step, STEP, DEPTH), rows_of(v, head, step, STEP, DEPTH)
        scores = mma(queries, keys.T, blank) / math.sqrt(DEPTH)
        is_seen = step * STEP + arange(STEP) <= (bid(1) * QUERIES + arange(QUERIES))[:, None]
        shares = where(is_seen, exp(scores - normaliser[:, None]), 0)
        to_scores = shares * (mma(given, values.T, blank) - dot[:, None])
        sums = mma(to_scores.astype(k.dtype), keys, sums)
    to_q.store(sums / math.sqrt(DEPTH))


# Decoding. The queries that share a head of keys are padded to the 16 rows that tensor cores need.


@pg.tile
def attend(peak, mass, sums, queries, keys, values, is_seen):
    """One step of the online softmax."""
    scores = mma(queries, keys.T, zeros((16, keys.shape[0]))) / math.sqrt(keys.shape[1])
    scores = where(is_seen, scores, -math.inf)
    higher = maximum(peak, max(scores, axis=1, keepdims=True))
    shares, fade = exp(scores - higher), exp(peak - higher)
    sums = mma(shares.astype(values.dtype), values, sums * fade)
    return higher, mass * fade + sum(shares, axis=1, keepdims=True), sums


def decode_a_share(
    partial: Partition,
    normalisers: Partition,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    lengths: Tensor,
    STEP: Const[int],
):
    """`partial` is (sequences, heads, shares, group, depth), and `k` (sequences, heads, positions, depth)."""
    GROUP, DEPTH = partial.shape[3:]
    sequence, head, length = bid(0), bid(1), lengths[bid(0)]
    queries = load(q, (sequence, head, 0, 0), (1, 1, 16, DEPTH), padding_mode="zero").reshape(16, DEPTH)
    peak, mass, sums = full((16, 1), -1e30, f32), zeros((16, 1)), zeros((16, DEPTH))
    steps = cdiv(length, STEP)
    for step in range(steps * bid(2) // num_blocks(2), steps * (bid(2) + 1) // num_blocks(2)):
        keys = load(k, (sequence, head, step, 0), (1, 1, STEP, DEPTH)).reshape(STEP, DEPTH)
        values = load(v, (sequence, head, step, 0), (1, 1, STEP, DEPTH)).reshape(STEP, DEPTH)
        peak, mass, sums = attend(
            peak, mass, sums, queries, keys, values, step * STEP + arange(STEP) < length
        )
    partial.store((sums / maximum(mass, 1e-30))[:GROUP])
    normalisers.store((peak + log(mass))[:GROUP].reshape(GROUP))


def merge_shares(out: Partition, partial: Tensor, normalisers: Tensor, SHARES: Const[int]):
    GROUP, DEPTH = out.shape[2:]
    logs = load(normalisers[bid(0), bid(1)], (0, 0), (SHARES, GROUP))[:, :, None]
    weights = exp(logs - max(logs, axis=0))
    parts = load(partial[bid(0), bid(1)], (0, 0, 0), (SHARES, GROUP, DEPTH))
    out.store(sum(weights * parts, axis=0) / sum(weights, axis=0))


def decode_from_pages(
    out: Partition,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    pages: Tensor,
    lengths: Tensor,
    PAGE: Const[int],
    STEP: Const[int],
):
    """`k` is (pages, heads, positions in a page, depth)."""
    GROUP, DEPTH = out.shape[2:]
    sequence, head, length = bid(0), bid(1), lengths[bid(0)]
    queries = load(q, (sequence, head, 0, 0), (1, 1, 16, DEPTH), padding_mode="zero").reshape(16, DEPTH)
    peak, mass, sums = full((16, 1), -1e30, f32), zeros((16, 1)), zeros((16, DEPTH))
    for step in range(cdiv(length, STEP)):
        positions = step * STEP + arange(STEP)
        page = gather(pages, (sequence, positions // PAGE))
        elements = page[:, None], head, positions[:, None] % PAGE, arange(DEPTH)
        keys, values = gather(k, elements), gather(v, elements)
        peak, mass, sums = attend(peak, mass, sums, queries, keys, values, positions < length)
    out.store((sums / mass)[:GROUP])


# Matmuls. Weights have a row for each output, as in torch.nn.Linear.


def matrix_times_vector(out: Partition, weights: Tensor, x: Tensor, STEP: Const[int]):
    products = zeros((out.shape[0], STEP))
    for step in range(cdiv(x.shape[0], STEP)):
        products += load(weights, (bid(0), step), products.shape).astype(f32) * load(x, step, STEP)
    out.store(products.sum(1))


def linear(out: Partition, x: Tensor, weights: Tensor, STEP: Const[int]):
    ROWS, COLUMNS = out.shape
    sums = zeros(out.shape)
    for step in range(cdiv(x.shape[1], STEP)):
        some = load(weights, (bid(1), step), (COLUMNS, STEP))
        sums = mma(load(x, (bid(0), step), (ROWS, STEP)), some.T, sums)
    out.store(sums)


def linear_of_nibbles(out: Partition, x: Tensor, nibbles: Tensor, scales: Tensor):
    """64 bytes hold the 128 weights of one scale, each plus 8. The low halves hold the first 64."""
    ROWS, COLUMNS = out.shape
    sums = zeros(out.shape)
    for group in range(scales.shape[0]):
        both, scale = load(nibbles, (bid(1), group), (COLUMNS, 64)), load(scales[group], bid(1), COLUMNS)
        for half in static_iter(range(2)):
            weights = ((both >> 4 * half & 15).astype(x.dtype) - 8) * scale[:, None]
            sums = mma(load(x, (bid(0), 2 * group + half), (ROWS, 64)), weights.T, sums)
    out.store(sums)


def batch_of_matmuls(out: Partition, a: Tensor, b: Tensor):
    _, ROWS, COLUMNS = out.shape
    sums = zeros((ROWS, COLUMNS))
    for step in range(cdiv(a.shape[2], 64)):
        right = load(b, (bid(0), step, bid(2)), (1, 64, COLUMNS)).reshape(64, COLUMNS)
        sums = mma(load(a, (bid(0), bid(1), step), (1, ROWS, 64)).reshape(ROWS, 64), right, sums)
    out.store(sums)


def add_a_slice_of_k(out: Mut[f32], a: Tensor, b: Tensor, ROWS: Const[int], COLUMNS: Const[int]):
    steps, sums = cdiv(a.shape[1], 64), zeros((ROWS, COLUMNS))
    for step in range(steps * bid(2) // num_blocks(2), steps * (bid(2) + 1) // num_blocks(2)):
        sums = mma(load(a, (bid(0), step), (ROWS, 64)), load(b, (step, bid(1)), (64, COLUMNS)), sums)
    atomic_add(out, ((bid(0) * ROWS + arange(ROWS))[:, None], bid(1) * COLUMNS + arange(COLUMNS)), sums)


def convolve(out: Partition, images: Tensor, filters: Tensor):
    """`images` and `out` are (images, rows, columns, channels), and `filters` is (3, 3, inputs, outputs)."""
    _, ROWS, COLUMNS, OUTPUTS = out.shape
    sums, groups = zeros((ROWS * COLUMNS, OUTPUTS)), cdiv(images.shape[3], 64)
    for step in range(9 * groups):
        down, across, group = step // groups // 3, step // groups % 3, step % groups
        corner = bid(0), bid(1) * ROWS + down - 1, bid(2) * COLUMNS + across - 1, 64 * group
        pixels = load_at(images, corner, (1, ROWS, COLUMNS, 64)).reshape(-1, 64)
        weights = load(filters, (down, across, group, bid(3)), (1, 1, 64, OUTPUTS)).reshape(64, OUTPUTS)
        sums = mma(pixels, weights, sums)
    out.store(sums.reshape(out.shape))
