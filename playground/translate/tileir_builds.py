"""A tile kernel whose cubin comes from NVIDIA's Tile IR compiler, by way of its translation to cuTile."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property

from playground.cuda import cubins, nvrtc, tileir, toolchain
from playground.cuda.printer import CudaSource
from playground.diagnostics import CompileError, LaunchError
from playground.ir import ops
from playground.ir.program import Opaque, Program
from playground.ir.signature import ArrayFacts, Facts
from playground.ir.targets import Feature, Target, oldest_with
from playground.ir.types import Shape
from playground.ir.values import Value, View
from playground.runtime.arrays import ArrayArgument
from playground.runtime.builds import OTHER_COMPILERS, Build, Builds, CompileOptions
from playground.runtime.cache import cached
from playground.runtime.progress import compiling
from playground.translate.subject import Original, Output

_NOTES = {
    ops.Print: "What it prints goes to the terminal that started Python, and not to the cell.",
    ops.Check: "Its asserts are left out, since one that failed would end the CUDA context.",
}


@dataclass(eq=False, kw_only=True)
class TileIrBuild(Build):
    simulator_note = "Its source ran, and not the code from Tile IR."
    gpu_note = "The cubin from Tile IR has more threads than the one that the driver is told of."

    output: Output
    facts: Mapping[str, Facts]
    # For each array, a number that divides each of its lengths.
    divisors: Mapping[str, Shape] = field(default_factory=dict)
    _by_divisors: dict[tuple[Shape, ...], TileIrBuild] = field(default_factory=dict)

    @property
    def traced(self) -> Program:
        raise LaunchError(
            "Tile IR does not say which thread holds which element, so there is nothing to trace",
            hint='Trace the kernel without compiler="tileir".',
        )

    def for_arrays(self, arrays: Mapping[str, ArrayArgument]) -> Build:
        """cuTile's own launcher also specialises on lengths that 16 divides, which lets it use vectors."""
        for name, array in arrays.items():
            if min(array.strides, default=0) < 0:
                raise LaunchError(
                    f"{name} has a negative stride, which Tile IR does not have",
                    hint="Pass a copy. Nothing was launched.",
                )
        divisors = {
            name: tuple(1 if length % tileir.ALIGNMENT else tileir.ALIGNMENT for length in array.shape)
            for name, array in arrays.items()
        }
        if (key := tuple(divisors.values())) not in self._by_divisors:
            self._by_divisors[key] = replace(self, loaded={}, divisors=divisors)
        return self._by_divisors[key]

    @cached_property
    def cuda(self) -> CudaSource:
        """The source that this compiler is given. It has no sites to report from."""
        return CudaSource(self.output.source, "", tileir.symbol(self.output.entry), ())

    @cached_property
    def _request(self) -> tuple[str, str, list[tileir.Argument], int]:
        arguments = [self._class_of(passed.origin) for passed in self.output.arguments.values()]
        return self.output.source, self.output.entry, arguments, self.target.capability

    def _class_of(self, name: str) -> tileir.Argument:
        given, facts = self.source.parameters[name], self.facts[name]
        if isinstance(given, Value):
            return given.dtype
        assert isinstance(facts, ArrayFacts)
        buffer = given.buffers[0]
        return tileir.ArrayClass(
            given.dtype,
            self.source.index_dtype,
            facts.unit_strides,
            facts.aligned,
            self.divisors.get(name, (1,) * given.rank),
            "inputs" if self.source.role(buffer) == "Tensor" else f"output_{buffer.name}",
        )

    @cached_property
    def binary(self) -> nvrtc.DeviceCode:
        start = time.perf_counter()
        with self._reporting():
            identity = ["tileir", tileir.versions(), repr(self._request)]
            with compiling(self.source.name, "making the cubin"):
                binary = cached(identity, lambda: tileir.build(*self._request))
        # A launch with the wrong parameters would write anywhere.
        passed = tuple(8 if value.type.points_to else value.dtype.itemsize for value in self.lowered.inputs)
        if (taken := cubins.parameter_bytes(binary.cubin, self.entry)) != passed:
            raise CompileError(
                f"the Tile IR cubin takes parameters of {taken} bytes, but would be given {passed}",
                hint="This release of cuda-tile has another calling convention. Install 1.9.",
            )
        self.seconds += time.perf_counter() - start
        return binary

    @cached_property
    def printed_ir(self) -> str:
        with self._reporting():
            return tileir.text(*self._request)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except toolchain.Unavailable as error:
            raise _unavailable(error) from None
        except nvrtc.BuildError as error:
            problem = f"Tile IR could not build {self.source.name} for {self.target.arch}"
            raise CompileError(problem, self.source.span, hint=error.log) from None

    def compile(self) -> None:
        self.binary  # noqa: B018

    @property
    def shared_bytes(self) -> int:
        return cubins.resources(self.binary.cubin, self.entry).shared_bytes

    def require_form(self, form: str) -> None:
        raise CompileError(
            f"there is no {form}: Tile IR goes from cuTile Python straight to a cubin",
            hint='Read .ir or .sass, or the source from pg.translate(..., to="cutile").',
        )

    def made_by(self) -> tuple[str, str]:
        return "the Tile IR compiler", 'Update the driver, or leave out compiler="tileir".'

    def require_runs_on(self, target: Target) -> None:
        if target != self.target:
            raise LaunchError(f"Tile IR code for {self.target.arch} cannot run on this {target.arch} GPU")
        if (found := toolchain.driver().cuda_version) < tileir.OLDEST_DRIVER:
            raise LaunchError(
                f"Tile IR needs a driver for CUDA 13, but this one is for {toolchain.dotted(found)}",
                hint='Update the driver to release 580 or later, or leave out compiler="tileir".',
            )


def _unavailable(error: toolchain.Unavailable) -> CompileError:
    return CompileError(f'compiler="tileir" cannot be used: {error.problem}', hint=error.fix)


def _build(builds: Builds, program: Program, options: CompileOptions, target: Target) -> TileIrBuild:
    # The writers are slow to import, and few programs need them.
    from .cutile import write_for_launch

    signature, band = builds.made_for[program]
    subject = Original(builds.function, builds.header, signature, program)
    if not target.has(Feature.TILE_IR):
        raise CompileError(
            f"Tile IR needs {oldest_with(Feature.TILE_IR).arch} or newer, but this is for {target.arch}",
            hint='Leave out compiler="tileir". To see its code all the same, use compile(..., arch="sm_90").',
        )
    try:
        toolchain.cuda_tile()
    except toolchain.Unavailable as error:
        raise _unavailable(error) from None
    output = write_for_launch(subject, band)
    inputs: list[Value] = []
    for passed in output.arguments.values():
        given = program.parameters[passed.origin]
        inputs += (given.base, *given.shape, *given.strides) if isinstance(given, View) else (given,)
    kinds = {type(op) for op in program.all_ops if not isinstance(op, ops.Check) or op.kind == "assert"}
    lowered = replace(
        program,
        body=[],
        notes=tuple(note for kind, note in _NOTES.items() if kind in kinds),
        opaque=Opaque(tuple(inputs), program.read, program.written),
    )
    return TileIrBuild(program, lowered, options, target, tileir.BLOCK, output=output, facts=subject.facts)


OTHER_COMPILERS["tileir"] = _build
