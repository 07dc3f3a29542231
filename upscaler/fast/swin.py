"""The blocks of the transformers with square shifted windows: SwinIR, DRCT, Swin2SR, HAT and ATD.

Each function stands in for the `forward` of the layer that it takes first.
"""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear, normalize, pad

from .attention import (
    Size,
    Windows,
    add_in_chunks,
    as_images,
    as_tokens,
    attend,
    chunk_size,
    map_windows,
    position_bias,
)

_LARGEST_LOGIT_SCALE = math.log(100)


def swin_block(block: Any, tokens: Tensor, size: Size) -> Tensor:
    attention = block.attn

    def run(features: Tensor, bias: Tensor) -> Tensor:
        features += _self_attention(attention, attention.qkv(block.norm1(features)), bias)
        return features.add_(block.mlp(block.norm2(features)))

    bias = position_bias(attention.relative_position_bias_table, attention.relative_position_index)
    return _over_windows(run, block, tokens, size, bias)


def swin2_block(block: Any, tokens: Tensor, size: Size) -> Tensor:
    """Swin2SR compares by cosine, and normalises after each part of the block."""
    attention, qkv_bias = block.attn, None
    if attention.q_bias is not None:
        qkv_bias = torch.cat([attention.q_bias, attention.v_bias * 0, attention.v_bias])
    gain = attention.logit_scale.clamp(max=_LARGEST_LOGIT_SCALE).exp().view(-1, 1)

    def run(features: Tensor, bias: Tensor) -> Tensor:
        query, key, value = _heads(attention, linear(features, attention.qkv.weight, qkv_bias))
        mixed = attend(normalize(query, dim=3) * gain, normalize(key, dim=3), value, bias, 1)
        features += block.norm1(attention.proj(mixed))
        return features.add_(block.norm2(block.mlp(features)))

    table = attention.cpb_mlp(attention.relative_coords_table).view(-1, attention.num_heads)
    bias = position_bias(16 * table.sigmoid(), attention.relative_position_index)
    return _over_windows(run, block, tokens, size, bias)


def hat_block(block: Any, tokens: Tensor, size: Size, index: Tensor, mask: object) -> Tensor:
    attention, normed = block.attn, block.norm1(tokens)

    def run(features: Tensor, bias: Tensor) -> Tensor:
        return _self_attention(attention, attention.qkv(features), bias)

    bias = position_bias(attention.relative_position_bias_table, index)
    result = _over_windows(run, block, normed, size, bias).add_(tokens)
    result.add_(as_tokens(block.conv_block(as_images(normed, size))), alpha=block.conv_scale)
    return add_in_chunks(result, lambda chunk: block.mlp(block.norm2(chunk)))


def hat_overlapping_block(block: Any, tokens: Tensor, size: Size, index: Tensor) -> Tensor:
    """Each window attends to a larger one around it. Keys past the image's edge are zero."""
    side, wide, channels = block.window_size, block.overlap_win_size, tokens.shape[2]
    rim, bias = (wide - side) // 2, position_bias(block.relative_position_bias_table, index)
    qkv = block.qkv(block.norm1(tokens)).unflatten(1, size)
    # Both are (batch, rows of windows, columns of windows, channels, height, width).
    queries = qkv[..., :channels].unfold(1, side, side).unfold(2, side, side)
    around = pad(qkv[..., channels:], (0, 0, rim, rim, rim, rim))
    around = around.unfold(1, wide, side).unfold(2, wide, side)
    result = tokens.clone(memory_format=torch.contiguous_format)
    targets = result.unflatten(1, size).unfold(1, side, side).unfold(2, side, side)
    rows = max(chunk_size(tokens) // (wide * size[1]), 1)
    chunks = (it.movedim(3, 5).split(rows, 1) for it in (queries, around, targets))
    for inner, outer, target in zip(*chunks, strict=True):
        query = inner.reshape(-1, side**2, block.num_heads, channels // block.num_heads)
        key, value = outer.reshape(len(query), wide**2, 2, block.num_heads, -1).unbind(2)
        target += block.proj(attend(query, key, value, bias, block.scale)).view(target.shape)
    return add_in_chunks(result, lambda chunk: block.mlp(block.norm2(chunk)))


def atd_block(
    block: Any, tokens: Tensor, dictionary: Tensor, size: Size, given: Mapping[str, Tensor]
) -> tuple[Tensor, Tensor]:
    """ATD also attends to a dictionary of tokens, which each block refines for the next."""
    normed = block.norm1(tokens)
    qkv = block.wqkv(normed)
    from_dictionary, similarity = block.attn_atd(normed, dictionary, size)
    bias = position_bias(block.attn_win.relative_position_bias_table, given["rpi_sa"])
    run, result = partial(_self_attention, block.attn_win), tokens.new_empty(tokens.shape)
    map_windows(run, qkv, _windows(block, size), bias, result)
    result.add_(tokens).add_(from_dictionary)
    _add_attention_by_category(block.attn_aca, qkv, similarity.argmax(2), result)
    del normed, qkv, from_dictionary
    result += block.convffn(block.norm2(result), size)
    if not block.is_last:
        shares, kept = block.norm3(similarity.transpose(1, 2)).softmax(2), block.sigma.sigmoid()
        dictionary = kept * dictionary + (1 - kept) * (shares @ result)
    return result, dictionary


def no_mask(model: Any, *size: object, **options: object) -> Tensor:
    """HAT and ATD build one mask for all their blocks, which the blocks above do not read."""
    return torch.empty(0)


def _add_attention_by_category(
    attention: Any, qkv: Tensor, categories: Tensor, out: Tensor
) -> None:
    """Tokens are sorted by category and cut into groups. The last group is filled by mirroring."""
    count = qkv.shape[1]
    group = min(count, attention.category_size)
    step = max(chunk_size(qkv) // group, 1) * group
    gain = attention.logit_scale.clamp(max=_LARGEST_LOGIT_SCALE).exp()
    for source, order, target in zip(qkv, categories.sort().indices, out, strict=True):
        filled = torch.cat([order, order[count - -count % group :].flip(0)])
        for some, real in zip(filled.split(step), order.split(step), strict=True):
            features = source.index_select(0, some).unflatten(0, (-1, group))
            query, key, value = _heads(attention, features)
            mixed = attend(query * gain, key, value, None, 1).flatten(0, 1)[: len(real)]
            target.index_add_(0, real, attention.proj(mixed).to(target.dtype))


def _windows(block: Any, size: Size) -> Windows:
    return Windows((size[0], size[1]), (block.window_size,) * 2, (block.shift_size,) * 2)


def _over_windows(run: Any, block: Any, tokens: Tensor, size: Size, bias: Tensor) -> Tensor:
    result = tokens.new_empty(tokens.shape)
    return map_windows(run, tokens.contiguous(), _windows(block, size), bias, result)


def _heads(attention: Any, qkv: Tensor) -> tuple[Tensor, ...]:
    return torch.unflatten(qkv, 2, (3, attention.num_heads, -1)).unbind(2)


def _self_attention(attention: Any, qkv: Tensor, bias: Tensor) -> Tensor:
    query, key, value = _heads(attention, qkv)
    projected: Tensor = attention.proj(attend(query, key, value, bias, attention.scale))
    return projected
