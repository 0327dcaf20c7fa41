"""The last passes. They make explicit all that a GPU does besides the kernel's own work.

The simulator checks each access, and can stop a loop, by itself. A GPU needs code for that, and these passes
add it, so that the C++ printer has nothing left to decide. They run in this order:

    divergence   keeps a branch a branch, and keeps divergent barriers from hanging the GPU
    unwritten    freezes the arrays whose unwritten elements could get past a bounds check
    hoisting     takes the checks of a loop's counter out of the loop, in C++
    guards       a bounds check and a mask for each access, unless it is proved to be in range
    polling      strip-mines long loops, and polls for a stop between the strips
    arithmetic   marks the integer ops that are proved not to overflow
    vectors      scalar accesses for the vector that crosses the edge of its array
    products     one multiplication for both halves of a 32-bit product
    reports      numbers the checks and the prints, and chooses the values that each sends to the host

For example, the scalar load `v = load x[i]` becomes

    in_bounds = lt u32(i), u32(x.shape[0])
    v = load x[i] if in_bounds
    record_fault in_bounds, site 1, (i)

The result is verified, and the simulator can run it. There, an access that leaves its array is a bug in the
compiler, as it would corrupt memory on a GPU.
"""

from __future__ import annotations

from dataclasses import replace

from playground.analysis.slices import remove_dead_code
from playground.ir.guarantees import Guarantees
from playground.ir.program import Program
from playground.ir.types import Dim3
from playground.ir.verify import verify

from .arithmetic import mark_arithmetic_in_range
from .divergence import guard_divergence, keep_branches
from .guards import guard_accesses
from .hoisting import hoist_checks, hoist_shared_sizes
from .polling import poll_long_loops
from .products import share_wide_products
from .reports import number_reports
from .unwritten import freeze_unwritten_arrays
from .vectors import split_ragged_vectors


def finalise(
    program: Program, block: Dim3 | None, checks: bool = True, proved: Guarantees | None = None
) -> Program:
    proved = proved or Guarantees()
    program = keep_branches(program) if program.track == "tile" else guard_divergence(program)
    program = freeze_unwritten_arrays(program)
    if checks and program.is_cpp:
        program = hoist_checks(program, proved.needless)
    program = guard_accesses(program, block, checks, proved.needless)
    program = poll_long_loops(program, proved)
    program = mark_arithmetic_in_range(program, proved.in_range)
    program = split_ragged_vectors(program)
    program = share_wide_products(program)
    program = number_reports(hoist_shared_sizes(program) if program.is_cpp else program)
    remove_dead_code(program.body)
    return verify(replace(program, is_final=True))
