"""The real page, in Chromium: the canvas in both renderers, then the panel and the settings."""

# ruff: noqa: RUF001

import itertools
import json
import re
import shutil
import time

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from support.comfy import STARTER, node, upscale_graph, wait_for
from support.diffusion import text_to_image, write_file
from support.forked import ForkedServer
from support.material import ROOT, photo
from support.page import (
    choose_from_menu,
    close_tabs,
    command,
    load,
    open_page,
    open_panel,
    queue,
    set_widget,
    setting,
    switch_to,
    wait_for_badge,
    wait_for_tab,
    widget_value,
)

MARKUP = "<img src=x onerror=window.injected=1>"
EXAMPLES = sorted((ROOT / "example_workflows").glob("*.json"))
SEEDS = itertools.count(100)

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = ForkedServer(tmp_path_factory.mktemp("host"), encore="encore")
    server.add_pack("toys"), server.add_pack("page")
    server.add_image("example.png", photo(120, 80))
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
    close_tabs(browser_page)
    yield browser_page
    browser_page.screenshot(path=tmp_path / "last.png")


@pytest.fixture(params=["canvas", "vue"])
def renderer(request, page):
    setting(page, "Comfy.VueNodes.Enabled", request.param == "vue")
    yield request.param
    setting(page, "Comfy.VueNodes.Enabled", False)


def section(page, name):
    return page.locator(f".encore-panel [data-section={name}]")


def view(page, kind):
    return page.locator(f".encore-view.encore-{kind}:visible")


def queue_again(page, server):
    """As after a restart: ComfyUI holds nothing."""
    server.forget()
    return queue(page, server)


def clear(page, server):
    server.json("/encore/clear", {})
    expect(page.locator(".encore-welcome")).to_be_visible()


def new_photo(server, width=60):
    name = f"photo{next(SEEDS)}.png"
    pixels = photo(width, 40).copy()
    pixels[::3, ::3] = next(SEEDS) % 256
    server.add_image(name, pixels)
    return name


def load_upscale(page, server, tab=None, **options):
    return load(page, upscale_graph(new_photo(server), **options), tab)


def inspected(graph, name):
    """The graph with an inspector on the way to its output."""
    graph["inspect"] = node("EncoreInspect", value=[name, 0])
    graph["out"]["inputs"]["value"] = ["inspect", 0]
    return graph


def test_the_empty_panel_opens_an_example_that_runs_as_it_is(page, server):
    page.get_by_role("button", name="Open “First upscale”").click()
    wait_for_tab(page, "First upscale")
    expect(view(page, "upscale")).to_contain_text("Makes 1024 × 1024 pixels")
    (saved,) = queue(page, server)["outputs"]["5"]["images"]
    assert Image.open(server.base / "output" / saved["filename"]).size == (1024, 1024)
    expect(section(page, "last")).to_contain_text("“First upscale” ran, and its result is kept")
    expect(section(page, "last").locator("img")).not_to_have_js_property("naturalWidth", 0)


def test_miss_then_hit_across_a_restart_from_nodes_found_by_search(page, server):
    server.json("/encore/reset-counters", {})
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
    set_widget(page, page.evaluate("app.graph.nodes[0].id"), "image", "example.png")
    inspector, stats = (view(page, "report").nth(at) for at in range(2))
    places = (section(page, "last"), view(page, "upscale"), inspector)
    queue(page, server)
    for place in places:
        expect(place).to_contain_text("Ran: it is new")

    server.stop()
    expect(page.locator(".encore-panel > .encore-notice")).to_contain_text("No connection")
    server.start()
    expect(page.locator(".encore-panel > .encore-notice")).to_be_empty()
    queue(page, server)
    for place in places:
        expect(place).to_contain_text("Reused")
    expect(stats).to_contain_text("1 validated hits")
    expect(inspector.get_by_text("HIT → READ")).to_be_hidden()
    inspector.get_by_text("Details").click()
    expect(inspector.get_by_text("HIT → READ")).to_be_visible()


@pytest.mark.persistence
def test_badges_and_reports_stay_with_their_tab_and_outlast_undo(page, server, renderer):
    seed = next(SEEDS)
    ids = load(page, inspected(text_to_image(seed), "decode"), "Harbour")
    queue(page, server), queue_again(page, server)
    wait_for_badge(page, ids["decode"], "^Reused")
    wait_for_badge(page, ids["sampler"], "^Work saved")

    load(page, inspected(text_to_image(next(SEEDS)), "decode"), "Other")
    wait_for_badge(page, ids["decode"], "^$")
    expect(view(page, "report")).to_contain_text("Run the workflow")
    switch_to(page, "Harbour")
    wait_for_badge(page, ids["decode"], "^Reused")
    expect(view(page, "report")).to_contain_text("Reused")

    set_widget(page, ids["sampler"], "seed", 1)
    command(page, "Comfy.Undo")
    assert widget_value(page, ids["sampler"], "seed") == seed
    wait_for_badge(page, ids["decode"], "^Reused")
    set_widget(page, ids["sampler"], "seed", next(SEEDS))
    queue(page, server)
    wait_for_badge(page, ids["decode"], "^$")
    expect(view(page, "report")).to_contain_text("Ran: the seed changed in ToySampler #5")


@pytest.mark.persistence
def test_a_run_that_ends_behind_another_tab_marks_its_own(page, server, renderer):
    graph = text_to_image(next(SEEDS))
    graph["gate"] = node("PageGate", value=["decode", 0])
    graph["out"]["inputs"]["value"] = ["gate", 0]
    ids = load(page, graph, "Behind")
    queue(page, server)
    load(page, graph, "In front")
    switch_to(page, "Behind")
    server.forget()
    server.json("/page/gate", {"open": False})

    def run_and_leave():
        page.get_by_test_id("queue-button").click()
        wait_for(lambda: server.json("/queue")["queue_running"])
        switch_to(page, "In front")
        server.json("/page/gate", {"open": True})

    queue(page, server, run_and_leave)
    expect(section(page, "last")).to_contain_text("“Behind” reused")
    wait_for_badge(page, ids["decode"], "^$")
    switch_to(page, "Behind")
    wait_for_badge(page, ids["decode"], "^Reused")


def test_each_copy_of_a_subgraph_shows_its_own_hit(page, server, renderer):
    graph = upscale_graph(new_photo(server))
    graph["other"] = node("LoadImage", image=new_photo(server))
    graph["second"] = node("ProbeShow", value=["other", 0])
    ids = load(page, graph)
    first, copy = page.evaluate(
        """ids => {
            const at = (name) => app.graph.getNodeById(ids[name]);
            const { node } = app.graph.convertToSubgraph(new Set([at("up")]));
            const copy = LiteGraph.createNode(node.type);
            app.graph.add(copy), copy.pos = [1000, 560];
            at("model").connect(0, copy, copy.findInputSlot("upscale_model"));
            at("other").connect(0, copy, copy.findInputSlot("image"));
            copy.connect(0, at("second"), 0);
            return [node.id, copy.id];
        }""",
        ids,
    )
    queue(page, server)
    set_widget(page, ids["other"], "image", new_photo(server))
    queue_again(page, server)
    wait_for_badge(page, first, "^Reused inside")
    wait_for_badge(page, copy, "^$")
    for id, text in ((copy, "Ran: the image changed in Load Image"), (first, "Reused")):
        page.evaluate(
            """id => {
                const node = app.rootGraph.getNodeById(id);
                app.canvas.setGraph(app.rootGraph), app.canvas.openSubgraph(node.subgraph, node);
            }""",
            id,
        )
        expect(view(page, "upscale")).to_contain_text(text)


def test_a_node_says_no_hit_while_it_computes_or_after_a_cancel(page, server, renderer):
    # So large that the job outlasts a page which it leaves little processor time.
    ids = load(page, upscale_graph(new_photo(server, width=400)))
    queue(page, server), queue_again(page, server)
    wait_for_badge(page, ids["up"], "^Reused")
    for name, value in (("scale", 64), ("tile", 32), ("overlap", 0)):
        set_widget(page, ids["up"], name, value)

    def run_and_cancel():
        page.get_by_test_id("queue-button").click()
        expect(view(page, "upscale")).to_contain_text(re.compile(r"25600 × 2560 .* [\d,]+ tiles"))
        wait_for_badge(page, ids["up"], "^$")
        server.request("/interrupt", {})

    queue(page, server, run_and_cancel, expect="error")
    expect(view(page, "upscale")).to_contain_text("Did not finish")
    expect(section(page, "last")).to_contain_text("stopped before it finished")


@pytest.mark.persistence
def test_a_rerun_keeps_the_seed_and_stays_out_of_the_saved_image(page, server, renderer):
    seed = next(SEEDS)
    graph = {**text_to_image(seed), "out": node("SaveImage", images=["decode", 0])}
    graph["out"]["inputs"]["filename_prefix"] = "rerun"
    graph["loose"] = node("ToySlow", value=["decode", 0])
    ids = load(page, graph)
    set_widget(page, ids["sampler"], "control_after_generate", "randomize")
    queue(page, server)
    rolled = wait_for(lambda: (now := widget_value(page, ids["sampler"], "seed")) != seed and now)

    for _ in range(2):
        done = queue(page, server, lambda: choose_from_menu(page, ids["sampler"], "Run this node"))
        expect(section(page, "last")).to_contain_text("Ran: a rerun was asked for")
        (saved,) = done["outputs"][ids["out"]]["images"]
        texts = Image.open(server.base / "output" / saved["filename"]).text
        assert json.loads(texts["prompt"])[ids["sampler"]]["inputs"]["seed"] == seed
        assert "encore" not in texts["prompt"]
        assert json.loads(texts["workflow"])["nodes"][4]["widgets_values"] == [seed, "randomize"]
        wait_for(lambda: widget_value(page, ids["sampler"], "seed") == rolled)

    choose_from_menu(page, ids["loose"], "Run this node")
    expect(page.get_by_text("This node feeds no output").last).to_be_visible()


@pytest.mark.persistence
def test_resumed_equal_and_unreached_nodes_are_called_what_they_are(page, server, renderer):
    graph = text_to_image(next(SEEDS))
    graph["twin"] = graph["sampler"]
    graph["resumes"] = node("PageResumes", value=["sampler", 0], other=["twin", 0])
    graph["fails"] = node("PageFails", value=["resumes", 0])
    graph["decode"]["inputs"]["samples"] = ["fails", 0]
    ids = load(page, graph)
    queue(page, server, expect="error")
    wait_for_badge(page, ids["resumes"], "^Resumed at step 37 of 50")
    last = section(page, "last")
    expect(last).to_contain_text("stopped before it finished")
    last.locator("details:not([open]) > summary").evaluate_all("all => all.map((s) => s.click())")
    for text in ("Resumed at step 37 of 50", "Same as ToySampler", "Did not finish", "Not reached"):
        expect(last).to_contain_text(text)
    expect(last).not_to_contain_text("Not needed")


def test_the_menu_puts_a_kind_of_node_on_the_always_run_list_and_takes_it_off(page, server):
    ids = load(page, text_to_image())
    for text, listed in (("Always run", ["ToySampler"]), ("Reuse results", [])):
        choose_from_menu(page, ids["sampler"], text)
        assert server.json("/encore/settings")["always_run"]["value"] == listed


def test_an_upscale_node_shows_auto_its_size_and_a_refusal(page, server, renderer):
    ids = load_upscale(page, server)
    expect(view(page, "upscale")).to_contain_text("Makes 120 × 80 pixels")
    if renderer == "vue":
        field = page.locator(f'[data-node-id="{ids["up"]}"] [aria-label=scale]')
        shown = "box => getComputedStyle(box.querySelector('input').parentNode, ':after').content"
        assert field.evaluate(shown) == '"auto"'
        field.get_by_test_id("increment").click()
    else:
        shown = page.evaluate(
            """id => {
                const node = app.graph.getNodeById(id), [scale] = node.widgets;
                const shown = scale._displayValue;
                scale.incrementValue({node, canvas: app.canvas, e: {}});
                return [shown, scale._displayValue];
            }""",
            ids["up"],
        )
        assert shown == ["auto", "1.00"]
    expect(view(page, "upscale")).to_contain_text("Makes 60 × 40 pixels")
    set_widget(page, ids["up"], "width", 300)
    expect(view(page, "upscale").locator(".encore-refusal")).to_contain_text("both set the size")
    set_widget(page, ids["up"], "scale", 0)
    expect(view(page, "upscale")).to_contain_text("Makes 300 × 200 pixels")
    saved = page.evaluate("id => app.graph.getNodeById(id).serialize().widgets_values", ids["up"])
    assert saved == [0, "auto", 0, -1, "auto", "use", 300, 0]


def test_upscale_to_file_offers_the_real_file_and_expands_its_prefix(page, server, renderer):
    prefix = f"{renderer}-%date:yyyy%-%EncoreUpscaleToFile.quality%"
    options = {"upscaler": "EncoreUpscaleToFile", "filename_prefix": prefix, "quality": 77}
    ids = load_upscale(page, server, **options)
    stem = f"{renderer}-{time.strftime('%Y')}-77"
    assert queue(page, server)["prompt"][2][ids["up"]]["inputs"]["filename_prefix"] == stem
    expect(view(page, "upscale")).to_contain_text(re.compile(rf"{stem}_00001_.png · 120 × 80 · \d"))
    shown = """id => [...document.querySelectorAll(`[data-node-id="${id}"] img`),
        ...(LiteGraph.vueNodesMode ? [] : app.graph.getNodeById(id).imgs ?? [])]
        .map((image) => image.src).join()"""
    wait_for(lambda: f"{stem}_00001_.png" in page.evaluate(shown, ids["up"]))

    set_widget(page, ids["up"], "format", "tiff")  # which no browser can show
    queue(page, server)
    expect(view(page, "upscale").locator("img")).to_have_js_property("naturalWidth", 120)
    wait_for(lambda: stem not in page.evaluate(shown, ids["up"]))
    with page.expect_download() as download:
        view(page, "upscale").get_by_role("link").click()
    assert Image.open(download.value.path()).format == "TIFF"


def test_the_swap_keeps_links_and_flags_makes_room_and_is_one_step_to_undo(page, server, renderer):
    def wiring():
        prompt = page.evaluate("app.graphToPrompt()")["output"]
        names = {id: n["class_type"] for id, n in prompt.items()}
        links = ((id, v) for id, n in prompt.items() for v in n["inputs"].values())
        return sorted((names[v[0]], names[id]) for id, v in links if isinstance(v, list))

    graph = upscale_graph("example.png", upscaler="ImageUpscaleWithModel")
    for name, source in (("inner", "up"), ("folded", "image")):
        graph[name] = node("ImageUpscaleWithModel", upscale_model=["model", 0], image=[source, 0])
    graph["last"] = node("ProbeShape", image=["inner", 0])
    ids = load(page, graph)
    page.evaluate(
        """ids => {
            const at = (name) => app.graph.getNodeById(ids[name]);
            at("out").pos = [at("up").pos[0], at("up").pos[1] + 160];
            Object.assign(at("folded").flags, {collapsed: true, pinned: true});
            // At its least height, the host resizes this node during a run, which is an undo step.
            app.graph.convertToSubgraph(new Set([at("inner")])).node.setSize([300, 300]);
            return app.loadGraphData(app.graph.serialize());  // as saved and opened again
        }""",
        ids,
    )
    before = wiring()
    queue(page, server)
    command(page, "Encore.SwapUpscalers")
    assert wiring() == sorted(
        tuple(n.replace("ImageUpscaleWithModel", "EncoreUpscale") for n in pair) for pair in before
    )
    queue(page, server)
    nodes = page.evaluate("app.graph.serialize().nodes")
    made, folded = (n for n in nodes if n["type"] == "EncoreUpscale")
    (below,) = (n for n in nodes if n["type"] == "ProbeShow")
    assert folded["flags"] == {"collapsed": True, "pinned": True}
    assert below["pos"][1] - 30 >= made["pos"][1] + made["size"][1]
    page.evaluate("app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState()")
    command(page, "Comfy.Undo")
    assert wiring() == before


def test_markup_in_a_title_or_a_file_name_stays_text(page, server):
    server.add_image(f"{MARKUP}.png", photo(40, 30))
    ids = load(page, inspected(upscale_graph(f"{MARKUP}.png"), "up"), MARKUP)
    page.evaluate("([id, title]) => app.graph.getNodeById(id).title = title", [ids["up"], MARKUP])
    queue(page, server)
    card = page.locator(".encore-card").first
    for place in (section(page, "last"), view(page, "report"), card):
        expect(place).to_contain_text(MARKUP)
    card.get_by_role("button").first.click()
    expect(page.locator(".encore-larger")).to_contain_text(f"{MARKUP}.png")
    page.keyboard.press("Escape")
    assert page.evaluate("window.injected") is None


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
def test_the_gallery_is_searched_pinned_and_deleted_from_with_undo(page, server):
    clear(page, server)
    load(page, text_to_image(seed=4242, text="a secret"), "Harbour at dawn")
    queue(page, server)
    for name in ("Portrait", "Poster"):
        load_upscale(page, server, name)
        queue(page, server)
    cards, search = page.locator(".encore-card"), section(page, "gallery").get_by_role("searchbox")
    expect(cards).to_contain_text(["Poster", "Portrait", "Harbour at dawn"])
    expect(cards.nth(1)).to_contain_text("120 × 80")
    expect(cards.nth(2)).to_contain_text("Seed 4242")
    for words, count in (("DAWN toysampler 4242", 1), ("secret", 0), ("photo .png", 2), ("", 3)):
        search.fill(words)
        expect(cards).to_have_count(count)

    cards.nth(1).get_by_role("button", name="Pin", exact=True).click()
    expect(cards.nth(1).locator("[aria-pressed=true]")).to_be_visible()
    cards.nth(1).get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Cancel").click()
    for count in (1, 3):
        page.get_by_role("button", name="Pinned only").click()
        expect(cards).to_have_count(count)

    # On a busy machine the ten seconds in which a deletion can be undone might pass too soon.
    page.evaluate("""() => {
        const wait = setTimeout;
        window.setTimeout = (then, ms, ...rest) => wait(then, ms == 10_000 ? 1e7 : ms, ...rest);
    }""")
    stored = server.json("/encore/stats")["entries"]
    cards.first.get_by_role("button", name="Delete").dblclick()
    expect(cards).to_contain_text(["Deleted", "Portrait", "Harbour at dawn"])
    page.get_by_role("button", name="Undo").click()
    expect(cards).to_contain_text(["Poster", "Portrait", "Harbour at dawn"])
    cards.first.get_by_role("button", name="Delete").click()
    page.locator(".encore-tab-button").click()  # closing the panel ends the chance to undo
    wait_for(lambda: server.json("/encore/stats")["entries"] == stored - 1)
    open_panel(page)
    expect(cards).to_contain_text(["Portrait", "Harbour at dawn"])

    page.locator(".encore-details > summary").click()
    section(page, "upkeep").get_by_role("button", name="Clear").click()
    assert server.json("/encore/stats")["entries"]
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator(".encore-welcome")).to_be_visible()


def test_emptying_the_last_page_turns_back_and_a_lower_limit_says_what_went(page, server):
    clear(page, server)
    for width in range(20, 45):
        server.run(upscale_graph(new_photo(server, width)), lines=["up"])
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".encore-card")).to_have_count(1)
    oldest = server.json("/encore/gallery?offset=24")["runs"][0]
    server.json("/encore/delete", {"key": oldest["picture"]})
    expect(page.locator(".encore-card")).to_have_count(24)

    server.json("/encore/settings", {"name": "max_entries", "value": "4"})
    expect(section(page, "notices")).to_contain_text("removed the 20 results")
    expect(page.locator(".encore-total")).to_contain_text("4 results")
    server.json("/encore/settings", {"name": "max_entries", "value": None})


def test_settings_save_on_enter_and_never_on_escape_or_when_emptied(page, server):
    def limit():
        return server.json("/encore/stats")["max_size"] / 10**9

    def open_field():
        command(page, "Comfy.ShowSettingsDialog")
        page.get_by_role("dialog").get_by_text("Encore", exact=True).first.click()
        return page.get_by_role("textbox", name="Most disk space to use")

    field, setting_box = open_field(), page.locator('[id="Encore.max_size"]')
    field.fill("200GB"), field.press("Enter")
    wait_for(lambda: limit() == 200)
    field.fill("lots"), field.press("Enter")
    expect(setting_box.locator(".encore-refusal")).to_contain_text("Not saved: it must be a size")
    field.fill(""), field.press("Enter")
    expect(field).to_have_value("200GB")
    field.fill("2GB"), field.press("Escape")
    page.get_by_role("dialog").wait_for(state="detached")
    expect(open_field()).to_have_value("200GB")
    assert limit() == 200
    setting_box.get_by_role("button", name="Reset to 20GB").click()
    wait_for(lambda: limit() == 20)
    page.keyboard.press("Escape")
    page.get_by_role("dialog").wait_for(state="detached")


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
    ids = load(page, text_to_image(next(SEEDS)))
    queue(page, server), queue_again(page, server)
    setting(page, "Comfy.Locale", "zh")
    wait_for_badge(page, ids["decode"], "^已复用")
    set_widget(page, ids["sampler"], "seed", next(SEEDS))
    set_widget(page, ids["empty"], "width", 72)
    queue(page, server)
    expect(section(page, "last")).to_contain_text(
        re.compile("已运行：.*width 已变化；.*seed 已变化")
    )
    load_upscale(page, server, scale=2, width=100)
    expect(view(page, "upscale").locator(".encore-refusal")).to_contain_text(re.compile("[一-鿿]"))
    setting(page, "Comfy.Locale", "en")


def test_a_full_disk_is_announced(page, server):
    server.stop()
    server.environ["ENCORE_MIN_FREE"] = "900TB"
    server.start()
    ids = load_upscale(page, server)
    queue(page, server)
    expect(page.get_by_text("A result could not be stored: the disk has under")).to_be_visible()
    expect(section(page, "notices")).to_contain_text("The disk is nearly full")
    wait_for_badge(page, ids["up"], "^Could not be stored")
