"""The built-in names of both tracks. Importing the modules below fills the table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from playground.diagnostics import did_you_mean
from playground.frontend.core.items import Namespace
from playground.ir.types import DTYPES

from . import (  # noqa: F401
    arithmetic,
    atomics,
    complexes,
    cutile_dialect,
    declarations,
    derived,
    fragments,
    general,
    iteration,
    libdevice,
    numba_dialect,
    numpy_library,
    philox,
    pipelines,
    printing,
    reductions,
    rounding,
    sorting,
    threads,
    tile_math,
    tile_shapes,
    tiles,
    triton,
    views,
    warps,
    xoroshiro,
)
from .table import LIBRARIES, MEMBERS, TABLE, Builtin

__all__ = ["MEMBERS", "TABLE", "Builtin", "explain_missing", "find", "imported", "suggestion"]

# All of these open onto the whole table, which is why a first prefix may be dropped.
_PREFIXES = frozenset(
    ("cuda", "ct", "tile", "math", "cmath", "libdevice", "np", "numpy", "cp", "cupy", "numba", "nb", "types")
) | {"numba_cuda_mlir", "operator", "pg", "playground", "lang"}
_LIBRARIES = {
    "math": "math",
    "cmath": "cmath",
    **dict.fromkeys(("numba", "nb", "types", "numba_cuda_mlir"), "numba"),
    "libdevice": "libdevice",
    **dict.fromkeys(("np", "numpy", "cp", "cupy"), "numpy"),
}
# cuTile's kernels may name PyTorch's dtypes. Nothing else of PyTorch means anything in a kernel.
TABLE.update({f"torch.{dtype.numpy.name}": dtype for dtype in DTYPES})
_IMPORTABLE = frozenset(
    ["cuda", "math", "cmath", "numpy", "cupy", "numba", "numba_cuda_mlir", "operator", "playground", "torch"]
)
_GROUPS = frozenset(name.rsplit(".", depth)[0] for name in TABLE for depth in (1, 2) if "." in name) - set(
    TABLE
)

# What the peers have and kernels do not: the names that belong to it, and what to do instead.
_MISSING_FEATURES = {
    "NumPy's and Python's random numbers": (
        "random",
        "Use rand(seed, offset), randn(seed, offset) or randint(seed, offset), or pass them as an array.",
    ),
    "calls to external CUDA C++": ("declare_device", "Define the device function in a %%cpp cell."),
    "Numba's ufuncs": ("vectorize guvectorize", "Make it a helper, and call it for the element at grid(1)."),
    "vector types": (
        " ".join(
            f"{kind}{bits}x{n}" for kind in ("int", "uint", "float") for bits in (32, 64) for n in "234"
        ),
        "Use a tuple.",
    ),
    "block-scaled and 4-bit floats": (
        "float8_e8m0fnu float8_e5m3fnu float4_e2m1fn mma_scaled",
        "Use f8e4m3 or f8e5m2, and multiply the result of mma by the scales.",
    ),
    "directed rounding": ("RZ RM RP RZI", ""),
    "advanced indexing": ("load_advanced_indexing store_advanced_indexing Slice", "Use gather and scatter."),
    "packing of tiles into bytes": ("pack_to_bytes unpack_from_bytes", "Use bitcast and shifts."),
    "dependent launches": ("grid_dependency_control_wait grid_dependency_control_launch_dependents", ""),
    "lists, sets or dictionaries": ("list set dict sorted", "Use a tuple or local.array."),
    "arrays made at run time": (
        "empty array zeros_like ones_like full_like empty_like",
        "A thread declares a local.array or a shared.array. A tile is made by full(t.shape, 0, t.dtype).",
    ),
}
_MISSING_NAMES = {
    name: (feature, hint) for feature, (names, hint) in _MISSING_FEATURES.items() for name in names.split()
}
# What NumPy, PyTorch and Triton have a name for, and kernels spell out.
_RECIPES = {
    "mean": "Divide a sum by the number of elements, leaving a tile's padding out of that count.",
    "dot": "Tiles are multiplied with x @ y or mma(x, y, acc). A thread adds up products in a loop.",
    "outer": "For tiles, write x[:, None] * y.",
    "relu": "Write maximum(x, 0).",
    "sigmoid": "Write 1 / (1 + exp(-x)).",
    "reciprocal": "Write 1 / x.",
    **{
        f"atomic{op}": f"Write atomic.{op.lower()}(array, index, ...)." for op in ("Add", "Min", "Max", "CAS")
    },
    **{name: f"It is a function: write {name}(t, ...)." for name in ("sort", "argsort", "topk")},
    "to": "Convert with .astype(dtype).",
    **dict.fromkeys(("flatten", "squeeze"), "A tile or an array has .reshape(shape)."),
}


def find(name: str, within: Namespace | None = None) -> Any:
    """The built-in that a name stands for, or None."""
    if isinstance(within, tiles.TiledView):
        return within.member(name)
    if isinstance(within, triton.TritonModule):
        return within.members.get(name)
    if within is None and name in triton.ROOTS:
        return triton.ROOTS[name]
    prefix = within.prefix if within else ""
    spelling = f"{within.spelling}.{name}" if within else name
    library = within.library if within else ""
    common = None if library == "cmath" else TABLE.get(prefix + name)
    if (found := LIBRARIES.get(f"{library}.{name}", common)) is not None:
        if isinstance(found, Builtin) and library:
            return replace(found, library=library)
        # Bare, `e` is far more often a slip than Euler's number.
        return None if spelling == "e" else found
    if name.startswith(("xoroshiro128p_", "uint64_to_unit_")) and not within:
        return TABLE.get(f"random.{name}")
    if prefix + name in _GROUPS and library in ("", "numba") and spelling != "random":
        return Namespace(f"{prefix}{name}.", spelling)
    is_prefix = not prefix and name in _PREFIXES and spelling != "tile"
    return Namespace("", spelling, library=_LIBRARIES.get(name, "")) if is_prefix else None


def imported(dotted: str) -> Any:
    """What an import of `dotted` stands for, or None. Nothing is imported."""
    first, *rest = triton.REEXPORTED.get(dotted, dotted).split(".")
    found = find(first) if first in _IMPORTABLE or first == "triton" else None
    # A peer's private module, as in cuda.tile._numeric_semantics, holds what its package exports.
    for name in rest:
        member = find(name, found) if isinstance(found, Namespace) else None
        found = found if member is None and name.startswith("_") else member
    return found


def suggestion(name: str, known: Iterable[str]) -> str:
    """What to write in place of a name or an attribute that does not exist."""
    return _RECIPES.get(name) or did_you_mean(name, known)


def explain_missing(spelling: str, nearby: list[str], within: Namespace | None = None) -> tuple[str, str]:
    """The message and the hint for a name that stands for nothing."""
    parts = spelling.split(".")
    if isinstance(module := within or imported(spelling.rpartition(".")[0]), triton.TritonModule):
        return module.explain_missing(spelling)
    for feature, hint in filter(None, map(_MISSING_NAMES.get, parts)):
        return f"{spelling} cannot be used: kernels do not have {feature}", hint
    prefix = within.prefix if within else ""
    known = [name.removeprefix(prefix).split(".")[0] for name in TABLE if name.startswith(prefix)]
    hint = suggestion(parts[-1], [*nearby, *known])
    if len(parts) > 1:
        return f"{spelling} is not available in kernels", hint or "playground.lang lists the built-ins."
    return f"the name {spelling} is not defined", hint or "Assign it first, or pass it as an argument."
