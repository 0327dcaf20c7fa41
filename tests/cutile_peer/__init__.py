"""Compares kernels in cuTile Python's spelling with cuTile itself."""
