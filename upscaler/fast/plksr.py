"""RealPLKSR's blocks. Each function stands in for the `forward` of the layer it takes first."""

from typing import Any

import torch
from torch import Tensor, nn

from .convolve import convolve
from .fourier import convolve_large
from .strips import Box, Workspace, strips_of
from .structure import is_plain_conv


def group_norm(layer: nn.GroupNorm, features: Tensor) -> Tensor:
    """torch's own is slow on a GPU with few groups. Moments by channel are quick, and add up."""
    variance, mean = torch.var_mean(features.flatten(2), 2, correction=0)
    # A variance that overflows in half precision must show as NaN, or it would give a gain of 0.
    variance = variance.float().nan_to_num(torch.nan, torch.nan)
    gain, shift = _gain_and_shift(layer, mean.float(), variance)
    return torch.addcmul(shift.to(features.dtype), features, gain.to(features.dtype))


def can_run_in_strips(block: Any) -> bool:
    widen, _, narrow = block.channel_mixer
    return all(map(is_plain_conv, [widen, narrow, *getattr(block.attn, "f", ())[:1]]))


def block_in_strips(space: Workspace, block: Any, features: Tensor) -> Tensor:
    """For a CPU in fp32. The features are changed in place."""
    widen, _, narrow = block.channel_mixer
    box = Box(0, features.shape[2], 0, features.shape[3])
    mixed = space.feature_map("mixed", narrow.out_channels, features)
    wide = space.feature_map("wide", widen.out_channels, features)
    mixed.whole().copy_(block.layer_norm(features))
    for strip, part in strips_of(mixed, box):
        _mish_(convolve(widen, strip, wide[part]))
    for strip, part in strips_of(wide, box):
        convolve(narrow, strip, mixed[part])
    some = mixed.channels(0, block.lk.idx).whole()
    some.copy_(convolve_large(block.lk.conv, some))

    refined, sums, squares = [], 0, 0
    for strip, part in strips_of(mixed, box):
        gated = mixed[part]
        if not isinstance(block.attn, nn.Identity):
            gated = convolve(block.attn.f[0], strip).sigmoid_().mul_(gated)
        result = block.refine(gated)
        refined.append((part, result))
        sums += result.sum((2, 3)).double()
        squares += result.square().sum((2, 3)).double()
    gain, shift = features.new_ones(1), features.new_zeros(1)
    if isinstance(block.norm, nn.GroupNorm):
        mean, mean_square = (torch.div(it, box.bottom * box.right) for it in (sums, squares))
        gain, shift = (
            it.float() for it in _gain_and_shift(block.norm, mean, mean_square - mean**2)
        )
    for part, result in refined:
        part.of(features).addcmul_(result, gain).add_(shift)
    return features


def _mish_(features: Tensor) -> None:
    """x tanh(softplus(x)) equals 2x / (1 + sigmoid(-x)^2) - x, which needs only one exponential."""
    negated = features.neg()
    sigmoid = negated.sigmoid()
    torch.addcdiv(negated, features, sigmoid.square_().add_(1), value=2, out=features)


def _gain_and_shift(layer: nn.GroupNorm, mean: Tensor, variance: Tensor) -> tuple[Tensor, Tensor]:
    """What a group norm does to each channel, from the moments of (batch, channels)."""
    frames, groups = len(mean), (layer.num_groups, -1)
    mean, variance = mean.view(frames, *groups), variance.view(frames, *groups)
    centre = mean.mean(2, keepdim=True)
    spread = (variance + (mean - centre) ** 2).mean(2, keepdim=True)
    gain = (spread + layer.eps).rsqrt() * layer.weight.view(groups)
    shift = layer.bias.view(groups) - centre * gain
    return gain.view(frames, -1, 1, 1), shift.view(frames, -1, 1, 1)
