"""Counts that a process could not record before it left, because the index was locked.

They wait in a file beside the index, and the next process to open the store takes them over.
"""

import contextlib
import json
import os
from pathlib import Path

from ..tally import Tally

_FILE_NAME = "encore.counts"


def leave(folder: Path, tally: Tally) -> None:
    if counts := tally.counts():
        with open(folder / _FILE_NAME, "a", encoding="ascii") as file:
            file.write(json.dumps(counts) + "\n")
        tally.count(**{name: -amount for name, amount in counts.items()})


def take_over(folder: Path, tally: Tally) -> None:
    file = folder / _FILE_NAME
    with contextlib.suppress(FileNotFoundError):
        lines = file.read_bytes().splitlines()
        os.unlink(file)  # of two processes that have read it, only one gets past this line
        for line in lines:
            with contextlib.suppress(ValueError, TypeError):  # a power cut may have torn it
                tally.count(**json.loads(line))
