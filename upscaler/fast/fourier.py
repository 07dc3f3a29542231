"""Convolutions with large kernels on a CPU, by a Fourier transform down the columns.

For each frequency a kernel of one row remains, so 17x17 takes about a fifth of the arithmetic.
A layer's weights must never change.
"""

import weakref
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

_LENGTH = 64  # rows in one transform, so short that a matrix product is the quickest way to do it
_FREQUENCIES = _LENGTH // 2 + 1
_LEAST_PIXELS = 8192  # on fewer, transforming the kernel costs more than it saves

_KERNELS: weakref.WeakKeyDictionary[nn.Module, Tensor] = weakref.WeakKeyDictionary()


def convolve_large(layer: nn.Conv2d, images: Tensor) -> Tensor:
    """Equals `layer(images)` up to rounding."""
    frames, channels, height, width = images.shape
    side = layer.kernel_size[0]
    is_usual = layer.padding_mode == "zeros" and layer.padding == (side // 2, side // 2)
    if not is_usual or not 9 <= side <= _LENGTH // 2 or height * width < _LEAST_PIXELS:
        direct: Tensor = layer(images.contiguous(memory_format=torch.channels_last))
        return direct
    if layer not in _KERNELS:
        _KERNELS[layer] = _transformed(layer.weight)
    forward, inverse = _transforms()
    rows = _LENGTH - side + 1  # that one transform yields
    padding = (0, 0, 0, 0, side // 2, side // 2 + -height % rows)
    blocks = pad(images.permute(0, 2, 3, 1), padding).flatten(2).unfold(1, _LENGTH, rows)
    spectra = forward @ blocks.transpose(2, 3)
    # Each frequency's real and imaginary channels become one group of a convolution.
    spectra = spectra.unflatten(3, (width, channels)).transpose(2, 3).flatten(3).permute(0, 3, 1, 2)
    spectra = conv2d(spectra, _KERNELS[layer], padding=(0, side // 2), groups=_FREQUENCIES)
    spectra = spectra.permute(0, 2, 3, 1).unflatten(3, (2 * _FREQUENCIES, -1))
    result: Tensor = inverse[:rows] @ spectra.transpose(2, 3).flatten(3)
    result = result.view(frames, -1, width, layer.out_channels)[:, :height]
    return (result if layer.bias is None else result.add_(layer.bias)).permute(0, 3, 1, 2)


@cache
def _transforms() -> tuple[Tensor, Tensor]:
    """The real transform and its inverse as matrices, with real and imaginary parts in turn."""
    impulses = torch.eye(_LENGTH, dtype=torch.float64)
    forward = torch.view_as_real(torch.fft.rfft(impulses)).flatten(1).T
    waves = torch.eye(2 * _FREQUENCIES, dtype=torch.float64).unflatten(1, (-1, 2))
    inverse = torch.fft.irfft(torch.view_as_complex(waves), _LENGTH).T
    return forward.float().contiguous(), inverse.float().contiguous()


def _transformed(weight: Tensor) -> Tensor:
    """Multiplying by a spectrum's conjugate, as a real kernel on real and imaginary channels."""
    spectrum = torch.einsum("fr,oirx->foxi", _transforms()[0][:, : weight.shape[2]], weight)
    real, imaginary = spectrum[0::2], spectrum[1::2]
    halves = torch.cat([real, imaginary], 3), torch.cat([-imaginary, real], 3)
    return torch.cat(halves, 1).flatten(0, 1)[:, None].permute(0, 3, 1, 2)
