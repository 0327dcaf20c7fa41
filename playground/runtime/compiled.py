"""A kernel in each of the forms that it takes on its way to the GPU."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from playground.analysis.shared_memory import block_bytes
from playground.cuda import cubins, sass, toolchain
from playground.diagnostics import CompileError
from playground.ir.printer import print_program

from .builds import Build
from .display import Displayable

if TYPE_CHECKING:
    from playground.translate.tileir_builds import TileIrBuild


class Compiled(Displayable):
    """The IR and the C++ are always there. The rest needs NVRTC, and `sass` needs nvdisasm."""

    kernel: str
    arch: str
    compiler: str
    # For each block.
    shared_bytes: int
    # Why the compiler took a slower path than it might have.
    notes: tuple[str, ...]
    # Why there is no PTX, and the fix; None if there is.
    unavailable: str | None = None

    def __new__(cls, build: Build) -> Compiled:
        return super().__new__(_ByTileIr if build.options.compiler == "tileir" else cls)

    def __init__(self, build: Build) -> None:
        self._build = build
        self.kernel = build.source.name
        self.arch = build.target.arch
        self.compiler = build.options.compiler
        self.shared_bytes = block_bytes(build.lowered)
        self.notes = build.lowered.notes
        self._finish()

    def _finish(self) -> None:
        try:
            toolchain.nvrtc()
        except toolchain.Unavailable as error:
            self.unavailable = str(error)
        else:
            self._build.binary  # noqa: B018

    @cached_property
    def ir(self) -> str:
        """The IR. A tile kernel's is given twice: for one tile, then lowered for one thread."""
        return "\n".join(map(print_program, dict.fromkeys((self._build.source, self._build.lowered))))

    @property
    def cuda(self) -> str:
        """The whole CUDA C++ file."""
        return self._build.cuda.text

    @property
    def cuda_kernel(self) -> str:
        """The kernel's own C++, without the helper functions before it."""
        return self._build.cuda.kernel

    @property
    def ptx(self) -> str:
        return self._build.binary.ptx

    @property
    def cubin(self) -> bytes:
        return self._build.binary.cubin

    @property
    def registers(self) -> int:
        """For each thread."""
        return self._build.binary.registers

    @property
    def spill_bytes(self) -> int:
        return self._build.binary.spill_bytes

    @cached_property
    def sass(self) -> str:
        try:
            return sass.disassemble(self.cubin)
        except toolchain.Unavailable as error:
            raise CompileError(f"there is no SASS: {error.problem}", hint=error.fix) from None

    def __repr__(self) -> str:
        compiler = f", compiler={self.compiler!r}" * (self.compiler != "playground")
        return "\n  ".join([f"Compiled({self.kernel}, arch={self.arch!r}{compiler})", *self.notes])


class _ByTileIr(Compiled):
    _build: TileIrBuild

    def _finish(self) -> None:
        self.shared_bytes = cubins.resources(self.cubin, self._build.entry).shared_bytes

    @cached_property
    def ir(self) -> str:
        return self._build.tile_ir

    def _lacking(self, form: str) -> CompileError:
        return CompileError(
            f"there is no {form}: Tile IR goes from cuTile Python straight to a cubin",
            hint='Read .ir or .sass, or the source from pg.translate(..., to="cutile").',
        )

    @property
    def cuda(self) -> str:
        raise self._lacking("CUDA C++")

    cuda_kernel = cuda

    @property
    def ptx(self) -> str:
        raise self._lacking("PTX")
