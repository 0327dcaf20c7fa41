"""The kernels of `llm_tiles`, as plainly in Triton. The arrays are contiguous, unless a stride is passed."""

import triton
import triton.language as tl


@triton.jit
def _span(index, LENGTH: tl.constexpr):
    return index * LENGTH + tl.arange(0, LENGTH)


@triton.jit
def _own(axis: tl.constexpr, LENGTH: tl.constexpr):
    return _span(tl.program_id(axis), LENGTH)


@triton.jit
def _wide(pointers, inside, other=0.0):
    return tl.load(pointers, mask=inside, other=other).to(tl.float32)


# Rows


@triton.jit
def residual_rms_norm(normed, stream, branch, residual, gain, width, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    offsets, inside = width * tl.program_id(0) + columns, columns < width
    total = _wide(branch + offsets, inside) + _wide(residual + offsets, inside)
    tl.store(stream + offsets, total, mask=inside)
    mean_square = tl.sum(total * total) / width
    tl.store(
        normed + offsets, total * tl.rsqrt(mean_square + 1e-5) * _wide(gain + columns, inside), mask=inside
    )


@triton.jit
def rotary(out, x, turns, positions, heads, HEADS: tl.constexpr, HALF: tl.constexpr):
    pairs = tl.arange(0, HALF)[None, :]
    turn = turns + 2 * HALF * tl.load(positions + tl.program_id(0)) + pairs
    cosine, sine = tl.load(turn), tl.load(turn + HALF)
    offsets = 2 * HALF * (heads * tl.program_id(0) + _own(1, HEADS))[:, None] + pairs
    real, imaginary = tl.load(x + offsets), tl.load(x + offsets + HALF)
    tl.store(out + offsets, real * cosine - imaginary * sine)
    tl.store(out + offsets + HALF, real * sine + imaginary * cosine)


@triton.jit
def gated_silu(out, gates, values, width, stride, WIDTH: tl.constexpr):
    columns = _own(1, WIDTH)
    offsets, inside = stride * tl.program_id(0) + columns, columns < width
    gate = _wide(gates + offsets, inside)
    gated = _wide(values + offsets, inside) * gate * tl.sigmoid(gate)
    tl.store(out + width * tl.program_id(0) + columns, gated, mask=inside)


@triton.jit
def look_up(out, vectors, tokens, width, WIDTH: tl.constexpr):
    columns, token = _own(1, WIDTH), tl.load(tokens + tl.program_id(0))
    vector = tl.load(vectors + width * token + columns, mask=columns < width)
    tl.store(out + width * tl.program_id(0) + columns, vector, mask=columns < width)


@triton.jit
def dropout(out, x, size, seed, rate, TILE: tl.constexpr):
    first, second, third, fourth = tl.rand4x(seed, _own(0, TILE // 4))
    draws = tl.interleave(tl.interleave(first, third), tl.interleave(second, fourth))
    offsets = _own(0, TILE)
    scaled = _wide(x + offsets, offsets < size) * (1 / (1 - rate))
    tl.store(out + offsets, tl.where(draws < rate, 0.0, scaled), mask=offsets < size)


@triton.jit
def route_to_experts(inboxes, tokens, places, width, CHOICES: tl.constexpr, WIDTH: tl.constexpr):
    columns = _own(1, WIDTH)
    token = tl.load(tokens + width * tl.program_id(0) + columns, mask=columns < width)
    for choice in range(CHOICES):
        place = tl.load(places + CHOICES * tl.program_id(0) + choice)
        tl.store(inboxes + width * place + columns, token, mask=columns < width)


@triton.jit
def extend_cache(cache, fresh, lengths, capacity, ENTRY: tl.constexpr):
    own = 2 * tl.program_id(0) + tl.program_id(1)
    entry = capacity * own + tl.load(lengths + tl.program_id(0))
    tl.store(cache + _span(entry, ENTRY), tl.load(fresh + _span(own, ENTRY)))


@triton.jit
def _at(field, rows, columns, height, width):
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    return tl.load(field + width * rows + columns, mask=inside, other=0.0)


@triton.jit
def laplacian(out, field, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = _own(0, ROWS)[:, None], _own(1, COLUMNS)[None, :]
    total = -4 * _at(field, rows, columns, height, width)
    for shift in tl.static_range(-1, 2, 2):
        total += _at(field, rows + shift, columns, height, width) + _at(
            field, rows, columns + shift, height, width
        )
    tl.store(out + width * rows + columns, total, mask=(rows < height) & (columns < width))


# The vocabulary


@triton.jit
def cross_entropy(losses, gradients, logits, labels, width, STEP: tl.constexpr):
    start, label = width * tl.program_id(0), tl.load(labels + tl.program_id(0))
    peak, mass = tl.full((), -float("inf"), tl.float32), tl.zeros((), tl.float32)
    for step in range(tl.cdiv(width, STEP)):
        columns = _span(step, STEP)
        scores = _wide(logits + start + columns, columns < width, -float("inf"))
        higher = tl.maximum(peak, tl.max(scores))
        peak, mass = higher, mass * tl.exp(peak - higher) + tl.sum(tl.exp(scores - higher))
    normaliser = peak + tl.log(mass)
    tl.store(losses + tl.program_id(0), normaliser - tl.load(logits + start + label))
    for step in range(tl.cdiv(width, STEP)):
        columns = _span(step, STEP)
        chances = tl.exp(_wide(logits + start + columns, columns < width) - normaliser)
        tl.store(gradients + start + columns, chances - (columns == label), mask=columns < width)


@triton.jit
def greedy_token(tokens, logits, width, STEP: tl.constexpr):
    peaks, steps = tl.full((STEP,), -float("inf"), tl.float32), tl.zeros((STEP,), tl.int32)
    for step in range(tl.cdiv(width, STEP)):
        columns = _span(step, STEP)
        scores = _wide(logits + width * tl.program_id(0) + columns, columns < width, -float("inf"))
        steps, peaks = tl.where(scores > peaks, step, steps), tl.maximum(scores, peaks)
    tl.store(tokens + tl.program_id(0), tl.min(tl.where(peaks == tl.max(peaks), _span(steps, STEP), width)))


@triton.jit
def top_of_each_part(scores, tokens, logits, whose, width, K: tl.constexpr, PART: tl.constexpr):
    """`tl.topk` gives no positions, so each goes below its score's bits. `whose` renames them, if given."""
    columns, start = _own(1, PART), width * tl.program_id(0)
    bits = _wide(logits + start + columns, columns < width, -float("inf")).to(tl.int32, bitcast=True)
    top = tl.topk((bits ^ (bits >> 31 & 0x7FFFFFFF)).to(tl.int64) << 32 | columns, K)
    bits, at = (top >> 32).to(tl.int32), top.to(tl.int32)
    offsets = _span(tl.program_id(0) * tl.num_programs(1) + tl.program_id(1), K)
    tl.store(scores + offsets, (bits ^ (bits >> 31 & 0x7FFFFFFF)).to(tl.float32, bitcast=True))
    tl.store(tokens + offsets, at if whose is None else tl.load(whose + start + at))


@triton.jit
def running_sums(out, chances, width, STEP: tl.constexpr):
    so_far, start = tl.zeros((), tl.float32), width * tl.program_id(0)
    for step in range(tl.cdiv(width, STEP)):
        columns = _span(step, STEP)
        some = _wide(chances + start + columns, columns < width)
        tl.store(out + start + columns, tl.cumsum(some, 0) + so_far, mask=columns < width)
        so_far += tl.sum(some)


# Gradients


@triton.jit
def sum_down(out, x, height, width, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    columns, sums = _own(0, COLUMNS), tl.zeros((ROWS, COLUMNS), tl.float32)
    for band in range(tl.cdiv(height, ROWS)):
        rows = _span(band, ROWS)[:, None]
        sums += _wide(x + width * rows + columns, (rows < height) & (columns < width))
    tl.store(out + columns, tl.sum(sums, 0), mask=columns < width)


@triton.jit
def layer_norm_gradients(
    to_x, to_gain, to_bias, upstream, x, gain, stats, height, width, ROWS: tl.constexpr, WIDTH: tl.constexpr
):
    columns, first = tl.arange(0, WIDTH), ROWS * tl.program_id(0)
    inside = columns < width
    gains = _wide(gain + columns, inside)
    gain_sums, bias_sums = tl.zeros((WIDTH,), tl.float32), tl.zeros((WIDTH,), tl.float32)
    for row in range(first, tl.minimum(first + ROWS, height)):
        offsets, spread = width * row + columns, tl.load(stats + height + row)
        unit, given = (
            (_wide(x + offsets, inside) - tl.load(stats + row)) * spread,
            _wide(upstream + offsets, inside),
        )
        gain_sums += given * unit
        bias_sums += given
        to_unit = given * gains
        drift, stretch = tl.sum(to_unit) / width, tl.sum(to_unit * unit) / width
        tl.store(to_x + offsets, spread * (to_unit - drift - stretch * unit), mask=inside)
    tl.store(to_gain + width * tl.program_id(0) + columns, gain_sums, mask=inside)
    tl.store(to_bias + width * tl.program_id(0) + columns, bias_sums, mask=inside)


@triton.jit
def _rows(rows, DEPTH: tl.constexpr):
    return DEPTH * rows[:, None] + tl.arange(0, DEPTH)[None, :]


@triton.jit
def row_dots(dots, a, b, ROWS: tl.constexpr, DEPTH: tl.constexpr):
    offsets = _rows(_own(0, ROWS), DEPTH)
    tl.store(dots + _own(0, ROWS), tl.sum(tl.load(a + offsets).to(tl.float32) * tl.load(b + offsets), 1))


@triton.jit
def key_and_value_gradients(
    to_k,
    to_v,
    q,
    k,
    v,
    upstream,
    normalisers,
    dots,
    length,
    KEYS: tl.constexpr,
    STEP: tl.constexpr,
    DEPTH: tl.constexpr,
):
    """The steps divide the length."""
    start, own = length * tl.program_id(1), _own(0, KEYS)
    keys, values = tl.load(k + _rows(start + own, DEPTH)), tl.load(v + _rows(start + own, DEPTH))
    key_sums, value_sums = tl.zeros((KEYS, DEPTH), tl.float32), tl.zeros((KEYS, DEPTH), tl.float32)
    for step in range(tl.program_id(0) * KEYS // STEP, length // STEP):
        rows = start + _span(step, STEP)
        queries, given = tl.load(q + _rows(rows, DEPTH)), tl.load(upstream + _rows(rows, DEPTH))
        scores = tl.dot(keys, queries.T) * DEPTH**-0.5
        is_seen = own[:, None] <= _span(step, STEP)[None, :]
        shares = tl.where(is_seen, tl.exp(scores - tl.load(normalisers + rows)[None, :]), 0.0)
        value_sums = tl.dot(shares.to(given.dtype), given, value_sums)
        to_scores = shares * (tl.dot(values, given.T) - tl.load(dots + rows)[None, :])
        key_sums = tl.dot(to_scores.to(queries.dtype), queries, key_sums)
    tl.store(to_k + _rows(start + own, DEPTH), key_sums * DEPTH**-0.5)
    tl.store(to_v + _rows(start + own, DEPTH), value_sums)


@triton.jit
def query_gradients(
    to_q,
    q,
    k,
    v,
    upstream,
    normalisers,
    dots,
    length,
    QUERIES: tl.constexpr,
    STEP: tl.constexpr,
    DEPTH: tl.constexpr,
):
    start, own = length * tl.program_id(1), _own(0, QUERIES)
    queries, given = tl.load(q + _rows(start + own, DEPTH)), tl.load(upstream + _rows(start + own, DEPTH))
    normaliser, dot = tl.load(normalisers + start + own), tl.load(dots + start + own)
    sums = tl.zeros((QUERIES, DEPTH), tl.float32)
    for step in range(tl.cdiv((tl.program_id(0) + 1) * QUERIES, STEP)):
        offsets = _rows(start + _span(step, STEP), DEPTH)
        keys, values = tl.load(k + offsets), tl.load(v + offsets)
        scores = tl.dot(queries, keys.T) * DEPTH**-0.5
        shares = tl.where(
            _span(step, STEP)[None, :] <= own[:, None], tl.exp(scores - normaliser[:, None]), 0.0
        )
        to_scores = shares * (tl.dot(given, values.T) - dot[:, None])
        sums = tl.dot(to_scores.to(keys.dtype), keys, sums)
    tl.store(to_q + _rows(start + own, DEPTH), sums * DEPTH**-0.5)


# Decoding


@triton.jit
def _begin(q, head, GROUP: tl.constexpr, DEPTH: tl.constexpr):
    members = tl.arange(0, 16)
    queries = tl.load(q + _rows(GROUP * head + members, DEPTH), mask=members[:, None] < GROUP, other=0.0)
    return (
        tl.full((16,), -1e30, tl.float32),
        tl.zeros((16,), tl.float32),
        tl.zeros((16, DEPTH), tl.float32),
        queries,
    )


@triton.jit
def _attend(peak, mass, sums, queries, k, v, rows, is_seen, DEPTH: tl.constexpr):
    keys = tl.load(k + _rows(rows, DEPTH), mask=is_seen[:, None], other=0.0)
    values = tl.load(v + _rows(rows, DEPTH), mask=is_seen[:, None], other=0.0)
    scores = tl.where(is_seen[None, :], tl.dot(queries, keys.T) * DEPTH**-0.5, -float("inf"))
    higher = tl.maximum(peak, tl.max(scores, 1))
    shares, fade = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
    return (
        higher,
        mass * fade + tl.sum(shares, 1),
        tl.dot(shares.to(values.dtype), values, sums * fade[:, None]),
    )


@triton.jit
def decode_a_share(
    partial,
    normalisers,
    q,
    k,
    v,
    lengths,
    capacity,
    GROUP: tl.constexpr,
    DEPTH: tl.constexpr,
    STEP: tl.constexpr,
):
    head, length = (
        tl.program_id(0) * tl.num_programs(1) + tl.program_id(1),
        tl.load(lengths + tl.program_id(0)),
    )
    peak, mass, sums, queries = _begin(q, head, GROUP, DEPTH)
    steps, share, shares = tl.cdiv(length, STEP), tl.program_id(2), tl.num_programs(2)
    for step in range(steps * share // shares, steps * (share + 1) // shares):
        positions = _span(step, STEP)
        rows = capacity * head + positions
        peak, mass, sums = _attend(peak, mass, sums, queries, k, v, rows, positions < length, DEPTH)
    own, is_real = GROUP * (shares * head + share) + tl.arange(0, 16), tl.arange(0, 16) < GROUP
    tl.store(partial + _rows(own, DEPTH), sums / tl.maximum(mass, 1e-30)[:, None], mask=is_real[:, None])
    tl.store(normalisers + own, peak + tl.log(mass), mask=is_real)


@triton.jit
def merge_shares(out, partial, normalisers, SHARES: tl.constexpr, GROUP: tl.constexpr, DEPTH: tl.constexpr):
    rows = GROUP * _own(0, SHARES) + tl.program_id(1)
    logs = tl.load(normalisers + rows)[:, None]
    weights = tl.exp(logs - tl.max(logs))
    merged = tl.sum(weights * tl.load(partial + _rows(rows, DEPTH)), 0) / tl.sum(weights)
    tl.store(out + _span(GROUP * tl.program_id(0) + tl.program_id(1), DEPTH), merged)


@triton.jit
def decode_from_pages(
    out,
    q,
    k,
    v,
    pages,
    lengths,
    count,
    GROUP: tl.constexpr,
    DEPTH: tl.constexpr,
    PAGE: tl.constexpr,
    STEP: tl.constexpr,
):
    sequence, head, heads = tl.program_id(0), tl.program_id(1), tl.num_programs(1)
    length = tl.load(lengths + sequence)
    peak, mass, sums, queries = _begin(q, heads * sequence + head, GROUP, DEPTH)
    for step in range(tl.cdiv(length, STEP)):
        positions = _span(step, STEP)
        page = tl.load(pages + count * sequence + positions // PAGE, mask=positions < length, other=0)
        rows = PAGE * (heads * page + head) + positions % PAGE
        peak, mass, sums = _attend(peak, mass, sums, queries, k, v, rows, positions < length, DEPTH)
    members = tl.arange(0, 16)
    own = _rows(GROUP * (heads * sequence + head) + members, DEPTH)
    tl.store(out + own, sums / mass[:, None], mask=members[:, None] < GROUP)


# Matmuls. The tiles divide the arrays, except in the convolution.


@triton.jit
def matrix_times_vector(out, weights, x, depth, ROWS: tl.constexpr, STEP: tl.constexpr):
    rows, products = _own(0, ROWS), tl.zeros((ROWS, STEP), tl.float32)
    for step in range(depth // STEP):
        along = _span(step, STEP)[None, :]
        products += tl.load(weights + depth * rows[:, None] + along).to(tl.float32) * tl.load(x + along)
    tl.store(out + rows, tl.sum(products, 1))


@triton.jit
def linear(out, x, weights, width, depth, ROWS: tl.constexpr, COLUMNS: tl.constexpr, STEP: tl.constexpr):
    rows, columns, sums = tl.arange(0, ROWS), _own(0, COLUMNS), tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(depth // STEP):
        along = _span(step, STEP)[None, :]
        some = tl.load(weights + depth * columns[:, None] + along)
        sums = tl.dot(tl.load(x + depth * rows[:, None] + along), some.T, sums)
    tl.store(out + width * rows[:, None] + columns[None, :], sums)


@triton.jit
def linear_of_nibbles(
    out, x, nibbles, scales, width, depth, bytes_in_row, ROWS: tl.constexpr, COLUMNS: tl.constexpr
):
    rows, columns, sums = tl.arange(0, ROWS), _own(0, COLUMNS), tl.zeros((ROWS, COLUMNS), tl.float32)
    for group in range(depth // 128):
        both = tl.load(nibbles + bytes_in_row * columns[None, :] + _span(group, 64)[:, None])
        scale = tl.load(scales + width * group + columns)[None, :]
        for half in tl.static_range(2):
            weights = ((both >> 4 * half & 15).to(scale.dtype) - 8) * scale
            sums = tl.dot(
                tl.load(x + depth * rows[:, None] + _span(2 * group + half, 64)[None, :]), weights, sums
            )
    tl.store(out + width * rows[:, None] + columns[None, :], sums)


@triton.jit
def _product(a, b, first, last, width, depth, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = _own(0, ROWS)[:, None], _own(1, COLUMNS)[None, :]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(first, last):
        along = _span(step, 64)
        sums = tl.dot(
            tl.load(a + depth * rows + along[None, :]), tl.load(b + width * along[:, None] + columns), sums
        )
    return sums, width * rows + columns


@triton.jit
def batch_of_matmuls(out, a, b, height, width, depth, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    own = tl.program_id(2)
    a, b = a + own * height * depth, b + own * depth * width
    sums, offsets = _product(a, b, 0, depth // 64, width, depth, ROWS, COLUMNS)
    tl.store(out + own * height * width + offsets, sums)


@triton.jit
def add_a_slice_of_k(out, a, b, width, depth, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    steps, own, slices = depth // 64, tl.program_id(2), tl.num_programs(2)
    sums, offsets = _product(
        a, b, steps * own // slices, steps * (own + 1) // slices, width, depth, ROWS, COLUMNS
    )
    tl.atomic_add(out + offsets, sums, sem="relaxed")


@triton.jit
def convolve(out, images, filters, count, side, inputs, outputs, PIXELS: tl.constexpr, OUTPUTS: tl.constexpr):
    pixels, own = _own(0, PIXELS)[:, None], _own(1, OUTPUTS)[None, :]
    sums, groups = tl.zeros((PIXELS, OUTPUTS), tl.float32), inputs // 64
    for step in range(9 * groups):
        down, across = step // groups // 3 - 1, step // groups % 3 - 1
        row, column = pixels // side % side + down, pixels % side + across
        inside = (pixels < count) & (row >= 0) & (row < side) & (column >= 0) & (column < side)
        offsets = inputs * (pixels + side * down + across) + _span(step % groups, 64)[None, :]
        weights = tl.load(filters + outputs * _span(step, 64)[:, None] + own)
        sums = tl.dot(tl.load(images + offsets, mask=inside, other=0.0), weights, sums)
    tl.store(out + outputs * pixels + own, sums, mask=pixels < count)
