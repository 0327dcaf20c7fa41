"""Timing, comparisons, sweeps and their plots and files."""
