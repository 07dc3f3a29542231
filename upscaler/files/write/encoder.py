"""Gathering a job's pieces into strips, and encoding those on all cores while the model runs."""

import mmap
import os
import tempfile
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...pixels import Piece, paint
from ..heap import Heap
from .codec import Codec, Rows, Summary

_WORKERS = min(os.cpu_count() or 1, 16)  # more would only wait for Python's lock
_WAITING_BYTES = 16_000_000  # of strips that may still wait when the next band begins
_MOST_WAITING_BYTES = 1_000_000_000  # even if cores are idle; a WebP's strip is a whole frame
_SPOOL_IN_MEMORY_BYTES = 8_000_000
_SMALL_JOB_BYTES = 4_000_000
_LARGE_FRAME_BYTES = 64_000_000
_HEAP_SLACK_BYTES = 2_000_000


class Encoded(NamedTuple):
    """One frame: its head, and where its body lies in the spool."""

    head: bytes
    start: int
    size: int


class Encoder:
    """Takes every piece, and is then finished, read and closed. One thread uses it at a time.

    The bodies gather in a temporary file that has no name, so a kill leaves nothing behind.
    """

    def __init__(self, codec: Codec, folder: Path) -> None:
        self._codec = codec
        self._spool = tempfile.SpooledTemporaryFile(  # noqa: SIM115
            _SPOOL_IN_MEMORY_BYTES, prefix=".encore-", dir=str(folder)
        )
        self._pool = ThreadPoolExecutor(_WORKERS, "encore-encode")
        self._writer = ThreadPoolExecutor(1, "encore-spool")  # one thread keeps the strips in order
        is_large = codec.height * codec.row_bytes > _LARGE_FRAME_BYTES
        self._heap = Heap(_HEAP_SLACK_BYTES) if is_large else None
        # A small job is encoded only as it finishes, which in a batch is beside the next one.
        self._is_small = codec.frames * codec.height * codec.row_bytes <= _SMALL_JOB_BYTES
        self._pieces: deque[Piece] = deque()
        self._unfinished: dict[int, Rows] = {}  # strips that are being painted, by their top row
        self._above: Rows | None = None
        self._waiting: deque[tuple[Future[None], int]] = deque()
        self._waiting_bytes = 0
        self._strips: list[Summary] = []
        self._frames: list[Encoded] = []

    def add(self, piece: Piece) -> None:
        if self._is_small:
            self._pieces.append(piece)
        else:
            self._paint(piece)

    def finish(self) -> list[Encoded]:
        """Waits for the last strips."""
        while self._pieces:
            self._paint(self._pieces.popleft())
        while self._waiting:
            self._waiting.popleft()[0].result()
        return self._frames

    def read(self, frame: Encoded, step: int) -> Iterator[bytes]:
        """The frame's body."""
        for done in range(0, frame.size, step):
            self._spool.seek(frame.start + done)
            yield self._spool.read(min(step, frame.size - done))

    def close(self) -> None:
        self._writer.shutdown(wait=False, cancel_futures=True)
        self._pool.shutdown(cancel_futures=True)
        self._writer.shutdown()
        self._spool.close()

    def _paint(self, piece: Piece) -> None:
        codec, step = self._codec, self._codec.strip_rows
        if piece.left == 0:
            self._catch_up()
        if self._heap is not None:
            self._heap.trim_if_grown()
        bottom = piece.top + piece.pixels.shape[0]
        ends_band = piece.left + piece.pixels.shape[1] == codec.width
        for top in range(piece.top // step * step, bottom, step):
            end = min(top + step, codec.height)
            if top not in self._unfinished:
                self._unfinished[top] = self._allocate(end - top)
            part = piece.pixels[max(top - piece.top, 0) : end - piece.top]
            paint(self._unfinished[top], max(piece.top - top, 0), piece.left, part)
            if ends_band and end <= bottom:
                self._submit(self._unfinished.pop(top), top)

    def _allocate(self, rows: int) -> Rows:
        codec = self._codec
        # A large job's strips come straight from the system. In the heap they would lie between
        # the blocks that the model has freed, and keep those from being given back.
        memory = None if self._heap is None else mmap.mmap(-1, rows * codec.row_bytes)
        shape = (rows, codec.width, codec.channels)
        return np.ndarray(shape, f"u{codec.options.depth // 8}", memory)

    def _submit(self, rows: Rows, top: int) -> None:
        if self._is_small and self._codec.frames == 1 and len(rows) == self._codec.height:
            self._write(self._codec.encode(rows, 0, None), True)  # threads would only cost time
            return
        encoding = self._pool.submit(self._codec.encode, rows, top, self._above if top else None)
        self._above = rows[-1:].copy()
        is_last = top + len(rows) == self._codec.height
        written = self._writer.submit(lambda: self._write(encoding.result(), is_last))
        self._waiting.append((written, rows.nbytes))
        self._waiting_bytes += rows.nbytes

    def _catch_up(self) -> None:
        """Hold the model back while the encoder is far behind, and raise what has gone wrong."""
        while self._waiting:
            limit = _WAITING_BYTES if len(self._waiting) > _WORKERS else _MOST_WAITING_BYTES
            if self._waiting_bytes <= limit and not self._waiting[0][0].done():
                return
            written, size = self._waiting.popleft()
            written.result()
            self._waiting_bytes -= size

    def _write(self, encoded: tuple[bytes, int], is_last: bool) -> None:
        data, checksum = encoded
        self._spool.write(data)
        self._strips.append(Summary(len(data), checksum))
        if is_last:
            head, tail = self._codec.enclose(self._strips)
            self._spool.write(tail)
            size = sum(strip.size for strip in self._strips) + len(tail)
            self._frames.append(Encoded(head, self._spool.tell() - size, size))
            self._strips = []
