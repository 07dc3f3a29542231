"""HEIC, as phones and cameras write it."""

from typing import IO

import numpy as np

from ..metadata.bundle import Metadata
from ..metadata.colour import Colour
from ..metadata.exif import Exif
from .extra import optional_library
from .picture import Picture, Samples, unpremultiply, widen


def read(file: IO[bytes]) -> Picture:
    """The file's primary image. The others are a burst's other shots, or depth maps."""
    library = optional_library("pillow_heif", "HEIC")
    image = library.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
    info, tag = image.info, image.info.get("nclx_profile")
    colour = Colour(info.get("icc_profile") or b"")
    if tag and not colour.icc:
        colour = Colour.of_cicp(tag["color_primaries"], tag["transfer_characteristics"])

    def decode() -> Samples:
        samples = np.array(image)
        samples = samples.reshape(*samples.shape[:2], -1)
        if samples.itemsize > 1:
            samples = widen(samples, info["bit_depth"])
        if image.premultiplied_alpha:
            unpremultiply(samples)
        return samples

    metadata = Metadata(Exif.parse(info.get("exif") or b""), info.get("xmp") or b"")
    return Picture(image.size, decode, metadata, colour, is_upright=True)
