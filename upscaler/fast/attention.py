"""Window attention that never holds the attention matrices, or the masks, of a whole tile.

Tokens are (batch, pixels, channels), and they are worked on in chunks. On a CPU a chunk stays in
the cache and its memory is reused, whereas the system must map and zero each whole-tile tensor.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, scaled_dot_product_attention

_TOKENS_PER_THREAD = 2048
_GPU_TOKENS = 2**17
_MASKED = -100  # what these models add between pixels that only the shift has brought together

Size = tuple[int, int]


class Windows(NamedTuple):
    image: Size
    window: Size
    shift: Size


def chunk_size(tokens: Tensor) -> int:
    return _TOKENS_PER_THREAD * torch.get_num_threads() if tokens.is_cpu else _GPU_TOKENS


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, scale: float) -> Tensor:
    """Takes (windows, tokens, heads, depth), and returns (windows, tokens, heads * depth).

    The fused kernels want one depth for all three, and are quickest at a multiple of eight.
    """
    depth = max(query.shape[3], value.shape[3])
    depth += -depth % 8
    parts = (it.to(value.dtype) for it in (query, key, value))
    parts = (pad(it, (0, depth - it.shape[3])) if it.shape[3] < depth else it for it in parts)
    bias = None if bias is None else bias.to(value.dtype)
    q, k, v = (part.transpose(1, 2) for part in parts)
    mixed = scaled_dot_product_attention(q, k, v, bias, scale=scale)
    return mixed[..., : value.shape[3]].transpose(1, 2).flatten(2)


def position_bias(table: Tensor, index: Tensor) -> Tensor:
    """(1, heads, queries, keys), from a row of the table for each pair of pixels in a window."""
    return table.T.contiguous()[None, :, index]


def map_windows(
    function: Callable[[Tensor, Tensor], Tensor],
    tokens: Tensor,
    windows: Windows,
    bias: Tensor,
    out: Tensor,
) -> Tensor:
    """Fills `out` with what `function` makes of each chunk of windows and of its masked bias."""
    count = max(chunk_size(tokens) // (windows.window[0] * windows.window[1]), 1)
    for pixels, apart in window_groups(windows, tokens.device):
        for start in range(0, len(pixels), count):
            some = pixels[start : start + count]
            masked = bias
            if apart is not None:
                masked = torch.add(bias, apart[start : start + count], alpha=_MASKED)
            for source, target in zip(tokens, out, strict=True):
                features = source.index_select(0, some.flatten()).unflatten(0, some.shape)
                result = function(features, masked).flatten(0, 1)
                target.index_copy_(0, some.flatten(), result.to(target.dtype))
    return out


def add_in_chunks(tokens: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Adds to each token what `function` makes of it, in place."""
    for chunk in tokens.split(chunk_size(tokens), 1):
        chunk.add_(function(chunk))
    return tokens


def as_images(tokens: Tensor, size: Size) -> Tensor:
    """A channels-last view, which a convolution takes without a copy."""
    return torch.unflatten(tokens, 1, size).permute(0, 3, 1, 2)


def as_tokens(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).flatten(1, 2)


@lru_cache(8)
def window_groups(windows: Windows, where: torch.device) -> list[tuple[Tensor, Tensor | None]]:
    """The pixels of each window by number, and which pairs of them must not see each other.

    Only the last row and the last column of shifted windows wrap around, and so need a mask.
    """
    (height, width), (rows, columns), (down, across) = windows
    pixels = torch.arange(height * width, device=where).view(height, width)
    grid = pixels.roll((-down, -across), (0, 1)).unfold(0, rows, rows).unfold(1, columns, columns)
    grid = grid.flatten(2)
    if not down and not across:
        return [(grid.flatten(0, 1), None)]
    edge = torch.cat([grid[:-1, -1], grid[-1]])
    wrapped = (edge // width < down) * 2 + (edge % width < across)
    apart = wrapped[:, None, :, None] != wrapped[:, None, None, :]
    return [(grid[:-1, :-1].flatten(0, 1), None), (edge, apart)]
