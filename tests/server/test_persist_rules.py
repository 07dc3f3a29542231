"""One test for each way that a restored value could be wrong, or a hit be lost."""

import itertools
import os

import numpy as np
import pytest
import websocket
from support.comfy import Server, node, shown, upscale_graph
from support.diffusion import text_to_image, write_file
from support.platforms import posix_only

pytestmark = pytest.mark.persistence

SEEDS = itertools.count(100)


def toy_server(folder, *flags, **options):
    server = Server(folder, *flags, **options)
    server.add_pack("toys"), server.add_pack("wild")
    server.trust("toys", "probes")
    write_file(folder / "models/checkpoints/model.safetensors", 0)
    weather(server, 0)
    return server


def weather(server, value):
    (server.base / "input" / "weather.txt").write_text(str(value))


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with toy_server(tmp_path_factory.mktemp("host"), "--cache-classic") as server:
        yield server


@pytest.fixture
def server(running):
    running.forget()
    weather(running, 0)
    yield running
    assert "without the cache" not in running.log


@pytest.fixture
def graph():
    return text_to_image(next(SEEDS))


def run(server, graph, *, anew=False, **request):
    if anew:
        server.forget()
    done = server.run(graph, **request)
    done.reasons = server.reasons()
    done.restored = {id for id, n in done.reasons.items() if n["state"] == "restored"}
    return done


def chain(*nodes):
    """Each node takes the one before it as `value`; the last is shown."""
    graph = {}
    for at, made in enumerate([*nodes, node("ProbeShow")]):
        graph["out" if at == len(nodes) else str(at)] = made
        made["inputs"].update({"value": [str(at - 1), 0]} if at else {})
    return graph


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


@pytest.mark.parametrize(
    "victim", [["ckpt", 0], ["pos", 0], ["empty", 0]], ids=["model", "conditioning", "latent"]
)
def test_nothing_is_stored_from_a_value_that_an_untrusted_node_may_have_changed(
    server, graph, victim
):
    graph["empty"] = node("ToySlow", value=["noise", 0])
    graph["noise"] = {
        **graph["sampler"],
        "inputs": {**graph["sampler"]["inputs"], "latent_image": ["zero", 0]},
    }
    graph["zero"] = text_to_image()["empty"]
    run(server, {**graph, "spoil": node("WildSpoil", value=victim)})
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    spoiled = run(server, graph)
    assert (
        spoiled.reasons["sampler"]["state"] == "ran"
        and spoiled.reasons["sampler"]["pack"] == "wild"
    )
    assert shown(run(server, graph, anew=True)) != shown(spoiled)


def test_a_value_that_an_untrusted_node_left_alone_still_counts(server, graph):
    graph["look"] = node("WildLook", value=["sampler", 0])
    run(server, graph)
    graph["sampler"]["inputs"]["seed"] = next(SEEDS)
    assert run(server, graph).reasons["decode"]["state"] == "stored"
    assert "sampler" in run(server, graph, anew=True).restored


def test_nothing_is_restored_that_an_untrusted_node_in_the_prompt_could_change(server, graph):
    run(server, graph)
    graph["spoil"] = node("WildSpoil", value=["ckpt", 0])
    assert run(server, graph, anew=True).restored == {"pos", "neg"}


def test_equal_nodes_share_their_value_and_so_its_risks(server, graph):
    run(server, graph)
    graph["twin"], graph["spoil"] = graph["pos"], node("WildSpoil", value=["twin", 0])
    assert not run(server, graph, anew=True).restored & {"sampler", "decode"}


def test_consumers_of_an_impure_node_go_by_its_value_even_after_a_nan_fingerprint(server, graph):
    graph["number"] = node("WildNumberAlways")
    graph["sampler"]["inputs"]["seed"] = ["number", 0]
    results = []
    for value in (7, 8, 7):
        weather(server, value)
        results.append(run(server, graph))
    assert shown(results[0]) == shown(results[2]) != shown(results[1])
    assert "number" in results[2].executed and "sampler" in results[2].restored


def test_a_live_value_from_an_untrusted_pack_blocks_until_the_user_trusts_it(server, graph):
    graph["patch"] = node("WildPassMODEL", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    blocked = run(server, graph).reasons["sampler"]
    assert "live object" in blocked["reason"] and blocked["pack"] == "wild"
    try:
        server.json("/encore/trust", {"pack": "wild"})
        run(server, graph, anew=True)
        assert set(run(server, graph, anew=True).executed) == {"out"}
    finally:
        server.json("/encore/settings", {"name": "trusted_packs", "value": "toys, probes"})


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


def test_a_core_node_with_a_preview_is_not_pruned(server, graph):
    graph["size"] = node("GetImageSize", image=["decode", 0])
    graph["slow"] = node("ToySlow", value=["size", 0])
    graph["out"]["inputs"]["value"] = ["slow", 0]
    run(server, graph)
    again = run(server, graph, anew=True)
    assert again.restored == {"decode", "slow"} and "size" in again.executed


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


def test_torchs_switches_are_in_the_key(server):
    def threads(count):
        return chain(
            node("PrimitiveInt", value=1), node("WildSwitch", threads=count), node("ToySlow")
        )

    assert [run(server, threads(count), anew=True).restored for count in (1, 2, 1, 2)] == [
        set(),
        set(),
        {"2"},
        {"2"},
    ]


def test_a_large_value_is_stored_only_if_it_cost_enough(server):
    reasons = run(
        server, chain(node("ToyLarge", megabytes=20, seconds=0.4), node("ToySlow"))
    ).reasons
    assert reasons["0"]["state"] == "stored" and "it is cheap" in reasons["1"]["reason"]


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
    assert "`seed` changed" in shown(run(server, graph), "report")
    assert not run(server, graph).executed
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


def test_an_audit_finds_a_trusted_node_that_is_not_pure(server):
    graph = chain(node("WildNumber"), node("ToySlow"))
    try:
        for name, value in (("trusted_packs", "toys, probes, wild"), ("audit", "1")):
            server.json("/encore/settings", {"name": name, "value": value})
        for value in (1, 1, 2):
            weather(server, value)
            assert shown(run(server, graph, anew=True)) == str(value)
        stats = server.json("/encore/stats")
        assert (stats["audited"], stats["wrong_results"]) == (2, 1)
    finally:
        for name, value in (("trusted_packs", "toys, probes"), ("audit", None)):
            server.json("/encore/settings", {"name": name, "value": value})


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
        source = server.base / "custom_nodes" / "wild" / "__init__.py"
        source.write_text(source.read_text() + "# updated\n")
        assert run(server, graph, anew=True).restored  # the code that runs has not changed
        reasons = run(server.restart(), graph).reasons
        assert reasons["pos"]["reason"].startswith("ran because a node pack changed")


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
