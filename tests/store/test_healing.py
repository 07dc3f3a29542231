import contextlib
import os
import shutil
import sqlite3
import subprocess

import pytest
from encore_cache.cache_backend import reports
from encore_cache.cache_backend.entries import DamagedError, StoreError
from encore_cache.cache_backend.local import database, maintenance, schema
from support.platforms import posix_only
from support.stores import World, blob_files, flip_a_bit, has, open_store, put, subject
from support.stress import check_consistent


def counters(store, *names):
    store.flush()
    return [reports.stats(store)[name] for name in names]


def edit_index(store, statement):
    with contextlib.closing(sqlite3.connect(store.disk.database.path)) as db, db:
        db.execute(statement)


@pytest.mark.parametrize(
    ("harm", "file_hits"),
    [(os.unlink, 0), (lambda path: os.truncate(path, 10), 0), (flip_a_bit, 1)],
    ids=["missing", "truncated", "flipped"],
)
def test_a_damaged_blob_is_a_counted_miss_and_is_rebuilt(store, harm, file_hits):
    put(store, "a")
    harm(blob_files(store.settings.cache_dir)[0])
    assert not has(store, "a")
    names = ("index_hits", "file_hits", "validated_hits", "misses", "corrupted", "entries")
    assert counters(store, *names) == [1, file_hits, 0, 1, 1, 0]
    put(store, "a")
    assert has(store, "a")
    check_consistent(store)


def test_a_wrong_shape_drops_the_entry(store):
    def decode(manifest, read):
        raise DamagedError

    put(store, "a")
    assert store.fetch(subject("a"), decode).damaged
    assert counters(store, "corrupted", "entries") == [1, 0]


def test_a_row_that_points_at_another_value_is_not_believed(store):
    put(store, "a"), put(store, "b")
    edit_index(
        store,
        "UPDATE entries SET (manifest, seal) ="
        " (SELECT manifest, seal FROM entries WHERE label = 'b')",
    )
    assert not has(store, "a") and has(store, "b")
    assert counters(store, "corrupted") == [1]


@pytest.mark.parametrize(
    "harm",
    [
        lambda path: path.write_bytes(os.urandom(50_000)),
        lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"\xff")),
        lambda path: os.truncate(path, 6000),
        lambda path: os.truncate(path, 0),
        os.unlink,
    ],
    ids=["noise", "pages", "truncated", "emptied", "deleted"],
)
def test_a_ruined_index_is_replaced_and_its_blobs_collected(stores, harm):
    with stores() as first:
        put(first, "a")
    harm(first.disk.database.path)
    store = stores()
    assert not has(store, "a")
    assert put(store, "b").failure is None and has(store, "b")
    assert counters(store, "index_rebuilds", "corrupted", "entries") == [1, 1, 1]
    store.tidy()
    check_consistent(store)


def test_a_first_index_is_no_rebuild_however_soon_others_write_to_it(stores, monkeypatch):
    maker, other, upgrade = stores(), stores(), database._upgrade

    def upgrade_and_be_overtaken(db):
        found = upgrade(db)
        assert put(other, "b").failure is None
        return found

    monkeypatch.setattr(database, "_upgrade", upgrade_and_be_overtaken)
    put(maker, "a")
    assert counters(maker, "index_rebuilds", "corrupted", "entries") == [0, 0, 2]


@posix_only
@pytest.mark.parametrize("victim", [".", "encore.sqlite", "encore-blobs"])
def test_deletion_while_two_processes_run(stores, victim):
    one, other = stores(), stores()
    put(one, "a")
    assert has(other, "a")
    other.flush()
    path = one.settings.cache_dir / victim
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert not has(one, "a")
    assert put(one, "b").failure is None and has(other, "b")
    assert put(other, "a").failure is None and has(one, "a")
    assert counters(one, "corrupted") == [1]


def test_verify_finds_damage_orphans_and_dead_writers_files(store):
    put(store, "a"), put(store, "b")
    blobs = store.settings.cache_dir / "encore-blobs"
    flip_a_bit(blob_files(blobs.parent)[0])
    (blobs / "00").mkdir(exist_ok=True)
    (blobs / "00" / ("0" * 32)).touch()
    (blobs / "staging" / f"{2**22 + 5}-{'0' * 32}.part").touch()
    live = blobs / "staging" / f"{os.getpid()}-{'0' * 32}.part"
    live.touch()
    verdict = maintenance.verify(store.disk)
    assert (verdict.entries, verdict.damaged, verdict.orphans) == (1, 1, 2)
    live.unlink()
    check_consistent(store)


def test_a_newer_format_is_left_untouched(stores):
    with stores() as first:
        put(first, "a")
    edit_index(first, "PRAGMA user_version = 999")
    folder = first.settings.cache_dir
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with stores() as store:
        assert not has(store, "a")
        assert "newer Encore" in put(store, "b").failure
        store.tidy()
        for job in (maintenance.clear, maintenance.verify, maintenance.prune):
            with pytest.raises(StoreError, match="newer Encore"):
                job(store.disk)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_an_older_format_migrates_whole_or_not_at_all(stores, monkeypatch):
    with stores() as first:
        put(first, "a")
    today, step = schema.STEPS, "ALTER TABLE entries ADD COLUMN extra"
    monkeypatch.setattr(schema, "STEPS", (*today, (step, "NOT SQL")))
    with stores() as failing:
        assert not has(failing, "a")
    monkeypatch.setattr(schema, "STEPS", (*today, (step,)))
    store = stores()
    assert has(store, "a")
    with store.disk.database.reading() as db:
        assert schema.version_of(db) == len(today) + 1


def test_a_folder_that_cannot_exist_fails_only_the_write(tmp_path):
    (tmp_path / "file").touch()
    with open_store(tmp_path / "file" / "store") as store:
        assert not has(store, "a")
        assert put(store, "a").failure
        assert counters(store, "write_failures") == [1]


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 2 MB."""
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("MOUNTING A TMPFS NEEDS ROOT: full and read-only disks were not tested")
    yield disk
    subprocess.run(["umount", "--lazy", disk], capture_output=True)


def test_a_really_full_disk(small_disk):
    with open_store(small_disk / "store") as store:
        put(store, "a", 100_000)
        with contextlib.suppress(OSError), open(small_disk / "filler", "wb", 0) as file:
            while True:
                file.write(bytes(4096))
        assert put(store, "b", 500_000).failure
        assert has(store, "a", 100_000)
        (small_disk / "filler").unlink()
        assert put(store, "b", 500_000).failure is None
        assert counters(store, "write_failures") == [1]
        check_consistent(store)


def test_a_disk_that_fills_after_the_check_for_room(small_disk):
    with open_store(small_disk / "store", machine=World().machine) as store:
        assert "No space left" in put(store, "a", 3_000_000).failure
        assert put(store, "a", 3_000_000).reason.code == "store.disk_full"
        assert blob_files(store.settings.cache_dir) == []


def test_a_really_read_only_disk(small_disk):
    with open_store(small_disk / "store") as store:
        put(store, "a")
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    with open_store(small_disk / "store") as store:
        assert has(store, "a")
        assert "Read-only" in put(store, "b").failure


def test_a_disk_that_vanishes(small_disk):
    with open_store(small_disk / "store") as store:
        put(store, "a")
        subprocess.run(["umount", "--lazy", small_disk], check=True)
        small_disk.rmdir()
        small_disk.symlink_to(small_disk.with_name("unplugged"))
        assert not has(store, "a")
        assert put(store, "b").failure


def test_files_that_cannot_be_replaced_or_deleted_as_on_windows(store, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "The file is being used by another process")

    put(store, "a")
    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", refuse)
        patch.setattr(os, "replace", refuse)
        assert store.disk.remove(subject("a").key.digest) and not has(store, "a")
        assert put(store, "a").failure is None and has(store, "a")
        assert store.disk.remove(subject("a").key.digest)
    assert maintenance.verify(store.disk).orphans == 1
    check_consistent(store)
