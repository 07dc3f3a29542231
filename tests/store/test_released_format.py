"""format_1/ is Encore's folder as the first release left it. It must never be written again.

It saw four prompts on a real host, a pin, two runs of the command with the photo replaced in
between (upscaled.png is the second one's output), and eight `encore config` commands.
"""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from encore_cache.cache_backend import reports, settings
from encore_cache.cache_backend.entries import Subject
from encore_cache.cache_backend.keys import Key
from encore_cache.cache_backend.local import maintenance
from encore_cache.cache_backend.store import Store
from encore_cache.cli.main import main
from PIL import Image
from support.stores import has, put, read_all
from support.stress import check_consistent

LABELS = [
    "photo.png, encore-starter-x2.safetensors, 40x32",
    "ToyEncode, toy.safetensors",
    *["other.png, encore-starter-x2.safetensors, 24x20, png"] * 2,
]


@pytest.fixture
def home(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "home")


@pytest.fixture
def store(home):
    with Store(settings.load(home, {}, {})) as opened:
        yield opened


def oldest_first(store):
    return sorted(reports.entries(store), key=lambda entry: entry["created"])


def test_the_settings_mean_what_they_meant(home):
    loaded = settings.load(home, {}, {"ENCORE_TRUSTED_PACKS": "toys"})
    assert (loaded.max_size, loaded.ttl, loaded.max_entries) == (50 * 2**30, math.inf, 5000)
    assert (loaded.memory_size, loaded.min_free, loaded.audit) == (128 * 10**6, 0, 0)
    assert (loaded.persist, loaded.always_run, loaded.resume) == (True, (), "ask")


def test_every_entry_pin_stale_mark_and_counter_is_there(store):
    entries, stats = oldest_first(store), reports.stats(store)
    assert [entry["label"] for entry in entries] == LABELS
    assert [entry["pinned"] for entry in entries] == [True, False, False, False]
    assert [bool(entry["stale"]) for entry in entries] == [False, False, True, False]
    counted = ("lookups", "validated_hits", "writes", "stale_rebuilds", "index_rebuilds", "bytes")
    assert [stats[name] for name in counted] == [5, 1, 4, 1, 0, 15466]
    assert maintenance.verify(store.disk) == maintenance.Verdict(entries=4, blobs=10)
    assert put(store, "new").failure is None and has(store, "new")
    check_consistent(store)


def test_every_entry_hits_under_its_key_with_its_content(store, home):
    keys = [Key(entry["kind"], entry["parts"]) for entry in oldest_first(store)]
    hits = [store.fetch(Subject(key), read_all) for key in keys]
    assert [len(hit.value) for hit in hits] == [2, 3, 3, 3]
    tile = hits[3].value[-1].view("<u2").reshape(20, 24, 3)
    assert np.abs(tile / 257 - np.asarray(Image.open(home / "upscaled.png"))).max() <= 0.51


def test_the_command_reads_it(home, capsys):
    for command in ("stats", "list", "explain", "config"):
        assert main([command]) == 0
    assert "ToyEncode" in capsys.readouterr().out
    assert main(["verify", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["entries"] == 4
