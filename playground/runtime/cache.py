"""The disk cache of compiled kernels.

An entry is one file: a SHA-256 checksum, a line of JSON, then the cubin. The checksum covers the key
too, so a damaged entry, or one under the wrong name, is rebuilt. The cache only ever saves time: when
the disk refuses, the kernel is compiled and nothing is kept.
"""

import atexit
import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from playground.cuda import headers, nvrtc, user_code

FORMAT = 1
LIMIT_BYTES = 256 * 2**20

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Eviction deletes only names that match, since the folder may be one that the user keeps other files in.
_ENTRY_PATTERN = "[0-9a-f]" * 64 + ".kernel*"
# Linux's shared memory is a file system that still has room when the disk is full.
_TEMPORARY_PARENTS = (None, "/dev/shm")
# What this process has written to each cache since it last listed it.
_unlisted_bytes: dict[Path, int] = {}


def folder() -> Path:
    """`PLAYGROUND_CACHE_DIR`, else the platform's cache folder."""
    if chosen := os.environ.get("PLAYGROUND_CACHE_DIR"):
        return Path(chosen).expanduser()
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Caches"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(base, "kernel-playground").expanduser()


def cached_build(source: str, arch: str) -> nvrtc.DeviceCode:
    """`nvrtc.build(source, arch)`, from disk if any process of this user has built it before."""
    identity = [nvrtc.version(), nvrtc.options(arch), nvrtc.lean_options(), source]
    if not user_code.is_in(source):
        return cached(identity, lambda: nvrtc.build(source, arch, *nvrtc.lean_options()))
    needs_headers = headers.are_needed(source)
    installed = headers.installed() if needs_headers else []

    def build() -> nvrtc.DeviceCode:
        return user_code.build(source, arch, (needs_headers and _unpacked_headers()) or installed)

    return cached([*identity, installed], build)


def _unpacked_headers() -> list[str]:
    """Each process unpacks its own. In the cache, a header that was damaged or planted would go unseen."""
    for parent in _TEMPORARY_PARENTS:
        with contextlib.suppress(OSError):
            if folders := headers.unpacked(_private_folder(parent)):
                return folders
    return []


@functools.cache
def _private_folder(parent: str | None) -> Path:
    made = tempfile.mkdtemp(dir=parent, prefix="playground-headers-")
    atexit.register(shutil.rmtree, made, ignore_errors=True)
    return Path(made)


def cached(identity: Sequence[object], build: Callable[[], nvrtc.DeviceCode]) -> nvrtc.DeviceCode:
    """`identity` holds all that the result depends on."""
    key = hashlib.sha256(json.dumps([FORMAT, *identity]).encode()).hexdigest()
    try:
        entry = folder() / f"{key}.kernel"
    except RuntimeError:  # The user has no home folder.
        return build()
    if binary := _read(entry):
        return binary
    binary = build()
    with contextlib.suppress(OSError):
        _make_room(entry.parent, _write(entry, binary))
    return binary


@contextlib.contextmanager
def cubin_file(cubin: bytes) -> Iterator[str]:
    """A path that holds `cubin` while the block runs.

    `cupy.RawModule(path=…)` reads the file lazily, so call its `get_function` inside the block.
    """
    # CuPy remembers modules by path, so two cubins must never share one.
    name = f"{hashlib.sha256(cubin).hexdigest()[:32]}.cubin"
    for parent in _TEMPORARY_PARENTS:
        with contextlib.ExitStack() as cleanup:
            try:
                path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=parent)), name)
                path.write_bytes(cubin)
            except OSError:
                continue
            yield str(path)
            return
    raise OSError(
        "The compiled kernel cannot be loaded, because no temporary file could be written. "
        "Free some disk space, or set TMPDIR to a writable folder and restart Python."
    )


def _checksum(entry: Path, payload: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + payload).digest()


def _read(entry: Path) -> nvrtc.DeviceCode | None:
    try:
        with entry.open("rb") as file:
            # An entry is code that will run, so another user's is never trusted.
            if sys.platform != "win32" and os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            checksum, payload = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(entry, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(entry)  # Eviction goes by last use.
    fields, _, cubin = payload.partition(b"\n")
    return nvrtc.DeviceCode(**json.loads(fields), cubin=cubin)


def _write(entry: Path, binary: nvrtc.DeviceCode) -> int:
    """Returns the entry's size."""
    fields = dataclasses.asdict(binary)
    del fields["cubin"]
    payload = json.dumps(fields).encode() + b"\n" + binary.cubin
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Renaming a finished file means that another process sees all of an entry or none of it.
    descriptor, name = tempfile.mkstemp(dir=entry.parent, prefix=f"{entry.name}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(_checksum(entry, payload) + payload)
        draft.replace(entry)
    finally:
        draft.unlink(missing_ok=True)
    return _CHECKSUM_BYTES + len(payload)


def _make_room(cache: Path, added_bytes: int) -> None:
    """Deletes the entries that were used longest ago, until the rest fit the limit.

    Listing a full cache takes as long as compiling, so it is done only for each hundredth of the limit.
    """
    _unlisted_bytes[cache] = _unlisted_bytes.get(cache, LIMIT_BYTES) + added_bytes
    if _unlisted_bytes[cache] < LIMIT_BYTES // 100:
        return
    _unlisted_bytes[cache] = 0
    entries = []
    for entry in cache.glob(_ENTRY_PATTERN):
        with contextlib.suppress(FileNotFoundError):  # Another process may be evicting too.
            status = entry.stat()
            entries.append((status.st_mtime_ns, status.st_size, entry))
    kept_bytes = 0
    for _, size, entry in sorted(entries, reverse=True):
        kept_bytes += size
        if kept_bytes > LIMIT_BYTES:
            with contextlib.suppress(OSError):
                entry.unlink()
