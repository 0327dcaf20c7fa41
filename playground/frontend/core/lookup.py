"""Finds what a name means beyond the locals: in the cell, then the notebook, then the built-ins."""

from __future__ import annotations

import enum
import types
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, cast

import numpy as np

from playground.ir.signature import ConstAnnotation
from playground.ir.types import DTYPES, DType, complex64, complex128, from_numpy
from playground.ir.values import Value, constant

from . import builtins
from .builtins.arithmetic import MOST_LITERAL_BITS
from .builtins.table import as_dtype
from .builtins.triton.dtypes import SHORT_NAMES as TRITON_NAMES
from .compilation import NotebookReader
from .compounds import Complex
from .enums import EnumClass, Member
from .functions import AnyFunction, BrokenFunction, HoldsFunction, Module
from .items import ConstantArray, Namespace, same_kind_of_tuple

MISSING: Any = object()
# Says what kernels see of one of real Triton's objects, or gives MISSING. The Python reader fills it in.
PEER_READERS: list[Callable[[object], Any]] = []

_LONGEST_TUPLE = 4096
_PEER_DTYPE_CLASSES = (
    "dtype",
    "Integer",
    "Float",
    "Boolean",
    "Complex",
    "DType",
    "NumericDType",
    "ArithmeticDType",
)


def host_dtype(thing: object) -> DType | None:
    """The dtype that a host object names: NumPy's, PyTorch's, Numba's, cuTile's, Triton's or our own."""
    if isinstance(thing, DType):
        return thing
    if isinstance(thing, np.dtype):
        return from_numpy(thing)
    if isinstance(thing, type):
        if thing in (bool, int, float):
            return as_dtype(builtins.TABLE[thing.__name__])
        declared = getattr(thing, "dtype", None)
        if isinstance(declared, np.dtype):
            return from_numpy(declared)
        return next((dtype for dtype in (*DTYPES, complex64, complex128) if dtype.numpy.type is thing), None)
    kind = type(thing)
    if (kind.__module__, kind.__name__) == ("triton.language.core", "dtype"):
        return next((dtype for dtype, name in TRITON_NAMES.items() if name == str(thing)), None)
    if kind.__module__.split(".")[0] in ("torch", "numba", "cuda") and kind.__name__ in _PEER_DTYPE_CLASSES:
        found = builtins.TABLE.get(str(thing).rsplit(".", 1)[-1])
        return found if isinstance(found, DType) else None
    return None


def host_constant(thing: object) -> Any:
    """A host object as a compile-time item, if it is a number, a dtype, an enum or a tuple of such."""
    if isinstance(thing, np.complex64 | np.complex128):
        return Complex(host_constant(thing.real), host_constant(thing.imag))
    if isinstance(thing, np.generic):
        dtype = from_numpy(thing.dtype)
        return constant(thing.item(), dtype) if dtype in DTYPES else MISSING
    if isinstance(thing, complex):
        return Complex(thing.real, thing.imag)
    if isinstance(thing, type) and issubclass(thing, enum.Enum):
        return EnumClass(thing)
    if isinstance(thing, enum.Enum) and not isinstance(thing, int):
        return Member(type(thing), thing.value) if isinstance(thing.value, int | float) else MISSING
    if isinstance(thing, int) and thing.bit_length() > MOST_LITERAL_BITS:
        return MISSING
    for kind in (bool, int, float):
        if isinstance(thing, kind):
            return kind(thing)
    if isinstance(thing, tuple) and len(thing) <= _LONGEST_TUPLE:
        items = tuple(map(host_constant, thing))
        return MISSING if any(item is MISSING for item in items) else same_kind_of_tuple(thing, items)
    return host_dtype(thing) or MISSING


def to_host(item: Any) -> object:
    """The inverse of `host_constant`."""
    if isinstance(item, Value) and item.constant is not None and not item.shape:
        return item.dtype.numpy.type(item.constant)
    if isinstance(item, tuple):
        things = tuple(map(to_host, item))
        return MISSING if any(thing is MISSING for thing in things) else same_kind_of_tuple(item, things)
    if isinstance(item, DType):
        # NumPy has no tf32, and its f32 must not stand in for it.
        return item.numpy.type if item in DTYPES or item.kind == "complex" else item
    if isinstance(item, Complex) and MISSING not in (parts := list(map(to_host, item.parts()))):
        kind: Any = item.dtype.numpy.type if isinstance(item.real, Value) else complex
        return kind(complex(*cast(list[float], parts)))
    if isinstance(item, Member) and not isinstance(item.value, Value):
        return item.kind(item.value)
    if isinstance(item, EnumClass | ConstantArray):
        return item.kind if isinstance(item, EnumClass) else item.values.copy()
    return item if isinstance(item, bool | int | float | str) else MISSING


def _seen(thing: object) -> Any:
    """What kernels see of an object of the notebook."""
    if isinstance(thing, HoldsFunction):
        return thing._function
    if isinstance(thing, types.ModuleType):
        return builtins.imported(thing.__name__) or MISSING
    if type(thing) is np.ndarray:
        with suppress(ValueError):
            return ConstantArray.of(thing)
    if isinstance(thing, ConstantArray):
        return thing
    found = (read(thing) for read in PEER_READERS)
    return next((item for item in found if item is not MISSING), host_constant(thing))


def _fingerprint(item: Any) -> object:
    if item is MISSING or isinstance(item, AnyFunction | BrokenFunction | Namespace | builtins.Builtin):
        return item
    if isinstance(item, ConstantArray):
        return item.dtype, item.values.shape, item.values.tobytes()
    return item if isinstance(item, EnumClass | ConstAnnotation | None) else repr(to_host(item))


class Dependencies:
    """The notebook's names that a compilation read, so that a change is noticed at the next launch."""

    def __init__(self) -> None:
        self._names: set[tuple[int, str]] = set()
        # Where each name was looked up, the name, what it stood for, and that thing's fingerprint.
        self._readings: list[tuple[Mapping[str, object], str, object, object]] = []
        self._blind_to_arrays: set[str] = set()

    def read(self, outer: Mapping[str, object], name: str, sees_arrays: bool = True) -> Any:
        thing = outer.get(name, MISSING)
        if isinstance(thing, np.ndarray) and not sees_arrays:
            thing = MISSING
        item = _seen(thing)
        # What kernels do not see may be a large array, which must not be kept alive.
        if (id(outer), name) not in self._names:
            self._names.add((id(outer), name))
            is_kept = item is not MISSING or isinstance(thing, type | types.FunctionType | types.ModuleType)
            # An array can change in place, so its copy is kept, and it is compared each time.
            kept = item if isinstance(item, ConstantArray) else thing if is_kept else MISSING
            self._readings.append((outer, name, kept, _fingerprint(item)))
            if not sees_arrays:
                self._blind_to_arrays.add(name)
        return item

    def changed(self) -> bool:
        for outer, name, thing, before in self._readings:
            if (now := outer.get(name, MISSING)) is not thing:
                is_unseen = isinstance(now, np.ndarray) and name in self._blind_to_arrays
                if _fingerprint(MISSING if is_unseen else _seen(now)) != before:
                    return True
        return False


class AsFirstRead(Dependencies):
    """Gives each name the meaning that it had when the original first read it."""

    def __init__(self, original: Dependencies) -> None:
        super().__init__()
        self._original = original

    def read(self, outer: Mapping[str, object], name: str, sees_arrays: bool = True) -> Any:
        for where, known, thing, _ in self._original._readings:
            if where is outer and known == name:
                return _seen(thing)
        return self._original.read(outer, name, sees_arrays)

    def changed(self) -> bool:
        return False


def resolve(module: Module, name: str, dependencies: NotebookReader, called: bool) -> Any:
    """What `name` means, or MISSING. A call skips constants, and a kernel never hides a built-in."""
    item, built_in = _defined(module, name, dependencies), builtins.find(name)
    if called and isinstance(item, bool | int | float | tuple | Value | Complex | ConstantArray):
        item = MISSING
    return built_in if built_in is not None and (item is MISSING or _is_launchable(item)) else item


def kernel_behind_builtin(
    module: Module, name: str, dependencies: NotebookReader
) -> AnyFunction | BrokenFunction | None:
    """The launchable kernel that `resolve` passes over, because a built-in has the same name."""
    item = _defined(module, name, dependencies)
    return item if _is_launchable(item) and builtins.find(name) is not None else None


def _defined(module: Module, name: str, dependencies: NotebookReader) -> Any:
    if name in module.names:
        return module.names[name]
    # An array never hides a built-in: `grid` is a natural name for one.
    return dependencies.read(module.outer, name, sees_arrays=builtins.find(name) is None)


def _is_launchable(item: Any) -> bool:
    return isinstance(item, AnyFunction | BrokenFunction) and not item.returns_value


def explain_unseen(module: Module, name: str) -> tuple[str, str] | None:
    """The message and hint for a name that the notebook has, but that kernels do not see."""
    thing = module.names.get(name, module.outer.get(name, MISSING))
    if thing is MISSING or isinstance(thing, types.ModuleType):
        return None
    if _seen(thing) is not MISSING:
        return f"{name} is a constant, so it cannot be called", ""
    if isinstance(thing, types.FunctionType):
        hint = f"Define it in a %%{module.track} cell, or decorate it with @pg.{module.track}."
        return f"{name} is a plain Python function, which a kernel cannot call", hint
    if isinstance(thing, int):
        return f"the constant {name} is too large", "Integers have at most 64 bits."
    if type(thing) is np.ndarray:
        try:
            ConstantArray.of(thing)
        except ValueError as error:
            return (
                f"the notebook's array {name} cannot be a constant: {error}",
                f"Pass {name} as an argument.",
            )
    hint = "Make it a tuple." if isinstance(thing, list) else f"Pass {name} as an argument."
    kind = type(thing).__name__
    seen = "numbers, tuples, dtypes, enums and small NumPy arrays"
    return f"{name} is of type {kind}, but kernels see only the notebook's {seen}", hint
