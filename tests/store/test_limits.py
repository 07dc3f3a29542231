import pytest
from encore_cache.cache_backend import reports
from encore_cache.cache_backend.draft import Draft
from encore_cache.cache_backend.entries import Blob, Source
from encore_cache.cache_backend.local import maintenance
from encore_cache.cache_backend.machine import Machine
from support.stores import World, blob_files, has, put, subject, value_of
from support.stress import check_consistent

DAY = 86400
MB = 1_000_000


@pytest.fixture
def world():
    return World()


def labels(store):
    store.flush()
    return sorted(entry["label"] for entry in reports.entries(store, limit=1000))


def test_the_order_is_expired_stale_large_and_never_hit_then_least_recent(stores, world):
    store = stores(machine=world.machine, max_entries=6)
    put(store, "expired")
    world.now += 8 * DAY
    put(store, "small, old")
    put(store, "large, hit", MB)
    assert has(store, "large, hit", MB)
    put(store, "large, never hit", MB)
    put(store, "stale", sources=[Source("image", "p.png", "1")])
    put(store, "small, new", sources=[Source("image", "p.png", "2")])
    gone = []
    for number in range(6):
        before = labels(store)
        put(store, number)
        gone += set(before) - set(labels(store))
    assert gone == [
        "expired",
        "stale",
        "large, never hit",
        "small, old",
        "large, hit",
        "small, new",
    ]
    assert reports.stats(store)["evicted"] == 6
    check_consistent(store)


def test_max_size_holds_after_every_write_and_a_hit_keeps_an_entry(stores, world):
    store = stores(machine=world.machine, max_size="5KB")
    for number in range(20):
        put(store, number)
        assert has(store, 0)
        assert sum(file.stat().st_size for file in blob_files(store.settings.cache_dir)) <= 5000
    assert labels(store) == ["0", "16", "17", "18", "19"]


def test_one_huge_job_flushes_nothing(stores):
    store = stores(max_size="10KB")
    put(store, "small")
    assert "half of max_size" in put(store, "huge", 6000).declined
    draft = Draft(store, subject("growing"))
    for number in range(30):
        draft.add(Blob.of(value_of(number)), value_of(number))
    assert labels(store) == ["small"] and reports.stats(store)["bytes"] == 1000


def test_ttl_counts_from_the_last_use(stores, world):
    store = stores(machine=world.machine)
    put(store, "used"), put(store, "unused")
    world.now += 6 * DAY
    assert has(store, "used")
    world.now += 2 * DAY
    store.tidy()
    assert labels(store) == ["used"]


def test_clean_up_goes_in_small_steps(stores, world):
    store = stores(machine=world.machine)
    for number in range(150):
        put(store, number, 10)
    world.now += 8 * DAY
    assert store.tidy(0)
    assert 50 < reports.stats(store)["entries"] < 150
    assert not store.tidy()
    assert labels(store) == []


def test_min_free_is_won_back_from_the_store_where_that_can_succeed(stores, world):
    def space(folder):
        return world.space - sum(file.stat().st_size for file in blob_files(folder))

    store = stores(machine=Machine(world.clock, space), min_free="10KB")
    world.space = 13_500
    for number in range(5):
        assert put(store, number).failure is None
    assert labels(store) == ["2", "3", "4"]
    world.space = 12_000  # another program took some
    store.tidy()
    assert labels(store) == ["3", "4"]
    world.space = 5000
    assert "min_free" in put(store, 5).failure
    assert labels(store) == ["3", "4"] and reports.stats(store)["write_failures"] == 1


def test_a_dry_run_says_what_prune_then_does(stores, world):
    store = stores(machine=world.machine)
    for number in range(100):
        put(store, number, 10)
    world.now += 8 * DAY
    put(store, "stale", sources=[Source("model", "m", "1")])
    put(store, "fresh", sources=[Source("model", "m", "2")])
    planned = maintenance.prune(store.disk, dry_run=True)
    assert (planned.reasons, planned.bytes) == ({"expired": 100, "stale": 1}, 2000)
    assert len(labels(store)) == 102 and reports.stats(store)["evicted"] == 0
    assert maintenance.prune(store.disk) == planned
    assert labels(store) == ["fresh"]
    check_consistent(store)


def test_clear_and_clean_up_delete_only_what_encore_wrote(store):
    folder = store.settings.cache_dir
    theirs = [
        "holiday.jpg",
        "index.sqlite",
        "ab/" + "ab" * 16,
        "tmp/1-" + "0" * 32 + ".part",
        "encore-blobs/ab/notes.txt",
        "encore-blobs/staging/mine.part",
    ]
    for name in theirs:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    put(store, "a secret name")
    store.tidy(), maintenance.verify(store.disk), maintenance.prune(store.disk)
    assert maintenance.clear(store.disk).entries == 1
    assert all((folder / name).read_text() == name for name in theirs)
    assert len(blob_files(folder)) == 2
    assert not any(b"a secret name" in file.read_bytes() for file in folder.glob("encore.sqlite*"))
