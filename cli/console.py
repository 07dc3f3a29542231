"""What the command prints."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from typing import TextIO

from tqdm import tqdm

from ..upscaler.cached.outcome import printable


def say(text: str) -> None:
    _print(text, sys.stdout)


def complain(text: str) -> None:
    _print(f"encore: {text}", sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    tqdm.write(printable(text, stream.encoding), stream)  # above the bar, if there is one
    stream.flush()


def answer(args: argparse.Namespace, data: object, text: str) -> None:
    say(json.dumps(data, indent=2) if args.json else text)


@contextlib.contextmanager
def progress_bar(title: str, unit: str) -> Iterator[Callable[[int, int], None]]:
    """Shown only in a terminal, and only once there is something to wait for."""
    title = printable(title, sys.stderr.encoding)
    with tqdm(
        desc=title, unit=unit, unit_scale=unit == "B", disable=None, leave=False, delay=0.3
    ) as bar:

        def advance(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield advance


@contextlib.contextmanager
def files_bar(total: int) -> Iterator[Callable[[float], None]]:
    """One bar for a whole batch, in a terminal only. A file under way counts as a fraction."""
    layout = "{percentage:3.0f}%|{bar}| {desc}, {remaining} left"

    def title(done: float) -> str:
        return f"file {min(int(done) + 1, total)} of {total}"

    with tqdm(
        desc=title(0), total=total, bar_format=layout, disable=None, leave=False, miniters=0
    ) as bar:

        def advance(done: float) -> None:
            bar.set_description_str(title(done), refresh=False)
            bar.update(done - bar.n)

        yield advance
