"""What all timing results share: their data, their figure and their file."""

from __future__ import annotations

import os
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

from playground.runtime.display import Displayable, figure_of

from . import records

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Measurement(Displayable):
    _kinds: ClassVar[dict[str, type[Measurement]]] = {}

    def __init_subclass__(cls) -> None:
        cls._kinds.setdefault(cls.__name__, cls)

    @property
    def hardware(self) -> str:
        """The GPU's name, or "simulator" where nothing was measured on one."""
        raise NotImplementedError

    @property
    def data(self) -> list[dict[str, Any]]:
        """A row for each timing, ready for `pandas.DataFrame`."""
        raise NotImplementedError

    @cached_property
    def figure(self) -> Figure:
        """The matplotlib figure that a notebook shows. Changes to it show too."""
        return figure_of(self)

    def to_json(self) -> str:
        return records.dumps(self, self.hardware)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes JSON that `pg.load` reads on any machine. For a picture, use `.figure.savefig`."""
        return records.write(path, self.to_json())

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        return cls._parse(text, "the text")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls._parse(records.read(path), os.fspath(path))

    @classmethod
    def _parse(cls, text: str | bytes, origin: str) -> Self:
        kinds = {
            name: kind for name, kind in cls._kinds.items() if issubclass(kind, cls) and is_dataclass(kind)
        }
        loaded: Self = records.loads(text, origin, kinds)
        return loaded


def load(path: str | os.PathLike[str]) -> Any:
    """Reads a Timing, Comparison, Sweep, Roofline or Tuning that its `save` wrote. No GPU is needed."""
    return Measurement.load(path)
