"""EXIF: which of its tags describe the photo, and so still hold for a larger copy."""

import contextlib
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import IO

from . import ifd
from .ifd import Entries, Entry, Layout, Tree

Dpi = tuple[float, float]

PREFIX = b"Exif\0\0"  # before the block in a JPEG, and in what some programs write elsewhere
_DESCRIPTION, _MAKE, _MODEL, _ORIENTATION = 270, 271, 272, 274
_X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT = 282, 283, 296
_PHOTO, _GPS, _INTEROPERABILITY = 34665, 34853, 40965  # each points to a directory
_USER_COMMENT, _COLOUR_SPACE, _WIDTH, _HEIGHT = 37510, 40961, 40962, 40963
# Title, description, camera, software, date, artist, copyright, rating, and Windows' own five.
# The other tags of the first directory say how the old file's pixels were laid out.
_DESCRIPTIVE = {
    269,
    _DESCRIPTION,
    _MAKE,
    _MODEL,
    305,
    306,
    315,
    33432,
    18246,
    18249,
    *range(40091, 40096),
}
_MAIN = {*_DESCRIPTIVE, _ORIENTATION, _X_RESOLUTION, _Y_RESOLUTION, _RESOLUTION_UNIT, _PHOTO, _GPS}
# A maker's note breaks when it is moved, and can hide a location. The subject's area and place are
# given in the old pixels. The last is Windows' padding.
_OUTDATED = {37500, 37396, 41492, 59932}
# Scientific programs use the description to say how the old file's pixels were laid out.
_LAYOUT_RECORD = re.compile(rb'^ImageJ=|^\{"shape"|<OME\b')
_INCHES = {2: 1.0, 3: 2.54}  # how many of each resolution unit make an inch
_UNICODE = b"UNICODE\0"
# Where ComfyUI's own WebP files hold these two texts, each after its name and a colon.
_WORKFLOW_TAGS = {"prompt": _MODEL, "workflow": _MAKE}


@dataclass(frozen=True)
class Exif:
    main: Entries = field(default_factory=dict)
    photo: Entries = field(default_factory=dict)
    interoperability: Entries = field(default_factory=dict)
    gps: Entries = field(default_factory=dict)
    order: str = ">"

    @classmethod
    def parse(cls, block: bytes) -> "Exif":
        """Whatever can be read of the block. Damaged metadata does not stop an upscale."""
        file = io.BytesIO(block.removeprefix(PREFIX))
        with contextlib.suppress(EOFError):
            return cls.read(file, *ifd.read_header(file))
        return cls()

    @classmethod
    def read(cls, file: IO[bytes], layout: Layout, offset: int) -> "Exif":
        def follow(parent: Entries, tag: int) -> Entries:
            at = ifd.number(parent, tag, 0)
            parent.pop(tag, None)
            with contextlib.suppress(EOFError):
                if at:
                    return ifd.read_directory(file, layout, at, range(2**16), strict=False)[0]
            return {}

        main = ifd.read_directory(file, layout, offset, _MAIN, strict=False)[0]
        photo, gps = follow(main, _PHOTO), follow(main, _GPS)
        interoperability = follow(photo, _INTEROPERABILITY)
        photo = {tag: entry for tag, entry in photo.items() if tag not in {*_OUTDATED, _GPS}}
        return cls(main, photo, interoperability, gps, layout.order)

    @property
    def orientation(self) -> int:
        """0 if there is none."""
        return ifd.number(self.main, _ORIENTATION, 0)

    @property
    def dpi(self) -> Dpi | None:
        inch = _INCHES.get(ifd.number(self.main, _RESOLUTION_UNIT, 2))
        pairs = [self.main[t].values for t in (_X_RESOLUTION, _Y_RESOLUTION) if t in self.main]
        if inch is None or [len(pair) for pair in pairs] != [2, 2] or not all(map(all, pairs)):
            return None
        across, down = (inch * float(pair[0]) / float(pair[1]) for pair in pairs)
        return across, down

    @property
    def is_adobe_rgb(self) -> bool:
        """Cameras say so with these two tags, and embed no profile."""
        index = self.interoperability[1].values.tobytes() if 1 in self.interoperability else b""
        return ifd.number(self.photo, _COLOUR_SPACE, 1) == 0xFFFF and index.startswith(b"R03")

    def split_workflow(self) -> tuple["Exif", dict[str, str]]:
        """The rest of the tags, and the prompt and workflow that ComfyUI put among them."""
        main, text = dict(self.main), {}
        for tag, entry in self.main.items():
            name, _, value = entry.values.tobytes().rstrip(b"\0").partition(b":")
            if name.decode("latin-1") in _WORKFLOW_TAGS and value.startswith(b"{"):
                text[name.decode()] = value.decode(errors="replace")
                del main[tag]
        return replace(self, main=main), text

    def with_text(self, text: Mapping[str, str]) -> "Exif":
        """With a generator's settings where ComfyUI and A1111 look for them outside a PNG."""
        main, photo = dict(self.main), dict(self.photo)
        for name, tag in _WORKFLOW_TAGS.items():
            if name in text:
                data = f"{name}:{text[name]}\0".encode(errors="replace")
                main[tag] = Entry.of_bytes(ifd.ASCII, data)
        if "parameters" in text:
            codec = "utf-16-be" if self.order == ">" else "utf-16-le"
            comment = _UNICODE + text["parameters"].encode(codec, "replace")
            photo.setdefault(_USER_COMMENT, Entry.of_bytes(ifd.UNDEFINED, comment))
        return replace(self, main=main, photo=photo)

    def for_result(self, width: int, height: int, *, keep_location: bool) -> "Exif":
        """For an upright result of this size. Its resolution is set by `with_dpi`."""
        main = {tag: entry for tag, entry in self.main.items() if tag in _DESCRIPTIVE}
        photo = dict(self.photo)
        if _DESCRIPTION in main and _LAYOUT_RECORD.search(main[_DESCRIPTION].values.tobytes()):
            del main[_DESCRIPTION]
        if _ORIENTATION in self.main:
            main[_ORIENTATION] = Entry.of_numbers(ifd.SHORT, 1)
        if photo:
            photo[_WIDTH] = Entry.of_numbers(ifd.LONG, width)
            photo[_HEIGHT] = Entry.of_numbers(ifd.LONG, height)
        return replace(self, main=main, photo=photo, gps=self.gps if keep_location else {})

    def with_dpi(self, dpi: Dpi | None) -> "Exif":
        if dpi is None:
            return self
        main = {**self.main, _RESOLUTION_UNIT: Entry.of_numbers(ifd.SHORT, 2)}
        for tag, value in zip((_X_RESOLUTION, _Y_RESOLUTION), dpi, strict=True):
            ratio = Fraction(value).limit_denominator(100).as_integer_ratio()
            main[tag] = Entry.of_numbers(ifd.RATIONAL, *ratio)
        return replace(self, main=main)

    def tree(self) -> Tree:
        photo: Tree = dict(self.photo)
        if self.interoperability:
            photo[_INTEROPERABILITY] = dict(self.interoperability)
        branches: Tree = {_PHOTO: photo, _GPS: dict(self.gps)}
        return {**self.main, **{tag: branch for tag, branch in branches.items() if branch}}

    def to_bytes(self, limit: int = 2**31) -> bytes:
        """The block, which is empty if there are no tags. The longest tags give way to a limit."""
        exif = replace(self, main=dict(self.main), photo=dict(self.photo))
        longest_last = sorted(
            ((entries, tag) for entries in (exif.main, exif.photo) for tag in entries),
            key=lambda place: place[0][place[1]].values.nbytes,
        )
        excess = len(ifd.serialize(exif.tree(), Layout(self.order))) - limit
        while excess > 0 and longest_last:
            entries, tag = longest_last.pop()
            excess -= entries.pop(tag).values.nbytes
        tree = exif.tree()
        block = ifd.serialize(tree, Layout(self.order)) if tree else b""
        return block if len(block) <= limit else b""

    def little_endian(self) -> "Exif":
        """A Unicode comment is stored as plain bytes, but is read in the block's byte order."""
        photo = dict(self.photo)
        comment = photo[_USER_COMMENT].values.tobytes() if _USER_COMMENT in photo else b""
        if self.order == ">" and comment.startswith(_UNICODE):
            swapped = comment[len(_UNICODE) :].decode("utf-16-be", "replace").encode("utf-16-le")
            photo[_USER_COMMENT] = Entry.of_bytes(ifd.UNDEFINED, _UNICODE + swapped)
        return replace(self, photo=photo, order="<")
