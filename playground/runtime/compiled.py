"""A kernel in each of the forms that it takes on its way to the GPU."""

from __future__ import annotations

from functools import cached_property

from playground.cuda import sass, toolchain
from playground.diagnostics import CompileError
from playground.lowering.sizing import spill_note

from .builds import Build
from .display import Displayable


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

    def __init__(self, build: Build, launch_notes: tuple[str, ...] = ()) -> None:
        self._build = build
        self.kernel = build.source.name
        self.arch = build.target.arch
        self.compiler = build.options.compiler
        self.notes = build.lowered.notes + launch_notes
        self.unavailable = build.compile()
        self.shared_bytes = build.shared_bytes
        if self.unavailable is None and self.spill_bytes:
            self.notes += (spill_note(build.source, build.lowered.threads or 0, self.spill_bytes),)

    @cached_property
    def ir(self) -> str:
        """The IR. A tile kernel's is given twice: for one tile, then lowered for one thread."""
        return self._build.printed_ir

    @property
    def cuda(self) -> str:
        """The whole CUDA C++ file."""
        self._build.require_form("CUDA C++")
        return self._build.cuda.text

    @property
    def cuda_kernel(self) -> str:
        """The kernel's own C++, without the helper functions before it."""
        self._build.require_form("CUDA C++")
        return self._build.cuda.kernel

    @property
    def ptx(self) -> str:
        self._build.require_form("PTX")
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
        compiler = "" if self.compiler == "playground" else f", compiler={self.compiler!r}"
        return "\n  ".join([f"Compiled({self.kernel}, arch={self.arch!r}{compiler})", *self.notes])
