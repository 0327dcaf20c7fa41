import numpy as np
import pytest
from lazy.model_gpu import model_gpu
from refusals import refusal

import playground as pg
from benchmarks import tile_kernels
from playground.experiments.calls import BoundCall
from playground.experiments.shortlist import matmul_shortlist
from playground.runtime import cache
from support import distinct, simt, tile

MATMUL = """
STEP = {step}

def matmul(c: Partition[f32], a: Tensor[f16], b: Tensor[f16]):
    rows, columns = c.shape
    total = zeros(c.shape, f32)
    for k in range(a.shape[1] // STEP):
        total = mma(load(a, (bid(0), k), (rows, STEP)), load(b, (k, bid(1)), (STEP, columns)), total)
    c.store(total)
"""
SCALE = """
def scale(z: Mut[f32], x: Tensor[f32], by: f32):
    i = blockIdx.x * blockDim.x + threadIdx.x
    if i < z.size:
        z[i] = by * x[i]
"""
SEARCH = {"tile": [16, (32, 64), 50], "STEP": [16, 32]}


@pytest.fixture(autouse=True)
def nothing_remembered(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYGROUND_CACHE_DIR", str(tmp_path))


@pytest.fixture
def cab():
    return np.full((64, 64), -1, "f4"), distinct((64, 48), "f2") % 5, distinct((48, 64), "f2", 1) % 7


def product(a, b):
    return a.astype("f4") @ b.astype("f4")


def test_the_winner_is_right_and_the_others_are_accounted_for(backend, cab, capsys):
    c, a, b = cab
    tuned = pg.autotune(tile(MATMUL.format(step=32)), c, a, b, reference=product, progress=True, **SEARCH)
    outcomes = {(row["tile"], row["STEP"]): row["outcome"] for row in tuned.data}
    assert list(outcomes.values()) == ["right", "wrong", "right", "wrong", "refused", "refused"]
    assert "elements differ" in tuned.candidates[1].reason
    assert "power of two" in tuned.candidates[-1].reason
    assert "5 of 6 done, now tile=50, STEP=32" in capsys.readouterr().err
    assert (c == -1).all()
    if backend == "sim":
        assert tuned.best == {"tile": (32, 64), "STEP": 16}
        assert all(row.get("seconds") is None for row in tuned.data)
    assert tuned(c, a, b).grid[:2] == ((4, 4) if tuned.best["tile"] == 16 else (2, 1))
    np.testing.assert_array_equal(c, product(a, b))
    np.testing.assert_array_equal(tuned.lazy(pg.zeros((64, 64)), a, b).first().to_host().sync(), c)
    label = tuned.figure.get_label()
    assert "2 refused, 2 right, 2 wrong" in label
    assert ("Modelled, not measured" in label) == (backend == "sim")


def test_a_search_is_remembered_until_anything_that_matters_changes(sim, tmp_path):
    z, x = np.zeros(300, "f4"), distinct(300)

    def search(source=SCALE, size=300, **changes):
        return pg.autotune(simt(source)[3, 128], z[:size], x[:size], 2, **{"block": [32, 64]} | changes)

    first = search()
    assert (first.remembered, search().remembered, search(remember=False).remembered) == (False, True, False)
    assert search().data == first.data
    assert search()(z, x, 3).grid == (12, 1, 1)
    np.testing.assert_array_equal(z, 3 * x)
    for changed in (search(SCALE.replace("by *", "by +")), search(size=200), search(block=[32, 128])):
        assert not changed.remembered
    for file in (cache.folder() / "tunings").iterdir():
        file.write_text(file.read_text()[:100])
    assert not search().remembered
    assert not search(reference=2 * x).remembered
    with refusal(pg.MeasurementError, "disagree"):
        search(reference=x)
    loaded = pg.load(first.save(tmp_path / "tuning.json"))
    assert (loaded.best, repr(loaded)) == (first.best, "Tuning(scale, 2 candidates, backend='sim', modelled)")
    with refusal(pg.LaunchError, "no kernel to launch", "block=32"):
        loaded(z, x, 3)


def test_with_no_values_the_usual_shapes_are_checked_against_the_launch_as_given(sim):
    copied = tile("def copied(z: Partition[f32], x: Tensor[f32]):\n    z.store(load_tile_like(x, z))")
    leaky = tile("def leaky(z: Partition[f32], x: Tensor[f32]):\n    z.store(load_tile_like(x, z) + bid(0))")
    z, x = pg.zeros(1024), pg.arange(1024)
    assert len(pg.autotune(copied, z.partition(128), x).ranking) == 6
    assert pg.autotune(leaky, z.partition(256), x=x).best == {"tile": 256}
    assert pg.autotune(leaky, args=(z.partition(256), x)).remembered
    paired = pg.autotune(copied, z, x, configs=[{"tile": 128, "warps": 1}, {"tile": 512, "warps": 4}])
    assert paired.reference == "the first candidate that ran"
    assert [each.outcome for each in paired.candidates] == ["right", "right"]


def test_with_no_values_a_matmul_is_first_run_with_its_own_step(backend, cab):
    c, a, b = cab
    tuned = pg.autotune(tile(MATMUL.format(step=16)), c, a, b)
    assert tuned.candidates[0].settings == {"tile": (64, 128), "STEP": 16}
    # This kernel drops what is left of k = 48 after its last whole step.
    assert {each.outcome for each in tuned.candidates[1:]} == {"wrong"}
    tuned(c, a, b)
    np.testing.assert_array_equal(c, product(a, b))


NAMED_SIDES = """
{constants}
def matmul(c{role}, a, b{parameters}):
    total = zeros((BM, BN), f32)
    for k in range(cdiv(a.shape[1], BK)):
        total += load(a, (bid(0), k), (BM, BK)) @ load(b, (k, bid(1)), (BK, BN))
    {store}
"""


@pytest.mark.parametrize("way", ["constants", "parameters", "grid"])
def test_with_no_values_the_constants_that_name_a_tiles_sides_follow_it(sim, cab, way):
    c, a, b = cab
    source = NAMED_SIDES.format(
        constants="BK, BM, BN = 64, 64, 128" if way == "constants" else "",
        role="" if way == "grid" else ": Partition",
        parameters="" if way == "constants" else ", BK: Const, BM: Const, BN: Const",
        store="store(c, (bid(0), bid(1)), total)" if way == "grid" else "c.store(total)",
    )
    kernel, sizes = tile(source), {}
    if way == "grid":
        kernel, sizes = kernel[-(-len(c) // 32), -(-c.shape[1] // 16)], {"BK": 16, "BM": 32, "BN": 16}
    tuned = pg.autotune(kernel, c, a, b, **sizes)
    assert {each.outcome for each in tuned.candidates} == {"right"}
    assert len({(each.settings["BM"], each.settings["BN"]) for each in tuned.candidates}) > 2
    tuned(c, a, b)
    np.testing.assert_array_equal(c, product(a, b))


def test_with_no_values_a_tile_that_holds_whole_rows_keeps_them(sim):
    kernel = tile("def k(y: Partition, x):\n    y.store(cumsum(load_tile_like(x, y), 1))")
    x = distinct((9, 300))
    tuned = pg.autotune(kernel, pg.partition(np.zeros_like(x), (1, 512)), x)
    assert len(tuned.ranking) == len(tuned.candidates) > 3


def shortlist(kernel, *shapes):
    """For an H100. The arrays take no memory, since nothing touches them."""
    arrays = dict(zip(("c", "a", "b"), (np.empty(shape, "f2") for shape in shapes), strict=True))
    return matmul_shortlist(BoundCall(kernel, (), arrays))


@pytest.mark.parametrize(
    ("m", "n", "k", "wanted"),
    [
        (4096, 4096, 4096, {"tile": (128, 256), "K": 64, "split": 1}),
        (3072, 3072, 3072, {"tile": (128, 192), "split": 1}),
        (16, 1024, 8192, {"tile": (16, 64)}),
        (256, 512, 32768, {"tile": (64, 64), "split": 4}),
        (4096, 1024, 16, {"K": 16, "stages": 1}),
    ],
)
def test_the_short_list_follows_from_the_sizes(sim, m, n, k, wanted):
    found = shortlist(tile_kernels.matmul_by_operator, (m, n), (m, k), (k, n))
    assert len(found) <= 17
    assert any(wanted.items() <= settings.items() for settings in found)


def test_the_short_list_leaves_a_batch_alone_and_a_step_that_has_no_name(sim):
    kernel = tile("""
        def batched(c: Partition, a: Tensor, b: Tensor):
            _, M, N = c.shape
            total = zeros((M, N), f32)
            for k in range(cdiv(a.shape[2], 32)):
                right = load(b, (bid(0), k, bid(2)), (1, 32, N)).reshape(32, N)
                total = mma(load(a, (bid(0), bid(1), k), (1, M, 32)).reshape(M, 32), right, total)
            c.store(total.reshape(c.shape))
    """)
    found = shortlist(kernel, (48, 512, 1024), (48, 512, 512), (48, 512, 1024))
    assert {name for settings in found for name in settings} <= {
        "tile",
        "cluster",
        "split",
        "stages",
        "warps",
    }
    assert (1, 128, 256) in [settings["tile"] for settings in found]


def test_blocks_are_tried_unless_a_contract_fixes_them(sim):
    source = "def twice(z: Disjoint[f32], x: Tensor[f32]):\n    z[index_1d()] = 2 * x[index_1d()]"
    z, x, wanted = pg.zeros(1024), pg.ones(1024), pg.ones(1024)
    assert len(pg.autotune(simt(source), z, x, reference=lambda x: x + x).ranking) == 5
    fixed = simt(f"@contract(block=64)\n{source}")
    with refusal(pg.LaunchError, "fixes its block"):
        pg.autotune(fixed, z, x)
    holder = fixed.lazy(wanted, x)
    with refusal(pg.OwnershipError, "owned by twice"):
        pg.autotune(fixed, z, x, block=[64], reference=wanted)
    holder.cancel()


def test_the_winner_takes_ops(sim):
    z, x = pg.zeros(64), pg.ones(64)
    more = tile("def more(z: Partition[f32], x: Tensor[f32]):\n    z.store(z.load() + load_tile_like(x, z))")
    tuned = pg.autotune(more, z, x, tile=[32])
    op = tuned.lazy(more.lazy(z.partition(16), x).first(), x=x).first()
    last = tuned.lazy(op.then(lambda piece: piece.unpartition()), x).first()
    assert (last.sync().tile_shape, op.sync().tile_shape, set(z.to_host())) == ((32,), (32,), {3})


def test_the_winner_has_every_verb_and_does_not_keep_a_scalar_that_was_given_by_name(sim):
    z, x = np.zeros(64, "f4"), distinct(64)
    tuned = pg.autotune(simt(SCALE)[1, 64], z, x, by=2, block=[32])
    assert tuned.best == {"block": 32}
    assert {verb(z, x, by=3).grid for verb in (tuned, tuned.check, tuned.trace)} == {(2, 1, 1)}
    assert "__launch_bounds__(32)" in tuned.compile(z, x, 3, arch="sm_75").cuda
    np.testing.assert_array_equal(z, 3 * x)


def test_the_winner_launches_warm(sim):
    z, x = pg.zeros(64), pg.ones(64)
    tuned = pg.autotune(simt(SCALE)[1, 64], z, x, 2, block=[32])
    with model_gpu():
        first = tuned(z, x, 2)
        assert tuned(z, x, 2) is first
        assert tuned(z, x, 3).grid == (2, 1, 1)


@pytest.mark.parametrize(
    ("values", "kind", "words"),
    [
        ({"blok": [32]}, pg.LaunchError, "Did you mean block?"),
        ({"size": [32]}, pg.LaunchError, "changes the job"),
        ({"tile": [32]}, pg.LaunchError, "no tile to vary"),
        ({"block": []}, pg.LaunchError, "has no values"),
        ({"configs": [32]}, pg.LaunchError, "list of dicts"),
        ({"block": range(1, 10**6)}, pg.LaunchError, "more than 10,000"),
        ({"rtol": "1%"}, pg.LaunchError, "rtol must be a number"),
        ({"block": [2048]}, pg.LaunchError, "1,024"),
    ],
)
def test_mistakes_are_named(sim, values, kind, words):
    with refusal(kind, words):
        pg.autotune(simt(SCALE)[1, 32], np.zeros(32, "f4"), np.ones(32, "f4"), 2, **values)
