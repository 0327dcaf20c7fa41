"""An exercise at one size: the arguments, the launch, the expected outputs and the budget."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from playground.diagnostics import LaunchError
from playground.experiments.calls import BoundCall, parameters_of, required_names
from playground.ir.signature import Header
from playground.ir.types import Array, Shape
from playground.kernel import Kernel
from playground.runtime.partition import partition
from playground.widgets.wording import dimensions

# What a budget can limit, in the singular and the plural.
COSTS = {
    "reads": ("global read", "global reads"),
    "writes": ("global write", "global writes"),
    "sectors": ("sector", "sectors"),
    "passes": ("bank pass", "bank passes"),
    "launches": ("launch", "launches"),
}


_SIZES = (
    "After those, it may take sizes: x_size, x_rows and x_cols for an array x, and n for the first array's."
)


def _with_sizes(given: dict[str, Any], names: list[str]) -> dict[str, Any]:
    """A pointer has no shape, so an answer in C++ asks for sizes by the names of its last parameters."""
    own = given if set(given) <= set(names) else dict(zip(names, given.values(), strict=False))
    arrays = {name: each for name, each in own.items() if isinstance(each, np.ndarray)}
    sizes = {"n": next(iter(arrays.values())).size} if arrays else {}
    for name, array in arrays.items():
        stem, (rows, columns) = name.rstrip("_"), np.atleast_2d(array).shape[-2:]
        sizes |= {f"{stem}_size": array.size, f"{stem}_rows": rows, f"{stem}_cols": columns}
    return given | {name: sizes[name] for name in names[len(given) :] if name in sizes and name not in given}


@dataclass(frozen=True, eq=False)
class Case:
    # Such as "n = 1000".
    label: str
    arguments: dict[str, Any]
    expected: dict[str, Array]
    # The error allowed in each element of each float output.
    allowed: dict[str, Array]
    budget: Mapping[str, float]
    grid: Shape | None
    block: Shape | None
    tile: Shape | None
    language: str | None

    @property
    def track(self) -> str | None:
        """None where the answer chooses its own launch."""
        return "simt" if self.block else "tile" if self.grid else None

    def call(self, answer: Callable[..., Any]) -> BoundCall:
        """Calls the answer with this case's arguments: by name if it has the same names, or else in order."""
        self._require_kind(answer)
        given = dict(self.arguments)
        parameters = parameters_of(answer)
        names = [parameter.name for parameter in parameters or ()]
        is_cpp = isinstance(answer, Kernel) and answer._launchable().language == "cpp"
        if is_cpp:
            given = _with_sizes(given, names)
        if parameters is not None and not len(required_names(parameters)) <= len(given) <= len(names):
            raise LaunchError(
                f"the answer takes ({', '.join(names)}), but is given ({', '.join(given)})",
                hint=_SIZES if is_cpp else "",
            )
        is_by_name = set(given) <= set(names) and names[: len(given)] != list(given)
        if isinstance(answer, Kernel) and self.grid:
            header = answer._builds().header
            self._require_block(header)
            roles = {each.name: getattr(each.annotation, "role", None) for each in header.parameters}
            for name, own in zip(list(given), list(given) if is_by_name else names, strict=False):
                if self.tile and name in self.expected and roles[own] != "Mut":
                    given[name] = partition(given[name], self.tile)
            answer = answer[self.grid, self.block] if self.block else answer[self.grid]
        return BoundCall(answer, (), given) if is_by_name else BoundCall(answer, tuple(given.values()))

    def _require_block(self, header: Header) -> None:
        if self.block and header.contract and header.contract.block not in (None, (*self.block, 1, 1)[:3]):
            raise LaunchError(
                f"this exercise launches blocks of {dimensions(self.block)} threads",
                header.contract.span,
                hint="Change the contract's block to that, or leave the contract out.",
            )

    def _require_kind(self, answer: Callable[..., Any]) -> None:
        function = answer._launchable() if isinstance(answer, Kernel) else None
        if self.track not in (None, function and function.module.track):
            kind = f"a %%{function.module.track} kernel" if function else "a plain Python function"
            raise LaunchError(
                f"this exercise needs a %%{self.track} kernel, but the answer is {kind}",
                hint=f"Start its cell with %%{self.track}.",
            )
        if self.language and not (function and function.language == self.language):
            raise LaunchError(
                f"this exercise asks for a kernel in {self.language.capitalize().replace('Cpp', 'C++')}"
            )
