"""The part of Triton's host API that launching a kernel needs, for where Triton is not installed.

The decorators only record what they are given. `playground.kernel.triton` acts on it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType, SimpleNamespace
from typing import Any

from playground.diagnostics import CompileError
from playground.frontend.core.builtins.triton.dtypes import LONG_NAMES
from playground.ir.types import WARP_SIZE, ceil_div, next_power_of_two

Hook = Callable[..., Any]


@dataclass
class Config:
    kwargs: dict[str, Any]
    num_warps: int | None = 4
    num_stages: int | None = 3
    num_ctas: int | None = 1
    maxnreg: int | None = None
    pre_hook: Hook | None = None

    def all_kwargs(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in ("num_warps", "num_ctas", "num_stages", "maxnreg")}
        return self.kwargs | {name: value for name, value in options.items() if value is not None}

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())


@dataclass(frozen=True)
class Jit:
    # Parameters, by their names or positions.
    do_not_specialize: Sequence[str | int] = ()


def jit(fn: Any = None, *, do_not_specialize: Sequence[str | int] | None = None, **_: Any) -> Jit:
    """Its other options change no result."""
    if fn is not None:
        raise CompileError(
            "without Triton itself, @triton.jit needs a %%tile cell", hint="Start the cell with %%tile."
        )
    return Jit(tuple(do_not_specialize or ()))


@dataclass(frozen=True)
class Heuristics:
    values: Mapping[str, Hook]


@dataclass(eq=False)
class Autotune:
    configs: Sequence[Any]
    key: Sequence[str]
    prune_configs_by: Mapping[str, Any] | None = None
    reset_to_zero: Sequence[str] | None = None
    # Every candidate's writes are undone, so this and `post_hook` have nothing left to do.
    restore_value: Sequence[str] | None = None
    pre_hook: Hook | None = None
    post_hook: Hook | None = None
    # These say how Triton times the candidates, and whether it keeps the results on disk.
    warmup: Any = None
    rep: Any = None
    use_cuda_graph: Any = False
    do_bench: Any = None
    cache_results: Any = False
    # The winner for each key, and that of the latest launch.
    cache: dict[tuple[Any, ...], Any] = field(default_factory=dict, init=False)
    best_config: Any = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.configs = list(self.configs) or [Config({})]
        if not all(hasattr(config, "all_kwargs") for config in self.configs):
            raise TypeError("configs is a list of triton.Config")


Decorator = Jit | Heuristics | Autotune


def from_triton(wrapper: Any) -> Heuristics | Autotune:
    """What one of real Triton's decorators was given."""
    if not hasattr(wrapper, "configs"):
        return Heuristics(wrapper.values)
    pruning = {
        "early_config_prune": wrapper.early_config_prune,
        "perf_model": wrapper.perf_model,
        "top_k": wrapper.configs_top_k,
    }
    hook = wrapper.pre_hook if wrapper.user_defined_pre_hook else None
    return Autotune(wrapper.configs, wrapper.keys, pruning, wrapper.reset_to_zero, pre_hook=hook)


@dataclass(frozen=True)
class constexpr:  # noqa: N801  Triton's name.
    value: Any


@dataclass
class TensorDescriptor:
    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    @staticmethod
    def from_tensor(tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> TensorDescriptor:
        is_torch = hasattr(tensor, "stride")
        strides = tensor.stride() if is_torch else [each // tensor.dtype.itemsize for each in tensor.strides]
        return TensorDescriptor(tensor, tensor.shape, strides, block_shape, padding)


@dataclass(frozen=True)
class TensorWrapper:
    base: Any
    dtype: Any


def _next_power_of_2(n: int) -> int:
    return next_power_of_two(int(n)) if n > 0 else 0


def _module(name: str, **members: Any) -> ModuleType:
    def explain(missing: str) -> Any:
        raise AttributeError(
            f"{name}.{missing} is not in the playground's stand-in for Triton. "
            "If Triton is installed, import it in an ordinary cell."
        )

    module = ModuleType(name)
    vars(module).update(members, __getattr__=explain)
    return module


_DESCRIPTORS = _module("triton.tools.tensor_descriptor", TensorDescriptor=TensorDescriptor)
# Lists of configurations often ask which kind of GPU there is.
_DRIVER = _module(
    "triton.runtime.driver.active",
    get_current_target=lambda: SimpleNamespace(backend="cuda", warp_size=WARP_SIZE),
)
TRITON = _module(
    "triton",
    language=_module(
        "triton.language", constexpr=constexpr, **{name: dtype for dtype, name in LONG_NAMES.items()}
    ),
    tools=_module("triton.tools", tensor_descriptor=_DESCRIPTORS),
    runtime=_module("triton.runtime", driver=SimpleNamespace(active=_DRIVER)),
    Config=Config,
    jit=jit,
    autotune=Autotune,
    heuristics=Heuristics,
    reinterpret=TensorWrapper,
    # Triton needs memory for the descriptors that a kernel makes, and we do not.
    set_allocator=lambda allocator: None,
    cdiv=ceil_div,
    next_power_of_2=_next_power_of_2,
)


def imported(dotted: str) -> Any:
    """What stands in for an import, or None."""
    first, *rest = dotted.split(".")
    found: Any = TRITON if first == "triton" else None
    for name in rest:
        found = getattr(found, name, None)
    return found
