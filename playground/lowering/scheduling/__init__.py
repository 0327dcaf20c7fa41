"""The tile scheduler, which decides which block of the GPU does which part of a kernel's grid, and when.

A kernel with a loop of matmuls is written for one block for each piece, in no particular order. The scheduler
may change five things, and the kernel's `bid` and `num_blocks` keep their meaning throughout:

    order         pieces that load the same tiles run together, and the longest start first
    persistence   one block stays on each multiprocessor, and fetches a piece's tiles while it stores the last
    fusion        a block takes two neighbouring pieces at once, and loads once the tiles that they share
    clusters      neighbouring blocks each load a part of a tile that they share, and TMA multicasts it
    split-K       the loop of each piece in the last wave is cut into parts, which several blocks run

    survey        what a kernel's main loop loads, what it depends on, and whether it can be cut
    schedule      one choice of those five, and the numbers that a launch passes for it
    model         how long a launch takes under a schedule
    balance       persistent blocks for pieces of unequal length
    choice        the schedules that a launch could have, and the best of them
    scheduler     the pass that wraps the kernel's body in that choice
    numbers       what a launch passes, and divisions by that
    regrouping    other blocks for kernels with no matmul, with `flat` for elementwise ones
    split_k       one thread's code for adding the parts up

`runtime.scheduling` tells the choice what the sizes of a launch are.
"""
