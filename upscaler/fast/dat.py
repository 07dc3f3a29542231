"""The layers of the transformers with rectangular windows: DAT and RGT.

Each function stands in for the `forward` of the layer that it takes first. Features stay
channels-last throughout, where the models' own layers transpose them for every convolution.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from .attention import (
    Size,
    Windows,
    as_images,
    as_tokens,
    attend,
    chunk_size,
    map_windows,
    position_bias,
)


def dat_block(block: Any, tokens: Tensor, size: Size) -> Tensor:
    layer, size = block.attn, (size[0], size[1])
    normed = (block.norm1(chunk) for chunk in tokens.split(chunk_size(tokens), 1))
    if hasattr(layer, "temperature"):
        by_pixel, values = _attend_to_channels(layer, tokens, normed)
        by_channel = _locally(layer.dwconv, values, size)
    else:
        qkv = _joined(map(layer.qkv, normed), tokens.shape[1])
        by_channel = _attend_in_rectangles(layer, qkv, size)
        by_pixel = _locally(layer.dwconv, qkv.chunk(3, 2)[2], size)
        del qkv
    # The two branches gate each other: one is weighted by channel, and the other by pixel.
    channel_gate = as_tokens(layer.channel_interaction(as_images(by_pixel, size))).sigmoid()

    def exchange(tokens: Tensor, by_channel: Tensor, by_pixel: Tensor) -> Tensor:
        pixel_gate = as_tokens(layer.spatial_interaction(as_images(by_channel, (1, -1)))).sigmoid()
        mixed: Tensor = layer.proj(by_channel.mul_(channel_gate).addcmul_(by_pixel, pixel_gate))
        return tokens + mixed

    chunks = (it.split(chunk_size(tokens), 1) for it in (tokens, by_channel, by_pixel))
    tokens = _joined(map(exchange, *chunks), tokens.shape[1])
    del chunks, by_channel, by_pixel
    feed_forward = partial(_gated_feed_forward, block.ffn, block.norm2)
    return _locally(feed_forward, tokens, size).to(tokens.dtype).add_(tokens)


def rgt_feed_forward(layer: Any, tokens: Tensor, height: int, width: int) -> Tensor:
    return _locally(partial(_gated_feed_forward, layer, lambda it: it), tokens, (height, width))


def rgt_local_attention(layer: Any, tokens: Tensor, height: int, width: int) -> Tensor:
    qkv, size = layer.qkv(tokens), (height, width)
    attended = _attend_in_rectangles(layer, qkv, size)
    projected: Tensor = layer.proj(attended.add_(_locally(layer.get_v, qkv.chunk(3, 2)[2], size)))
    return projected


def rgt_global_attention(layer: Any, tokens: Tensor, height: int, width: int) -> Tensor:
    """Every pixel attends to a copy of the tile that is at least 16 times smaller on each side."""
    small = as_images(tokens, (height, width))
    for _ in range(max(2, *(int(math.log(side // 16, 4)) for side in (height, width)))):
        small = layer.reduction1(small)
    summary = layer.norm_act(as_tokens(layer.conv(layer.dwconv(small))))
    value = layer.v(summary)
    value = value + as_tokens(layer.cpe(as_images(value, (small.shape[2], small.shape[3]))))
    query, key, value = (
        part.unflatten(2, (layer.num_heads, -1))
        for part in (layer.q(tokens), layer.k(summary), value)
    )
    projected: Tensor = layer.proj(attend(query, key, value, None, layer.scale))
    return projected


def _joined(chunks: Iterable[Tensor], count: int) -> Tensor:
    """Like `torch.cat`, but only one chunk exists at a time."""
    result, at = None, 0
    for chunk in chunks:
        result = chunk.new_empty(len(chunk), count, chunk.shape[2]) if result is None else result
        result[:, at : at + chunk.shape[1]] = chunk
        at += chunk.shape[1]
    assert result is not None
    return result


def _locally(function: Callable[[Tensor], Tensor], tokens: Tensor, size: Size) -> Tensor:
    """Applies a function of images that looks one pixel far, to one band of rows at a time."""
    images, rows = as_images(tokens, size), max(2 * chunk_size(tokens) // size[1], 16)

    def band(top: int) -> Tensor:
        start = max(top - 1, 0)
        wider = images[:, :, start : top + rows + 1].contiguous(memory_format=torch.channels_last)
        return as_tokens(function(wider)[:, :, top - start :][:, :, :rows])

    return _joined(map(band, range(0, size[0], rows)), tokens.shape[1])


def _gated_feed_forward(layer: Any, norm: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    size = (images.shape[2], images.shape[3])
    features, gate = layer.act(layer.fc1(norm(as_tokens(images)))).chunk(2, 2)
    gate = as_tokens(layer.sg.conv(as_images(layer.sg.norm(gate), size)))
    return as_images(layer.fc2(gate.mul_(features)), size)


def _attend_to_channels(
    layer: Any, tokens: Tensor, normed: Iterable[Tensor]
) -> tuple[Tensor, Tensor]:
    """The attended tokens, and the values. All that the pixels give is one matrix of cosines."""
    frames, count, channels = tokens.shape
    products = tokens.new_zeros(frames, channels, channels, dtype=torch.float32)
    squares = tokens.new_zeros(frames, 2 * channels, dtype=torch.float32)

    def values_of(chunk: Tensor) -> Tensor:
        both, value = torch.split(layer.qkv(chunk), 2 * channels, 2)
        # A sum over the pixels would overflow in half precision.
        with torch.autocast(tokens.device.type, enabled=False):
            both = both.float()
            products.baddbmm_(both[..., :channels].transpose(1, 2), both[..., channels:])
            squares.add_(both.square().sum(1))
        return value

    values = _joined(map(values_of, normed), count)
    query_norm, key_norm = squares.sqrt().clamp(min=1e-12).chunk(2, 1)
    cosines = products / query_norm[:, :, None] / key_norm[:, None, :]
    head = torch.arange(channels, device=tokens.device) // (channels // layer.num_heads)
    logits = cosines * layer.temperature.flatten()[head, None]
    weights = logits.masked_fill(head[:, None] != head, -math.inf).softmax(2)
    return values @ weights.to(values.dtype).transpose(1, 2), values


def _attend_in_rectangles(layer: Any, qkv: Tensor, size: Size) -> Tensor:
    """Half of the channels attend in wide windows, and the other half in tall ones."""
    height, width = size
    qkv = qkv.unflatten(1, size)
    below, beside = (-side % max(layer.split_size) for side in size)
    if below or beside:
        qkv = pad(qkv, (0, 0, 0, beside, 0, below))
    padded = (height + below, width + beside)
    halves = qkv.flatten(1, 2).unflatten(2, (3, 2, -1)).unbind(3)
    result = qkv.new_empty(len(qkv), math.prod(padded), qkv.shape[3] // 3)
    down, across = (0, 0) if layer.attn_mask_0 is None else layer.shift_size
    shifts = ((down, across), (across, down))
    for branch, half, shift, out in zip(
        layer.attns, halves, shifts, result.chunk(2, 2), strict=True
    ):
        bias = position_bias(branch.pos(branch.rpe_biases), branch.relative_position_index)
        windows = Windows(padded, (branch.H_sp, branch.W_sp), shift)
        map_windows(partial(_attend_branch, branch), half, windows, bias, out)
    return torch.unflatten(result, 1, padded)[:, :height, :width].flatten(1, 2)


def _attend_branch(branch: Any, qkv: Tensor, bias: Tensor) -> Tensor:
    query, key, value = qkv.unflatten(3, (branch.num_heads, -1)).unbind(2)
    return attend(query, key, value, bias, branch.scale)
