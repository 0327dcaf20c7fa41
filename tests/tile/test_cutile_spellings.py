"""What cuTile Python's kernels use beyond our own spelling: it works, or the error names the feature."""

import numpy as np
import pytest

import playground as pg
from support import distinct, run, run_lowered, tile

launches = pytest.mark.parametrize("launch", [run, run_lowered])


@launches
def test_tiled_views_load_and_store(launch, backend):
    source = """
        def row_maximum(view):
            best = ct.full(view.tile_shape, -math.inf, view.dtype)
            for j in range(view.num_tiles(1)):
                best = ct.maximum(best, view.load((ct.bid(0), j), latency=2))
            return ct.max(best, 1)

        @ct.kernel
        def k(out, x):
            rows = x.tiled_view((4, 16), padding_mode=ct.PaddingMode.NEG_INF)
            results = out.tiled_view(4)
            if rows.num_tiles(-1) > 0:
                results.store(ct.bid(0), row_maximum(rows))
    """
    x, out = -1 - distinct((10, 50)), np.zeros(10, "f4")
    launch(tile(source)[3], out, x)
    np.testing.assert_array_equal(out, x.max(1))


@launches
@pytest.mark.parametrize("step", [3, 8, 11])
def test_the_tiles_of_a_view_may_overlap_or_leave_gaps(step, launch, backend):
    kernel = tile("""
        def k(out: Partition[f32], x: Tensor[f32], STEP: Const[int]):
            windows = x.tiled_view(8, traversal_steps=STEP)
            assert windows.num_tiles(0) == num_blocks(0)
            out.store(windows.load(bid(0)))
    """)
    x = distinct(50)
    expected = np.array([np.pad(x, (0, 8))[start : start + 8] for start in range(0, 50, step)])
    out = np.zeros_like(expected)
    launch(kernel, pg.partition(out, (1, 8)), x, step)
    np.testing.assert_array_equal(out, expected)


@launches
def test_split_k_by_atomic_stores_needs_no_opt_out(launch, backend):
    kernel = tile("""
        def k(c, a, b):
            left, right = a.tiled_view((32, 16)), b.tiled_view((16, 32))
            acc = zeros((32, 32))
            for k in range(bid(2), left.num_tiles(1), num_blocks(2)):
                acc = mma(left.load((bid(0), k)), right.load((k, bid(1))), acc)
            c.tiled_view((32, 32)).atomic_store_add((bid(0), bid(1)), acc)
    """)
    a, b = (distinct((40, 88)) % 7).astype("f2"), (distinct((88, 56)) % 5).astype("f2")
    c = np.zeros((40, 56), "f4")
    launch(kernel[2, 2, 3], c, a, b)
    np.testing.assert_array_equal(c, a.astype("f4") @ b)


@pytest.mark.parametrize(
    ("statement", "error", "message"),
    [
        ("x.tiled_view(8).store(0, 1)", pg.OwnershipError, "read-only"),
        ("x.tiled_view(8).atomic_store_max(0, 1)", pg.OwnershipError, "read-only"),
        ("z.tiled_view(8).load(1)", pg.OwnershipError, "only its own piece"),
        ("z.store(x.tiled_view(8).load(2))", pg.KernelFault, r"tile \(2,\) of x is out of range"),
        ("x.tiled_view((8, 8))", pg.CompileError, "x has 1 dimension"),
        ("x.tiled_view(8, traversal_steps=0)", pg.CompileError, "one positive step"),
        ("x.tiled_view(8).shape", pg.CompileError, "TiledView.shape is not available"),
    ],
)
def test_a_tiled_view_keeps_the_rules(statement, error, message, sim):
    with pytest.raises(error, match=message):
        tile(f"def k(z: Partition, x: Tensor):\n    {statement}")(pg.partition(distinct(8), 8), distinct(16))


def test_type_hints_of_tuples_and_views(backend):
    kernel = tile("""
        def first(view: ct.TiledView) -> ct.Tile:
            return view.load((0, 0))

        def k(z: Partition, x, SHAPE: ct.Constant[tuple[int, int]]):
            z.store(first(x.tiled_view(SHAPE)))
    """)
    z, x = np.zeros((4, 8), "f4"), distinct((9, 9))
    run(kernel, pg.partition(z, (4, 8)), x, (4, 8))
    np.testing.assert_array_equal(z, x[:4, :8])


def test_pytorch_dtypes_and_the_default_memory_order(backend):
    kernel = tile("""
        import torch

        def k(z: Partition[f32], x: torch.Tensor):
            t = ct.load(x, 0, 8, memory_order=ct.MemoryOrder.WEAK, memory_scope=ct.MemoryScope.NONE)
            z.store(t.astype(torch.float16) + ct.arange(8, dtype=torch.int32))
    """)
    z, x = np.zeros(8, "f4"), np.full(8, 1 + 2**-14, "f4")
    run(kernel, pg.partition(z, 8), x)
    np.testing.assert_array_equal(z, np.arange(1, 9))


@pytest.mark.parametrize(
    ("expression", "feature"),
    [
        ("ct.add(t, t, rounding_mode=ct.RoundingMode.RZ)", "directed rounding"),
        ("ct.load(x, 0, 8, memory_order=ct.MemoryOrder.ACQUIRE)", "atomic loads and stores"),
        ("ct.store(x, 0, t, memory_order=ct.MemoryOrder.RELEASE)", "atomic loads and stores"),
        ("ct.load_advanced_indexing(x, (t,))", "advanced indexing"),
        ("ct.pack_to_bytes(t)", "packing of tiles into bytes"),
        ("ct.grid_dependency_control_wait()", "dependent launches"),
        ("t.astype(torch.float8_e8m0fnu)", "block-scaled and 4-bit floats"),
        ("x.get_raw_memory()", "access to an array's raw memory"),
    ],
)
def test_a_missing_feature_is_named(expression, feature, sim):
    with pytest.raises(pg.CompileError, match=f"kernels do not have {feature}") as caught:
        tile(f"def k(x):\n    t = ct.load(x, 0, 8)\n    {expression}")[1](distinct(8))
    assert caught.value.line == 4


@pytest.mark.parametrize("opening", ["if bid(0) < 9:", "for _ in range(x.size):"])
def test_a_tiled_view_of_a_slice_does_not_leave_its_path(opening, sim):
    source = f"""
        def k(z: Partition, x):
            {opening}
                w = x.slice(0, bid(0) * 32, 70).tiled_view(32)
                z.store(w.load(0))
    """
    z, x = np.zeros(64, "f4"), distinct(70)
    tile(source)(pg.partition(z, 32), x)
    np.testing.assert_array_equal(z, x[:64])
    with pytest.raises(pg.CompileError, match="a tiled view of x"):
        tile(source.replace("    z.store", "z.store"))(pg.partition(z, 32), x)
