"""Each way of hiding an input, in a node that patches the model, against a host without Encore."""

import pytest
from support import hiding
from support.comfy import shown
from support.diffusion import text_to_image
from support.toys import run, toy_server

pytestmark = pytest.mark.persistence

WAYS = [way for way in hiding.WAYS if way not in ("replaces_function", "flips_switch")]


def graph_of(server, way, seed=1):
    graph = text_to_image(seed)
    graph["hide"] = hiding.hider(server, way, "MODEL", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["hide", 0]
    return graph


def started(server, weather):
    server.stop()
    hiding.set_weather(server, weather), hiding.set_weather_at_start([server], weather)
    return server.start()


@pytest.fixture(scope="module")
def rounds(tmp_path_factory):
    """By weather, each way's run in a new process: 0 and 1 without Encore; 0, 1 and 0 with it."""
    found = []
    for encore, weathers in ((None, (0, 1)), ("encore", (0, 1, 0))):
        server = toy_server(tmp_path_factory.mktemp("host"), "--cache-classic", encore=encore)
        hiding.add_hiders(server, WAYS), hiding.set_weather_at_start([server], 0)
        runs = run if encore else type(server).run
        with server:
            for weather in weathers:
                started(server, weather)
                found.append({way: runs(server, graph_of(server, way)) for way in WAYS})
    return found[:2], found[2:]


@pytest.mark.parametrize("way", [way for way in WAYS if way not in hiding.RANDOM])
def test_the_result_follows_the_hidden_input(rounds, way):
    plain, cached = ([shown(runs[way]) for runs in side] for side in rounds)
    assert cached == [*plain, plain[0]]
    assert plain[0] != plain[1] or way in (*hiding.OTHERS, "seeds")


@pytest.mark.parametrize("way", [way for way in hiding.KEYED if way != "size"])
def test_what_can_be_keyed_is_restored_with_no_loader(rounds, way):
    """A file that is only measured counts by its time too, so writing it again is a miss."""
    assert set(rounds[1][2][way].executed) == {"out"}


@pytest.mark.parametrize("way", [*hiding.RANDOM, *hiding.UNKEYED])
def test_what_cannot_be_keyed_runs_and_is_named(rounds, way):
    assert f"because Hide {way} MODEL #hide" in rounds[1][2][way].reasons["sampler"]["reason"]
