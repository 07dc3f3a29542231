import contextlib
import os
import stat
import threading

import numpy as np
import pytest
from encore_cache.cache_backend import reports
from encore_cache.cache_backend.draft import Draft
from encore_cache.cache_backend.entries import Blob, Manifest, Source, Tile
from encore_cache.cache_backend.keys import Key, digest_pixels
from support.stores import blob_files, has, put, read_all, subject, value_of


def test_a_value_outlives_the_process_with_its_counters(stores):
    with stores() as first:
        assert not has(first, "a")
        first.put(subject("a"), [value_of("a")], {}, 500.0)  # closing flushes it
    with stores() as second:
        assert has(second, "a")
    stats = reports.stats(stores())
    funnel = [stats[name] for name in ("lookups", "index_hits", "file_hits", "validated_hits")]
    assert funnel == [2, 1, 1, 1]
    assert (stats["entries"], stats["bytes"], stats["misses"], stats["writes"]) == (1, 1000, 1, 1)
    assert 400 < stats["saved_seconds"] < 500


def test_a_count_is_reported_once_before_during_and_after_a_write(store):
    def lookups():
        return reports.stats(store)["lookups"]

    store.disk.tally.count(lookups=1)
    with contextlib.suppress(OSError), store.disk.changing():
        assert lookups() == 1
        raise OSError
    assert lookups() == 1
    store.flush()
    assert lookups() == 1 and not store.disk.tally


def test_time_saved_never_falls_and_no_loss_is_forgotten(store):
    def saved():
        return reports.stats(store)["saved_seconds"]

    with store.request():
        store.count(saved_seconds=10)
        assert saved() == 0
        store.count(saved_seconds=-4)
    assert saved() == 6
    store.count(saved_seconds=-3)
    assert saved() == 6
    store.count(saved_seconds=5)
    assert saved() == sum(reports.stats(store)["saved_by_day"].values()) == 8


def test_a_report_creates_nothing(store):
    assert reports.stats(store)["entries"] == 0
    store.close()
    assert not store.settings.cache_dir.exists()


def test_equal_content_is_stored_once_and_goes_with_its_last_entry(store):
    for name in "ab":
        store.put(subject(name), [value_of("same")], {}, 1).result()
    folder = store.settings.cache_dir
    assert len(blob_files(folder)) == 1
    store.disk.remove(subject("a").key.digest)
    assert len(blob_files(folder)) == 1
    store.disk.remove(subject("b").key.digest)
    assert blob_files(folder) == []


def test_replacing_an_entry_frees_its_old_blobs(store):
    put(store, "a", 1000)
    put(store, "a", 2000)
    assert has(store, "a", 2000)
    assert reports.stats(store)["bytes"] == 2000


def test_a_pending_write_is_readable_and_holds_nobody_up(stores):
    store = stores()
    put(store, "first")
    with stores().disk.database.writing():  # another process has the write lock
        write = store.put(subject("a"), [value_of("a")], {}, 1)
        assert has(store, "a") and has(store, "first")
        assert not write.done()
    assert write.result().failure is None


def test_a_full_queue_makes_the_next_write_wait(stores):
    store = stores(memory_size="1500 bytes")
    second = threading.Thread(target=put, args=(store, "b"))
    with stores().disk.database.writing():
        store.put(subject("a"), [value_of("a")], {}, 1)
        second.start()
        second.join(0.2)
        assert store.memory.pending_bytes == 1000
    second.join()
    assert has(store, "a") and has(store, "b")


def test_a_buffer_changed_after_it_was_handed_over_is_never_returned(stores):
    store, data = stores(), value_of("a").copy()
    with stores().disk.database.writing():
        store.put(subject("a"), [data], {}, 1)
        data[0] ^= 1
        assert not has(store, "a")


def test_an_unfinished_result_misses_but_lends_its_tiles(store):
    data = value_of("a")
    draft, blob = Draft(store, subject("a")), Blob.of(data)
    draft.add(blob, data, Tile("tile", blob, 2.0))
    store.flush()
    assert not has(store, "a") and reports.stats(store)["entries"] == 0
    assert np.array_equal(store.tile("tile")[1], data)
    assert draft.commit(subject("a").key, Manifest((blob,), {}, 2.0)).result().failure is None
    assert has(store, "a")


def test_a_result_whose_tiles_were_removed_midway_is_not_committed(store):
    data = value_of("a")
    draft, blob = Draft(store, subject("a")), Blob.of(data)
    draft.add(blob, data)
    store.forget(subject("a").key.digest)
    assert "removed" in draft.commit(subject("a").key, Manifest((blob,), {}, 1)).result().failure
    assert not has(store, "a")


def test_a_changed_source_marks_its_entry_until_the_old_content_returns(store):
    old, new = Source("image", "p.png", "1" * 32), Source("image", "p.png", "2" * 32)
    put(store, "old", sources=[old])
    (change,) = store.fetch(subject("new", new), read_all).changes
    assert str(change) == "p.png changed, 11111111 → 22222222"
    put(store, "new", sources=[new])

    def stale():
        store.flush()
        return [entry["label"] for entry in reports.entries(store) if entry["stale"]]

    assert stale() == ["old"]
    assert has(store, "old", sources=[old])
    assert stale() == ["new"]
    assert reports.stats(store)["stale_rebuilds"] == 1


def test_read_only_reads_and_changes_nothing(stores):
    with stores() as writer:
        put(writer, "a")
    index = writer.disk.database.path
    before = index.read_bytes()
    with stores(read_only="on") as reader:
        assert has(reader, "a")
        assert put(reader, "b").declined == "read_only is set"
        assert put(reader, "b").reason.code == "store.read_only"
        reader.tidy()
    assert index.read_bytes() == before and len(blob_files(index.parent)) == 1


@pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
def test_the_store_is_private_even_in_a_public_folder(store):
    folder = store.settings.cache_dir
    folder.mkdir(0o755)
    put(store, "a")
    for path in (*folder.glob("encore.sqlite*"), folder / "encore-blobs"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def test_keys_ignore_order_and_tell_parts_apart():
    assert Key("k", {"a": "1", "b": "2"}).digest == Key("k", {"b": "2", "a": "1"}).digest
    others = [{"a": "1", "b": "2"}, {"a": "12", "b": ""}, {"a": "2", "b": "1"}, {"ab": "12"}]
    assert len({Key(kind, parts).digest for parts in others for kind in "kl"}) == 8


def test_a_pixel_digest_sees_every_value_and_no_layout():
    rng = np.random.default_rng(0)
    frames = rng.random((2, 150, 7, 3), np.float32)
    seen = {digest_pixels(frames), digest_pixels(frames.reshape(2, 7, 150, 3))}
    assert digest_pixels(np.asfortranarray(frames)) == digest_pixels(frames)
    for position in rng.choice(frames.size, 50, replace=False):
        changed = frames.copy()
        changed.flat[position] = np.nextafter(changed.flat[position], np.float32(2))
        seen.add(digest_pixels(changed))
    assert len(seen) == 52
