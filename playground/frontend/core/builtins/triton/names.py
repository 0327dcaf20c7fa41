"""Triton's modules, and the decorators that put functions and methods into them."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass
from typing import Any, TypeVar

from playground.diagnostics import did_you_mean
from playground.frontend.core.builder import Builder
from playground.frontend.core.builtins.table import Builtin
from playground.frontend.core.items import Namespace
from playground.frontend.core.pointer_tiles import PointerTile
from playground.frontend.core.triton import TRITON, Triton
from playground.ir.values import Value

_F = TypeVar("_F", bound=Callable[..., Any])

TENSORS = (Value, PointerTile)
LANGUAGE: dict[str, Any] = {}
LIBDEVICE: dict[str, Any] = {}
MODULES: dict[str, MutableMapping[str, Any]] = {
    "triton": {},
    "language": LANGUAGE,
    "libdevice": LIBDEVICE,
    # Before Triton 3, tl.math was libdevice.
    "math": ChainMap({}, LIBDEVICE),
    "extra": {},
    "target_info": {},
    "PropagateNan": {"NONE": "none", "ALL": "all"},
}

# What Triton has and we do not: the names that belong to it, and what to do instead.
_LEFT_OUT = {
    "block-scaled matmuls": ("dot_scaled", "Use tl.dot, and multiply its result by the scales."),
    "inline assembly or external libraries": (
        "inline_asm_elementwise extern_elementwise",
        "Use tl.math or libdevice, or call a device function of a %%cpp cell.",
    ),
    "this 8-bit float": ("float8e4b15 float8e4b8 float8e5b16", "Use tl.float8e4nv or tl.float8e5."),
    "Philox with a key in two parts": ("philox_impl", "Use tl.philox(seed, c0, c1, c2, c3)."),
    "the clocks or the threads of a block": ("globaltimer smid num_threads num_warps", "Use a %%simt cell."),
    "Gluon": ("gluon experimental", ""),
}
_REASONS = {name: (feature, hint) for feature, (names, hint) in _LEFT_OUT.items() for name in names.split()}


@dataclass(frozen=True)
class TritonModule(Namespace):
    """Its prefix is its key in MODULES."""

    @property
    def members(self) -> MutableMapping[str, Any]:
        return MODULES[self.prefix]

    def explain_missing(self, spelling: str) -> tuple[str, str]:
        name = spelling.rpartition(".")[2]
        if name in _REASONS:
            feature, hint = _REASONS[name]
            return f"{spelling} cannot be used: kernels do not have {feature}", hint
        if self.prefix == "language" and name in LIBDEVICE:
            return f"there is no {spelling}", f"Write libdevice.{name}, from triton.language.extra."
        return f"{spelling} is not available in kernels", did_you_mean(name, self.members)


def _module(key: str, spelling: str) -> TritonModule:
    return TritonModule(key, spelling, library="triton")


_TL, _LIBDEVICE, _EXTRA = (
    _module("language", "tl"),
    _module("libdevice", "libdevice"),
    _module("extra", "tl.extra"),
)
# What a cell may name with no import.
ROOTS = {"triton": _module("triton", "triton"), "tl": _TL}
# The kernels that torch.compile writes import Triton's modules by these names.
REEXPORTED = {
    f"torch._inductor.runtime.triton_helpers.{name}": f"triton.language.{name}"
    for name in ("libdevice", "math")
}
MODULES["triton"].update(language=_TL)
MODULES["extra"].update(libdevice=_LIBDEVICE, cuda=_EXTRA)
LANGUAGE.update(dict.fromkeys(("core", "standard", "random"), _TL), libdevice=_LIBDEVICE, extra=_EXTRA)
LANGUAGE.update(CONSTEXPR_0=0)
LANGUAGE.update({key: _module(key, f"tl.{key}") for key in ("math", "target_info", "PropagateNan")})


class TritonBuiltin(Builtin):
    def call(self, b: Builder, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        if not isinstance(b.semantics, Triton):
            raise b.error(
                f"{self.name} belongs to Triton, but this function is not marked as Triton's",
                "Put @triton.jit above its def.",
            )
        return super().call(b, arguments, keywords)


def tl(*names: str, method_of: tuple[type, ...] = (), module: str = "language") -> Callable[[_F], _F]:
    """Registers a function of `tl`, which may also be a method of its first argument."""
    prefix = {"language": "tl", "libdevice": "libdevice"}.get(module, f"tl.{module}")

    def register(function: _F) -> _F:
        for name in names:
            MODULES[module][name] = TritonBuiltin(f"{prefix}.{name}", function, "tile")
        return member(*names, of=method_of)(function)

    return register


def member(*names: str, of: tuple[type, ...], is_property: bool = False) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        for owner in of:
            found = TRITON.members.setdefault(owner, {})
            found.update({name: Builtin(f".{name}", function, is_property=is_property) for name in names})
        return function

    return register
