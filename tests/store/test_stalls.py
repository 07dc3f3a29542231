"""A store that is locked, slow or hung. The fault outlasts each test, so ending is the proof."""

import os
import subprocess
import sys
import threading
import time

import pytest
from encore_cache.cache_backend import patience, reports
from encore_cache.cache_backend.draft import Draft
from encore_cache.cache_backend.entries import Blob, Manifest, StalledError
from encore_cache.cache_backend.local import blobs
from encore_cache.cache_backend.machine import Machine
from encore_cache.cache_backend.store import Miss
from support.platforms import posix_only
from support.stores import blob_files, has, locked, put, read_all, subject, value_of

IMPATIENT = Machine(patience=0.4)
STALLED = "the disk is too slow, or is not responding"
LOCKED = "another program has locked the store"


@pytest.fixture
def folder(stores):
    """A closed store that holds the entry "a"."""
    with stores() as first:
        put(first, "a")
    return first.settings.cache_dir


@pytest.fixture
def hang(monkeypatch):
    """Makes every look at a path in the store block, as on a share whose server has gone."""
    answered, stat = threading.Event(), os.stat

    def hanging_stat(path, **options):
        if "encore." in str(path) or "encore-blobs" in str(path):
            answered.wait()
        return stat(path, **options)

    def start():
        monkeypatch.setattr(os, "stat", hanging_stat)
        return answered.set

    yield start
    answered.set()


def counted(store, *names):
    return [reports.stats(store)[name] for name in names]


def test_a_locked_store_gives_hits_and_its_dropped_writes_are_counted_later(stores, folder):
    with locked(folder), stores(machine=IMPATIENT) as store:
        assert [put(store, name).failure for name in "bcd"] == [LOCKED] * 3
        store.flush()
        store.disk.patience.renew(60)
        assert has(store, "a")
        store.disk.patience.renew(0.4)
        assert not store.tidy()
    assert counted(stores(), "write_failures", "validated_hits", "entries") == [3, 1, 1]
    assert not (folder / "encore.counts").exists()


def test_a_lock_that_shuts_out_readers_too_is_a_miss_and_ruins_nothing(stores, folder):
    with locked(folder, "EXCLUSIVE"), stores(machine=IMPATIENT) as store:
        assert not any(has(store, "a") for _ in range(1000))
    later = stores()
    assert has(later, "a") and counted(later, "corrupted") == [0]


def test_a_full_queue_behind_a_lock_drops_the_result_and_frees_its_memory(stores, folder):
    with locked(folder), stores(machine=IMPATIENT, memory_size="3KB") as store:
        draft, tiles = Draft(store, subject("big")), [value_of(n) for n in range(1000)]
        for data in tiles:
            draft.add(Blob.of(data), data)
        assert store.memory.pending_bytes <= 3000
        write = draft.commit(subject("big").key, Manifest(tuple(map(Blob.of, tiles)), {}, 1))
        assert write.result().failure == LOCKED
    assert counted(stores(), "write_failures", "entries") == [1, 1]


def test_a_hung_disk_holds_up_no_lookup_report_write_or_exit(stores, folder, hang):
    store = stores(machine=IMPATIENT)
    answer = hang()
    for prompt in range(50):
        store.enter_prompt(str(prompt))
        assert store.fetch(subject("a"), read_all) == Miss()
        assert store.notes.recall("note") is store.tile("tile") is None
    with pytest.raises(StalledError):
        store.ask(lambda: reports.stats(store))
    assert put(store, "b").failure == STALLED
    unasked = store.put(subject("c"), [value_of("c")], {}, 1)
    store.flush(), store.tidy(), store.close()
    assert unasked.done() and store.disk.tally.counts()["write_failures"] == 2
    assert store.disk.watchdog.hung_calls <= 8
    answer()


def test_the_next_job_uses_a_disk_that_has_come_back(stores, folder, hang):
    store = stores(machine=IMPATIENT)
    answer = hang()
    assert not has(store, "a")
    answer()
    while store.disk.watchdog.hung_calls:
        time.sleep(0.01)
    store.machine = Machine(patience=60)
    with store.request():
        assert has(store, "a") and put(store, "b").failure is None
    assert counted(store, "corrupted") == [0]


@posix_only
def test_a_blob_that_hangs_is_a_miss_and_not_damage(stores, folder):
    (blob,) = blob_files(folder)
    blob.unlink()
    os.mkfifo(blob)
    with stores(machine=IMPATIENT) as store:
        assert store.fetch(subject("a"), read_all) == Miss()
    assert counted(stores(), "corrupted", "entries") == [0, 1]
    os.close(os.open(blob, os.O_RDWR))


@pytest.mark.parametrize(("build_seconds", "is_read"), [(0.01, False), (6000, True)])
def test_a_slow_disk_is_read_only_where_that_beats_computing(
    stores, monkeypatch, build_seconds, is_read
):
    with stores() as first:
        first.put(subject("a"), [value_of("a", 10_000)], {}, build_seconds)
    read = blobs.BlobFolder.read

    def read_slowly(folder, blob, on_progress):
        return read(folder, blob, lambda count: (on_progress(count), time.sleep(0.01)))

    monkeypatch.setattr(blobs, "_STEP_BYTES", 70)
    monkeypatch.setattr(blobs.BlobFolder, "read", read_slowly)
    assert has(stores(machine=Machine(patience=1)), "a", 10_000) == is_read


def test_many_short_waits_share_one_budget(monkeypatch):
    now = [0.0]

    def pass_time(seconds):
        now[0] += seconds
        return seconds > 0.01  # each answer comes in the first step that is charged

    monkeypatch.setattr(patience, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    budget = patience.Patience(0.9)
    answers = [budget.wait(pass_time) for _ in range(10_000)]
    assert answers[0] and not answers[-1] and 0.9 < now[0] < 1.2
    now[0] += 61
    assert budget.share_left == 1


def test_a_process_that_never_closes_its_locked_store_still_exits(stores, folder):
    program = (
        "import pathlib, sys; from support.stores import *\n"
        "store = open_store(pathlib.Path(sys.argv[1]), machine=Machine())\n"
        "for name in range(200): store.put(subject(name), [value_of(name)], {}, 1)"
    )
    with locked(folder):
        tests = os.path.dirname(os.path.dirname(__file__))
        subprocess.run([sys.executable, "-c", program, folder], cwd=tests, check=True, timeout=100)
    assert counted(stores(), "write_failures", "entries") == [200, 1]
