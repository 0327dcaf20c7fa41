"""The float ops that the checks may compute for themselves, because NumPy gives just what a GPU does."""

# A GPU may fuse a product into a sum, and its library functions differ from NumPy's in the last bit.
EXACT_ON_FLOATS = frozenset(
    {"eq", "ne", "lt", "le", "gt", "ge", "select", "min", "max"}
    | {"cast", "div", "sqrt", "neg", "abs", "floor", "ceil", "trunc", "rint"}
)
