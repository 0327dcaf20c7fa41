"""Makes a tile kernel's arithmetic cheaper. Each pass gives the same program back if it finds nothing to do.

These change values, so they run before the program is proved or simulated:

    sums            `acc + x @ y` becomes one matmul that starts from `acc`
    approximation   a quicker `exp` or division, where only rounded results can see the difference

At the start of lowering, `triton` gives a Triton kernel the approximations that Triton makes.

These are exact but for the order of a sum, and run on the tiles at the start of lowering:

    invariants      moves the tiles that a loop never changes out of it
    weights         leaves the last steps of a softmax's running sum until after its loop
    masks           skips the masks of an iteration in which they hide nothing
    scales          moves a scale past `where` and `max`, to the exponent that it ends in
    maxima          takes a maximum before its operands are rounded

These run on one thread's registers, where it is known which values many elements share:

    exponents       one multiply-add for an exponent, with its scale and its shift
    divisions       one reciprocal for all the elements that have one divisor
    steps           one reciprocal for all the iterations of a loop
    halves          one instruction for two 16-bit floats
"""

from __future__ import annotations

from playground.ir.program import Program
from playground.ir.targets import Target

from .divisions import share_divisors
from .exponents import fuse_exponents
from .halves import pair_halves
from .invariants import hoist_invariants, hoist_reciprocals
from .masks import skip_masks
from .maxima import hasten_maxima
from .scales import sink_scales
from .steps import divide_steps
from .triton import approximate_as_triton
from .weights import postpone_weights


def simplify_tiles(program: Program) -> Program:
    program = postpone_weights(hoist_invariants(approximate_as_triton(program)))
    return hasten_maxima(sink_scales(skip_masks(program)))


def simplify_registers(program: Program, target: Target) -> Program:
    return pair_halves(divide_steps(hoist_reciprocals(share_divisors(fuse_exponents(program)))), target)
