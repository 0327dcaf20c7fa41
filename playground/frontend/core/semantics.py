"""A dialect's meaning: all that differs between languages which are written alike.

    @cuda.jit                      def k(out, a):
    def k(out, a):                     out[0] = a[0] * 0.1
        out[0] = a[0] * 0.1

With `a` of f32, the left multiplies in f64, as Numba does, and the right in f32. One reader builds both. It
asks the `Semantics` of the function that it is in for each literal, operator, join, loop and index.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from playground.ir.promotion import common_type, float_for, literal_dtype, promote_dtypes
from playground.ir.types import DType, Number, Type, f32, i32, i64
from playground.ir.values import Operand, Value

if TYPE_CHECKING:
    from .builder import Builder


class Semantics:
    """The IR's own rules. They are also Rust's, whose reader converts every operand itself."""

    name: ClassVar[str] = "plain"
    # Indices, sizes, counters and Python's own integers do not overflow. Their types are then weak.
    has_exact_integers: ClassVar[bool] = False
    # Every negative index counts from the end, and not only one that is written with a minus sign.
    wraps_negative_indices: ClassVar[bool] = False
    # `x: f32` converts x. Otherwise it is a hint for type checkers, as in Python.
    converts_by_annotation: ClassVar[bool] = True
    # If N is a constant, `10 ** -N` is a float and `N * N` is exact, as for a literal in every dialect.
    folds_names_as_python: ClassVar[bool] = True
    # `and` and `or` give True or False. Otherwise they give one of their operands, as in Python.
    has_boolean_logic: ClassVar[bool] = False
    # `and`, `or` and `not` work on each element of a tile, and only a constant cuts them short.
    has_elementwise_logic: ClassVar[bool] = False
    # A list comprehension is unrolled into a tuple, as a generator expression is.
    has_list_comprehensions: ClassVar[bool] = False
    # A function's loops run while it is compiled.
    unrolls_loops: ClassVar[bool] = False

    def __init__(self) -> None:
        # The built-ins that mean something else here, by their names in the common table.
        self.names: dict[str, Any] = {}
        # If the dialect has methods and attributes of its own: all of them, by the kind of their owner.
        self.members: dict[type, dict[str, Any]] = {}

    def for_library(self, library: str) -> Semantics:
        """The rules inside a function of "math", "numpy" or "libdevice"."""
        return self

    def literal_dtype(self, b: Builder, literal: Number) -> DType:
        """The dtype of a literal that is not combined with any value."""
        return literal_dtype(literal)

    def float_literal(self, literal: float) -> Number:
        """What a Python float comes to, whether it is written out, named or computed from other constants."""
        return literal

    def argument_type(self, given: Type) -> Type:
        """The type of a kernel's scalar parameter. `given` is a weak i32 or f64 for Python's own numbers."""
        return Type(given.dtype)

    def stored(self, b: Builder, item: Any) -> Any:
        """What an item becomes when it is assigned to a name, or returned."""
        return item

    def operate(self, b: Builder, name: str, operands: Sequence[Operand]) -> Value:
        """An op of the elementwise table, as the user wrote it."""
        return b.apply(name, *operands)

    def to_float(self, b: Builder, operand: Operand) -> Value:
        """What `float(x)` gives, and what a math function computes with."""
        value = b.value(operand)
        return b.coerce(value, float_for(value.dtype))

    def complex_part_type(self, b: Builder, parts: Sequence[Operand]) -> Type:
        """The type of both parts of `complex(x, y)`."""
        common = b.type_of("copysign", parts[0], parts[-1])
        return Type(f32) if common.dtype.is_narrow_float else common

    def joined_type(self, b: Builder, items: Sequence[Operand]) -> Type:
        """The type of a variable that holds one of `items` where paths join."""
        return common_type(items)

    def selected_type(self, b: Builder, items: Sequence[Operand]) -> Type:
        """The type of `x if c else y`, and of `where(c, x, y)`."""
        return self.joined_type(b, items)

    def counter_type(self, b: Builder, bounds: Sequence[Operand]) -> Type:
        """The type of the variable of a loop over `range(*bounds)`."""
        dtype = promote_dtypes(common_type(bounds).dtype, i32)
        if dtype.kind == "unsigned" and (
            len(bounds) < 3 or any(b.value(bound).dtype.kind == "signed" for bound in bounds)
        ):
            dtype = i64
        return Type(dtype)


PLAIN = Semantics()
