"""The store alone: python benchmarks/store.py [speed] [scale] [stalls] [stress]"""

import argparse
import contextlib
import itertools
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import diskcache
import safetensors.torch
import torch
from common import duration, header, median_time, row, timed, warm_memory
from encore_cache.cache_backend import reports
from encore_cache.cache_backend.entries import Blob, Manifest, Save
from encore_cache.cache_backend.local import index
from PIL import Image
from support import stress
from support.stores import blob_files, locked, open_store, read_all, subject, value_of


def speed(folder: Path) -> None:
    """Mean time for a tensor. A write counts until it is in the index; each tensor is new."""
    header("tensor", "operation", "Encore", "diskcache", "ratio", "safetensors, unchecked")
    for size, count in ((1_000_000, 200), (50_000_000, 12)):
        _compare(folder / str(size), [torch.rand(size // 4) for _ in range(count)])


def _compare(folder: Path, tensors: list[torch.Tensor]) -> None:
    theirs = diskcache.Cache(folder / "diskcache", size_limit=10**11)
    with open_store(folder / "encore") as ours:

        def our_write(at: int) -> None:
            ours.put(subject(at), [tensors[at].numpy().view("u1")], {}, 1)
            if at == len(tensors) - 1:
                ours.flush()

        def our_read(at: int) -> None:
            torch.from_numpy(ours.fetch(subject(at), read_all).value[0].view("f4"))

        def plain_read(at: int) -> None:
            safetensors.torch.load_file(folder / f"{at}.st")["t"].clone()  # else only mapped

        ours.put(subject("first"), [value_of("first")], {}, 1).result()
        writes = (
            our_write,
            lambda at: theirs.set(at, tensors[at]),
            lambda at: safetensors.torch.save_file({"t": tensors[at]}, folder / f"{at}.st"),
        )
        for name, steps in (("write", writes), ("read", (our_read, theirs.get, plain_read))):
            us, them, limit = (_mean_time(step, len(tensors)) for step in steps)
            size = f"{tensors[0].nbytes // 10**6} MB"
            row(size, name, duration(us), duration(them), f"{them / us:.1f}x", duration(limit))


def _mean_time(step: Callable[[int], object], count: int) -> float:
    warm_memory()
    return sum(timed(lambda: step(at)) for at in range(count)) / count


def populate(folder: Path, entries: range) -> None:
    """Rows as the store writes them, all for one small blob, so that no million files are made."""
    data = value_of("shared")
    with open_store(folder, max_entries="unlimited") as store:
        store.put(subject(entries[0]), [data], {}, 1).result()
        with store.disk.changing() as (db, _):
            for name in entries:
                manifest = Manifest((Blob.of(data),), {}, name % 97)
                index.add(db, Save(subject(name), manifest=manifest), time.time())


def scale(folder: Path) -> None:
    header("entries", "open and first hit", "validated hit", "miss", "stats", "write that evicts")
    for start, count in itertools.pairwise((0, 100_000, 1_000_000)):
        populate(folder, range(start, count))
        _time_at(folder, count)


def _time_at(folder: Path, count: int) -> None:
    started, rng = time.perf_counter(), random.Random(0)
    with open_store(folder, max_entries=count) as store:
        assert store.fetch(subject(count - 1), read_all).value
        times = (
            time.perf_counter() - started,
            median_time(
                lambda: store.fetch(subject(rng.randrange(200, count)), read_all).value, 5000
            ),
            median_time(lambda: store.fetch(subject(rng.random()), read_all), 5000),
            median_time(lambda: reports.stats(store)),
            median_time(
                lambda: store.put(subject(r := rng.random()), [value_of(r)], {}, 1).result()
            ),
        )
    row(f"{count:,}", *map(duration, times))


def stalls(folder: Path) -> None:
    """One command on a photo whose result is stored, and one on a new photo."""
    store, photo, shades = folder / "store", folder / "photo.png", itertools.count()

    def command() -> None:
        arguments = ["upscale", photo, "-o", folder / "out.png", "--cache-dir", store]
        subprocess.run(
            [sys.executable, "-m", "encore_cache", *arguments], capture_output=True, check=True
        )

    def draw(shade: int) -> None:
        Image.new("L", (64, 64), shade).save(photo)

    def hung_blobs() -> contextlib.AbstractContextManager:
        for blob in blob_files(store):
            blob.unlink()
            os.mkfifo(blob)  # opening one blocks until it has a writer
        return contextlib.nullcontext()

    draw(255), command()
    header("store", "stored photo", "new photo")
    for name, fault in (
        ("healthy", contextlib.nullcontext),
        ("locked for writing", lambda: locked(store)),
        ("locked for reading too", lambda: locked(store, "EXCLUSIVE")),
        ("every stored blob hangs", hung_blobs),
    ):
        with fault():
            row(name, *(draw(shade) or duration(timed(command)) for shade in (255, next(shades))))


def stress_tests(folder: Path) -> None:
    started = time.perf_counter()
    stats = stress.hammer(folder / "hammer", processes=4, threads=4, operations=100_000)
    print(f"\n100,000 operations in {duration(time.perf_counter() - started)}: {stats}")
    print(f"200 kills: {stress.kill_writers(folder / 'kills', 200)}")


if __name__ == "__main__":
    parts = {"speed": speed, "scale": scale, "stalls": stalls, "stress": stress_tests}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
