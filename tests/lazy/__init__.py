"""Tensors, lazy ops and graphs."""
