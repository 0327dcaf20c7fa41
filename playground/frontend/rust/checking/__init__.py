"""Refuses the mistakes that rustc refuses and that building a function does not notice.

Building treats a shared reference as its value and `usize` as `u64`, and skips code that cannot run. So each
function that a kernel reaches is also read here, once, with its types as they are written. A type that is not
evident is None, and nothing is ever refused on account of one. Rust that rustc accepts therefore passes.

kinds        the types, and when one may stand for another
signatures   finds the signature of a function or a method; signatures.rs has those of the libraries
patterns     the types of the names that a pattern binds, and whether a `match` covers every value
operators    the operands of operators, casts and conversions
bodies       walks the statements and expressions of one function
"""

from .bodies import check_function

__all__ = ["check_function"]
