"""The classic bugs, by kind. Kind 13 lies in the arguments, so test_bug_kinds.py has it.

1 a read before the barrier       6 a block barrier between blocks   11 misused atomics
2 an overwrite before the barrier 7 wrong rank, guard or stride      12 bad shared memory
3 two writers                     8 a divergent barrier              13 aliased arguments
4 a lost update                   9 trusting lockstep                14 a wrapped index
5 working in place                10 a bad mask or source lane
"""

from . import addressing, convergence, sharing

BUGS = [*sharing.BUGS, *convergence.BUGS, *addressing.BUGS]
