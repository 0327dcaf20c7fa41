"""The built-in names of both tracks. Importing the modules below fills the table."""

from __future__ import annotations

from typing import Any

from playground.diagnostics import did_you_mean
from playground.frontend.items import Namespace
from playground.ir.types import DTYPES

from . import (
    arithmetic,
    atomics,
    declarations,
    fragments,
    general,
    libdevice,
    pipelines,
    threads,
    tile_math,
    tiles,
    warps,
)
from .table import MEMBERS, TABLE, Builtin

__all__ = [
    "MEMBERS",
    "TABLE",
    "Builtin",
    "arithmetic",
    "atomics",
    "declarations",
    "explain_missing",
    "find",
    "fragments",
    "general",
    "imported",
    "libdevice",
    "pipelines",
    "threads",
    "tile_math",
    "tiles",
    "warps",
]

# All of these open onto the whole table, which is why a first prefix may be dropped.
_PREFIXES = frozenset(
    [
        "cuda",
        "ct",
        "math",
        "np",
        "numpy",
        "cp",
        "cupy",
        "numba",
        "nb",
        "types",
        "libdevice",
        "pg",
        "playground",
        "lang",
        "tile",
    ]
)
# cuTile's kernels may name PyTorch's dtypes. Nothing else of PyTorch means anything in a kernel.
TABLE.update({f"torch.{dtype.numpy.name}": dtype for dtype in DTYPES})
_IMPORTABLE = frozenset(["cuda", "math", "numpy", "cupy", "numba", "playground"])
_GROUPS = frozenset(name.rsplit(".", depth)[0] for name in TABLE for depth in (1, 2) if "." in name) - set(
    TABLE
)

_MISSING_FEATURES = {
    "complex numbers": "complex complex64 complex128 cmath",
    "Numba's random number generators": "random xoroshiro128p_uniform_float32 xoroshiro128p_uniform_float64 "
    "xoroshiro128p_normal_float32 xoroshiro128p_normal_float64",
    "constant memory (pass the array as an argument)": "const",
    "calls to external CUDA C++": "declare_device",
    "vector types": " ".join(
        f"{kind}{bits}x{n}" for kind in ("int", "uint", "float") for bits in (32, 64) for n in "234"
    ),
    "8-bit and 4-bit floats": "float8_e4m3fn float8_e5m2 float8_e8m0fnu float8_e5m3fnu float4_e2m1fn "
    "mma_scaled",
    "directed rounding": "RZ RM RP RZI",
    "advanced indexing (use gather and scatter)": "load_advanced_indexing store_advanced_indexing Slice",
    "packing of tiles into bytes (use bitcast and shifts)": "pack_to_bytes unpack_from_bytes",
    "dependent launches": "grid_dependency_control_wait grid_dependency_control_launch_dependents",
    "Triton's language (a %%tile cell loads tiles by index, not by pointer)": "tl triton",
    "lists, sets or dictionaries (use a tuple or local.array)": "list set dict sorted",
    "arrays made at run time (use local.array or shared.array)": "empty array zeros_like empty_like",
}
_FEATURE_OF = {name: feature for feature, names in _MISSING_FEATURES.items() for name in names.split()}


def find(name: str, within: Namespace | None = None) -> Any:
    """The built-in that a name stands for, or None."""
    if isinstance(within, tiles.TiledView):
        return within.member(name)
    prefix = within.prefix if within else ""
    spelling = f"{within.spelling}.{name}" if within else name
    # Unlike ** and pow(), math.pow() gives a float.
    name = "float_power" if spelling == "math.pow" else name
    if prefix + name in TABLE:
        # Bare, `e` is far more often a slip than Euler's number.
        return None if spelling == "e" else TABLE[prefix + name]
    if prefix + name in _GROUPS:
        return Namespace(f"{prefix}{name}.", spelling)
    is_prefix = not prefix and name in _PREFIXES and spelling != "tile"
    return Namespace("", spelling) if is_prefix else None


def imported(dotted: str) -> Any:
    """What an import of `dotted` stands for, or None. Nothing is imported."""
    first, *rest = dotted.split(".")
    found = Namespace("", first) if first in _IMPORTABLE else find(first) if first == "torch" else None
    for name in rest:
        found = find(name, found) if isinstance(found, Namespace) else None
    return found


def explain_missing(spelling: str, nearby: list[str], within: Namespace | None = None) -> tuple[str, str]:
    """The message and the hint for a name that stands for nothing."""
    parts = spelling.split(".")
    if feature := next((_FEATURE_OF[part] for part in parts if part in _FEATURE_OF), None):
        return f"{spelling} cannot be used: kernels do not have {feature}", ""
    prefix = within.prefix if within else ""
    known = [name.removeprefix(prefix).split(".")[0] for name in TABLE if name.startswith(prefix)]
    hint = did_you_mean(parts[-1], [*nearby, *known])
    if len(parts) > 1:
        return f"{spelling} is not available in kernels", hint or "playground.lang lists the built-ins."
    return f"the name {spelling} is not defined", hint or "Assign it first, or pass it as an argument."
