"""A stand-in for a CUDA card, so that the code for a GPU can run on a CPU.

Tensors on it really live in main memory. It tells them apart, refuses what CUDA would refuse,
and counts copies, waits and memory. It says nothing of a real card's speed or rounding.
"""

import contextlib
import weakref
from unittest.mock import patch

import torch
from encore_cache.upscaler.fast import attention, compiler
from encore_cache.upscaler.model.device import Device
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)
_PROPERTIES = {"device": CUDA, "is_cpu": False, "is_cuda": True}
_WAITS = {"item", "tolist", "__bool__", "__float__", "__int__", "nonzero"}


class FakeGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._storages = weakref.WeakSet()
        self._pinned = weakref.WeakSet()
        self.allocated = 0
        self.reset()

    def reset(self):
        self.uploads, self.downloads, self.unpinned_downloads = [], [], []  # the bytes of each
        self.waits = 0  # other than for a copy
        self.peak = self.allocated

    def device(self, **options):
        return Device(CUDA, **{"likes_half": True, "memory": 12 * 2**30, **options})

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__" and function.__self__.__name__ in _PROPERTIES and self._has(args[0]):
            return _PROPERTIES[function.__self__.__name__]
        if name in ("to", "cpu", "type_as"):
            return self._move(name, args[0], args[1:], kwargs)
        tensors = [it for it in tree_leaves((args, kwargs)) if isinstance(it, Tensor)]
        here = [self._has(it) for it in tensors]
        if name == "copy_":
            self._count_copy(args[1], here[0], args[0].untyped_storage() in self._pinned)
            return function(*args, **kwargs)
        if any(here):
            assert name != "numpy", "a tensor on the GPU has no numpy array"
            strays = [it for it, there in zip(tensors, here, strict=True) if not there and it.ndim]
            assert not strays or name == "__getitem__", f"{name} got tensors on two devices"
            self.waits += name in _WAITS
        on_gpu, is_pinned = any(here), kwargs.pop("pin_memory", False)
        if kwargs.get("device") is not None:
            on_gpu, kwargs["device"] = torch.device(kwargs["device"]).type == "cuda", "cpu"
        result = function(*args, **kwargs)
        if is_pinned:
            self._pinned.add(result.untyped_storage())
        for tensor in tree_leaves(result) if on_gpu else ():
            self._adopt(tensor)
        return result

    def _move(self, name, tensor, args, kwargs):
        to_gpu, dtype = self._has(tensor) and name != "cpu", None
        for given in (*args, kwargs.pop("device", None), kwargs.pop("dtype", None)):
            if isinstance(given, Tensor):
                to_gpu, dtype = self._has(given), given.dtype
            elif isinstance(given, torch.dtype):
                dtype = given
            elif isinstance(given, str | torch.device):
                to_gpu = torch.device(given).type == "cuda"
        if to_gpu != self._has(tensor):
            self._count_copy(tensor, to_gpu, is_pinned=False)
            kwargs["copy"] = True
        result = tensor.to(dtype=dtype, **kwargs)
        return self._adopt(result) if to_gpu else result

    def _count_copy(self, source, to_gpu, is_pinned):
        if to_gpu != self._has(source):
            (self.uploads if to_gpu else self.downloads).append(source.nbytes)
            self.unpinned_downloads += [] if to_gpu or is_pinned else [source.nbytes]

    def _has(self, tensor):
        return tensor.untyped_storage() in self._storages

    def _adopt(self, tensor):
        if isinstance(tensor, Tensor) and not self._has(tensor):
            storage = tensor.untyped_storage()
            self._storages.add(storage)
            self.allocated += storage.nbytes()
            self.peak = max(self.peak, self.allocated)
            weakref.finalize(storage, self._free, storage.nbytes())
        return tensor

    def _free(self, size):
        self.allocated -= size


@contextlib.contextmanager
def fake_gpu(capability=(7, 5)):
    """By default the card is too old for the fused kernel."""
    autocast = torch.autocast
    compiler.compiler_for.cache_clear()
    attention.window_groups.cache_clear()
    with (
        patch("torch.cuda.get_device_capability", lambda where: capability),
        patch("torch.cuda.device", lambda where: torch._C.DisableTorchFunction()),
        patch("torch.autocast", lambda kind, *given, **named: autocast("cpu", *given, **named)),
        FakeGpu() as gpu,
    ):
        yield gpu
