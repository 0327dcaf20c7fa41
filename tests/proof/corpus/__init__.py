"""Kernels that are free of races, and must be proved so with no opt-out."""

from . import classics, puzzles, styles, tiles

CASES = [*puzzles.CASES, *classics.CASES, *styles.CASES, *tiles.CASES]
