"""The warp's primitives, which are Python's under other names. library.rs builds on them."""

from __future__ import annotations

from typing import Any

from playground.frontend.rust.arguments import Call
from playground.frontend.rust.dialect import Handler
from playground.frontend.rust.types import RustType
from playground.frontend.rust.values import UNIT
from playground.ir.types import ALL_LANES, WARP_SIZE, boolean, f32, f64, u32, u64
from playground.ir.values import Value, constant

from .kernels import DIALECT


def _forwarded(name: str, *kinds: RustType, takes_mask: bool = True) -> Handler:
    def run(call: Call) -> Any:
        arguments = call.arguments(u32, *kinds) if takes_mask else [ALL_LANES, *call.arguments(*kinds)]
        result = call.builtin(name, *arguments)
        return UNIT if result is None else result[0] if isinstance(result, tuple) else result

    return run


def _register_both(ours: str, name: str, *kinds: RustType) -> None:
    DIALECT.function(f"warp::{name}")(_forwarded(ours, *kinds, takes_mask=False))
    DIALECT.function(f"warp::{name}_sync")(_forwarded(ours, *kinds))


for _mode in ("", "_xor", "_down", "_up"):
    for _suffix, _dtype in {"": u32, "_f32": f32, "_u64": u64, "_f64": f64}.items():
        _register_both(f"shfl{_mode}_sync", f"shuffle{_mode}{_suffix}", _dtype, u32)
for _vote in ("all", "any", "ballot"):
    _register_both(f"{_vote}_sync", _vote, boolean)
for _match in ("match_any", "match_all"):
    DIALECT.function(f"warp::{_match}_sync")(_forwarded(f"{_match}_sync", u32))
    DIALECT.function(f"warp::{_match}_i64_sync")(_forwarded(f"{_match}_sync", u64))
DIALECT.function("warp::sync_mask")(_forwarded("syncwarp"))


@DIALECT.function(
    "warp::active_mask", *(f"warp::lanemask_{name}" for name in ("lt", "le", "eq", "ge", "gt")), takes=0
)
def _mask(call: Call) -> Any:
    return call.builtin(call.name.removeprefix("warp::").replace("active_mask", "activemask"))


@DIALECT.constant("warp::WARP_SIZE")
def _warp_size(call: Call) -> Value:
    return constant(WARP_SIZE, u32)


@DIALECT.function("internal::builtin")
def _builtin(call: Call) -> Any:
    """For library.rs: one of Python's built-ins, by its name."""
    name, *arguments = (call.argument(at) for at in range(len(call.nodes)))
    return call.builtin(name, *arguments)


@DIALECT.function("internal::is_constant")
def _is_constant(call: Call) -> Value:
    return constant(call.scalar(0).constant is not None, boolean)
