"""Why a node ran, and the words for it. None of this needs a host."""

import json
import re
from pathlib import Path

import pytest
from encore_cache.cache_backend.entries import Phrase
from encore_cache.cache_backend.reasons import Reason, catalogue, languages
from encore_cache.cache_backend.runs import KEPT, STATES, Runs, run_lines
from encore_cache.cache_backend.writer import Write
from encore_cache.host.report.description import captions, describe
from encore_cache.host.report.rows import Row, Saved
from encore_cache.host.report.workflow import Prompt

ROOT = Path(__file__).parents[2]


def graph(seed=5, text="a harbour", steps=20):
    def node(name, /, **inputs):
        return {"class_type": name, "inputs": inputs}

    return {
        "1": node("Loader", name="model.safetensors"),
        "2": {**node("Encode", clip=["1", 1], text=text), "_meta": {"title": "Prompt"}},
        "3": node("Sampler", model=["1", 0], positive=["2", 0], seed=seed, steps=steps),
        "4": node("Decode", samples=["3", 0]),
    }


class History:
    def __init__(self):
        self.runs = Runs(None)
        self.count = 0

    def run(self, graph, workflow="a", parts=None, file=None, **steps):
        """Each node is stored, unless `steps` has another method of its row as `_<id>`."""
        extra_data = {"extra_pnginfo": {"workflow": {"id": workflow}}, "encore": {"file": file}}
        prompt = Prompt(graph, extra_data)
        rows = {id: Row(id, node["class_type"]) for id, node in graph.items()}
        for id, row in rows.items():
            row.parts = (parts or {}).get(id, {})
            steps.get(f"_{id}", lambda row: row.take(Saved("k", Write())))(row)
        nodes = describe(prompt, rows, self.runs.of_workflow(prompt.workflow()))
        self.count += 1
        self.last = {"id": str(self.count), "workflow": prompt.workflow(), "nodes": nodes}
        self.runs.save(json.loads(json.dumps(self.last)))
        return {node["id"]: node["reason"].removesuffix("; stored") for node in nodes}


@pytest.fixture
def history():
    return History()


def test_a_node_is_compared_with_its_nearest_result_not_its_last(history):
    history.run(graph(5)), history.run(graph(7))
    history.run(graph(5), _1=Row.spare, _2=Row.spare, _3=Row.spare, _4=lambda row: row.restore(1))
    reasons = history.run(graph(5, "a forest"), _1=Row.hold)
    assert reasons["2"] == "ran because the text changed"
    assert reasons["3"] == reasons["4"] == "ran because the text changed in Prompt #2"


def test_every_change_is_named_with_the_node_where_it_was_made(history):
    history.run(graph())
    assert history.run(graph(6, "a forest", 30), _1=Row.hold)["4"] == (
        "ran because the text changed in Prompt #2; the seed and the steps changed in Sampler #3"
    )


@pytest.mark.parametrize("first", ["a", None])
def test_another_workflow_with_the_same_ids_is_no_rival(history, first):
    history.run(graph(5), first)
    assert history.run(graph(6), "b")["3"] == "ran because it is new"


def test_saving_or_renaming_a_workflow_keeps_its_earlier_runs(history):
    history.run(graph(5))
    for seed, file in ((6, "saved.json"), (7, "renamed.json")):
        assert history.run(graph(seed), file=file)["3"] == "ran because the seed changed"


def test_prompts_that_name_no_workflow_are_compared_where_they_look_alike(history):
    history.run(graph(5), None)
    assert history.run(graph(6), None)["3"] == "ran because the seed changed"
    alone = {"3": {"class_type": "Sampler", "inputs": {"seed": 7}}}
    assert history.run(alone, None)["3"] == "ran because it is new"


def test_a_node_that_was_inserted_or_removed_is_the_whole_reason(history):
    longer = graph()
    longer["9"] = {"class_type": "Patch", "inputs": {"model": ["1", 0]}}
    longer["3"]["inputs"]["model"] = ["9", 0]
    history.run(graph(), parts={"3": {"link model": "a", "ComfyUI": "1"}})
    reasons = history.run(longer, parts={"3": {"link model": "b", "pack patches": "2"}})
    assert reasons["3"] == reasons["4"] == "ran because Patch #9 was added"
    history.run(longer, "b")
    assert history.run(graph(), "b")["4"] == "ran because Patch #9 was removed or bypassed"


@pytest.mark.parametrize(
    ("id", "part", "cause"),
    [
        ("1", "file model.safetensors", "model.safetensors changed"),
        ("3", "pack rgthree", "the node pack rgthree changed"),
        ("3", "libraries of rgthree", "a library used by rgthree changed"),
        ("3", "libraries", "a library changed"),
        ("3", "link positive", "Prompt #2 gave a new value"),
        ("3", "input order", "the order of the inputs changed in Sampler #3"),
    ],
)
def test_a_change_outside_the_graph_is_named(history, id, part, cause):
    history.run(graph(), parts={id: {part: "old"}})
    assert history.run(graph(), parts={id: {part: "new"}})["4"] == f"ran because {cause}"


def test_a_result_whose_key_is_unknown_does_not_hide_a_change(history):
    history.run(graph(), parts={"3": {"pack rgthree": "old"}})
    history.run(graph())
    reasons = history.run(graph(), parts={"3": {"pack rgthree": "new"}})
    assert reasons["3"] == "ran because the node pack rgthree changed"


def test_a_run_that_stopped_left_no_result_to_compare_with(history):
    history.run(graph(5))
    reasons = history.run(graph(6), _3=Row.fail, _4=Row.never_reached)
    assert reasons["4"] == "the run stopped before it"
    assert history.run(graph(6))["3"] == "ran because the seed changed"
    assert history.run(graph(6))["3"] == "ran because its stored result was no longer there"


def test_what_a_row_is_told_shows_in_its_reason(history):
    def resume(row):
        row.start(), row.resumed(37, 50)
        row.take(Saved("k", Write(failure=Phrase("store.stalled"))))

    reasons = history.run(graph(), _1=Row.spare, _2=lambda row: row.same_as("1"), _3=resume)
    assert "work was saved" in reasons["1"] and "equal node Loader #1" in reasons["2"]
    assert "resumed at step 37 of 50; could not be stored: the disk is too slow" in reasons["3"]


def test_a_node_that_runs_every_time_says_so_once(history):
    for _ in range(2):
        reasons = history.run(graph(), _4=lambda row: row.leave_out(Reason("always.output")))
    assert reasons["4"] == "ran because it is an output node"


def test_a_ring_of_nodes_and_a_long_chain_of_changes_are_described(history):
    def chain(value):
        inputs = ({"value": value, "last": [str((at - 1) % 500), 0]} for at in range(500))
        return {str(at): {"class_type": "Add", "inputs": found} for at, found in enumerate(inputs)}

    history.run(chain(1))
    assert history.run(chain(2))["0"].endswith("488 more things changed")


def test_a_prompts_text_is_in_neither_a_run_nor_a_caption(history):
    history.run(graph(text="a secret"))
    found = list(captions(history.last))
    assert "secret" not in f"{history.last}{found}"
    assert found[-1].facts["seed"] == "5" and "Prompt" in found[-1].words


def test_a_workflows_last_run_is_remembered_after_others_push_it_out(history, store):
    history.runs = Runs(store)
    history.run(graph(5))
    for other in range(KEPT):
        history.run(graph(), f"other {other}")
    history.runs = Runs(store)
    assert history.run(graph(6))["3"] == "ran because the seed changed"


def test_a_run_that_was_stored_before_reasons_had_codes_still_shows(history):
    node = {"id": "3", "class": "Sampler", "state": "stored", "reason": "ran because it is new"}
    history.runs.save({"id": "old", "nodes": [{**node, "parts": {}}]})
    (old,) = history.runs.recent()
    assert list(run_lines(old)) == ["#3 Sampler  MISS → WRITE: ran because it is new"]
    assert history.run(graph(), None)["3"] == "ran because it is new"


def test_a_reason_survives_json_and_never_reads_its_parameters_as_places():
    reason = Reason("change.in_node", node="{change}", change=Reason("change.file", names=[*"abc"]))
    again = Reason.from_json(json.loads(json.dumps(reason.to_json())))
    assert again == reason and str(again) == "a, b and c changed in {change}"


@pytest.mark.parametrize("language", languages())
def test_every_code_has_words_with_the_same_places(language):
    def places(sentence):
        return set(re.findall(r"\{(\w+)", sentence))

    english, words = catalogue("en"), catalogue(language)
    assert {code for code in english if not code.endswith(".one")} <= set(words) <= set(english)
    assert [code for code in words if places(words[code]) != places(english[code])] == []
    assert all(f"{kind}.{outcome}" in words for outcome in STATES for kind in ("label", "meaning"))


def test_every_code_in_the_source_has_words_and_every_label_has_chinese():
    def found(pattern, *folders):
        files = (f for name in folders for f in (ROOT / name).rglob("*.[pj][ys]"))
        return {text for file in files for text in re.findall(pattern, file.read_text("utf-8"))}

    sources = ("cache_backend", "cli", "host", "nodes", "upscaler", "web")
    assert (
        found(r'\b(?:Reason|Phrase|say)\(\s*"([\w.]+)"', *sources) - set(catalogue("en")) == set()
    )
    chinese = json.loads((ROOT / "locales/zh/main.json").read_bytes())["encore"]
    assert found(r'\bt\("([^"]*)"', "web") == set(chinese)
