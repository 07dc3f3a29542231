"""A sampler that was cut off goes on with the bits of a host without Encore, or starts over."""

import itertools
import random
import shutil

import pytest
from playwright.sync_api import sync_playwright
from support.comfy import node
from support.cut_off import blob_files, cases, cut, cutting_server, finish, recorded, share_models
from support.cut_off.cases import STEPS, patched, plain, stopping_at, with_momentum
from support.page import load, open_page, open_panel, queue, wait_for_badge

pytestmark = pytest.mark.persistence

SEEDS = itertools.count(10)
KEPT = {"sleep": 0.02}  # slow enough for the result to be worth storing
RESUMED = {
    "euler_ancestral_cfg_pp": lambda: plain("euler_ancestral_cfg_pp", "flux"),
    "dpmpp_2m_sde": lambda: plain("dpmpp_2m_sde", "flux"),
    "heun": lambda: plain("heun", "flux"),
    "uni_pc": lambda: plain("uni_pc", "flux"),
    "ControlNet": cases.controlled,
    "hook keyframes": cases.hooked,
    "global dice in the call": lambda: patched("RollDice", flux()),
    "APG with momentum": lambda: with_momentum(flux()),
    "a pack's patch": lambda: patched("CountCalls", flux(), place="nowhere"),
}
STATEFUL = {
    "SAG": lambda: patched("SelfAttentionGuidance"),
    "EasyCache": lambda: patched("EasyCache", flux()),
    **{it: lambda it=it: patched("CountCalls", flux(), place=it) for it in cases.COUNTERS},
}
LEAVE_MARKS = {"APG with momentum", *STATEFUL}


def flux(**inputs):
    return plain("euler_ancestral", "flux", next(SEEDS), **inputs)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    with cutting_server(tmp_path_factory.mktemp("plain"), encore=None) as server:
        server.json("/cutter/models", {})
        yield server
    shutil.rmtree(server.base)


@pytest.fixture(scope="module")
def running(tmp_path_factory, reference):
    server = cutting_server(tmp_path_factory.mktemp("encore"))
    share_models(reference, server)
    with server:
        yield server
    shutil.rmtree(server.base)


@pytest.fixture
def server(running):
    running.json("/cutter/clear", {})
    return running


@pytest.fixture
def leaves_marks(server):
    yield
    server.forget()


@pytest.fixture(scope="module")
def after_a_kill(reference, running):
    """Every case is cancelled at a seeded call, or killed there, and goes on in a later process."""
    chance, graphs = random.Random(0), {name: make() for name, make in (RESUMED | STATEFUL).items()}
    graphs["killed"] = flux()
    expected = {name: finish(reference, graph) for name, graph in graphs.items()}
    cuts = {name: chance.randrange(5, it.calls) for name, it in expected.items()}
    # The two global counters are changes to their pack, and nothing is recorded after those.
    for name in sorted(graphs, key=lambda it: (it == "killed", it.startswith("global"))):
        cut(running, graphs[name], cuts[name], kill=name in ("global", "killed"))
        name in LEAVE_MARKS and running.forget()
    outcomes = {}
    for name in sorted(graphs, key=lambda it: it == "global"):
        outcomes[name] = expected[name], cuts[name], finish(running, graphs[name])
        name in LEAVE_MARKS and running.forget()
    running.restart()  # the global counters have moved
    return outcomes


@pytest.mark.parametrize("name", [*RESUMED, "killed"])
def test_it_goes_on_where_it_stopped(after_a_kill, name):
    expected, at, outcome = after_a_kill[name]
    assert (outcome.bits, outcome.said) == (expected.bits, "resumed")
    assert outcome.calls == expected.calls - at + 2  # the first and the last recorded call run


@pytest.mark.parametrize("name", STATEFUL)
def test_state_inside_the_call_means_starting_over(after_a_kill, name):
    expected, _, outcome = after_a_kill[name]
    reason = "sampler.unwatchable" if name == "iterator" else "sampler.keeps_state"
    assert outcome[:3] == (expected.bits, expected.calls, reason)


def test_a_cancelled_sampler_goes_on_in_the_same_process_and_leaves_nothing(server, reference):
    graph = flux(steps=50)
    cut(server, graph, 20, sleep=0.01)
    saved = server.json("/encore/stats")["saved_seconds"]
    cut(server, graph, 19)  # two of these calls are checks
    assert server.json("/encore/stats")["saved_seconds"] - saved > 0.17  # 18 calls were replayed
    pages = recorded(server)
    assert finish(server, graph, sleep=0.01) == (finish(reference, graph).bits, 15, "resumed", 37)
    assert "resumed at step 37 of 50" in server.reasons()["sampler"]["reason"]
    assert len(pages) == 38 and not recorded(server) and not any(it.exists() for it in pages)
    server.forget()
    assert finish(server, graph).calls == 0


def test_the_node_and_the_panel_say_where_it_resumed(server, tmp_path):
    with sync_playwright() as playwright, open_page(playwright, server) as page:
        graph = flux(steps=50)
        del graph["sound"]
        ids = load(page, graph)
        open_panel(page)
        server.json("/cutter", {"at": 37, "flush": True})
        queue(page, server, expect="error")
        server.json("/cutter", {})
        queue(page, server)
        wait_for_badge(page, ids["sampler"], "^Resumed at step 37 of 50$")
        page.locator(".encore-panel").get_by_text("resumed at step 37 of 50").first.wait_for()
        page.screenshot(path=tmp_path / "resumed.png")


def test_a_cancel_leaves_nothing_on_a_guider_that_the_host_still_holds(server, reference):
    graph = cases.custom(
        node("BasicGuider", model=["load", 0], conditioning=["pos", 0]), None, "flux"
    )
    cut(server, graph, 6)
    assert finish(server, graph) == (finish(reference, graph).bits, 4, "resumed", 6)
    assert "changed its input" not in server.reasons()["sampler"]["reason"]


def test_a_core_patch_that_a_cancel_left_in_mid_work_is_made_again(server, reference):
    graph = with_momentum(flux())
    reference.forget()
    cut(server, graph, 6)
    assert finish(server, graph, **KEPT) == (finish(reference, graph).bits, 4, "resumed", 6)
    server.forget()
    assert finish(server, graph).calls == 0


def test_a_cancel_in_a_guider_of_two_models_spoils_neither(server, reference):
    graph = cases.custom(
        node("DualModelGuider", model=["load", 0], model_negative=["load", 0], **cases.CONDITIONS),
        model="flux",
    )
    cut(server, graph, 6)
    finish(server, other := flux(), **KEPT)
    assert finish(server, graph)[::2] == (finish(reference, graph).bits, "resumed")
    server.forget()
    assert finish(server, other).calls == 0


@pytest.mark.usefixtures("leaves_marks")
def test_a_packs_patch_keeps_its_state_from_prompt_to_prompt(server, reference):
    for graph in [patched("CountCalls", flux(), place="object") for _ in range(2)]:
        assert finish(server, graph).bits == finish(reference, graph).bits
    assert "changed its input" in server.reasons()["sampler"]["reason"]


@pytest.mark.usefixtures("leaves_marks")
def test_a_patch_that_notes_its_settings_on_the_network_blocks_no_seed_or_text(server, reference):
    graphs = [patched("NoteOnNetwork", flux(), text=["neg", 0]) for _ in range(3)]
    graphs[2]["neg"]["inputs"]["seed"] = 9
    for graph in graphs:
        finish(server, graph, **KEPT)
    for graph in graphs:
        server.forget(), reference.forget()
        assert finish(server, graph)[:2] == (finish(reference, graph).bits, 0)


@pytest.mark.usefixtures("leaves_marks")
def test_a_packs_patch_that_a_cancel_left_in_mid_work_is_not_replayed(server, reference):
    graph = patched("CountCalls", with_momentum(flux()), place="nowhere")
    cut(server, graph, 6)
    cut(reference, graph, 6, flush=False)
    assert finish(server, graph)[:3] == (finish(reference, graph).bits, STEPS, "node.changed_input")


def test_each_seed_is_stored_with_a_scheduled_lora(server):
    graphs = [cases.hooked() for _ in range(2)]
    for graph in graphs:
        graph["sampler"]["inputs"]["seed"] = next(SEEDS)
        bits = finish(server, graph, **KEPT).bits
    server.forget()
    assert finish(server, graphs[1])[:2] == (bits, 0)


@pytest.mark.parametrize("damage", ["cut", "changed", "deleted"])
def test_a_damaged_record_is_used_up_to_the_damage(server, reference, damage):
    graph = flux()
    cut(server, graph, 7)
    page = next(it for it in recorded(server)[6:] if it.stat().st_size > 2000)
    data = page.read_bytes()
    page.unlink()
    if damage != "deleted":
        page.write_bytes(data[:-100] + bytes(100 * (damage == "changed")))
    assert finish(server, graph) == (finish(reference, graph).bits, 5, "resumed", 5)


def test_a_replaced_model_starts_over(server, reference):
    graph = flux()
    graph["load"]["inputs"]["unet_name"] = "replaced.safetensors"
    data = (server.base / "models/diffusion_models/flux.safetensors").read_bytes()
    files = [it.base / "models/diffusion_models/replaced.safetensors" for it in (server, reference)]
    files[0].write_bytes(data)
    cut(server, graph, 6)
    server.forget()
    for file in files:
        file.write_bytes(data[:-1024] + bytes(1024))
    outcome = finish(server, graph)
    assert outcome[:3] == (finish(reference, graph).bits, STEPS, "sampler.file_changed")


def test_other_arithmetic_shows_before_anything_is_replayed(server, reference):
    graph = flux()
    cut(server, graph, 6, error=1e-3)
    outcome = finish(server, graph)
    assert outcome[:3] == (finish(reference, graph).bits, STEPS, "sampler.not_repeated")


@pytest.mark.usefixtures("leaves_marks")
def test_after_a_failed_last_check_momentum_is_put_back_and_nothing_is_stored(server, reference):
    graph = with_momentum(patched("HideLastStep", flux()))
    # APG drops its momentum by itself when the noise rises, so a second patch has to show it.
    graph = patched("DriftOutside", graph)
    cut(server, graph, 6)
    server.forget()
    assert server.json("/stateful/drift-steps") == 6
    outcome = finish(server, graph)
    assert outcome[:3] == (finish(reference, graph).bits, STEPS + 2, "sampler.not_repeated")
    assert "had to start over" in server.reasons()["sampler"]["reason"] and not recorded(server)
    assert server.json("/stateful/drift-steps") == 5 + STEPS  # the server was not put back


@pytest.mark.usefixtures("leaves_marks")
def test_a_core_network_that_keeps_state_is_not_replayed(server):
    cut(server, graph := flux(), 6, memo=True)
    assert finish(server, graph, memo=True)[1:3] == (STEPS, "sampler.keeps_state")


def test_a_rerun_replays_nothing(server):
    graph = flux()
    cut(server, graph, 6)
    graph["sampler"]["inputs"]["encore_rerun"] = "1"
    assert finish(server, graph)[1:3] == (STEPS, "rerun")


def test_a_raised_stop_step_reuses_the_steps_before_it(server, reference):
    finish(server, stopping_at(5))
    for stop, calls, step in ((7, 4, 5), (10_000, 3, 7)):
        bits = finish(reference, stopping_at(stop)).bits
        assert finish(server, stopping_at(stop)) == (bits, calls, "resumed", step)
    assert not recorded(server)


def test_a_patch_that_reads_the_schedule_is_not_replayed_under_another(server, reference):
    finish(server, patched("ReadSchedule", stopping_at(5)))
    graph = patched("ReadSchedule", stopping_at(7))
    assert finish(server, graph) == finish(reference, graph)


def test_a_first_stage_keeps_no_record(server):
    graph = stopping_at(5, seed=next(SEEDS))
    graph["first"] = graph["sampler"]
    second = {"latent_image": ["first", 0], "start_at_step": 5, "end_at_step": 100}
    graph["sampler"] = node("KSamplerAdvanced", **graph["first"]["inputs"] | second)
    assert finish(server, graph).calls == STEPS and not recorded(server)


def test_a_quick_sampler_writes_nothing_and_a_slow_one_is_recorded(server):
    cut(server, flux(), 3, eager=False)
    assert not recorded(server)
    cut(server, graph := flux(steps=40), 5, eager=False, sleep=1.3)
    assert finish(server, graph, eager=False)[2:] == ("resumed", 5)


def test_only_the_last_few_cancelled_runs_keep_their_records(server):
    graphs = [flux() for _ in range(4)]
    for graph in graphs:
        cut(server, graph, 6, most_left=2)
    assert [finish(server, graphs[at]).said for at in (1, 0)] == ["resumed", ""]


def test_a_record_keeps_within_max_size(server, reference):
    graph = flux(steps=30)
    server.json("/encore/settings", {"name": "max_size", "value": "100 kB"})
    try:
        cut(server, graph, 29)
        assert recorded(server) and sum(it.stat().st_size for it in blob_files(server)) <= 100_000
        outcome = finish(server, graph)
    finally:
        server.json("/encore/settings", {"name": "max_size", "value": None})
    assert (outcome.bits, outcome.said) == (finish(reference, graph).bits, "resumed")


# The patch comes last, since nothing is recorded once the probe has wrapped the hooks.
@pytest.mark.parametrize("where", ["Surroundings.before", "Chain.accept", "Chain.append", "patch"])
def test_a_fault_in_resuming_leaves_the_job_whole(server, reference, where):
    graph = flux()
    cut(server, graph, 6)
    if where == "patch":
        server.json("/probe/patches", {"target": "comfy.samplers:CFGGuider.sample", "call": 1})
    else:
        server.json("/cutter/break", {"method": where, "call": 1 if "append" in where else 4})
    outcome = finish(server, graph)
    assert outcome.bits == finish(reference, graph).bits and outcome.calls > 3
    assert "its patch of comfy.samplers:CFGGuider.sample failed" in server.log
    assert where == "patch" or server.json("/cutter/break", {}) == "it failed"


def test_a_model_is_freed_as_soon_as_the_host_lets_go_of_it(tmp_path, reference):
    """One that the collector frees while the host is unloading models ends the host's worker."""
    server = cutting_server(tmp_path)
    share_models(reference, server)
    with server:
        finish(server, flux())  # some first imports keep their callers' frames
        server.forget()
        before = server.json("/cutter/alive", {})
        for name in ("a pack's patch", "APG with momentum"):
            for run in (finish, lambda *given: cut(*given, 4)):
                run(server, RESUMED[name]())
                assert server.json("/cutter/alive", {}) == before + 1
                server.run({"out": node("ProbeShow", value=next(SEEDS))})
                assert server.json("/cutter/alive", {}) == before
