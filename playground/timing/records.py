"""Measurements as versioned JSON: the fields of their dataclasses, under a head that names the hardware."""

from __future__ import annotations

import dataclasses
import json
import math
import os
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from playground.diagnostics import MeasurementError, listing

FORMAT = "kernel-playground measurement"
# Raise it when a field is renamed or changes its meaning, and keep reading the older ones.
VERSION = 1

_LARGEST_NUMBER = 1e30
_NOUNS = {str: "text", bool: "true or false", int: "a whole number, 0 or more", float: "a number, 0 or more"}


def dumps(record: Any, hardware: str) -> str:
    head = {"format": FORMAT, "version": VERSION, "kind": type(record).__name__, "hardware": hardware}
    return json.dumps(head | dataclasses.asdict(record), indent=1, allow_nan=False) + "\n"


def write(path: str | os.PathLike[str], text: str) -> Path:
    """A write that fails leaves any older file whole. A link stays a link, and a device is refused."""
    target = Path(path).expanduser()
    real = Path(os.path.realpath(target))
    draft = Path(f"{real}.{os.getpid()}.part")
    try:
        if target.exists() and not target.is_file():
            raise MeasurementError(f"{target} cannot be written: it is not an ordinary file")
        try:
            draft.write_text(text, encoding="utf-8")
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise MeasurementError(f"{target} cannot be written: {error.strerror}") from None
    return target


def read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError as error:
        raise MeasurementError(f"{path} cannot be read: {error.strerror}") from None


def loads(text: str | bytes, origin: str, kinds: Mapping[str, type]) -> Any:
    again = "Save it again from the measurement."
    try:
        found = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise MeasurementError(f"{origin} is not JSON: {error}", hint=again) from None
    if not isinstance(found, dict) or found.get("format") != FORMAT:
        raise MeasurementError(
            f"{origin} is not a saved measurement", hint="Such files are made by a result's save()."
        )
    try:
        if (version := _decoded(found.get("version"), int, "version")) > VERSION:
            raise MeasurementError(
                f"{origin} has format version {version}, and this playground reads up to version {VERSION}",
                hint="Upgrade it: pip install --upgrade kernel-playground.",
            )
        if (kind := _decoded(found.get("kind"), str, "kind")) not in kinds:
            raise MeasurementError(f"{origin} holds a {kind}, not a {listing(kinds, 'or')}")
        return _decoded(found, kinds[kind], "")
    except DamageError as damage:
        raise MeasurementError(f"{origin} is damaged: {damage}", hint=again) from None


class DamageError(Exception):
    """A record's fields do not fit their types, or each other."""


def _decoded(item: Any, hint: Any, place: str) -> Any:
    def require(is_met: bool, noun: str) -> None:
        if not is_met:
            raise DamageError(f"{place} should be {noun}, but is {json.dumps(item)[:40]}")

    shape, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return tuple(_decoded(each, Any, place) for each in item) if isinstance(item, list) else item
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        require(isinstance(item, dict), "an object")
        hints, prefix = typing.get_type_hints(hint), f"{place}." if place else ""
        fields = dataclasses.fields(hint)
        names = [field.name for field in fields if field.name in item or not field.metadata.get("optional")]
        for name in (name for name in names if name not in item):
            raise DamageError(f"{prefix}{name} is missing")
        return hint(**{name: _decoded(item[name], hints[name], prefix + name) for name in names})
    if shape in (types.UnionType, typing.Union):
        return None if item is None else _decoded(item, parts[0], place)
    if shape is tuple:
        require(isinstance(item, list), "a list")
        return tuple(_decoded(each, parts[0], f"{place}[{at}]") for at, each in enumerate(item))
    if shape is dict:
        require(isinstance(item, dict), "an object")
        return {key: _decoded(each, parts[1], f"{place}.{key}") for key, each in item.items()}
    if shape is typing.Literal:
        require(item in parts, listing(map(json.dumps, parts), "or"))
    elif hint in (int, float):
        is_number = type(item) in (int, float) and 0 <= item < _LARGEST_NUMBER
        require(is_number and (hint is float or item == math.floor(item)), _NOUNS[hint])
        return hint(item)
    else:
        require(type(item) is hint, _NOUNS[hint])
    return item
