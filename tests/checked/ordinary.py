"""Ordinary kernels whose indices depend on data. Each gives its launch, and a test of its result."""

from collections import deque

import numpy as np

from support import simt, tile

N = 256
ORDINARY = {}


def ordinary(is_proved=False):
    def register(make):
        ORDINARY[make.__name__] = make, is_proved
        return make

    return register


def numbers(high, size=N, dtype="i4"):
    return np.random.default_rng(high).integers(0, high, size).astype(dtype)


def permutation(size=N):
    return np.random.default_rng(1).permutation(size).astype("i4")


def zeros(shape=N):
    return np.zeros(shape, "i4")


def starts_of(counts):
    return np.concatenate([[0], np.cumsum(counts)]).astype("i4")


def same(a, b):
    return np.array_equal(a, b)


@ordinary()
def inverse_permutation():
    out, order = zeros(), permutation()
    kernel = simt("def k(out, order):\n out[order[grid(1)]] = grid(1)")
    return kernel[4, 64], (out, order), lambda: same(out, np.argsort(order))


@ordinary()
def counting_sort():
    source = """
    def k(out, taken, starts, x):
        key = x[grid(1)]
        out[starts[key] + atomic.add(taken, key, 1)] = key
    """
    out, x = zeros(), numbers(16)
    return simt(source)[4, 64], (out, zeros(16), starts_of(np.bincount(x)), x), lambda: same(out, np.sort(x))


@ordinary(is_proved=True)
def buckets():
    source = """
    def k(out, counts, x):
        key = x[grid(1)] % 8
        out[key, atomic.add(counts, key, 1)] = x[grid(1)]
    """
    out, x = zeros((8, N)), numbers(100)
    return simt(source)[4, 64], (out, zeros(8), x), lambda: same(out.sum(1), np.bincount(x % 8, x))


@ordinary(is_proved=True)
def flat_buckets():
    source = """
    def k(out, counts, x, room):
        key = x[grid(1)]
        at = atomic.add(counts, key, 1)
        if 0 <= at < room and 0 <= key < counts.size:
            out[key * room + at] = key
    """
    out, x = zeros(8 * 100), numbers(8)
    return simt(source)[4, 64], (out, zeros(8), x, 100), lambda: out.sum() == x.sum()


@ordinary()
def compaction_by_scan():
    source = """
    def k(out, x, places):
        i = grid(1)
        if x[i] > 4:
            out[places[i]] = x[i]
    """
    out, x = zeros(), numbers(10)
    return simt(source)[4, 64], (out, x, starts_of(x > 4)), lambda: same(out[out > 0], x[x > 4])


@ordinary()
def compaction_by_ballot():
    source = """
    def k(out, count, x):
        keep = x[grid(1)] > 4
        votes = ballot_sync(0xFFFFFFFF, keep)
        first = 0
        if laneid == 0:
            first = atomic.add(count, 0, popc(votes))
        first = shfl_sync(0xFFFFFFFF, first, 0)
        if keep:
            out[first + popc(votes & ((1 << laneid) - 1))] = x[grid(1)]
    """
    out, x = zeros(), numbers(10)
    return simt(source)[4, 64], (out, zeros(1), x), lambda: same(np.sort(out[out > 0]), np.sort(x[x > 4]))


@ordinary()
def radix_sort_in_shared_memory():
    source = """
    def k(x):
        s, t = shared.array(256, i32), threadIdx.x
        key = x[t]
        for bit in range(6):
            is_zero = 1 - (key >> bit & 1)
            before, total = block_scan(is_zero) - is_zero, block_reduce(is_zero)
            s[before if is_zero else total + t - before] = key
            syncthreads()
            key = s[t]
        x[t] = key
    """
    x = numbers(64)
    return simt(source)[1, N], (x,), lambda: same(x, np.sort(numbers(64)))


@ordinary()
def merge_by_rank():
    source = """
    def rank(a, key):
        low, high = 0, a.size
        while low < high:
            middle = (low + high) // 2
            if a[middle] < key:
                low = middle + 1
            else:
                high = middle
        return low

    def k(out, a, b):
        i = grid(1)
        out[i + rank(b, a[i])] = a[i]
        out[i + rank(a, b[i] + 1)] = b[i]
    """
    out, a, b = zeros(2 * N), np.sort(numbers(90)), np.sort(numbers(91))
    return simt(source)[4, 64], (out, a, b), lambda: same(out, np.sort([*a, *b]))


@ordinary()
def breadth_first_search():
    source = """
    def k(levels, queue, sizes, edges):
        first = 0
        for level in range(12):
            count = sizes[level]
            for at in range(first + grid(1), first + count, gridsize(1)):
                for edge in range(3):
                    node = edges[queue[at], edge]
                    if atomic.cas(levels, node, -1, level + 1) == -1:
                        queue[first + count + atomic.add(sizes, level + 1, 1)] = node
            first += count
            grid_sync()
    """
    edges, levels, sizes = numbers(N, (N, 3)), zeros() - 1, zeros(13)
    levels[0], sizes[0] = 0, 1
    expected, queue = levels.copy(), deque([0])
    while queue:
        for node in edges[reached := queue.popleft()]:
            if expected[node] < 0:
                expected[node] = expected[reached] + 1
                queue.append(node)
    return simt(source)[2, 32], (levels, zeros(), sizes, edges), lambda: same(levels, expected)


@ordinary()
def run_length_decoding():
    source = """
    def k(out, starts):
        for j in range(starts[grid(1)], starts[grid(1) + 1]):
            out[j] = grid(1)
    """
    lengths = numbers(5)
    out = zeros(lengths.sum())
    return simt(source)[4, 64], (out, starts_of(lengths)), lambda: same(out, np.repeat(np.arange(N), lengths))


@ordinary()
def insertion_sort_of_segments():
    source = """
    def k(x, starts):
        start = starts[grid(1)]
        for i in range(start + 1, starts[grid(1) + 1]):
            key, j = x[i], i
            while j > start and x[j - 1] > key:
                x[j] = x[j - 1]
                j -= 1
            x[j] = key
    """
    x = numbers(99)
    expected = np.sort(x.reshape(-1, 8)).ravel()
    return simt(source)[2, 16], (x, starts_of([8] * 32)), lambda: same(x, expected)


@ordinary()
def swaps_in_place():
    source = """
    def k(x, pairs):
        a, b = pairs[grid(1), 0], pairs[grid(1), 1]
        x[a], x[b] = x[b], x[a]
    """
    x, pairs = np.arange(N), permutation().reshape(-1, 2)
    return simt(source)[4, 32], (x, pairs), lambda: same(x[pairs], pairs[:, ::-1])


@ordinary()
def hash_table():
    source = """
    def k(keys, values, x):
        at = x[grid(1)] * 7 % keys.size
        while atomic.cas(keys, at, -1, x[grid(1)]) != -1:
            at = (at + 1) % keys.size
        values[at] = 2 * x[grid(1)]
    """
    keys, values = zeros(300) - 1, zeros(300) - 2
    return simt(source)[4, 64], (keys, values, 3 * permutation()), lambda: same(values, 2 * keys)


@ordinary(is_proved=True)
def marking():
    seen, x = zeros(), numbers(200)
    kernel = simt("def k(seen, x):\n seen[x[grid(1)]] = 1")
    return kernel[4, 64], (seen, x), lambda: same(np.flatnonzero(seen), np.unique(x))


@ordinary(is_proved=True)
def counted_while_loop():
    source = """
    def k(out, n):
        k = 0
        while k * gridsize(1) < n:
            i = k * gridsize(1) + grid(1)
            if i < n:
                out[i] = i
            k += 1
    """
    out = zeros(100_000)
    return simt(source)[4, 64], (out, out.size), lambda: same(out, np.arange(out.size))


@ordinary(is_proved=True)
def bit_reversal():
    source = """
    def k(x, bits):
        i = grid(1)
        j = brev(u32(i)) >> (32 - bits)
        if i < j:
            x[i], x[j] = x[j], x[i]
    """
    x = np.arange(N)
    return simt(source)[4, 64], (x, 8), lambda: same(x, [int(f"{i:08b}"[::-1], 2) for i in range(N)])


@ordinary()
def compaction_of_tiles():
    source = """
    def k(out, count, x):
        t = load(x, (bid(0),), (64,))
        keep = where(t > 4, 1, 0)
        scatter(out, atomic_add(count, 0, sum(keep)) + cumsum(keep) - 1, t, mask=t > 4)
    """
    out, x = zeros(), numbers(10)
    return tile(source)[4], (out, zeros(1), x), lambda: same(np.sort(out[out > 0]), np.sort(x[x > 4]))


@ordinary(is_proved=True)
def appending_to_a_cache():
    source = """
    def k(cache, new, pos):
        b = bid(0)
        store(cache, (b, pos[b], 0), load(new, (b, 0), (1, 128)).reshape(1, 1, 128))
    """
    cache, new, pos = zeros((3, 10, 128)), numbers(9, (3, 128)), numbers(10, 3)
    return tile(source)[3], (cache, new, pos), lambda: same(cache[range(3), pos], new)


@ordinary()
def slot_mapping():
    source = "def k(cache, new, slots):\n store(cache, (slots[bid(0)], 0), load(new, (bid(0), 0), (1, 128)))"
    cache, new, slots = zeros((N, 128)), numbers(9, (9, 128)), permutation()[:9]
    return tile(source)[9], (cache, new, slots), lambda: same(cache[slots], new)


@ordinary()
def sequences_of_varying_length():
    source = """
    def k(y, x, starts):
        for t in range(starts[bid(0)], starts[bid(0) + 1]):
            store(y, (t, 0), load(x, (t, 0), (1, 128)))
    """
    y, x = zeros((9, 128)), numbers(9, (9, 128))
    return tile(source)[3], (y, x, starts_of([1, 5, 3])), lambda: same(x, y)


@ordinary(is_proved=True)
def dispatch_to_experts():
    source = """
    def k(c, count, x, expert):
        e = expert[bid(0)]
        store(c, (e, atomic_add(count, e, 1), 0), load(x, (bid(0), 0), (1, 128)).reshape(1, 1, 128))
    """
    c, x, expert = zeros((2, 8, 128)), numbers(9, (8, 128)), numbers(2, 8)
    return tile(source)[8], (c, zeros(2), x, expert), lambda: same(c[1].sum(0), x[expert == 1].sum(0))
