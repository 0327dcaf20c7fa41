"""Pipelines, arrive-and-wait barriers and fragments in SIMT kernels."""
