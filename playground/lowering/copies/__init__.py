"""Copies of tiles from global to shared memory, for tile and SIMT kernels alike.

    shared_tiles    where each element of a tile lies in shared memory
    tile_copies     one tile's copy: by TMA, by cp.async, or through registers
    mbarriers       the full and empty barriers of the stages that TMA fills

In a tile kernel, `pipelines` decides when each copy starts. In a SIMT kernel, the author does.
"""
