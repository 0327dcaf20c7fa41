"""Source spans, errors as data, and their rendering. Internal: `playground` exports the errors."""

from .errors import (
    CompileError,
    KernelError,
    KernelFault,
    LaunchError,
    MaskWarning,
    MeasurementError,
    OwnershipError,
    RaceError,
    RaceWarning,
    UnprovedError,
    interruption,
)
from .spans import Label, Source, Span
from .wording import a_or_an, count_of, did_you_mean, listing

__all__ = [
    "CompileError",
    "KernelError",
    "KernelFault",
    "Label",
    "LaunchError",
    "MaskWarning",
    "MeasurementError",
    "OwnershipError",
    "RaceError",
    "RaceWarning",
    "Source",
    "Span",
    "UnprovedError",
    "a_or_an",
    "count_of",
    "did_you_mean",
    "interruption",
    "listing",
]
