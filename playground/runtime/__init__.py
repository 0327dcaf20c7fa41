"""Kernels as objects: their arguments, their launches and the results. Internal: `playground` exports
them."""
