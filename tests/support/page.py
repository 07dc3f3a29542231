"""The host's real page, in Chromium."""

import contextlib
import shutil
import uuid

import pytest

from .comfy import wait_for

FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]


@contextlib.contextmanager
def open_page(playwright, server, **settings):
    """Fails on leaving if the pack has put an error in the console."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("NO CHROMIUM ON THE PATH, SO THE PAGE WAS NOT TESTED")
    server.json(
        "/settings",
        {
            "Comfy.TutorialCompleted": True,
            "Comfy.VueNodes.Enabled": False,
            # Without a GPU, drawing is most of what these tests cost.
            "Comfy.Minimap.Visible": False,
            "LiteGraph.Canvas.MaximumFps": 10,
            **settings,
        },
    )
    errors = []

    def note(text):
        is_offline = "Failed to fetch" in text  # the host's own calls pass through the pack's code
        if ("/extensions/encore" in text.lower() or "Encore" in text) and not is_offline:
            errors.append(text)

    with playwright.chromium.launch(executable_path=chromium, args=FLAGS) as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: note(f"{error.message} {error.stack}"))
        page.on(
            "console",
            lambda m: (
                m.type == "error" and "net::" not in m.text and note(f"{m.text} {m.location}")
            ),
        )
        page.goto(server.url)
        page.locator(".encore-tab-button").wait_for(timeout=240_000)
        page.locator("#splash-loader").wait_for(state="detached")
        yield page
    assert errors == []


def open_panel(page):
    """Returns the seconds until its figures are on the screen."""
    return page.evaluate("""async () => {
        const started = performance.now();
        document.querySelector(".encore-tab-button").click();
        const find = () => document.querySelector("[data-section]:not([hidden])");
        const isLate = () => performance.now() - started > 60_000;
        while (!find() && !isLate()) await new Promise((go) => setTimeout(go));
        return (performance.now() - started) / 1000;
    }""")


def setting(page, name, value):
    page.evaluate("([name, value]) => app.extensionManager.setting.set(name, value)", [name, value])


def command(page, name):
    page.evaluate("name => app.extensionManager.command.execute(name)", name)


def wait_for_tab(page, name):
    """A graph is on the canvas before the page opens a tab for it, and with it an undo history."""
    page.wait_for_function(
        "name => app.extensionManager.workflow.activeWorkflow.filename == name", arg=name
    )


def switch_to(page, name):
    page.locator(".workflow-tabs").get_by_text(name, exact=True).click()
    wait_for_tab(page, name)


def close_tabs(page):
    """Leaves one that is empty."""
    page.evaluate("""async () => {
        const workflows = app.extensionManager.workflow, open = [...workflows.openWorkflows];
        await app.loadGraphData({nodes: [], links: [], version: 0.4});
        for (const workflow of open) {
            if (workflow != workflows.activeWorkflow) await workflows.closeWorkflow(workflow);
        }
    }""")


def load(page, graph, name=None):
    """Build a prompt's nodes in a new tab. Returns the ids that the page has for them."""
    name = name or uuid.uuid4().hex[:8]
    empty = {"id": str(uuid.uuid4()), "nodes": [], "links": [], "version": 0.4}
    page.evaluate("([empty, name]) => app.loadGraphData(empty, true, true, name)", [empty, name])
    wait_for_tab(page, name)
    return page.evaluate(
        """graph => {
            const made = {};
            for (const [at, [name, { class_type }]] of graph.entries()) {
                made[name] = LiteGraph.createNode(class_type);
                made[name].pos = [at % 4 * 440, Math.floor(at / 4) * 620];
                app.graph.add(made[name]);
            }
            for (const [name, { inputs }] of graph) {
                const node = made[name];
                for (const [input, value] of Object.entries(inputs)) {
                    if (Array.isArray(value)) made[value[0]].connect(value[1], node, input);
                    else node.widgets.find((widget) => widget.name == input).value = value;
                }
                const control = node.widgets?.find((widget) => widget.value == "randomize");
                if (control) control.value = "fixed";
            }
            Object.assign(app.canvas.ds, {scale: 0.55, offset: [740, 300]});
            app.canvas.setDirty(true, true);
            app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState();
            return Object.fromEntries(graph.map(([name]) => [name, String(made[name].id)]));
        }""",
        list(graph.items()),
    )


def set_widget(page, id, name, value):
    page.evaluate(
        """([id, name, value]) => {
            const widget = app.graph.getNodeById(id).widgets.find((found) => found.name == name);
            widget.value = value;
            widget.callback?.(value);
            app.extensionManager.workflow.activeWorkflow.changeTracker.captureCanvasState();
        }""",
        [id, name, value],
    )


def widget_value(page, id, name):
    return page.evaluate(
        "([id, name]) => app.graph.getNodeById(id).widgets.find((w) => w.name == name).value",
        [id, name],
    )


def choose_from_menu(page, id, text):
    page.evaluate(
        """([id, text]) => app.canvas.getNodeMenuOptions(app.canvas.graph.getNodeById(id))
            .find((item) => item?.content?.startsWith(text)).callback()""",
        [id, text],
    )


def queue(page, server, action=None, expect="success"):
    """Press Run, or do something else that queues a prompt. Returns its entry in the history."""
    before = set(server.json("/history"))
    action() if action else page.get_by_test_id("queue-button").click()
    (done,) = wait_for(
        lambda: [h for id, h in server.json("/history").items() if id not in before], 90
    )
    assert done["status"]["status_str"] == expect, done["status"]
    return done


def wait_for_badge(page, id, pattern):
    """What the renderer in use shows over a node must match. "^$" stands for no badge."""
    page.wait_for_function(
        """([id, pattern]) => {
            const node = app.canvas.graph.getNodeById(id);
            const drawn = document.querySelector(`[data-node-id="${id}"]`);
            const text = LiteGraph.vueNodesMode
                ? drawn?.innerText.split("\\n")
                : node?.badges.map((badge) => (badge.call ? badge() : badge).text);
            const ours = text?.filter((line) => /^(Reused|Work|Resumed|Could|已)[^·]*$/.test(line));
            return ours && new RegExp(pattern).test(ours[0] ?? "");
        }""",
        arg=[id, pattern],
    )
