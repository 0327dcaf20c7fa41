"""Translations to cuTile Python give the original's results, and NVIDIA's front end accepts them."""

import io
import runpy

import numpy as np
import pytest

import playground as pg
from needs import needs_tileir
from support import distinct, simt, tile

X = (distinct((12, 20)) - 100) / 37
N = distinct((12, 20), "i4") - 100


def kernel_of(body):
    lines = "\n    ".join(body.split("; "))
    return tile(
        "def half(t, by):\n    if bid(0) > 0:\n        return t / by\n    return t\n"
        f"def k(z: Partition, x: Tensor, n: Tensor, s: i32):\n    {lines}"
    )


def exported(translation, folder, output_format="tileir_bytecode"):
    """The module as a user of cuTile would build it, with none of our code."""
    import cuda.tile as ct
    from cuda.tile import compilation

    def constraint(name, given):
        if f"{name}: ct.Constant" in translation.source:
            return given
        if not isinstance(given, np.ndarray):
            return compilation.ScalarConstraint(ct.float32 if isinstance(given, float) else ct.int32)
        facts = {"stride_lower_bound_incl": 0, "alias_groups": (), "may_alias_internally": False}
        return compilation.ArrayConstraint(
            getattr(ct, given.dtype.name), given.ndim, index_dtype=ct.int32, **facts
        )

    (folder / "module.py").write_text(translation.source)
    kernel = runpy.run_path(str(folder / "module.py"))[translation.kernel.__name__]
    constraints = [constraint(*each) for each in translation.arguments.items()]
    signature = compilation.KernelSignature(constraints, compilation.CallingConvention.cutile_python_v2())
    compilation.export_kernel(
        kernel, [signature], file := io.BytesIO(), gpu_code="sm_90", output_format=output_format
    )
    return file.getvalue()


BOTH = "t = load_tile_like(x, z); m = load_tile_like(n, z); "
BODIES = {
    "rows and slices": "z.store(load(x[bid(0)], 0, 16, padding_mode='zero') "
    "+ load(x[s:, 2:9], (0, 0), (8, 16), padding_mode='zero'))",
    "a transpose and steps": "z.store(load(x.T, (0, 0), (16, 8)).T "
    "+ load(x[::-2, 1::3], (0, 0), (8, 16), padding_mode='zero'))",
    "an offset": "z.store(load_at(x, (bid(0) - 1, s), (8, 16), padding_mode='neg_inf'))",
    "padding of integers": "z.store(load_tile_like(n, z, padding_mode='pos_inf').max(axis=0))",
    "parts of the piece": "for j in range(4):;     z.store(z.load((0, j), (8, 4)) + j, (0, j))",
    "gathers": "i = arange(16); g = gather(x[:, 3:], (s, i * 2 - 5), mask=i != 4, padding_value=7); "
    "z.store(g + x[1, -1])",
    "division and shifts": BOTH + "z.store(m // -7 + m % s + (m << m) + (m >> s) + m**2 + math.fmod(t, 0.3))",
    "logic": BOTH
    + "z.store(where(~(t > 0) | any(m == 3), m, 1) + (s > 1 and not bid(0)) + maximum(t > 0, m < 0))",
    "narrow types": BOTH
    + "z.store((m.astype(u8) + 200).astype(f16) * 0.1 + t.astype(bf16) + (u64(s) << 40))",
    "missing functions": BOTH
    + "z.store(erf(t) + log1p(t * t) + expm1(t) + atan(t) + asin(t / 9) + hypot(t, 2) + cbrt(t) + rint(t))",
    "loops": "a = 0; for j in range(9, s, -2):;     if j == 7:;         continue;     a += j; z.store(a)",
    "a helper that returns early": BOTH + "z.store(half(t, 2) + half(t, s))",
    "a name that changes type": BOTH
    + "t += m * m / 9; for j in range(s):;     m = t.astype(f16);     t += m - m / 2; z.store(t)",
    "cutting and scanning": BOTH + "h = extract(load_tile_like(x, z, padding_mode='zero'), (0, 1), (8, 8)); "
    "z.store(cat((h, cumsum(h, 1)), 1) + argmax(m))",
    "products": BOTH + "z.store(mma((t @ t.T).astype(tf32), t.astype(tf32), t) + (m @ m.T) @ m)",
    "text": "assert s > 0, f'\"s\" is {s}'; print(f'{{bid}} \\\\ {bid(0):3d}', arange(2)); z.store(1)",
}


@needs_tileir
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_a_translation_agrees_and_becomes_tile_ir(body, sim, tmp_path):
    kernel, arguments = kernel_of(body), (pg.partition(distinct((12, 20)), (8, 16)), X, N, 3)
    translation = pg.translate(kernel, *arguments, to="cutile")
    assert translation.agrees, f"{translation.outcome}\n{translation.source}"
    assert exported(translation, tmp_path).startswith(b"\x7fTileIR")


def test_a_translation_reads_like_the_original(sim):
    kernel = tile("""
        def scale(z: Partition[f32], x: Tensor[f32], by: f32):
            # Ragged edges are padded.
            row = load_tile_like(x, z)
            z.store(row * by / sum(row, axis=1, keepdims=True))
        """)
    source = pg.translate(kernel, pg.partition(X.copy(), (1, 32)), X, 2, to="cutile").source
    assert source.startswith("import cuda.tile as ct\n\n\n@ct.kernel\ndef scale(z, x, by: ct.float32, BN: ")
    assert "    # Ragged edges are padded.\n    row = ct.load(x, (ct.bid(0), ct.bid(1)), (1, BN), " in source
    assert "row * by / ct.sum(row, axis=1, keepdims=True)" in source
    assert source.endswith("# ct.launch(stream, grid, scale, (z, x, by, BN))\n")


@needs_tileir
def test_a_rust_kernel_that_loops_over_its_pieces_stores_whole_tiles(sim):
    kernel = tile("""
        #[cutile::entry()]
        fn spread<const S: [i32; 2], const MAP: [i32; 2]>(mut z: MappedPartitionMut<i32, S, MAP>) {
            let block = get_tile_block_id().0;
            for at in z.iter_indices() { z.store(block.broadcast(const_shape!(S)), at); }
        }
        """)
    z = pg.partition(np.zeros((6, 12), "i4"), (2, 4)).map([2, 1], 4)
    translation = pg.translate(kernel, z, to="cutile")
    assert translation.agrees
    assert "ct.store(" in translation.source
    assert "store_view" in kernel.options(compiler="tileir")._plan((z,), {})[0].build.printed_ir


def test_an_opt_out_is_read_back_as_one(sim):
    kernel = tile("def k(z: Mut, n: Tensor):\n    scatter(z, load(n, 0, 8), 1)", unsafe=True)
    assert pg.translate(kernel[1], np.zeros(8), np.arange(8), to="cutile").agrees


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("z.store(math.gamma(load_tile_like(x, z)))", "has no function gamma of f32"),
        ("z.store(load(x if s else x[1:], (0, 0), (8, 16)))", "view that differs from path to path"),
    ],
)
def test_what_cutile_lacks_is_named(body, message, sim):
    with pytest.raises(pg.CompileError, match=message) as caught:
        pg.translate(kernel_of(body), pg.partition(X.copy(), (8, 16)), X, N, 3, to="cutile")
    assert caught.value.line == 7


def test_a_pointer_into_a_tensor_is_refused(sim):
    kernel = tile("""
        #[cutile::entry()]
        fn k(z: &mut Tensor<f32, { [8] }>, x: &Tensor<f32, { [-1] }>) {
            let first: *const f32 = x.as_ptr();
            z.store(z.load());
        }
        """)
    with pytest.raises(pg.CompileError, match="strides of x"):
        pg.translate(kernel, pg.partition(distinct(8), 8), distinct(8), to="cutile")


def test_threads_and_cpp_are_refused(sim):
    with pytest.raises(pg.CompileError, match="only tile kernels"):
        pg.translate(simt("def k(z):\n    z[0] = 1")[1, 1], np.zeros(1), to="cutile")
    names = vars(pg.cpp("__device__ int one() { return 1; } __global__ void k(int* z) {}"))
    names["one"].twin(lambda: 1)
    with pytest.raises(pg.CompileError, match=r"C\+\+"):
        pg.translate(tile("def k(z):\n    z[0] = one()", dict(names))[1], np.zeros(1), to="cutile")
    with pytest.raises(pg.CompileError, match=r"C\+\+"):
        pg.translate(names["k"][1, 1], np.zeros(1, "i4"), to="cutile")


def test_two_totals_may_be_compared_after_the_ragged_tile(sim):
    kernel = tile("""
        def k(out, x):
            best, at = full(32, -inf, f32), zeros(32, i32)
            for j in range(3, -1, -1):
                new = maximum(best, load(x, j, 32))
                at = where(new > best, j * 32 + arange(32), at)
                best = new
            out[0] = min(where(best == max(best), at, 1000))
    """)
    x = np.roll(np.arange(100, dtype="f4"), 80)
    assert pg.translate(kernel[1], np.zeros(1, "i4"), x, to="cutile").agrees
