"""Checks a launch's geometry and arguments against the device, the kernel's indices and its contract."""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType

from playground.analysis.shared_memory import block_bytes, prelude_bytes
from playground.diagnostics import Label, LaunchError, count_of, listing
from playground.ir import ops
from playground.ir.faults import Geometry
from playground.ir.program import Program
from playground.ir.signature import Contract
from playground.ir.targets import BLOCK_EXTENTS, BLOCK_THREADS, GRID_EXTENTS, Target
from playground.ir.types import Shape


def launch_rank(geometry: Geometry) -> int:
    return max(axis + 1 for axis in range(3) if axis == 0 or geometry.grid[axis] * geometry.block[axis] > 1)


def require_device_limits(program: Program, geometry: Geometry, target: Target) -> None:
    if geometry.block_threads > BLOCK_THREADS:
        raise LaunchError(
            f"a block of shape {geometry.block} has {geometry.block_threads:,} threads, "
            f"but a GPU allows {BLOCK_THREADS:,}",
            hint="Use smaller blocks and more of them. The order is kernel[grid, block].",
        )
    for what, extents, limits in (
        ("block", geometry.block, BLOCK_EXTENTS),
        ("grid", geometry.grid, GRID_EXTENTS),
    ):
        for axis, extent, limit in zip("xyz", extents, limits, strict=True):
            if extent > limit:
                raise LaunchError(
                    f"the {what} has {extent:,} along {axis}, but a GPU allows {limit:,}",
                    hint="Put the longest dimension on x, or give each block more work.",
                )
    shared = block_bytes(program) + geometry.shared_bytes
    if shared > target.shared_bytes:
        own, excess = prelude_bytes(program), count_of(shared - target.shared_bytes, "byte")
        why = f" The generated code takes {own:,} bytes for its reductions and barriers." if own else ""
        raise LaunchError(
            f"{program.name} needs {shared:,} bytes of shared memory a block, "
            f"but {target.arch} has {target.shared_bytes:,}",
            hint=f"Ask for {excess} less of dynamic shared memory.{why}",
        )


def require_unique_indices(program: Program, geometry: Geometry) -> None:
    rank = launch_rank(geometry)
    for op in program.all_ops if rank > 1 else ():
        if isinstance(op, ops.Special) and (witness := op.result.type.witness):
            own = 1 if witness == "index_1d" else 2
            if rank > own:
                alternative = ", or use index_2d()" if rank == 2 else ""
                raise LaunchError(
                    f"index_{own}d() would repeat in a {rank}-D launch "
                    f"(grid {geometry.grid}, block {geometry.block})",
                    Label(
                        op.span, f"the same for threads that differ only in {listing('xyz'[own:rank], 'or')}"
                    ),
                    hint=f"Launch a {own}-D grid of {own}-D blocks{alternative}.",
                )


@dataclass(frozen=True)
class Sizes:
    """What a requirement sees of an array."""

    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]


@lru_cache(maxsize=1024)
def _compiled(text: str) -> CodeType:
    return compile(text.strip(), "<requires>", "eval")


def mentions(contract: Contract, name: str) -> bool:
    return any(name in _compiled(text).co_names for text in contract.requires)


def _evaluate(text: str, names: Mapping[str, object]) -> object:
    # The front end has admitted only arithmetic on these names.
    functions = {"len": len, "min": min, "max": max, "abs": abs}
    return eval(_compiled(text), {"__builtins__": functions}, names)


def require_contract(
    name: str, contract: Contract, geometry: Geometry, arguments: Mapping[str, object]
) -> None:
    if contract.block not in (None, geometry.block):
        raise LaunchError(
            f"the contract of {name} asks for blocks of shape {contract.block}, "
            f"but the launch has {geometry.block}",
            contract.span,
            hint=f"Leave the block out, as in {name}[grid](...), or change the contract.\n"
            f"A 2-D grid on its own needs a comma after it: {name}[(x, y),](...).",
        )
    if contract.domain is not None and launch_rank(geometry) > contract.domain:
        raise LaunchError(
            f"the contract of {name} asks for a {contract.domain}-D launch, but this one is "
            f"{launch_rank(geometry)}-D (grid {geometry.grid}, block {geometry.block})",
            contract.span,
        )
    if contract.most_threads and geometry.block_threads > contract.most_threads:
        raise LaunchError(
            f"{name} is bounded to {contract.most_threads:,} threads a block, "
            f"but the launch has {geometry.block_threads:,}",
            contract.span,
        )
    least, most = contract.shared_bytes or (0, geometry.shared_bytes)
    if not least <= geometry.shared_bytes <= most:
        asked = f"{least:,} to {most:,}" if least < most else f"{most:,}"
        raise LaunchError(
            f"the contract of {name} asks for {asked} bytes of dynamic "
            f"shared memory, but the launch has {geometry.shared_bytes:,}",
            contract.span,
        )
    names = {**contract.constants, **arguments}
    for text in contract.requires:
        try:
            if _evaluate(text, names):
                continue
            found = f"but {listing(_terms(ast.parse(text.strip(), mode='eval').body, names))}"
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            found = f"which cannot be evaluated for these arguments: {error}"
        raise LaunchError(
            f"{name} requires {text.strip()}, {found}", contract.span, hint="Nothing was launched."
        )


def _terms(node: ast.AST, names: Mapping[str, object]) -> list[str]:
    """The values of the sizes and scalars in a requirement."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
        return [f"{ast.unparse(node)} is {_evaluate(ast.unparse(node), names)}"]
    return list(dict.fromkeys(term for child in ast.iter_child_nodes(node) for term in _terms(child, names)))
