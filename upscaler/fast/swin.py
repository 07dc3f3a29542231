"""SwinIR's blocks on a CPU, a few windows at a time.

Run whole, a block holds the attention of every window several times over, and builds a mask of
the same size: gigabytes for one tile, all of which the system must map and zero anew.
"""

import weakref
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

_BLOCK = "spandrel.architectures.SwinIR.__arch.SwinIR.SwinTransformerBlock"
_TOKENS_PER_THREAD = 2048
_MASKED = -100  # what SwinIR adds between pixels that only the shift has brought together


def fuse_attention(model: nn.Module) -> None:
    """Changes the model, which must be a private copy. It stays the same up to rounding."""
    for layer in model.modules():
        if f"{type(layer).__module__}.{type(layer).__name__}" == _BLOCK:
            layer.forward = partial(_block, weakref.proxy(layer))  # no cycle to keep weights alive


def _block(block: Any, tokens: Tensor, size: tuple[int, int]) -> Tensor:
    attention, area = block.attn, block.window_size**2
    positions = attention.relative_position_bias_table[attention.relative_position_index]
    result = tokens.new_empty(tokens.shape)
    count = max(_TOKENS_PER_THREAD * torch.get_num_threads() // area, 1)
    for windows, apart in _windows(*size, block.window_size, block.shift_size):
        bias = (positions.permute(2, 0, 1) + apart * _MASKED).contiguous()[None]
        for some in windows.split(count):
            at = some.flatten()
            for source, target in zip(tokens, result, strict=True):
                features = source.index_select(0, at).view(len(some), area, -1)
                features += _attend(attention, block.norm1(features), bias)
                features += block.mlp(block.norm2(features))
                target.index_copy_(0, at, features.flatten(0, 1))
    return result


def _attend(attention: Any, windows: Tensor, bias: Tensor) -> Tensor:
    heads = attention.qkv(windows).unflatten(2, (3, attention.num_heads, -1))
    query, key, value = heads.permute(2, 0, 3, 1, 4)
    mixed = scaled_dot_product_attention(query, key, value, bias, scale=attention.scale)
    projected: Tensor = attention.proj(mixed.transpose(1, 2).flatten(2))
    return projected


def _windows(height: int, width: int, side: int, shift: int) -> Iterator[tuple[Tensor, Tensor]]:
    """The pixels of each window by number, in groups that share which pairs of them are apart.

    Only the last row and the last column of windows wrap around.
    """
    pixels = torch.arange(height * width).view(height, width).roll((-shift, -shift), (0, 1))
    grid = pixels.unfold(0, side, side).unfold(1, side, side).flatten(2)
    for group in (grid[:-1, :-1], grid[:-1, -1:], grid[-1:, :-1], grid[-1:, -1:]):
        if group.numel():
            wrapped = (group[0, 0] // width < shift) * 2 + (group[0, 0] % width < shift)
            yield group.flatten(0, 1), wrapped[:, None] != wrapped
