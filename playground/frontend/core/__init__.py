"""What the readers of all languages share. Nothing here knows the syntax of any of them.

specialise   the entry points, which check or build one of the `functions` of a reader
control      branches, loops, exits and inlined bodies; `joins` merges the variables where paths join
items        what an expression can stand for while compiling
semantics    a dialect's rules for types: `native`, `numba` and `cutile`. `builder` follows them
indexing     arrays, with `allocation`, `ownership`, `subscripts` and `pointers`
tiles        tiles, with `tile_algebra` and `overhang`; `fragments` and `pipelines` are their SIMT kin
builtins     the table of built-in names; `lookup` finds those of the cell and the notebook
"""
