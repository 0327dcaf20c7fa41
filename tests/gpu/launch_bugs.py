"""Launches the named bugs and their repairs on the GPU, for compute-sanitizer to watch."""

import contextlib
import sys
from unittest import mock

from simulator.bugs import BUGS

import playground as pg

if __name__ == "__main__":
    tool, *names = sys.argv[1:]
    pg.use("gpu")
    # A divergent barrier would be refused before the sanitizer saw it. None of these can hang.
    mock.patch("playground.runtime.proofs.require_safe", lambda plan, *_, **__: plan).start()
    for bug in (bug for bug in BUGS if bug.name in names):
        for repaired in (True, False):
            # Our own bounds checks would leave memcheck nothing to see.
            kernel = bug.kernel(repaired).options(checks=tool != "memcheck")
            with contextlib.suppress(pg.KernelFault):
                kernel(*bug.arguments())
    print("launched them all")
