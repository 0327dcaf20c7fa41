"""Turns the IR back into a structured program that can be printed in any language.

The IR is exact about promotion, rounding and padding, and is the same for Python and Rust sources. So a
translation starts from it, and recovers what building it lost:

    recording   runs the front end, and notes each op's call and each constant's name
    idioms      drops the checks that a target makes itself, and recognises what built-ins expand to
    (a target rewrites what it has no spelling for, with `rewriting`, `expansions` and `ranges`)
    outlining   makes functions of the inlined helpers again
    jumps       replaces the jumps that a target lacks
    nesting     folds values that are used once into expressions
    storage     merges the IR's variables and values into the user's, and names them
    writer      prints statements, with the user's comments
"""
