"""The values that a sweep or a search tries: as they are given, as they are saved, and as they are shown."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from playground.diagnostics import LaunchError
from playground.frontend.core.lookup import host_dtype


def listed(name: str, values: Any) -> list[Any]:
    found = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not found:
        raise LaunchError(f"{name} has no values", hint=f"Give at least one: {name}=[...].")
    found = [each.tolist() if isinstance(each, np.ndarray | np.integer) else each for each in found]
    return [tuple(each) if isinstance(each, list) else each for each in found]


def plain_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _plain(value) for name, value in settings.items()}


def _plain(value: Any) -> Any:
    """A setting as JSON can hold it."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return str(host_dtype(value) or getattr(value, "__name__", value))


def spelled(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())
