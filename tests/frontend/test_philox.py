"""`rand`, `randn` and `randint`, against Philox's published answers, and on a GPU against Triton."""

import re

import numpy as np
import pytest
from refusals import assert_cell_refused

import playground as pg
from needs import needs_sass
from support import run, run_lowered, simt, tile

BY_TILES = """
    def k(ints: Partition, uniform: Partition, normal: Partition, offsets: Tensor, seed):
        at = load_tile_like(offsets, ints)
        ints.store(randint(seed, at))
        uniform.store(rand(seed, at))
        normal.store(randn(seed, at))
"""
BY_THREADS = """
    def k(ints, uniform, normal, offsets, seed):
        i = grid(1)
        at = offsets[i]
        ints[i], uniform[i], normal[i] = randint(seed, at), rand(seed, at), randn(seed, at)
"""
SEEDS = [0, 1234, -7, 2**40 + 3, 2**64 - 1]


def philox(key, counter):
    """In Python's own integers: a 64-bit key, and a list of four words."""
    keys, words = [key % 2**32, key % 2**64 >> 32], counter
    for _ in range(10):
        (a, b), (c, d) = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [c ^ words[1] ^ keys[0], d, a ^ words[3] ^ keys[1], b]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def test_the_reference_gives_the_known_answers_of_random123():
    assert philox(0, [0] * 4) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox(2**64 - 1, [2**32 - 1] * 4) == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]


def offsets_of(dtype):
    limits = np.iinfo(dtype)
    return np.random.default_rng(0).integers(limits.min, limits.max, 256, dtype)


def drawn(launch, track, offsets, seed):
    outputs = np.zeros(256, "u4"), np.zeros(256, "f4"), np.zeros(256, "f4")
    if track == "tile":
        launch(tile(BY_TILES), *(pg.partition(each, 128) for each in outputs), offsets, seed)
    else:
        launch(simt(BY_THREADS)[2, 128], *outputs, offsets, seed)
    return outputs


@pytest.mark.parametrize(("launch", "track"), [(run, "tile"), (run_lowered, "tile"), (run, "simt")])
@pytest.mark.parametrize(("seed", "dtype"), [*zip(SEEDS, ["i4", "i4", "i8", "u4", "u8"], strict=True)])
def test_the_numbers(launch, track, seed, dtype, backend):
    offsets = offsets_of(dtype)
    counters = [at % 2 ** (8 * offsets.itemsize) for at in offsets.tolist()]
    words = np.array([philox(seed, [at % 2**32, at >> 32, 0, 0]) for at in counters], "u4").T
    first, second = np.minimum(words[:2], ~words[:2]).astype("f4") * np.float32(4.6566127342e-10)
    ints, uniform, normal = drawn(launch, track, offsets, seed)
    np.testing.assert_array_equal(ints, words[0])
    np.testing.assert_array_equal(uniform, first)
    np.testing.assert_allclose(normal, np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second), atol=1e-5)


def test_an_index_draws_the_same_number_in_32_and_in_64_bits(backend):
    kernel = simt(
        """
        def k(out, far):
            out[0], out[1], out[2], out[3] = randint4x(5, (grid(1) + far) * far - far * far - 3)
    """
    )
    for far in (1, 2**20):
        run(kernel[1, 1], out := np.zeros(4, "u4"), far)
        assert out.tolist() == philox(5, [2**32 - 3, 0, 0, 0])


def test_the_four_normal_numbers_are_independent(backend):
    kernel = tile("""
        def k(out: Partition):
            for row, numbers in static_iter(enumerate(randn4x(1, 1024 * bid(1) + arange(1024)))):
                out.store(numbers[None, :], (row, 0))
    """)
    run(kernel, pg.partition(out := np.zeros((4, 2**14), "f4"), (4, 1024)))
    np.testing.assert_allclose(np.cov(out), np.eye(4), atol=0.04)
    np.testing.assert_allclose(out.mean(1), 0, atol=0.04)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_triton_draws_the_same(dtype):
    import torch

    from benchmarks.triton_peers import draw

    offsets = offsets_of(dtype)
    for seed in SEEDS:
        with pg.use("gpu"):
            ints, uniform, normal = drawn(run, "tile", offsets, seed)
        theirs = [each.cpu().numpy() for each in draw(seed, torch.from_numpy(offsets).cuda())]
        np.testing.assert_array_equal(ints, theirs[0])
        np.testing.assert_array_equal(uniform, theirs[1])
        np.testing.assert_allclose(normal, theirs[2], atol=2e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [("rand(0.5, 1)", "the seed"), ("randn(1, 2.0)", "the offset"), ("rand(1, 2, 0)", "n_rounds")],
)
def test_mistakes(call, words):
    assert_cell_refused("simt", f"def k():\n    t = «{call}»", pg.CompileError, words)


@needs_sass
@pytest.mark.parametrize("dtype", ["u4", "i4"])
def test_a_generator_written_by_hand_gets_both_halves_from_one_multiplication(dtype, backend):
    kernel = simt("""
        def k(x, factor):
            word = x[grid(1)]
            for _ in static_iter(range(8)):
                word = mulhi(word, factor) ^ (factor * word)
            x[grid(1)] = word
    """)[1, 256]
    expected, factor = offsets_of(dtype), np.dtype(dtype).type(0x52511F53)
    for _ in range(8):
        product = expected.astype(f"{dtype[0]}8") * factor
        expected = (product >> 32 ^ product).astype(dtype)
    for launch in (run, run_lowered):
        launch(kernel, x := offsets_of(dtype), factor)
        np.testing.assert_array_equal(x, expected)
    # Two more find the element.
    assert len(re.findall(r"IMAD(?!\.MOV)", kernel.compile(x, factor, arch="sm_90").sass)) <= 8 + 2
