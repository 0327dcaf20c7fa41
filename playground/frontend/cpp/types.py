"""What the type of a C++ parameter or result says."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from playground.ir.cpp import CPP_NAMES
from playground.ir.types import DTYPES, DType, bf16, f16, i8, i32, i64, u32, u64

from .tokens import Token, outermost, words

_IGNORED = ("volatile", "restrict", "__restrict", "__restrict__", "std", "cuda", "::", "struct", "typename")
_FUNDAMENTAL = ("signed", "unsigned", "char", "short", "int", "long", "float", "double", "bool", "void")
_LONG = (i64, u64) if ctypes.sizeof(ctypes.c_long) == 8 else (i32, u32)
_DTYPES = {
    **{name: dtype for dtype, name in CPP_NAMES.items()},
    **{f"{dtype.numpy.name}_t": dtype for dtype in DTYPES if dtype.is_integer},
    "char": i8,
    "long": _LONG[0],
    "unsigned long": _LONG[1],
    "uint": u32,
    "size_t": u64,
    "ptrdiff_t": i64,
    "half": f16,
    "nv_bfloat16": bf16,
}
_VECTOR = re.compile(r"(u?)(char|short|int|long|longlong|float|double|(?:__)?half|(?:__)?nv_bfloat16)([234])")


@dataclass(frozen=True)
class CppType:
    # Without qualifiers and stars: "unsigned int", "float4", "T".
    name: str
    is_const: bool = False
    pointers: int = 0
    is_reference: bool = False

    def __str__(self) -> str:
        name = f"const {self.name}" if self.is_const else self.name
        return name + "*" * self.pointers + ("&" if self.is_reference else "")

    @property
    def dtype(self) -> DType | None:
        """The dtype of a number, or of the elements of a vector such as float4. None for anything else."""
        if vector := _VECTOR.fullmatch(self.name):
            element = vector[2].replace("longlong", "long long")
            return _DTYPES.get(f"unsigned {element}" if vector[1] else element)
        return _DTYPES.get(self.name)

    @property
    def width(self) -> int:
        return int(vector[3]) if (vector := _VECTOR.fullmatch(self.name)) else 1

    @property
    def is_value(self) -> bool:
        """Whether one thing is passed, which the function cannot change."""
        return not self.pointers and self.width == 1 and (self.is_const or not self.is_reference)


def declared_name(tokens: Sequence[Token]) -> Token | None:
    """The `x` of `const float* x`, `float x[]` or `float (*x)[4]`."""
    end = next((at for at, token in enumerate(tokens) if token.text == "["), len(tokens))
    names = [t for t in tokens[:end] if t.text.isidentifier() and t.text not in (*_IGNORED, "const")]
    is_named = len(names) > 1 and names[-1].text not in _FUNDAMENTAL and tokens[end - 1].text != ">"
    return names[-1] if is_named else None


def read_type(tokens: Sequence[Token], aliases: Mapping[str, CppType]) -> CppType:
    """`tokens` has no declared name in it. An array is a pointer to its elements."""
    every = words(tokens)
    outer = [every[at] for at in outermost(tokens)]
    end = next((at for at, word in enumerate(every) if word in ("*", "&", "[", "(")), len(every))
    names = [word for word in every[:end] if word not in (*_IGNORED, "const")]
    if names and all(name in _FUNDAMENTAL for name in names):
        names = _in_usual_order(names)
    base = aliases.get(" ".join(names), CppType(" ".join(names)))
    before_extents = every[: every.index("[")] if "[" in every else every
    return replace(
        base,
        # In `const Pointer p` it is the pointer that is constant, and not what it points to.
        is_const=base.is_const or ("const" in every[:end] and not base.pointers),
        pointers=base.pointers + before_extents.count("*") + ("[" in outer and "(" not in outer),
        is_reference=base.is_reference or "&" in before_extents,
    )


def _in_usual_order(names: list[str]) -> list[str]:
    sign = [name for name in names if name == "unsigned" or (name == "signed" and "char" in names)]
    return sign + ([name for name in names if name not in ("signed", "unsigned", "int")] or ["int"])
