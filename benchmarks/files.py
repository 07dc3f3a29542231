"""Upscaling straight to files: python benchmarks/files.py [PART ...]"""

import argparse
import itertools
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import psutil
import torch
from common import MB, Peak, duration, header, median_time, row, warm_memory
from encore_cache.upscaler.cached.engine import Engine
from encore_cache.upscaler.cached.job import Job
from encore_cache.upscaler.cached.request import Request
from encore_cache.upscaler.cached.to_files import FileProduct
from encore_cache.upscaler.files.formats import FileOptions
from encore_cache.upscaler.files.metadata.bundle import Size
from encore_cache.upscaler.files.write.destinations import NamedFile, NumberedFiles
from encore_cache.upscaler.model.device import Device
from encore_cache.upscaler.model.starter import STARTER_MODEL
from encore_cache.upscaler.options import Options
from encore_cache.upscaler.pixels import Piece
from PIL import Image
from safetensors.torch import save_file
from support import material
from support.comfy import Server, node, shown, upscale_graph
from support.stores import open_store


def command(
    folder: Path, *arguments: object, status: int = 0, **options: object
) -> tuple[float, float]:
    """The command's time, and its peak in MB, less libraries, whose pages come and go."""
    line = [sys.executable, material.ROOT, "upscale", *map(str, arguments), "--cache-dir", "store"]
    started = time.perf_counter()
    with (
        subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, **options) as process,
        Peak(process.pid, anonymous=True) as peak,
    ):
        assert process.wait() == status
        return time.perf_counter() - started, peak.most / MB


def save_photo(folder: Path, width: int, height: int) -> str:
    Image.fromarray(material.photo(width, height)).save(folder / f"{width}.jpg", quality=95)
    return f"{width}.jpg"


def light_model(folder: Path) -> Path:
    """A x4 network of three thin layers: with it, nearly all time and memory are Encore's own."""
    save_file(
        material.random_model(upscale=4, num_conv=1).model.state_dict(),
        folder / "light.safetensors",
    )
    return folder / "light.safetensors"


def memory(
    folder: Path,
    size: Size = (4439, 2959),
    suffixes: Sequence[str] = ("jpg", "png"),
    model: Path | None = None,
) -> None:
    header("x3 to a file", "time", "peak MB above a thumbnail", "above one tile")
    model, (width, height) = model or light_model(folder), size
    for suffix in suffixes:
        rest = ("-o", f"out.{suffix}", "--model", model, "--scale", 3)
        base, tile = (
            command(folder, save_photo(folder, n, n), *rest, "--cache", "refresh")[1]
            for n in (64, 292)
        )
        seconds, peak = command(
            folder, save_photo(folder, width, height), *rest, "--cache", "refresh"
        )
        name = f"{model.stem.split('-')[0]}, {width}x{height}, {suffix}"
        row(name, duration(seconds), f"{peak - base:.0f}", f"{peak - tile:.0f}")


def models(folder: Path) -> None:
    memory(folder, model=material.shared("compact"))
    memory(folder, suffixes=["jpg"], model=STARTER_MODEL)


def vast(folder: Path) -> None:
    memory(folder, (14037, 9357), ["jpg"])


def encode(folder: Path) -> None:
    """The encoders alone, on a real upscale. Pillow writes as Save Image does, on one core."""
    with torch.no_grad():
        small = material.photo(1024, 256)[None] / np.float32(255)
        large = material.untiled(material.real_model("compact"), small).clip(0, 1)
    large = np.ascontiguousarray(np.rint(np.tile(large, (1, 4, 1, 1)) * 65535), np.uint16)
    cases = {"256x256": large[:, :256, :256], "4096x4096": large}
    cases["16 of 1024x1024"] = (
        large.reshape(4, 1024, 4, 1024, 3).swapaxes(1, 2).reshape(16, 1024, 1024, 3)
    )
    pillows = {
        "png": {"compress_level": 4},
        "tiff": {"compression": "tiff_adobe_deflate"},
        "jpeg": {"quality": 92, "subsampling": 0},
    }
    header("8 bits, to a file", "Pillow", "Encore", "speed-up", "file size")
    for (name, frames), (format, options) in itertools.product(cases.items(), pillows.items()):

        def ours() -> None:
            product = FileProduct(
                frames.shape, FileOptions(format), NumberedFiles(folder, "a", 1, "")
            )
            product.make((Piece(at, 0, 0, frame) for at, frame in enumerate(frames)), len)()
            sizes[0] = product.sizes[-1]

        def theirs() -> None:
            for frame in eight_bits:
                Image.fromarray(frame).save(folder / "b", format, **options)
            sizes[1] = os.path.getsize(folder / "b")

        sizes, eight_bits = [0, 0], np.rint(frames / np.float32(257)).astype(np.uint8)
        slow, fast = median_time(theirs, 1 if frames.size > 1e6 else 9), median_time(ours, 3)
        growth = f"{sizes[0] / sizes[1] - 1:+.0%}"
        row(f"{name}, {format}", duration(slow), duration(fast), f"{slow / fast:.1f}x", growth)


# The command, which also says how long the model ran, and how long from its first call to its last.
TIMED_COMMAND = """
import sys, time
from encore_cache.cli.main import main
from encore_cache.upscaler.model.runner import Runner
run, spans = Runner.run, []
def timed(*arguments):
    started = time.perf_counter()
    result = run(*arguments)
    spans.append((started, time.perf_counter()))
    return result
Runner.run = timed
main(sys.argv[1:])
print("model", sum(end - start for start, end in spans), time.perf_counter() - spans[0][0])
"""


def library(folder: Path) -> None:
    """1,000 photos with metadata in nested folders: killed, run again, and run once more."""
    sheet, exif = Image.fromarray(material.photo(3000, 2000)), Image.Exif()
    exif.update({271: "Maker", 272: "Camera", 274: 1})
    width, height = 192, 128
    for at in range(1000):
        path = folder / "photos" / f"{at // 100}" / f"{at // 20 % 5}" / f"{at}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        left, top = at % 40 * 60, at // 40 * 60
        sheet.crop((left, top, left + width, top + height)).save(path, quality=92, exif=exif)
    arguments = ["photos", "--recursive", "-o", "out", "--model", str(material.shared("compact"))]
    line = [sys.executable, "-c", TIMED_COMMAND, "upscale", *arguments, "--cache-dir", "store"]
    job = Job(
        Engine(material.real_model("compact"), Device.named("cpu"), Options(), None),
        material.photo(width, height)[None],
    )
    alone = median_time(lambda: job.engine.runner.run([job.frames[0]], (0, 0, 0, 0)), 25)
    options = {"cwd": folder, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, **options) as process:
        list(itertools.islice(process.stdout, 100))
        process.kill()
    started, lines, held = time.perf_counter(), [], {}
    with subprocess.Popen(line, **options) as process:
        for text in process.stdout:
            lines.append(text.strip())
            if len(lines) % 200 == 0:
                held[len(lines)] = f"{psutil.Process(process.pid).memory_info().rss / MB:.0f}"
    seconds, (in_model, after_start) = (
        time.perf_counter() - started,
        map(float, lines[-1].split()[1:]),
    )
    made = int(lines[-2].split()[0])
    print(f"\nAfter the kill: {lines[-2]} in {duration(seconds)}; MB after so many files: {held}")
    print(f"Outside the model: {1 - in_model / seconds:.1%}", end="; ")
    print(f"from the model's first call on: {1 - in_model / after_start:.1%}")
    each = duration(after_start / made)
    print(f"From then on a photo takes {each}; the model alone takes {duration(alone)}")
    again = statistics.median(command(folder, *arguments)[0] for _ in range(3))
    print(f"Once more: {duration(again)}, or {1000 / again:.0f} files a second")
    assert sum(path.is_file() for path in (folder / "out").rglob("*")) == 1000


def hit(folder: Path) -> None:
    model, frames = material.real_model("compact"), material.photo(960, 640)[None]

    def serve() -> None:
        job = Job(Engine(model, Device.named("cpu"), Options(scale=3), store), frames)
        Request(
            job,
            FileProduct(job.shape, FileOptions("png"), NamedFile(folder / f"{time.time()}.png")),
        ).run()

    header("compact, 960x640 x3 to PNG", "miss", "hit")
    with open_store(folder / "own") as store:
        miss = median_time(serve, 1)
        store.flush()
        warm_memory()
        row("in a running process", duration(miss), duration(median_time(serve)))
    arguments = (
        save_photo(folder, 960, 640),
        "-o",
        "out.png",
        "--model",
        material.shared("compact"),
        "--scale",
        3,
    )
    first, *later = (command(folder, *arguments)[0] for _ in range(6))
    row("the command", duration(first), duration(statistics.median(later)))


def save(folder: Path, sizes: Sequence[Size] = ((1024, 1024), (1800, 1200)), runs: int = 1) -> None:
    header(
        "compact x4, saved as PNG", "stock and Save Image", "Encore", "speed-up", "file size", "hit"
    )
    server = Server(folder, environ={"ENCORE_PERSIST": "off"})
    model = server.add_model(material.shared("compact"))
    stock = upscale_graph(model=model, upscaler="ImageUpscaleWithModel")
    stock["out"] = node("SaveImage", images=["up", 0], filename_prefix="stock")
    ours = upscale_graph(model=model, upscaler="EncoreUpscaleToFile")
    with server:
        for width, height in sizes:
            wide, seconds = material.photo(width + runs - 1, height), []
            for shift in range(runs):
                server.add_image("photo.png", wide[:, shift : shift + width])
                done = [server.forget() or server.run(graph) for graph in (stock, ours, ours)]
                seconds.append([run.seconds for run in done])
            theirs, miss, again = np.median(seconds, axis=0)
            their_size, our_size = (
                os.path.getsize(folder / "output" / run.outputs[name]["images"][0]["filename"])
                for run, name in ((done[0], "out"), (done[1], "up"))
            )
            ratios = f"{theirs / miss:.2f}x", f"{our_size / their_size - 1:+.0%}"
            row(f"{width}x{height}", duration(theirs), duration(miss), *ratios, duration(again))


def small(folder: Path) -> None:
    save(folder, ((64, 64), (128, 128), (256, 256)), runs=7)


def video(folder: Path) -> None:
    server = Server(folder)
    wide = material.photo(1280 + 120, 720) / np.float32(255)
    np.save(folder / "input" / "clip.npy", np.stack([wide[:, at : at + 1280] for at in range(120)]))
    graph = upscale_graph(model=server.add_model(light_model(folder)))
    graph |= {
        "image": node("ProbeLoadArray", name="clip.npy"),
        "out": node("ProbeShape", image=["up", 0]),
    }
    with server, Peak(server.process.pid, anonymous=True) as peak:
        run = server.run(graph, lines=["up"])
    print(
        f"\n{shown(run)} in {duration(run.seconds)}, "
        f"{peak.most / MB:.0f} MB anonymous: {run.lines['up']}"
    )


def refusal(folder: Path) -> None:
    import resource

    Image.new("L", (8, 8)).save(folder / "vast.png")
    data = bytearray((folder / "vast.png").read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (folder / "vast.png").write_bytes(data)

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))

    seconds, _ = command(folder, "vast.png", "-o", "out.png", status=1, preexec_fn=cap)
    print(f"\nRefused under a 1 GB cap in {duration(seconds)}")


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (encode, hit, small, save, library, memory, models, vast, video, refusal)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[name](Path(scratch))
