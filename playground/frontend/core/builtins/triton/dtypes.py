"""Triton's types, what a kernel can ask of them, and conversions."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import ml_dtypes

from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import TABLE, Builtin, builtin, is_number
from playground.frontend.core.items import describe
from playground.frontend.core.pointer_tiles import BlockPointer, PointerTile
from playground.frontend.core.triton import TRITON, as_tensor, integer_dtype
from playground.ir.signature import ConstAnnotation
from playground.ir.types import DTYPES, UNSIGNED, DType, Shape, bf16, boolean, f8e4m3, f8e5m2, f32
from playground.ir.values import Operand, Value

from .names import LANGUAGE, TENSORS, member, tl

_SPECIAL_NAMES = {boolean: "int1", f8e4m3: "float8e4nv", f8e5m2: "float8e5"}
# As in `tl.float16`, and as Triton prints them: "fp16".
LONG_NAMES = {dtype: _SPECIAL_NAMES.get(dtype, dtype.numpy.name) for dtype in DTYPES}
SHORT_NAMES = {
    dtype: "bf16" if dtype is bf16 else LONG_NAMES[dtype].replace("float", "fp") for dtype in DTYPES
}


@dataclass(frozen=True)
class PointerType:
    element_ty: DType | BlockType

    def __str__(self) -> str:
        return f"pointer<{self.element_ty}>"


@dataclass(frozen=True)
class BlockType:
    element_ty: DType | PointerType
    shape: Shape

    def __str__(self) -> str:
        return f"<{list(self.shape)}, {self.element_ty}>"


@dataclass(frozen=True)
class TritonClass:
    """What `isinstance` can ask for, besides `tl.constexpr` and Python's classes."""

    name: str

    def __str__(self) -> str:
        return f"tl.{self.name}"


AnyType = DType | PointerType | BlockType
_TYPES = (DType, PointerType, BlockType)

LANGUAGE.update({name: dtype for dtype, name in LONG_NAMES.items()}, constexpr=ConstAnnotation())
LANGUAGE.update({name: TritonClass(name) for name in ("tensor", "tensor_descriptor", "dtype", "const")})
LANGUAGE.update(tuple=TABLE["tuple"], TRITON_MAX_TENSOR_NUMEL=1 << 20)


@tl("pointer_type")
def _pointer_type(b: Builder, element_ty: DType, address_space: int = 1, const: int = False) -> PointerType:
    return PointerType(element_ty)


@tl("get_int_dtype")
def _get_int_dtype(b: Builder, bitwidth: int, signed: int) -> DType:
    if (found := boolean if bitwidth == 1 else integer_dtype(bitwidth, bool(signed))) is None:
        raise b.error(f"there is no integer of {bitwidth} bits")
    return found


# The types of tensors


@member("dtype", of=(*TENSORS, BlockPointer), is_property=True)
def _dtype(b: Builder, x: Any) -> DType | PointerType:
    if isinstance(x, BlockPointer):
        return x.dtype if x.offsets is None else PointerType(BlockType(x.dtype, x.block_shape))
    return PointerType(x.dtype) if isinstance(x, PointerTile) else b.value(x).dtype


@member("shape", of=TENSORS, is_property=True)
def shape_of(b: Builder, x: Operand | PointerTile) -> Shape:
    return (x.offset if isinstance(x, PointerTile) else b.value(x)).shape


@member("type", of=(*TENSORS, BlockPointer), is_property=True)
def _type(b: Builder, x: Any) -> AnyType:
    shape = () if isinstance(x, BlockPointer) else shape_of(b, x)
    return BlockType(_dtype(b, x), shape) if shape else _dtype(b, x)


@member("value", of=(Value, str, DType), is_property=True)
def _value(b: Builder, x: Any) -> Any:
    """What a constexpr holds."""
    return x


# What a type says of itself


def _scalar(kind: AnyType) -> DType | PointerType:
    return kind.element_ty if isinstance(kind, BlockType) else kind


def _attribute(
    name: str, owners: tuple[type, ...], read: Callable[[Any], Any], is_property: bool = True
) -> None:
    def function(b: Builder, x: Any) -> Any:
        try:
            return read(x)
        except ValueError:
            raise b.error(f"{x} has no {name}") from None

    member(name, of=owners, is_property=is_property)(function)


def _test(name: str, holds: Callable[[DType], bool]) -> None:
    _attribute(name, _TYPES, lambda kind: isinstance(kind, DType) and holds(kind), is_property=False)


_attribute("scalar", _TYPES, _scalar)
_attribute("element_ty", (PointerType, BlockType), lambda kind: kind.element_ty)
_attribute("shape", (BlockType,), lambda kind: kind.shape)
_attribute("name", (DType,), SHORT_NAMES.get)
_attribute("itemsize", (DType,), lambda dtype: dtype.bits // 8)
_attribute("primitive_bitwidth", (DType,), lambda dtype: dtype.bits)
_attribute("int_bitwidth", (DType,), lambda dtype: dtype.bits)
_attribute("fp_mantissa_width", (DType,), lambda dtype: int(ml_dtypes.finfo(dtype.numpy).nmant))  # type: ignore[no-untyped-call]
_attribute("get_int_max_value", (DType,), lambda dtype: dtype.highest, is_property=False)
_attribute("get_int_min_value", (DType,), lambda dtype: dtype.lowest, is_property=False)
_attribute("is_ptr", _TYPES, lambda kind: isinstance(kind, PointerType), is_property=False)
_attribute("is_block", _TYPES, lambda kind: isinstance(kind, BlockType), is_property=False)
for _each, _name in SHORT_NAMES.items():
    _test(f"is_{_name}", partial(operator.is_, _each))
for _name in ("fp8e4b8", "fp8e4b15", "fp8e5b16"):
    _test(f"is_{_name}", lambda _: False)
_test("is_bool", lambda dtype: dtype is boolean)
_test("is_fp8", lambda dtype: dtype.is_fp8)
_test("is_floating", lambda dtype: dtype.is_float)
_test("is_standard_floating", lambda dtype: dtype.is_float and not dtype.is_fp8)
_test("is_int", lambda dtype: not dtype.is_float)
_test("is_int_signed", lambda dtype: dtype.kind == "signed")
_test("is_int_unsigned", lambda dtype: dtype.kind in ("unsigned", "bool"))


@builtin("isinstance", dialect=TRITON)
def _isinstance(b: Builder, x: Any, kinds: Any) -> bool:
    if isinstance(kinds, tuple):
        return any(_isinstance(b, x, kind) for kind in kinds)
    is_descriptor = isinstance(x, BlockPointer) and x.offsets is None
    answers = {
        "tensor": isinstance(x, Value | PointerTile | BlockPointer) and not is_descriptor,
        "tensor_descriptor": is_descriptor,
        "dtype": isinstance(x, AnyType),
        "tl.pointer_type": isinstance(x, PointerType),
        "tuple": isinstance(x, tuple),
        "int": isinstance(x, int),
        "float": isinstance(x, float),
        "bool": isinstance(x, bool),
    }
    if isinstance(kinds, ConstAnnotation):
        return not isinstance(x, Value | PointerTile | BlockPointer | tuple)
    if not isinstance(kinds, TritonClass | Builtin | DType) or kinds.name not in answers:
        raise b.error(
            f"isinstance() cannot test for {describe(kinds)}", "Test for tl.tensor or tl.constexpr."
        )
    return answers[kinds.name]


# Conversions


def converted(b: Builder, x: Operand, dtype: DType) -> Value:
    """A 16-bit float goes by way of f32, which holds it exactly."""
    value = as_tensor(b, x)
    is_indirect = value.dtype.is_narrow_float and dtype is not value.dtype
    return b.coerce(b.cast(value, f32) if is_indirect else value, dtype)


def _towards_zero(b: Builder, x: Value, dtype: DType) -> Value:
    """Where rounding to nearest went away from zero, the float with the next lower bits is the answer."""
    nearest, word = converted(b, x, dtype), UNSIGNED[dtype.itemsize]
    went_up = b.apply("gt", b.apply("abs", b.cast(nearest, x.dtype)), b.apply("abs", x))
    return b.bitcast(b.apply("sub", b.bitcast(nearest, word), b.cast(went_up, word)), dtype)


@tl("cast", method_of=TENSORS)
@member("to", of=TENSORS)
def _cast(
    b: Builder,
    input: Operand | PointerTile,
    dtype: DType | PointerType | BlockType,
    fp_downcast_rounding: Literal["rtne", "rtz"] | None = None,
    bitcast: int = False,
) -> Value | PointerTile:
    wanted = _scalar(dtype)
    if (
        isinstance(input, PointerTile)
        and isinstance(wanted, PointerType)
        and isinstance(wanted.element_ty, DType)
    ):
        return input.cast(b, wanted.element_ty)
    if isinstance(input, PointerTile) or isinstance(wanted, PointerType):
        if is_number(input):
            problem = "an integer cannot be made into a pointer"
        else:
            problem = f"a pointer cannot be converted to {wanted}"
        raise b.error(
            f"{problem}: each pointer belongs to an array, against which it is checked",
            "Pass the array, and add offsets to it. Several arrays can be passed as a tuple.",
        )
    value = as_tensor(b, input)
    if bitcast:
        return value if value.dtype is wanted else b.bitcast(value, wanted)
    if fp_downcast_rounding == "rtz" and value.dtype.is_float and wanted.is_float:
        return _towards_zero(b, value, wanted)
    return converted(b, value, wanted)


@tl("to_tensor")
def _to_tensor(b: Builder, x: Any) -> Any:
    return TRITON.stored(b, x)
