"""Image file directories (IFDs): the tables of tags that both TIFF files and EXIF blocks are.

Pillow's own reader turns values into Python objects, and writes every character outside ASCII
back as a question mark. Here a value keeps its type and its bytes.
"""

import os
import struct
from collections.abc import Container
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, LONG8 = 1, 2, 3, 4, 5, 7, 16
_DTYPES = {
    BYTE: "u1",
    ASCII: "u1",
    SHORT: "u2",
    LONG: "u4",
    RATIONAL: "u4",
    6: "i1",
    UNDEFINED: "u1",
    8: "i2",
    9: "i4",
    10: "i4",
    11: "f4",
    12: "f8",
    13: "u4",
    LONG8: "u8",
    18: "u8",
}
_FRACTIONS = (RATIONAL, 10)  # each value is two numbers
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Entry(NamedTuple):
    kind: int
    values: NDArray[Any]

    @classmethod
    def of_numbers(cls, kind: int, *numbers: int) -> "Entry":
        return cls(kind, np.array(numbers, _DTYPES[kind]))

    @classmethod
    def of_bytes(cls, kind: int, data: bytes) -> "Entry":
        return cls(kind, np.frombuffer(data, np.uint8))


Entries = dict[int, Entry]
Tree = dict[int, "Entry | Tree"]  # a directory with the directories that it points to


class Layout(NamedTuple):
    order: str  # "<" or ">"
    big: bool = False  # BigTIFF, whose offsets have 64 bits

    @property
    def offset(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.big else "I"))

    @property
    def length(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.big else "H"))

    @property
    def row(self) -> struct.Struct:
        return struct.Struct(self.order + ("HHQ8s" if self.big else "HHI4s"))


def number(entries: Entries, tag: int, default: int) -> int:
    """The tag's first value."""
    values = entries[tag].values[:1].tolist() if tag in entries else []
    return values[0] if values and isinstance(values[0], int) else default


def read_at(file: IO[bytes], offset: int, size: int) -> bytes:
    """Exactly these bytes. A size from a damaged file allocates nothing."""
    if offset < 0 or size < 0 or offset + size > file.seek(0, os.SEEK_END):
        raise EOFError("the file ends too early")
    file.seek(offset)
    return file.read(size)


def read_header(file: IO[bytes]) -> tuple[Layout, int]:
    """The layout, and the offset of the first directory."""
    signature = read_at(file, 0, 4)
    if signature not in SIGNATURES:
        raise EOFError("there is no TIFF header")
    layout = Layout("<" if signature.startswith(b"II") else ">", b"+" in signature)
    size = layout.offset.size
    return layout, layout.offset.unpack(read_at(file, size, size))[0]


def read_directory(
    file: IO[bytes], layout: Layout, offset: int, wanted: Container[int], *, strict: bool = True
) -> tuple[Entries, int]:
    """The wanted entries, and the offset of the next directory, which is 0 after the last.

    Unless `strict` is set, an entry whose value lies outside the file is left out.
    """
    (length,) = layout.length.unpack(read_at(file, offset, layout.length.size))
    rows = read_at(file, offset + layout.length.size, length * layout.row.size)
    following = file.read(layout.offset.size).ljust(layout.offset.size, b"\0")
    entries: Entries = {}
    room = file.seek(0, os.SEEK_END)  # so that overlapping values cannot multiply a small file
    for tag, kind, count, data in layout.row.iter_unpack(rows):
        if tag not in wanted or kind not in _DTYPES:
            continue
        dtype = np.dtype(layout.order + _DTYPES[kind])
        size = count * dtype.itemsize * (2 if kind in _FRACTIONS else 1)
        try:
            if size > room:
                raise EOFError("a tag is longer than the file")
            if size > len(data):
                data = read_at(file, layout.offset.unpack(data)[0], size)
                room -= size
            entries[tag] = Entry(kind, np.frombuffer(data[:size], dtype))
        except EOFError:
            if strict:
                raise
    return entries, layout.offset.unpack(following)[0]


def serialize(tree: Tree, layout: Layout) -> bytes:
    """A header and one directory, with all that the directory points to."""
    header = SIGNATURES[2 * layout.big + (layout.order == ">")]
    if layout.big:
        header += struct.pack(layout.order + "HH", 8, 0)
    start = len(header) + layout.offset.size
    return header + layout.offset.pack(start) + _directory(tree, layout, start)


def _directory(tree: Tree, layout: Layout, start: int) -> bytes:
    rows, values = bytearray(layout.length.pack(len(tree))), bytearray()
    values_start = start + len(rows) + len(tree) * layout.row.size + layout.offset.size
    for tag, entry in sorted(tree.items()):
        at = values_start + len(values)
        if isinstance(entry, dict):
            values += _directory(entry, layout, at)
            rows += layout.row.pack(tag, LONG8 if layout.big else LONG, 1, layout.offset.pack(at))
            continue
        data = entry.values.astype(layout.order + _DTYPES[entry.kind]).tobytes()
        if len(data) > layout.offset.size:
            values += data + bytes(len(data) % 2)
            data = layout.offset.pack(at)
        count = len(entry.values) // (2 if entry.kind in _FRACTIONS else 1)
        rows += layout.row.pack(tag, entry.kind, count, data)
    return bytes(rows + bytes(layout.offset.size) + values)
