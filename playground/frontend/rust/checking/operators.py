"""The operands that rustc allows for the operators, casts and conversions of numbers."""

from __future__ import annotations

from playground.frontend.rust.operators import COMPARISONS, SHIFTS
from playground.frontend.rust.types import SCALARS, Named, Reference, RustType, referent

from .kinds import BOOL, FLOATS, INTEGERS, common, depth, fits, is_float, is_number, remedy, words

_ONLY_SIGNED = ("abs", "signum", "is_positive", "is_negative", "unsigned_abs", "wrapping_abs", "checked_abs")
_ONLY_UNSIGNED = ("is_power_of_two", "next_power_of_two", "is_multiple_of")


class Mistake(Exception):
    """What rustc would refuse. Whoever catches it knows where it stands."""

    def __init__(self, message: str, hint: str = "") -> None:
        self.message, self.hint = message, hint


def require_fit(expected: RustType, actual: RustType) -> None:
    if not fits(expected, actual):
        message = f"{words(expected)} is expected here, but this is {words(actual)}"
        raise Mistake(message, remedy(expected, actual))


def operand(symbol: str, kind: RustType) -> RustType:
    """An operator looks through one shared reference to a number, and through no other."""
    if not is_number(number := referent(kind)):
        return None
    if depth(kind) > 1 or (isinstance(kind, Reference) and kind.mutable):
        raise Mistake(f"{symbol} cannot be used on {words(kind)}", remedy(number, kind))
    return number


def binary(symbol: str, left: RustType, right: RustType) -> RustType:
    if symbol in ("&&", "||"):
        require_fit(BOOL, left)
        require_fit(BOOL, right)
        return BOOL
    if not (is_number(referent(left)) and is_number(referent(right))):
        return BOOL if symbol in COMPARISONS else None
    if symbol in COMPARISONS and bool(depth(left)) != bool(depth(right)):
        reference = left if depth(left) else right
        message = f"{words(left)} cannot be compared with {words(right)}"
        raise Mistake(message, f"Write {'*' * depth(reference)} before the reference, to get its value.")
    first, second = (
        referent(each) if symbol in COMPARISONS else operand(symbol, each) for each in (left, right)
    )
    if symbol in SHIFTS:
        return first
    if not fits(first, second):
        message = f"{symbol} needs one type, but is given {words(first)} and {words(second)}"
        raise Mistake(message, remedy(first, second) or remedy(second, first))
    return BOOL if symbol in COMPARISONS else common(first, second)


def require_cast(source: RustType, target: RustType) -> None:
    if is_number(target) and isinstance(source, Reference):
        raise Mistake(f"{words(source)} cannot be cast to {words(target)}", remedy(target, source))
    if source == BOOL and is_float(target):
        raise Mistake(f"bool cannot be cast to {words(target)}", f"Write `as u8 as {words(target)}`.")


def require_lossless(source: RustType, target: RustType) -> None:
    """`from` and `into` exist only where no value is lost, on any platform."""
    numbers = (*INTEGERS, *FLOATS)
    if source not in numbers or target not in numbers or source == target:
        return
    old, new = SCALARS[source.name], SCALARS[target.name]
    bits = 16 if target.name.endswith("size") else new.bits
    if old.is_float or source.name.endswith("size"):
        is_lossless = new.is_float and old.is_float and old.bits < new.bits
    elif old.kind == new.kind:
        is_lossless = old.bits <= bits
    else:
        is_lossless = old.bits < bits and new.kind != "unsigned"
    if not is_lossless:
        raise Mistake(
            f"{target.name} cannot hold every {source.name}, so there is no `from` or `into` between them",
            f"Write `as {target.name}`.",
        )


def require_method(owner: Named, name: str) -> None:
    """Some methods of integers exist only for one sign."""
    if owner in INTEGERS and name in (
        _ONLY_UNSIGNED if SCALARS[owner.name].kind == "signed" else _ONLY_SIGNED
    ):
        sign = "unsigned" if name in _ONLY_UNSIGNED else "signed"
        raise Mistake(f"{owner.name} has no method {name}", f"Only {sign} integers have it.")
    if owner == BOOL and name in (*_ONLY_SIGNED, *_ONLY_UNSIGNED):
        raise Mistake(f"bool has no method {name}", "Convert it with `as i32`.")
