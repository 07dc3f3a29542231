"""The real page, in Chromium."""

import json
import re
import shutil
import uuid

import pytest
from playwright.sync_api import expect, sync_playwright
from support.comfy import STARTER, Server, node, upscale_graph, wait_for
from support.diffusion import text_to_image, write_file
from support.material import ROOT, photo
from support.page import open_page, open_panel

MARKUP = "<img src=x onerror=window.injected=1>"
EXAMPLES = sorted((ROOT / "example_workflows").glob("*.json"))

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("host"), encore="encore")
    server.add_pack("toys"), server.add_pack("wild")
    server.trust("toys", "probes")
    server.add_image("example.png", photo(300, 200))
    write_file(server.base / "models/checkpoints/model.safetensors", 0)
    with server:
        yield server
    shutil.rmtree(server.base / "models")


@pytest.fixture(scope="module")
def browser_page(server):
    with sync_playwright() as playwright, open_page(playwright, server) as page:
        open_panel(page)
        yield page


@pytest.fixture
def page(browser_page, tmp_path):
    browser_page.evaluate("app.loadGraphData({nodes: [], links: [], version: 0.4})")
    yield browser_page
    browser_page.screenshot(path=tmp_path / "last.png")


def setting(page, name, value):
    page.evaluate("([name, value]) => app.extensionManager.setting.set(name, value)", [name, value])


def command(page, name):
    page.evaluate("name => app.extensionManager.command.execute(name)", name)


def wait_for_tab(page, name):
    """A graph is on the canvas before the page opens a tab for it, and with it an undo history."""
    page.wait_for_function(
        "name => app.extensionManager.workflow.activeWorkflow.filename == name", arg=name
    )


def load(page, graph):
    """Returns the ids that the page has for the nodes."""
    ids = {name: str(at + 1) for at, name in enumerate(graph)}
    text = re.sub(
        r'"(\w+)"(?=: \{"class_type|, \d\])', lambda m: f'"{ids[m[1]]}"', json.dumps(graph)
    )
    name = uuid.uuid4().hex
    page.evaluate("([graph, name]) => app.loadApiJson(graph, name)", [json.loads(text), name])
    wait_for_tab(page, name)
    page.evaluate("""() => app.graph.nodes.flatMap((node) => node.widgets ?? [])
        .filter((widget) => widget.value == "randomize")
        .forEach((widget) => widget.value = "fixed")""")
    return ids


def queue(page, server, action=None):
    before = set(server.json("/history"))
    action() if action else page.get_by_test_id("queue-button").click()
    (done,) = wait_for(
        lambda: [h for id, h in server.json("/history").items() if id not in before], 90
    )
    assert done["status"]["status_str"] == "success", done["status"]


def last_run(page):
    return page.locator("[data-section=runs] details").first


def test_miss_then_hit_across_a_restart_from_nodes_found_by_search(page, server):
    names = (
        "Load Image",
        "Load Upscale Model",
        "Upscale Image (Encore)",
        "Inspect Cache (Encore)",
        "Cache Stats (Encore)",
    )
    for at, name in enumerate(names):
        page.mouse.move(900, 800)
        command(page, "Workspace.SearchBox.Toggle")
        page.get_by_role("dialog").get_by_role("combobox").first.fill(name)
        expect(page.get_by_role("dialog").get_by_role("option").first).to_contain_text(name)
        page.keyboard.press("Enter")
        page.get_by_role("dialog").wait_for(state="detached")
        page.mouse.click(900, 800)  # the new node follows the pointer until it is put down
        page.wait_for_function("count => app.graph.nodes.length == count", arg=at + 1)
        page.evaluate(
            "at => app.graph.nodes[at].pos = app.canvas.convertCanvasToOffset("
            "[420 + at % 3 * 330, 160 + (at > 2) * 330])",
            at,
        )
    page.evaluate("""() => {
        const [image, model, up, inspect, stats] = app.graph.nodes;
        model.connect(0, up, 0), image.connect(0, up, 1), up.connect(0, inspect, 0);
        inspect.connect(0, stats, 0);
    }""")
    inspector, stats = (page.locator(".encore-report").nth(at) for at in range(2))
    line = page.locator(".dom-widget").get_by_text(re.compile("(MISS|HIT) →"))
    queue(page, server)
    for place in (last_run(page), line):
        expect(place).to_contain_text("MISS → WRITE")
    expect(inspector).to_have_value(re.compile("MISS → WRITE"))

    server.stop()
    expect(page.locator(".encore-notice")).to_contain_text("No connection")
    server.start()
    expect(page.locator(".encore-notice")).to_be_empty()
    queue(page, server)
    for place in (last_run(page), line):
        expect(place).to_contain_text("HIT → READ")
    expect(inspector).to_have_value(re.compile("HIT → READ"))
    expect(stats).to_have_value(re.compile("1 validated hits"))
    expect(page.locator(".encore-headline")).to_contain_text("50%")
    assert page.evaluate("app.graph.nodes[2].badges.at(-1)().text").startswith("cached, saved")

    page.get_by_role("searchbox", name="Search").focus()
    for _ in ("sort", "pin", "delete"):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing is stored yet.")).to_be_visible()
    server.json("/free", {"free_memory": True})
    queue(page, server)
    expect(last_run(page)).to_contain_text(re.compile(r"MISS → WRITEbuilt in"))


@pytest.mark.persistence
def test_badges_come_and_go_in_the_vue_renderer_and_rerun_ignores_the_cache(page, server):
    setting(page, "Comfy.VueNodes.Enabled", True)
    ids = load(page, text_to_image(seed=7))
    badge = page.locator(f'[data-node-id="{ids["decode"]}"]').get_by_text("cached, saved")
    queue(page, server)
    server.json("/free", {"free_memory": True})
    queue(page, server)
    expect(badge).to_be_visible()

    last_run(page).get_by_role("button", name="ToyDecode").click()
    assert page.evaluate("Object.keys(app.canvas.selected_nodes)") == [ids["decode"]]
    page.locator(f'[data-node-id="{ids["decode"]}"]').get_by_text("ToyDecode").click(button="right")
    queue(page, server, page.get_by_text("Run this node again, ignoring the cache").click)
    expect(last_run(page)).to_contain_text("a rerun was asked for")
    expect(badge).to_have_count(0)
    setting(page, "Comfy.VueNodes.Enabled", False)


def test_markup_in_a_title_or_a_file_name_stays_text(page, server):
    server.add_image(f"{MARKUP}.png", photo(40, 30))
    page.evaluate("app.refreshComboInNodes()")
    ids = load(page, upscale_graph(f"{MARKUP}.png"))
    page.evaluate("([id, title]) => app.graph.getNodeById(id).title = title", [ids["up"], MARKUP])
    queue(page, server)
    expect(last_run(page)).to_contain_text(MARKUP)
    expect(page.locator(".encore-entry").first).to_contain_text(MARKUP)
    assert page.evaluate("window.injected") is None


@pytest.mark.persistence
def test_trusting_a_pack_and_clearing_ask_first(page, server):
    graph = text_to_image(seed=8)
    graph["patch"] = node("WildPassMODEL", value=["ckpt", 0])
    graph["sampler"]["inputs"]["model"] = ["patch", 0]
    load(page, graph)
    queue(page, server)
    last_run(page).get_by_role("button", name=re.compile(r"Trust wild \(would save")).click()
    page.get_by_role("button", name="Confirm").click()
    wait_for(lambda: "wild" in server.json("/encore/settings")["trusted_packs"]["text"])

    page.locator(".encore-panel").get_by_role("button", name="Clear").click()
    assert server.json("/encore/stats")["entries"]
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Nothing is stored yet.")).to_be_visible()


def test_a_limit_typed_in_the_settings_dialog_applies_once_it_is_whole(page, server):
    command(page, "Comfy.ShowSettingsDialog")
    page.get_by_role("dialog").get_by_text("Encore", exact=True).first.click()
    field = page.locator('[id="Encore.max_size"]')
    field.fill("2GB")
    page.wait_for_timeout(700)
    assert server.json("/encore/stats")["max_size"] == 20 * 10**9
    field.fill("200GB")
    page.keyboard.press("Escape")
    page.get_by_role("dialog").wait_for(state="detached")
    wait_for(lambda: server.json("/encore/stats")["max_size"] == 200 * 10**9)


def test_stock_upscalers_are_swapped_with_their_links_and_undo(page, server):
    def wiring():
        prompt = page.evaluate("app.graphToPrompt()")["output"]
        names = {id: n["class_type"] for id, n in prompt.items()}
        links = ((id, v) for id, n in prompt.items() for v in n["inputs"].values())
        return sorted((names[v[0]], names[id]) for id, v in links if isinstance(v, list))

    graph = upscale_graph("example.png", upscaler="ImageUpscaleWithModel")
    graph["again"] = node("ImageUpscaleWithModel", upscale_model=["model", 0], image=["up", 0])
    graph["last"] = node("PreviewImage", images=["again", 0])
    ids = load(page, graph)
    page.evaluate(
        "id => app.graph.convertToSubgraph(new Set([app.graph.getNodeById(id)]))", ids["again"]
    )
    page.evaluate("app.loadGraphData(app.graph.serialize())")  # as saved and opened again
    before = wiring()
    command(page, "Encore.SwapUpscalers")
    assert wiring() == sorted(
        tuple(n.replace("ImageUpscaleWithModel", "EncoreUpscale") for n in pair) for pair in before
    )
    command(page, "Comfy.Undo")
    assert wiring() == before


@pytest.mark.parametrize("format", ["png", "webp"])
def test_a_saved_file_opens_as_its_workflow(page, server, format):
    options = {"upscaler": "EncoreUpscaleToFile", "filename_prefix": format, "format": format}
    ids = load(page, upscale_graph("example.png", **options))
    page.evaluate("id => app.graph.getNodeById(id).title = '放大'", ids["up"])
    queue(page, server)
    page.evaluate("app.loadGraphData({nodes: [], links: [], version: 0.4})")
    page.locator("#comfy-file-input").set_input_files(
        server.base / "output" / f"{format}_00001_.{format}"
    )
    wait_for_tab(page, f"{format}_00001_")
    assert page.evaluate("id => app.graph.getNodeById(id).title", ids["up"]) == "放大"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_every_example_loads_and_runs_on_stand_in_models(page, server, checkpoint, example):
    assert example.stem in server.json("/workflow_templates")["encore"]
    assert example.with_suffix(".jpg").exists()
    workflow = json.loads(example.read_bytes())
    for made in workflow["nodes"]:
        for model in made["properties"].get("models", ()):
            stand_in = (
                checkpoint if model["directory"] == "checkpoints" else ROOT / "models" / STARTER
            )
            shutil.copyfile(stand_in, server.base / "models" / model["directory"] / model["name"])
        if made["type"] == "EmptyLatentImage":
            made["widgets_values"] = [64, 64, 1]
    page.evaluate("app.refreshComboInNodes()")
    page.evaluate("workflow => app.loadGraphData(workflow)", workflow)
    assert page.evaluate("app.graph.nodes.every((n) => n.type in LiteGraph.registered_node_types)")
    queue(page, server)


@pytest.mark.persistence
def test_help_tooltips_and_chinese_for_every_node(page, server):
    chinese = server.json("/i18n")["zh"]["nodeDefs"]
    ours = {
        name: info
        for name, info in server.json("/object_info").items()
        if name.startswith("Encore")
    }
    assert set(ours) == set(chinese) and len(ours) == 4
    for name, info in ours.items():
        inputs = info["input"].get("required", {}) | info["input"].get("optional", {})
        assert all(spec[1]["tooltip"] for spec in inputs.values()) and info["search_aliases"]
        assert set(inputs) == set(chinese[name]["inputs"])
        for page_name in (f"{name}.md", f"{name}/zh.md"):
            assert server.request(f"/extensions/encore/docs/{page_name}")[0] == 200
    load(page, text_to_image(seed=9))
    queue(page, server)
    setting(page, "Comfy.Locale", "zh")
    page.locator(".encore-tab-button").click()
    open_panel(page)
    expect(page.locator(".encore-panel")).to_contain_text("最近的运行")
    expect(last_run(page)).to_contain_text("已运行")
    assert "because" not in last_run(page).inner_text()
    setting(page, "Comfy.Locale", "en")
