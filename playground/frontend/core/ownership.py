"""The rules of ownership: which elements of an array a thread or a block may read and write."""

from __future__ import annotations

from collections.abc import Sequence

from playground.diagnostics import OwnershipError
from playground.ir.builder import IRBuilder
from playground.ir.types import Role
from playground.ir.values import Value, View

_WITNESSES = {1: ("index_1d",), 2: ("row", "column")}


def refuse_write_to_tensor(b: IRBuilder, name: str) -> OwnershipError:
    language = b.span.language
    owned, mutable = (
        ("Partition", "Mut") if b.stage == "tile" else (language.owned_output, language.mutable_array)
    )
    if not owned:
        hint = f"In the kernel that makes this call, declare {name} as Mut."
        return OwnershipError(f"{name} is a Tensor, which is read-only", b.span, hint=hint)
    return OwnershipError(
        f"{name} is a Tensor, which is read-only",
        b.span,
        hint=f"Declare {name} as {owned}, so that each writer owns its part, or as {mutable}.",
    )


def _require_own_index(b: IRBuilder, name: str, rank: int, indices: Sequence[object]) -> None:
    """A Disjoint accepts the thread's own index and nothing else."""
    marks = tuple(index.type.witness if isinstance(index, Value) else None for index in indices)
    if marks != _WITNESSES.get(rank):
        source = {1: "index_1d()", 2: "index_2d(), row first"}.get(rank, "index_1d() or index_2d()")
        raise OwnershipError(
            f"{name} is Disjoint, so a thread may use only its own index, and this is not it",
            b.span,
            hint=f"Index it with the unchanged result of {source}: arithmetic gives a plain integer.\n"
            "Move the arithmetic to the index that is read, or declare it as Mut to reach other elements.",
        )


def require_permission(
    b: IRBuilder, name: str, role: Role | None, rank: int, indices: Sequence[object], write: bool
) -> None:
    if role == "Partition":
        raise OwnershipError(
            f"{name} is a Partition, so a block may use only its own piece",
            b.span,
            hint=f"Use {name}.load() and {name}.store(tile), or declare it as Mut.",
        )
    if role == "Tensor" and write:
        raise refuse_write_to_tensor(b, name)
    if role == "Disjoint":
        _require_own_index(b, name, rank, indices)


def _require_plain_read_of_stage(b: IRBuilder, view: View, write: bool) -> None:
    if write:
        raise OwnershipError(
            f"{view.name} is a pipeline's tile, which is read-only",
            b.span,
            hint="Only the pipeline's copies write its stages. Write to a shared.array of your own.",
        )
    if len(view.buffers) > 1:
        raise b.error(
            f"{view.name} is a pipeline's tile on one path to here, and another array's on another",
            "Read each of them before the paths join.",
        )


def require_access(b: IRBuilder, view: View, indices: Sequence[object], write: bool) -> None:
    for buffer in view.buffers:
        if buffer.ring is not None:
            _require_plain_read_of_stage(b, view, write)
        if write and buffer.variable and buffer.variable.kind == "constant":
            raise OwnershipError(
                f"{buffer.name} is __constant__, so a kernel can only read it",
                b.span,
                hint=f"Set it in the notebook, as in {buffer.name}[...] = values, or make it __device__.",
            )
        if write and buffer.space == "constant":
            raise OwnershipError(
                f"{buffer.name} is an array of the notebook, which a kernel can only read",
                b.span,
                hint=f"Pass {buffer.name} as an argument.",
            )
        require_permission(b, buffer.name, buffer.role, view.rank, indices, write)


def require_whole_array(b: IRBuilder, view: View, write: bool) -> None:
    """Refuses a use that would reach beyond what the thread or block owns."""
    require_access(b, view, (), write)
