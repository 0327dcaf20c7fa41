"""What a cubin says of its one kernel, for a compiler that keeps no log."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from dataclasses import dataclass

# The attributes of the .nv.info sections, as nvdisasm names them after EIATTR_.
_FRAME_SIZE, _KPARAM_INFO, _REGCOUNT, _KPARAM_INFO_V2 = 0x11, 0x17, 0x2F, 0x45
_SIZED_FORMAT = 4


@dataclass(frozen=True)
class Resources:
    registers: int
    local_bytes: int
    shared_bytes: int


def resources(cubin: bytes, entry: str) -> Resources:
    # The first word of each is the function that it is about.
    found = {kind: int.from_bytes(data[4:8], "little") for kind, data in _attributes(cubin, ".nv.info")}
    _, shared_bytes = _sections(cubin).get(f".nv.shared.{entry}", (0, 0))
    return Resources(found[_REGCOUNT], found[_FRAME_SIZE], shared_bytes)


def parameter_bytes(cubin: bytes, entry: str) -> tuple[int, ...]:
    sizes: dict[int, int] = {}
    for kind, data in _attributes(cubin, f".nv.info.{entry}"):
        if kind in (_KPARAM_INFO, _KPARAM_INFO_V2):
            _, position, _, packed = struct.unpack("<IHHI", data)
            sizes[position] = packed >> 18 if kind == _KPARAM_INFO else packed & 0xFFFF
    return tuple(size for _, size in sorted(sizes.items()))


def _sections(elf: bytes) -> dict[str, tuple[int, int]]:
    """Where each section of a 64-bit ELF file starts, and its size."""
    table, header_bytes, count, names_section = struct.unpack_from("<Q10xHHH", elf, 0x28)
    headers = [struct.unpack_from("<I20xQQ", elf, table + n * header_bytes) for n in range(count)]
    names = headers[names_section][1]
    return {elf[names + at : elf.index(0, names + at)].decode(): (start, size) for at, start, size in headers}


def _attributes(elf: bytes, name: str) -> Iterator[tuple[int, bytes]]:
    start, length = _sections(elf)[name]
    section, position = elf[start : start + length], 0
    while position < len(section):
        form, attribute, size = struct.unpack_from("<BBH", section, position)
        position += 4
        if form == _SIZED_FORMAT:
            yield attribute, section[position : position + size]
            position += size
