"""The shared tier, against SeaweedFS on loopback: python benchmarks/remote.py"""

import itertools
import os
import statistics
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import MB, duration, header, median_time, row, timed
from encore_cache.cache_backend.entries import Blob
from encore_cache.cache_backend.remote import records
from encore_cache.cache_backend.remote.bucket import Bucket
from encore_cache.cache_backend.store import Store
from encore_cache.upscaler.model.loading import load_model
from encore_cache.upscaler.model.starter import STARTER_MODEL
from support import material, s3
from support.comfy import free_port
from support.farm import run_farm
from support.jobs import upscale
from support.stores import has, open_store, read_all, subject, value_of

URL = f"s3://{s3.BUCKET}/bench"
DELAY = 0.03


def main(folder: Path, server: s3.SeaweedFS) -> None:
    numbers = itertools.count()

    def worker(port: int) -> Store:
        os.environ.update(s3.environ(port))
        store = open_store(folder / str(next(numbers)), remote=URL)
        time.sleep(0.5)  # as on a running host, the client has been loaded
        return store

    header("what", "figure")
    tiles = [value_of(at, 6_300_000) for at in range(35)]
    with worker(server.port) as store:
        store.put(subject("large"), tiles, {}, 60)
    names, bucket = [records.name_of("blobs", Blob.of(tile).digest) for tile in tiles], Bucket(URL)
    ours, plain = [], []
    for _ in range(5):
        with worker(server.port) as store:
            ours.append(timed(lambda: store.fetch(subject("large"), read_all).value))
        time.sleep(0.5)
        with ThreadPoolExecutor(35) as pool:
            plain.append(timed(lambda: list(pool.map(lambda name: bucket.get(name, 10**7), names))))
    rates = [35 * 6.3e6 / MB / statistics.median(times) for times in (ours, plain)]
    row(
        "a hit of 220 MB, and the client's plain download",
        f"{rates[0]:.0f} and {rates[1]:.0f} MB/s: {rates[0] / rates[1]:.0%}",
    )

    model, frames = load_model(STARTER_MODEL), material.photo(448, 320)[None]
    with s3.Proxy(server.port) as proxy:

        def requests() -> str:
            seen, proxy.requests = (
                Counter(r.split()[0] for r in proxy.requests if "probe" not in r),
                [],
            )
            return ", ".join(f"{count} {method}" for method, count in seen.items())

        def hit() -> float:
            with worker(proxy.port) as store:
                _, outcome = upscale(model, frames, store, tile=64)
            assert outcome.miss is None
            return outcome.seconds

        with worker(proxy.port) as store:
            assert upscale(model, frames, store, tile=64)[1].tiles == 35
        row("requests for a miss of 35 tiles", requests())
        hit()
        row("requests for a hit of 35 tiles", requests())
        near = statistics.median(hit() for _ in range(5))
        proxy.delay = DELAY
        far = statistics.median(hit() for _ in range(5))
        row(
            "that hit with 30 ms added",
            f"{duration(far)}, from {duration(near)}: {(far - near) / DELAY:.1f} round trips",
        )

        proxy.hang = True
        for name, port in (("hangs", proxy.port), ("is gone", free_port())):
            with worker(port) as store:
                first, later = timed(lambda: has(store, "x")), median_time(lambda: has(store, "y"))
            row(
                f"the first lookup and later ones, if it {name}",
                f"{duration(first)}, {duration(later)}",
            )
    print(f"\nEight workers through a restart: {run_farm(server, folder, 40)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, s3.SeaweedFS(Path(scratch)) as running:
        main(Path(scratch), running)
