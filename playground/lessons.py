"""What the lessons in notebooks/ need on a machine with no GPU: measurements that were made on one."""

from __future__ import annotations

from pathlib import Path

from playground.timing.measurement import Measurement

from .diagnostics import MeasurementError, listing
from .runtime.backend import select_gpu

__all__ = ["has_gpu", "or_recorded", "recorded"]


def has_gpu() -> bool:
    """Whether a launch would run on a GPU, and not on the simulator."""
    return select_gpu() is not None


def recorded(name: str) -> Measurement:
    """A measurement that comes with the lessons. Its picture says that it is a recording."""
    # They are found through the package because Colab opens a lesson without its folder.
    files = {path.stem: path for path in sorted((course_folder() / "recorded").glob("*.json"))}
    if str(name) not in files:
        raise MeasurementError(f"there is no recording {name!r}", hint=f"There are {listing(files)}.")
    from .widgets.plots.charts import stamp

    measurement = Measurement.load(files[name])
    stamp(measurement.figure, "Recorded earlier, not on this machine")
    return measurement


def or_recorded(measurement: Measurement, name: str) -> Measurement:
    """`measurement` if a GPU made it. Otherwise the recording `name` takes its place."""
    return measurement if has_gpu() else recorded(name)


def course_folder() -> Path:
    """Internal. The lessons lie inside the package when it came from a wheel, and beside it in a checkout."""
    package = Path(__file__).resolve().parent
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
