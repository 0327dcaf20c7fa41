"""Launching Triton kernels: arrays as pointers, the verbs, autotune and heuristics, and adoption."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from triton_dialect import peer
from triton_dialect.kernels import ADD, IMPORTS

import playground as pg
from support import distinct, run, tile

COPY = """
@triton.jit
def copy(out, x, m, n, out_m, out_n, x_m, x_n):
    rows, columns = tl.program_id(0) * 4 + tl.arange(0, 4)[:, None], tl.arange(0, 16)[None, :]
    mask = (rows < m) & (columns < n)
    tl.store(out + rows * out_m + columns * out_n, tl.load(x + rows * x_m + columns * x_n, mask) + 1, mask)
"""

VIEWS = {
    "transposed": lambda a: a[:10, :6].copy().T,
    "sliced": lambda a: a[3:9, 2:12],
    "stepped": lambda a: a[::3, ::2][:6, :10],
    "reversed": lambda a: a[8:2:-1, 12:2:-1],
    "broadcast": lambda a: np.broadcast_to(a[0, :10], (6, 10)),
    "sliding": lambda a: np.lib.stride_tricks.sliding_window_view(a[0, :15], 10),
}


def strides(array):
    return [stride // array.itemsize for stride in array.strides]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_an_input_with_any_strides(backend, view):
    x, out = view(distinct((20, 24))), np.zeros((6, 10), "f4")
    run(tile(IMPORTS + COPY)[(2,)], out, x, 6, 10, 10, 1, *strides(x))
    np.testing.assert_array_equal(out, x + 1)


@pytest.mark.parametrize("name", ["sliced", "stepped", "reversed"])
def test_an_output_with_gaps_leaves_them_alone(backend, name):
    whole, expected, x = distinct((20, 24)), distinct((20, 24)), distinct((6, 10))
    out, copy = VIEWS[name](whole), tile(IMPORTS + COPY)[(2,)]
    VIEWS[name](expected)[...] = x + 1
    run(copy, out, x, 6, 10, *strides(out), 10, 1)
    np.testing.assert_array_equal(whole, expected)
    with pytest.raises(pg.KernelFault):
        copy(out, x, 5, 11, *strides(out), 10, 1)
    VIEWS[name](expected)[...] = out
    np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize("side", [8, 256])
def test_reading_a_gap_is_a_fault(backend, side):
    x, out = distinct((side, side))[:, :5], np.zeros((side, 5), "f4")
    copy = tile(IMPORTS + COPY)[(side // 4,)]
    copy(out, x, side, 5, 5, 1, side, 1)
    np.testing.assert_array_equal(out, x + 1)
    with pytest.raises(pg.KernelFault, match="not an element of x"):
        copy(out, x, side, 5, 5, 1, 5, 1)


def test_the_gaps_are_exactly_the_elements_that_are_not_its_own(sim):
    read = tile(IMPORTS + "@triton.jit\ndef read(x, at):\n    tl.store(x + at, 0)")[(1,)]
    whole = np.arange(60).reshape(3, 4, 5)
    for view in (whole[:, :3, :2], whole[::2, :, ::2], whole[:, 1, ::-2].T):
        first, own = int(view.flat[0]), set(view.flat)
        for element in range(60):
            copied = np.lib.stride_tricks.as_strided(whole.copy().ravel()[first:], view.shape, view.strides)
            if element in own:
                read(copied, element - first)
            else:
                with pytest.raises(pg.KernelFault):
                    read(copied, element - first)


def test_in_place_and_interleaved(backend):
    add, copy = tile(IMPORTS + ADD), tile(IMPORTS + COPY)
    x = distinct((10, 10))
    add[(1,)](x, x.ravel(), x.T, 100, BLOCK=128)
    np.testing.assert_array_equal(x, 2 * distinct((10, 10)))
    copy[(3,)](x[:, ::2], x[:, 1::2], 10, 5, 10, 2, 10, 2)
    np.testing.assert_array_equal(x[:, ::2], x[:, 1::2] + 1)
    with pytest.raises(pg.RaceError):
        copy[(3,)](x, x, 10, 10, 10, 1, 1, 10)


@pytest.mark.parametrize("size", [64, 8192])
def test_one_argument_may_lie_inside_another(backend, size):
    add, whole = tile(IMPORTS + ADD)[(size // 32,)], distinct(2 * size + 3)
    expected = whole.copy()
    expected[-size:] += expected[:size]
    run(add, whole, whole[-size:], whole[-size:], size, BLOCK=32)
    np.testing.assert_array_equal(whole, expected)
    with pytest.raises(pg.KernelFault):
        add(whole[: size - 1], whole[-size:], whole, size, BLOCK=32)
    with pytest.raises(pg.RaceError):
        add(whole, whole, whole[1:], size, BLOCK=32)


def test_scalar_arguments_have_tritons_types(backend):
    source = """
        @triton.jit(do_not_specialize=["plain"])
        def k(out, one, plain, large, real, flag, wide: tl.int64, double: tl.float64):
            values = (one, plain, large, real, flag, wide, double)
            tl.store(out, (tl.full((), 0, tl.int8) + one).dtype.primitive_bitwidth)
            for n in tl.static_range(1, 7):
                tl.store(out + n, values[n].dtype.primitive_bitwidth)
    """
    out = np.zeros(7, "i4")
    tile(IMPORTS + textwrap.dedent(source))[(1,)](out, 1, 1, 2**31, np.float64(2), True, 1, 0.5)
    assert out.tolist() == [8, 32, 64, 32, 1, 64, 64]


def test_the_verbs(backend):
    add = tile(IMPORTS + ADD)[lambda meta: (-(-meta["n"] // meta["BLOCK"]),)]
    x, z = pg.arange(100, dtype="f4"), pg.zeros(100)
    given = {"BLOCK": 64, "num_warps": 2, "num_stages": 3}
    assert add.check(x, x, z, 100, **given).block == (64, 1, 1)
    assert "add" in add.compile(x, x, z, 100, **given).cuda
    assert not add.trace(x, x, z, 100, **given).findings
    assert add.time(x, x, z, 100, **given).work.bytes_moved
    assert not z.to_host().any()
    first = add.lazy(x, x, z, 100, **given)
    add.lazy(first[2], first[2], pg.zeros(100), 100, **given).sync()
    np.testing.assert_array_equal(z.to_host(), 2 * np.arange(100))


def test_experiments_vary_its_constexprs(sim):
    add = tile(IMPORTS + ADD)[lambda meta: (-(-meta["n"] // meta["BLOCK"]),)]
    x, z = distinct(300), np.zeros(300, "f4")
    tuned = pg.autotune(add, x, x, z, 300, BLOCK=[64, 128], num_warps=[1, 2], remember=False)
    tuned(x, x, z, 300)
    assert len(tuned.ranking) == 4
    np.testing.assert_array_equal(z, 2 * x)
    with pytest.raises(pg.CompileError, match="not translated"):
        pg.translate(add, x, x, z, 300, 64, to="rust")


def test_grids(backend):
    add, x = tile(IMPORTS + ADD), np.zeros(0, "f4")
    assert add[(0,)](x, x, x.copy(), 0, 16).grid == (0, 1, 1)
    for launch, words in (
        (add, "grid"),
        (add[lambda _: (1.5,)], "integer"),
        (add[lambda _: ()], "dimensions"),
    ):
        with pytest.raises(pg.LaunchError, match=words):
            launch(x, x, x.copy(), 0, 16)
    with pytest.raises(pg.LaunchError, match="BLOCK"):
        add[(1,)](x, x, x, 0)
    with pytest.raises(pg.LaunchError, match="num_wraps"):
        add[(1,)](x, x, x, 0, 16, num_wraps=4)


def test_a_repeated_launch_follows_its_scalars(backend):
    add, x, z = tile(IMPORTS + ADD)[(64,)], pg.ones(8192), pg.zeros(8192)
    for n in (32, 1, 3, 4096, 4112, 8191, 8192):
        add(x, x, z, n, BLOCK=128)
        assert np.count_nonzero(z.to_host()) == max(n, 32)


TUNED = """
def sizes():
    return [triton.Config({"BLOCK": n}, num_warps=n // 32, pre_hook=calls.append) for n in LENGTHS]

LENGTHS = [n * 32 for n in (8, 1, 2)]

def not_too_long(configs, named, **_):
    return [each for each in configs if each.kwargs["BLOCK"] <= named["n"]]

@triton.autotune(sizes(), key=["n"], reset_to_zero=["total"],
                 prune_configs_by={"early_config_prune": not_too_long})
@triton.heuristics({"EVEN": lambda named: named["n"] % named["BLOCK"] == 0})
@triton.jit
def add_up(total, x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(total, tl.sum(tl.load(x + at) if EVEN else tl.load(x + at, at < n)))
"""


def check_tuned(kernel, calls):
    x, total = distinct(100), np.array([7], "f4")
    launch = kernel[lambda meta: (-(-meta["n"] // meta["BLOCK"]),)]
    launch.check(total, x, 100)
    assert total[0] == 7
    launch(total, x, 100)
    assert total[0] == x.sum()
    assert kernel.best_config.kwargs["BLOCK"] in (32, 64)
    assert calls[-1]["BLOCK"] == kernel.best_config.kwargs["BLOCK"]
    # As in Triton, a launch that does not search does not reset.
    launch(total, x, n=100)
    assert total[0] == 2 * x.sum()
    with pytest.raises(pg.LaunchError, match="autotune chooses"):
        launch(total, x, 100, BLOCK=32)


def test_autotune_and_heuristics(backend):
    check_tuned(tile(IMPORTS + TUNED, {"calls": (calls := [])}), calls)


def test_adopting_real_tritons_kernel(backend, tmp_path):
    pytest.importorskip("triton")
    module = peer.load(f"{IMPORTS}calls = []\n{TUNED}", tmp_path / "tuned.py")
    check_tuned(pg.tile(module.add_up), module.calls)


@pytest.mark.parametrize("interpreted", [False, True])
def test_adopting_its_helpers_and_globals(sim, tmp_path, interpreted):
    triton = pytest.importorskip("triton")
    source = """
        from triton.language.extra.libdevice import tanh
        from triton.language import constexpr, sigmoid
        import types
        own = types.ModuleType("own")
        own.TWO = tl.constexpr(2)
        MODE, HALF = tl.constexpr("on"), tl.float16

        @triton.jit
        def squashed(x, M: constexpr):
            N: constexpr = own.TWO
            return N * tanh(x) + sigmoid(x) if M == MODE else x

        @triton.jit
        def k(out, x, F: tl.constexpr, DTYPE: tl.constexpr):
            at = tl.arange(0, 4)
            tl.store(out + at, F(squashed(tl.load(x + at), "on"), "off").to(DTYPE).to(HALF))
    """
    module = peer.load(IMPORTS + textwrap.dedent(source), tmp_path / "library.py", interpreted)
    x, out = np.arange(4, dtype="f4"), np.zeros(4, "f4")
    pg.tile(module.k)[(1,)](out, x, module.squashed, triton.language.float32)
    np.testing.assert_allclose(out, 2 * np.tanh(x) + 1 / (1 + np.exp(-x)), rtol=1e-3)
    with pytest.raises(pg.CompileError, match=r"pg\.tile"):
        pg.simt(module.k)


def test_nothing_imports_triton_or_torch():
    script = f"""
import numpy as np, support
names = {{"calls": []}}
kernel = support.tile({IMPORTS + TUNED!r}, names)
kernel[lambda meta: (names["triton"].cdiv(64, meta["BLOCK"]),)](total := np.zeros(1), np.ones(64), 64)
assert total[0] == 64
assert not {{"triton", "torch"}} & sys.modules.keys()
"""
    tests = str(Path(__file__).parents[1])
    subprocess.run([sys.executable, "-c", f"import sys; sys.path[:0] = [{tests!r}]\n{script}"], check=True)
