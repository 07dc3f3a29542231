import sqlite3

from encore_cache.cache_backend import captions, gallery, reports
from encore_cache.cache_backend.captions import Caption
from encore_cache.cache_backend.draft import Draft
from encore_cache.cache_backend.entries import Blob
from encore_cache.cache_backend.local import maintenance
from support.stores import put, subject, value_of


def page(store, search="", **options):
    usual = {"order": "new", "only_pinned": False, "limit": 10, "offset": 0}
    return gallery.page(store, search=search, **usual | options)


def labels(found):
    return [[entry["label"] for entry in run["entries"]] for run in found["runs"]]


def caption(store, run, names, *words):
    keys = (subject(name).key.digest for name in names)
    captions.add(store, [Caption(key, run, words, {"workflow": words[0]}) for key in keys])


def test_results_are_gathered_by_run_and_paged_by_run(store):
    for name in ("a1", "b1", "a2", "alone", "b2"):
        put(store, name)
    assert len(page(store)["runs"]) == 5  # as in a store that has never had a caption
    caption(store, "a", ["a1", "a2"], "Harbour"), caption(store, "b", ["b1", "b2", "a1"], "Forest")
    assert labels(page(store)) == [["b2", "b1"], ["alone"], ["a2", "a1"]]
    assert labels(found := page(store, limit=1, offset=1)) == [["alone"]] and found["more"]
    assert not page(store, limit=1, offset=2)["more"]


def test_a_search_needs_every_word_in_any_order_and_case(store):
    put(store, "photo.png"), put(store, "100%.png")
    caption(store, "a", ["photo.png"], "Über den Hafen", "KSampler")
    for words, total in (("hafen ÜBER photo", 1), ("hafen forest", 0), ("%", 1), (".PNG", 2)):
        assert page(store, words)["total"] == len(page(store, words)["runs"]) == total
    assert len(reports.entries(store, search="png PHOTO")) == 1


def test_sizes_add_up_to_the_disk_use_where_results_share_data(store):
    for name in ("one", "two"):
        store.put(subject(name), [value_of("both", 9000), value_of(name)], {}, 1.0).result()
    Draft(store, subject("cancelled")).add(Blob.of(value_of("tile")), value_of("tile"))
    store.flush()
    found = page(store)
    assert found["unfinished_bytes"] == 1000
    assert [run["disk_size"] for run in found["runs"]] == [5500, 5500] and found["bytes"] == 11000


def test_pinning_moves_nothing_and_a_caption_goes_with_its_entry(store):
    put(store, "old"), put(store, "new")
    caption(store, "a", ["old"], "Private name")
    maintenance.pin(store.disk, subject("old").key.digest, True)
    assert labels(page(store)) == [["new"], ["old"]]
    assert labels(page(store, only_pinned=True)) == [["old"]]
    store.disk.remove(subject("old").key.digest)
    db = sqlite3.connect(store.settings.cache_dir / "encore.sqlite")
    assert db.execute("SELECT * FROM captions").fetchall() == []
    db.close()
