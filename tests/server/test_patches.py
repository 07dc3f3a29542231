"""Whatever goes wrong in a patch, the host's own function runs and the job finishes."""

import pytest
from support.comfy import node, shown
from support.diffusion import text_to_image
from support.toys import SEEDS, run, toy_server

pytestmark = pytest.mark.persistence

STAGING = "comfy_execution.graph:ExecutionList.stage_node_execution"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    server = toy_server(tmp_path_factory.mktemp("host"), "--cache-classic")
    server.add_pack("meddler")
    with server:
        yield server


@pytest.fixture
def server(running):
    running.environ["MEDDLE"] = ""
    return running.restart()


def through(name):
    graph = text_to_image(next(SEEDS))
    graph["meddle"], graph["out"]["inputs"]["value"] = (
        node(name, value=["decode", 0]),
        ["meddle", 0],
    )
    return graph


def test_a_fault_in_any_patch_leaves_the_job_whole(server):
    graph = through("MeddleCallAll")
    server.json("/probe/patches", {})
    expected = shown(run(server, graph))
    calls = server.json("/probe/patches", {})
    uncalled = [target for target in calls if not calls[target] and "cv2" not in target]
    assert uncalled == ["comfy.samplers:CFGGuider.sample"]  # test_sampler_resume.py breaks it
    for target in filter(calls.get, calls):
        graph["meddle"]["inputs"]["encore_rerun"] = target
        server.json("/probe/patches", {"target": target, "call": 1})
        assert shown(server.run(graph)) == expected
        assert f"its patch of {target} failed" in server.log
    server.json("/probe/patches", {})
    assert run(server, graph, anew=True).restored == {"decode"}


@pytest.mark.parametrize("call", [2, 5, 7])
def test_nodes_that_were_skipped_before_a_fault_run_after_all(server, call):
    graph = text_to_image(next(SEEDS))
    expected = shown(run(server, graph))
    server.forget()
    server.json("/probe/patches", {"target": STAGING, "call": call})
    done = server.run(graph)
    assert shown(done) == expected and "sampler" in done.executed


def test_a_changed_signature_switches_the_cache_off(server):
    server.environ["MEDDLE"] = "new signature"
    server.restart().run(text_to_image())
    assert "get_output_data is missing, or works" in server.json("/encore/stats")["obstacle"]


def test_a_pack_that_replaces_a_patched_function_later_gets_right_results(server):
    graph = text_to_image(next(SEEDS))
    expected = shown(run(server, graph))
    server.json("/meddle/replace")
    server.forget()
    graph["other"] = node("ProbeShow", value=["ckpt", 2])
    assert shown(server.run(graph)) == expected
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    entries = server.json("/encore/stats")["entries"]
    assert shown(server.run(graph)) != expected
    assert server.json("/encore/stats")["entries"] == entries


def test_two_prompts_at_once_switch_the_cache_off(server):
    server.run(through("MeddleSecondPrompt"))
    stats = server.json("/encore/stats")
    assert not stats["persist"] and "several prompts at once" in stats["obstacle"]
