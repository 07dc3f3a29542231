"""TIFF, as deflated strips behind one directory. A file too large for it becomes a BigTIFF."""

import io
import itertools
import zlib
from collections.abc import Sequence

from ..metadata import ifd
from ..metadata import tiff_tags as tags
from ..metadata.bundle import Metadata
from ..metadata.ifd import Entry, Layout, Tree
from .codec import Codec, Rows, Summary, deflate

_CLASSIC_BYTES = 2**32 * 0.99  # the rest is room for the head


class Tiff(Codec):
    signatures = ifd.SIGNATURES

    def encode(self, rows: Rows, top: int, above: Rows | None) -> tuple[bytes, int]:
        differences = rows.astype(rows.dtype.newbyteorder("<"))
        differences[:, 1:] -= rows[:, :-1]  # TIFF's predictor wants them to wrap around
        return deflate(differences.view("u1").data, zlib.MAX_WBITS, zlib.Z_FINISH), 0

    def enclose(self, strips: Sequence[Summary]) -> tuple[bytes, bytes]:
        grey = self.channels < 3
        shorts = {
            tags.BITS: [self.options.depth] * self.channels,
            tags.COMPRESSION: [tags.DEFLATE],
            tags.PHOTOMETRIC: [tags.BLACK_IS_ZERO if grey else tags.RGB],
            tags.SAMPLES: [self.channels],
            tags.PLANAR: [1],
            tags.PREDICTOR: [tags.HORIZONTAL_DIFFERENCES],
            tags.EXTRA_SAMPLES: [tags.STRAIGHT_ALPHA] * (self.channels in (2, 4)),
        }
        longs = {
            tags.WIDTH: [self.width],
            tags.HEIGHT: [self.height],
            tags.ROWS_PER_STRIP: [min(self.strip_rows, self.height)],
            tags.STRIP_SIZES: [strip.size for strip in strips],
        }
        tree: Tree = {
            tag: Entry.of_numbers(kind, *values)
            for kind, group in ((ifd.SHORT, shorts), (ifd.LONG, longs))
            for tag, values in group.items()
            if values
        }
        if profile := self.options.colour.profile(grey=grey):
            tree[tags.ICC] = Entry.of_bytes(ifd.UNDEFINED, profile)
        return build_head(tree, longs[tags.STRIP_SIZES]), b""

    @staticmethod
    def add_metadata(head: bytes, metadata: Metadata, rest: int) -> tuple[bytes, bytes]:
        file = io.BytesIO(head)
        entries, _ = ifd.read_directory(file, *ifd.read_header(file), range(2**16))
        exif = metadata.exif.little_endian().with_text(metadata.text).with_dpi(metadata.dpi)
        tree: Tree = {**exif.tree(), **entries}
        if metadata.xmp:
            tree[tags.XMP] = Entry.of_bytes(ifd.BYTE, metadata.xmp)
        return build_head(tree, entries[tags.STRIP_SIZES].values.tolist()), b""

    @staticmethod
    def ending(seal: bytes) -> bytes:
        return seal  # nothing points to it


def build_head(tree: Tree, strip_sizes: Sequence[int]) -> bytes:
    """The header and the directory of a file in which these strips follow at once."""
    layout = Layout("<", big=sum(strip_sizes) > _CLASSIC_BYTES)

    def with_strips_at(start: int) -> bytes:
        offsets = itertools.accumulate(strip_sizes[:-1], initial=start)
        entry = Entry.of_numbers(ifd.LONG8 if layout.big else ifd.LONG, *offsets)
        return ifd.serialize({**tree, tags.STRIP_OFFSETS: entry}, layout)

    return with_strips_at(len(with_strips_at(0)))
