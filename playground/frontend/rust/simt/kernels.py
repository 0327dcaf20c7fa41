"""What a cuda-oxide kernel declares: its parameters, its contract and its shared memory."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from playground.diagnostics import did_you_mean
from playground.frontend.core import allocation
from playground.frontend.core.builtins import TABLE
from playground.frontend.rust import syntax
from playground.frontend.rust.core import CORE
from playground.frontend.rust.core.pointers import RawPointer, cast_pointer, pointee_of, pointer_to, recast
from playground.frontend.rust.dialect import ArrayParameter, Dialect
from playground.frontend.rust.frame import Frame
from playground.frontend.rust.operators import COMPARISONS
from playground.frontend.rust.paths import constant_argument
from playground.frontend.rust.types import (
    ArrayOf,
    Named,
    PointerTo,
    Reference,
    RustType,
    SliceOf,
    Unbound,
    layout_of,
    referent,
    spell,
)
from playground.frontend.rust.values import Marker, MemoryRef
from playground.ir.signature import Contract
from playground.ir.targets import BLOCK_THREADS
from playground.ir.types import DType, Role
from playground.ir.values import View

from .items import ATOMICS, INDEX_1D, AtomicRef, DisjointSlice

_SPACES = "Index1D Index2D Runtime2DIndex WarpIndex LinearTiles RowMajorTiles RuntimeRowMajorTiles"
# A thread owns one element in these. In the others, what it owns is proved.
_SPACES_OF_ONE_ELEMENT = ("Index1D", "Index2D", "Runtime2DIndex")
_IGNORED_KEYS = ("coordinates", "dynamic_shared_alignment", "min_compute_capability")
_CONTRACT_KEYS = ("domain", "block", "requires", "dynamic_shared", "dynamic_shared_range", *_IGNORED_KEYS)
_IN_PYTHON = {symbol: symbol for symbol in (*"+-*%", *COMPARISONS)} | {"&&": "and", "||": "or", "/": "//"}


class CudaOxide(Dialect):
    parameter_hint = (
        "A kernel takes numbers, structs of them, &[T], &mut [T], DisjointSlice<T>, "
        "slices of atomics and raw pointers."
    )

    def is_kernel(self, function: syntax.Function) -> bool:
        return function.attribute("kernel") is not None

    def type_named(self, frame: Frame, name: str, arguments: tuple[RustType, ...]) -> RustType:
        first = arguments[0] if arguments else None
        match name:
            case "SharedArray" if len(arguments) > 1:
                return Named(name, arguments[:2])
            case "DisjointSlice" if len(arguments) == 1:
                return Named(name, (first, INDEX_1D))
            case "ThreadIndex32":
                return Named("ThreadIndex", (INDEX_1D,))
            case "Uniform":
                return first
        return None

    def conform(self, frame: Frame, item: Any, kind: RustType) -> Any:
        is_shared = referent(kind).name == "SharedArray" and isinstance(item, View | MemoryRef | RawPointer)
        return item if is_shared else NotImplemented

    def parameter(self, frame: Frame, kind: RustType) -> ArrayParameter | None:
        match kind:
            case Reference(SliceOf(Named(name)) | Named(name) as target) if name in ATOMICS:
                first = () if isinstance(target, SliceOf) else (frame.b.index(0),)
                return _slice(
                    "Mut", ATOMICS[name][0], lambda _, view: AtomicRef(MemoryRef(view, first), name)
                )
            case Reference(SliceOf(element), mutable):
                return _slice("Mut" if mutable else "Tensor", element)
            case Reference(ArrayOf() as array, mutable):
                return ArrayParameter("Mut" if mutable else "Tensor", *layout_of(array), reshapes=True)
            case Reference(Named("DisjointSlice") as inner):
                return self.parameter(frame, inner)
            case PointerTo(target, mutable):
                element = layout_of(target)[0]
                dtype = self.dtype_in(element) if isinstance(element, Named) else element
                role: Role = "Mut" if mutable or dtype is not element else "Tensor"
                if dtype is not None:
                    return _slice(
                        role, dtype, lambda frame, view: recast(frame, pointer_to(frame, view), target)
                    )
            case Named("DisjointSlice", (element, Named() as space)) if space.name in _SPACES.split():
                return _disjoint(element, space)
        return None

    def enter(self, frame: Frame, function: syntax.Function) -> None:
        for key, value in _settings(function.attribute("kernel")).items():
            if key == "launch_context":
                frame.declare(value.span.text, Marker("LaunchContext", key))

    def contract(self, frame: Frame, function: syntax.Function, parameters: list[str]) -> Contract | None:
        if cluster := function.attribute("cluster_launch"):
            raise frame.lacks("clusters", at=cluster)
        declared = [each for each in function.attributes if each.path.name == "launch_contract"]
        if len(declared) > 1:
            raise frame.error(f"{function.name} has two contracts", "Merge them into one.", at=declared[1])
        contract = _contract(frame, declared[0], parameters) if declared else None
        if bounds := function.attribute("launch_bounds"):
            with frame.b.at(bounds.span):
                return _bounded(frame, bounds, contract or Contract(bounds.span))
        return contract

    def static(self, frame: Frame, item: syntax.Static, kind: RustType) -> Any:
        if not isinstance(kind, Named) or kind.name != "SharedArray":
            return NotImplemented
        array = ArrayOf(kind.argument(0), kind.argument(1))
        dtype, lengths = pointee_of(frame, array)
        if dtype is None:
            raise frame.error(
                f"shared memory cannot hold {spell(kind)}",
                "Give it a number type and a length, as in <f32, 256>.",
            )
        view = allocation.declare(frame.b, item.name, "shared", dtype, lengths)
        return self.pointee(MemoryRef(view), layout_of(array)[0])

    def cast(self, frame: Frame, item: Any, kind: RustType) -> Any:
        if isinstance(kind, PointerTo) and getattr(kind.target, "name", "") == "SharedArray":
            kind = PointerTo(None)
        return cast_pointer(frame, item.place if isinstance(item, AtomicRef) else item, kind)

    def dtype_in(self, kind: Named) -> DType | None:
        return ATOMICS[kind.name][0] if kind.name in ATOMICS else None

    def pointee(self, place: Any, kind: RustType) -> Any:
        if not isinstance(kind, Named) or kind.name not in ATOMICS:
            return place
        place = MemoryRef(place) if isinstance(place, View) else place
        self.share(place.view, to_write=True)
        return AtomicRef(place, kind.name)

    def share(self, view: View, to_write: bool = False) -> None:
        for buffer in view.buffers:
            if buffer.role == "Disjoint" or (buffer.role == "Tensor" and to_write):
                buffer.role = "Mut"


def _slice(role: Role, element: RustType, wrap: Any = lambda frame, view: view) -> ArrayParameter:
    dtype, lengths = layout_of(element)
    return ArrayParameter(role, dtype, (-1, *lengths), wrap, reshapes=True)


def _disjoint(element: RustType, space: Named) -> ArrayParameter:
    dtype, lengths = layout_of(element)
    width = {"Index2D": (space.argument(0),), "Runtime2DIndex": (-1,), "RuntimeRowMajorTiles": (-1,)}
    return ArrayParameter(
        "Disjoint" if space.name in _SPACES_OF_ONE_ELEMENT and not lengths else "Mut",
        dtype,
        (-1, *width.get(space.name, ()), *lengths),
        lambda frame, view: DisjointSlice(view, element, space),
        reshapes=True,
    )


def _settings(attribute: syntax.Attribute | None) -> dict[str, syntax.Node]:
    arguments = attribute.arguments if attribute else ()
    return {
        (each.target if isinstance(each, syntax.Assignment) else each).span.text: getattr(each, "value", each)
        for each in arguments
    }


def _numbers(frame: Frame, node: syntax.Node) -> Any:
    found = constant_argument(frame, node)
    if found is None or not all(isinstance(n, int) for n in (found if isinstance(found, tuple) else [found])):
        raise frame.error("this must be a constant integer that is not generic", at=node)
    return found


def _contract(frame: Frame, attribute: syntax.Attribute, parameters: list[str]) -> Contract:
    settings = _settings(attribute)
    with frame.b.at(attribute.span):
        for key in settings.keys() - set(_CONTRACT_KEYS):
            hint = (
                did_you_mean(key, _CONTRACT_KEYS)
                or "Write #[launch_contract(domain = 1, block = (256, 1, 1))]."
            )
            raise frame.error(f"a contract has no key {key}", hint)
        given = {key: _numbers(frame, settings[key]) for key in ("domain", "block") if key in settings}
        contract: Contract = TABLE["contract"].call(frame.b, [], given)
        shared = settings.get("dynamic_shared") or settings.get("dynamic_shared_range")
        limits = _numbers(frame, shared) if shared else None
        if isinstance(limits, tuple) and len(limits) != 2:
            raise frame.error("dynamic_shared_range is the least and the most bytes, as in (0, 4096)")
    requires = settings.get("requires")
    facts = requires.elements if isinstance(requires, syntax.Tuple) else [requires] if requires else []
    return replace(
        contract,
        requires=tuple(_requirement(frame, fact, parameters) for fact in facts),
        shared_bytes=(limits, limits) if isinstance(limits, int) else limits,
    )


def _requirement(frame: Frame, node: syntax.Node, parameters: list[str]) -> str:
    """The same fact in Python, which is how a launch checks it."""

    def operand(part: syntax.Node, outer: str) -> str:
        text = _requirement(frame, part, parameters)
        is_bare = not isinstance(part, syntax.Binary) or (outer in COMPARISONS and part.operator in "+-*")
        return text if is_bare else f"({text})"

    match node:
        case syntax.Binary(symbol, left, right) if symbol in _IN_PYTHON:
            return f"{operand(left, symbol)} {_IN_PYTHON[symbol]} {operand(right, symbol)}"
        case syntax.MethodCall(syntax.Path((name,)), "len", (), ()) if name in parameters:
            return f"{name}.size"
        case syntax.Path((name,)) if name in parameters or name in frame.generics:
            return name
        case syntax.Cast(inner):
            return _requirement(frame, inner, parameters)
        case syntax.Path() | syntax.Literal():
            return str(_numbers(frame, node))
    hint = "It compares lengths and scalars, as in a.len() >= m * k."
    raise frame.error("this requirement goes beyond arithmetic", hint, at=node)


def _bounded(frame: Frame, bounds: syntax.Attribute, contract: Contract) -> Contract:
    if not bounds.arguments:
        raise frame.error("launch_bounds needs the most threads of a block, as in #[launch_bounds(256)]")
    most = constant_argument(frame, bounds.arguments[0])
    if most is None or isinstance(most, Unbound):
        return contract
    if not isinstance(most, int) or not 1 <= most <= BLOCK_THREADS:
        raise frame.error(f"a block has from 1 to {BLOCK_THREADS:,} threads, so the bound cannot be {most}")
    if contract.block and math.prod(contract.block) > most:
        raise frame.error(f"the contract's block {contract.block} has more than these {most} threads")
    return replace(contract, most_threads=most)


DIALECT = CudaOxide("cuda-oxide", CORE)
DIALECT.library_file = Path(__file__).with_name("library.rs")
DIALECT.types |= {*_SPACES.split(), *ATOMICS, "DisjointSlice", "ThreadIndex", "ThreadIndex32", "Uniform"}
DIALECT.types |= {"SharedArray", "DynamicSharedArray", "AtomicOrdering", "LaunchContext", "LaunchContextRef"}
DIALECT.lack("clusters", "cluster this_cluster clc")
DIALECT.lack(
    "raw mbarriers, cp.async or TMA (Python cells have pipelines)",
    "barrier Barrier ManagedBarrier tma TmaDescriptor async_copy",
)
DIALECT.lack("this tensor-core instruction (Python cells have fragments)", "wgmma wmma tcgen05 mma_frag")
DIALECT.lack("constant memory (pass the array as an argument)", "constant ConstantMemory")
DIALECT.lack("vector types (use arrays)", "CuSimd cusimd vector f16x2 bf16x2")
DIALECT.lack("groups of whichever threads are active (use warp::active_mask())", "coalesced_threads")
DIALECT.lack("packed or directed-rounding arithmetic", "dotprod prmt")
DIALECT.lack("the raw intrinsics (use cuda_device)", "cuda_intrinsics")
DIALECT.lack("clocks (use k.time())", "clock clock64 globaltimer")
