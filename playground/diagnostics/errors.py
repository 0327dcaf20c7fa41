"""The errors that users see."""

from __future__ import annotations

from .render import render
from .spans import Label, Span
from .witness import Witness

# JupyterLab breaks a line that does not fit in the middle of a word, so we break it first.
_NOTEBOOK_COLUMNS = 100


class KernelError(Exception):
    """The base of every error about a kernel. `str(error)` is the whole message."""

    def __init__(self, message: str, *labels: Label | Span | None, hint: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.labels = tuple(Label(at) if isinstance(at, Span) else at for at in labels if at is not None)
        self.hint = hint

    @property
    def line(self) -> int | None:
        """The line at fault, counting a cell's magic as line 1; None where no line is."""
        return self.labels[0].span.line if self.labels else None

    def __str__(self) -> str:
        return render(self.message, self.labels, self.hint)

    def __repr__(self) -> str:
        where = "" if self.line is None else f", line={self.line}"
        return f"{type(self).__name__}({self.message!r}{where})"

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback, which would hold only our own frames."""
        return _headed(type(self).__name__, self.message, self.labels, self.hint)


class CompileError(KernelError):
    """The source has a mistake of syntax, names or types, or goes beyond the language or a limit."""

    # Set for Rust that upstream may accept, and that only we lack.
    _is_unsupported = False


class OwnershipError(KernelError):
    """Something is written by a party that does not own it."""


class LaunchError(KernelError):
    """The arguments, the geometry or the device do not fit the kernel."""


class RaceError(KernelError):
    """Two threads collide, or disagree about a barrier."""

    # Set by the simulator, for the picture.
    _witness: Witness | None = None


class UnprovedError(KernelError):
    """The launch could be neither proved safe nor shown to race."""


class KernelFault(KernelError):
    """A running thread did something meaningless, such as reading past the end of an array."""


class MeasurementError(KernelError, ValueError):
    """Results that should agree do not, or a file of measurements cannot be used."""


class RaceWarning(UserWarning):
    """The simulator saw a race between accesses that opted out of the proof."""

    def __init__(self, error: RaceError) -> None:
        super().__init__(str(error))
        self.error = error


class MaskWarning(UserWarning):
    """The simulator saw the `other` of a Triton kernel's masked load change a maximum, minimum or sum."""

    def __init__(self, message: str, *labels: Label, hint: str) -> None:
        super().__init__(render(message, labels, hint))
        self.message, self.labels, self.hint = message, labels, hint


def interruption(message: str, *labels: Label) -> KeyboardInterrupt:
    """A plain KeyboardInterrupt, as every tool expects, that a notebook shows like one of our errors."""
    hint = "Nothing is left running. The outputs are unspecified."
    interrupt = KeyboardInterrupt(render(message, labels, hint))
    vars(interrupt)["_render_traceback_"] = lambda: _headed("KeyboardInterrupt", message, labels, hint)
    return interrupt


def _headed(kind: str, message: str, labels: tuple[Label, ...], hint: str) -> list[str]:
    text = render(f"{kind}: {message}", labels, hint, _NOTEBOOK_COLUMNS)
    # Only bold: red could not be read on the red that a dark theme puts behind errors.
    return text.replace(kind, f"\x1b[1m{kind}\x1b[0m", 1).split("\n")
