"""Rust's own library, which both dialects share. Importing the modules below fills its table."""

from playground.frontend.rust.dialect import CORE

from . import macros

__all__ = ["macros"]

CORE.types |= {"Option", "Result", "Ordering", "str"}
