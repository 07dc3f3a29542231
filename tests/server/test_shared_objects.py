"""State that a sampler leaves in a guider, and results that come with a live object beside them."""

import pytest
from support.comfy import node, shown
from support.diffusion import text_to_image
from support.toys import SEEDS, run, toy_server

pytestmark = pytest.mark.persistence


@pytest.fixture(scope="module", params=[["--cache-classic"], []], ids=["classic", "default"])
def running(tmp_path_factory, request):
    with toy_server(tmp_path_factory.mktemp("host"), *request.param) as server:
        yield server


@pytest.fixture
def server(running):
    running.forget()
    yield running
    assert "Encore: its patch" not in running.log and "gave another" not in running.log


def guided(seed, latent="empty"):
    return node("ToyGuided", guider=["guider", 0], latent_image=[latent, 0], seed=seed)


def with_guider(seed):
    guider = node("ToyGuider", model=["ckpt", 0], positive=["pos", 0])
    return text_to_image(seed) | {"guider": guider, "sampler": guided(seed)}


def computed_afresh(server, graph):
    server.json("/encore/settings", {"name": "persist", "value": "off"})
    try:
        server.forget()
        return shown(server.run(graph))
    finally:
        server.json("/encore/settings", {"name": "persist", "value": None})


def test_each_seed_gets_a_new_guider_and_is_stored(server):
    graphs = [with_guider(next(SEEDS)) for _ in range(3)]
    firsts = [run(server, graph) for graph in graphs]
    assert set(firsts[2].executed) == {"guider", "sampler", "decode", "out"}
    for graph, first in zip(graphs, firsts, strict=True):
        again = run(server, graph, anew=True)
        assert set(again.executed) == {"out"}
        assert shown(again) == shown(first) == computed_afresh(server, graph)


def test_a_guiders_state_does_not_count_against_its_model_or_conditioning(server):
    run(server, with_guider(next(SEEDS)))
    plain = text_to_image(next(SEEDS))
    done = run(server, plain)
    assert "ckpt" not in done.executed and done.reasons["sampler"]["state"] != "ran"
    assert set(run(server, plain, anew=True).executed) == {"out"}


def test_a_guider_keeps_what_an_earlier_stage_left_in_it(server):
    """The host holds the first stage's result, and would not put its state into a new guider."""
    graph = with_guider(next(SEEDS))
    graph["first"], graph["sampler"] = graph["sampler"], guided(0, "first")
    run(server, graph)
    graph["sampler"] = guided(next(SEEDS), "first")
    done = run(server, graph)
    assert set(done.executed) == {"sampler", "decode", "out"}
    assert shown(done) == computed_afresh(server, graph)


def in_two_stages(first, second):
    graph = with_guider(first)
    graph["first"], graph["between"] = graph["sampler"], node("ToySlow", value=["first", 0])
    return graph | {"sampler": guided(second, "between")}


def test_both_stages_get_the_same_new_guider(server):
    run(server, in_two_stages(next(SEEDS), 1))
    done = run(server, graph := in_two_stages(next(SEEDS), 1))
    assert set(run(server, graph, anew=True).executed) == {"out"}
    assert shown(done) == computed_afresh(server, graph)


@pytest.mark.parametrize("held", ["first", "between"])
def test_a_stage_that_was_restored_runs_once_a_later_prompt_needs_its_state(server, held):
    seed, preview = next(SEEDS), {"preview": node("ProbeShow", value=[held, 0])}
    run(server, in_two_stages(seed, 1) | preview)
    assert held in run(server, in_two_stages(seed, 1) | preview, anew=True).restored
    done = run(server, graph := in_two_stages(seed, 2) | preview)
    assert "first" in done.executed and "preview" not in done.executed
    assert shown(done) == computed_afresh(server, graph)


def side_by_side(seed, order):
    graph = with_guider(seed)
    graph["first"], graph["beside"] = graph["sampler"], guided(seed + 1000)
    alone = graph | {"out": node("ProbeShow", value=["first", 0])}
    joined = node("LatentSubtract", samples1=[order[0], 0], samples2=[order[1], 0])
    return alone, graph | {"joined": joined, "out": node("ProbeShow", value=["joined", 0])}


@pytest.mark.parametrize("order", [("first", "beside"), ("beside", "first")])
def test_a_sampler_that_waits_for_its_loaders_keeps_its_turn(server, order):
    alone, both = side_by_side(next(SEEDS), order)
    run(server, alone)
    assert shown(run(server, both, anew=True)) == computed_afresh(server, both)


@pytest.mark.parametrize("outputs", [("first", "beside"), ("beside", "first")])
@pytest.mark.parametrize("way", ["lazy input", "expansion"])
def test_a_node_that_comes_back_for_its_turn_keeps_the_order(server, way, outputs):
    _, graph = side_by_side(next(SEEDS), outputs)
    if way == "expansion":
        graph["beside"]["class_type"] = "WildExpandGuided"
    else:
        choices = {"on_true": ["first", 0], "on_false": ["empty", 0]}
        graph["switch"] = node("ComfySwitchNode", switch=False, **choices)
        graph["beside"]["inputs"]["latent_image"] = ["switch", 0]
        graph["slow"] = node("ToySlow", value=["empty", 0])
        graph["first"]["inputs"]["latent_image"] = ["slow", 0]
    run(server, with_guider(next(SEEDS)))  # so that the nodes before the samplers can be skipped
    results = [shown(run(server, graph, anew=True)) for _ in range(2)]
    assert results == [computed_afresh(server, graph)] * 2


def test_a_restored_stage_leaves_its_state_for_a_sampler_that_is_added_beside_it(server):
    alone, both = side_by_side(next(SEEDS), ("first", "beside"))
    run(server, alone)
    without_restoring = shown(run(server, both))
    assert run(server, alone, anew=True).restored == {"first"}
    assert shown(run(server, both)) == without_restoring


def test_a_restored_stage_is_told_from_an_earlier_one_with_the_same_settings(server):
    graph = in_two_stages(next(SEEDS), 1) | {"out": node("ProbeShow", value=["sampler", 0])}
    more = graph | {"beside": guided(2, "between"), "o": node("ProbeShow", value=["beside", 0])}
    run(server, graph)
    without_restoring = shown(run(server, more), "o")
    assert run(server, graph, anew=True).restored == {"sampler"}
    assert shown(run(server, more), "o") == without_restoring


def test_an_old_stage_runs_again_if_its_guider_has_been_made_again_since(tmp_path):
    old, other = with_guider(seed := next(SEEDS)), with_guider(next(SEEDS))
    graph = with_guider(seed)
    graph["first"], graph["sampler"] = graph["sampler"], guided(1, "first")
    with toy_server(tmp_path, "--cache-lru", "50") as server:
        run(server, other), run(server, old, anew=True), run(server, other)
        assert shown(run(server, graph)) == computed_afresh(server, graph)


def test_a_second_sampler_beside_a_guided_one_is_restored_too(server):
    graph = with_guider(next(SEEDS))
    graph["first"], graph["sampler"] = graph["sampler"], text_to_image(1)["sampler"]
    graph["sampler"]["inputs"]["latent_image"] = ["first", 0]
    run(server, graph)
    assert set(run(server, graph, anew=True).executed) == {"out"}


@pytest.fixture
def detailed():
    graph = text_to_image(next(SEEDS))
    graph["detail"] = node("ToyDetailer", model=["ckpt", 0], latent_image=["sampler", 0])
    return graph | {"out": node("ProbeShow", value=["detail", 0])}


def test_a_result_is_restored_without_the_live_output_that_nothing_takes(server, detailed):
    first, again = run(server, detailed), run(server, detailed, anew=True)
    assert set(again.executed) == {"out"} and shown(again) == shown(first)


@pytest.mark.parametrize("source", ["detail", "twin"])
@pytest.mark.parametrize("anew", [False, True])
def test_a_node_runs_once_its_live_output_is_taken(server, detailed, source, anew):
    run(server, detailed)
    assert run(server, detailed, anew=True).restored == {"detail"}
    detailed["twin"] = detailed["detail"]
    detailed["more"] = node("ToyDetailer", model=[source, 1], latent_image=["detail", 0])
    detailed["out"] = node("ProbeShow", value=["more", 0])
    assert shown(run(server, detailed, anew=anew)) == computed_afresh(server, detailed)


@pytest.mark.parametrize("way", ["input", "result"])
def test_an_expansion_gets_a_live_output_that_is_not_connected(server, detailed, way):
    run(server, detailed)
    detailed["take"] = node("WildTakeSibling", value=["detail", 0], way=way)
    detailed["more"] = node("ToyDetailer", model=["take", 0], latent_image=["empty", 0])
    detailed["out"] = node("ProbeShow", value=["more" if way == "result" else "take", 0])
    assert shown(run(server, detailed, anew=True)) == computed_afresh(server, detailed)
