"""Seeded random ways of writing attention give NumPy's answer at the tile stage, once lowered, and on a GPU.

They exercise the passes on masks, scales and exponents, and the schedules of a softmax between matmuls.
PLAYGROUND_RANDOM_PROGRAMS sets how many run.
"""

import os
import random

import ml_dtypes
import numpy as np
import pytest

import playground as pg
from benchmarks import textbook_attention
from needs import needs_nvrtc
from playground.ir import ops
from playground.ir.walk import walk
from support import run, run_lowered, tile

COUNT = int(os.environ.get("PLAYGROUND_RANDOM_PROGRAMS", "24"))
# Each means the same to NumPy. `shift` makes some integers wrap.
MASKS = [
    "columns <= rows",
    "rows - columns >= 0",
    "~(columns > rows + 7)",
    "(columns <= rows) & (rows - columns < 150)",
    "(abs(rows - columns) <= 140) | (columns < 2)",
    "columns // 16 <= rows // 16",
    "minimum(rows, 170) * 2 >= columns",
    "(columns + shift > 0) | (columns == 0)",
    "columns % 3 == 0",
    "columns >= 0",
]
MASKINGS = [
    "s = where(seen, s, -inf)",
    "s = where(~seen, -1e30, s)",
    "s = s + where(seen, 0.0, -1e30)",
    "if j * N >= 0 * bid(0): s = where(seen, s, -inf)",
]
SCALES = {"/ math.sqrt(D)": None, "* D**-0.5": None, "* scale": None, "/ (1 / scale)": None, "": 1}
KERNEL = """
    def k(out: Partition, q: Tensor, k: Tensor, v: Tensor, scale: f32, shift: i32, N: Const[int]):
        M, D = out.shape
        query, rows = load_tile_like(q, out), bid(0) * M + arange(M, i32)[:, None]
        top, weight, acc = full((M, 1), -1e30, f32), zeros((M, 1)), zeros((M, D))
        for j in range(cdiv(k.shape[0], N)):
            columns = i32(j * N) + arange(N, i32)[None, :]
            seen = {mask}
            s = mma({query}, load(k, (j, 0), (N, D)).T, zeros((M, N))) {scale}
            {masking}
            new = max(top, max(s, axis=1, keepdims=True))
            shrink = {exp}(top - new)
            {early}
            p = {exp}(s - new)
            top, weight = new, weight * shrink + sum(p, axis=1, keepdims=True)
            values = load(v, (j, 0), (N, D))
            {update}
        out.store(acc / weight)
"""


def softmax_times(scores, v):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ v.astype("f8")


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_attention(seed, backend):
    pick, rng = random.Random(seed).choice, np.random.default_rng(seed)
    mask, scaling, exp = MASKS[seed % len(MASKS)], pick(list(SCALES)), pick(["exp", "exp", "exp2"])
    early, update = pick(
        [
            ("", "acc = mma(p.astype(v.dtype), values, acc * shrink)"),
            ("", "acc = acc * shrink + p.astype(v.dtype) @ values"),
            ("acc *= shrink", "acc += p.astype(v.dtype) @ values"),
        ]
    )
    query = pick(["query", "query", "load_tile_like(q, out)"])
    source = KERNEL.format(
        mask=mask, scale=scaling, masking=pick(MASKINGS), exp=exp, early=early, update=update, query=query
    )
    arch, M = pick([("sm_90", 64), ("sm_90", 128), ("sm_90", 128), ("sm_90", 16), ("sm_80", 64)])
    kernel = tile(source).options(arch=arch, stages=pick([None, None, 2, 3]))
    N, D, length, dtype = pick([32, 64]), 32, pick([192, 192, 201, 9]), pick(["f2", ml_dtypes.bfloat16])
    scale, shift = pick([0.2, 0.2, -0.2, 0, 4]) if "scale" in scaling else D**-0.5, 2**31 - 100
    # Large scores leave the quick path of the exponent.
    q, k, v = (rng.integers(-3, 4, (3, length, D)) * [[[pick([0.25, 0.25, 4])]], [[1]], [[1]]]).astype(dtype)
    rows, columns = np.arange(length, dtype="i4")[:, None], np.arange(length, dtype="i4")[None, :]
    seen = eval(mask, {"rows": rows, "columns": columns, "shift": shift, "minimum": np.minimum})
    scores = (
        q.astype("f8") @ k.astype("f8").T * (SCALES[scaling] or scale) * np.log(2 if exp == "exp2" else np.e)
    )
    exact = softmax_times(np.where(seen, scores, -np.inf), v)
    for launch, extra in ((run, {"targets": (arch,) * (seed % 8 == 0)}), (run_lowered, {})):
        out = np.zeros((length, D), dtype)
        launch(kernel, pg.partition(out, (M, D)), q, k, v, scale, shift, N, **extra)
        np.testing.assert_allclose(
            out.astype("f8"), exact, atol=4e-3 if dtype == "f2" else 3e-2, err_msg=source
        )


@pytest.mark.parametrize("name", ["divided", "biased"])
def test_huge_scores_and_special_values_give_what_the_source_says(name, backend):
    q, k, v = np.random.default_rng(0).normal(size=(3, 4, 128, 32)).astype(ml_dtypes.bfloat16)
    q[0] *= 1e15
    q[1, 5, 0], k[2, 70, 3], v[3, 100, 1] = np.nan, np.inf, np.inf
    with np.errstate(all="ignore"):
        exact = softmax_times(q.astype("f8") @ k.astype("f8").swapaxes(1, 2) / 32**0.5, v)
    for launch in (run, run_lowered):
        out = np.zeros_like(q)
        launch(getattr(textbook_attention, name), pg.partition(out, (1, 64, 32)), q, k, v, False, 32)
        np.testing.assert_allclose(out.astype("f8"), exact, atol=2e-2)


@pytest.mark.parametrize("causal", [False, True])
def test_scores_that_are_rounded_to_f16_give_the_same_once_lowered(causal, backend):
    """The scores are so large that their rounding changes the weights."""
    q, k, v = np.random.default_rng(1).integers(0, 9, (3, 2, 200, 64)).astype("f2")
    q *= 8
    scores = (q.astype("f4") @ k.astype("f4").swapaxes(1, 2)).astype("f2").astype("f8") / 8
    exact = softmax_times(np.where(np.tri(200, dtype=bool) | (not causal), scores, -np.inf), v)
    for launch in (run, run_lowered):
        out = np.zeros_like(q)
        launch(textbook_attention.by_operator, pg.partition(out, (1, 64, 64)), q, k, v, causal, 64)
        np.testing.assert_allclose(out, exact, atol=1e-2)


@needs_nvrtc
@pytest.mark.parametrize(("name", "length"), [("divided", 256), ("by_operator", 250), ("biased", 256)])
def test_a_textbook_attention_has_a_usual_path_with_no_mask_and_no_division(name, length):
    heads = np.zeros((1, length, 128), "f2")
    arguments = pg.partition(heads.copy(), (1, 128, 128)), heads, heads, heads, True, 128
    compiled = getattr(textbook_attention, name).compile(*arguments, arch="sm_90")
    assert compiled.notes == ()
    assert "C75" not in compiled._build.binary.log
    branches = (op for op in compiled._build.lowered.all_ops if isinstance(op, ops.If))
    (usual,) = (op.then for op in branches if op.condition.name == "nothing_is_masked")
    on_scores = {op.name for op in usual if isinstance(op, ops.Elementwise) and op.result.shape == (64,)}
    assert on_scores - {"cast"} == {"fma", "exp2_ftz"}
    assert not any(isinstance(op, ops.Table) for op in walk(usual))
