"""Checks and times everything that Encore does on a GPU, with no ComfyUI.

    python benchmarks/gpu.py [--device cuda] [CASE ...]

A case is MODEL:WIDTHxHEIGHT[xFRAMES]. The exit status is 1 if a check fails; a missed speed target
is only printed. `--device cpu` with a small case tries the command itself.
"""

import argparse
import copy
import itertools
import logging
import math
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from cases import RANDOM_MODELS, Case
from common import MB, duration, header, median_time, row, timed
from encore_cache.cache_backend.store import Store
from encore_cache.upscaler.cached import stored_tiles
from encore_cache.upscaler.cached.engine import Engine
from encore_cache.upscaler.cached.job import Job
from encore_cache.upscaler.cached.request import Request
from encore_cache.upscaler.cached.to_array import ArrayProduct
from encore_cache.upscaler.cached.to_files import FileProduct
from encore_cache.upscaler.fast import compiler
from encore_cache.upscaler.files.formats import FileOptions
from encore_cache.upscaler.files.write.destinations import NamedFile
from encore_cache.upscaler.model.device import Device
from encore_cache.upscaler.options import Options
from PIL import Image
from support import material
from support.stores import open_store

# How many times as fast as the stock node each case should be, with Triton and without.
TARGETS = {
    "rrdb23:1024x1024": (7, 3),
    "rrdb23:1920x1080": (6, 2.5),
    "compact:1024x1024": (8, 8),
    "compact:832x480x33": (8, 8),
    "dat2:1024x1024": (6, 6),
    "swinir:1024x1024": (6, 6),
    "realplksr:1024x1024": (3, 3),
    "hat:1024x1024": (2.3, 2.3),
    **dict.fromkeys(("compact:64x64", "compact:512x512", "rrdb23:64x64", "dat2:64x64"), (1, 1)),
    **dict.fromkeys((f"{name}:512x512" for name in ("swin2sr", "drct", "atd", "rgt")), (1, 1)),
}
_LEAST_DECIBELS = 55
_TILE, _OVERLAP = 512, 32


@torch.inference_mode()
def as_stock(model, frames: np.ndarray) -> torch.Tensor:
    """The stock node's method: fp32 tiles, one at a time, blended on the CPU."""
    images, scale = torch.from_numpy(frames).to(model.device).movedim(3, 1), model.scale
    result = torch.empty(len(images), 3, *(side * scale for side in images.shape[2:]))
    ramp = torch.arange(1, _OVERLAP * scale + 1) / (_OVERLAP * scale)
    for image, out in zip(images.split(1), result.split(1), strict=True):
        if max(image.shape[2:]) <= _TILE:
            out.copy_(model(image).cpu())
            continue
        total = torch.zeros_like(out.zero_()[:, :1])
        starts = (range(0, max(side - _OVERLAP, 1), _TILE - _OVERLAP) for side in image.shape[2:])
        for top, left in itertools.product(*starts):
            tile = model(image[..., top : top + _TILE, left : left + _TILE]).cpu()
            weights = torch.ones_like(tile[:, :1])
            for view in (weights, weights.transpose(2, 3)):
                if view.shape[3] > len(ramp):
                    view[..., : len(ramp)] *= ramp
                    view[..., -len(ramp) :] *= ramp.flip(0)
            y, x = top * scale, left * scale
            place = (..., slice(y, y + tile.shape[2]), slice(x, x + tile.shape[3]))
            out[place] += tile * weights
            total[place] += weights
        out /= total
    return result.movedim(1, 3).clamp(0, 1)


class Bench:
    def __init__(self, case: Case, device: Device, store: Store, folder: Path) -> None:
        self.case, self.device, self.store, self.folder = case, device, store, folder
        self.takes = itertools.count(1)

    def encore(self, frames: np.ndarray, *, to_file: bool = False, **options):
        """The seconds with the write included, the request and its product."""
        started = time.perf_counter()
        job = Job(Engine(self.case.model, self.device, Options(**options), self.store), frames)
        file = NamedFile(self.folder / "encore.png", overwrite=True)
        product = (
            FileProduct(job.shape, FileOptions("png"), file) if to_file else ArrayProduct(job, "f")
        )
        request = Request(job, product)
        outcome = request.run()
        self.store.flush()
        return time.perf_counter() - started, request, outcome, product

    def miss(self, **options) -> float:
        takes = (self.case.frames(next(self.takes)) for _ in range(3))
        return sorted(self.encore(frames, **options)[0] for frames in takes)[1]

    def peak(self, action: Callable[[], object]) -> float:
        if self.device.where.type != "cuda":
            return math.nan
        torch.cuda.reset_peak_memory_stats(self.device.where)
        before = torch.cuda.memory_allocated(self.device.where)
        action()
        return (torch.cuda.max_memory_allocated(self.device.where) - before) / MB


def measure(bench: Bench, target: float) -> list[str]:
    """Prints a row, and returns the checks that failed."""
    case, frames = bench.case, bench.case.frames()
    rival = copy.deepcopy(case.model).to(bench.device.where)
    stock_peak = bench.peak(lambda: as_stock(rival, frames))
    stock = median_time(lambda: as_stock(rival, frames), 3)
    first = bench.encore(case.frames(next(bench.takes)))[0]
    compiler.compiler_for(bench.device.where).wait()
    bench.encore(frames, cache="off")  # the kernel's own check runs here
    miss, peak = bench.miss(), bench.peak(lambda: bench.encore(frames, cache="off"))

    # A quick card makes tiles faster than a disk reads them, and then none would be stored.
    with patch.object(stored_tiles, "_DISK_BYTES_PER_SECOND", math.inf):
        _, request, _, made = bench.encore(frames)
    hits = [bench.encore(frames) for _ in range(3)]
    result, path = torch.from_numpy(made.frames), request.subject().key.parts["path"]
    hit = sorted(it[0] for it in hits)[1] / median_time(result.clone, 3)
    decibels = material.psnr(made.frames, bench.encore(frames, precision="fp32")[3].frames)
    to_file = "-"
    if case.count == 1:
        picture = Image.fromarray((made.frames[0] * 255).astype("u1"))
        saving = timed(lambda: picture.save(bench.folder / "stock.png", compress_level=4))
        to_file = f"{(stock + saving) / bench.miss(to_file=True):.1f}x"
    times = map(duration, (stock, first, miss))
    speed = f"{stock / miss:.1f}x" + ("" if stock / miss >= target else f" (under {target}x)")
    memory = f"{stock_peak:.0f} / {peak:.0f}"
    row(case, path, *times, speed, to_file, f"{hit:.1f}x", memory, f"{decibels:.1f} dB")
    checks = {
        "the second run was no hit": all(it[2].miss is None for it in hits),
        "a hit differs from its miss": np.array_equal(hits[0][3].frames, made.frames),
        f"it is {decibels:.1f} dB from fp32": decibels >= _LEAST_DECIBELS,
    }
    return [f"{case}: {fault}" for fault, holds in checks.items() if not holds]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=TARGETS)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    device, faults = Device.named(args.device), []

    def note_fault(record: logging.LogRecord) -> bool:
        """A path that switches itself off is a fault, unless fp16 does not suit the weights."""
        if record.levelno >= logging.WARNING and '"autocast"' not in record.getMessage():
            faults.append(record.getMessage())
        return True

    logging.getLogger("encore").addFilter(note_fault)
    has_kernel = compiler.has_tensor_cores(device.where) and compiler.is_triton_installed()
    card = torch.cuda.get_device_name(device.where) if device.where.type == "cuda" else device.where
    print(f"{card}, torch {torch.__version__}, {torch.get_num_threads()} threads")
    titles = ("path", "as stock", "first job", "Encore", "speed-up", "to a file", "hit / clone")
    for with_triton in (True, False) if has_kernel else (False,):
        header(f"Triton: {with_triton}", *titles, "peak MB, stock / Encore", "against fp32")
        for text in args.cases:
            case, target = Case.parse(text), TARGETS.get(text, (1, 1))[not with_triton]
            if has_kernel and not with_triton and case.name in RANDOM_MODELS:
                continue  # Triton makes no difference to these
            with (
                tempfile.TemporaryDirectory() as folder,
                open_store(Path(folder, "store"), max_size="20GB") as store,
                patch.object(compiler, "is_triton_installed", lambda: with_triton),
            ):
                faults += measure(Bench(case, device, store, Path(folder)), target)
    print("", *faults or ["Every check passed."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
