"""Joining a mask to an image as its alpha channel."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from .options import UpscaleError


def with_mask(images: Tensor, mask: Tensor | None) -> Tensor:
    """Takes (frames, height, width, channels), and a mask that is 1 where they are transparent.

    A mask that hides nothing adds no alpha channel, whatever its size. Load Image gives such a
    mask, 64 pixels square, for every image that has no transparency.
    """
    if mask is None or not isinstance(images, Tensor):
        return images
    if not isinstance(mask, Tensor) or mask.ndim < 2 or not mask.numel():
        raise UpscaleError("The mask is empty, or is not a tensor of (batch, height, width).")
    if images.ndim != 4 or not images.numel() or not mask.any():
        return images
    count, height, width, channels = images.shape
    mask = mask.reshape(-1, 1, *mask.shape[-2:]).to(images.device, torch.float32)
    if len(mask) not in (1, count):
        raise UpscaleError(
            f"There are {len(mask)} masks for a batch of {count}; give one, or one for each image."
        )
    if mask.shape[2:] != (height, width):
        mask = interpolate(mask, (height, width), mode="bilinear")
    alpha = (1 - mask).to(images.dtype).movedim(1, 3).expand(count, -1, -1, -1)
    if channels in (2, 4):
        images, alpha = images[..., :-1], torch.minimum(alpha, images[..., -1:])
    return torch.cat([images, alpha], 3)
