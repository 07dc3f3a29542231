"""How much of a GPU's memory a model needs for a window, and how large a window it is given."""

from spandrel import ImageModelDescriptor

from ..fast.bands import BAND_ROWS
from ..fast.structure import Compact, Esrgan, Span
from .device import DTYPES, Device
from .prepared import PreparedModel

GPU_TILE = 512
_LARGE_TILE = 1024
_LARGE_WINDOW = _LARGE_TILE + 2 * 64  # with the widest overlap that is chosen automatically
_LARGEST_BATCH = 16
# The stock node's estimate in values for each input pixel and each unit of the model's scale.
_STOCK_VALUES = 3 * 384
# At their peak, transformers hold this many times their features' width for each pixel.
_FEATURE_MULTIPLES = {"ATD": 20, "DRCT": 14, "PLKSR": 10}
_USUAL_MULTIPLE = 12
# For convolution libraries' workspaces, the chunks of attention, and quantising.
_SPARE_SHARE, _SPARE_BYTES = 1.25, 100_000_000


class MemoryNeeds:
    def __init__(
        self, model: ImageModelDescriptor, prepared: PreparedModel, device: Device, precision: str
    ) -> None:
        self._model = model
        self._prepared = prepared
        self._device = device
        self._value_bytes = DTYPES[precision].itemsize

    def bytes_for(self, frames: int, height: int, width: int) -> int:
        """The weights count twice, since the fused kernel has them in a layout of its own."""
        values = frames * self._values(height, width) + 2 * self._prepared.weight_count
        return int(values * self._value_bytes * _SPARE_SHARE) + _SPARE_BYTES

    @property
    def tile(self) -> int:
        """Large tiles go to the architectures that need little for each pixel, if half of the
        card holds one. The others would need more memory than the stock node takes."""
        is_thrifty = isinstance(self._prepared.structure, Compact | Esrgan)
        fits = self.bytes_for(1, _LARGE_WINDOW, _LARGE_WINDOW) <= self._device.memory / 2
        return _LARGE_TILE if is_thrifty and fits else GPU_TILE

    def batch_size(self, height: int, width: int) -> int:
        """Small windows go together, up to the pixels of one tile.

        spandrel promises batches for no architecture, so only the described ones get them.
        """
        if self._device.is_cpu or self._prepared.structure is None:
            return 1
        return max(1, min(self.tile**2 // (height * width), _LARGEST_BATCH))

    def _values(self, height: int, width: int) -> float:
        model, structure, pixels = self._model, self._prepared.structure, height * width
        result = model.output_channels * model.scale**2
        if isinstance(structure, Compact):
            features = structure.steps[0].conv.out_channels
            return pixels * max(2 * features, features + 3 * result)
        if isinstance(structure, Esrgan):
            height, width = height // structure.unshuffle, width // structure.unshuffle
            body = height * width * (3 * structure.dense_width + 2 * structure.width)
            band = min(height, BAND_ROWS + 4) * width * structure.zoom**2 * 2.5 * structure.width
            return max(body, band + height * width * structure.width + pixels * result)
        if isinstance(structure, Span):
            return float(pixels * (12 * structure.model.conv_cat.out_channels + 2 * result))
        if self._prepared.has_fast_layers:
            features = next(it for it in model.model.modules() if hasattr(it, "out_channels"))
            multiple = _FEATURE_MULTIPLES.get(model.architecture.id, _USUAL_MULTIPLE)
            # Most enlarge 64 channels to the result's size, and hold those twice.
            tail = 2 * 64 * model.scale**2 if hasattr(model.model, "conv_before_upsample") else 0
            return float(
                pixels * max(multiple * features.out_channels, tail + 3 * features.out_channels)
            )
        return float(pixels * _STOCK_VALUES * model.scale)
