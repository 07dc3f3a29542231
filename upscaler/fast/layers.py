"""Which of spandrel's layers have a faster form, and putting those forms in their place."""

import weakref
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn.functional import conv2d

from . import dat, plksr, swin
from .strips import Workspace

_PLKSR_BLOCK = "RealPLKSR.PLKBlock"
_FORWARDS: dict[str, Callable[..., object]] = {
    "SwinIR.SwinTransformerBlock": swin.swin_block,
    "drct_arch.SwinTransformerBlock": swin.swin_block,
    "Swin2SR.SwinTransformerBlock": swin.swin2_block,
    "HAT.HAB": swin.hat_block,
    "HAT.OCAB": swin.hat_overlapping_block,
    "atd_arch.ATDTransformerLayer": swin.atd_block,
    "DAT.DATB": dat.dat_block,
    "rgt.L_SA": dat.rgt_local_attention,
    "rgt.RG_SA": dat.rgt_global_attention,
    "rgt.MLP": dat.rgt_feed_forward,
}
_MASK_BUILDERS = ("HAT.HAT", "atd_arch.ATD")


def has_fast_layers(model: nn.Module) -> bool:
    return any(_name(layer) in (*_FORWARDS, _PLKSR_BLOCK) for layer in model.modules())


def use_fast_layers(model: nn.Module, space: Workspace | None) -> None:
    """Changes the model, which must be a private copy. `space` is given for a CPU in fp32."""
    for layer in model.modules():
        name = _name(layer)
        if name in _FORWARDS:
            _replace(layer, "forward", _FORWARDS[name])
        elif type(layer) is nn.Linear and space is not None:
            _replace(layer, "forward", _linear_as_convolution)
        elif name in _MASK_BUILDERS:
            _replace(layer, "calculate_mask", swin.no_mask)
        elif name == _PLKSR_BLOCK and space is not None and plksr.can_run_in_strips(layer):
            _replace(layer, "forward", partial(plksr.block_in_strips, space))
        elif name == _PLKSR_BLOCK and isinstance(layer.norm, nn.GroupNorm):
            _replace(layer.norm, "forward", plksr.group_norm)


def _linear_as_convolution(layer: nn.Linear, features: Tensor) -> Tensor:
    """torch's matrix products reach less than half the speed of its convolutions on AMD's CPUs."""
    pixels = features.reshape(1, 1, -1, layer.in_features).permute(0, 3, 1, 2)
    result = conv2d(pixels, layer.weight[:, :, None, None], layer.bias)
    return result.permute(0, 2, 3, 1).reshape(*features.shape[:-1], -1)


def _name(layer: nn.Module) -> str:
    module = type(layer).__module__
    is_spandrels = module.startswith("spandrel.architectures.")
    return f"{module.rpartition('.')[2]}.{type(layer).__name__}" if is_spandrels else ""


def _replace(layer: nn.Module, method: str, function: Callable[..., object]) -> None:
    # A proxy, because a reference cycle would keep the weights alive until the next collection.
    setattr(layer, method, partial(function, weakref.proxy(layer)))
