"""Turns the IR back into a structured program that can be printed in any language.

The IR is exact about promotion, rounding and padding, and is the same for Python and Rust sources. So a
translation starts from it, and recovers what building it lost:

    recording   builds the kernel with its calls recorded, and finds each op's helper in that record
    symbols     finds from the same record how each constant was written
    idioms      puts back the built-ins that the targets have too, and drops the checks that they make
    (a target rewrites what it has no spelling for, with `rewriting`, `expansions` and `ranges`)
    outlining   makes functions of the inlined helpers again
    jumps       replaces the jumps that a target lacks
    nesting     folds values that are used once into expressions
    storage     merges the IR's variables and values into the user's, and names them
    writer      prints statements, with the user's comments
"""
