"""The names that appear in annotations and decorators."""

from __future__ import annotations

from typing import Any

from playground.frontend.core.builder import Builder
from playground.frontend.core.items import describe
from playground.frontend.core.tiles import require_tile_shape
from playground.ir.signature import ArrayAnnotation, ConstAnnotation, Contract
from playground.ir.targets import BLOCK_THREADS
from playground.ir.tile_indices import MOST_PARTITION_AXES
from playground.ir.types import Shape

from .table import TABLE, Builtin, as_dtype, builtin, constant_integer, define

MOST_DIMENSIONS = 32
_MOST_OWNED_DIMENSIONS = {"Partition": MOST_PARTITION_AXES, "Disjoint": 2}


define(
    "Tensor",
    ArrayAnnotation("Tensor"),
    "A whole array, read-only: `Tensor`, `Tensor[f32]`, `Tensor[f32, 2]` or `Tensor[f32, (-1, 64)]`.",
)
define(
    "Partition",
    ArrayAnnotation("Partition"),
    "This block's own piece of an output of a tile kernel. `shape` is the piece's.",
)
define(
    "Disjoint",
    ArrayAnnotation("Disjoint"),
    "An output of a SIMT kernel, indexed only by the thread's `index_1d()` or `index_2d()`.",
)
define("Mut", ArrayAnnotation("Mut"), "A whole array, writable anywhere.")
define(
    "Const", ConstAnnotation(), "A compile-time value, as in `Const[int]`. Each value is compiled separately."
)
TABLE.update(Constant=ConstAnnotation(), Array=ArrayAnnotation(None), ndarray=ArrayAnnotation(None))


@builtin(
    "contract",
    doc=(
        'Declares the block shape, the rank of the launch, and facts such as "a.size == b.size". Every '
        "launch is checked against them. Put it below @pg.simt or @pg.tile."
    ),
)
def _contract(
    b: Builder, *, block: Shape | None = None, domain: int | None = None, requires: tuple[str, ...] = ()
) -> Contract:
    if domain not in (None, 1, 2, 3):
        raise b.error(f"domain is the rank of the launch, so 1, 2 or 3, but this is {domain}")
    if block is None:
        return Contract(b.span, None, domain, requires)
    x, y, z, *rest = (*block, 1, 1, 1)
    if len(rest) > 3 or not block or min(block) < 1 or x * y * z > BLOCK_THREADS:
        raise b.error(
            f"a block cannot have shape {block}",
            f"A block has one to three dimensions, and from 1 to {BLOCK_THREADS:,} threads.",
        )
    if domain is not None and max((x, y, z, 1)[domain:]) > 1:
        raise b.error(f"a block of shape {block} does not fit a {domain}-D launch")
    return Contract(b.span, (x, y, z), domain, requires)


def refine(b: Builder, annotation: ArrayAnnotation | ConstAnnotation, keys: list[Any]) -> Any:
    """The meaning of `Tensor[f32, 2]` or `Const[int]`."""
    if isinstance(annotation, ConstAnnotation):
        name = (
            keys[0].name if len(keys) == 1 and isinstance(keys[0], Builtin) else str(keys[0] if keys else "")
        )
        return ConstAnnotation({"int": int, "float": float, "bool": bool}.get(name))
    usage = f"Write {annotation.role}[f32], {annotation.role}[f32, 2] or {annotation.role}[f32, (-1, 64)]."
    dtype = as_dtype(keys[0]) if keys else None
    if dtype is None or len(keys) > 2:
        raise b.error("an array annotation holds a dtype, and then perhaps a rank or a shape", usage)
    if len(keys) == 1:
        return ArrayAnnotation(annotation.role, dtype)
    if (shape := _shape_or_rank(keys[1])) is None:
        raise b.error(f"{describe(keys[1])} is neither a rank nor a shape", f"{usage} A 1-D shape is (128,).")
    if (most := _MOST_OWNED_DIMENSIONS.get(str(annotation.role))) and not 1 <= len(shape) <= most:
        raise b.error(
            f"a {annotation.role} has from 1 to {most} dimensions, but this one has {len(shape)}",
            "Reshape the array. A number is a rank, and a 1-D shape is a tuple, as in (8,).",
        )
    if annotation.role == "Partition" and -1 not in shape:
        require_tile_shape(b, shape)
    return ArrayAnnotation(annotation.role, dtype, shape)


def _shape_or_rank(item: Any) -> Shape | None:
    if (rank := constant_integer(item)) is not None:
        return (-1,) * rank if 0 <= rank <= MOST_DIMENSIONS else None
    extents = [constant_integer(extent) for extent in item] if isinstance(item, tuple) else [None]
    shape = tuple(extent for extent in extents if extent is not None and -1 <= extent < 2**31)
    return shape if len(shape) == len(extents) else None
