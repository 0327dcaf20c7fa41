"""Runs many launches against each other: `compare`, `sweep` and `autotune`."""
