"""Where a @ct.kernel differs from an unmarked kernel. The values follow from cuTile 1.9's own IR."""

import math

import numpy as np
import pytest

import playground as pg
from support import run, tile


def result_of(expression, x, s=0.0, mark="@ct.kernel", before="pass"):
    kernel = tile(f"""
        import cuda.tile as ct

        {mark}
        def k(out, a, s):
            x = ct.load(a, (0,), (2,))
            {before}
            ct.store(out, (0,), ct.broadcast_to(ct.astype({expression}, ct.float64), (2,)))
    """)
    out = np.zeros(2)
    run(kernel[1], out, np.resize(x, 2), s, targets=())
    return out[0]


TENTH = float(np.float32(0.1))


@pytest.mark.parametrize(
    ("expression", "x", "s", "expected"),
    [
        ("x * s", np.float16(60000), 2.0, 120000),
        ("x * s", np.int32(2**24 + 1), 1.0, 2**24),
        ("x * s", np.float64(1), 0.1, TENTH),
        ("x * 0.1", np.float64(1), 0, TENTH),
        ("x * ct.float64(0.1)", np.float64(1), 0, TENTH),
        ("x * (ct.float64(1) / 10)", np.float64(1), 0, 0.1),
        ("x + 1e300", np.float64(1), 0, math.inf),
        ("x + (0.1 + 0.2 == 0.3)", np.float64(0), 0, 1),
        ("ct.where(x > 5, x, -1e9)", np.float16(1), 0, -math.inf),
        ("x + 100000", np.float16(1), 0, math.inf),
        ("x * ct.astype(2.0, ct.float32)", np.float16(60000), 0, math.inf),
        ("x * ct.float32(2.0)", np.float16(60000), 0, 120000),
        ("x // 0.1", np.float32(1), 0, 10),
        ("x / 1", np.int64(2**24 + 1), 0, 2**24),
        ("ct.sqrt(x)", np.int64(2), 0, float(np.sqrt(np.float32(2)))),
        ("x ** 2049", np.float16(-1), 0, -1),
        ("x ** s", np.float32(-1), 2**24 + 1, -1),
        ("ct.sum(x)", np.uint8(200), 0, 144),
        ("ct.max(x) + ct.int8(127)", np.True_, 0, 128),
        ("ct.wrapping_add(x, 300)", np.int8(100), 0, -112),
        ("ct.arange(2, dtype=ct.int32) + s * s", np.int32(0), 2**16, 0),
        ("x.astype(ct.bool_)", np.float32(0.5), 0, 1),
        ("(-x).astype(ct.int32)", np.int16(-32768), 0, -32768),
        ("abs(x) > 0", np.int16(-32768), 0, 0),
        ("(-x.astype(ct.int32)).astype(ct.int16) > 0", np.int16(-32768), 0, 0),
        ("x + (s and 3)", np.int32(0), 2, 1),
        ("ct.mul(x, 1e30, flush_to_zero=True)", np.float32(1e-40), 0, 0),
        ("ct.truediv(x, 4, flush_to_zero=True)", np.float32(2e-38), 0, 0),
    ],
)
def test_a_marked_kernel_gives_cutiles_value(backend, expression, x, s, expected):
    assert result_of(expression, x, s) == expected


def test_an_unmarked_kernel_keeps_its_own_meaning(backend):
    assert result_of("x * 0.1", np.float64(1), mark="") == 0.1
    assert result_of("sum(x)", np.uint8(200), mark="") == 400


def test_an_annotation_converts_nothing(backend):
    assert result_of("y", np.float32(0), 0.1, before="y: ct.float16 = s") == TENTH


def test_the_default_padding_is_a_real_zero(backend):
    assert result_of("ct.max(ct.load(a, (0,), (4,)))", np.float32(-1)) == 0


def test_a_cells_constant_may_be_none_or_a_string(backend):
    kernel = tile("""
        LATENCY = None
        ORDER = "C"

        @ct.kernel
        def k(out, x):
            ct.store(out, (0,), ct.load(x, (0,), (4,), latency=LATENCY, order=ORDER))
    """)
    kernel[1](out := np.zeros(4, "f4"), np.ones(4, "f4"))
    assert (out == 1).all()


@pytest.mark.parametrize(
    ("expression", "spelling"),
    [
        ("t * 0.1 - 0.1", "(ct.float64(1) / 10)"),
        ("where(t > 0.3, 1e300, -pi) + t", "ct.bitcast(ct.int64("),
        ("(t // 0.1) + (t.astype(f32) // 0.1)", "floor_div("),
    ],
)
def test_a_translation_to_cutile_keeps_what_cutile_would_change(sim, expression, spelling):
    kernel = tile(f"def k(z: Partition, x):\n    t = load_tile_like(x, z)\n    z.store({expression})")
    translation = pg.translate(kernel, pg.partition(np.zeros(8), 8), np.arange(8.0), to="cutile")
    assert translation.agrees
    assert spelling in translation.source


def test_strides_count_elements(sim):
    assert result_of("a.strides[0]", np.ones(2, "f4")) == 1
    assert result_of("a.strides[0]", np.ones(2, "f4"), mark="") == 4
