"""Seeded random kernels, and a second opinion on what they compute."""
