"""Works out a launch's grid and block from what the user gave and what the arguments imply."""

from __future__ import annotations

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from playground.diagnostics import Label, LaunchError
from playground.diagnostics.languages import TRITON
from playground.ir.program import Track
from playground.ir.signature import Contract, Header
from playground.ir.tile_indices import folded
from playground.ir.types import Dim3, Shape, ceil_div

from .arrays import StreamHandle
from .binding import Arguments

_USUAL_BLOCK = (256, 1, 1)
_USUAL_2D_BLOCK = (32, 8, 1)


class LaunchRequest(NamedTuple):
    """What `k[...]` or `k.forall(...)` asked for."""

    grid: Dim3 | None = None
    block: Dim3 | None = None
    stream: int | None = None
    shared_bytes: int = 0
    # The number of threads that forall must cover.
    tasks: int | None = None


def _padded(extents: Shape) -> Dim3:
    x, y, z, *_ = (*extents, 1, 1, 1)
    return x, y, z


def whole_number(what: str, given: Any, least: int) -> int:
    try:
        number = operator.index(given)
    except TypeError:
        raise LaunchError(
            f"{what} must be an integer, but is {given!r}", hint="Use //, math.ceil or int()."
        ) from None
    if number < least:
        raise LaunchError(f"{what} must be at least {least}, but is {number}")
    return number


def as_tuple(given: Any) -> tuple[Any, ...]:
    """The lengths of a shape that is given as one number, a list, a tuple or a NumPy array."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def _dimensions(what: str, given: Any) -> Dim3:
    if type(given) is int and given > 0:
        return given, 1, 1
    if not 1 <= len(extents := as_tuple(given)) <= 3:
        raise LaunchError(f"a {what} has one to three dimensions, but this is {given!r}")
    return _padded(tuple(whole_number(f"each dimension of the {what}", extent, 1) for extent in extents))


def stream_handle(stream: Any) -> int | None:
    if stream is None or isinstance(stream, int):
        if stream not in (None, 0):
            raise LaunchError(
                f"the third item of k[...] is a stream, but this is {stream}",
                hint="Write k[grid, block], or k[grid, block, 0, shared_bytes]. "
                "A 2-D grid or block is a tuple.",
            )
        return None
    if hasattr(stream, "__cuda_stream__"):
        return StreamHandle(stream.__cuda_stream__()[1], stream)
    for name in ("ptr", "cuda_stream"):
        if hasattr(stream, name):
            return StreamHandle(getattr(stream, name), stream)
    raise LaunchError(f"{stream!r} is not a CUDA stream", hint="Pass 0, or a CuPy, PyTorch or Numba stream.")


def is_plain_subscript(key: Any) -> bool:
    """Integers alone, since k[8.0] equals k[8] but must be refused."""
    if type(key) is not tuple:
        return type(key) is int
    for item in key:  # noqa: SIM110  A generator would double the time.
        if type(item) is not int and not is_plain_subscript(item):
            return False
    return True


def from_subscript(key: Any, track: Track) -> LaunchRequest:
    items = key if isinstance(key, tuple) else (key,)
    if track == "simt" and len(items) == 2 and items[1] is not None:
        return LaunchRequest(_dimensions("grid", items[0]), _dimensions("block", items[1]))
    if track == "tile":
        if len(items) > 1 and any(isinstance(item, tuple | list) for item in items):
            raise LaunchError(
                "a tile kernel takes only a grid, as in k[grid]", hint="The compiler chooses the block."
            )
        return LaunchRequest(_dimensions("grid", items[0] if len(items) == 1 else items))
    if not 1 <= len(items) <= 4:
        raise LaunchError("the geometry is k[grid, block], or k[grid, block, stream, shared_bytes]")
    defaults: list[Any] = [None, None, None, 0]
    grid, block, stream, shared_bytes = list(items) + defaults[len(items) :]
    block = None if block is None else _dimensions("block", block)
    return LaunchRequest(
        _dimensions("grid", grid),
        block,
        stream_handle(stream),
        whole_number("shared_bytes", shared_bytes, 0),
    )


def from_forall(tasks: Any, block: Any, stream: Any, shared_bytes: Any) -> LaunchRequest:
    return LaunchRequest(
        block=(whole_number("the threads of a block", block, 1), 1, 1) if block else None,
        stream=stream_handle(stream),
        shared_bytes=whole_number("shared_bytes", shared_bytes, 0),
        tasks=whole_number("the number of tasks", tasks, 0),
    )


def block_for(header: Header, request: LaunchRequest) -> Dim3 | None:
    contract = header.contract
    if block := request.block or (contract.block if contract else None):
        return block
    if request.tasks is not None:
        return _within_bounds(_USUAL_BLOCK, contract)
    if contract is not None and request.grid is None and header.names_with("Disjoint"):
        return _within_bounds(_USUAL_2D_BLOCK if contract.domain == 2 else _USUAL_BLOCK, contract)
    return None


def _within_bounds(block: Dim3, contract: Contract | None) -> Dim3:
    most = (contract.most_threads if contract else None) or math.prod(block)
    return min(block[0], most), min(block[1], max(most // block[0], 1)), 1


def with_contract(header: Header, request: LaunchRequest) -> LaunchRequest:
    """The request, with the dynamic shared memory that the contract asks for if it names none."""
    limits = header.contract.shared_bytes if header.contract else None
    return request._replace(shared_bytes=limits[0]) if limits and not request.shared_bytes else request


def grid_for(header: Header, request: LaunchRequest, arguments: Arguments) -> Dim3 | None:
    """None if nothing gives a grid."""
    if arguments.pieces:
        return _grid_of_partitions(header, request, arguments)
    block = block_for(header, request)
    if request.grid or block is None:
        return request.grid
    if request.tasks is not None:
        return ceil_div(request.tasks, math.prod(block)), 1, 1
    # The last axis is x.
    extents = [_padded(arguments.arrays[name].shape[::-1]) for name in header.names_with("Disjoint")]
    if not extents:
        return None
    return _padded(tuple(ceil_div(max(e[axis] for e in extents), block[axis]) for axis in range(3)))


def _grid_of_partitions(header: Header, request: LaunchRequest, arguments: Arguments) -> Dim3:
    rank = max(3, *map(len, arguments.pieces.values()))
    grids = {
        name: (*map(ceil_div, arguments.arrays[name].shape, piece), *[1] * (rank - len(piece)))
        for name, piece in arguments.pieces.items()
    }
    first = next(iter(grids.values()))
    agree, grid = all(each == first for each in grids.values()), folded(first)
    if not agree or request.grid not in (None, grid):
        labels = [
            Label(p.span, f"is cut into a grid of {grids[p.name]}")
            for p in header.parameters
            if p.name in grids
        ]
        raise LaunchError(
            f"the grid {request.grid} is not that of the partition"
            if agree
            else "the partitions have different grids",
            *labels,
            hint="Each block owns one piece of each output. "
            + (
                "Leave the grid out: a partition implies it."
                if agree
                else "Choose tiles that give equal counts."
            ),
        )
    return grid


def missing(header: Header, track: Track) -> LaunchError:
    if header.span.language is TRITON:
        return LaunchError(
            f"nothing says how many programs {header.name} needs",
            hint=f"Launch it as {header.name}[grid](...), with a grid such as (triton.cdiv(n, BLOCK),).",
        )
    if track == "tile":
        hint = f"Launch it as {header.name}[grid](...), or pass an output as pg.partition(array, tile_shape)."
    else:
        hint = f"Launch it as {header.name}[grid, block](...)"
        if implied := header.span.language.implied_geometry:
            hint += f", or give it {implied}"
        hint += "."
    return LaunchError(
        f"nothing says how many {'blocks' if track == 'tile' else 'threads'} {header.name} needs", hint=hint
    )
