"""What is worked out from a loaded model, and kept from job to job until the model changes."""

import weakref

from spandrel import ImageModelDescriptor

from ..fast.layers import has_fast_layers
from ..fast.structure import describe
from .device import Device
from .identity import Layers
from .network import Network
from .paths import choose_paths

# The host cannot take back the memory of a private copy, so only a small one outlasts its job.
_MOST_WEIGHTS_KEPT = 64_000_000


class PreparedModel:
    def __init__(self, model: ImageModelDescriptor) -> None:
        self.layers = Layers(model)
        self.digest = self.layers.digest()
        self.is_patched = self.layers.are_patched()
        self.weight_count = sum(tensor.numel() for tensor in self.layers.tensors())
        self.structure = None if self.is_patched else describe(model.model)
        self.has_fast_layers = not self.is_patched and has_fast_layers(model.model)
        self._kept: dict[tuple[object, ...], Network] = {}

    def is_current(self, model: ImageModelDescriptor) -> bool:
        is_patched = self.is_patched or self.layers.are_patched()
        if is_patched or not self.layers.are_unchanged(model):
            return False
        return self.digest == self.layers.digest()

    def paths(self, device: Device, precision: str) -> tuple[str, ...]:
        return choose_paths(self.structure, self.has_fast_layers, device, precision)

    def network(
        self, model: ImageModelDescriptor, device: Device, precision: str, *, keep: bool
    ) -> Network:
        """With `keep`, it takes the place of the network that earlier jobs have used."""
        paths = self.paths(device, precision)
        key = (device.where, precision, paths)
        network = self._kept.get(key) or Network(model, device, precision, paths)
        network.device = device
        if keep and self.weight_count <= _MOST_WEIGHTS_KEPT:
            self._kept = {key: network}
        return network


# A memo whose entries, and their copies on the GPU, go when the host lets go of their model.
_PREPARED = weakref.WeakKeyDictionary[ImageModelDescriptor, PreparedModel]()


def prepare(model: ImageModelDescriptor) -> PreparedModel:
    prepared = _PREPARED.get(model)
    if prepared is None or not prepared.is_current(model):
        prepared = _PREPARED[model] = PreparedModel(model)
    return prepared
