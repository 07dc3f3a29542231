"""What the record of a prompt is told of a node's key and value."""

import itertools

import torch

from ...cache_backend.keys import Key, digest_json
from .lineage import Result

_MOST_FILES = 16


def shown_parts(key: Key, result: Result) -> dict[str, str]:
    """Files count by their state here, since their digests may still be unknown."""
    files = itertools.islice((result.behind | result.files).items(), _MOST_FILES)
    named = {read.part(it): digest_json(it) for read, it in files if read.kind != "workflow"}
    return {**key.parts, **named}


def shown_pixels(image: object) -> tuple[int, int] | None:
    is_image = isinstance(image, torch.Tensor) and image.ndim == 4
    return (image.shape[2], image.shape[1]) if is_image else None  # type: ignore[attr-defined]
