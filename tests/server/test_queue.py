"""The queue through kills of the real host. The tests follow one host, and so run in order."""

import json
import shutil
import uuid

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support.comfy import Server, node, wait_for
from support.diffusion import real, text_to_image
from support.material import photo
from support.page import open_page

TOKEN = "a-token-of-the-account"
SEEDS = (11, 22, 33, 44, 55)


def queue(server, prompt, user="default", **request):
    body = {"prompt": prompt, "client_id": server.client, **request}
    status, answer = server.request("/prompt", body, {"Comfy-User": user})
    assert status == 200 and not json.loads(answer)["node_errors"], answer
    return json.loads(answer)["prompt_id"]


def ask(server, route, body=None, user="default"):
    status, answer = server.request(f"/encore/{route}", body, {"Comfy-User": user})
    assert status == 200, answer
    return json.loads(answer)


def unfinished(server, user="default"):
    return {job["id"]: job for job in ask(server, "unfinished", user=user)["jobs"]}


def show(value):
    return {"out": node("ProbeShow", value=value)}


def gated(server, name):
    (server.base / name).touch()
    return {"gate": node("Gate", value=name, name=name), **show(["gate", 0])}


def journal_files(server):
    return list((server.store / "queue").glob("*/*.job"))


def kill_at_gate(server, name, jobs):
    wait_for(lambda: f"At the gate {name}." in server.log, 300)
    wait_for(lambda: len(journal_files(server)) == jobs and any(server.store.rglob("*.started")))
    server.process.kill()
    server.process.wait()


def finish(server):
    wait_for(lambda: not server.json("/prompt")["exec_info"]["queue_remaining"], 300)
    return server.json("/history")


def queue_pictures(server):
    ids = []
    for seed in SEEDS:
        graph = real(text_to_image(seed))
        graph["gate"] = node("Gate", value=["sampler", 0], name=f"seed {seed}")
        graph["decode"]["inputs"]["samples"] = ["gate", 0]
        graph["out"] = node("SaveImage", images=["decode", 0], filename_prefix="Harbour")
        workflow = {"id": "harbour", "nodes": [], "extra": {"seed": seed, "note": "\u6e2f <b>"}}
        extra = {"extra_pnginfo": {"workflow": workflow}, "auth_token_comfy_org": TOKEN}
        ids.append(queue(server, graph, extra_data={**extra, "hf_access_token": TOKEN}))
    return ids


def pictures(server):
    found = []
    for path in sorted((server.base / "output").glob("Harbour*.png")):
        with Image.open(path) as image:
            found.append((image.tobytes(), image.text["prompt"], image.text["workflow"]))
    return found


def make_server(folder, checkpoint, **options):
    server = Server(folder, **options)
    server.add_pack("waiting")
    (folder / "models/checkpoints").mkdir()
    (folder / "models/checkpoints/model.safetensors").hardlink_to(checkpoint)
    return server


@pytest.fixture(scope="module")
def server(tmp_path_factory, checkpoint):
    with make_server(tmp_path_factory.mktemp("host"), checkpoint, encore="encore") as server:
        yield server
    shutil.rmtree(server.base / "models")


def test_five_prompts_a_kill_and_one_click_give_the_pictures_of_an_unbroken_run(
    server, checkpoint, tmp_path
):
    (server.base / "seed 22").touch()
    ids = queue_pictures(server)
    kill_at_gate(server, "seed 22", jobs=4)
    assert not any(TOKEN in path.read_text() for path in journal_files(server))
    (server.base / "seed 22").unlink()
    with make_server(tmp_path / "stock", checkpoint, encore=None) as stock:
        queue_pictures(stock), finish(stock)

    server.start()
    assert list(unfinished(server)) == ids[1:] and not finish(server)
    with sync_playwright() as playwright, open_page(playwright, server) as page:
        page.evaluate("""() => {
            window.seen = new Set();
            app.api.addEventListener("progress", ({ detail }) => seen.add(detail.prompt_id));
        }""")
        warnings = []
        page.on("console", lambda said: "resumed job" in said.text and warnings.append(said.text))
        offer = page.locator(".encore-offer")
        expect(offer).to_contain_text("4 jobs did not finish", timeout=60_000)
        page.screenshot(path=tmp_path / "offer.png")
        offer.get_by_role("button", name="Resume").click()
        expect(offer).to_have_count(0, timeout=60_000)
        page.wait_for_function("id => seen.has(id)", arg=ids[-1], timeout=300_000)
        assert list(finish(server)) == ids[1:] and not warnings
    assert len(set(pictures(stock))) == 5 and pictures(server) == pictures(stock)
    wait_for(lambda: not journal_files(server))


def test_a_job_leaves_the_journal_however_it_ends(server):
    running = queue(server, gated(server, "ends"))
    waiting = [queue(server, show(number), front=number % 3 == 0) for number in range(20)]
    queue(server, show("twice"), prompt_id=waiting[5])
    wait_for(lambda: len(journal_files(server)) == 22)
    server.json("/queue", {"delete": waiting[:2]})
    wait_for(lambda: len(journal_files(server)) == 20)
    server.json("/queue", {"clear": True})
    wait_for(lambda: len(journal_files(server)) == 1)
    server.json("/interrupt", {"prompt_id": running})
    wait_for(lambda: not journal_files(server))


@pytest.fixture(scope="module")
def left(server):
    """Jobs of each kind, left by a kill to a host that resumes unasked and has several users."""
    for name in ("gone", "changed", "saved again"):
        server.add_image(f"{name}.png", photo(8, 8))

    def loading(name):
        return {"image": node("LoadImage", image=f"{name}.png"), **show(["image", 0])}

    ids = {"crashes": queue(server, gated(server, "crashes"))}
    wait_for(lambda: "At the gate crashes." in server.log)
    prompts = {
        "gone": loading("gone"),
        "changed": loading("changed"),
        "saved again": {**loading("saved again"), "stray": node("LoadImage", image="gone.png")},
        "rolled": {"seed": node("Rerolled", seed=0), **show(["seed", 0])},
        "list": show({"__value__": [1, 2, 3]}),
        "paid": {"out": node("Paid")},
        "node gone": {"out": node("Dropped")},
        "half valid": {"choice": node("Choice", option="old"), **show("valid")},
    }
    ids |= {name: queue(server, prompt) for name, prompt in prompts.items()}
    ids["front"] = queue(server, show("front"), front=True)
    (rolled,) = (i for i in server.json("/queue")["queue_pending"] if i[1] == ids["rolled"])
    ids["seed"] = rolled[2]["seed"]["inputs"]["seed"]
    kill_at_gate(server, "crashes", jobs=10)

    (server.base / "input/gone.png").unlink()
    server.add_image("changed.png", photo(8, 8)[::-1])
    server.add_image("saved again.png", photo(8, 8))
    server.environ = {"ENCORE_RESUME": "auto", "WAITING_UPDATED": "1"}
    server.flags = ["--multi-user"]
    server.start()
    wait_for(lambda: "resumed 5 of 10" in server.log)
    ids["ann"] = queue(server, {"out": node("Paid")}, user="ann")
    kill_at_gate(server, "crashes", jobs=11)
    server.start()
    wait_for(lambda: "resumed 4 of 11" in server.log)
    return ids


def test_resumed_jobs_keep_their_order_seeds_and_values(server, left):
    history = finish(server)
    assert list(history) == [left[name] for name in ("front", "saved again", "rolled", "list")]
    shown = [history[left[name]]["outputs"]["out"]["text"][0] for name in ("rolled", "list")]
    assert shown == [str(left["seed"]), "list(1, 2, 3)"]


def test_what_cannot_run_or_should_not_run_unasked_is_reported(server, left):
    jobs = unfinished(server)
    said = {
        name: (jobs[id]["problem"] or jobs[id]["held"])["text"]
        for name, id in left.items()
        if id in jobs
    }
    assert said == {
        "crashes": "it was running in 2 crashes",
        "gone": "gone.png is gone",
        "changed": "changed.png has changed since the job was queued",
        "paid": "Paid may cost money",
        "node gone": "the node Dropped is no longer installed",
        "half valid": "Choice no longer accepts its option",
    }
    blocked = [left[name] for name in ("gone", "changed", "node gone", "half valid")]
    answer = ask(server, "resume", {"ids": blocked})
    assert answer["resumed"] == [] and [job["id"] for job in answer["refused"]] == blocked
    server.add_image("gone.png", photo(8, 8))
    assert unfinished(server)[left["gone"]]["problem"] is None
    assert ask(server, "resume", {"ids": blocked})["resumed"] == [left["gone"]]


def test_each_user_has_only_their_own_jobs(server, left):
    assert list(unfinished(server, "ann")) == [left["ann"]]
    assert left["ann"] not in unfinished(server)
    assert server.request(f"/encore/unfinished?id={left['ann']}")[0] == 404
    assert ask(server, "discard", {}, "bob") == {"discarded": []}
    assert ask(server, "resume", {"ids": [left["ann"]]}, "bob")["resumed"] == []
    for expected in ([left["ann"]], []):
        assert ask(server, "resume", {"api_key_comfy_org": TOKEN}, "ann")["resumed"] == expected
    assert finish(server)[left["ann"]]["outputs"]["out"]["text"] == [TOKEN]


@pytest.mark.parametrize("body", [{"id": "x"}, {"ids": "x"}, {"ids": None}, {"ids": [1]}])
def test_a_malformed_request_is_not_taken_to_mean_every_job(server, left, body):
    before = unfinished(server)
    assert [server.request(f"/encore/{name}", body)[0] for name in ("resume", "discard")] == [
        400
    ] * 2
    assert unfinished(server) == before != {}


def test_discard_and_clear_empty_the_journal(server, left):
    assert ask(server, "discard", {"ids": [left["paid"], str(uuid.uuid4())]})["discarded"] == [
        left["paid"]
    ]
    assert len(unfinished(server)) == 4
    queue(server, gated(server, "cleared"))
    wait_for(lambda: len(journal_files(server)) == 5)
    server.json("/encore/clear", {})
    wait_for(lambda: not journal_files(server))
    assert unfinished(server) == {}


def test_an_orderly_exit_keeps_the_queue_and_is_no_crash(server, left):
    (server.base / "cleared").unlink()
    queue(server, gated(server, "exit")), queue(server, show("waits"))
    wait_for(lambda: "At the gate exit." in server.log)
    server.stop()
    (started,) = server.store.rglob("*.started")
    assert len(journal_files(server)) == 2 and started.read_text() == "stopped"
