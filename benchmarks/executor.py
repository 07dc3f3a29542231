"""Workflow persistence, on the real server: python benchmarks/executor.py [PART ...]"""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import duration, header, median_time, row
from store import populate
from support import diffusion
from support.comfy import NO_HOST, Server, find_host, node, shown
from support.differential import Differential
from support.forked import ForkedServer
from support.signals import SIGNALS, without_signal

Graph = dict[str, Any]


def pair(folder: Path, *flags: str) -> tuple[Server, Server]:
    """A host without Encore and one with it, sharing their models."""
    plain = ForkedServer(folder / "plain", *flags, encore=None)
    (folder / "encore").mkdir()
    (folder / "encore" / "models").symlink_to(plain.base / "models")
    ours = ForkedServer(folder / "encore", *flags)
    for server in (plain, ours):
        server.add_pack("toys")
    return plain, ours


def alternate(
    servers: tuple[Server, ...], graph: Callable[[int], Graph], repeats: int
) -> list[float]:
    """The median time on each server, taking turns. Round 0 warms up."""
    rounds = [[server.run(graph(at)).seconds for server in servers] for at in range(repeats + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def resume(folder: Path) -> None:
    def graph(seed: int) -> Graph:
        made = diffusion.text_to_image(seed, size=256)
        made["save"] = node("SaveImage", images=["decode", 0], filename_prefix="bench")
        return diffusion.real(made, steps=10)

    plain, ours = pair(folder)
    (plain.base / "models" / "checkpoints").mkdir()
    diffusion.make_checkpoint(plain.base / "models" / "checkpoints" / "model.safetensors")
    with plain, ours:
        without, storing = alternate((plain, ours), graph, 5)
        first, again = (server.restart().run(graph(0)) for server in (plain, ours))
        assert shown(first) == shown(again) and set(again.executed) == {"out", "save"}
    header("text to image, 256 px, 10 steps", "without Encore", "with Encore", "ratio")
    row("a new seed", duration(without), duration(storing), f"{storing / without - 1:+.1%}")
    times = map(duration, (first.seconds, again.seconds))
    row("again after a restart", *times, f"{first.seconds / again.seconds:.0f}x")


def tax(folder: Path) -> None:
    def trivial(count: int, seed: int, chained: bool) -> Graph:
        graph = {"0": node("PrimitiveInt", value=seed)}
        for at in range(1, count):
            graph[str(at)] = node("PrimitiveInt", value=[str(at - 1 if chained else 0), 0])
        ends = [count - 1] if chained else range(1, count)
        return graph | {f"out {at}": node("ProbeShow", value=[str(at), 0]) for at in ends}

    header("trivial nodes", "without Encore", "with Encore", "difference")
    plain, ours = pair(folder)
    with plain, ours:
        for chained, counts in ((True, (100, 300)), (False, (50, 150))):
            for count in counts:
                shape = f"a chain of {count}" if chained else f"{2 * count} side by side"
                without, taxed = alternate(
                    (plain, ours),
                    lambda at: trivial(count, count * 100 + at, chained),
                    7 if count < 300 else 3,
                )
                change = f"{(taxed - without) * 1000:+.0f} ms, {taxed / without - 1:+.0%}"
                row(shape, duration(without), duration(taxed), change)


def filters(folder: Path) -> None:
    """Third-party filters on a megapixel, with two core nodes for each."""

    def chain(count: int, seed: int) -> Graph:
        graph = {"0": node("EmptyImage", width=1024, height=1024, batch_size=1, color=seed)}
        for at in range(1, 3 * count + 1):
            kind = "ImageInvert" if at % 3 else "ToyFilter"
            graph[str(at)] = node(kind, image=[str(at - 1), 0])
        return graph | {"out": node("ProbeShape", image=[str(3 * count), 0])}

    header("a megapixel", "without Encore", "with Encore", "ratio")
    plain, ours = pair(folder, "--cache-classic")
    with plain, ours:
        for count in (10, 20, 40):
            without, watched = alternate(
                (plain, ours), lambda at: chain(count, count * 100 + at), 15
            )
            title = f"{count} filters among {2 * count} core nodes"
            row(title, duration(without), duration(watched), f"{watched / without:.2f}x")


def start(folder: Path) -> None:
    """From the start of the process, with every pack in COMFYUI_PACKS."""
    from support.real_packs.server import PACKS, find_packs, server_with_packs

    def timed(server: Server) -> tuple[float, float]:
        server.stop(kill=True)
        started = time.perf_counter()
        server.start()
        serving = time.perf_counter()
        server.run({"1": node("ProbeShow", value=1)})
        return serving - started, time.perf_counter() - started

    plain, ours = (
        server_with_packs(folder / str(it), kind=Server, encore=it) for it in (None, "encore")
    )
    for server in (plain, ours):
        server.environ["PYTHONDONTWRITEBYTECODE"] = ""  # only a first start compiles the packs
    others = [pack for pack in find_packs().iterdir() if pack.name not in PACKS]
    for server, pack in itertools.product((plain, ours), others):
        server.install(pack, pack.name)
    with plain, ours:
        rounds = [(*timed(plain), *timed(ours)) for _ in range(8)][1:]
    times = [statistics.median(column) for column in zip(*rounds, strict=True)]
    header(f"with {len(PACKS) + len(others)} packs", "without Encore", "with Encore")
    row("until it serves", duration(times[0]), duration(times[2]))
    row("until the first prompt has ended", duration(times[1]), duration(times[3]))


def signals(folder: Path) -> None:
    """The differential test must find a wrong result when any one signal is switched off."""
    header("switched off", "first wrong result")
    for at, signal in enumerate(ARGS.signal or SIGNALS):
        for seed in range(ARGS.seed, ARGS.seed + 8):  # not every graph has a place where it matters
            (base := folder / f"{at}-{seed}").mkdir()
            if wrong := without_signal(base, signal, seed).wrong:
                break
        row(signal, f"seed {seed}, {wrong[0].partition(':')[0]}" if wrong else "NONE")


def large(folder: Path) -> None:
    """A model file of 6 GB that is seen for the first time, and a large restored value."""
    plain, ours = pair(folder)
    (plain.base / "models" / "checkpoints").mkdir()
    with open(plain.base / "models" / "checkpoints" / "huge.safetensors", "wb") as file:
        block = os.urandom(10**7)
        for _ in range(600):
            file.write(block)
        os.fsync(file.fileno())
    time.sleep(2)

    def graph(seed: int) -> Graph:
        return {
            "file": node("ToyFile", name="huge.safetensors", again=seed),
            "out": node("ProbeShow", value=["file", 0]),
        }

    header("what", "time")
    with plain, ours:
        (usual,) = alternate((plain,), graph, 5)
        times = [ours.run(graph(seed)).seconds for seed in range(40)]
        row("worst delay to a prompt while 6 GB are hashed", duration(max(times) - usual))
        ours.reasons()
        again = ours.restart().run(graph(0))
        assert "file" not in again.executed
        row("a prompt that needs that file, after a restart", duration(again.seconds))
        for megabytes in (1, 12, 200):
            value = {"big": node("ToyLarge", megabytes=megabytes, seconds=megabytes / 80 + 0.4)}
            value["out"] = node("ProbeTimeClone", image=["big", 0])
            reads, clones = [], []
            for _ in range(6):
                ours.forget()
                clones.append(shown(ours.run(value)))
                record = ours.reasons()["big"]
                reads.append(record["build_seconds"] - record["saved_seconds"])
            read, clone = (duration(statistics.median(times[1:])) for times in (reads, clones))
            row(f"restoring {megabytes} MB (cloning it: {clone})", read)


def routes(folder: Path) -> None:
    """With 100,000 entries, idle and while an upscale keeps every core busy."""
    from playwright.sync_api import sync_playwright
    from support.comfy import upscale_graph
    from support.material import photo
    from support.page import open_page, open_panel

    server = Server(folder)
    populate(server.store, range(100_000))
    server.add_image("photo.png", photo(4000, 3000))
    paths = ("stats", "runs", "metrics", "entries", "entries?sort=size", "entries?search=77777")
    header("with 100,000 entries", *paths, "opening the panel")
    with server, sync_playwright() as playwright, open_page(playwright, server) as page:
        for state in ("idle", "during a prompt"):
            if state != "idle":
                server.json("/prompt", {"prompt": upscale_graph(scale=4)})
                time.sleep(2)
            times = [median_time(lambda: server.request(f"/encore/{path}")) for path in paths]
            opening = []
            for _ in range(3):
                opening.append(open_panel(page))
                page.evaluate("app.extensionManager.sidebarTab.toggleSidebarTab('encore')")
            row(state, *map(duration, times), duration(statistics.median(opening)))
        assert server.json("/queue")["queue_running"]
        server.json("/interrupt", {})


def differential(folder: Path) -> None:
    """On quick stand-in nodes, or with --real on the host's own loaders, encoder and sampler."""
    checkpoint = diffusion.make_checkpoint(folder / "sd.safetensors") if ARGS.real else None
    result = Differential(folder, ARGS.seed, checkpoint).run(ARGS.steps)
    counts = result.counts
    rate = counts["restored"] / (counts["restored"] + counts["stored"])
    print(f"{ARGS.steps} steps: {len(result.wrong)} wrong, hit rate {rate:.0%}, {dict(counts)}")
    print(*result.wrong, sep="\n")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (resume, tax, filters, start, large, routes, differential, signals)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--signal", action="append", choices=SIGNALS)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--real", action="store_true")
    ARGS = parser.parse_args()
    if find_host() is None:
        parser.exit(1, f"{NO_HOST}\n")
    for name in ARGS.parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
