"""Where a model runs, and in what precision."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from spandrel import ImageModelDescriptor

from ..options import UpscaleError

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
# How torch words a failed allocation on GPUs, on Windows, and on other systems.
_OUT_OF_MEMORY = ("out of memory", "not enough memory", "can't allocate memory")


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY)


@dataclass(frozen=True)
class Device:
    """A torch device, and the functions of whoever manages its memory."""

    where: torch.device
    likes_half: bool = False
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
        return cls(where, likes_half=where.type != "cpu")

    def precision_for(self, model: ImageModelDescriptor, asked: str) -> str:
        if asked == "auto":
            return "fp16" if self.likes_half and model.supports_half else "fp32"
        if not {"fp16": model.supports_half, "bf16": model.supports_bfloat16}.get(asked, True):
            name = model.architecture.name
            raise UpscaleError(f"{name} models cannot run in {asked}; set precision to auto.")
        return asked
