"""Matrices that a warp holds in its registers, and multiplies on the tensor cores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from playground.frontend.core.builder import Builder
from playground.ir import fragments
from playground.ir.types import DType, Shape, f32
from playground.ir.values import Fragment, Operand, View

from .arithmetic import astype
from .table import Indices, builtin


@builtin("fragment.zeros", track="simt")
def _zeros(b: Builder, shape: Shape, dtype: DType = f32) -> Fragment:
    return fragments.full(b, shape, 0, dtype)


@builtin("fragment.full", track="simt")
def _full(b: Builder, shape: Shape, value: Operand, dtype: DType = f32) -> Fragment:
    return fragments.full(b, shape, value, dtype)


def _loader(kind: str) -> Callable[..., Fragment]:
    def load(b: Builder, array: View, index: Indices, shape: Shape, dtype: DType | None = None) -> Fragment:
        return fragments.load(b, kind, array, index, shape, dtype)

    return load


builtin("fragment.load", track="simt")(_loader(fragments.ACCUMULATOR))
builtin("fragment.load_a", track="simt")(_loader(fragments.LEFT))
builtin("fragment.load_b", track="simt")(_loader(fragments.RIGHT))


@builtin("fragment.store", track="simt")
def _store(b: Builder, array: View, index: Indices, value: Fragment) -> None:
    fragments.store(b, array, index, value)


@builtin("fragment.mma", track="simt")
def _mma(builder: Builder, a: Fragment, b: Fragment, acc: Fragment) -> Fragment:
    return fragments.mma(builder, a, b, acc)


@builtin("fragment.indices", track="simt")
def _indices(b: Builder, value: Fragment) -> tuple[Fragment, ...]:
    return tuple(replace(value, registers=fragments.coordinates(b, value.layout, axis)) for axis in (0, 1))


@builtin("fragment.reduce", track="simt")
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
