"""How a result finds its picture. The widgets stand above every result, and register with these functions."""

from __future__ import annotations

from functools import singledispatch
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Displayable:
    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = mimebundle(self)
        return {**data, "text/plain": repr(self)}, metadata


@singledispatch
def mimebundle(result: object) -> tuple[dict[str, Any], dict[str, Any]]:
    """The data and metadata that display `result`, without `text/plain`."""
    raise TypeError(f"{type(result).__name__} is not a result that the playground can display")


@singledispatch
def figure_of(result: object) -> Figure:
    raise TypeError(f"{type(result).__name__} has no figure")
