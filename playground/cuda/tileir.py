"""cuTile Python to a cubin, through NVIDIA's Tile IR compiler. No GPU is needed."""

from __future__ import annotations

import hashlib
import importlib
import importlib.metadata
import io
import linecache
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playground.ir.types import DType, boolean

from . import cubins, toolchain
from .nvrtc import BuildError, DeviceCode

OLDEST_DRIVER = (13, 0)
# The cubin sets its own number of threads, and is launched with a block of one.
BLOCK = (1, 1, 1)
ALIGNMENT = 16


@dataclass(frozen=True)
class ArrayClass:
    """All that the compiler may assume about an array. It is passed as its address, shape and strides."""

    dtype: DType
    index_dtype: DType
    unit_strides: tuple[bool, ...]
    # The start, and every stride but a unit one, are multiples of 16 bytes.
    is_aligned: bool
    # A number that divides each length.
    divisors: tuple[int, ...]
    # Arrays with one group may share elements.
    group: str


# A dtype stands for a scalar.
Argument = ArrayClass | DType


def versions() -> list[str]:
    wheels = ("cuda-tile", "nvidia-cuda-tileiras", "nvidia-cuda-nvcc", "nvidia-nvvm")
    return [found.version for name in wheels for found in importlib.metadata.distributions(name=name)]


def build(source: str, entry: str, arguments: Sequence[Argument], capability: int) -> DeviceCode:
    cubin = _export(source, entry, arguments, capability, "cubin")
    found = cubins.resources(cubin, symbol(entry))
    return DeviceCode(ptx="", cubin=cubin, log="", registers=found.registers, spill_bytes=found.local_bytes)


def symbol(entry: str) -> str:
    return f"{entry}_kernel" if entry.isascii() else "kernel"


def text(source: str, entry: str, arguments: Sequence[Argument], capability: int) -> str:
    """The Tile IR itself."""
    bytecode = _export(source, entry, arguments, capability, "tileir_bytecode")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.tileirbc")
        path.write_bytes(bytecode)
        result = subprocess.run([toolchain.tileirdisasm(), path], capture_output=True, text=True, check=False)
    if result.returncode:
        raise BuildError(result.stderr)
    return result.stdout


def _export(source: str, entry: str, arguments: Sequence[Argument], capability: int, kind: str) -> bytes:
    ct = toolchain.cuda_tile()
    compilation = importlib.import_module("cuda.tile.compilation")
    # cuTile reads a kernel's source as `inspect` does.
    file = f"cutile_{hashlib.sha256(source.encode()).hexdigest()[:12]}.py"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    names: dict[str, Any] = {"__name__": "translation"}
    exec(compile(source, file, "exec"), names)
    groups = [each.group for each in arguments if isinstance(each, ArrayClass)]
    shared = {group for group in groups if groups.count(group) > 1}
    constraints = [_constraint(ct, compilation, argument, shared) for argument in arguments]
    convention = compilation.CallingConvention.cutile_python_v2()
    signature, output = compilation.KernelSignature(constraints, convention, symbol(entry)), io.BytesIO()
    try:
        compilation.export_kernel(
            names[entry],
            [signature],
            output,
            gpu_code=f"sm_{capability}",
            output_format=kind,
            debug_info="line" if kind == "cubin" else "none",
        )
    except ct.TileError as error:
        raise BuildError(str(error).replace(file, "the cuTile source")) from None
    except FileNotFoundError as error:
        raise toolchain.Unavailable("tileiras is not installed.", toolchain.INSTALL_TILEIR) from error
    return output.getvalue()


def dtype_name(dtype: DType) -> str:
    """As an attribute of `cuda.tile`."""
    return "bool_" if dtype is boolean else dtype.numpy.name


def _constraint(ct: Any, compilation: Any, argument: Argument, shared_groups: set[str]) -> Any:
    if isinstance(argument, DType):
        return compilation.ScalarConstraint(getattr(ct, dtype_name(argument)))
    elements = ALIGNMENT // argument.dtype.itemsize if argument.is_aligned else 1
    return compilation.ArrayConstraint(
        getattr(ct, dtype_name(argument.dtype)),
        len(argument.unit_strides),
        index_dtype=getattr(ct, dtype_name(argument.index_dtype)),
        stride_lower_bound_incl=0,
        alias_groups=sorted({argument.group} & shared_groups),
        # Only an input can overlap itself, and nothing writes that.
        may_alias_internally=False,
        stride_constant=[1 if is_unit else None for is_unit in argument.unit_strides],
        stride_divisible_by=[1 if is_unit else elements for is_unit in argument.unit_strides],
        shape_divisible_by=argument.divisors,
        base_addr_divisible_by=ALIGNMENT if argument.is_aligned else 1,
    )
