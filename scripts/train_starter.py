"""Train the starter model: python scripts/train_starter.py [--steps N] [--output FILE]

A small Compact network learns to undo a bicubic halving of the public-domain and CC0 photos that
ship inside scikit-image. The seed and the single thread make a run repeatable on one machine.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image
from safetensors.torch import save_file
from spandrel.architectures.Compact import Compact
from tqdm import trange

# chelsea, rocket and stereo_motorcycle stay out: the tests judge the model on them.
PHOTOS = ("astronaut", "coffee", "immunohistochemistry", "camera", "brick", "grass", "coins")
# Shrunken copies hold sharper edges than the originals, and cost no more photos.
ZOOMS = (1.0, 0.75, 0.5)
PATCH = 32
BATCH = 16
SEED = 0

Pair = tuple[torch.Tensor, torch.Tensor]


def as_tensor(image: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 255


def training_pairs() -> list[Pair]:
    pairs = []
    for name in PHOTOS:
        photo = Image.fromarray(getattr(skimage.data, name)()).convert("RGB")
        repeats = 3 if name in PHOTOS[:2] else 1  # the two everyday colour photos matter most
        for zoom in ZOOMS:
            width, height = (int(side * zoom) // 2 for side in photo.size)
            large = photo.resize((2 * width, 2 * height), Image.Resampling.LANCZOS)
            small = large.resize((width, height), Image.Resampling.BICUBIC)
            pairs += [(as_tensor(small), as_tensor(large))] * repeats
    return pairs


def random_patch(pairs: list[Pair], rng: np.random.Generator) -> Pair:
    small, large = pairs[rng.integers(len(pairs))]
    y, x = (int(rng.integers(side - PATCH + 1)) for side in small.shape[1:])
    channels, turns, mirrored = (
        rng.permutation(3).tolist(),
        int(rng.integers(4)),
        rng.random() < 0.5,
    )

    def cut(image: torch.Tensor, scale: int) -> torch.Tensor:
        patch = image[channels, y * scale : (y + PATCH) * scale, x * scale : (x + PATCH) * scale]
        return (patch.flip(2) if mirrored else patch).rot90(turns, (1, 2))

    return cut(small, 1), cut(large, 2)


def train(steps: int) -> torch.nn.Module:
    torch.manual_seed(SEED)
    torch.set_num_threads(1)
    rng = np.random.default_rng(SEED)
    pairs = training_pairs()
    model = Compact(num_feat=32, num_conv=6, upscale=2)
    for layer in model.body[:-1:2]:
        torch.nn.init.kaiming_normal_(layer.weight, a=0.25)
    torch.nn.init.zeros_(model.body[-1].weight)
    model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 2e-3, total_steps=steps, pct_start=0.1
    )
    for _ in trange(steps, mininterval=10):
        patches = [random_patch(pairs, rng) for _ in range(BATCH)]
        small, large = (torch.stack(side) for side in zip(*patches, strict=True))
        loss = (model(small.contiguous(memory_format=torch.channels_last)) - large).abs().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8000)
    default = Path(__file__).resolve().parents[1] / "models" / "encore-starter-x2.safetensors"
    parser.add_argument("--output", type=Path, default=default)
    args = parser.parse_args()
    weights = train(args.steps).state_dict()
    save_file({name: value.contiguous() for name, value in weights.items()}, args.output)


if __name__ == "__main__":
    main()
