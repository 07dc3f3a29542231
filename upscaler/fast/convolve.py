"""3x3 convolutions with about half the arithmetic. A layer's weights must never change.

torch's convolution already runs at the processor's peak, so only less work is faster.
"""

import weakref

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, conv_transpose2d

ROWS = 4  # made at a time; rows left over cost twice as much

# Narrower layers lose more in the additions than they save in multiplications.
_LEAST_INPUTS, _LEAST_OUTPUTS = 64, 32
_LEAST_PIXELS = 8192  # on fewer, preparing and calling six convolutions costs more than it saves
# With 0 and infinity, the points of interpolation are plus and minus these. Their product is 1,
# which keeps rounding errors small.
_NEAR, _FAR = 2 / 3, 3 / 2
_LAYOUT = torch.channels_last

_Filter = tuple[Tensor, Tensor | None]  # a kernel and its bias
_ROW_FILTERS: weakref.WeakKeyDictionary[nn.Module, list[_Filter]] = weakref.WeakKeyDictionary()


def convolve(layer: nn.Module, images: Tensor, out: Tensor | None = None) -> Tensor:
    """Without padding, so the result is a pixel smaller on every side."""
    assert isinstance(layer, nn.Conv2d)
    count, channels, height, width = images.shape
    rows = (height - 2) // ROWS * ROWS
    is_narrow = channels < _LEAST_INPUTS or layer.out_channels < _LEAST_OUTPUTS
    if is_narrow or count * rows * width < _LEAST_PIXELS:
        result = conv2d(images.contiguous(memory_format=_LAYOUT), layer.weight, layer.bias)
        return result if out is None else out.copy_(result)
    if out is None:
        out = images.new_empty(count, height - 2, width - 2, layer.out_channels).permute(0, 3, 1, 2)
    _winograd(layer, images[:, :, : rows + 2], out[:, :, :rows])
    if rows < height - 2:
        convolve(layer, images[:, :, rows:], out[:, :, rows:])
    return out


def convolve_doubled(layer: nn.Module, images: Tensor) -> Tensor:
    """As if each pixel were first repeated 2x2. The result is a pixel larger on every side.

    Taps that would fall on copies of one pixel are summed, which leaves four of the nine.
    """
    assert isinstance(layer, nn.Conv2d)
    merge = layer.weight.new_tensor([[0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
    kernel = torch.einsum("yr,oirs,xs->ioyx", merge, layer.weight, merge)
    return conv_transpose2d(images.contiguous(memory_format=_LAYOUT), kernel, layer.bias, stride=2)


def _winograd(layer: nn.Conv2d, images: Tensor, out: Tensor) -> None:
    """F(4, 3) down the columns: four rows from six one-row convolutions, not twelve."""
    if layer not in _ROW_FILTERS:
        _ROW_FILTERS[layer] = _row_filters(layer)
    zero, *pairs, infinity = _ROW_FILTERS[layer]
    d0, d1, d2, d3, d4, d5 = images.unfold(2, ROWS + 2, ROWS).unbind(-1)
    y0, y1, y2, y3 = (out[:, :, at::ROWS] for at in range(ROWS))

    def at_both_signs(point: float, plus: _Filter, minus: _Filter) -> tuple[Tensor, Tensor]:
        even, odd = d4.sub(d2, alpha=point**-2), d3.sub(d1, alpha=point**-2)
        ahead = conv2d(even.add(odd, alpha=point), *plus)
        behind = conv2d(even.sub_(odd, alpha=point), *minus)
        return ahead + behind, ahead.sub_(behind)

    near_sum, near_difference = at_both_signs(_NEAR, *pairs[:2])
    far_sum, far_difference = at_both_signs(_FAR, *pairs[2:])
    torch.add(near_difference, far_difference, alpha=_NEAR, out=y1)
    torch.add(far_sum, near_sum, alpha=_NEAR, out=y2)
    ends = conv2d(d0.add(d4).sub_(d2, alpha=_NEAR**2 + _FAR**2), *zero)
    torch.add(ends.add_(near_sum, alpha=_FAR), far_sum, alpha=_NEAR**2, out=y0)
    ends = conv2d(d1.add(d5).sub_(d3, alpha=_NEAR**2 + _FAR**2), *infinity)
    torch.add(ends.add_(near_difference, alpha=_NEAR**2), far_difference, alpha=_FAR, out=y3)


def _row_filters(layer: nn.Conv2d) -> list[_Filter]:
    """The kernel as a polynomial down its rows, at each point.

    The values at the near and far points are scaled so that the two middle rows take one addition
    each, and the bias is shared out so that every row gets it exactly once.
    """
    top, middle, bottom = layer.weight.double().split(1, 2)

    def at(point: float, scale: float) -> Tensor:
        value: Tensor = top + point * middle + point**2 * bottom
        return value * (scale / (2 * point**4 - 2))

    kernels = (
        top,
        at(_NEAR, _NEAR),
        at(-_NEAR, _NEAR),
        at(_FAR, _FAR**2),
        at(-_FAR, _FAR**2),
        bottom,
    )
    shares = (1 - _FAR**2, (_FAR + 1) / 2, (_FAR - 1) / 2, 0, 0, 1 - _NEAR**2)
    return [
        (
            kernel.to(layer.weight.dtype, memory_format=_LAYOUT),
            None if layer.bias is None else layer.bias * share,
        )
        for kernel, share in zip(kernels, shares, strict=True)
    ]
