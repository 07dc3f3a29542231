"""All of one image's metadata, whichever format it came from or goes to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from . import xmp
from .exif import Dpi, Exif

Size = tuple[int, int]  # width and height

# ImageMagick copies other metadata into a PNG's text, with the location and the old sizes.
_COPIES = re.compile(r"raw profile type |(exif|exifex|xmp|tiff|iptc|photoshop|thumb)(:|$)", re.I)
_MOST_DPI = 10_000_000  # every format's field holds this much, but for JFIF's


@dataclass(frozen=True)
class Metadata:
    """It is added to a file as the file is delivered, and never enters the store or a key."""

    exif: Exif = field(default_factory=Exif)
    xmp: bytes = b""
    dpi: Dpi | None = None
    text: Mapping[str, str] = field(default_factory=dict)

    @property
    def orientation(self) -> int:
        """As EXIF numbers it, from 1 to 8. Where EXIF and XMP both have one, EXIF's counts."""
        found = self.exif.orientation or xmp.orientation(self.xmp)
        return found if 1 <= found <= 8 else 1

    def for_result(self, source: Size, result: Size, *, keep_location: bool) -> "Metadata":
        """For the upscaled image, which prints at the same size. Both sizes are upright."""
        dpi = self.dpi or self.exif.dpi
        if dpi is not None:
            across, down = dpi[::-1] if self.orientation > 4 else dpi
            dpi = across * result[0] / source[0], down * result[1] / source[1]
            dpi = dpi if all(0.01 <= value <= _MOST_DPI for value in dpi) else None
        exif, workflow = self.exif.split_workflow()
        text = {
            name: value
            for name, value in {**workflow, **self.text}.items()
            if not _COPIES.match(name) and (keep_location or not xmp.LOCATION.search(name))
        }
        is_turned = self.orientation != 1
        packet = xmp.for_result(
            self.xmp, source, result, dpi, is_turned=is_turned, keep_location=keep_location
        )
        return Metadata(exif.for_result(*result, keep_location=keep_location), packet, dpi, text)
