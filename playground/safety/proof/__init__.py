"""Proves that a launch cannot race. Internal.

One thread is run on symbols (`execution`), over only the ops that decide addresses and control (`slicing`).
Each pair of accesses, and each barrier, then gives a formula that holds if two threads can collide or part
(`conflicts`, `convergence`), with evenly spaced accesses taken as one (`rolling`). A launch is proved when no
such formula can hold (`deciding`).

Every step may admit more behaviour than the kernel has, and never less. So a formula that can hold is only a
doubt: it takes a run of the simulator to make it a race.
"""
