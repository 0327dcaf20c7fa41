"""Past each limit of docs/language.md the refusal is clear, and below them work grows as the source does."""

import cProfile
import pstats

import numpy as np
import pytest
from refusals import refusal

import playground as pg
from benchmarks.scaling import KERNELS, numbered, steps
from playground.frontend.core import compilation
from support import simt, tile

HEAD = "def k(z: Mut[f32], x: Tensor[f32]):\n i = index_1d()\n a = x[i]\n"
RUST = "#[kernel] fn k(z: &mut [f32], x: &[f32]) { let i = thread::index_1d().get(); let mut a = x[i];\n"


def launch(source):
    kernel, arguments = simt(source)[1, 32], (np.zeros(32, "f4"), np.ones(1024, "f4"))
    kernel(*arguments)
    return kernel.compile(*arguments).cuda


EXCESSES = {
    "characters": (" a += 1\n" * 70_000, "the limit is 500,000"),
    "blank lines": ("\n" * 100_000 + " typo", "typo is not defined"),
    "a long sum": (" a = a" + " + a" * 1000, "nested too deeply"),
    "a power": (" a = 9 ** 9 ** 9", "too large"),
    "squares": (" n = 3\n" + " n = n * n\n" * 40, "too large"),
    "rounding": (" a = round(1.7e308, round(5, -10**9) - 308)", "too large"),
    "a long tuple": (" t = (1,) * 10**9", "at most 4,096 items"),
    "nested tuples": (" t = ()\n" + " t = t, t\n" * 40, "more than 65,536 parts"),
    "nested strings": (" t = 'a'\n" + " t = f'{t}{t}'\n" * 40, "more than 65,536 parts"),
    "a format": (" print(f'{a:2000000000.3f}')", "at most 9,999"),
    "unrolling": (" for j in static_iter(range(10**9)): pass", "at most 4,096"),
}


@pytest.mark.parametrize("kind", EXCESSES)
def test_an_excess_is_refused(sim, kind):
    body, words = EXCESSES[kind]
    with refusal(pg.CompileError, words):
        launch(HEAD + body)


@pytest.mark.parametrize(
    "source",
    [
        "T = (1,) * 1000\n" + HEAD + " for p in T:\n  for q in T:\n   for r in T: pass",
        "def g0(v): return v\n"
        + "".join(f"def g{n + 1}(v): return g{n}(v) + g{n}(v) + g{n}(v)\n" for n in range(20))
        + HEAD
        + " a = g20(1)",
    ],
    ids=["loops", "helpers"],
)
def test_endless_folding_is_refused_though_it_emits_nothing(sim, monkeypatch, source):
    monkeypatch.setattr(compilation, "MOST_STEPS", 3000)
    with refusal(pg.CompileError, "more than 3,000 steps"):
        launch(source)


def test_a_cpp_cell_has_the_same_limit_on_its_length():
    with refusal(pg.CompileError, "the limit is 500,000"):
        pg.cpp("int a;\n" * 80_000)


def test_what_the_manual_promises_of_nesting_runs(sim):
    branches = " if a > 9: a = 0.0\n" + numbered(" elif i == @: a += @\n", 100)
    assert "__global__" in launch(HEAD + branches + " z[i] = a" + " + a" * 300)


def tile_lines(times):
    body = numbered(" a = a - max(a) + @\n", times)
    kernel = tile(f"def k(z: Partition):\n a = z.load()\n{body} z.store(a)")
    kernel(pg.partition(np.zeros(256, "f4"), 128))


JOBS = {
    **{kind: lambda n, source=source: list(steps(source(n))) for kind, source in KERNELS.items()},
    "rust": lambda n: launch(RUST + numbered("let v@ = a * 0.5; a = v@ + @.0;\n", n) + "z[i] = a; }"),
    "tiles": tile_lines,
    "c++": lambda n: pg.cpp(numbered("#define M@ 1\n__device__ int f@(int* a) { return M@; }\n", n)),
}


def calls_made(job, size):
    with cProfile.Profile() as profile:
        job(size)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("kind", JOBS)
def test_ten_times_the_source_takes_about_ten_times_the_calls(sim, kind):
    JOBS[kind](1)
    assert calls_made(JOBS[kind], 120) < 13 * calls_made(JOBS[kind], 12)
