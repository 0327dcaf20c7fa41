"""The seam through which a result finds its picture. The widgets load only when one is shown."""

from __future__ import annotations

import importlib
from typing import Any


def widgets() -> Any:
    return importlib.import_module("playground.widgets")


class Displayable:
    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = widgets().mimebundle(self)
        return {**data, "text/plain": repr(self)}, metadata
