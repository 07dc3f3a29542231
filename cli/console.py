"""What the command prints."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

from ..upscaler.cached.outcome import printable


def say(text: str) -> None:
    print(printable(text, sys.stdout.encoding), flush=True)


def complain(text: str) -> None:
    print(printable(f"encore: {text}", sys.stderr.encoding), file=sys.stderr, flush=True)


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
