"""Kernels as libraries, torch.compile and students write them, and the advice on their usual slips."""

import sys

import numpy as np
import pytest
from triton_dialect import peer
from triton_dialect.kernels import ADD, IMPORTS, SOFTMAX
from triton_dialect.test_language import computed, kernel

import playground as pg
from playground.frontend.cells import read_cell
from playground.frontend.python import triton_api
from support import distinct, tile

X = np.array([0.25, 1, 4, 9], "f4")


def applying(imports, expression):
    body = f"at = tl.arange(0, 4)\nx = tl.load(p + at)\ntl.store(out + at, {expression})"
    out = np.zeros(4, "f4")
    kernel("out, p", body, imports)[(1,)](out, X)
    return out


def test_imports_that_allow_for_any_version_of_triton():
    imports = """
    if newer_than("3.0"):
        try:
            from triton.language.extra.libdevice import rsqrt
        except ModuleNotFoundError:
            from triton.language.extra.elsewhere import rsqrt
    else:
        from triton.language.math import rsqrt
    """
    np.testing.assert_allclose(applying(imports, "rsqrt(x)"), X**-0.5, rtol=1e-6)


def test_a_choice_between_different_imports_is_not_guessed():
    imports = """
    if FAST:
        from triton.language import exp2 as exp
    else:
        from triton.language import exp
    """
    with pytest.raises(pg.CompileError, match="host code"):
        applying(imports, "exp(x)")


def test_the_imports_of_torch_compile_need_no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    imports = "from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math"
    np.testing.assert_allclose(applying(imports, "libdevice.tanh(tl_math.log(x))"), np.tanh(np.log(X)), 1e-6)


@pytest.mark.parametrize(
    ("imports", "call"),
    [("import own_helpers as own", "own.scaled(x)"), ("from own_helpers import scaled", "scaled(x)")],
)
def test_a_cell_imports_helpers_from_a_module(tmp_path, monkeypatch, imports, call):
    source = f"""{IMPORTS}from triton.language.standard import _log2, _sum_combine
@triton.jit
def scaled(x):
    return _sum_combine(x, x) * _log2(8)
"""
    monkeypatch.setitem(sys.modules, "own_helpers", peer.load(source, tmp_path / "own_helpers.py"))
    np.testing.assert_array_equal(applying(imports, call), 6 * X)


def test_a_module_that_is_absent_matters_only_if_it_is_used():
    np.testing.assert_array_equal(applying("from absent_helpers import scaled", "x"), X)
    with pytest.raises(pg.CompileError, match="importing absent_helpers raised ModuleNotFoundError"):
        applying("from absent_helpers import scaled", "scaled(x)")


def test_ilogb(backend):
    x = np.array([1, 0.3, -8, 1e-40, 0, np.inf, np.nan, 3e38], "f4")
    expected = [0, -2, 3, -133, -(2**31), 2**31 - 1, -(2**31), 127]
    assert computed("tl.extra.libdevice.ilogb(x)", x, "i4").tolist() == expected


def test_a_constant_that_does_not_decide_an_and_leaves_the_tensor_as_it_is():
    np.testing.assert_array_equal(computed("x and True", X), X)


def test_one_program_takes_a_row_of_a_large_vocabulary(backend):
    x = distinct((1, 100_000)) % 7
    y = np.zeros_like(x)
    tile(IMPORTS + SOFTMAX)[(1,)](y, x, x.size, x.size, 1, x.size, 1 << 17, 1, num_warps=32)
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(), rtol=1e-4)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("tl.store(p + tl.arange(0, n), 1)", "BLOCK: tl.constexpr"),
        ("tl.store(p + at, 1, mask=at < n & at > 0)", "Put each comparison in parentheses"),
        ("if at < n:\n    tl.store(p, 1)", r"tl\.where"),
        ("total = 0.0\nfor _ in range(n):\n    total += at\ntl.store(p + at, total)", r"tl\.zeros"),
        ("tl.store(p + at, at.astype(tl.float32))", r"\.to\(tl\.float32\)"),
        ("tl.store(p + p.stride(0), 1)", "as arguments"),
    ],
)
def test_advice_is_in_tritons_words(body, advice):
    with pytest.raises(pg.CompileError, match=advice):
        kernel("p, n", f"at = tl.arange(0, 4)\n{body}")[(1,)](X.copy(), 3)


def test_a_grid_that_is_missing_or_names_no_argument():
    add, arguments = tile(IMPORTS + ADD), (X, X, X.copy(), 4, 4)
    with pytest.raises(pg.LaunchError, match=r"(?s)how many programs.*triton\.cdiv"):
        add(*arguments)
    with pytest.raises(pg.LaunchError, match=r"(?s)BLOCK_SIZE.*by name: .*BLOCK"):
        add[lambda meta: (meta["BLOCK_SIZE"],)](*arguments)


def test_strides_in_bytes_are_pointed_out():
    rows = kernel("y, x, stride", "row = tl.program_id(0)\ntl.store(y + row, tl.load(x + row * stride))")
    x = distinct((4, 8))
    with pytest.raises(pg.KernelFault, match="count strides in bytes"):
        rows[(4,)](X.copy(), x, x.strides[0])


def test_an_offset_that_overflows_back_into_its_array():
    k = kernel("y, x, n", "at = tl.arange(0, 4)\ntl.store(y + at, tl.load(x + at * n * n))")
    (note,) = k[(1,)].trace(X.copy(), X, 1 << 16).notes
    assert "overflows" in note


def test_autotune_shows_its_configurations_and_choices():
    k = tile(
        IMPORTS + '@triton.autotune([triton.Config({"BLOCK": n}) for n in (4, 8)], ["n"])\n' + ADD.lstrip()
    )
    k[(1,)](X, X, X.copy(), 4)
    assert list(k.cache.values()) == [k.best_config]
    assert k.best_config in k.configs


@pytest.mark.parametrize(
    ("option", "advice"), [("", r"boundary_check=\(0,\)"), (", boundary_check=(0,)", "its base, shape")]
)
def test_a_block_pointer_that_leaves_its_array(option, advice):
    k = kernel(
        "p, n",
        f"block = tl.make_block_ptr(p + n, (4,), (1,), (0,), (4,), (0,))\ntl.store(block, 1.0{option})",
    )
    with pytest.raises(pg.KernelFault, match=advice):
        k[(1,)](X.copy(), 2)


def test_a_scalar_takes_new_axes():
    np.testing.assert_array_equal(computed("x + tl.sum(x)[:, None] + tl.max(x)[None, :]", X), X + X.sum() + 9)


def test_reinterpret():
    out = np.zeros(4, "f4")
    tile(IMPORTS + ADD)[(1,)](triton_api.TRITON.reinterpret(X.view("i4"), np.float32), X, out, 4, 4)
    np.testing.assert_array_equal(out, 2 * X)


def test_an_expanded_gradient_is_pointed_out():
    with pytest.raises(pg.KernelFault, match=r"one element that is repeated"):
        tile(IMPORTS + ADD)[(1,)](np.broadcast_to(X[0], (2, 2)), X, X.copy(), 4, 4)


TUNED_IN_A_LOOP = """
configs = []
for length in (2, 4):
    configs.append(triton.Config({"BLOCK": length}))
configs += [triton.Config({"BLOCK": 8})]

@triton.autotune(configs, key=[])
@triton.jit
def k(p, BLOCK: tl.constexpr):
    tl.store(p, BLOCK)
"""


def test_configurations_that_a_loop_collects():
    assert [config.kwargs["BLOCK"] for config in tile(IMPORTS + TUNED_IN_A_LOOP).configs] == [2, 4, 8]


def test_fn_leaves_autotune_out():
    out = np.zeros(1, "f4")
    tile(IMPORTS + TUNED_IN_A_LOOP).fn[(1,)](out, BLOCK=5)
    assert out[0] == 5


def test_a_function_that_launches_a_kernel_is_not_taken_for_one():
    text = f"%%tile\n{IMPORTS}{ADD}\ndef solve(x):\n    add[(1,)](x, x, x, 4, 4)"
    cell = read_cell("In[1]", text, 1, "tile", {}, False)
    assert [function.name for function in cell.functions] == ["add"]
    assert "Skipped solve" in cell.notes[0]


def test_annotations_and_loop_hints_that_triton_ignores():
    before = "kind: tl.dtype = x.dtype\nfor _ in range(2, flatten=True):\n    x += tl.core.CONSTEXPR_0 + 1"
    np.testing.assert_array_equal(computed("x.to(kind)", X, before=before), X + 2)


def test_philox_gives_the_published_answer(backend):
    before = "a, b, c, d = tl.philox(0xFFFFFFFFFFFFFFFF, x, -1, -1, -1)"
    words = "tl.where(at == 0, a, tl.where(at == 1, b, tl.where(at == 2, c, d)))"
    found = computed(words, np.full(4, -1, "i4"), "u4", before)
    assert found.tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
