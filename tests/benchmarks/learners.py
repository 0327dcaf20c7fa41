"""Measures the GPU memory that a learner holds in each lesson. Nothing else may be using the GPU."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from classroom import classroom
from notebooks.regenerate import LESSONS, named

from benchmarks import report
from playground.cuda import toolchain


async def bytes_for_each(learners, lesson, free_bytes, backend="gpu"):
    """The most that the class held after any cell, over its size. It includes each kernel's CUDA context."""
    seen = [free_bytes()]
    with tempfile.TemporaryDirectory() as folder:
        async with classroom(learners, backend, Path(folder)) as everyone:
            await asyncio.gather(*(each.take(lesson, lambda: seen.append(free_bytes())) for each in everyone))
    return (seen[0] - min(seen)) / learners


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.learners", description=__doc__)
    parser.add_argument("lessons", nargs="*", metavar="LESSON", help="a part of its name; default: all")
    parser.add_argument(
        "--learners", type=int, default=4, choices=range(1, 65), metavar="N", help="default: 4"
    )
    arguments = parser.parse_args()
    try:
        toolchain.gpu()
    except toolchain.Unavailable as missing:
        sys.exit(f"This needs a GPU. {missing}")
    memory = toolchain.cupy().cuda.runtime.memGetInfo
    print(report.heading(report.machine()), flush=True)
    for lesson in [path for name in arguments.lessons for path in named(name)] or LESSONS:
        held = asyncio.run(bytes_for_each(arguments.learners, lesson, lambda: memory()[0]))
        print(f"{lesson.stem:<36}{held / 2**20:8,.0f} MiB for each of {arguments.learners}", flush=True)


if __name__ == "__main__":
    main()
