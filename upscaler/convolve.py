"""A 3x3 convolution without padding, with a third less arithmetic where that pays."""

import weakref

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

# Narrower layers lose more in the additions than they save in multiplications.
_LEAST_INPUTS, _LEAST_OUTPUTS = 64, 32
_LAYOUT = torch.channels_last
_KERNELS: weakref.WeakKeyDictionary[nn.Module, list[Tensor]] = weakref.WeakKeyDictionary()


def is_plain_conv(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.padding) == ((3, 3), (1, 1))
        and (layer.stride, layer.dilation) == ((1, 1), (1, 1))
        and (layer.groups, layer.padding_mode) == (1, "zeros")
    )


def convolve(layer: nn.Module, images: Tensor) -> Tensor:
    """The result is a pixel smaller on every side. The layer's weights must never change.

    torch's convolution already runs at the processor's peak, so only less work is faster.
    Winograd's F(2, 3) down the columns makes two rows from four one-row convolutions, not six.
    """
    assert isinstance(layer, nn.Conv2d)
    count, channels, height, width = images.shape
    rows = (height - 2) // 2 * 2
    if channels < _LEAST_INPUTS or layer.out_channels < _LEAST_OUTPUTS or not rows:
        return conv2d(images.contiguous(memory_format=_LAYOUT), layer.weight, layer.bias)
    if layer not in _KERNELS:
        top, middle, bottom = layer.weight.split(1, 2)
        kernels = (top, (top + middle + bottom) / 2, (top - middle + bottom) / 2, bottom)
        _KERNELS[layer] = [kernel.contiguous(memory_format=_LAYOUT) for kernel in kernels]
    k0, k1, k2, k3 = _KERNELS[layer]
    d0, d1, d2, d3 = (images[:, :, at : at + rows - 1 : 2] for at in range(4))
    result = images.new_empty(count, height - 2, width - 2, layer.out_channels).permute(0, 3, 1, 2)
    both, apart = conv2d(d1 + d2, k1, layer.bias), conv2d(d2 - d1, k2)
    torch.add(conv2d(d0 - d2, k0).add_(both), apart, out=result[:, :, 0:rows:2])
    torch.sub(both.sub_(apart), conv2d(d1 - d3, k3), out=result[:, :, 1:rows:2])
    if rows < height - 2:
        result[:, :, rows:] = convolve(layer, images[:, :, rows:])
    return result
