"""Workers on overlapping jobs while the S3 server is killed and restarted. Also their program."""

import contextlib
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from encore_cache.cache_backend import reports

from .stores import has, open_store, put

WORKERS = 8
NAMES = ("lookups", "remote_hits", "remote_writes", "write_failures", "corrupted")


def run_farm(server, folder, hits):
    """Each worker gets this many remote hits, sees the server die, and gets as many again."""
    from . import s3
    from .comfy import wait_for

    def counts(name):
        return [reports.stats(store)[name] for store in stores]

    def let_each_count(name, more, before):
        def have_all():
            time.sleep(0.2)
            assert [worker.poll() for worker in workers] == [None] * WORKERS
            return all(now >= then + more for now, then in zip(counts(name), before, strict=True))

        wait_for(have_all, 180)

    folders, stop = [folder / str(n) for n in range(WORKERS)], folder / "stop"
    options = {"cwd": Path(__file__).parents[1], "env": {**os.environ, **s3.environ(server.port)}}
    with contextlib.ExitStack() as stack:
        stores = [stack.enter_context(open_store(path)) for path in folders]
        workers = [
            subprocess.Popen([sys.executable, "-m", "support.farm", path, stop], **options)
            for path in folders
        ]
        try:
            let_each_count("remote_hits", hits, [0] * WORKERS)
            lookups = counts("lookups")
            server.__exit__()
            let_each_count("lookups", 10, lookups)
            let_each_count("remote_failures", 1, [0] * WORKERS)
            hits_before = counts("remote_hits")
            server.__enter__()
            let_each_count("remote_hits", hits, hits_before)
        finally:
            stop.touch()
            codes = [worker.wait() for worker in workers]
        assert codes == [0] * WORKERS
        return {name: sum(counts(name)) for name in NAMES}


def _work(folder, stop):
    rng, deadline = random.Random(folder.name), time.monotonic() + 900
    with open_store(folder, remote="s3://farm/farm", max_entries=20) as store:
        while not stop.exists() and time.monotonic() < deadline:
            name = int(time.time() * 2) - rng.randrange(60)  # a moving window that all share
            if not has(store, name, 200_000):
                assert put(store, name, 200_000).failure is None
            time.sleep(0.1)


if __name__ == "__main__":
    _work(*map(Path, sys.argv[1:]))
