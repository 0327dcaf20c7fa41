"""Kernels in other languages and from other compilers: C++, Tile IR, and translations."""
