"""What recording a sampler costs, and what resuming it saves: python benchmarks/sampler.py

The network is a small Flux on a real latent of 1024 px, with a pause that brings a call to the
time that it takes on a quick GPU. Encore decides by itself what to record, as it does for users.
"""

import itertools
import statistics
import tempfile
from pathlib import Path
from typing import Any

from common import MB, duration, header, row
from support.cut_off import cases, cut, cutting_server, recorded, share_models
from support.real_packs import run_as_page

PLAN = {"eager": False, "sleep": 0.1}
ROUNDS = 3
SEEDS = itertools.count()


def graph(steps: int, *, with_pack: bool = False) -> dict[str, Any]:
    made = cases.plain("euler", "flux", next(SEEDS), steps=steps, cfg=1.0)
    made["latent"]["inputs"] |= {"width": 1024, "height": 1024}
    return cases.patched("CountCalls", made, place="nowhere") if with_pack else made


def sample(server: Any, prompt: dict[str, Any], **plan: object) -> tuple[float, float]:
    """The sampler node's seconds, and those of them that it spent outside the network."""
    server.json("/cutter", PLAN | plan)
    seconds = run_as_page(server, prompt).executed["sampler"]
    return seconds, seconds - server.json("/cutter/seconds")


def measure(plain: Any, ours: Any) -> None:
    for server in (plain, ours):
        sample(server, graph(2))
    wholes = {}
    header("sampler", "without Encore", "with", "outside the network", "with", "added")
    for name, steps, with_pack in (("50 steps", 50, False), ("30 steps, a pack's patch", 30, True)):
        prompts = [graph(steps, with_pack=with_pack) for _ in range(ROUNDS)]
        rounds = [(*sample(plain, prompt), *sample(ours, prompt)) for prompt in prompts]
        whole, rest, our_whole, our_rest = map(statistics.median, zip(*rounds, strict=True))
        times = map(duration, (whole, our_whole, rest, our_rest))
        row(name, *times, f"{(our_rest - rest) / whole:.1%}")
        wholes[steps] = whole
    print(f"\nPages left after success: {len(recorded(ours))}")
    header("kill -9 at 80% of", "record", "the rest", "of the whole")
    for steps, with_pack in ((50, False), (30, True)):
        prompt = graph(steps, with_pack=with_pack)
        cut(ours, prompt, steps * 4 // 5, kill=True, flush=False, **PLAN)
        size = sum(page.stat().st_size for page in recorded(ours))
        seconds, _ = sample(ours, prompt)
        row(
            f"{steps} steps",
            f"{size / MB:.0f} MB",
            duration(seconds),
            f"{seconds / wholes[steps]:.0%}",
        )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours = cutting_server(Path(folder, "encore"))
        with cutting_server(Path(folder, "plain"), encore=None) as plain:
            plain.json("/cutter/models", {})
            share_models(plain, ours)
            with ours:
                measure(plain, ours)


if __name__ == "__main__":
    main()
