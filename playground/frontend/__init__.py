"""Source code to IR. Internal.

core    all that is not syntax: control flow, joins, pointers, arrays, tiles, the built-ins and the dialects
python  reads Python
rust    reads Rust
cpp     reads the declarations of CUDA C++
cells   chooses the reader for a cell

A reader walks its language's syntax and calls the core. It gives the rest of the compiler its functions as
`core.functions.AnyFunction`, so nothing else needs to know which language a kernel is in.
"""
