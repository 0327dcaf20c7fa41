"""Simulates a launch and records who touched what, for `trace` and the inspector."""
