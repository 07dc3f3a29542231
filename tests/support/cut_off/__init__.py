"""Cutting samplers off, and running them again. The graphs are in `cases`."""

import contextlib
import shutil
import sqlite3
from typing import NamedTuple

import websocket

from ..comfy import shown
from ..forked import ForkedServer
from ..real_packs import run_as_page


class Outcome(NamedTuple):
    bits: str
    calls: int  # of the network, that really ran
    said: str = ""  # the code of what the sampler's row says: "resumed", or why it started over
    step: int | None = None


def cutting_server(base, *flags, **options):
    server = ForkedServer(base, "--cache-classic", *flags, **options)
    server.environ["OMP_NUM_THREADS"] = "1"  # the models are too small to gain from more
    for pack in ("cutter", "stateful", "finite"):
        server.add_pack(pack)
    return server


def share_models(source, target):
    shutil.copytree(source.base / "models", target.base / "models", dirs_exist_ok=True)


def cut(server, graph, at, *, kill=False, **plan):
    """Before call number `at`, the job is cancelled, or the server is killed and started again."""
    server.json("/cutter", {"at": at, "kill": kill, "flush": True} | plan)
    if not kill:
        run_as_page(server, graph, expect="interrupted")
        return
    with contextlib.suppress(websocket.WebSocketException, ConnectionError):
        run_as_page(server, graph)
        raise AssertionError("the sampler was not killed")
    server.stop(kill=True)
    server.start()


def finish(server, graph, **plan):
    server.json("/cutter", plan)
    # RES4LYF adds its sampler and guider to the latent, with identifiers that no two runs share.
    bits = shown(run_as_page(server, graph)).partition(", 'sampler':")[0]
    calls = server.json("/cutter", {})
    details = server.reasons()["sampler"]["details"] if server.pack else ()
    for clause in details:
        if clause["code"] == "sampler.resumed":
            return Outcome(bits, calls, "resumed", clause["parameters"]["step"])
        if clause["code"] == "sampler.started_over":
            return Outcome(bits, calls, clause["parameters"]["reason"]["code"])
    return Outcome(bits, calls)


def recorded(server):
    """The blob files of all records, in the order in which they were written."""
    server.json("/cutter/flush", {})
    query = "SELECT blob FROM holds JOIN entries ON id = entry WHERE kind = 'sampler'"
    with contextlib.closing(sqlite3.connect(server.store / "encore.sqlite")) as db:
        names = {name for (name,) in db.execute(query)}
    files = (path for path in blob_files(server) if path.name in names)
    return sorted(files, key=lambda path: path.stat().st_mtime_ns)


def blob_files(server):
    return [path for path in (server.store / "encore-blobs").rglob("*") if path.is_file()]
