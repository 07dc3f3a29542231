"""What a user can ask of an upscale, and the limits on it."""

from dataclasses import dataclass

from ..cache_backend.reasons import Reason

PRECISIONS = ("auto", "fp32", "fp16", "bf16")
EDGES = ("auto", "wrap")
CACHE_MODES = ("use", "refresh", "off")
SMALLEST_TILE = 16
LARGEST_TILE = 8192
LARGEST_OVERLAP = 512
LARGEST_SCALE = 64
LARGEST_SIDE = 1_000_000
MOST_PIXELS_IN = 500_000_000  # in one image
MOST_PIXELS_OUT = 100_000_000_000  # in one job, and in each pass of it

# In every key. Raise it whenever the same request would give other bits.
REVISION = 4


class UpscaleError(ValueError):
    """The job cannot be done as asked. The message is one sentence that names the cause."""

    @property
    def reason(self) -> Reason | None:
        """The same as a code, if the page can show this refusal before a job is queued."""
        return next((given for given in self.args if isinstance(given, Reason)), None)


class NotAnImageError(UpscaleError):
    pass


@dataclass(frozen=True)
class Options:
    scale: float = 0  # 0: the model's own
    precision: str = "auto"
    tile: int = 0  # 0: automatic
    overlap: int = -1  # -1: automatic
    edges: str = "auto"
    cache: str = "use"
    width: int = 0  # of the result; 0 leaves it to the aspect ratio
    height: int = 0

    def __post_init__(self) -> None:
        for name, choices in (("precision", PRECISIONS), ("edges", EDGES), ("cache", CACHE_MODES)):
            if getattr(self, name) not in choices:
                raise refusal("choice", name=name, choices=", ".join(choices))
        if not 0 <= self.scale <= LARGEST_SCALE:
            raise refusal("scale_range", most=LARGEST_SCALE)
        for name in ("width", "height"):
            if not 0 <= getattr(self, name) <= LARGEST_SIDE:
                raise refusal("side_range", name=name, most=LARGEST_SIDE)
            if self.scale and getattr(self, name):
                raise refusal("scale_and_side", name=name)
        if not -1 <= self.overlap <= LARGEST_OVERLAP:
            raise refusal("overlap_range", most=LARGEST_OVERLAP)
        if self.tile > 0:
            check_overlap(self.tile, self.overlap)
        if self.tile != 0 and not SMALLEST_TILE <= self.tile <= LARGEST_TILE:
            raise refusal("tile_range", least=SMALLEST_TILE, most=LARGEST_TILE)

    def scale_for(self, width: int, height: int, model_scale: int) -> float:
        """The factor for an image of this size. Given both sides, the result fits inside them."""
        sides = ((self.width, width), (self.height, height))
        factors = [wanted / side for wanted, side in sides if wanted]
        scale = min(factors, default=self.scale or model_scale)
        if factors and scale > LARGEST_SCALE:
            size = {"width": width, "height": height}
            raise refusal("size_too_large", scale=round(scale, 1), most=LARGEST_SCALE, **size)
        return scale


def refusal(code: str, /, **parameters: object) -> UpscaleError:
    return UpscaleError(Reason(f"upscale.{code}", **parameters))


def check_overlap(tile: int, overlap: int) -> None:
    if tile < overlap:
        raise refusal("tile_under_overlap", tile=tile, overlap=overlap)


def check_input_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS_IN:
        raise refusal("image_too_large", width=width, height=height, most=MOST_PIXELS_IN // 10**6)
