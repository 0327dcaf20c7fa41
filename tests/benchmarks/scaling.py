"""How the cost of each step from a cell to its result grows when the job is made ten times as large."""

import gc
import statistics
import time
from collections import defaultdict

import numpy as np

import playground as pg
from benchmarks.report import Row, duration
from playground.kernel.define import define_cell

HEAD = "def k(z: Mut[f32], x: Tensor[f32]):\n i, t = grid(1), threadIdx.x\n a = x[i]\n"
USUAL_REPEATS, USUAL_BLOCKS, THREADS = 50, 2, 64


def numbered(line, times):
    return "".join(line.replace("@", str(number)) for number in range(times))


def _repeated(lines, before="", after=" z[i] = a"):
    return lambda times: HEAD + before + numbered(lines, times) + after


# The source of a kernel in which something is written so many times.
KERNELS = {
    "lines": _repeated(" a = a * 0.5 + x[i + @]\n"),
    "branches": _repeated(" v@ = a\n if a > @: a += 1\n"),
    "stores": _repeated(" if @ * gridsize(1) + i < z.size: z[@ * gridsize(1) + i] = a\n", after=""),
    "barriers": _repeated(
        " s[t] = a\n syncthreads()\n a = s[(t + @) % 64]\n syncthreads()\n", " s = shared.array(64, f32)\n"
    ),
}


def steps(source, blocks=USUAL_BLOCKS, size=1 << 16):
    """Takes a kernel from its cell to its result, and names each step once it is done."""
    arguments = np.zeros(size, "f4"), np.ones(size, "f4")
    kernel = define_cell("%%simt\n" + source, "simt", {}, "In[1]").kernels[0][blocks, THREADS]
    plan, _ = kernel._plan(arguments, {})
    yield "front end"
    kernel.check(*arguments)
    yield "proof"
    assert "__global__" in plan.build.cuda.text
    yield "C++"
    kernel(*arguments)
    yield "simulator"


def _seconds(*job):
    """The median processor time of each step, in three runs."""
    samples = defaultdict(list)
    for _ in range(3):
        gc.collect()
        start = time.process_time()
        with pg.use("sim"):
            for step in steps(*job):
                samples[step].append(time.process_time() - start)
                start = time.process_time()
    return {step: statistics.median(times) for step, times in samples.items()}


def _rows(name, usual, tenfold):
    usual, tenfold = _seconds(*usual), _seconds(*tenfold)
    return [
        Row(
            name,
            step,
            seconds,
            note=f"{seconds / usual[step]:.1f} times the {duration(usual[step])} of a tenth",
        )
        for step, seconds in tenfold.items()
    ]


def tenfold():
    for name, source in KERNELS.items():
        yield _rows(f"{10 * USUAL_REPEATS} {name}", [source(USUAL_REPEATS)], [source(10 * USUAL_REPEATS)])
    source = KERNELS["barriers"](4)
    yield _rows("2,621,440 threads", *([source, blocks, blocks * THREADS] for blocks in (4096, 40960)))
