"""The key of a node, and what its lineage passes on. The context is a plain stand-in."""

from types import SimpleNamespace

import pytest
from encore_cache.cache_backend.reasons import Reason
from encore_cache.host.persist.graph import Node
from encore_cache.host.persist.lineage import (
    HOST,
    Author,
    Mark,
    Override,
    Result,
    Shape,
    origins_of,
)
from encore_cache.host.persist.request import Request

LIVE = Shape(False, None, ())


class Context(SimpleNamespace):
    id, epoch, always_run = "prompt", 0, frozenset()

    def __init__(self, *present, overrides=()):
        doubts = type("Doubts", (set,), {"name": lambda *_: ()})()
        self.services, self.state = (
            SimpleNamespace(doubts=doubts),
            SimpleNamespace(concerns=lambda *_: True),
        )
        self.has_had = lambda key, asker: key in present
        self.overrides = lambda asker: dict(overrides)
        self.environment_parts, self.title, self.always_runs = (
            lambda packs: {},
            str,
            lambda _: False,
        )
        self.flaw_in, self.veto_on = lambda origin: origin.result.flaw, lambda *_: None
        self.marks_on = lambda guard, asker: [(mark, ()) for mark in guard.marks.values()]


def node(id="1", **inputs):
    kind = SimpleNamespace(packs=frozenset(), hazard=None, is_ours=False, is_output=False)
    vars(kind).update(sees_its_id=False, outputs=["LATENT"], input_types={"text": "STRING"})
    graph = SimpleNamespace(is_rewritten=lambda id: False, claimed=())
    return Node(id, kind, {"class_type": "Sampler", "inputs": inputs}, graph)


def made(key, *shapes, inputs=None, **more):
    return origins_of(Result("0", "prompt", 0, key, **more), shapes, inputs or {}, frozenset(), "X")


def test_a_key_follows_inputs_and_lineage_but_not_ids_order_or_a_rerun():
    def key(node, source="a"):
        return Request(Context(), node, {"model": made(source, ("MODEL", LIVE))[0]}).key

    first = key(node(seed=1, text="a secret"))
    assert first == key(node("9", text="a secret", seed=1, encore_rerun="x"))
    others = [
        node(seed=1.0, text="a secret"),
        node(seed=1, text="b"),
        node(seed="1", text="a secret"),
    ]
    digests = {
        it.digest for it in (first, *map(key, others), key(node(seed=1, text="a secret"), "b"))
    }
    assert len(digests) == 5 and "secret" not in str(first.parts)


def test_data_goes_by_its_content_but_a_live_object_of_an_impure_node_has_no_key():
    impurity = Reason("node.unseeded", node="Dice")
    data, live = made(None, ("INT", Shape(True, "digest", ())), ("MODEL", LIVE), impurity=impurity)
    assert Request(Context(), node(), {"seed": data}).is_keyed
    assert Request(Context(), node(), {"model": live}).impurity == impurity


def test_a_signature_ignores_seed_and_prompt_but_no_other_setting():
    first = node(noise_seed=1, steps=9, text="cat", tiling=0).signature
    assert first == node(noise_seed=2, steps=5, text="dog", tiling=0).signature
    assert first != node(noise_seed=1, steps=9, text="cat", tiling=1).signature


@pytest.mark.parametrize(
    ("present", "is_spoiled", "outcome"),
    [(["patch"], False, "in the key"), ([], False, "flaw"), (["patch"], True, "flaw")],
)
def test_a_mark_reaches_every_clone_but_not_the_other_parts_of_a_checkpoint(
    present, is_spoiled, outcome
):
    model, clip = made("ckpt", ("MODEL", LIVE), ("CLIP", LIVE))
    (clone,) = made("lora", ("MODEL", Shape(False, None, ("model",))), inputs={"model": model})
    for guard in model.guards:
        guard.marks["s"] = Mark(Author("Patch #2", "Patch", "s", "patch"), is_spoiled=is_spoiled)
    request = Request(Context(*present), node(), {"model": clone})
    found = "flaw" if request.flaw else "changes to inputs" in request.parts and "in the key"
    assert found == outcome and Request(Context(), node(), {"clip": clip}).is_keyed


def test_a_changed_host_is_in_the_key_only_if_this_prompt_changed_it():
    override = Override("circular", Author("Tile #2", "Tile", "s", "tile"))
    overrides = {(HOST, "Conv2d.forward"): (override, ("2",))}
    own = Request(Context("tile", overrides=overrides), node(), {})
    assert own.parts["state Conv2d.forward"] == "circular" and own.needed_first == {"2"}
    assert "Tile #2" in str(Request(Context(overrides=overrides), node(), {}).flaw)
