"""The host's real page, in Chromium."""

import contextlib
import shutil

import pytest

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
        "/settings", {"Comfy.TutorialCompleted": True, "Comfy.VueNodes.Enabled": False, **settings}
    )
    errors = []

    def note(text):
        if "/extensions/encore" in text.lower() or "Encore" in text:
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
        page.locator(".encore-tab-button").wait_for()
        page.locator("#splash-loader").wait_for(state="detached")
        yield page
    assert errors == []


def open_panel(page):
    """Returns the seconds until its figures are on the screen."""
    return page.evaluate("""async () => {
        const started = performance.now();
        document.querySelector(".encore-tab-button").click();
        const find = () => document.querySelector(".encore-headline");
        while (!find()) await new Promise((go) => setTimeout(go));
        return (performance.now() - started) / 1000;
    }""")
