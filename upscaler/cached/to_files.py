"""Upscaling into image files. The encoded bytes are stored too, so a hit encodes nothing."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from ...cache_backend.entries import Bytes, DamagedError, Manifest
from ...cache_backend.store import Read
from ..files.formats import FileOptions
from ..files.metadata.bundle import Metadata
from ..files.write.assembly import CODECS, assemble
from ..files.write.destinations import Destination
from ..files.write.encoder import Encoded, Encoder
from ..files.write.staging import staged
from ..pixels import Pieces, Shape
from .product import Keep, Meta

_BLOB_BYTES = 4_000_000


class FileProduct:
    """One file for each frame. The metadata goes into the files, and never into the store."""

    kind = "file"
    needs_tiles = False

    def __init__(
        self,
        shape: Shape,
        file_options: FileOptions,
        destination: Destination,
        metadata: Metadata | None = None,
    ) -> None:
        file_options.check(shape, destination.folder)
        self.key_parts: Mapping[str, str] = file_options.key_parts()
        self.paths: list[Path] = []  # of the files, once they are delivered
        self.sizes: list[int] = []  # in bytes
        self._shape = shape
        self._codec = CODECS[file_options.format](shape, file_options)
        self._destination = destination
        self._metadata = metadata or Metadata()

    def make(self, pieces: Pieces, keep: Keep) -> Callable[[], Meta]:
        """Returns once the model is done. The function that it returns writes the files."""
        self._destination.folder.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            encoder = Encoder(self._codec, self._destination.folder)
            stack.callback(encoder.close)
            for piece in pieces:
                encoder.add(piece)
            stack.pop_all()

        def finish() -> Meta:
            with contextlib.closing(encoder):
                self.paths, self.sizes = [], []
                files = [self._keep_and_deliver(encoder, frame, keep) for frame in encoder.finish()]
            return {"shape": self._shape, "files": files}

        return finish

    def restore(self, manifest: Manifest, read: Read) -> None:
        files = manifest.meta["files"]
        if tuple(manifest.meta["shape"]) != self._shape or len(files) != self._shape[0]:
            raise DamagedError
        self._destination.folder.mkdir(parents=True, exist_ok=True)
        self.paths, self.sizes = [], []
        for file in files:
            blobs = [manifest.blobs[at] for at in file["blobs"]]
            self._deliver(map(read, blobs), file["head"], sum(blob.size for blob in blobs))

    def _keep_and_deliver(self, encoder: Encoder, frame: Encoded, keep: Keep) -> Meta:
        positions = []

        def blobs() -> Iterator[Bytes]:
            for at, part in enumerate(encoder.read(frame, _BLOB_BYTES)):
                data = np.frombuffer(part if at else frame.head + part, np.uint8)
                positions.append(keep(data))
                yield data

        self._deliver(blobs(), len(frame.head), len(frame.head) + frame.size)
        return {"head": len(frame.head), "blobs": positions}

    def _deliver(self, blobs: Iterator[Bytes], head_size: int, size: int) -> None:
        """A copy, never a link: editing the delivered file must not reach the store."""
        first = next(blobs, np.empty(0, np.uint8))
        head, codec = first[:head_size].tobytes(), type(self._codec)
        if not head.startswith(codec.signatures):
            raise DamagedError
        rest: Iterable[Bytes] = itertools.chain([first[head_size:]], blobs)
        body, sealed = (blob.data for blob in rest), self._destination.sealed
        with staged(self._destination.folder) as (file, path):
            with file:
                assemble(file, codec, head, body, size - head_size, self._metadata, sealed=sealed)
                self.sizes.append(file.tell())
            self.paths.append(self._destination.publish(path, len(self.paths)))
