"""Text to a syntax tree. `grammar` runs tree-sitter, and `reader` walks its tree."""

from .items import parse

__all__ = ["parse"]
