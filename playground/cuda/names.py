"""C++ identifiers and literals. The user's names are kept wherever C++ allows it."""

from __future__ import annotations

import math
import re
import unicodedata

import numpy as np

from playground.ir.types import DTYPES, DType, Number, f32, f64, i32, i64, u32, u64

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
compl concept const const_cast consteval constexpr constinit continue co_await co_return co_yield decltype
default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline
int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast
struct switch template this thread_local throw true try typedef typeid typename typeof union unsigned using
virtual void volatile wchar_t while xor xor_eq assert offsetof linux unix va_arg va_start va_end va_copy
threadIdx blockIdx blockDim gridDim warpSize pg r memset status watch whole_grid dynamic_shared
"""
_RESERVED = frozenset(_KEYWORDS.split()) | {dtype.name for dtype in DTYPES}


def identifier(name: str) -> str:
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "backslashreplace").decode()
    plain = re.sub(r"[^A-Za-z0-9]+", "_", ascii_name).strip("_")[:64]
    return plain if plain[:1].isalpha() else f"v{plain}"


class Names:
    def __init__(self) -> None:
        self._given: dict[object, str] = {}
        self._taken = set(_RESERVED)
        self._last_suffix: dict[str, int] = {}

    def fresh(self, wish: str) -> str:
        stem = name = identifier(wish)
        # NVRTC predefines macros in capitals, and ones that start with cuda.
        is_like_macro = (stem.isupper() and len(stem) > 2) or stem.startswith(("cuda", "CU"))
        while name in self._taken or (name == stem and (is_like_macro or not wish)):
            self._last_suffix[stem] = self._last_suffix.get(stem, 0) + 1
            name = f"{stem}_{self._last_suffix[stem]}" if wish else f"{stem}{self._last_suffix[stem]}"
        self._taken.add(name)
        return name

    def of(self, thing: object, wish: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.fresh(wish)
        return self._given[thing]


def literal(number: Number, dtype: DType) -> str:
    """A C++ expression of exactly this type."""
    if dtype.kind == "bool":
        return "true" if number else "false"
    if dtype.is_float:
        if dtype.is_narrow_float or not math.isfinite(number):
            bits = np.array(number, dtype.numpy).view(f"u{dtype.itemsize}").item()
            return f"pg::from_bits<{dtype}>({bits:#x}) /* {number} */"
        return repr(float(number)) if dtype is f64 else f"{f32.numpy.type(number)!s}f"
    if dtype.bits >= 32 and number == dtype.lowest != 0:
        return f"{dtype}({-number}ull)"
    suffix = {i32: "", u32: "u", i64: "ll", u64: "ull"}.get(dtype)
    return f"{dtype}({number})" if suffix is None else f"{number}{suffix}"
