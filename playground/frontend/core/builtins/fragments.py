"""Matrices that a warp holds in its registers, and multiplies on the tensor cores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from playground.frontend.core import fragments
from playground.frontend.core.builder import Builder
from playground.ir.types import DType, Shape, f32
from playground.ir.values import Fragment, Operand, View

from .arithmetic import astype
from .table import DOCS, Indices, builtin


@builtin("fragment.zeros", track="simt", doc="An accumulator of zeros, of at least (16, 8).")
def _zeros(b: Builder, shape: Shape, dtype: DType = f32) -> Fragment:
    return fragments.full(b, shape, 0, dtype)


@builtin("fragment.full", track="simt", doc="An accumulator with `value` in each element.")
def _full(b: Builder, shape: Shape, value: Operand, dtype: DType = f32) -> Fragment:
    return fragments.full(b, shape, value, dtype)


def _loader(kind: str) -> Callable[..., Fragment]:
    def load(b: Builder, array: View, index: Indices, shape: Shape, dtype: DType | None = None) -> Fragment:
        return fragments.load(b, kind, array, index, shape, dtype)

    return load


DOCS["fragment"] = (
    "Matrices that a warp holds in its registers. All 32 lanes make each call together. "
    "Indices count fragments. Arithmetic, math functions, where and astype work element by element."
)
for _name, _kind, _doc in (
    ("load", fragments.ACCUMULATOR, "An accumulator from an array, padded with zeros."),
    (
        "load_a",
        fragments.LEFT,
        "A left operand of shape (m, k), padded with zeros: f16, bf16, tf32 or an 8-bit dtype.",
    ),
    ("load_b", fragments.RIGHT, "A right operand of shape (k, n), with the same padding and dtypes."),
):
    builtin(f"fragment.{_name}", track="simt", doc=_doc)(_loader(_kind))


@builtin(
    "fragment.store",
    track="simt",
    doc="Writes a fragment, converted to the array's dtype. What overhangs is dropped.",
)
def _store(b: Builder, array: View, index: Indices, value: Fragment) -> None:
    fragments.store(b, array, index, value)


@builtin("fragment.mma", track="simt", doc="acc + a @ b on the tensor cores, in f32 or i32.")
def _mma(builder: Builder, a: Fragment, b: Fragment, acc: Fragment) -> Fragment:
    return fragments.mma(builder, a, b, acc)


@builtin(
    "fragment.indices",
    track="simt",
    doc="Two fragments like `value`, which hold each element's row and column within it.",
)
def _indices(b: Builder, value: Fragment) -> tuple[Fragment, ...]:
    return tuple(replace(value, registers=fragments.coordinates(b, value.layout, axis)) for axis in (0, 1))


@builtin(
    "fragment.reduce",
    track="simt",
    doc="Replaces each element by its row's sum, min or max; with axis=0, by its column's.",
)
def _reduce(b: Builder, value: Fragment, op: Literal["sum", "min", "max"] = "sum", axis: int = 1) -> Fragment:
    if axis not in (-2, -1, 0, 1):
        raise b.error(f"a fragment has the axes 0 and 1, not {axis}")
    return fragments.reduced(b, value, axis % 2, "add" if op == "sum" else op)


@builtin(".shape", member_of=(Fragment,), is_property=True)
def _shape(b: Builder, value: Fragment) -> Shape:
    return value.shape


@builtin(".dtype", member_of=(Fragment,), is_property=True)
def _dtype(b: Builder, value: Fragment) -> DType:
    return value.dtype


builtin(".astype", member_of=(Fragment,))(astype)
