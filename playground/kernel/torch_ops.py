"""A launch inside `torch.compile`, as the custom operator `playground::launch`.

    double(pg.partition(y, 128), x)

becomes `launch(call, outputs=[y], inputs=[x], integers=[], floats=[], boxed=[])`. PyTorch then knows which
tensors are written, and sizes can stay symbolic. `call` is the text of a tuple: the kernel's name, the verb,
and the arguments, with a place in one of those lists for each tensor and number. It also says which inputs
share no memory with an output. A float that changes from call to call is boxed, as a tensor on the host.

Only `dynamo.traced` imports this module, so PyTorch has been imported by then.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from playground.frontend.core.functions import HoldsFunction
from playground.frontend.core.lookup import host_dtype
from playground.ir.types import DTYPES, DType
from playground.runtime.arrays import is_in_the_operator
from playground.runtime.partition import Partitioned, partition

from .registry import kept_for_a_graph, kernel_named

# An argument in terms that a graph can hold: a tuple that starts with its kind.
Described = tuple[Any, ...]
# Stands for a size that depends on data, as that of `x[x > 0]` does.
_ANY_SIZE = 128


class TracedKernel:
    """Stands for a kernel while PyTorch's tracer runs the methods of this class."""

    def __init__(self, kernel: Any, steps: tuple[Any, ...] = ()) -> None:
        # Each step configures the kernel, and is a method's name with its arguments.
        self._kernel, self._steps = kernel, steps

    def _then(self, method: str, /, *args: Any, **kwargs: Any) -> TracedKernel:
        return TracedKernel(self._kernel, (*self._steps, (method, args, kwargs)))

    def __getitem__(self, key: Any) -> TracedKernel:
        return self._then("__getitem__", key)

    def forall(self, *args: Any, **kwargs: Any) -> TracedKernel:
        return self._then("forall", *args, **kwargs)

    def options(self, **options: Any) -> TracedKernel:
        return self._then("options", **options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        self._then("__call__", *args, **kwargs)._record()

    def launch(self, /, *args: Any, **kwargs: Any) -> None:
        self._then("launch", *args, **kwargs)._record()

    def _record(self) -> None:
        steps, (_, given, named) = [], self._steps[-1]
        for method, args, kwargs in self._steps:
            if method == "__getitem__" and callable(args[0]):
                args = (_Grids(self._kernel._grids(args[0], given, named)),)
            steps.append((method, args, tuple(kwargs.items())))
        if (described := _describe(tuple(steps))) is None:
            _outside_the_graph(self._kernel, self._steps)
        else:
            _in_the_graph(self._kernel._name_in_graphs, described)


class _Grids:
    """A Triton grid's function, as the grid that it gave for each configuration."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __call__(self, named: dict[str, Any]) -> Any:
        return next(grid for values, grid in self.table if all(named[name] == n for name, n in values))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _dtype_name(thing: object) -> str:
    return next((dtype.name for dtype in DTYPES if dtype is host_dtype(thing)), "")


def _describe(thing: Any) -> Described | None:
    """None if a graph cannot hold it, as with another library's array."""
    if isinstance(thing, torch.Tensor):
        return "tensor", thing
    if thing is None or isinstance(thing, bool | str):
        return "constant", thing
    if isinstance(thing, int | float | torch.SymInt | torch.SymFloat):
        return "number", thing
    if isinstance(thing, torch.dtype | type | DType):
        name = thing.name if isinstance(thing, DType) else _dtype_name(thing)
        return ("dtype", name) if name else None
    if isinstance(thing, HoldsFunction) and hasattr(thing, "_name_in_graphs"):
        return "kernel", thing._name_in_graphs
    if isinstance(thing, Partitioned):
        order = thing._schedule
        mapping = None if order is None else (order.shape or order.band, order.blocks)
        kind, parts = "partition", [thing.array, thing.tile_shape, mapping]
    elif isinstance(thing, _Grids):
        kind, parts = "grids", [thing.table]
    elif isinstance(thing, tuple | list):
        kind, parts = "tuple", list(thing)
    else:
        return None
    described = [_describe(part) for part in parts]
    return None if any(each is None for each in described) else (kind, *described)


def _configured(kernel: Any, steps: Sequence[Any]) -> Any:
    for method, args, kwargs in steps:
        kernel = getattr(kernel, method)(*args, **dict(kwargs))
    return kernel


_outside_the_graph = torch.compiler.disable(_configured)


def _rebuilt(described: Described, look_up: Callable[[str, Any], Any]) -> Any:
    kind, *parts = described
    if kind == "constant":
        return parts[0]
    if kind == "kernel":
        return kernel_named(parts[0])
    if kind == "dtype":
        return next(dtype for dtype in DTYPES if dtype.name == parts[0])
    if kind not in ("tuple", "grids", "partition"):
        return look_up(kind, parts[0])
    things = tuple(_rebuilt(part, look_up) for part in parts)
    if kind != "partition":
        return things if kind == "tuple" else _Grids(*things)
    pieces = partition(*things[:2])
    return pieces.map(*things[2]) if things[2] else pieces


def _example(number: Any) -> Any:
    """The value that a symbolic number had in the call that is traced. Reading it adds no guard."""
    if not isinstance(number, torch.SymInt | torch.SymFloat):
        return number
    return number.node.pytype(_ANY_SIZE) if number.node.hint is None else number.node.hint


def _is_a_changing_float(number: Any) -> bool:
    """Whether it follows from a float that the compiled function is given, and not from sizes alone."""
    return isinstance(number, torch.SymFloat) and not all(s.is_integer for s in number.node.expr.free_symbols)


def _written(name: str, described: Described) -> set[int]:
    """The ids of the tensors that the kernel writes. It is read for host arrays that are never touched."""
    arrays: dict[int, np.ndarray[Any, Any]] = {}

    def stand_in(kind: str, thing: Any) -> Any:
        if kind == "number":
            return _example(thing)
        dtype = host_dtype(thing.dtype)
        blank = np.empty(tuple(map(_example, thing.shape)), dtype.numpy if dtype else object)
        return arrays.setdefault(id(thing), blank)

    token = is_in_the_operator.set(True)
    try:
        *steps, (_, args, kwargs) = _rebuilt(described, stand_in)
        plan, _ = _configured(kernel_named(name), steps)._plan(args, dict(kwargs))
    finally:
        is_in_the_operator.reset(token)
    addresses = {array.placement.footprint.address for array in plan.outputs.values()}
    return {number for number, array in arrays.items() if array.ctypes.data in addresses}


def _apart(inputs: Sequence[Any], outputs: Sequence[Any]) -> list[int]:
    """The positions of the inputs that share no storage with an output."""
    is_alias = torch._C._is_alias_of
    return [at for at, each in enumerate(inputs) if not any(is_alias(each, output) for output in outputs)]


def _copied(tensor: Any) -> Any:
    """The copy has the same strides, which a kernel of pointers may have been given as numbers."""
    shape, strides = tensor.shape, tensor.stride()
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return tensor.as_strided([last + 1], [1]).clone().as_strided(shape, strides) if tensor.numel() else tensor


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_the_graph(name: str, described: Described) -> None:
    written = _written(name, described)
    lists: dict[str, list[Any]] = {"outputs": [], "inputs": [], "integers": [], "floats": [], "boxed": []}
    kept = partial(kept_for_a_graph, may_be_saved=torch.compiler.is_exporting())

    def placed(described: Described) -> Described:
        kind, *parts = described
        if kind in ("tuple", "grids", "partition"):
            return kind, *map(placed, parts)
        if kind == "kernel":
            return kind, kept(parts[0])
        if kind == "tensor":
            kind = "outputs" if id(parts[0]) in written else "inputs"
        elif kind == "number" and _is_a_changing_float(parts[0]):
            # PyTorch compiles again for each value of a float, unless it is only used with tensors.
            kind, parts = "boxed", [torch.ones((), dtype=torch.float64, device="cpu") * parts[0]]
        elif kind == "number":
            kind = "floats" if isinstance(parts[0], float | torch.SymFloat) else "integers"
        else:
            return described
        if not any(each is parts[0] for each in lists[kind]):
            lists[kind].append(parts[0])
        return kind, next(at for at, each in enumerate(lists[kind]) if each is parts[0])

    described = placed(described)
    call = repr((kept(name), described, _apart(lists["inputs"], lists["outputs"])))
    (_LAUNCH_WITH_BOXED if lists["boxed"] else _LAUNCH)(call, *lists.values())


_parsed = lru_cache(maxsize=1024)(ast.literal_eval)


def _launch(call: str, outputs: Any, inputs: Any, integers: Any, floats: Any, boxed: Any) -> None:
    lists = {"outputs": outputs, "inputs": inputs, "integers": integers, "floats": floats}
    lists["boxed"] = [tensor.item() for tensor in boxed]
    name, described, apart = _parsed(call)
    # Given `y = x.clone()`, Inductor may let the kernel write y in the memory of x, though it also reads x.
    if merged := set(apart).difference(_apart(inputs, outputs)):
        lists["inputs"] = [_copied(each) if at in merged else each for at, each in enumerate(inputs)]
    _configured(kernel_named(name), _rebuilt(described, lambda kind, at: lists[kind][at]))


def _operator(name: str, *tags: torch.Tag) -> Any:
    lists = "Tensor(a!)[] outputs, Tensor[] inputs, SymInt[] integers, Scalar[] floats, Tensor[] boxed"
    schema = f"(str call, {lists}) -> ()"
    operator = torch.library.custom_op(name, _launch, mutates_args=("outputs",), schema=schema, tags=tags)
    operator.register_fake(lambda *_: None)
    return operator


_LAUNCH = _operator("playground::launch")
# A CUDA graph would repeat the floats of its capture.
_LAUNCH_WITH_BOXED = _operator("playground::launch_with_boxed", torch.Tag.cudagraph_unsafe)
