"""The float ops that the checks may compute for themselves, because NumPy and a GPU give the same bits."""

# A GPU may fuse a multiply and an add, and its library functions differ from NumPy's in the last bit.
EXACT_ON_FLOATS = frozenset(
    {"eq", "ne", "lt", "le", "gt", "ge", "select", "min", "max"}
    | {"cast", "div", "sqrt", "neg", "abs", "floor", "ceil", "trunc", "rint"}
)
