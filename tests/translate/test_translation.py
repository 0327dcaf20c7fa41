"""What `pg.translate` writes, refuses and shows."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import playground as pg
from playground.frontend.core import builtins
from playground.frontend.core.builtins.table import Builtin
from playground.ir import elementwise, ops
from playground.ir.values import Value
from playground.translate import translation as runtime
from support import distinct, simt, tile, unsafe_simt

from .trips import normal, translated

VECADD = """
    @contract(block=256, requires="a.size == c.size")
    def vecadd(c: Disjoint[f32], a: Tensor[f32], b: Tensor[f32]):
        i = index_1d()
        if i < c.size:
            c[i] = a[i] + b[i]
    """
MATMUL = """
    def matmul(c: Partition[f32], a: Tensor[f32], b: Tensor[f32], K: Const[int]):
        M, N = c.shape
        acc = zeros((M, N), f32)
        for k in range(cdiv(a.shape[1], K)):
            acc = mma(load(a, (bid(0), k), (M, K)), load(b, (k, bid(1)), (K, N)), acc)
        c.store(acc)
    """


def vectors():
    return np.zeros(300, "f4"), normal(300), distinct(300)


def html_of(translation):
    return translation._repr_mimebundle_()[0]["text/html"]


def test_vecadd_is_safe_cuda_oxide_and_the_arrays_do_not_change(backend):
    arguments = vectors()
    t = translated(simt(VECADD), *arguments, to="rust")
    assert not arguments[0].any()
    assert repr(t) == "Translation(vecadd to cuda-oxide, same results)"
    assert t.source.endswith("""\
    #[kernel]
    #[launch_bounds(256)]
    #[launch_contract(domain = 1, block = (256, 1, 1), requires = (a.len() == c.len()))]
    pub fn vecadd(mut c: DisjointSlice<f32>, a: &[f32], b: &[f32]) {
        let i = thread::index_1d().get();
        if let Some(c_own) = c.get_mut(thread::index_1d()) {
            *c_own = a[i] + b[i];
        }
    }
}
""")


def test_tile_sizes_stay_generic(backend):
    a, b, c = distinct((20, 12)) % 7, distinct((12, 24)) % 5, np.zeros((20, 24), "f4")
    t = translated(tile(MATMUL), pg.partition(c, (16, 16)), a, b, K=16)
    assert "fn matmul<const M: i32, const N: i32, const K: i32>(" in t.source
    assert "unsafe" not in t.source
    tile(t.source)(pg.partition(c, (8, 32)), a, b, K=4)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize(
    "use", ["3 if N > 100000 else 1", "96 // N", "min(N, 64)", "int(sqrt(N))", "N.bit_length()"]
)
def test_a_constant_that_decides_something_is_fixed(sim, use):
    t = translated(simt(f"def k(out, N: Const[int]):\n    out[grid(1)] = {use}")[1, 4], np.zeros(4, "i4"), 16)
    assert list(t.arguments) == ["out"]
    assert "N = 16, which is no longer a parameter" in html_of(t)


def test_names_helpers_constants_and_comments_are_kept(sim):
    k = simt('''
        WIDTH = 8  # threads a row

        def clamp(value, low, high):
            """Keeps it within bounds."""
            return min(max(value, low), high)

        def k(out, x):
            type = grid(1)

            # Twice, with other bounds.
            out[type] = clamp(x[type % (WIDTH // 2)], 0.0, 1.0) + clamp(x[type], -2.5, 2.5)
        ''')
    source = translated(k[1, 8], normal(8), normal(8)).source
    for kept in (
        "// threads a row\n    const WIDTH: usize = 8;",
        "/// Keeps it within bounds.\n    #[device]\n    fn clamp(value: f32, low: f32, high: f32) -> f32 {",
        "let type_ = thread::index_1d().get();\n\n        // Twice, with other bounds.",
        "clamp(x[type_ % (WIDTH / 2)], 0.0, 1.0) + clamp(x[type_], -2.5, 2.5)",
    ):
        assert kept in source
    assert source.count("fn clamp") == 1


def test_the_source_takes_the_call_of_the_original(backend):
    k = simt("def flip(out, x):\n    out[threadIdx.x, blockIdx.x] = x[blockIdx.x, threadIdx.x]")
    out, x = np.zeros((5, 3), "f4"), distinct((3, 5))
    t = translated(k[3, 5], out, x)
    assert list(t.arguments) == ["out", "x", "out_cols", "x_cols"]
    rust = simt(t.source)[3, 5]
    rust(out, x)
    np.testing.assert_array_equal(out, x.T)
    with pytest.raises(pg.LaunchError, match=r"x_cols cannot be taken from x, which has shape \(15,\)"):
        rust(out, x.ravel())


def test_the_display_has_both_sources_owners_and_opt_outs(sim):
    k = simt("""
        def reverse(out, x):
            s = shared.array(8, f32)  # <b>
            s[threadIdx.x] = x[threadIdx.x]
            syncthreads()
            with unsafe():
                out[threadIdx.x] = s[7 - threadIdx.x]
        """)
    t = translated(k[1, 8], normal(8), distinct(8))
    assert repr(t) == "Translation(reverse to cuda-oxide, 2 unsafe, same results)"
    html = html_of(t)
    for shown in (
        "bit for bit",
        "x: &amp;[f32]",
        "Before the launch",
        "is shared memory",
        "opts out",
        "&lt;b&gt;",
    ):
        assert shown in html


def test_a_wrong_translation_is_reported(sim, monkeypatch):
    write = runtime.write

    def mistaken(subject, target):
        output = write(subject, target)
        return replace(output, source=output.source.replace("a[i] + b[i]", "a[i] - b[i]"))

    monkeypatch.setattr(runtime, "write", mistaken)
    t = pg.translate(simt(VECADD), *vectors())
    assert (t.agrees, repr(t)) == (False, "Translation(vecadd to cuda-oxide, results differ)")
    assert t.outcome.startswith("The results differ in c: at [0]")


def test_a_kernel_that_cannot_run_is_still_translated(sim):
    k = simt("def k(out):\n    out[0] = grid(1)")
    for launch, why in ((k, "nothing says how many threads"), (k[1, 2], "RaceError")):
        t = pg.translate(launch, np.zeros(2, "i4"))
        assert t.agrees is None
        assert "get_unchecked_mut(0)" in t.source
        assert why in html_of(t)


def test_a_barrier_that_was_opted_out_stays_so(sim):
    k = unsafe_simt("def k(out):\n    if grid(1) < 3:\n        grid_sync()\n        out[grid(1)] = 1")
    t = pg.translate(k[2, 5], np.zeros(10))
    assert t.agrees is None
    assert "bit for bit. The original races" in t.outcome
    assert "needs --unsafe" in html_of(t)


@pytest.mark.parametrize(
    ("track", "statement", "dtype", "message"),
    [
        (simt, "x[0] = lgamma(x[1])", "f4", "cuda-oxide has no function lgamma"),
        (simt, "atomic.max(x, 0, 1.0)", "f2", "cuda-oxide has no atomic max on f16"),
        (simt, "x[0] = x[1]", ml_dtypes.bfloat16, "cuda-oxide has no type for bf16"),
        (tile, "store(x, 0, erfc(load(x, 0, 2)))", "f4", "cutile-rs has no function erfc"),
    ],
)
def test_what_upstream_lacks_is_refused_by_name(sim, track, statement, dtype, message):
    with pytest.raises(pg.CompileError, match=message) as caught:
        pg.translate(track(f"def k(x):\n    {statement}"), np.zeros(2, dtype))
    assert caught.value.line == 3
    assert "^^^" in str(caught.value)


class Pause(ops.Op):
    """An op that translation has never heard of."""


@pytest.fixture
def additions(monkeypatch):
    """What a contributor might add, with no change to translation: a built-in, a function and an op."""

    def twice(b, x: Value):
        return b.apply("add", x, x)

    def sinc(b, x: Value):
        return b.apply("sinc", x)

    def pause(b, x: Value):
        b.emit(Pause)
        return x

    monkeypatch.setitem(elementwise.TABLE, "sinc", replace(elementwise.TABLE["sin"], numpy=np.sinc))
    for function in (twice, sinc, pause):
        monkeypatch.setitem(builtins.TABLE, function.__name__, Builtin(function.__name__, function))


@pytest.mark.parametrize(("track", "to"), [(simt, "rust"), (tile, "rust"), (tile, "cutile")])
def test_a_new_builtin_shows_as_its_ops_and_a_new_op_is_refused_by_name(sim, additions, track, to):
    def calling(name):
        k = track(f"def k(x):\n    a = x[1]\n    x[0] = {name}(a)")
        return k[1] if track is tile else k[1, 1]

    assert "a + a" in translated(calling("twice"), normal(2), to=to).source
    for name, message in (("sinc", "has no function sinc of f32"), ("pause", "for the operation Pause")):
        with pytest.raises(pg.CompileError, match=message) as caught:
            pg.translate(calling(name), normal(2), to=to)
        assert caught.value.line == 4


def test_builtins_that_the_target_has_too_are_kept(sim):
    k = tile("""
        STEP = 4
        ROW = 3
        def k(z: Partition, x):
            for j in range(cdiv(x.shape[1], STEP)):
                z.store(load(x, (ROW, j), (1, 4)).astype(tf32))
        """)
    source = translated(k, pg.partition(normal(1, 4), (1, 4)), normal(5, 8), to="cutile").source
    for kept in ("ct.cdiv(x.shape[1], STEP)", "ct.load(x, (ROW, j), ", "ct.tfloat32"):
        assert kept in source


def test_constant_arrays_and_complex_arguments_are_refused(sim):
    k = simt("def k(x):\n    x[0] = 1\n    x[1] = TABLE[i32(x[0])]", {"TABLE": normal(4)})
    with pytest.raises(pg.CompileError, match="TABLE is a constant array") as caught:
        pg.translate(k[1, 1], normal(2))
    assert caught.value.line == 4
    k = simt("def k(x):\n    x[0] = abs(x[1] * 2j)")
    with pytest.raises(pg.CompileError, match=r"(?s)x is complex64.*imaginary parts as two arguments of f32"):
        pg.translate(k[1, 1], normal(2, dtype="c8"))
    translated(k[1, 1], normal(2))


def test_wrong_calls(sim):
    k, (c, a, b) = simt(VECADD), vectors()
    with pytest.raises(pg.CompileError, match="Did you mean rust"):
        pg.translate(k, c, a, b, to="rusty")
    with pytest.raises(pg.CompileError, match="in Python already"):
        pg.translate(k, c, a, b, to="python")
    with pytest.raises(pg.LaunchError, match="needs a kernel"):
        pg.translate(VECADD, c, a, b)
    with pytest.raises(pg.OwnershipError):
        pg.translate(k, c, c, b)


def test_a_helpers_tile_gets_its_generic_shape_back(sim):
    """Upstream's JIT compares the types of an operator's operands as text."""
    k = tile(
        "def square(t):\n    return t * t\ndef k(z: Partition):\n    z.store(square(z.load()) + z.load())"
    )
    assert ".reshape(shape![B]);" in translated(k, pg.partition(normal(8), 4)).source
