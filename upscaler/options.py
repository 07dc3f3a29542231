"""What a user can ask of an upscale, and the limits on it."""

from dataclasses import dataclass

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
                raise UpscaleError(f"{name} must be one of {', '.join(choices)}.")
        if not 0 <= self.scale <= LARGEST_SCALE:
            raise UpscaleError(f"scale must be 0 (the model's own) or at most {LARGEST_SCALE}.")
        for name in ("width", "height"):
            if not 0 <= getattr(self, name) <= LARGEST_SIDE:
                raise UpscaleError(f"{name} must be 0 (automatic) or at most {LARGEST_SIDE:,}.")
        if self.scale and (self.width or self.height):
            side = "width" if self.width else "height"
            raise UpscaleError(f"scale and {side} both set the size; leave one of them at 0.")
        if not -1 <= self.overlap <= LARGEST_OVERLAP:
            raise UpscaleError(f"overlap must be -1 (automatic) or at most {LARGEST_OVERLAP}.")
        if self.tile > 0:
            check_overlap(self.tile, self.overlap)
        if self.tile != 0 and not SMALLEST_TILE <= self.tile <= LARGEST_TILE:
            raise UpscaleError(
                f"tile must be 0 (automatic) or from {SMALLEST_TILE} to {LARGEST_TILE}."
            )

    def scale_for(self, width: int, height: int, model_scale: int) -> float:
        """The factor for an image of this size. Given both sides, the result fits inside them."""
        sides = ((self.width, width), (self.height, height))
        factors = [wanted / side for wanted, side in sides if wanted]
        scale = min(factors, default=self.scale or model_scale)
        if factors and scale > LARGEST_SCALE:
            raise UpscaleError(
                f"That size is {scale:.1f} times the image's {width} x {height} pixels, "
                f"over the limit of {LARGEST_SCALE} times."
            )
        return scale


def check_overlap(tile: int, overlap: int) -> None:
    if tile < overlap:
        raise UpscaleError(
            f"The tile ({tile} px) is smaller than its overlap ({overlap} px); "
            "raise tile or lower overlap."
        )


def check_input_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS_IN:
        raise UpscaleError(
            f"The image is {width} x {height} pixels, "
            f"over the limit of {MOST_PIXELS_IN // 10**6} megapixels."
        )
