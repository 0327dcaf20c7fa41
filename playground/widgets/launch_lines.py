"""An example of the Python that launches a kernel, for those who wrote it in another language."""

from __future__ import annotations

from playground.diagnostics import KernelError
from playground.ir.signature import NO_DEFAULT, ArrayAnnotation, Header, Parameter
from playground.ir.types import Shape
from playground.kernel import Kernel
from playground.runtime import geometry

_TILE_OF_RANK = {1: (128,), 2: (32, 32), 3: (1, 32, 32)}


def launch_line(kernel: Kernel) -> str | None:
    """None for a helper, whose parameters no launch can supply."""
    try:
        header = kernel._builds().header
    except KernelError:
        return None
    arguments = [
        _argument(header, parameter) for parameter in header.parameters if not parameter.keyword_only
    ]
    arguments += [
        f"{generic.name}={generic.example}"
        for generic in header.parameters
        if generic.keyword_only and not generic.ties and generic.default is NO_DEFAULT
    ]
    return f"{header.name}{_geometry(kernel, header)}({', '.join(arguments)})"


def _geometry(kernel: Kernel, header: Header) -> str:
    roles = {parameter.role for parameter in header.parameters}
    if kernel._track == "tile":
        return "" if "Partition" in roles else "[blocks]"
    declares_bytes = header.contract and header.contract.shared_bytes
    if kernel._launchable().names_dynamic_shared_memory() and not declares_bytes:
        return "[blocks, threads, 0, shared_bytes]"
    if geometry.block_for(header, geometry.LaunchRequest()) is None:
        return "[blocks, threads]"
    return "" if "Disjoint" in roles else "[blocks]"


def _argument(header: Header, parameter: Parameter) -> str:
    name, annotation = parameter.name, parameter.annotation
    if not isinstance(annotation, ArrayAnnotation) or annotation.role != "Partition":
        return name
    declared = annotation.shape or (-1,)
    extents = [
        str(fixed) if fixed > 0 else _tied_extent(header, parameter, axis) or str(usual)
        for axis, (fixed, usual) in enumerate(zip(declared, _TILE_OF_RANK[len(declared)], strict=True))
    ]
    shape = extents[0] if len(extents) == 1 else f"({', '.join(extents)})"
    return f"pg.partition({name}, {shape}){_mapping(annotation.map_shape)}"


def _tied_extent(header: Header, output: Parameter, axis: int) -> str | None:
    """In `{ [1, N] }`, N may also be the length of an input's rows."""
    partitions = header.names_with("Partition")
    for generic in header.parameters:
        if any((tie.parameter, tie.fact, tie.of_map) == (output.name, axis, False) for tie in generic.ties):
            inputs = (tie for tie in generic.ties if tie.parameter not in partitions)
            return next((f"{tie.parameter}.shape[{tie.fact}]" for tie in inputs), None)
    return None


def _mapping(map_shape: Shape | None) -> str:
    return f".map({tuple(map(abs, map_shape))}, blocks)" if map_shape else ""
