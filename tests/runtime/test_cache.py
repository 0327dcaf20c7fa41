import errno
import os
import shutil
import stat
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from needs import needs_nvrtc
from playground.cuda import nvrtc
from playground.runtime import cache

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX owners and modes")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYGROUND_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def binary_of(source, arch="sm_80"):
    return nvrtc.DeviceCode(f"// {source}\n", f"\0\n{source} {arch}".encode() * 100, "a\nlog", 12, 4)


@pytest.fixture
def builds(folder, monkeypatch):
    """The sources that reached the compiler, which is replaced by `binary_of`."""
    sources = []

    def build(source, arch, *_):
        sources.append(source)
        return binary_of(source, arch)

    monkeypatch.setattr(nvrtc, "build", build)
    monkeypatch.setattr(nvrtc, "version", lambda: (13, 0))
    return sources


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, "No space left on device")


@needs_nvrtc
@pytest.mark.usefixtures("folder")
def test_a_real_binary_comes_back_unchanged(monkeypatch):
    source = 'extern "C" __global__ void k(int* out) { *out = 1; }'
    built = cache.cached_build(source, "sm_80")
    monkeypatch.delattr(nvrtc, "build")
    assert cache.cached_build(source, "sm_80") == built


def test_an_entry_of_format_1_is_read_and_one_of_another_format_is_passed_over(folder, monkeypatch):
    """If an entry's layout or fields change, raise `cache.FORMAT` and write the sample again."""
    shutil.copytree(Path(__file__).with_name("cache_format_1"), folder)
    assert cache.cached(["sample"], pytest.fail) == binary_of("sample")
    monkeypatch.setattr(cache, "FORMAT", 2)
    assert cache.cached(["sample"], lambda: binary_of("newer")) == binary_of("newer")
    monkeypatch.setattr(cache, "FORMAT", 1)
    assert cache.cached(["sample"], pytest.fail) == binary_of("sample")


def test_all_that_changes_the_code_changes_the_key(builds, monkeypatch):
    for _ in range(2):
        assert cache.cached_build("a", "sm_80") == binary_of("a")
        assert cache.cached_build("b", "sm_80") == binary_of("b")
        assert cache.cached_build("a", "sm_75") == binary_of("a", "sm_75")
    assert len(builds) == 3
    for module, name, value in [
        (nvrtc, "version", lambda: (13, 1)),
        (nvrtc, "options", lambda arch: [arch, "--another"]),
        (cache, "FORMAT", cache.FORMAT + 1),
    ]:
        builds.clear()
        monkeypatch.setattr(module, name, value)
        cache.cached_build("a", "sm_80")
        assert builds == ["a"], name


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?", lambda data: b"foreign" * 99],
    ids=["empty", "truncated", "altered", "foreign"],
)
def test_a_damaged_entry_is_rebuilt_once(builds, folder, damage):
    cache.cached_build("a", "sm_80")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    for _ in range(2):
        assert cache.cached_build("a", "sm_80") == binary_of("a")
    assert builds == ["a", "a"]


def test_an_entry_under_the_name_of_another_is_not_used(builds, folder):
    cache.cached_build("a", "sm_80")
    (first,) = folder.iterdir()
    cache.cached_build("b", "sm_80")
    (second,) = set(folder.iterdir()) - {first}
    first.replace(second)
    assert cache.cached_build("b", "sm_80") == binary_of("b")


@posix_only
def test_entries_are_private_and_those_of_others_are_ignored(builds, folder, monkeypatch):
    cache.cached_build("a", "sm_80")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    cache.cached_build("a", "sm_80")
    assert builds == ["a", "a"]


def test_eviction_takes_the_least_recently_used_and_spares_other_files(builds, folder, monkeypatch):
    for source in "ab":
        cache.cached_build(source, "sm_80")
    monkeypatch.setattr(cache, "LIMIT_BYTES", sum(entry.stat().st_size for entry in folder.iterdir()))
    (folder / "notes.kernel").write_bytes(bytes(10_000))
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    for source in "acab":
        cache.cached_build(source, "sm_80")
    assert builds == ["a", "b", "c", "b"]
    assert len(list(folder.iterdir())) == 3
    assert (folder / "notes.kernel").exists()


def test_an_unusable_folder_only_costs_time(builds, folder):
    folder.write_text("a file, where the folder should be")
    assert cache.cached_build("a", "sm_80") == binary_of("a")


def test_a_full_disk_leaves_no_debris(builds, folder, monkeypatch):
    monkeypatch.setattr(Path, "replace", full_disk)
    assert cache.cached_build("a", "sm_80") == binary_of("a")
    assert list(folder.iterdir()) == []


def test_concurrent_writers_and_evictors_all_get_the_right_answer(builds, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 3000)
    sources = list("abcde") * 40
    with ThreadPoolExecutor(8) as pool:
        binaries = list(pool.map(lambda source: cache.cached_build(source, "sm_80"), sources))
    assert binaries == [binary_of(source) for source in sources]


def test_each_cubin_has_its_own_path_for_as_long_as_the_block():
    paths = set()
    for cubin in (b"first", b"second"):
        with cache.cubin_file(cubin) as path:
            assert Path(path).read_bytes() == cubin
        assert not Path(path).exists()
        paths.add(path)
    assert len(paths) == 2


def test_an_error_inside_the_block_is_not_taken_for_a_full_disk():
    with pytest.raises(OSError, match="No space left"), cache.cubin_file(b"cubin"):
        full_disk()


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs Linux's shared memory folder")
def test_a_cubin_loads_without_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with cache.cubin_file(b"cubin") as path:
        assert Path(path).read_bytes() == b"cubin"


def test_nowhere_to_put_a_cubin_names_the_fix(monkeypatch):
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    with pytest.raises(OSError, match="set TMPDIR"), cache.cubin_file(b"cubin"):
        pytest.fail("there was no file to give")


@needs_nvrtc
@posix_only
@pytest.mark.parametrize("is_writable", [True, False])
def test_headers_need_no_cache_and_leave_it_private(folder, is_writable):
    if not is_writable:
        folder.write_text("a file is in the folder's place")
    source = '#include <cuda_fp16.h>\n#line 1 "cpp"\n__global__ void k(__half* z) { *z = __hadd(*z, *z); }'
    assert "add.f16" in cache.cached_build(source, "sm_75").ptx
    if is_writable:
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert [entry.suffix for entry in folder.iterdir()] == [".kernel"]
