import contextlib
import itertools

import numpy as np
import pytest
import torch
from encore_cache.cache_backend import reports
from encore_cache.upscaler import levels
from encore_cache.upscaler.cached import helper, stored_tiles
from encore_cache.upscaler.cached.names import Names
from encore_cache.upscaler.model import network, runner
from encore_cache.upscaler.options import UpscaleError
from support.fake_gpu import fake_gpu
from support.jobs import LEVEL, noise, upscale
from support.material import random_model, untiled
from support.stores import blob_files, flip_a_bit
from support.stress import check_consistent

FRAMES = noise(100, 130)
FEATHERED = {"tile": 32, "overlap": 3}  # under the receptive field's radius of 4; 4 x 4 tiles


@pytest.fixture
def model():
    return random_model()


@pytest.fixture
def calls(monkeypatch):
    """The shape of each batch that reaches the model. `limit` says which ones exhaust memory."""

    class Calls(list):
        limit = staticmethod(lambda shape: False)

    def spy(self, images, margins):
        if seen.limit(images.shape):
            raise torch.OutOfMemoryError("CUDA out of memory.")
        if not images.isnan().any():  # that is the probe for the receptive field
            seen.append(tuple(images.shape))
        return call(self, images, margins)

    seen, call = Calls(), network.Network.__call__
    monkeypatch.setattr(network.Network, "__call__", spy)
    return seen


@pytest.mark.parametrize("options", [{}, FEATHERED, {"scale": 3, "edges": "wrap", "tile": 48}])
def test_a_hit_has_the_bits_of_the_miss_and_runs_no_model(stores, model, calls, options):
    first, miss = upscale(model, FRAMES, stores(), **options)
    calls.limit = lambda shape: True
    second, hit = upscale(random_model(), FRAMES.copy(), stores(), **options)
    assert miss.line().startswith("MISS → WRITE: built") and hit.line().startswith("HIT → READ")
    assert np.array_equal(first, second)


def test_everything_that_changes_the_result_changes_the_key(store, model):
    def changed(edit):
        other = random_model()
        with torch.no_grad():
            edit(other.model.body[2])
        return other

    requests = [
        (model, FRAMES, {}),
        (model, FRAMES[:, ::-1], {}),
        (changed(lambda layer: layer.bias.add_(1e-3)), FRAMES, {}),
        (changed(lambda layer: setattr(layer, "padding_mode", "circular")), FRAMES, {}),
        (model, FRAMES, {"precision": "bf16"}),
        (model, FRAMES, {"tile": 32, "overlap": 1}),
        (model, FRAMES, {"tile": 32, "overlap": 2}),
        (model, FRAMES, {"edges": "wrap"}),
        (model, FRAMES, {"scale": 1.5}),
    ]
    results = [upscale(m, frames, store, **options)[0] for m, frames, options in requests]
    for result, (m, frames, options) in zip(results, requests, strict=True):
        assert np.array_equal(result, upscale(m, frames, **options)[0])
    assert not any(np.array_equal(a, b) for a, b in itertools.combinations(results, 2))


def test_a_model_that_another_node_hooked_is_not_cached(store, model):
    plain, _ = upscale(model, FRAMES, store)
    model.model.register_forward_hook(lambda layer, inputs, output: output / 2)
    hooked, outcome = upscale(model, FRAMES, store)
    assert "patched" in outcome.line() and hooked.mean() < plain.mean() * 0.6


def test_a_retouch_recomputes_only_the_tiles_that_see_it(store, model):
    upscale(model, FRAMES, store, **FEATHERED)
    edited = FRAMES.copy()
    edited[0, 30:34, 40:44] = 0
    result, outcome = upscale(model, edited, store, **FEATHERED)
    assert "14 of 16 tiles reused" in outcome.line()
    assert np.array_equal(result, upscale(model, edited, **FEATHERED)[0])
    assert len(blob_files(store.settings.cache_dir)) == 16 + 2 + 2  # and two thumbnails


def test_equal_frames_and_still_regions_are_computed_once_even_with_no_store(model, calls):
    video = np.repeat(FRAMES, 4, 0)
    video[2, 5, 5] = 0
    result, _ = upscale(model, video, **FEATHERED)
    assert len(calls) == 17
    assert np.array_equal(result[2], upscale(model, video[2:3], **FEATHERED)[0][0])
    assert np.array_equal(result[3], upscale(model, FRAMES, **FEATHERED)[0][0])


def test_a_cancelled_job_keeps_its_tiles(store, model):
    def cancel(done, total):
        if done == 5:
            raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        upscale(model, FRAMES, store, progress=cancel, **FEATHERED)
    assert upscale(model, FRAMES, store, **FEATHERED)[1].tiles_reused == 5


def test_tiles_that_are_hashed_and_read_on_other_threads_are_the_same(stores, model, monkeypatch):
    monkeypatch.setattr(helper, "_LEAST_BYTES", 0)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 16)
    first, _ = upscale(model, FRAMES, stores(), **FEATHERED)
    second, hit = upscale(model, FRAMES, stores(), **FEATHERED)
    assert hit.miss is None and np.array_equal(first, second)
    assert np.array_equal(first, upscale(model, FRAMES, **FEATHERED)[0])


def test_one_damaged_tile_costs_one_tile(store, model):
    first, _ = upscale(model, FRAMES, store, **FEATHERED)
    flip_a_bit(
        next(f for f in blob_files(store.settings.cache_dir) if b"WEBP" not in f.read_bytes())
    )
    second, outcome = upscale(model, FRAMES, store, **FEATHERED)
    assert np.array_equal(first, second)
    assert outcome.tiles_reused == 15 and "damaged" in outcome.line()
    assert reports.stats(store)["corrupted"] == 1
    assert upscale(model, FRAMES, store, **FEATHERED)[1].miss is None


def test_refresh_recomputes_and_off_touches_nothing(store, model, calls):
    upscale(model, FRAMES, store, cache="off", **FEATHERED)
    assert not store.settings.cache_dir.exists()
    for mode in ("refresh", "refresh", "use"):
        upscale(model, FRAMES, store, cache=mode, **FEATHERED)
    assert len(calls) == 3 * 16


def test_a_result_over_the_budget_is_delivered(stores, model):
    store = stores(max_size="400KB")
    result, outcome = upscale(model, FRAMES, store)
    assert np.abs(result - untiled(model, FRAMES)).max() <= LEVEL
    assert "half of max_size" in outcome.line() and blob_files(store.settings.cache_dir) == []


def test_tiles_that_are_quicker_to_make_than_to_read_are_not_kept(store, model, monkeypatch):
    monkeypatch.setattr(stored_tiles, "_BYTES_BEFORE_JUDGING", 100_000)
    monkeypatch.setattr(stored_tiles, "_DISK_BYTES_PER_SECOND", 0)
    assert "faster than reading" in upscale(model, FRAMES, store, **FEATHERED)[1].line()
    assert blob_files(store.settings.cache_dir) == []


def test_a_changed_source_is_reported_with_both_digests(store, model):
    names = Names("a.png", "m.pth")
    upscale(model, FRAMES, store, names=names)
    (change,) = upscale(random_model(seed=1), FRAMES, store, names=names)[1].miss.changes
    assert change.source.name == "m.pth" and change.old_digest != change.source.digest


def test_an_audit_counts_right_and_wrong_hits_and_repairs_the_wrong(stores, model, monkeypatch):
    store = stores(audit=1)
    with monkeypatch.context() as patch:  # a fault that no key could know of
        patch.setattr(runner, "quantise", lambda image: levels.quantise(image * 0.9))
        wrong, _ = upscale(model, FRAMES, store)
    repaired, outcome = upscale(model, FRAMES, store)
    assert "found it wrong" in outcome.line() and not np.array_equal(wrong, repaired)
    again, outcome = upscale(model, FRAMES, store)
    assert "audited and right" in outcome.line() and np.array_equal(again, repaired)
    stats = reports.stats(store)
    assert (stats["audited"], stats["wrong_results"]) == (2, 1)


def test_running_out_of_memory_keeps_finished_tiles_and_the_plan_that_ran(stores, model, calls):
    frames, store, seen = noise(200, 600), stores(), []
    calls.limit = lambda shape: len(seen) > 1 and shape[2] * shape[3] > 180 * 180
    result, outcome = upscale(model, frames, store, tile=200, progress=lambda *at: seen.append(at))
    assert np.abs(result - untiled(model, frames)).max() <= 1.5 * LEVEL
    assert calls[0] == (1, 3, 200, 204) and len(calls) == 1 + 2 * 4
    assert "split to fit" in outcome.line()
    (entry,) = reports.entries(store)
    assert entry["parts"]["plan"].endswith("split 1")
    check_consistent(store)
    again, hit = upscale(model, frames, stores(), tile=200)
    assert hit.miss is None and np.array_equal(again, result)


def test_no_memory_at_all_is_one_sentence(model, calls):
    calls.limit = lambda shape: True
    with pytest.raises(UpscaleError, match="out of memory, even for small tiles"):
        upscale(model, noise(200, 200))


def test_batches_give_the_same_tiles_and_shrink_when_memory_is_short(model, calls):
    frames, reserved = noise(40, 200, frames=2), []
    alone, _ = upscale(model, frames, tile=32)
    with fake_gpu() as gpu:
        device = gpu.device(likes_half=False, reserve=reserved.append)
        batched, _ = upscale(model, frames, device=device, tile=32)
        assert np.abs(batched - alone).max() <= 1.5 * LEVEL
        assert max(shape[0] for shape in calls) > 4 and reserved
        calls.limit = lambda shape: shape[0] > 1
        result, outcome = upscale(model, frames, device=device, tile=32)
    assert np.abs(result - alone).max() <= 1.5 * LEVEL and "split" not in outcome.line()
