import ast
import json

import pytest
from support.comfy import Server, node, upscale_graph, wait_for
from support.material import photo

KEY = "0" * 32


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("host"), environ={"ENCORE_TTL": "1d"}) as server:
        yield server


def store_upscale(server, name, width):
    server.add_image(name, photo(width, 30))
    server.run(upscale_graph(name), lines=["up"])
    return server.json("/encore/entries")["entries"][0]


def finish(server, job):
    assert server.request(f"/encore/{job}", {})[0] == 202
    return wait_for(lambda: server.json("/encore/stats")["job"].get("result"))


def test_entries_can_be_searched_sorted_and_paged(server):
    for name, width in (("100%.png", 60), ("100x.png", 90), ("other.png", 30)):
        entry = store_upscale(server, name, width)

    def names(query):
        page = server.json(f"/encore/entries?{query}")
        return [entry["label"].split(".")[0] for entry in page["entries"]], page["more"]

    assert names("search=100%25") == (["100%"], False)
    assert names("search=OTHER") == (["other"], False)
    assert names("sort=size&limit=2") == (["100x", "100%"], True)
    assert names("sort=size&limit=2&offset=2") == (["other"], False)
    assert server.request(f"/api/encore/thumbnail?key={entry['key']}")[1][8:12] == b"WEBP"


def test_a_pin_outlasts_limits_that_apply_without_a_restart(server):
    pinned = store_upscale(server, "pinned.png", 31)
    store_upscale(server, "plain.png", 32)
    server.json("/encore/pin", {"key": pinned["key"], "pinned": True})
    server.json("/encore/settings", {"name": "max_entries", "value": "1"})
    assert wait_for(lambda: server.json("/encore/stats")["job"].get("result"))["entries"] >= 1
    assert finish(server, "prune")["entries"] == 0
    assert [entry["key"] for entry in server.json("/encore/entries")["entries"]] == [pinned["key"]]
    server.json("/encore/settings", {"name": "max_entries", "value": None})
    assert finish(server, "verify")["entries"] == finish(server, "clear")["entries"] == 1
    assert server.json("/encore/runs") == {"runs": []}


def test_a_result_has_the_same_size_and_build_time_wherever_it_shows(server):
    entry = store_upscale(server, "same.png", 41)
    made = server.reasons()["up"]
    server.forget()
    server.run(upscale_graph("same.png"))
    restored = server.reasons()["up"]
    assert (made["state"], restored["state"]) == ("stored", "restored")
    for name in ("size", "build_seconds"):
        assert made[name] == pytest.approx(entry[name]) == restored[name]


def test_an_upscale_says_why_it_ran(server):
    store_upscale(server, "why.png", 42)
    server.run(upscale_graph("why.png", scale=1.5), lines=["up"])
    assert server.reasons()["up"]["reason"].startswith("ran because the scale changed")


@pytest.mark.persistence
def test_a_node_that_the_host_held_is_never_called_unneeded(server):
    store_upscale(server, "twice.png", 43)
    server.run(upscale_graph("twice.png"))
    assert {node["outcome"] for node in server.reasons().values()} == {"held"}

    server.json("/encore/settings", {"name": "persist", "value": "off"})
    try:
        server.run(upscale_graph("twice.png", scale=1.5), lines=["up"])
        assert set(server.reasons()) == {"up", "out"}
    finally:
        server.json("/encore/settings", {"name": "persist", "value": None})


def test_an_examples_photo_never_replaces_a_users_file(server):
    (file := server.base / "input" / "encore-cat.jpg").write_bytes(b"mine")
    server.json("/encore/example-photo", {"name": file.name})
    assert file.read_bytes() == b"mine"


def test_metrics_the_stats_node_and_resetting(server):
    server.json("/encore/reset-counters", {})
    server.add_image("counted.png", photo(33, 30))
    graph = {**upscale_graph("counted.png"), "stats": node("EncoreCacheStats", after=["up", 0])}
    graph["out"] = node("ProbeShow", value=["stats", 1])
    for _ in range(2):
        run = server.run(graph)
        assert "stats" in run.executed and "1 stored" in run.outputs["stats"]["text"][0]
    assert json.loads(ast.literal_eval(run.outputs["out"]["text"][0]))["misses"] == 1
    text = server.request("/encore/metrics")[1].decode()
    assert "# TYPE encore_misses_total counter\nencore_misses_total 1\n" in text


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("entries?sort=1;DROP", None, 400, "sort must be"),
        ("entries?limit=-1", None, 400, "limit must be"),
        ("entries?limit=100000", None, 400, "limit must be"),
        ("thumbnail?key=../../x", None, 400, "hexadecimal"),
        (f"thumbnail?key={KEY}", None, 404, "no thumbnail"),
        ("delete", {"key": KEY}, 404, "no entry"),
        ("gallery?sort=used", None, 400, "sort must be"),
        ("forecast?scale=2&width=9", None, 400, "both set the size"),
        ("forecast?tile=inf", None, 400, "infinity"),
        ("example-photo", {"name": "../First upscale.jpg"}, 400, "name must be one of"),
        ("delete", {"keys": "all"}, 400, "a list"),
        ("delete", {"key": 5}, 400, "a string"),
        ("pin", {"key": KEY, "pinned": "yes"}, 400, "true or false"),
        ("clear", b"{", 400, "not a JSON object"),
        ("clear", [], 400, "not a JSON object"),
        ("settings", {"name": "always_run", "value": "a\ncache_dir = /"}, 400, "one line"),
        ("delete", {"key": "x" * 1_000_000}, 400, "at most"),
        ("settings", {"name": "cache_dir", "value": "/tmp"}, 400, "over HTTP"),
        ("settings", {"name": "remote", "value": "s3://x"}, 400, "over HTTP"),
        ("settings", {"name": "Cache-Dir", "value": "/tmp"}, 400, "no setting"),
        ("settings", {"name": "max_size", "value": "lots"}, 400, "such as 20GB"),
        ("settings", {"name": "ttl", "value": "2d"}, 400, "ENCORE_TTL"),
    ],
)
def test_a_bad_request_gets_a_sentence(server, path, body, status, cause):
    got, answer = server.request(f"/encore/{path}", body)
    assert got == status and cause in json.loads(answer)["error"]


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded"])
def test_what_a_foreign_page_can_send_changes_nothing(server, kind):
    entry = store_upscale(server, "kept.png", 40 + len(kind))
    assert server.request("/encore/clear", {}, {"Content-Type": kind, "Origin": "null"})[0] == 415
    assert server.request("/encore/clear")[0] in (404, 405)
    assert server.json("/encore/entries")["entries"][0]["key"] == entry["key"]


def test_with_several_users_no_name_or_picture_is_given_away(tmp_path):
    with Server(tmp_path, "--multi-user") as server:
        store_upscale(server, "private.png", 30)
        entry = store_upscale(server, "private.png", 31)
        for path in ("entries", "gallery", "runs", "runs?client=other", "stats", "metrics"):
            assert b"private.png" not in server.request(f"/encore/{path}")[1]
        assert len(server.json("/encore/entries?search=nothing")["entries"]) == 2
        assert server.request(f"/encore/thumbnail?key={entry['key']}")[0] == 404
        assert b"private.png" in server.request(f"/encore/runs?client={server.client}")[1]
