"""Arrays of more than 2^31 elements. Every element is checked, against a pattern whose period is a prime."""

import pytest
from refusals import refusal

import playground as pg
from support import simt, tile

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu

PERIOD = 251
ROWS, COLUMNS = 33_500, 256 * PERIOD
DEVICE = "cuda"
INCREMENT = "def k(z: Partition, x: Tensor): z.store(load_tile_like(x, z) + 1)"


@pytest.fixture(autouse=True)
def _on_the_gpu():
    with pg.use("gpu"):
        yield
    torch.cuda.empty_cache()


def pattern():
    return torch.arange(PERIOD, dtype=torch.uint8, device=DEVICE).repeat(ROWS * COLUMNS // PERIOD)


def test_a_threads_index_goes_past_two_billion():
    z = torch.zeros_like(x := pattern())
    simt(f"""
        @contract(block=1024)
        def k(z: Disjoint):
            i = index_1d()
            if i < z.size:
                z[i] = i % {PERIOD}
    """)(z)
    assert torch.equal(z, x)


def test_a_few_threads_stride_over_it_all():
    z = torch.zeros_like(x := pattern())
    simt("""
        def k(z: Mut, x):
            for i in range(grid(1), z.size, gridsize(1)):
                z[i] = x[x.size - 1 - i]
    """)[1024, 256](z, x)
    assert torch.equal(z, PERIOD - 1 - x)


def test_a_partition_covers_it_all():
    z = torch.zeros_like(x := pattern())
    tile(INCREMENT)(pg.partition(z, 4096), x)
    assert torch.equal(z, x + 1)


@pytest.mark.parametrize("track", ["tile", "simt"])
@pytest.mark.parametrize("view", [(slice(1, None), slice(3, None)), (slice(None, None, ROWS - 1), slice(5))])
def test_a_view_of_a_matrix_whose_sides_are_small(track, view):
    """The second view has ten elements, and only its offsets are large."""
    z = torch.zeros_like(x := pattern().view(ROWS, COLUMNS))
    if track == "tile":
        tile(INCREMENT)(pg.partition(z[view], (16, 256)), x[view])
    else:
        simt("""
            @contract(block=(32, 8))
            def k(z: Disjoint, x):
                i = index_2d()
                column, row = grid(2)
                if row < z.shape[0] and column < z.shape[1]:
                    z[i] = x[row, column] + 1
        """)(z[view], x[view])
    expected = torch.zeros_like(x)
    expected[view] = x[view] + 1
    assert torch.equal(z, expected)


def test_a_fault_at_the_far_end_names_its_index():
    x = pattern()
    with refusal(pg.KernelFault, f"x[{len(x)}] is out of range"):
        simt("def k(z: Mut, x): z[grid(1)] = x[x.size - 31 + grid(1)]")[1, 32](x[:32].clone(), x)
