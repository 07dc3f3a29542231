import shutil
import tempfile
from pathlib import Path

from encore_cache.cache_backend import reports
from encore_cache.cache_backend.entries import Blob
from encore_cache.cache_backend.local import maintenance
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support import stress
from support.stores import World, flip_a_bit, has, open_store, put, subject, value_of

NAMES = st.integers(0, 7)
ROOM = 4
TTL = 100


def test_processes_and_threads_under_a_tight_budget(tmp_path):
    stress.hammer(tmp_path, processes=4, threads=4, operations=4000)


def test_writers_killed_at_random(tmp_path):
    stress.kill_writers(tmp_path, kills=12)


class StoreAgainstModel(RuleBasedStateMachine):
    """The model is a dictionary from name to last use, in order of use."""

    def __init__(self):
        super().__init__()
        self.folder, self.world, self.model = Path(tempfile.mkdtemp()), World(), {}
        self.store = self.open()

    def open(self):
        limits = {"max_size": f"{ROOM}KB", "ttl": f"{TTL}s"}
        return open_store(self.folder, machine=self.world.machine, **limits)

    def use(self, name):
        self.model.pop(name, None)
        self.model[name] = self.world.now

    @rule(name=NAMES)
    def write(self, name):
        assert put(self.store, name).failure is None
        self.use(name)
        self.model = dict(list(self.model.items())[-ROOM:])

    @rule(name=NAMES)
    def read(self, name):
        assert has(self.store, name) == (name in self.model)
        if name in self.model:
            self.use(name)

    @rule(name=NAMES)
    def delete(self, name):
        assert self.store.disk.remove(subject(name).key.digest) == (name in self.model)
        self.model.pop(name, None)

    @rule(name=NAMES)
    def damage_and_read(self, name):
        if self.model.pop(name, None):
            flip_a_bit(Path(self.store.disk.blobs.path(Blob.of(value_of(name)).digest)))
        assert not has(self.store, name)

    @rule()
    def wait_and_prune(self):
        self.world.now += TTL * 0.6
        maintenance.prune(self.store.disk)
        self.model = {n: used for n, used in self.model.items() if used > self.world.now - TTL}

    @rule()
    def restart(self):
        self.store.close()
        self.store = self.open()

    @invariant()
    def agrees(self):
        self.store.flush()
        listed = [int(entry["label"]) for entry in reports.entries(self.store)]
        assert listed == list(reversed(self.model))
        stress.check_consistent(self.store)

    def teardown(self):
        self.store.close()
        shutil.rmtree(self.folder)


TestStoreAgainstModel = StoreAgainstModel.TestCase
TestStoreAgainstModel.settings = settings(max_examples=30, stateful_step_count=40)
