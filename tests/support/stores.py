"""Stores with known content: a value follows from its name, so every read can be checked."""

import contextlib
import sqlite3
import zlib

import numpy as np
from encore_cache.cache_backend import settings
from encore_cache.cache_backend.entries import Subject
from encore_cache.cache_backend.keys import Key
from encore_cache.cache_backend.machine import Machine
from encore_cache.cache_backend.store import Hit, Store


class World:
    """A machine whose clock, disk and memory a test sets."""

    def __init__(self):
        self.now = 1e9
        self.space = 1e12
        self.memory = 1e12

    def clock(self):
        self.now += 0.001
        return self.now

    @property
    def machine(self):
        return Machine(self.clock, lambda folder: self.space, lambda: self.memory)


def open_store(folder, policy=None, machine=None, **flags):
    flags = {"min_free": 0, **flags}
    texts = {name: str(value) for name, value in flags.items()}
    return Store(settings.load(folder, texts, {}), policy, machine or Machine(patience=60))


def subject(name, *sources):
    return Subject(Key("test", {"name": str(name)}), str(name), sources)


def value_of(name, size=1000):
    return np.frombuffer(np.random.default_rng(zlib.crc32(str(name).encode())).bytes(size), "u1")


def put(store, name, size=1000, sources=()):
    return store.put(subject(name, *sources), [value_of(name, size)], {}, 1.0).result()


def read_all(manifest, read):
    return [read(blob) for blob in manifest.blobs]


def has(store, name, size=1000, sources=()):
    """Whether it hits. A hit with the wrong bytes fails the test."""
    found = store.fetch(subject(name, *sources), read_all)
    if isinstance(found, Hit):
        assert np.array_equal(found.value[0], value_of(name, size)), f"wrong value for {name}"
    return isinstance(found, Hit)


def blob_files(folder):
    return sorted(path for path in (folder / "encore-blobs").rglob("*") if path.is_file())


@contextlib.contextmanager
def locked(folder, mode="NORMAL"):
    with contextlib.closing(sqlite3.connect(folder / "encore.sqlite", isolation_level=None)) as db:
        db.execute(f"PRAGMA locking_mode = {mode}")
        db.execute("BEGIN EXCLUSIVE")
        yield


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
