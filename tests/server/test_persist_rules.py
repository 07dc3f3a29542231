"""One test for each way that a restored value could be wrong, or a hit be lost."""

import os
import re

import numpy as np
import pytest
import websocket
from support import hiding
from support.comfy import node, shown, upscale_graph, wait_for
from support.diffusion import sampler, text_to_image, write_file
from support.platforms import posix_only
from support.toys import SEEDS, chain, run, toy_server, weather

pytestmark = pytest.mark.persistence


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with toy_server(tmp_path_factory.mktemp("host"), "--cache-classic") as server:
        yield server


@pytest.fixture
def server(running):
    running.forget()
    weather(running, 0)
    yield running
    assert "Encore: its patch" not in running.log
    assert set(re.findall(r"Encore: (\w+) #\S+ gave another", running.log)) <= {"WildUnseen"}


@pytest.fixture
def graph():
    return text_to_image(next(SEEDS))


@pytest.mark.parametrize("seed", range(3))
def test_every_type_comes_back_exactly(server, seed):
    graph = chain(node("ToyEveryType", seed=seed))
    graph["list"] = node("ProbeShow", value=["0", 1])
    graph["strides"] = node("ToyStrides", value=["0", 0])
    first, second = run(server, graph), run(server, graph, anew=True)
    assert second.restored == {"0"} and second.outputs == first.outputs
    assert shown(second, "strides") == [[60, 5, 1, 20], True]


def test_a_value_is_copied_before_a_later_node_changes_it(server, graph):
    weather(server, 1)
    graph["spoil"] = node("WildMutateIMAGE", value=["decode", 0])
    spoiled = run(server, {**graph, "out": node("ProbeShow", value=["spoil", 0])})
    restored = run(server, graph, anew=True)
    graph["decode"]["inputs"]["encore_rerun"] = "1"
    assert restored.restored == {"decode"}
    assert shown(spoiled) != shown(restored) == shown(run(server, graph))


def test_a_value_that_a_third_party_node_left_alone_still_counts(server, graph):
    graph["look"] = node("WildLook", value=["sampler", 0])
    run(server, graph)
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    assert run(server, graph).reasons["decode"]["state"] == "stored"
    assert "sampler" in run(server, graph, anew=True).restored


def test_consumers_of_an_impure_node_go_by_its_value_even_after_a_nan_fingerprint(server, graph):
    graph["number"] = node("WildNumberAlways")
    graph["sampler"]["inputs"]["seed"] = ["number", 0]
    results = []
    for value in (7, 8, 7):
        weather(server, value)
        results.append(run(server, graph))
    assert shown(results[0]) == shown(results[2]) != shown(results[1])
    assert "number" in results[2].executed and results[2].restored == {"decode"}


@pytest.mark.parametrize("in_place", [True, pytest.param(False, marks=posix_only)])
def test_nothing_is_stored_from_weights_that_the_host_holds_of_a_replaced_file(
    server, graph, in_place
):
    path = server.base / "models/checkpoints/held.safetensors"
    graph["ckpt"]["inputs"]["ckpt_name"] = path.name
    write_file(path, next(SEEDS))
    run(server, graph)
    times = path.stat()
    write_file(path, next(SEEDS), in_place=in_place)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    assert "held.safetensors changed after" in run(server, graph).reasons["sampler"]["reason"]
    fresh = run(server, graph, anew=True)
    assert (
        not fresh.restored
        and "ran because held.safetensors changed" in fresh.reasons["pos"]["reason"]
    )


def test_a_new_file_that_shadows_another_misses(server, graph):
    graph["ckpt"]["inputs"]["ckpt_name"] = "shadow.safetensors"
    write_file(server.base / "output/checkpoints/shadow.safetensors", 1)
    first = run(server, graph)
    assert run(server, graph, anew=True).restored == {"decode"}
    write_file(server.base / "models/checkpoints/shadow.safetensors", 2)
    assert shown(run(server, graph, anew=True)) != shown(first)


def test_a_fingerprint_sent_by_the_client_hides_no_change(server):
    graph = chain({**node("LoadImage", image="claim.png"), "is_changed": ["same"]}, node("ToySlow"))
    results = []
    for level in (10, 200):
        server.add_image("claim.png", np.full((8, 8, 3), level, "u1"))
        results.append(shown(run(server, graph, anew=True)))
    assert results[0] != results[1]


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("ToyUnseeded", "unseeded"),
        ("ToyPreview", "preview"),
        ("ToyShortOfMemory", "short of memory"),
    ],
)
def test_a_node_that_shows_itself_impure_runs_every_time(server, kind, reason):
    graph = chain(node("PrimitiveInt", value=next(SEEDS)), node(kind), node("ToySlow"))
    assert reason in run(server, graph).reasons["1"]["reason"]
    assert "1" in run(server, graph, anew=True).executed


@pytest.mark.parametrize(
    "left_random", ["nothing", "queries", "layer.bias", "noise", "merged", "padded", "copied"]
)
def test_a_new_layers_random_values_count_unless_they_are_overwritten(server, graph, left_random):
    graph["patch"] = node("WildAdapter", value=["ckpt", 0], left_random=left_random)
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    first, again = run(server, graph), run(server, graph, anew=True)
    assert ("sampler" not in again.executed) == (left_random == "nothing")
    assert ("unseeded" in first.reasons["sampler"]["reason"]) == (left_random != "nothing")


@pytest.mark.parametrize("draws_first", [False, True])
def test_a_generator_that_is_seeded_before_any_draw_is_no_entropy(server, graph, draws_first):
    graph["patch"] = node("WildOwnDice", value=["ckpt", 0], draws_first=draws_first)
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    assert ("unseeded" in run(server, graph).reasons["sampler"]["reason"]) == draws_first


def test_a_change_by_a_node_without_a_key_is_not_put_down_to_an_earlier_run(server, graph):
    graph["patch"] = node("WildSharedLoader", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    reason = run(server, graph).reasons["sampler"]["reason"]
    server.restart()  # the pack stays changed
    assert "WildSharedLoader #patch asks to" in reason


def test_an_expanding_node_runs_with_its_children(server, graph):
    graph["expand"] = node("WildExpandIMAGE", value=["decode", 0])
    graph["out"]["inputs"]["value"] = ["expand", 0]
    first, again = run(server, graph), run(server, graph, anew=True)
    assert again.restored == {"decode"} and len(again.outputs) == len(first.outputs) == 2


def test_a_blocked_branch_stays_blocked(server):
    graph = chain(
        node("PrimitiveInt", value=1), node("ToySlow"), node("WildBlock"), node("ToySlow")
    )
    assert run(server, graph).outputs == run(server, graph, anew=True).outputs == {}


def test_only_what_the_requested_outputs_need_is_loaded(server, graph):
    graph["other"] = node("ToySlow", value=["neg", 0])
    graph["other out"] = node("ProbeShow", value=["other", 0])
    run(server, graph)
    assert run(server, graph, anew=True, partial_execution_targets=["out"]).restored == {"decode"}
    graph["switch"] = node(
        "ComfySwitchNode", switch=True, on_true=["pos", 0], on_false=["other", 0]
    )
    graph["other out"]["inputs"]["value"] = ["switch", 0]
    assert run(server, graph, anew=True).restored == {"decode", "pos"}
    assert run(server, graph, anew=True).restored == {"decode", "switch"}


def test_a_large_value_is_stored_only_if_it_cost_enough(server):
    reasons = run(
        server, chain(node("ToyLarge", megabytes=20, seconds=0.6), node("ToySlow"))
    ).reasons
    assert reasons["0"]["state"] == "stored" and "it is quick" in reasons["1"]["reason"]


@pytest.mark.parametrize("were_skipped", [False, True])
def test_what_is_stored_after_clear_is_found_though_the_loaders_ran_before(
    server, graph, were_skipped
):
    run(server, graph)
    if were_skipped:  # the conditionings are restored, and the host holds them from then on
        graph["sampler"]["inputs"]["seed"] = next(SEEDS)
        assert {"pos", "neg"} <= run(server, graph, anew=True).restored
    assert server.request("/encore/clear", {})[0] == 202
    wait_for(lambda: server.json("/encore/stats")["job"].get("result"))
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    assert "ckpt" not in run(server, graph).executed
    assert set(run(server, graph, anew=True).executed) == {"out"}


def test_a_rerun_ignores_both_caches_once(server, graph):
    run(server, graph)
    again = run(
        server,
        {**graph, "sampler": node("ToySampler", **graph["sampler"]["inputs"], encore_rerun="1")},
    )
    assert set(again.executed) == {"sampler", "decode", "out"} and not again.restored
    assert "a rerun was asked for" in again.reasons["sampler"]["reason"]


def test_an_inspector_changes_no_key(server, graph):
    run(server, graph)
    graph["inspect"] = node("EncoreInspect", value=["sampler", 0])
    graph["decode"]["inputs"]["samples"] = ["inspect", 0]
    assert run(server, graph, anew=True).restored == {"decode"}
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    graph["report"] = node("ProbeShow", value=["inspect", 1])
    assert "the seed changed" in shown(run(server, graph), "report")
    assert not run(server, graph).executed
    assert run(server, graph, anew=True).reasons["inspect"]["state"] == "ran"
    graph["decode"]["inputs"]["samples"] = ["sampler", 0]
    assert "decode" in run(server, graph, anew=True).restored


def test_an_upscale_is_stored_once_and_its_cache_switch_reaches_downstream(server):
    server.add_image("photo.png", np.full((8, 8, 3), 9, "u1"))
    for cache, restored in (("use", {"slow"}), ("off", set()), ("refresh", set())):
        graph = upscale_graph(cache=cache)
        graph["slow"], graph["out"]["inputs"]["value"] = (
            node("ToySlow", value=["up", 0]),
            ["slow", 0],
        )
        run(server, graph)
        assert run(server, graph, anew=True).restored == restored
    assert not server.json("/encore/entries?search=EncoreUpscale")["entries"]


def test_switching_off_and_on_trusts_nothing_made_in_between(server, graph):
    server.json("/encore/settings", {"name": "persist", "value": "off"})
    run_off = server.run({**graph, "spoil": node("WildSpoil", value=["ckpt", 0])})
    server.json("/encore/settings", {"name": "persist", "value": None})
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    assert "sampler" in run_off.executed and run(server, graph).reasons["sampler"]["state"] == "ran"
    assert run(server, graph, anew=True).reasons["sampler"]["state"] == "stored"


def test_a_crash_keeps_what_finished_and_code_and_flags_are_in_the_key(tmp_path, graph):
    server = toy_server(tmp_path)
    graph["crash"] = node("WildCrash", value=["sampler", 0])
    graph["decode"]["inputs"]["samples"] = ["crash", 0]
    weather(server, 1)
    with server:
        with pytest.raises((websocket.WebSocketException, OSError)):
            server.run(graph)
        weather(server, 0)
        assert run(server.restart("--preview-size", "99"), graph).restored == {"sampler"}
        reasons = run(server.restart("--fp32-vae"), graph).reasons
        assert reasons["pos"]["reason"].startswith("ran because a start-up flag changed")
        unrelated = server.base / "custom_nodes" / "probes" / "__init__.py"
        unrelated.write_text(unrelated.read_text() + "# updated\n")
        assert "sampler" not in run(server.restart(), graph).executed
        source = server.base / "custom_nodes" / "toys" / "__init__.py"
        source.write_text(source.read_text() + "# updated\n")
        assert run(server, graph, anew=True).restored  # the code that runs has not changed
        reasons = run(server.restart(), graph).reasons
        assert (
            reasons["pos"]["reason"].startswith("ran because")
            and "toys" in reasons["pos"]["reason"]
        )


def test_another_provider_gets_what_it_would_get_without_encore(tmp_path, graph):
    graph["nan"], graph["nan out"] = node("WildNumberAlways"), node("ProbeShow", value=["nan", 0])
    seen = []
    for encore in (None, "encore"):
        server = toy_server(tmp_path / str(encore), encore=encore)
        server.add_pack("rival")
        with server:
            server.run(graph)
            seen.append(server.json("/rival"))
            assert not encore or run(server, graph, anew=True).restored == {"decode"}
    assert seen[0] == seen[1] and "sampler" in seen[0] and "nan" not in seen[0]


@pytest.mark.parametrize(
    "victim", [["ckpt", 0], ["pos", 0], ["sampler", 0]], ids=["model", "conditioning", "latent"]
)
def test_nothing_is_stored_from_a_value_that_a_node_changed_in_an_earlier_prompt(
    server, graph, victim
):
    run(server, {**graph, "spoil": node("WildSpoil", value=victim)})
    graph["second"] = sampler(["ckpt", 0], ["pos", 0], ["neg", 0], ["sampler", 0], 1)
    graph["out"]["inputs"]["value"] = ["second", 0]
    spoiled = run(server, graph)
    assert "WildSpoil #spoil changed its input" in spoiled.reasons["second"]["reason"]
    assert shown(run(server, graph, anew=True)) != shown(spoiled)


@pytest.mark.parametrize("victim", ["pos", "twin"])
def test_nothing_is_restored_from_a_value_that_a_node_in_the_prompt_changes(server, graph, victim):
    """The host runs equal nodes once, so they share their value."""
    graph["twin"] = graph["pos"]
    clean = run(server, graph)
    graph["spoil"] = node("WildSpoil", value=[victim, 0])
    spoiled = run(server, graph, anew=True)
    assert "sampler" in spoiled.executed and shown(spoiled) != shown(clean)


def test_a_third_party_patch_is_skipped_unless_it_is_set_to_always_run(server, graph):
    graph["patch"] = node("WildPassMODEL", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    run(server, graph)
    assert set(run(server, graph, anew=True).executed) == {"out"}
    try:
        for name in ("wild", "WildPassMODEL"):
            server.json("/encore/settings", {"name": "always_run", "value": name})
            again = run(server, graph, anew=True)
            assert "WildPassMODEL #patch is set to always run" in again.reasons["sampler"]["reason"]
    finally:
        server.json("/encore/settings", {"name": "always_run", "value": None})


def test_no_loader_runs_because_a_size_or_a_quick_node_lies_on_the_way(server, graph):
    graph["size"] = node("GetImageSize", image=["decode", 0])
    graph["pass"] = node("WildPassLATENT", value=["sampler", 0])
    graph["second"] = sampler(["ckpt", 0], ["pos", 0], ["neg", 0], ["pass", 0], ["size", 0])
    graph["out"]["inputs"]["value"] = ["second", 0]
    first, again = run(server, graph), run(server, graph, anew=True)
    assert set(again.executed) == {"pass", "out"} and shown(again) == shown(first)


def test_a_class_that_an_audit_shows_to_differ_is_restored_no_more(server):
    graph = chain(node("WildUnseen"))
    try:
        results = []
        for value, audit in ((1, "0"), (2, "0"), (2, "1"), (3, "0")):
            weather(server, value)
            server.json("/encore/settings", {"name": "audit", "value": audit})
            results.append(shown(done := run(server, graph, anew=True)))
        assert results == ["1", "1", "2", "3"]
        assert "once gave another result" in done.reasons["0"]["reason"]
        assert server.json("/encore/stats")["wrong_results"] == 1
    finally:
        server.json("/encore/settings", {"name": "audit", "value": None})


def test_a_loop_that_rewires_the_running_prompt_gets_no_constant_key(server):
    """As the native loops of newer hosts do."""
    results = []
    for seed in (1, 2, 1):
        graph = text_to_image(seed)
        graph["end"] = node("WildEndLoop", value=["decode", 0], start=["start", 0])
        graph["start"] = node("WildStartLoop", end="end")
        graph["switch"] = node(
            "ComfySwitchNode", switch=True, on_true=["end", 0], on_false=["pos", 0]
        )
        graph["slow"] = node("ToySlow", value=["switch", 0])
        graph["out"]["inputs"]["value"] = ["slow", 0]
        results.append(run(server, graph, anew=True))
    assert shown(results[0]) == shown(results[2]) != shown(results[1])
    assert "end" in results[2].executed and "slow" in results[2].restored


def test_hidden_inputs_of_any_shape_and_an_expansion_leave_the_model_cacheable(server, graph):
    graph["odd"] = node("WildOddHidden", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["odd", 0]
    graph["expand"] = node("WildExpandLATENT", value=["sampler", 0])
    run(server, {**graph, "out": node("ProbeShow", value=["expand", 0])})
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    assert run(server, graph).reasons["sampler"]["state"] == "stored"


def test_a_fallback_that_catches_the_lack_of_memory_itself_is_not_stored(server):
    graph = chain(node("PrimitiveInt", value=next(SEEDS)), node("ToyCatchesMemoryError"))
    assert "short of memory" in run(server, graph).reasons["1"]["reason"]


def test_a_full_device_does_not_cost_the_stored_result(server):
    graph = chain(node("ToyLarge", megabytes=1, seconds=0.4 + next(SEEDS) / 1e6))
    first, corrupted = run(server, graph), server.json("/encore/stats")["corrupted"]
    server.forget()
    server.json("/probe/fill-the-device")
    assert "0" in (again := run(server, graph)).executed and shown(again) == shown(first)
    assert server.json("/encore/stats")["corrupted"] == corrupted


def test_encore_keeps_no_model_alive(server, graph):
    graph["patch"] = node("WildMutateMODEL", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    run(server, graph)
    counting = {
        **graph,
        "count": node("ToyCountModels"),
        "n": node("ProbeShow", value=["count", 0]),
    }
    assert shown(run(server, counting), "n") == "3"
    run(server, {**graph, "fail": node("WildFail", value=["patch", 0])}, expect="error")
    assert shown(run(server, chain(node("ToyCountModels")), anew=True)) == "0"


def test_a_quick_node_that_changes_the_host_only_later_spoils_no_result(tmp_path, graph):
    """After a first harmless run, the look at the host is put off until something is kept."""
    server = toy_server(tmp_path)
    hiding.add_hiders(server, ["replaces_function"])
    graph["sampler"]["inputs"]["seed"] = ["seed", 0]
    results = []
    with server:
        for value, start_anew in ((0, server.forget), (1, server.forget), (0, server.restart)):
            weather(server, value), start_anew()
            graph["seed"] = hiding.hider(server, "replaces_function", "INT")
            results.append(shown(server.run(graph)))
            assert "Encore: its patch" not in server.log
    assert results[0] == results[2] != results[1]


@pytest.mark.parametrize("name", ["WildAsOnPortableWindows", "WildTriesTextAsPath"])
def test_a_harmless_patch_is_skipped_and_no_prompt_reaches_the_index(server, graph, name):
    graph["patch"] = node(name, value=["ckpt", 0], text=" secretcat,dog. ")
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    run(server, graph)
    assert set(run(server, graph, anew=True).executed) == {"out"}
    assert not any(b"secretcat" in it.read_bytes() for it in server.store.glob("encore.sqlite*"))


def test_a_host_that_drops_every_value_at_once_finishes_with_the_same_result(tmp_path, graph):
    server = toy_server(tmp_path, "--cache-ram", "9999")
    hiding.add_hiders(server, ["flips_switch", "file"]), weather(server, 1)
    graph["seed"], graph["sampler"]["inputs"]["seed"] = node("WildNumber"), ["seed", 0]
    graph["flip"] = hiding.hider(server, "flips_switch", "MODEL", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["flip", 0]
    with server:
        first = run(server, graph)
        assert shown(run(server.restart(), graph)) == shown(first)
        graph["new"] = hiding.hider(server, "file", "MODEL", value=["flip", 0])
        graph["sampler"]["inputs"]["model"] = ["new", 0]
        assert shown(run(server.restart(), graph)) != shown(first)
        assert "Encore: its patch" not in server.log


def test_what_a_pack_reads_between_nodes_counts_only_if_it_is_its_own_data(server, graph):
    style = server.base / "custom_nodes" / "wild" / "style.txt"
    graph["patch"] = node("WildStyled", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    style.write_text("1")
    first = run(server, graph)
    run(server, chain(node("WildFingerprinted", name="weather.txt")))
    assert set(run(server, graph, anew=True).executed) == {"out"}
    style.write_text("2")
    assert shown(run(server, graph, anew=True)) != shown(first)


def test_nothing_is_restored_after_a_held_value_whose_input_a_node_now_changes(server, graph):
    graph["second"] = sampler(["ckpt", 0], ["pos", 0], ["neg", 0], ["sampler", 0], 1)
    graph["decode"]["inputs"]["samples"] = ["second", 0]
    run(server, graph)
    run(server, {**graph, "out": node("ProbeShow", value=["sampler", 0])})
    assert not run(server, {**graph, "spoil": node("WildSpoil", value=["empty", 0])}).restored
