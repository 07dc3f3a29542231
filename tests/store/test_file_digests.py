import os

from encore_cache.cache_backend.file_digests import FileDigests, FileState
from encore_cache.cache_backend.keys import digest


def test_an_overwrite_that_keeps_the_size_and_the_time_is_noticed(store, tmp_path):
    path, digests = tmp_path / "模型 ü.safetensors", FileDigests(store)
    path.write_bytes(b"old")
    before, times = FileState.settled(str(path)), path.stat()
    assert digests.get(before).result() == digest(b"old") and before.age < 3600
    with open(path, "r+b") as file:
        file.write(b"new")
        assert FileState.of(str(path)).size == 3  # another program having it open is no obstacle
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert not before.is_current()
    assert digests.get(FileState.settled(str(path))).result() == digest(b"new")
