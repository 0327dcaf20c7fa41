"""Rust's own library, which both dialects share. Importing the modules below fills its table."""

from pathlib import Path

from playground.frontend.rust.dialect import CORE

from . import conversions, intrinsics, iterators, macros, numbers, pointers, slices

__all__ = ["CORE", "conversions", "intrinsics", "iterators", "macros", "numbers", "pointers", "slices"]

CORE.library_file = Path(__file__).with_name("library.rs")
CORE.types |= {"Option", "Result", "Ordering", "Iterator", "Range", "str"}
CORE.lack(
    "the heap (use an array of a fixed length)", "Vec Box String vec! format! to_vec collect HashMap Rc Arc"
)
CORE.lack("iterators that join others (nest `for` loops)", "flat_map chain flatten cycle peekable")
CORE.lack("128-bit numbers", "i128 u128")
CORE.lack("null pointers (use an Option)", "null null_mut")
CORE.lack("uninitialised values (start with zeros)", "MaybeUninit")
CORE.lack("inline assembly (write a C++ device function)", "asm! ptx_asm!")
