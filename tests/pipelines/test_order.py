"""Steps out of order are refused before the launch, in the same words on both backends."""

import random
from collections import Counter
from itertools import takewhile

import numpy as np
import pytest
from refusals import assert_cell_refused, marked_kernel, refusal

import playground as pg
from support import TARGETS, distinct, run_lowered

from .kernels import simt

FRAME = """
def k(out: Mut[f32], x: Tensor[f32], n: i32):
    pipe, bar, t, total = pipeline(x, 32, stages=2), barrier(), threadIdx.x, 0.0
{}
    out[grid(1)] = total
"""

MISTAKES = {
    "wait with nothing under way": ("«pipe.wait()»", "would never end", "pipe.copy()"),
    "release with nothing held": ("pipe.copy(0)\n«pipe.release()»", "no stage to release"),
    "one copy too many": ("for k in range(3):\n    «pipe.copy(k)»", "before its release", "more stages"),
    "no release": (
        "for k in range(n):\n    «pipe.copy(k)»\n    total += pipe.wait()[t]",
        "refill a stage before its release",
        "still held",
        "pipe.release()",
    ),
    "read after release": (
        "pipe.copy(0)\ntile = pipe.wait()\npipe.release()\nfor i in range(t):\n    total += «tile[i]»",
        "tile is read after its release",
        "released here",
    ),
    "slice read after release": (
        "pipe.copy(0)\npart = pipe.wait()[8:]\npipe.release()\ntotal = «part[0]»",
        "part is read after its release",
    ),
    "the older tile is the one released": (
        "pipe.copy(0)\npipe.copy(1)\na, b = pipe.wait(), pipe.wait()\npipe.release()\ntotal = b[t] + «a[t]»",
        "a is read after its release",
    ),
    "one release too many, late in a loop": (
        (
            "pipe.copy(0)\nold = pipe.wait()\nfor k in range(n):\n"
            "    total += «old[t]»\n    pipe.copy(k)\n    old = pipe.wait()\n    pipe.release()\n"
            "    if k == 3:\n        pipe.release()"
        ),
        "read after its release",
    ),
    "tile read after its loop": (
        "for tile in pipe.tiles(range(2)):\n    pass\ntotal = «tile[t]»",
        "its step ends",
    ),
    "a tile from before a loop that goes on releasing": (
        (
            "deep = pipeline(x, 32, stages=6)\nfor k in range(5):\n    deep.copy(k)\n    tile = deep.wait()\n"
            "for k in range(4 * n):\n    total += «tile[t]»\n    deep.copy(k)\n"
            "    deep.wait()\n    deep.release()"
        ),
        "read after its release",
    ),
    "read before wait": (
        "pipe.copy(0)\nif n > 9:\n    tile = pipe.wait()\ntotal = «tile[t]»",
        "tile is read before its wait",
    ),
    "guard off by one": (
        (
            "pipe.copy(0)\nfor k in range(n):\n    «pipe.wait()»\n    pipe.release()\n"
            "    if k + 2 < n:\n        pipe.copy(k)"
        ),
        "would never end",
        "block 0",
    ),
    "only the last block goes wrong": (
        "if blockIdx.x < gridDim.x - 1:\n    pipe.copy(0)\n«pipe.wait()»",
        "block 69999 has already waited",
    ),
    "step inside the loop over tiles": (
        "for tile in pipe.tiles(range(n)):\n    «pipe.release()»",
        "by itself",
    ),
    "loop over tiles of a busy pipeline": (
        "pipe.copy(0)\nfor tile in «pipe.tiles(range(n))»:\n    pass",
        "still in use",
    ),
    "barrier never arrived at": ("«bar.wait()»", "have not arrived at bar"),
    "barrier arrived at twice": ("for k in range(n):\n    «bar.arrive()»", "twice", "bar.wait()"),
    "barrier waited for twice": ("bar.arrive()\nfor k in range(n):\n    «bar.wait()»", "never end"),
}

UNDECIDED = {
    "a guard on loaded values": (
        "if x[0] > 0:\n    pipe.copy(0)\nif x[0] > 0:\n    «pipe.wait()»",
        "loaded values",
    ),
    "a stale read under a thread's guard": (
        "pipe.copy(0)\ntile = pipe.wait()\nif n > 1:\n    pipe.release()\nif t > 99:\n    total = «tile[t]»",
        "if this line is reached",
    ),
}


def framed(body):
    return FRAME.format("\n".join(f"    {line}" for line in body.split("\n")))


def assert_refused(kind, body, *words):
    source, out = framed(body), np.ones(70_000 * 32, "f4")
    kernel = marked_kernel("simt", source, unsafe=True)[70_000, 32]
    with refusal(kind, *words, "Nothing was launched.", at=source):
        kernel(out, distinct(256), 5)
    assert out.all()


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused_even_with_an_opt_out(backend, mistake):
    assert_refused(pg.RaceError, *MISTAKES[mistake])


@pytest.mark.parametrize("case", UNDECIDED)
def test_what_cannot_be_settled_is_unproved(sim, case):
    assert_refused(pg.UnprovedError, *UNDECIDED[case], "cannot be ruled out")


LONG_LOOPS = {
    "guarded": (
        "for k in range(min(2, n)):\n    pipe.copy(k)\nfor k in range(n):\n    total += pipe.wait()[t]\n"
        "    pipe.release()\n    if k < n - 2 and k != {}:\n        pipe.copy(k + 2)"
    ),
    "topped up": (
        "fetched = 0\nfor k in range(n):\n    while fetched < n and fetched - k < 2:\n"
        "        if fetched != {}:\n"
        "            pipe.copy(fetched)\n        fetched += 1\n    pipe.wait()\n    pipe.release()"
    ),
    "strided over the grid, in a long outer loop": (
        "for again in range(n):\n    k = i64(blockIdx.x)\n    if k < n:\n        pipe.copy(k)\n"
        "    while k < n:\n"
        "        k += gridDim.x\n        if k < n and k != {}:\n            pipe.copy(k)\n"
        "        pipe.wait()\n        pipe.release()"
    ),
}


@pytest.mark.parametrize("loop", LONG_LOOPS)
def test_two_billion_steps_are_checked_and_one_slip_among_them_is_found(sim, loop):
    arguments = np.zeros(96, "f4"), distinct(64), 2_000_000_000
    simt(framed(LONG_LOOPS[loop].format(-1)))[3, 32].check(*arguments)
    with refusal(pg.RaceError, "would never end"):
        simt(framed(LONG_LOOPS[loop].format(1_234_567_891)))[3, 32].check(*arguments)


def test_a_guard_that_wraps_is_not_skipped_over(sim):
    kernel = simt(
        framed("for k in range(n):\n    if i32(k) * 4096 >= 0:\n        bar.arrive()\n    bar.wait()")
    )[1, 32]
    kernel.check(np.zeros(32, "f4"), distinct(64), 2**19)
    with refusal(pg.RaceError, "would never end"):
        kernel.check(np.zeros(32, "f4"), distinct(64), 2**19 + 1)


def test_the_verdict_follows_the_launch(sim):
    kernel = simt(framed("for k in range(n):\n    pipe.copy(k)"))[1, 32]
    kernel.check(np.zeros(32, "f4"), distinct(64), 2)
    with refusal(pg.RaceError, "before its release"):
        kernel.check(np.zeros(32, "f4"), distinct(64), 3)


@pytest.mark.parametrize("mistake", ["no release", "read after release", "barrier arrived at twice"])
def test_a_trace_lists_the_mistake(mistake):
    body, words, *_ = MISTAKES[mistake]
    trace = marked_kernel("simt", framed(body), unsafe=True)[2, 32].trace(
        np.zeros(64, "f4"), distinct(256), 5
    )
    assert words in str(trace.findings[0])


def test_the_source_of_a_pipeline_is_never_written(sim):
    source = """
    def k(x: Mut[f32]):
        for tile in «pipeline(x, 32).tiles(range(2))»:
            x[threadIdx.x] = tile[0]
    """
    with refusal(pg.OwnershipError, "which the kernel also writes", "separate array", at=source):
        marked_kernel("simt", source, unsafe=True)[1, 32](distinct(64))


@pytest.mark.parametrize(
    ("statement", "kind", "words"),
    [
        ("«tile[0, 0]» = 1", pg.OwnershipError, "read-only"),
        ("«atomic.add(tile, (0, 0), 1)»", pg.OwnershipError, "read-only"),
        ("«pipe[0]»", pg.CompileError, "only after its wait"),
        ("«pipe.copy(0)»", pg.CompileError, "2 dimensions"),
        ("«pipe.copy(0.5, 0)»", pg.CompileError, "must be an integer"),
        ("«pipe.copy(range(2), 0)»", pg.CompileError, "made of integers"),
        ("«pipe.tiles(0, 0)»", pg.CompileError, "needs a range"),
        ("«reversed(pipe.tiles(0, range(2)))»", pg.CompileError, "counts down"),
        ("«pipe.relaese»()", pg.CompileError, "Did you mean release?"),
        ("«pipeline(x)»", pg.CompileError, "followed by the shape"),
        ("«pipeline(x, (3, 4))»", pg.CompileError, "power of two"),
        ("«pipeline(x, x.shape)»", pg.CompileError, "constant integers"),
        ("«pipeline(x, (4, 4, 4))»", pg.CompileError, "no tiles of shape"),
        ("«pipeline(x, 4, stages=0)»", pg.CompileError, "from 1 to 16"),
        ("«pipeline(x, (256, 256))»", pg.CompileError, "smaller tiles"),
        ("«pipeline(tile, 4)»", pg.CompileError, "shared memory"),
        ("«pipeline(x, 4, x, 4).copy((0, 0))»", pg.CompileError, "carries 2 arrays"),
        ("«(tile if x[0, 0] else shared.array((4, 4), f32))[0, 0]»", pg.CompileError, "on one path"),
    ],
)
def test_misuse_that_the_cell_alone_shows(statement, kind, words):
    source = f"""
    def k(x: Tensor[f32, 2]):
        pipe = pipeline(x, (4, 4))
        tile = pipe.wait()
        {statement}
    """
    assert_cell_refused("simt", source, kind, words)


def test_stages_that_do_not_fit_an_older_chip():
    with refusal(pg.CompileError, "sm_75 has 65,536", "fewer stages"):
        simt("def k(x):\n pipeline(x, 8192, stages=3).copy(0)")[1, 32].compile(distinct(8), arch="sm_75")


def test_the_stages_are_not_an_option():
    with refusal(pg.CompileError, "Const[int]"):
        simt("def k(x):\n pipeline(x, 8).copy(0)")[1, 32].options(stages=3).compile(distinct(8))


class Model:
    """A pipeline in plain Python, which raises LookupError at any step out of order."""

    def __init__(self, stages):
        self.stages, self.coming, self.held = stages, [], []

    def copy(self, k):
        if len(self.coming + self.held) == self.stages:
            raise LookupError
        self.coming.append([k + 1] * 32)

    def wait(self):
        self.held.append(self.coming.pop(0))
        return self.held[-1]

    def release(self):
        self.held.pop(0).clear()


def random_body(rng, stages):
    """A right prologue and loop, with up to two slips."""
    ahead = rng.randint(1, stages)
    loop = ["tile = pipe.wait()", "total = total * 2 + tile[t]", "pipe.release()"]
    loop.insert(3 if ahead == stages else rng.randint(0, 3), f"if k + {ahead} < n: pipe.copy(k + {ahead})")
    for _ in range(rng.choice([0, 1, 2, 2])):
        line = loop.pop(rng.randrange(len(loop)))
        guarded = line if line.startswith("if") else f"if k != {rng.randint(0, 6)}: {line}"
        slips = [line, line, guarded, line.replace("< n", "<= n"), f"if k == {rng.randint(0, 5)}: break"]
        loop.insert(rng.randint(0, len(loop)), rng.choice(slips))
    if not any(line.endswith("wait()") for line in takewhile(lambda line: "total" not in line, loop)):
        loop.insert(0, "if k > 99: tile = pipe.wait()")
    prologue = f"for k in range({rng.choice([ahead, f'min({ahead}, n)'])}): pipe.copy(k)"
    return "\n".join([prologue, "for k in range(n):", *(f"    {line}" for line in loop)])


def test_random_orders_are_accepted_exactly_when_a_model_accepts_them(sim):
    rng, verdicts = random.Random(0), Counter()
    x = np.arange(1, 33, dtype="f4").repeat(32)
    for _ in range(60):
        stages, n = rng.randint(1, 4), rng.randint(0, 12)
        body, out = random_body(rng, stages), np.zeros(64, "f4")
        names = {"pipe": Model(stages), "n": n, "t": 0, "total": 0}
        try:
            exec(body, names)
        except (LookupError, NameError):
            names["total"] = None
        try:
            kernel = simt(framed(body).replace("stages=2", f"stages={stages}").replace("[t]", "[t % 32]"))[
                1, 64
            ]
            run_lowered(kernel.options(arch=rng.choice(TARGETS)), out, x, n)
        except pg.RaceError:
            assert names["total"] is None, body
            verdicts["refused"] += 1
        else:
            assert (out == names["total"]).all(), body
            verdicts["accepted"] += 1
    assert min(verdicts["accepted"], verdicts["refused"]) >= 15


def test_a_float_that_a_gpu_may_round_otherwise_cannot_decide_the_steps(sim):
    steps = "    for k in range(int({})):\n        pipe.copy(k)"
    arguments = np.zeros(32, "f4"), distinct(64), 8
    simt(FRAME.format(steps.format("sqrt(n)")))[1, 32].check(*arguments)
    with refusal(pg.UnprovedError, "rounded floats"):
        simt(FRAME.format(steps.format("cbrt(n)")))[1, 32].check(*arguments)
