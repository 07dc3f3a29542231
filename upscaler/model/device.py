"""Where a model runs, and in what precision."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from spandrel import ImageModelDescriptor

from ..options import UpscaleError

# Of the weights. In mixed precision, which only `auto` chooses, autocast runs layers in fp16.
DTYPES = {
    "fp32": torch.float32,
    "mixed": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
}
# How torch words a failed allocation on GPUs, on Windows, and on other systems.
_OUT_OF_MEMORY = ("out of memory", "not enough memory", "can't allocate memory")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY)


@dataclass(frozen=True)
class Device:
    """A torch device, and the functions of whoever manages its memory."""

    where: torch.device
    likes_half: bool = False
    memory: int = 0  # in all, whether free or not; 0 if that is unknown
    reserve: Callable[[int], object] = lambda size: None
    is_out_of_memory: Callable[[Exception], bool] = is_out_of_memory

    @classmethod
    def named(cls, name: str) -> "Device":
        try:
            if name == "auto":
                backends = {"cuda": torch.cuda, "mps": torch.backends.mps}
                name = next((kind for kind, it in backends.items() if it.is_available()), "cpu")
            where = torch.zeros(1, device=name).device
        except (RuntimeError, AssertionError, ImportError):
            raise UpscaleError(f"There is no device called {name} on this machine.") from None
        is_cuda = where.type == "cuda"
        memory = torch.cuda.get_device_properties(where).total_memory if is_cuda else 0
        return cls(where, likes_half=where.type != "cpu", memory=memory)

    @property
    def is_cpu(self) -> bool:
        return self.where.type == "cpu"

    def precision_for(self, model: ImageModelDescriptor, asked: str) -> str:
        if asked == "auto":
            return _quickest_safe_precision(model) if self.likes_half else "fp32"
        if not {"fp16": model.supports_half, "bf16": model.supports_bfloat16}.get(asked, True):
            name = model.architecture.name
            raise UpscaleError(f"{name} models cannot run in {asked}; set precision to auto.")
        return asked


def _quickest_safe_precision(model: ImageModelDescriptor) -> str:
    """The DySample upsampler computes pixel coordinates in the precision of its input.

    In fp16 they are wrong by more the larger the tile is, which a small probe cannot show. Under
    autocast RealPLKSR hands it fp32, but other architectures hand it a convolution's fp16.
    """
    if any(type(layer).__name__ == "DySample" for layer in model.model.modules()):
        return "mixed" if model.architecture.id == "PLKSR" else "fp32"
    return "fp16" if model.supports_half else "mixed"
