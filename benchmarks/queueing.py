"""Queueing prompts with and without Encore: python benchmarks/queueing.py [COUNT ...]"""

import http.client
import itertools
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from common import duration, header, row
from support.comfy import Server, node, wait_for
from support.material import photo

ROUNDS = 5


def request_of(size: int, seed: int) -> bytes:
    """A chain of this many nodes, with a workflow of about the size that the page would send."""
    prompt = {"0": node("LoadImage", image="photo.png")}
    for at in range(1, size):
        scaling = {"upscale_method": "area", "scale_by": 1 + seed / 1e6}
        prompt[str(at)] = node("ImageScaleBy", image=[str(at - 1), 0], **scaling)
    prompt["out"] = node("SaveImage", images=[str(size - 1), 0], filename_prefix="a")
    socket = {"name": "image", "localized_name": "image", "type": "IMAGE", "link": 12}
    drawn = {"type": "ImageScaleBy", "pos": [415.25, 186.5], "size": [422.84, 164.31], "flags": {}}
    drawn |= {"inputs": [socket] * 4, "outputs": [socket], "widgets_values": ["some words " * 12]}
    workflow = {"id": "chain", "nodes": [{**drawn, "id": at} for at in range(size)]}
    extra = {"extra_pnginfo": {"workflow": workflow}}
    return json.dumps({"prompt": prompt, "extra_data": extra}).encode()


def queue_all(server: Server, requests: list[bytes], journalled: int) -> tuple[float, float]:
    """Behind a running job: the seconds until the last answer, and until the journal has all."""
    connection, journal = http.client.HTTPConnection("127.0.0.1", server.port), server.store
    started = time.perf_counter()
    for body in requests:
        connection.request("POST", "/prompt", body, {"Content-Type": "application/json"})
        assert b"prompt_id" in connection.getresponse().read()
    answered = time.perf_counter() - started
    server.request("/encore/unfinished")  # it answers once the journal has caught up
    seconds = time.perf_counter() - started
    assert len(list(journal.rglob("*.job"))) == journalled or not journalled
    server.json("/queue", {"clear": True})
    wait_for(lambda: len(list(journal.rglob("*.job"))) <= 1)
    return answered, seconds


def busy_server(folder: Path, encore: str | None) -> Server:
    server = Server(folder, encore=encore)
    server.add_pack("waiting")
    server.add_image("photo.png", photo(512, 512))
    (folder / "shut").touch()
    return server


def one_round(stock: Server, ours: Server, requests: list[bytes]) -> tuple[float, ...]:
    ours.json("/encore/settings", {"name": "resume", "value": "off"})
    unjournalled = queue_all(ours, requests, 0)[0]
    ours.json("/encore/settings", {"name": "resume", "value": "ask"})
    return (
        queue_all(stock, requests, 0)[0],
        unjournalled,
        *queue_all(ours, requests, len(requests) + 1),
    )


def main(folder: Path, counts: list[int]) -> None:
    with busy_server(folder / "a", None) as stock, busy_server(folder / "b", "encore") as ours:
        for server in (stock, ours):
            gate = node("Gate", value=1, name="shut")
            server.json("/prompt", {"prompt": {"1": gate, "2": node("ProbeShow", value=["1", 0])}})
            wait_for(lambda: "At the gate" in server.log)
        header("prompts", "request", "no Encore", "resume off", "on", "ratio", "all journalled")
        for count, size in itertools.product(counts, (8, 80)):
            requests = [request_of(size, seed) for seed in range(count)]
            rounds = [
                one_round(stock, ours, requests) for _ in range(ROUNDS if count <= 300 else 1)
            ]
            *times, written = map(statistics.median, zip(*rounds, strict=True))
            sent, ratio = f"{size} nodes, {len(requests[0]) // 1000} KB", times[2] / times[0]
            row(count, sent, *map(duration, times), f"{ratio:.2f}x", duration(written))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), list(map(int, sys.argv[1:])) or [300, 3000])
