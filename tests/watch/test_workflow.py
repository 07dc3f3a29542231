"""A node's result depends on the places of the workflow that it looked at, and on no others."""

import copy
import json

import pytest
from encore_cache.host.watch import workflow

QUEUED = {
    "PROMPT": {
        "1": {"class_type": "Loader", "inputs": {"name": "a.ckpt"}},
        "2": {"class_type": "Sampler", "inputs": {"seed": 1, "model": ["1", 0]}},
    },
    "EXTRA_PNGINFO": {"nodes": [{"id": 1, "pos": [0, 0]}, {"id": 2, "pos": [9, 9]}]},
}
EDITS = {
    "seed": lambda it: it["PROMPT"]["2"]["inputs"].update(seed=2),
    "name": lambda it: it["PROMPT"]["1"]["inputs"].update(name="b.ckpt"),
    "added": lambda it: it["PROMPT"].update({"3": {"class_type": "Save", "inputs": {}}}),
    "moved": lambda it: it["EXTRA_PNGINFO"]["nodes"][1].update(pos=[5, 5]),
}
ALL = {"seed", "name", "added"}


@pytest.mark.parametrize(
    ("look", "noticed"),
    [
        (lambda prompt, _: prompt["1"]["inputs"]["name"], {"name"}),
        (lambda prompt, _: prompt.get("3"), {"added"}),
        (lambda prompt, _: [node["class_type"] for node in prompt.values()], {"added"}),
        (lambda prompt, _: dict(prompt["2"]["inputs"]), {"seed"}),
        (lambda prompt, _: {**prompt["2"]["inputs"]}, {"seed"}),
        (lambda prompt, _: json.dumps(prompt), ALL),
        (lambda prompt, _: copy.deepcopy(prompt), ALL),
        (lambda prompt, _: str(prompt), ALL),
        (lambda _, extra: [node["id"] for node in extra["nodes"]], set()),
        (lambda _, extra: json.dumps(extra), {"moved"}),
    ],
)
def test_only_what_was_looked_at_counts(look, noticed):
    places = []
    seen = look(*(workflow.watched(it, (name,), places.append) for name, it in QUEUED.items()))
    assert seen == look(*QUEUED.values())
    asked = json.dumps(places)
    for name, edit in EDITS.items():
        edit(edited := copy.deepcopy(QUEUED))
        assert (workflow.answer(asked, edited) != workflow.answer(asked, QUEUED)) == (
            name in noticed
        )


def test_a_change_reaches_the_real_workflow_and_is_told():
    real, places = copy.deepcopy(QUEUED["PROMPT"]), []
    workflow.watched(real, ("PROMPT",), places.append)["2"]["inputs"]["seed"] = 7
    assert real["2"]["inputs"]["seed"] == 7 and None in places
