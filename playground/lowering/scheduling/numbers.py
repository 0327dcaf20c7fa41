"""The numbers that the host passes to a scheduled kernel, which divides by them with a multiplication."""

from __future__ import annotations

from playground.ir.builder import IRBuilder
from playground.ir.types import Type, ceil_div, i32, u32
from playground.ir.values import Value


def with_reciprocal(name: str, divisor: int) -> dict[str, int]:
    """For n < 2 ** 31, n // divisor is the high word of 2 * n * multiplier, shifted right."""
    shift = max(divisor - 1, 0).bit_length()
    multiplier = ceil_div(1 << 31 + shift, max(divisor, 1))
    return {name: divisor, f"{name}_multiplier": multiplier, f"{name}_shift": shift}


class LaunchNumbers(dict[str, Value]):
    """The kernel's side. Each number becomes an input when it is first asked for."""

    def __init__(self) -> None:
        super().__init__(blocks=Value(Type(i32), "blocks"))

    def __missing__(self, name: str) -> Value:
        self[name] = Value(Type(u32 if name.endswith("multiplier") else i32), name)
        return self[name]

    def divide(self, b: IRBuilder, dividend: Value, name: str) -> tuple[Value, Value]:
        """The quotient and the remainder, for a divisor that the host gives `with_reciprocal`."""
        high = b.apply("mulhi", b.apply("shl", b.cast(dividend, u32), 1), self[f"{name}_multiplier"])
        quotient = b.cast(b.apply("shr", high, b.apply("and", b.cast(self[f"{name}_shift"], u32), 31)), i32)
        return quotient, b.apply("sub", dividend, b.apply("mul", quotient, self[name]))
