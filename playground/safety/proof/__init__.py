"""Proves that a launch cannot race. Internal.

One thread is run on symbols (`execution`). It runs only the backward slice of the accesses and barriers: the
ops that their addresses and conditions depend on (`slicing`). Evenly spaced accesses are merged (`rolling`).
Each pair of accesses then gives a formula that holds if two threads can use one element with no barrier
between (`conflicts`). Each barrier gives a formula that holds if one thread can reach it and another can miss
it (`convergence`). A launch is proved when none of these formulas can hold (`deciding`).

Every step may allow more behaviour than the kernel has, and never less. So a formula that can hold is only a
candidate race. It is reported as a race only if a run of the simulator shows it.
"""
