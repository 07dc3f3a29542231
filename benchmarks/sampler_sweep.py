"""Cuts every sampler, guider and patch off at a seeded call, and compares what follows with a host
without Encore: python benchmarks/sampler_sweep.py [--seed N] [--kill SHARE] [PART ...]"""

import argparse
import collections
import random
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from common import header, row
from support.cut_off import cases, cut, cutting_server, finish, recorded, share_models, sweep
from support.real_packs import server as real

PARTS = ("flux", "sd", "patches", "packs", "stops")


def servers(folder: Path, with_packs: bool) -> tuple[Any, Any]:
    pair = cutting_server(folder / "plain", encore=None), cutting_server(folder / "encore")
    for server in pair:
        for name in ("models/diffusion_models", "input"):
            shutil.copytree(real._models() / name, server.base / name, dirs_exist_ok=True)
        for name in sweep.PACKS if with_packs else ():
            server.install(real.find_packs() / name, name)
        server.environ |= {"HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1"}
    return pair


def cut_all(
    reference: Any, server: Any, graphs: dict[str, Any], chance: random.Random, kills: float
) -> bool:
    """Those that are cancelled share a process, which is killed before any of them goes on."""
    expected, cuts = {}, {}
    for name, graph in graphs.items():
        try:
            expected[name] = finish(reference, graph)
        except AssertionError as error:
            print(f"{name} does not run without Encore either: {str(error)[:300]!r}")
            continue
        # After a global counter has moved, nothing more of its pack is recorded in that process.
        is_killed = chance.random() < kills or "counter in global" in name
        cuts[name] = chance.randrange(3, expected[name].calls), is_killed
        cut(server, graph, cuts[name][0], kill=is_killed, flush=not is_killed)
        sweep.leaves_marks(name) and server.forget()
    server.json("/cutter/flush", {})
    server.stop(kill=True)
    server.start()
    header("case", "how", "at call", "of", "calls afterwards", "outcome", "bits")
    counts, is_right = collections.Counter[tuple[str, str]](), len(cuts) == len(graphs)
    for name, (at, is_killed) in cuts.items():
        outcome = finish(server, graphs[name])
        is_same, how = outcome.bits == expected[name].bits, "kill -9" if is_killed else "cancel"
        said = outcome.said or "no record"
        row(
            name, how, at, expected[name].calls, outcome.calls, said, "same" if is_same else "WRONG"
        )
        sweep.leaves_marks(name) and server.forget()
        counts[how, said] += 1
        is_right &= is_same
    print(f"\n{dict(counts)}; pages left: {len(recorded(server))}")
    return is_right


def raise_stops(reference: Any, server: Any, names: list[str]) -> bool:
    header("sampler", "calls to step 7", "with 5 steps kept", "bits")
    is_right = True
    for name in names:
        early, late = (cases.stopping_at(step, name) for step in (5, 7))
        finish(server, early)
        expected, outcome = finish(reference, late), finish(server, late)
        row(
            name,
            expected.calls,
            outcome.calls,
            "same" if outcome.bits == expected.bits else "WRONG",
        )
        is_right &= outcome.bits == expected.bits
    return is_right


def run_part(part: str, reference: Any, server: Any, arguments: argparse.Namespace) -> bool:
    names = reference.json("/object_info/KSampler")["KSampler"]["input"]["required"]["sampler_name"]
    if part == "stops":
        return raise_stops(reference, server, names[0])
    makers = {
        "flux": lambda: sweep.samplers(names[0], "flux"),
        "sd": lambda: sweep.samplers(names[0], "sd"),
        "patches": sweep.guiders_and_patches,
        "packs": sweep.packs,
    }
    graphs = {name: it for name, it in makers[part]().items() if arguments.only in name}
    return cut_all(reference, server, graphs, random.Random(arguments.seed), arguments.kill)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kill", type=float, default=1, help="the rest are cancelled, and quicker")
    parser.add_argument("--only", default="", help="a part of the names of the cases to run")
    arguments, results = parser.parse_args(), []
    core = [part for part in arguments.parts if part != "packs"]
    for parts in filter(None, (core, {"packs"} & set(arguments.parts))):
        with tempfile.TemporaryDirectory() as folder:
            reference, server = servers(Path(folder), "packs" in parts)
            with reference:
                reference.json("/cutter/models", {})
                share_models(reference, server)
                with server:
                    server.restart()  # some packs write settings at their first start
                    results += [run_part(part, reference, server, arguments) for part in parts]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
