"""The layers of Compact, ESRGAN and SPAN, described once for every fast path that runs them.

A model is described only if each of its layers is the expected one. Any variant runs plainly.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

RESIDUAL = 0.2  # ESRGAN scales what each dense block adds, and what each three of them add
_LETTERS = {nn.PReLU: "P", nn.LeakyReLU: "L", nn.SiLU: "I", nn.PixelShuffle: "S"}


@dataclass(frozen=True)
class Step:
    """A 3x3 convolution, with the activation after it and the enlargement before it, if any."""

    conv: nn.Conv2d
    activation: nn.PReLU | nn.LeakyReLU | None = None
    doubles: bool = False  # each pixel is first repeated 2x2

    @property
    def slope(self) -> float | Tensor:
        """The factor for negative values."""
        if isinstance(self.activation, nn.PReLU):
            return self.activation.weight
        return 1.0 if self.activation is None else self.activation.negative_slope


@dataclass(frozen=True)
class Compact:
    """A chain of steps. The last one's channels are shuffled into pixels and added to the input."""

    steps: list[Step]
    scale: int


@dataclass(frozen=True)
class Esrgan:
    unshuffle: int  # the x1 and x2 models of Real-ESRGAN first fold pixels into channels
    first: Step
    blocks: list[list[Step]]  # each step of a dense block reads all that the earlier ones made
    trunk: Step  # its result is added to the first step's
    tail: list[Step]
    body: nn.Module  # the model's own layers for everything before the tail

    TAIL_RADIUS = 2  # how far the tail looks, in the body's pixels

    @property
    def zoom(self) -> int:
        """How much the tail enlarges."""
        return 1 << sum(step.doubles for step in self.tail)

    @property
    def width(self) -> int:
        return self.first.conv.out_channels

    @property
    def dense_width(self) -> int:
        """The channels that the last step of a dense block reads."""
        return self.blocks[0][-1].conv.in_channels


@dataclass(frozen=True)
class Span:
    model: Any


Structure = Compact | Esrgan | Span


def describe(model: Any) -> Structure | None:
    def matches(name: str, letters: str) -> bool:
        kind = type(model)
        is_named = (kind.__module__.partition(".")[0], kind.__name__) == ("spandrel", name)
        return is_named and bool(re.fullmatch(letters, "".join(map(_letter, _leaves(model)))))

    if matches("SRVGGNetCompact", "(CP)+CS"):
        return Compact(_steps(model.body), model.upscale)
    if matches("SPAN", "....C((....C){3}IL){6}.....CCS"):
        return Span(model)
    if matches("RRDBNet", "C(((CL){4}C){3})+C(UCL)*CLC") and model.hyperparameters["mode"] == "CNA":
        body = model.model[:2]
        first, *dense, trunk = _steps(body)
        blocks = [dense[at : at + 5] for at in range(0, len(dense), 5)]
        return Esrgan(
            model.shuffle_factor or 1, first, blocks, trunk, _steps(model.model[2:]), body
        )
    return None


def is_plain_conv(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and (layer.kernel_size, layer.padding) == ((3, 3), (1, 1))
        and (layer.stride, layer.dilation) == ((1, 1), (1, 1))
        and (layer.groups, layer.padding_mode) == (1, "zeros")
    )


def _steps(layers: nn.Module) -> list[Step]:
    leaves: list[Any] = [None, *_leaves(layers), None]
    return [
        Step(layer, after if type(after) in _LETTERS else None, type(before) is nn.Upsample)
        for before, layer, after in zip(leaves, leaves[1:], leaves[2:], strict=False)
        if type(layer) is nn.Conv2d
    ]


def _letter(layer: nn.Module) -> str:
    if is_plain_conv(layer):
        return "C"
    if type(layer) is nn.Upsample and (layer.scale_factor, layer.mode) == (2, "nearest"):
        return "U"
    return _LETTERS.get(type(layer), "?")


def _leaves(layer: nn.Module) -> Iterator[nn.Module]:
    """In order, and as often as each is used."""
    children = [child for child in layer._modules.values() if child is not None]
    if not children:
        yield layer
    for child in children:
        yield from _leaves(child)
