"""Workers on overlapping jobs while the S3 server is killed and restarted. Also their program."""

import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from encore_cache.cache_backend import reports

from .stores import has, open_store, put


def run_farm(server, folder, results):
    """Eight workers publish this many results on each side of a kill. Returns their counters."""
    from . import s3
    from .comfy import wait_for

    def published():
        time.sleep(0.2)
        return len(server.names("farm/encore-1/entries/"))

    def let_them_publish():
        goal = published() + results
        wait_for(lambda: published() >= goal, 120)

    command, environ = (
        [sys.executable, "-m", "support.farm"],
        {**os.environ, **s3.environ(server.port)},
    )
    options = {"cwd": Path(__file__).parents[1], "env": environ, "stdout": subprocess.PIPE}
    workers = [
        subprocess.Popen([*command, folder / str(n), folder / "stop"], **options) for n in range(8)
    ]
    try:
        let_them_publish()
        server.__exit__()
        time.sleep(1)
        server.__enter__()
        before = len(server.names("farm/"))
        let_them_publish()
    finally:
        (folder / "stop").touch()
    counters = [json.loads(worker.communicate()[0]) for worker in workers]
    assert [worker.returncode for worker in workers] == [0] * 8
    names = (
        "lookups",
        "remote_hits",
        "remote_writes",
        "remote_failures",
        "write_failures",
        "corrupted",
    )
    totals = {name: sum(result[name] for result in counters) for name in names}
    return {**totals, "objects after the restart": len(server.names("farm/")) - before}


def _work(folder, stop):
    rng, deadline = random.Random(folder.name), time.monotonic() + 600
    with open_store(folder, remote="s3://farm/farm", max_entries=20) as store:
        while not stop.exists() and time.monotonic() < deadline:
            name = int(time.time() * 2) - rng.randrange(10)  # a moving window that all share
            if not has(store, name, 200_000):
                assert put(store, name, 200_000).failure is None
            time.sleep(0.1)
        store.flush()
        print(json.dumps(reports.stats(store)))


if __name__ == "__main__":
    _work(*map(Path, sys.argv[1:]))
