"""Changes that a node makes in place are seen, and the host's own are not."""

import collections
import itertools
import random
import types
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from encore_cache.host.watch.objects import Snapshot
from encore_cache.host.watch.owners import Owners


@pytest.fixture
def snapshot(tmp_path):
    owners = Owners(tmp_path, [], Path(__file__).parents[2] / "host")
    return lambda value, deep=True: Snapshot({"it": [value]}, owners, {"device"}, is_deep=deep)


def momentum():
    total = 0

    def patch():
        nonlocal total
        total += 1

    return patch


CASES = {
    "one pixel": (lambda: torch.zeros(1, 999, 999, 3), lambda it: it[0, 500, 501].add_(1)),
    "a view": (lambda: torch.zeros(3, 99, 99).movedim(0, -1)[::2], lambda it: it[3, 3].add_(1)),
    "an array": (lambda: [np.zeros(9)], lambda it: it[0].fill(1)),
    "an option": (lambda: [[torch.zeros(1), {}]], lambda it: it[0][1].update(strength=1)),
    "a closure": (lambda: {"patches": [momentum()]}, lambda it: it["patches"][0]()),
    "weights": (lambda: torch.nn.Linear(4, 4), lambda it: it.weight.data.mul_(0.9)),
    "padding": (lambda: torch.nn.Conv2d(1, 1, 3), lambda it: setattr(it, "padding_mode", "x")),
    "a hook": (lambda: torch.nn.ReLU(), lambda it: it.register_forward_hook(print)),
    "torch's dice": (torch.Generator, lambda it: torch.rand(1, generator=it)),
    "numpy's dice": (np.random.default_rng, lambda it: it.random()),
    "Python's dice": (lambda: types.SimpleNamespace(it=random.Random()), lambda it: it.it.random()),
    "a method of dice": (lambda: [random.Random().random], lambda it: it[0]()),
    "a counter": (itertools.count, next),
    "a generator": (lambda: (at for at in range(9)), next),
    "a history": (lambda: collections.deque([1], maxlen=1), lambda it: it.append(2)),
}


@pytest.mark.parametrize("case", CASES)
def test_a_change_is_seen_and_nothing_else(snapshot, case):
    make, change = CASES[case]
    assert snapshot(make()).compare() == {}
    before = snapshot(value := make())
    change(value)
    assert before.compare()["it"].changed


def test_a_global_generator_is_no_part_of_an_input(snapshot):
    before = snapshot([torch.default_generator, random.random])
    torch.rand(1), random.random()
    assert before.compare() == {}


def test_a_core_node_is_checked_by_samples_of_a_large_tensor(snapshot):
    before = snapshot(image := torch.zeros(1, 2000, 2000, 3), deep=False)
    image[:, 700:760, 300:360] = 1
    assert before.compare()["it"].accumulates


def test_what_the_host_does_as_it_loads_does_not_count_but_what_came_before_does(snapshot):
    before = snapshot(layer := torch.nn.Linear(4, 4))
    layer.tiled, layer.scratch, layer.device = True, 1, "cuda"
    before.pause()
    layer.weight.data.add_(1)
    layer.patched = True
    before.resume()
    del layer.scratch
    assert before.compare()["it"].changed.keys() == {".tiled"}


def test_a_patchers_new_id_counts_only_with_other_weight_patches(snapshot):
    patcher = types.SimpleNamespace(patches_uuid=1, patches={"key": [(1.0,)]}, hook_patches={})
    before, patcher.patches_uuid = snapshot(patcher), 2
    assert before.compare() == {}
    patcher.hook_patches["hook"] = {"key": [(0.5,)]}
    assert before.compare()["it"].changed
    before, patcher.patches_uuid = snapshot(patcher), 3
    patcher.patches["key"][0] = (2.0,)
    assert before.compare()["it"].changed


def test_an_equal_wrapper_is_no_change_but_a_wrapper_around_it_is(snapshot):
    def wrap(inner):
        return lambda: inner()

    holder = {"forward": wrap(print)}
    before, holder["forward"] = snapshot(holder), wrap(print)
    assert not before.compare()["it"].changed
    before, holder["forward"] = snapshot(holder), wrap(holder["forward"])
    assert before.compare()["it"].accumulates


def test_weights_that_the_host_replaces_are_freed_and_the_new_ones_are_watched(snapshot):
    before = snapshot(layer := torch.nn.Linear(4, 4))
    old = weakref.ref(layer.weight)
    before.pause()
    layer.weight = torch.nn.Parameter(torch.ones(4, 4))
    assert old() is None
    before.resume()
    layer.weight.data.mul_(2)
    assert before.compare()["it"].changed.keys() == {".weight"}
