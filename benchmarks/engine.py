"""The engine on any device, with no ComfyUI: python benchmarks/engine.py [--device cuda] [CASE ...]

The rival runs the model as the stock node does: fp32, in tiles of 512 px that overlap by 32, one
at a time, each copied to the CPU. It leaves out the stock node's blending, so it flatters stock.
"""

import argparse
import copy
import tempfile
from pathlib import Path

import torch
from cases import Case, peak_rate
from common import duration, header, row, timed
from encore_cache.upscaler.model.device import Device
from support.jobs import upscale
from support.material import psnr
from support.stores import open_store

DEFAULT_CASES = ("compact:256x256", "compact:1024x1024", "compact:192x108x64", "rrdb23:1024x1024")


def as_stock(case: Case, images: torch.Tensor, dtype: torch.dtype, batch: int) -> float:
    model = copy.deepcopy(case.model).to(images.device, dtype)
    tops, lefts = (range(0, max(side - 32, 1), 480) for side in images.shape[2:])

    def run() -> None:
        for frames in images.split(batch):
            for top in tops:
                for left in lefts:
                    model(frames[..., top : top + 512, left : left + 512].to(dtype)).float().cpu()

    model(images[:1, :, :64, :64].to(dtype)).cpu()
    return timed(run)


def measure(case: Case, device: Device, folder: Path) -> None:
    frames = case.frames()
    images = torch.from_numpy(frames).to(device.where).movedim(-1, 1)
    half = torch.float16 if device.likes_half else torch.bfloat16
    stock, batched = as_stock(case, images, torch.float32, 1), as_stock(case, images, half, 16)
    upscale(case.model, frames[:1, :64, :64], device=device)
    with open_store(folder) as store:
        results = []
        miss = timed(lambda: results.append(upscale(case.model, frames, store, device)))
        hit = timed(lambda: upscale(case.model, frames, store, device))
    error = "-"
    if device.likes_half:
        full, _ = upscale(case.model, frames, None, device, precision="fp32")
        error = f"{psnr(results[0][0], full):.1f} dB"
    limit = case.limit(peak_rate(str(device.where), half if device.likes_half else torch.float32))
    times = map(duration, (stock, batched, miss, hit, limit))
    row(case, *times, f"{stock / miss:.2f}x", error, results[0][1].line().partition(":")[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    titles = ("as stock", "half, batched", "Encore", "again", "limit", "speed-up", "against fp32")
    header(f"on {Device.named(args.device).where}", *titles, "first run")
    for text in args.cases:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Case.parse(text), Device.named(args.device), Path(scratch))
