"""Triton's ways of dividing the work are proved at real sizes, and their near misses are not."""

import random

import numpy as np
import pytest
from triton_dialect.kernels import ADD, IMPORTS, MATMUL, SOFTMAX

import playground as pg
from playground.ir import ops
from playground.runtime.on_simulator import stage
from playground.runtime.wrong_proofs import proved_race_free
from playground.simulator import simulate
from support import distinct, run, run_lowered, tile

GROUPED = """
    top = tile // (8 * across) * 8
    height = min(down - top, 8)
    i, j = top + tile % height, tile % (8 * across) // height
"""
ORDERS = {
    "rows": "\n    i, j = tile // across, tile % across\n",
    "columns": "\n    i, j = tile % down, tile // down\n",
    "grouped": GROUPED,
    "swizzle2d": "\n    i, j = tl.swizzle2d(tile // across, tile % across, down, across, 4)\n",
    "diagonal": "\n    i, j = tile % down, (tile // down + tile % down) % across\n",
}
STORES = {
    "masked": """
    rows, columns = i * B + tl.arange(0, B), j * B + tl.arange(0, B)
    inside = (rows[:, None] < M) & (columns[None, :] < N)
    tl.store(c + rows[:, None] * c_m + columns[None, :] * c_n, M, inside)
""",
    "block pointer": """
    block = tl.make_block_ptr(c, (M, N), (c_m, c_n), (i * B, j * B), (B, B), (1, 0))
    tl.store(block, tl.full((B, B), M, tl.int8), boundary_check=(0, 1))
""",
    "advancing, in place": """
    columns = j * B + tl.arange(0, B)
    pointers = c + i * B * c_m + columns * c_n
    for row in range(i * B, min(i * B + B, M)):
        tl.store(pointers, tl.load(pointers, columns < N) + 1, columns < N)
        pointers += c_m
""",
}


def filling(order, store, is_persistent):
    body = ORDERS.get(order, order) + STORES.get(store, store)
    start = "tile = tl.program_id(0)"
    if is_persistent:
        start = "for tile in range(tl.program_id(0), down * across, tl.num_programs(0)):"
        body = body.replace("\n    ", "\n        ")
    header = "@triton.jit\ndef fill(c, M, N, c_m, c_n, B: tl.constexpr):\n"
    return tile(f"{IMPORTS}{header}    down, across = tl.cdiv(M, B), tl.cdiv(N, B)\n    {start}{body}")


def checks_in(launcher, *arguments):
    program = launcher._plan(arguments, {})[0].build.final
    return len([site for site in program.sites if isinstance(site, ops.Check)])


@pytest.mark.parametrize("is_persistent", [False, True])
@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("order", ORDERS)
def test_each_order_of_tiles_is_proved_at_a_real_size(order, store, is_persistent):
    c = np.zeros((5000, 3001), "i1", order="F" if order == "columns" else "C")
    launcher = filling(order, store, is_persistent)[(132 if is_persistent else 79 * 47,)]
    assert launcher.check(c, *c.shape, *c.strides, 64).unsafe_lines == []


SLIPS = [
    ("< N", "<= N"), ("< M", "<= M"), ("< N", "< M"), ("% height", "% 8"), ("// height", "// 8"),
    ("j * B", "j * (B - 1)"), ("* c_m", "* (c_m - 1)"), ("* c_m", "* N"), ("% across", "% down"),
    ("min(down - top, 8)", "min(down, 8)"), ("i * B + B", "i * B + B + 1"), ("+= c_m", "+= c_m + 1"),
    ("j * B + tl.arange(0, B)", "(j * B + tl.arange(0, B)) % N"), ("(0, 1))", "(0,))"),
    ("* c_m", "* c_m * 2**27"),
]  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
def test_the_proof_agrees_with_the_simulator_on_near_misses(seed):
    """No proved launch races, no dropped check fails, and few safe launches go unproved."""
    choose, racy, safe, unproved = random.Random(seed), 0, 0, 0
    for _ in range(25):
        order, store = choose.choice(list(ORDERS.values())), choose.choice(list(STORES.values()))
        slip = choose.choice([each for each in SLIPS if each[0] in order + store] + [("", "")])
        m, n, gap = choose.randrange(60, 150), choose.randrange(60, 150), choose.choice([0, 0, 3])
        c, is_persistent = np.zeros((m, n + gap), "i1")[:, :n], choose.random() < 0.5
        programs = choose.randrange(2, 9) if is_persistent else -(-m // 8) * -(-n // 8)
        kernel = filling(order.replace(*slip), store.replace(*slip), is_persistent)
        plan = kernel[(programs,)]._plan((c, m, n, n + gap, 1, 8), {})[0]
        outcome = simulate(plan.build.source, plan.geometry, stage(plan, True), plan.scalars)
        is_proved = proved_race_free(plan)
        assert not (is_proved and outcome.races)
        if outcome.fault:
            assert simulate(plan.build.final, plan.geometry, stage(plan, True), plan.scalars).fault
        racy, safe = racy + bool(outcome.races), safe + (not outcome.findings)
        unproved += not (is_proved or outcome.findings)
    assert racy >= 5 <= safe
    assert unproved <= 1


def test_checks_that_a_launch_cannot_fail_are_dropped():
    x = np.zeros(100_001, "f4")
    add = tile(IMPORTS + ADD)[(98,)]
    assert checks_in(add, x, x, x.copy(), x.size, 1024) == 0
    assert checks_in(add, x, x[1:], x.copy(), x.size, 1024) > 0
    x = np.zeros((1823, 781), "f4")
    assert checks_in(tile(IMPORTS + SOFTMAX)[(132,)], x.copy(), x, 781, 781, 1823, 781, 1024, 2) == 0
    a, b, c = (np.zeros(shape, "f2") for shape in ((5000, 1000), (1000, 3000), (5000, 3000)))
    sizes = 5000, 3000, 1000, 1000, 1, 3000, 1, 3000, 1, 128, 128, 64, 8
    assert checks_in(tile(IMPORTS + MATMUL)[(40 * 24,)], a, b, c, *sizes) == 0


def test_a_repeated_launch_with_a_larger_length_gets_its_checks_back(backend):
    x, y, z = (pg.zeros(100_000) for _ in range(3))
    add = tile(IMPORTS + ADD)[(98,)]
    for _ in range(3):
        add(x, y, z, 100_000, 1024)
    with pytest.raises(pg.KernelFault):
        add(x, y, z, 100_000 + 32, 1024)


def test_a_program_loads_what_it_has_stored(backend):
    """Other threads store the elements, so the compiler must add a barrier."""
    kernel = tile(f"""{IMPORTS}
@triton.jit
def reverse(x, scratch, B: tl.constexpr):
    start, at = tl.program_id(0) * B, tl.arange(0, B)
    tl.store(scratch + start + at, tl.load(x + start + at))
    tl.store(x + start + at, tl.load(scratch + start + B - 1 - at))
""")
    for launch in (run, run_lowered):
        x = (before := distinct((8, 1024))).copy()
        launch(kernel[(8,)], x, np.zeros_like(x), 1024)
        np.testing.assert_array_equal(x, before[:, ::-1])


def test_a_lock_is_unproved_and_works_under_the_opt_out(backend):
    source = f"""{IMPORTS}
@triton.jit
def accumulate(total, lock, x, B: tl.constexpr):
    at = tl.arange(0, B)
    row = tl.load(x + tl.program_id(0) * B + at)
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(total + at, tl.load(total + at) + row)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)
"""
    total, lock, x = np.zeros(256, "i4"), np.zeros(1, "i4"), distinct((40, 256), "i4")
    with pytest.raises(pg.UnprovedError, match="locks"):
        tile(source)[(40,)](total, lock, x, 256)
    run(tile(source, unsafe=True)[(40,)], total, lock, x, 256)
    np.testing.assert_array_equal(total, x.sum(axis=0))


@pytest.mark.parametrize("second", ["tl.store(x + 500 + at, 2)", "tl.store(y + at, tl.load(x + 500 + at))"])
@pytest.mark.parametrize("programs", [8, 300])
def test_the_simulator_sees_races_with_stores_of_whole_rows(sim, second, programs):
    """Such stores take a quick path, which records them only when it has to."""
    source = f"""{IMPORTS}
@triton.jit
def k(x, y, B: tl.constexpr):
    at = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(x + at, 1)
    {second}
"""
    x, y = np.zeros((2, (programs + 1) * 1024), "i4")
    with pytest.warns(pg.RaceWarning, match=r"x\[1024\](.|\n)*program 1 writes(.|\n)*program 0"):
        tile(source, unsafe=True)[(programs,)](x, y, 1024)
