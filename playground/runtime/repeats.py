"""Generates, from a fully checked launch, the code that repeats it on other addresses and numbers.

Of an address, the checks ask only how it is aligned and what it overlaps. So arrays may move if each keeps
its alignment, those that overlap an output keep their distances, and nothing else comes to overlap these.
"""

from __future__ import annotations

import ctypes
import math
import struct
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations
from types import CodeType
from typing import Any

import numpy as np

from playground.ir.formulas import inputs_of
from playground.ir.hardware import TensorMap
from playground.ir.types import Array
from playground.ir.values import Value
from playground.safety.overlap import Footprint
from playground.safety.ownership import outputs_of

from . import tensor_maps
from .arrays import ALIGNMENT
from .builds import Builds
from .call_forms import Part
from .gpu import OnStream
from .loans import ArrayUse
from .on_gpu import Run, as_parameter, with_structs
from .partition import use_of
from .results import Launch
from .statuses import can_be_queued

# The dtypes that `struct` and CuPy both know, by NumPy's letters.
_NATIVE = "?bBhHiIlLqQefd"


def reach_of(footprint: Footprint) -> tuple[int, int]:
    """Its bytes lie in [address + low, address + high). An empty array counts as one byte."""
    low, high = (end - footprint.address for end in footprint.bounds)
    return low, max(high, 1)


def _meet(a: Footprint, b: Footprint) -> bool:
    (a_low, a_high), (b_low, b_high), gap = reach_of(a), reach_of(b), b.address - a.address
    return a_low < gap + b_high and gap + b_low < a_high


@dataclass(frozen=True)
class Layout:
    """Where a call's arrays lie: the arguments first, then the kernel's device variables."""

    names: list[str]
    footprints: list[Footprint]
    given: int
    # For each array, the first of those that it keeps its distance to.
    groups: list[int]
    # The arrays that are outputs, or overlap one.
    owned: set[int]

    @staticmethod
    def of(run: Run, given: Mapping[str, Footprint]) -> Layout | None:
        arguments, outputs = run.plan.arguments, outputs_of(run.plan.build.source)
        variables = {name: arguments.arrays[name].placement.footprint for name in arguments.others}
        names, footprints = [*given, *variables], [*given.values(), *variables.values()]
        groups, owned = list(range(len(names))), {at for at, name in enumerate(names) if name in outputs}
        pairs = [(a, b) for a, b in combinations(groups, 2) if _meet(footprints[a], footprints[b])]
        while pair := next((p for p in pairs if owned & {*p} and groups[p[0]] != groups[p[1]]), None):
            first, later = sorted(groups[at] for at in pair)
            groups, owned = [first if group == later else group for group in groups], owned | {*pair}
        if any(groups[at] != at for at in range(len(given), len(names))):
            return None
        return Layout(names, footprints, len(given), groups, owned)

    def conditions(self) -> list[str]:
        """On the addresses p0, p1, ..., and on each array's `low` and `high`."""
        addresses = [each.address for each in self.footprints]
        p = [f"p{at}" if at < self.given else str(address) for at, address in enumerate(addresses)]
        offsets = {at: addresses[at] % ALIGNMENT for at in range(self.given)}
        aligned = " | ".join(p[at] for at, offset in offsets.items() if not offset)
        found = [f"not ({aligned or 0}) & {ALIGNMENT - 1}"]
        found += [f"p{at} % {ALIGNMENT} == {offset}" for at, offset in offsets.items() if offset]
        for at, first in enumerate(self.groups):
            if first != at:
                found.append(f"{p[at]} - {p[first]} == {addresses[at] - addresses[first]}")
        for a, b in combinations(range(len(p)), 2):
            if self.groups[a] != self.groups[b] and self.owned & {a, b}:
                found.append(f"not below{a}_{b} < {p[b]} - {p[a]} < above{a}_{b}")
        return found

    def limits(self, footprints: Sequence[Footprint]) -> dict[str, int]:
        """The distances between which two arrays of these sizes would meet."""
        reaches, found = [*map(reach_of, (*footprints, *self.footprints[self.given :]))], {}
        for a, b in combinations(range(len(reaches)), 2):
            if self.groups[a] != self.groups[b] and self.owned & {a, b}:
                found[f"below{a}_{b}"] = reaches[a][0] - reaches[b][1]
                found[f"above{a}_{b}"] = reaches[a][1] - reaches[b][0]
        return found


def numbers_of(run: Run, layout: Layout, footprints: Sequence[Footprint]) -> tuple[Any, ...]:
    """All that a `Repeater` needs of the sizes and scalars. The kernel's own grid comes first."""
    inputs = zip(run.plan.build.lowered.inputs, run.inputs, strict=True)
    scalars = [number for value, number in inputs if not value.type.points_to]
    return *run.plan.geometry.grid, *run.grid, *scalars, *layout.limits(footprints).values()


@lru_cache(maxsize=256)
def _compiled(source: str) -> CodeType:
    return compile(source, "<a warm launch>", "exec")


def _map_encoder(tensor: TensorMap, inputs: list[Value], spare_address: int) -> Callable[..., Array]:
    @lru_cache(maxsize=256)
    def encode(address: int, *numbers: int) -> Array:
        return tensor_maps.encode(tensor, address, dict(zip(inputs, numbers, strict=True)), spare_address)

    return encode


class Repeater:
    """It keeps none of the launch's arrays alive, once its run has forgotten them."""

    # Both take `numbers_of` a launch, and its addresses. The second then takes the stream, the address of
    # the status, args and kwargs, and is called with the GPU's lock held.
    fits: Callable[[Sequence[Any], Sequence[int]], bool]
    enqueue: Callable[[Sequence[Any], Sequence[int], int, int, Any, Any], None]

    def __init__(self, builds: Builds, run: Run, result: Launch, layout: Layout, parts: list[Part]) -> None:
        """`parts` are the call's arrays."""
        self.builds, self.run, self.gpu, self.result = builds, run, run.gpu, result
        plan, outputs = run.plan, outputs_of(run.plan.build.source)
        self._writes = {name: name in outputs for name in plan.arguments.arrays}
        self._variables = plan.arguments.others
        self.can_be_queued = can_be_queued(plan) and run.time_limit == math.inf
        self._names: dict[str, Any] = {"OnStream": OnStream, "np": np}
        scalars = [f"s{at}" for at, value in enumerate(plan.build.lowered.inputs) if not value.type.points_to]
        numbers = ["_", "_", "_", "x", "y", "z", *scalars, *layout.limits(layout.footprints[: layout.given])]
        unpacking = [f"{', '.join(numbers)} = numbers"]
        unpacking.append(f"{''.join(f'p{at}, ' for at in range(layout.given))} = addresses")
        launch = self._launching(layout)
        for name in plan.written_torch_tensors:
            part = parts[layout.names.index(name)]
            launch.append(f"bump({part.source}{'._storage.torch_tensor' if part.kind == 'ours' else ''})")
            self._names["bump"] = sys.modules["torch"].autograd.graph.increment_version
        functions = {
            "fits(numbers, addresses)": [f"return {' and '.join(layout.conditions())}"],
            "enqueue(numbers, addresses, stream, status, args, kwargs)": launch,
        }
        source = ("\n    ".join([f"def {head}:", *unpacking, *body]) for head, body in functions.items())
        exec(_compiled("\n".join(source)), self._names)
        self.fits, self.enqueue = self._names.pop("fits"), self._names.pop("enqueue")

    def _inputs(self, layout: Layout) -> list[str]:
        """An expression for each input of the kernel."""
        run, found = self.run, []
        named = {view.buffers[0]: name for name, view in run.plan.build.source.arrays.items()}
        for at, (value, number) in enumerate(zip(run.plan.build.lowered.inputs, run.inputs, strict=True)):
            name = next((named.get(buffer) for buffer in value.type.points_to), None)
            if not value.type.points_to:
                found.append(f"s{at}")
            elif name is not None and (array := layout.names.index(name)) < layout.given:
                # One that lies inside another is passed as that one.
                distance = number - layout.footprints[array].address
                found.append(f"p{array} + {distance}" if distance else f"p{array}")
            else:
                found.append(str(number))
        return found

    def _launching(self, layout: Layout) -> list[str]:
        run, gpu, names, program = self.run, self.gpu, self._names, self.run.plan.build.lowered
        # Another compiler's kernel may take one value twice.
        texts, lines = self._inputs(layout), []
        inputs = dict(zip(program.inputs, texts, strict=True))
        for at, tensor in enumerate(program.tensor_maps):
            sizes = [value for value in inputs_of(*tensor.extents, *tensor.view.strides) if value in inputs]
            base = next(value for value in inputs if tensor.view.buffers[0] in value.type.points_to)
            names[f"encode{at}"] = _map_encoder(tensor, sizes, gpu.status.ptr)
            lines.append(f"map{at} = encode{at}({', '.join(inputs[value] for value in (base, *sizes))})")
        maps = [f"map{at}" for at in range(len(program.tensor_maps))]
        status = ["status"] if run.has_status else []
        letters = ["Q" if value.type.points_to else value.dtype.numpy.char for value in program.inputs]
        for at, (value, letter) in enumerate(zip(program.inputs, letters, strict=True)):
            kind = np.uint64 if value.type.points_to else value.dtype.numpy.type
            names[f"as{at}"] = kind if letter in _NATIVE else partial(as_parameter, value)
        typed = "".join(f"as{at}({text}), " for at, text in enumerate(texts))
        if has_structs := bool(program.opaque and program.opaque.structs):
            names["with_structs"], typed = partial(with_structs, program), f"*with_structs([{typed}]), "
        typed += "".join(f"{each}, " for each in (*maps, *(f"np.uint64({each})" for each in status)))
        names["function"], block, shared_bytes = run.function, run.block, run.shared_bytes
        geometry = f"x, y, z, {', '.join(map(str, block))}, {shared_bytes}"
        by_cupy = (
            f"function((x, y, z), {block}, ({typed}), {shared_bytes}, OnStream(stream), {run.is_cooperative})"
        )
        is_plain = hasattr(run.function, "ptr") and not (run.is_cooperative or has_structs)
        if not (is_plain and set(letters) <= set(_NATIVE)):
            return [*lines, by_cupy]
        pointers = self._buffer(
            [*letters, *[f"{tensor_maps.MAP_BYTES}s" for _ in maps], *["Q" for _ in status]]
        )
        names["launch"], names["refusal"] = gpu.cuda.driver.launchKernel, gpu.cuda.driver.CUDADriverError
        packed = ", ".join([*texts, *(f"{each}.tobytes()" for each in maps), *status])
        names["handle"], names["pointers"] = run.function.ptr, pointers
        return [
            *lines,
            "try:",
            f"    pack(buffer, 0, {packed})",
            f"    launch(handle, {geometry}, stream, pointers, 0)",
            # CuPy's own call gives a new thread its context, and NumPy rounds a huge float to infinity.
            f"except (refusal, OverflowError): {by_cupy}",
        ]

    def _buffer(self, formats: list[str]) -> int:
        """Makes room for the parameters, and gives the address of the table that points to each."""
        # A count of zero only aligns.
        formats = [f"0Q{each}" for each in formats]
        starts = [struct.calcsize("".join(formats[:at]) + "0Q") for at in range(len(formats))]
        packer = struct.Struct("".join(formats))
        buffer = bytearray(packer.size)
        held = ctypes.c_char.from_buffer(buffer)
        table = np.array(starts, np.uintp) + np.uintp(ctypes.addressof(held))
        self._names |= {"pack": packer.pack_into, "buffer": buffer, "kept": (held, table)}
        return int(table.ctypes.data)

    def uses(self, arguments: Mapping[str, Any]) -> list[ArrayUse]:
        """Who holds an array changes from call to call, so that is still asked while any op holds one."""
        given = {**arguments, **self._variables}
        return [use_of(given[name], name, writes) for name, writes in self._writes.items()]
