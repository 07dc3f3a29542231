"""Encoding the small pictures that the panel shows."""

import io

import numpy as np

from ...cache_backend.entries import Bytes

SIDE = 384


def encode_thumbnail(samples: Bytes) -> Bytes:
    """A WebP of 8-bit (height, width, channels) pixels."""
    # Imported here, so that the workflow cache loads even where Pillow does not. Unless its WebP
    # plugin is named, Pillow loads all of its plugins at the first save.
    from PIL import Image, WebPImagePlugin  # noqa: F401

    image = Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)
    image.thumbnail((SIDE, SIDE), Image.Resampling.BILINEAR)
    file = io.BytesIO()
    image.save(file, "WEBP", quality=75, method=0)
    return np.frombuffer(file.getvalue(), np.uint8)
