"""Hammering one store from several processes, and killing writers. Also the children's program."""

import itertools
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from encore_cache.cache_backend import reports
from encore_cache.cache_backend.draft import Draft
from encore_cache.cache_backend.entries import Blob, Manifest, Tile
from encore_cache.cache_backend.local import index, maintenance

from .stores import blob_files, has, open_store, put, subject, value_of

BUDGET = 1_000_000
NAMES = 200


def size_of(name):
    return 2000 + name * 997 % 30_000


def _child(task, *arguments):
    command = [sys.executable, "-m", "support.stress", task, *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE)


def _operate(store, rng):
    name, kind = rng.randrange(NAMES), rng.random()
    if kind < 0.6:
        has(store, name, size_of(name))
    elif kind < 0.9:
        write = put(store, name, size_of(name))
        assert write.failure is None, write
    elif kind < 0.95:
        store.forget(subject(name).key.digest)
    elif kind < 0.9995:
        assert reports.stats(store)["bytes"] <= BUDGET
    else:
        maintenance.prune(store.disk)


def _hammer(folder, seed, threads, operations):
    def work(thread):
        rng = random.Random(f"{seed} {thread}")
        for _ in range(int(operations)):
            _operate(store, rng)

    with (
        open_store(Path(folder), max_size=BUDGET) as store,
        ThreadPoolExecutor(int(threads)) as pool,
    ):
        list(pool.map(work, range(int(threads))))


def _write_forever(folder, seed):
    rng = random.Random(seed)
    store = open_store(Path(folder), max_size=BUDGET)
    for step in itertools.count():
        name = rng.randrange(NAMES)
        if step % 2:
            put(store, name, size_of(name))
        else:
            data = value_of(name, size_of(name))
            draft, blob = Draft(store, subject(name)), Blob.of(data)
            draft.add(blob, data, Tile(f"tile {name}", blob, 1))
            draft.commit(subject(name).key, Manifest((blob,), {}, 1))
        if step == 1:
            print(flush=True)


def check_consistent(store):
    """The files, the rows and the running totals all agree."""
    with store.disk.database.reading() as db:
        rows = dict(db.execute("SELECT digest, size FROM blobs"))
        whole = db.execute("SELECT count(seal) FROM entries").fetchone()[0]
        assert index.totals(db) == (whole, sum(rows.values()))
        assert set(rows) == {name for (name,) in db.execute("SELECT blob FROM holds")}
    assert {f.name: f.stat().st_size for f in blob_files(store.settings.cache_dir)} == rows


def hammer(folder, processes, threads, operations):
    each = operations // (processes * threads)
    children = [_child("hammer", folder, seed, threads, each) for seed in range(processes)]
    assert [child.communicate() and child.returncode for child in children] == [0] * processes
    with open_store(folder, max_size=BUDGET) as store:
        check_consistent(store)
        stats = reports.stats(store)
    assert stats["bytes"] <= BUDGET
    assert stats["corrupted"] == stats["write_failures"] == 0, stats
    assert stats["validated_hits"] and stats["evicted"]
    return stats


def kill_writers(folder, kills):
    rng, found = random.Random(0), {"hits": 0, "damaged": 0, "orphans": 0}
    for seed in range(kills):
        with _child("write", folder, seed) as child:
            child.stdout.readline()
            time.sleep(rng.random() * 0.05)
            child.kill()
        with open_store(folder, max_size=BUDGET) as store:
            found["hits"] += sum(has(store, name, size_of(name)) for name in range(NAMES))
            store.flush()
            verdict = maintenance.verify(store.disk)
            assert not verdict.index_rebuilt
            check_consistent(store)
            found["orphans"] += verdict.orphans
            found["damaged"] = reports.stats(store)["corrupted"]
    assert found["hits"]
    return found


if __name__ == "__main__":
    {"hammer": _hammer, "write": _write_forever}[sys.argv[1]](*sys.argv[2:])
