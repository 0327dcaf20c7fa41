"""The reader of Python: our own dialect, Numba's and cuTile's."""
