"""Whole cutile-rs kernels: their parameters, who owns what, and the code that they become."""

import re

import numpy as np
import pytest
from refusals import marked_kernel, refusal

import playground as pg
from needs import needs_nvrtc
from support import distinct, run, run_lowered, tile

ADD = """
    #[cutile::entry(preconditions = (dim(x, 0) == dim(z, 0), dim(y, 0) % 4 == 0))]
    fn add<const S: [i32; 1]>(z: &mut Tensor<f32, S>, x: &Tensor<f32, { [-1] }>, y: &Tensor<f32, { [-1] }>) {
        z.store(load_tile_like(x, z) + load_tile_like(y, z));
    }
"""
PYTHON_ADD = """
    def add(z: Partition[f32], x: Tensor[f32], y: Tensor[f32]):
        z.store(load_tile_like(x, z, padding_mode="zero") + load_tile_like(y, z, padding_mode="zero"))
"""
GEMM = """
    #[cutile::entry()]
    fn gemm<const M: i32, const N: i32, const STEP: i32>(
        c: &mut Tensor<f32, { [M, N] }>,
        a: &Tensor<f16, { [-1, -1] }>,
        b: &Tensor<f16, { [-1, -1] }>,
    ) {
        let (rows, columns) = (a.partition(shape![M, STEP]), b.partition(shape![STEP, N]));
        let mut sum = constant(0.0, c.shape());
        for k in 0..num_tiles(&rows, 1) {
            let left = rows.load([get_tile_block_id().0, k]);
            sum = mma(left, columns.load([k, get_tile_block_id().1]), sum);
            continue;
        }
        c.store(sum);
    }
"""
PYTHON_GEMM = """
    def gemm(c: Partition[f32], a: Tensor[f16], b: Tensor[f16], STEP: Const[int]):
        M, N = c.shape
        acc = zeros((M, N), f32)
        for k in range(num_tiles(a, 1, (M, STEP))):
            acc = mma(load(a, (bid(0), k), (M, STEP)), load(b, (k, bid(1)), (STEP, N)), acc)
        c.store(acc)
"""


def instructions(kernel, *args, **kwargs):
    return re.findall(
        r"(?m)^\s+(?:@!?%?\w+ )?([a-z][\w.:]*)\s.*;", kernel.compile(*args, arch="sm_90", **kwargs).ptx
    )


@needs_nvrtc
def test_the_add_has_the_instructions_of_pythons():
    z, x, y = np.zeros((3, 1024), "f4")
    rust, python = (instructions(tile(source), pg.partition(z, 128), x, y) for source in (ADD, PYTHON_ADD))
    assert "add.f32" in " ".join(rust).replace(".rn", "")
    assert rust == python


@needs_nvrtc
def test_the_gemm_has_the_instructions_of_pythons():
    arguments = pg.partition(np.zeros((128, 128), "f4"), (64, 64)), *np.zeros((2, 128, 128), "f2")
    rust, python = (instructions(tile(source), *arguments, STEP=64) for source in (GEMM, PYTHON_GEMM))
    assert any(name.startswith("wgmma.mma_async") for name in rust)
    assert any(name.startswith("cp.async.bulk.tensor") for name in rust)
    assert rust == python


def test_generics_are_inferred_or_named(backend):
    a, b, c = distinct((40, 50), "f2") % 4, distinct((50, 24), "f2") % 4, np.zeros((40, 24), "f4")
    kernel = tile(GEMM)
    kernel(pg.partition(c, (32, 16)), a, b, STEP=16)
    np.testing.assert_array_equal(c, a.astype("f4") @ b)
    with refusal(pg.LaunchError, "STEP"):
        kernel(pg.partition(c, (32, 16)), a, b)


def test_the_output_cannot_be_an_input_and_preconditions_hold(backend):
    kernel, (z, x, y) = tile(ADD), np.ones((3, 64), "f4")
    with refusal(pg.OwnershipError, "z is both the output and an input"):
        kernel(pg.partition(z, 16), z, y)
    with refusal(pg.LaunchError, "x.shape[0] is 60"):
        kernel(pg.partition(z, 16), x[:60], y)
    with refusal(pg.LaunchError, "y.shape[0] is 62"):
        kernel(pg.partition(z, 16), x, y[:62])
    assert (z == 1).all()


def test_a_piece_is_written_in_parts(backend):
    kernel = tile("""
        #[cutile::entry()]
        fn number<const W: i32>(z: &mut Tensor<i32, { [1, W] }>) {
            let mut parts = z.partition_mut(shape![1, 4]);
            for j in 0..num_tiles(&parts, 1) {
                parts.store(j.broadcast(shape![1, 4]), [0, j]);
            }
        }
    """)
    for width, piece in ((10, 10), (32, 8)):
        z = np.zeros((2, width), "i4")
        kernel(pg.partition(z, (1, piece)))
        assert (z == np.arange(width) % piece // 4).all()
    with refusal(pg.KernelFault, "do not line up with the pieces of z"):
        kernel(pg.partition(z, (1, 10)))


def test_an_output_is_read_in_parts_that_count_from_the_start_of_the_tensor(backend):
    source = """
        #[cutile::entry()]
        fn swap_halves(z: &mut Tensor<i32, { [8] }>) {
            let (halves, first) = (z.partition(shape![4]), FIRST);
            let (low, high) = (halves.load([first]), z.load_tile(shape![4], [first + 1]));
            let mut parts = z.partition_mut(shape![4]);
            parts.store(high, [0]);
            parts.store(low, [1]);
        }
    """
    z = np.arange(24, dtype="i4")
    run(tile(source.replace("FIRST", "2 * program_id(0)")), pg.partition(z, 8))
    np.testing.assert_array_equal(z, np.arange(24) ^ 4)
    with refusal(pg.KernelFault, "the block's first tile is program_id(0) * 2"):
        tile(source.replace("FIRST", "0"))(pg.partition(z, 8))


def test_the_parts_of_a_piece_of_run_time_shape_count_from_the_start_of_the_tensor(backend):
    kernel = tile("""
        #[cutile::entry()]
        fn number(z: &mut Tensor<i32, { [-1] }>) {
            z.partition_mut(shape![4]).store(program_id(0).broadcast(shape![4]), [program_id(0)]);
        }
    """)
    z = np.zeros(12, "i4")
    kernel(pg.partition(z, 4))
    np.testing.assert_array_equal(z, np.arange(12) // 4)


def test_tokens_pass_from_a_store_to_the_next_kernel(backend):
    kernel = tile("""
        #[cutile::entry()]
        fn forward(z: &mut Tensor<f32, { [8] }>, x: &Tensor<f32, { [-1] }>) {
            unsafe { x.set_token(gdc_wait_tko(Some(x.token()))) };
            let done: Token = z.store(x.load_like(z));
            unsafe { gdc_launch_dependents_tko(Some(done)) };
        }
    """)
    x, z = distinct(13, "f4"), np.zeros(13, "f4")
    run(kernel, pg.partition(z, 8), x)
    np.testing.assert_array_equal(z, x)


def test_the_padding_of_a_load_is_a_real_zero(backend):
    kernel = tile("""
        #[cutile::entry()]
        fn largest(z: &mut Tensor<f32, { [8] }>, x: &Tensor<f32, { [-1] }>) {
            let tiles = x.load_like(z) + x.load_tile(shape![8], [0]) + x.partition(shape![8]).load([0]);
            let most: Tile<f32, { [1] }> = reduce_max(tiles, 0);
            z.store(most.broadcast(z.shape()));
        }
    """)
    z = np.ones(7, "f4")
    kernel(pg.partition(z, 8), np.full(5, -1, "f4"))
    assert not z.any()


def mapped(body):
    return f"""
        #[cutile::entry()]
        fn assign<const S: [i32; 2], const MAP: [i32; 2]>(mut z: MappedPartitionMut<i32, S, MAP>) {{
            let mut iteration = 100 * get_tile_block_id().0;
            {body}
        }}
    """


@pytest.mark.parametrize("launch", [run, run_lowered])
def test_a_block_goes_through_the_pieces_that_are_assigned_to_it(launch, backend):
    kernel = tile(
        mapped("for at in z.iter_indices() { z.store(iteration.broadcast(shape!(S)), at); iteration += 1; }")
    )
    z = np.zeros((6, 12), "i4")
    launch(kernel, pg.partition(z, (2, 4)).map([2, 1], 4))
    order = np.array([[0, 2, 4], [1, 3, 5], [6, 7, 8]])
    np.testing.assert_array_equal(z, np.kron(order % 4 * 100 + order // 4, np.ones((2, 4), int)))
    with refusal(pg.LaunchError, ".map("):
        kernel(pg.partition(z, (2, 4)))


OWNED_ROWS = mapped("""for at in z.iter_indices_within([(1, -1), (0, -1)]) {
                for j in 0..num_tiles(&z, 1) {
                    z.store((j + 1).broadcast(shape!(S)), «coord((at.components().0, j))»);
                }
            }""")


def test_only_the_pieces_within_a_range_are_numbered(backend):
    loop = (
        "for at in z.iter_indices_within([(1, 2), (1, -1)]) { z.store(iteration.broadcast(shape!(S)), at); }"
    )
    z = np.full((4, 3), -1, "i4")
    tile(mapped(loop))(pg.partition(z, (1, 1)).map([1, 1], 3))
    assert z.tolist() == [[-1, -1, -1], [-1, 0, 100], [-1, 200, 0], [-1, -1, -1]]
    with refusal(pg.CompileError, "together with the block's own index"):
        tile(mapped(loop + loop))


def test_only_an_owned_axis_takes_any_index(backend):
    kernel, z = marked_kernel("tile", OWNED_ROWS), np.zeros((3, 3), "i4")
    kernel(pg.partition(z, (1, 1)).map([1, 0], 2))
    assert z.tolist() == [[0, 0, 0], [1, 2, 3], [1, 2, 3]]
    with refusal(pg.OwnershipError, "assigned to it", at=OWNED_ROWS):
        kernel(pg.partition(z, (1, 1)).map([1, 1], 2))


def test_pointers_are_checked_against_their_arrays(backend):
    kernel = tile("""
        #[cutile::entry()]
        unsafe fn histogram(counts: *mut i32, keys: *mut i32, n: i32) {
            let s = shape![16];
            let at = iota(s) + (16 * get_tile_block_id().0).broadcast(s);
            let wanted = Some(lt_tile(at, n.broadcast(s)));
            let from = pointer_to_tile(keys).reshape(shape![1]).broadcast(s).offset_tile(at);
            let (key, token) =
                load_ptr_tko(from, ordering::Weak, None::<scope::Device>, wanted, None, None, Latency::<0>);
            let to = pointer_to_tile(counts).reshape(shape![1]).broadcast(s).offset_tile(key);
            let ones = constant(1, s);
            atomic_rmw_tko(to, ones, atomic::Add, ordering::Relaxed, scope::Device, wanted, Some(token));
        }
    """)
    keys, counts = distinct(40, "i4") % 6, np.zeros(6, "i4")
    run(kernel[3], counts, keys, 40)
    np.testing.assert_array_equal(counts, np.bincount(keys))
    with refusal(pg.KernelFault, "a pointer is outside keys"):
        kernel[3](counts, keys, 41)


def test_a_view_of_a_pointer(backend):
    kernel = tile("""
        #[cutile::entry()]
        unsafe fn stripes(out: *mut f32, rows: i32, pitch: i32) {
            let shape = Shape::<{ [-1, 4] }> { dims: &[rows] };
            let strides = Array::<{ [-1, 1] }> { dims: &[pitch] };
            let view: Tensor<f32, { [-1, 4] }> =
                make_tensor_view(pointer_to_tile(out).offset(1), shape, strides, new_token_unordered());
            let mut whole = view.partition_full_mut(shape![2, 4]);
            whole.store(constant(1.0, shape![2, 4]), [get_tile_block_id().0, 0]);
        }
    """)
    out = np.zeros((3, 7), "f4")
    run(kernel[2], out, 3, 7)
    assert (out == [0, 1, 1, 1, 1, 0, 0]).all()
    with refusal(pg.KernelFault, "this view reaches outside out"):
        kernel[2](out, 4, 7)


def test_overlapping_tiles_are_added_atomically(backend):
    kernel = tile("""
        #[cutile::entry()]
        unsafe fn sliding(sums: &Tensor<i32, { [8] }>, x: &Tensor<i32, { [-1] }>) {
            let every: StridedView<i32, { [8] }, { [3] }, { [0] }> =
                make_strided_view(x, shape![8], padding::Zero);
            let (at, token) = ([get_tile_block_id().0], new_token_unordered());
            let part = load_strided_view_tko(&every, at, token, ordering::Relaxed, scope::TileBlock).0;
            let mut whole = sums.partition_full_mut(shape![8]);
            atomic_red_view_tko(&mut whole, part, [0], atomic::Add, ordering::Relaxed, scope::Device);
        }
    """)
    x, sums = distinct(14, "i4"), np.zeros(8, "i4")
    kernel[3](sums, x)
    np.testing.assert_array_equal(sums, x[:8] + x[3:11] + x[6:])


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        ("«x.store(t)»;", pg.OwnershipError, "&mut Tensor"),
        ("«z.partition_full_mut(s)».load([0]);", pg.OwnershipError, "only its own piece"),
        ("let u = «load_tile_like_1d»(x, z);", pg.CompileError, "Write x.load_like(z)."),
        ("let u = program_id(«3»);", pg.CompileError, "axes 0, 1 and 2"),
        ("make_tensor_view(«x.as_ptr()», s, const_array![1], x.token());", pg.CompileError, "*const"),
        ("«x.partition(s).store(t, [0])»;", pg.OwnershipError, "read-only"),
        ("z.store(«max_tile(t, 2.0)»);", pg.CompileError, "x.broadcast(shape)"),
        ("z.store(«t * constant(1.0, shape![1])»);", pg.CompileError, "does not broadcast"),
        ("z.store(«t + constant(1i32, s)»);", pg.CompileError, "convert_tile"),
        ("z.store(«constant(1.0, shape![4])»);", pg.CompileError, "Tile<f32, {[8]}> is expected"),
        ("let u: Tile<f16, { [8] }> = «t»;", pg.CompileError, "convert_tile"),
        ("let u = «t < t»;", pg.CompileError, "lt_tile"),
        ("let u = «t.broadcast(shape![2, 8])»;", pg.CompileError, "reshape"),
        ("let u = iota(«shape![6]»);", pg.CompileError, "power of two"),
        ("let u = «exp2(t)»;", pg.CompileError, "takes 2 arguments"),
        ("let u = exp2(t, «nan::Enabled»);", pg.CompileError, "ftz::Disabled"),
        ("let u = addf(t, t, «rounding::Zero», ftz::Disabled);", pg.CompileError, "directed rounding"),
        ("let u: Tile<«f4e2m1fn», { [8] }> = convert_tile(t);", pg.CompileError, "and 4-bit floats"),
    ],
)
def test_a_mistake_is_named_where_it_stands(body, kind, words):
    source = f"""
        #[cutile::entry()]
        fn k(z: &mut Tensor<f32, {{ [8] }}>, x: &Tensor<f32, {{ [-1] }}>) {{
            let (s, t) = (z.shape(), z.load());
            {body}
        }}
    """
    with refusal(kind, words, at=source):
        marked_kernel("tile", source)


def test_a_constant_tile_is_an_operand_of_a_matmul(backend):
    k = tile("""
        #[cutile::entry()]
        fn k(c: &mut Tensor<i32, { [16, 16] }>) {
            let (a, b) = (constant(-3i8, shape![16, 32]), constant(2i8, shape![32, 16]));
            c.store(mma(a, b, c.load()));
        }
        """)
    c = np.ones((16, 16), "i4")
    run(k, pg.partition(c, (16, 16)), targets=("sm_80",))
    assert (c == 1 - 6 * 32).all()
